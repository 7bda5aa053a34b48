#!/usr/bin/env python3
"""A loopback OpenAI-compatible server whose reply is chosen by the user's message.

Put ``mock:KIND[:key=value]...`` in the last user message:

    mock:md:n=4000:rate=200:tag=a   mixed Markdown (rate=0, the default: unthrottled)
    mock:code:n=4000:tag=a          one long code fence
    mock:drop:n=100:tag=a           Markdown, then the connection is cut mid-body
    mock:eof:n=100:tag=a            Markdown, then a clean HTTP end with no finish event
    mock:tool:id=shell              the call named "shell" in the --tool-calls file
    mock:script                     the calls listed under "script" there, one a reply
    mock:429                        HTTP 429 with Retry-After: 2
    mock:html                       HTTP 200 with an HTML body

A "token" is one SSE event carrying 4 characters. Replies start with BEGIN<tag>X and end
with END<tag>X. Other messages get "Hello. ENDhiX"; tool results get "Done. ENDtoolX".
The JSONL log has a "request" and a "done" record per POST, timed by time.monotonic().
"""

from __future__ import annotations

import argparse
import itertools
import json
import re
import threading
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

Json = dict[str, Any]
MODEL = "mock-model"
CHARS_PER_TOKEN = 4
DIRECTIVE = re.compile(r"mock:(\w+)((?::\w+=\w+)*)")
SECTION = """## Section {i}

Step {i} reads the **input queue**, checks each `record` against the schema and then
writes a *short* summary, so that a later reader can tell what changed and why it did.

- first point about item {i}, with `inline_code()`
- second point, with **bold** text
  - a nested point

| Name | Count | Note |
|------|------:|------|
| alpha | {i} | steady |
| beta | 42 | rising |

```python
def step_{i}(items: list[int]) -> int:
    total = sum(x * {i} for x in items)
    return total  # done
```

"""
CODE_LINE = "value_{i} = compute(items[{i}], scale=2.5)  # line {i}\n"


def repeat_to(template: str, tokens: int) -> str:
    """Whole numbered copies of the template, at least `tokens` long."""
    text = ""
    numbers = itertools.count(1)
    while len(text) < tokens * CHARS_PER_TOKEN:
        text += template.format(i=next(numbers))
    return text


@dataclass
class Reply:
    kind: str
    text: str = ""
    rate: float = 0
    call: Json | None = None

    def tokens(self) -> Iterator[str]:
        """The text in token-sized pieces, paced against a fixed schedule."""
        start = time.monotonic()
        for n, at in enumerate(range(0, len(self.text), CHARS_PER_TOKEN)):
            if self.rate:
                time.sleep(max(0, start + n / self.rate - time.monotonic()))
            yield self.text[at : at + CHARS_PER_TOKEN]


def is_result(item: Json) -> bool:
    return item.get("role") == "tool" or item.get("type") == "function_call_output"


def choose_reply(body: Json, tool_calls: Json) -> Reply:
    """Read the directive in the messages that follow the last assistant message."""
    items = body.get("messages") or body.get("input") or []
    if isinstance(items, str):
        items = [{"role": "user", "content": items}]
    if any("mock:script" in str(item.get("content")) for item in items if item.get("role") == "user"):
        calls = tool_calls["script"][sum(map(is_result, items)) :]
        return Reply("script", call=calls[0]) if calls else Reply("script", "Done. ENDscriptX")
    for item in reversed(items):
        if is_result(item):
            return Reply("tool_result", "Done. ENDtoolX")
        if item.get("role") == "assistant":
            break
        if item.get("role") == "user" and (found := DIRECTIVE.findall(json.dumps(item))):
            kind, raw = found[-1]
            opts = dict(pair.split("=") for pair in raw.split(":") if pair)
            if kind == "tool":
                if call := tool_calls.get(opts.get("id", "")):
                    return Reply(kind, call=call)
                return Reply("unknown_tool", "No such id in --tool-calls. ENDtoolX")
            size, tag = int(opts.get("n", 100)), opts.get("tag", "")
            text = f"```python\n{repeat_to(CODE_LINE, size)}```\n\n" if kind == "code" else repeat_to(SECTION, size)
            end = "" if kind in ("drop", "eof") else f"END{tag}X\n"
            return Reply(kind, f"BEGIN{tag}X\n\n{text}{end}", float(opts.get("rate", 0)))
    return Reply("hi", "Hello. ENDhiX")


