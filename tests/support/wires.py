"""One reply in each wire's format, and a server that sends exactly the bytes that it is given."""

import asyncio
import contextlib
import json
from dataclasses import dataclass, field

from keyring.backend import KeyringBackend

from sluice.providers.messages import Finished, Request, ToolSpec, UserMessage
from sluice.providers.options import ModelOptions
from sluice.providers.registry import Providers
from sluice.providers.services import ServiceSettings

APIS = ("openai-chat", "openai-responses", "anthropic", "ollama")
READ = ToolSpec("read_file", "Read a file.", {"type": "object", "properties": {"path": {"type": "string"}}})
HI = Request("Be brief.", (UserMessage("hi"),), (READ,))


@dataclass
class Answer:
    """`calls` holds (id, name, arguments). The prompt has 100 tokens, 60 of them cached, and the reply 7."""

    text: str = ""
    reasoning: str = ""
    calls: tuple = ()
    cut: bool = False


def pieces(text):
    return [text[at : at + 3] for at in range(0, len(text), 3)]


def chunk(delta=None, finish=None, **extra):
    head = {"id": "c", "object": "chat.completion.chunk", "created": 0, "model": "m"}
    return head | {"choices": [{"index": 0, "delta": delta or {}, "finish_reason": finish}]} | extra


def _chat(answer):
    yield from (chunk({"reasoning_content": piece}) for piece in pieces(answer.reasoning))
    yield from (chunk({"content": piece}) for piece in pieces(answer.text))
    for index, (call_id, name, arguments) in enumerate(answer.calls):
        yield chunk({"tool_calls": [{"index": index, "id": call_id, "type": "function", "function": {"name": name}}]})
        for piece in pieces(json.dumps(arguments)):
            yield chunk({"tool_calls": [{"index": index, "function": {"arguments": piece}}]})
    yield chunk(finish="length" if answer.cut else "tool_calls" if answer.calls else "stop")
    usage = {"prompt_tokens": 100, "completion_tokens": 7, "total_tokens": 107}
    yield chunk(choices=[], usage=usage | {"prompt_tokens_details": {"cached_tokens": 60}})


def _responses(answer):
    output = []

    def event(kind, **fields):
        return {"type": f"response.{kind}", "sequence_number": 0, "output_index": len(output), **fields}

    def item(whole, empty, kind, text, **fields):
        yield event("output_item.added", item=whole | empty)
        yield from (event(f"{kind}.delta", item_id=whole["id"], delta=piece, **fields) for piece in pieces(text))
        yield event("output_item.done", item=whole)
        output.append(whole)

    if text := answer.reasoning:
        whole = {"type": "reasoning", "id": "rs", "summary": [{"type": "summary_text", "text": text}]}
        empty = {"summary": [], "encrypted_content": "SIG"}
        yield from item(whole | {"encrypted_content": "SIGNED"}, empty, "reasoning_summary_text", text, summary_index=0)
    if text := answer.text:
        whole = {"type": "message", "id": "msg", "role": "assistant", "status": "completed", "phase": "commentary"}
        whole["content"] = [{"type": "output_text", "text": text, "annotations": []}]
        yield from item(whole, {"content": []}, "output_text", text, content_index=0, logprobs=[])
    for call_id, name, arguments in answer.calls:
        whole = {"type": "function_call", "id": "fc", "call_id": call_id, "name": name}
        text = json.dumps(arguments)
        yield from item(whole | {"arguments": text}, {"arguments": ""}, "function_call_arguments", text)
    usage = {"input_tokens": 100, "output_tokens": 7, "total_tokens": 107}
    usage["input_tokens_details"] = {"cached_tokens": 60, "cache_write_tokens": 0}
    usage["output_tokens_details"] = {"reasoning_tokens": 0}
    response = {"id": "r", "object": "response", "created_at": 0, "model": "m", "output": output, "usage": usage}
    response |= {"parallel_tool_calls": True, "tool_choice": "auto", "tools": []}
    response["incomplete_details"] = {"reason": "max_output_tokens"} if answer.cut else None
    yield event("incomplete" if answer.cut else "completed", response=response)