def chat_usage(reply: Reply, prompt_tokens: int) -> Json:
    out = len(reply.text) // CHARS_PER_TOKEN
    return {"prompt_tokens": prompt_tokens, "completion_tokens": out, "total_tokens": prompt_tokens + out}


def chat_call(call: Json, serial: int) -> Json:
    function = {"name": call["name"], "arguments": json.dumps(call["arguments"])}
    return {"index": 0, "id": f"call{serial:05}", "type": "function", "function": function}


def chat_head(kind: str, serial: int) -> Json:
    return {"id": f"chatcmpl-{serial}", "object": kind, "created": int(time.time()), "model": MODEL}


def chat_whole(reply: Reply, serial: int, prompt_tokens: int) -> Json:
    message: Json = {"role": "assistant", "content": reply.text}
    if reply.call:
        message["tool_calls"] = [chat_call(reply.call, serial)]
    choice = {"index": 0, "message": message, "finish_reason": "tool_calls" if reply.call else "stop"}
    return chat_head("chat.completion", serial) | {"choices": [choice], "usage": chat_usage(reply, prompt_tokens)}


def chat_events(reply: Reply, serial: int, prompt_tokens: int) -> Iterator[str]:
    head = chat_head("chat.completion.chunk", serial)

    def event(delta: Json, finish: str | None = None, **extra: Any) -> str:
        choice = {"index": 0, "delta": delta, "finish_reason": finish}
        return f"data: {json.dumps(head | {'choices': [choice]} | extra)}\n\n"

    yield event({"role": "assistant", "content": ""})
    for token in reply.tokens():
        yield event({"content": token})
    if reply.kind in ("drop", "eof"):
        return
    if reply.call:
        yield event({"tool_calls": [chat_call(reply.call, serial)]})
    yield event({}, "tool_calls" if reply.call else "stop", usage=chat_usage(reply, prompt_tokens))
    yield "data: [DONE]\n\n"


def responses_whole(reply: Reply, serial: int, prompt_tokens: int) -> Json:
    item: Json = {"id": f"item_{serial}", "status": "completed"}
    if reply.call:
        item |= {"type": "function_call", "call_id": f"call_{serial}"} | chat_call(reply.call, serial)["function"]
    else:
        part = {"type": "output_text", "text": reply.text, "annotations": []}
        item |= {"type": "message", "role": "assistant", "content": [part]}
    out = len(reply.text) // CHARS_PER_TOKEN
    usage = {"input_tokens": prompt_tokens, "output_tokens": out, "total_tokens": prompt_tokens + out}
    head = {"id": f"resp_{serial}", "object": "response", "model": MODEL, "status": "completed"}
    return head | {"output": [item], "usage": usage}


def responses_events(reply: Reply, serial: int, prompt_tokens: int) -> Iterator[str]:
    def event(name: str, **fields: Any) -> str:
        return f"event: response.{name}\ndata: {json.dumps({'type': f'response.{name}'} | fields)}\n\n"

    whole = responses_whole(reply, serial, prompt_tokens)
    item = whole["output"][0]
    yield event("created", response=whole | {"status": "in_progress", "output": [], "usage": None})
    yield event("output_item.added", output_index=0, item=item if reply.call else item | {"content": []})
    for token in reply.tokens():
        yield event("output_text.delta", item_id=item["id"], output_index=0, content_index=0, delta=token)
    if reply.kind not in ("drop", "eof"):
        yield event("output_item.done", output_index=0, item=item)
        yield event("completed", response=whole)


@dataclass
class State:
    log_path: Path
    tool_calls: Json
    side: re.Pattern[str] | None
    serials: Iterator[int] = field(default_factory=itertools.count)
    lock: threading.Lock = field(default_factory=threading.Lock)

    def log(self, **record: Any) -> None:
        line = json.dumps({"t": time.monotonic()} | record)
        with self.lock, self.log_path.open("a") as file:
            file.write(line + "\n")


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    state: State
    last_event_at = 0.0  # Just before it was sent.

    def log_message(self, format: str, *args: Any) -> None:
        """The JSONL file is the only log."""

    def send_whole(self, status: int, body: Json | str, retry_after: int = 0) -> None:
        data = (body if isinstance(body, str) else json.dumps(body)).encode()
        self.send_response(status)
        self.send_header("Content-Type", "text/html" if isinstance(body, str) else "application/json")
        self.send_header("Content-Length", str(len(data)))
        if retry_after:
            self.send_header("Retry-After", str(retry_after))
        self.end_headers()
        self.wfile.write(data)

    def send_stream(self, events: Iterable[str], cut: bool) -> None:
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        for data in map(str.encode, events):
            self.last_event_at = time.monotonic()
            self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))
        if cut:
            self.close_connection = True
        else:
            self.wfile.write(b"0\r\n\r\n")

    def do_GET(self) -> None:
        self.state.log(event="get", path=self.path)
        if self.path.split("?")[0].endswith("/models"):
            model = {"id": MODEL, "object": "model", "created": 0, "owned_by": "mock"}
            self.send_whole(200, {"object": "list", "data": [model]})
        else:
            self.send_whole(404, {"error": {"message": "no such path"}})

    def do_POST(self) -> None:
        raw = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode(errors="replace")
        arrived = time.monotonic()
        path = self.path.split("?")[0]
        try:
            if not path.endswith(("/chat/completions", "/responses")):
                raise ValueError("no such path")
            body = json.loads(raw)
            is_side = self.state.side and self.state.side.search(raw)
            reply = Reply("side", "Mock title") if is_side else choose_reply(body, self.state.tool_calls)
        except ValueError as error:
            self.state.log(event="refused", path=path, error=str(error), body=raw)
            self.send_whole(400, {"error": {"message": str(error)}})
            return
        serial, complete = next(self.state.serials), True
        kept = (
            "" if reply.kind == "script" and reply.call else raw
        )  # The last request of a script holds all the others.
        self.state.log(event="request", serial=serial, path=path, kind=reply.kind, arrived=arrived, body=kept)
        args = reply, serial, len(raw) // CHARS_PER_TOKEN
        chat = path.endswith("/chat/completions")
        try:
            if reply.kind == "429":
                problem = {
                    "message": "Mock rate limit reached",
                    "type": "rate_limit_error",
                    "code": "rate_limit_exceeded",
                }
                self.send_whole(429, {"error": problem}, retry_after=2)
            elif reply.kind == "html":
                self.send_whole(200, "<!doctype html><html><body><h1>Sign in to the network</h1></body></html>")
            elif body.get("stream"):
                self.send_stream((chat_events if chat else responses_events)(*args), cut=reply.kind == "drop")
            else:
                self.send_whole(200, (chat_whole if chat else responses_whole)(*args))
        except ConnectionError:
            self.close_connection, complete = True, False
        ending = {"chars": len(reply.text), "complete": complete, "ended": self.last_event_at}
        self.state.log(event="done", serial=serial, kind=reply.kind, **ending)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--port", type=int, default=8399, help="0 picks a free one")
    parser.add_argument("--log", type=Path, required=True)
    parser.add_argument("--tool-calls", type=Path, help='JSON: {"ID": {"name": ..., "arguments": {...}}}')
    parser.add_argument("--side", type=re.compile, help="regex for side requests (titles): they get a short reply")
    args = parser.parse_args()
    Handler.state = State(args.log, json.loads(args.tool_calls.read_text()) if args.tool_calls else {}, args.side)
    with ThreadingHTTPServer(("127.0.0.1", args.port), Handler) as server:
        print(f"http://127.0.0.1:{server.server_port}/v1", flush=True)
        server.serve_forever()


if __name__ == "__main__":
    main()