def _anthropic(answer):
    usage = {"input_tokens": 30, "cache_read_input_tokens": 60, "cache_creation_input_tokens": 10, "output_tokens": 1}
    message = {"id": "m", "type": "message", "role": "assistant", "model": "m", "content": [], "usage": usage}
    yield {"type": "message_start", "message": message}
    blocks = []
    if answer.reasoning:
        deltas = [{"type": "thinking_delta", "thinking": piece} for piece in pieces(answer.reasoning)]
        deltas.append({"type": "signature_delta", "signature": "SIGNED"})
        blocks.append(({"type": "thinking", "thinking": "", "signature": ""}, deltas))
    if answer.text:
        deltas = [{"type": "text_delta", "text": piece} for piece in pieces(answer.text)]
        blocks.append(({"type": "text", "text": ""}, deltas))
    for call_id, name, arguments in answer.calls:
        deltas = [{"type": "input_json_delta", "partial_json": piece} for piece in pieces(json.dumps(arguments))]
        blocks.append(({"type": "tool_use", "id": call_id, "name": name, "input": {}}, deltas))
    for index, (block, deltas) in enumerate(blocks):
        yield {"type": "content_block_start", "index": index, "content_block": block}
        yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
        yield {"type": "content_block_stop", "index": index}
    reason = "max_tokens" if answer.cut else "tool_use" if answer.calls else "end_turn"
    yield {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": {"output_tokens": 7}}
    yield {"type": "message_stop"}


def _ollama(answer):
    messages = [{"thinking": piece} for piece in pieces(answer.reasoning)]
    messages += [{"content": piece} for piece in pieces(answer.text)]
    for index, (call_id, name, arguments) in enumerate(answer.calls):
        function = {"index": index, "name": name, "arguments": arguments}
        messages.append({"tool_calls": [{"id": call_id, "function": function}]})
    yield from ({"message": {"role": "assistant", "content": ""} | message, "done": False} for message in messages)
    yield {"done": True, "done_reason": "length" if answer.cut else "stop", "prompt_eval_count": 100, "eval_count": 7}


def events(api, answer):
    return list(dict(zip(APIS, (_chat, _responses, _anthropic, _ollama), strict=True))[api](answer))


def framed(api, events):
    lines = [json.dumps(event, ensure_ascii=False) for event in events]
    if api == "ollama":
        return "".join(f"{line}\n" for line in lines).encode()
    names = [f"event: {event['type']}\n" if "type" in event else "" for event in events]
    return "".join(f"{name}data: {line}\n\n" for name, line in zip(names, lines, strict=True)).encode()


def encoded(api, answer):
    answer = Answer(answer) if isinstance(answer, str) else answer
    return framed(api, events(api, answer)) + (b"data: [DONE]\n\n" if api == "openai-chat" else b"")


def unfinished(api, text):
    """A stream that stops after its text."""
    every = events(api, Answer(text))
    last = max(n for n, event in enumerate(every) if json.dumps(pieces(text)[-1]) in json.dumps(event))
    return framed(api, every[: last + 1])


@dataclass
class Raw:
    """`body` is bytes, or an iterable of bytes and of seconds to wait. `then` is "end", "cut" or "hang"."""

    body: object = b""
    status: int = 200
    headers: dict = field(default_factory=dict)
    then: str = "end"


def refusal(status, message, headers=None):
    return Raw(json.dumps({"error": {"message": message}}).encode(), status, headers or {})


class RawServer:
    """Requests for a reply get `replies` in turn, and then the last again. Others get `pages`, or a 404."""

    def __init__(self, tls=None):
        self._tls = tls
        self.replies = []
        self.pages = {}
        self.bodies = []
        self.headers = []
        self.paths = []
        self._handlers = set()

    def script(self, *replies):
        self.replies = [reply if isinstance(reply, Raw) else Raw(reply) for reply in replies]

    async def __aenter__(self):
        self._server = await asyncio.start_server(self._serve, "127.0.0.1", 0, ssl=self._tls)
        self.port = self._server.sockets[0].getsockname()[1]
        self.url = f"{'https' if self._tls else 'http'}://127.0.0.1:{self.port}"
        return self

    async def __aexit__(self, *_):
        self._server.close()
        for handler in self._handlers:
            handler.cancel()
        await asyncio.gather(*self._handlers, return_exceptions=True)

    async def _serve(self, reader, writer):
        self._handlers.add(asyncio.current_task())
        with contextlib.closing(writer), contextlib.suppress(OSError, EOFError, asyncio.CancelledError):
            start, *lines = (await reader.readuntil(b"\r\n\r\n")).decode().strip().split("\r\n")
            headers = {name.lower(): value for name, value in (line.split(": ", 1) for line in lines)}
            body, path = await reader.readexactly(int(headers.get("content-length", 0))), start.split()[1]
            self.paths.append(path)
            if path.partition("?")[0].endswith(("/chat/completions", "/responses", "/messages", "/api/chat")):
                self.bodies.append(json.loads(body))
                self.headers.append(headers)
                reply = self.replies.pop(0) if len(self.replies) > 1 else self.replies[0]
            else:
                reply = Raw(json.dumps(self.pages[path]).encode()) if path in self.pages else refusal(404, "no page")
            await self._send(reply, writer)

    async def _send(self, reply, writer):
        headers = {"transfer-encoding": "chunked", "connection": "close"} | reply.headers
        lines = [f"HTTP/1.1 {reply.status} X", *(f"{name}: {value}" for name, value in headers.items()), "", ""]
        writer.write("\r\n".join(lines).encode())
        for part in [reply.body] if isinstance(reply.body, bytes) else reply.body:
            if not isinstance(part, bytes):
                await asyncio.sleep(part)
            elif part:
                writer.write(b"%x\r\n%s\r\n" % (len(part), part))
                await writer.drain()
        if reply.then == "end":
            writer.write(b"0\r\n\r\n")
        elif reply.then == "hang":
            await asyncio.Event().wait()


class Rig:
    """A `Providers` with one service, at a `RawServer`."""

    def __init__(self, server, cache):
        self.server = server
        self.providers = Providers({}, cache)
        self.deltas = []
        self.use()

    def use(self, api="openai-chat", name="office", model="m", options=None, **settings):
        table = ServiceSettings(api, **{"base_url": self.server.url} | settings)
        self.providers.configure({name: table}, {"*": ModelOptions(**options or {})})
        self.model = self.providers.model(f"{name}/{model}")

    async def ask(self, *replies, request=HI):
        self.server.script(*replies)
        self.deltas = []
        async for delta in self.model.stream(request):
            self.deltas.append(delta)
        assert self.of(Finished) == self.deltas[-1:]
        return self.deltas[-1]

    def of(self, kind):
        return [delta for delta in self.deltas if isinstance(delta, kind)]

    def streamed(self, kind):
        return "".join(delta.text for delta in self.of(kind))

    @property
    def sent(self):
        return self.server.bodies[-1]


class MemoryKeyring(KeyringBackend):
    priority = 0

    def __init__(self):
        self.entries = {}

    def get_password(self, service, username):
        return self.entries.get((service, username))

    def set_password(self, service, username, password):
        self.entries[service, username] = password

    def delete_password(self, service, username):
        del self.entries[service, username]
