"""Chat Completions, as OpenAI defines it and as other servers bend it."""

import json
import re
from typing import Any

from sluice.providers.dialect import Dialect
from sluice.providers.messages import (
    AssistantMessage,
    Json,
    Message,
    ModelInfo,
    Request,
    ToolMessage,
)
from sluice.providers.options import merged
from sluice.providers.wire.base import (
    DraftCall,
    StreamError,
    Tokens,
    Unfinished,
    Wire,
    checked_index,
    count,
    data_url,
    function,
    non_empty,
    sampling,
    stop_for,
)
from sluice.providers.wire.encoding import EncodedHistory
from sluice.providers.wire.events import DONE
from sluice.providers.wire.schemas import output_format

_DETAIL_TEXT = {"reasoning.text": "text", "reasoning.summary": "summary"}
_DETAIL_KEYS = ("type", "index", "id")
_ABSURD_COST = 1e6  # US dollars.
# What Gemini takes on a call that another model made, or whose signature went with a compaction.
_NO_SIGNATURE = "skip_thought_signature_validator"
_UNSIGNED = {"google": {"thought_signature": _NO_SIGNATURE}}
_UNSIGNED_DETAIL = {"type": "reasoning.encrypted", "data": _NO_SIGNATURE, "format": "google-gemini-v1", "index": 0}


def _is_whole(call: DraftCall) -> bool:
    if not call.pieces or not call.pieces[-1].rstrip().endswith("}"):
        return False
    try:
        return isinstance(json.loads("".join(call.pieces)), dict)
    except ValueError:
        return False


def _starts_another(call: DraftCall, call_id: str, name: Any, arguments: Any) -> bool:
    """A name on a call that has one starts a new call, unless the server only repeats it with every piece."""
    if not (name and call.name):
        return False
    if name != call.name or call_id not in ("", call.id):
        return True
    return _is_whole(call) and bool(arguments or not call_id)


def _whole_blocks(details: list[Json]) -> list[Json]:
    """OpenRouter streams a block of reasoning in pieces, and its signature fits only the whole."""
    blocks: list[tuple[Json, list[str]]] = []
    for detail in details:
        field = _DETAIL_TEXT.get(str(detail.get("type")))
        last = blocks[-1][0] if blocks else {}
        if field and not last.get("signature") and all(last.get(key) == detail.get(key) for key in _DETAIL_KEYS):
            last |= non_empty(**detail)
        else:
            blocks.append((dict(detail), []))
        if field and detail.get(field):
            blocks[-1][1].append(str(detail[field]))
    return [block | {_DETAIL_TEXT[block["type"]]: "".join(text)} if text else block for block, text in blocks]


class Chat(Wire):
    """One exchange with /chat/completions."""

    path = "/chat/completions"
    optional = (
        "stream_options",
        "prompt_cache_key",
        "return_progress",
        "cache_control",
        "plugins",
        "max_tokens",
        "max_completion_tokens",
    )
    images_in_results = False

    def __init__(self, info: ModelInfo, dialect: Dialect) -> None:
        super().__init__(info, dialect)
        self.max_tools = dialect.max_chat_tools
        self._kept: Json = {}
        self._by_index: dict[Any, DraftCall] = {}  # Under None is the call that was last added to.
        self._details: list[Json] = []
        self._refused = False

    def body(self, request: Request, history: EncodedHistory) -> Json:
        system = [{"role": "system", "content": request.system}] if request.system else []
        schema = request.output_schema
        return {
            "model": self.info.name,
            "messages": [*system, *history.items(request.messages, lambda message: [self._message(message)])],
            "stream": True,
            "stream_options": {"include_usage": True},
            **non_empty(
                tools=[{"type": "function", "function": function(tool)} for tool in request.tools],
                prompt_cache_key=self.dialect.cache_key and request.cache_key,
                **{self.dialect.limit_field: request.max_tokens},
                response_format=schema is not None and {"type": "json_schema", "json_schema": output_format(schema)},
            ),
            **sampling(request),
            **non_empty(top_p=int(self.dialect.greedy_top_p and request.temperature == 0)),
            **self._effort(request.effort),
            **self.dialect.extra,
        }

    def _effort(self, level: str) -> Json:
        if level in ("", "off"):
            return self.dialect.effort_off if level else {}
        fields = self.dialect.effort_on
        for path in self.dialect.effort_fields:
            table, _, name = path.rpartition(".")
            fields = merged(fields, {table: {name: level}} if table else {name: level})
        return fields

    def _message(self, message: Message) -> Json:
        if isinstance(message, ToolMessage):
            return {"role": "tool", "tool_call_id": message.call_id, "content": message.text}
        if isinstance(message, AssistantMessage):
            return self._assistant(message)
        text = [{"type": "text", "text": message.text}] if message.text else []
        images = [{"type": "image_url", "image_url": {"url": data_url(image)}} for image in message.images]
        return {"role": "user", "content": [*text, *images] if images else message.text}

    def _assistant(self, message: AssistantMessage) -> Json:
        kept = message.replay.items[0] if message.replay else {}
        sent: Json = {"role": "assistant", "content": message.text}
        if message.calls:
            sent["tool_calls"] = self._tool_calls(message, kept)
        if not (self.dialect.empty_text or message.text.strip()):
            del sent["content"]
        if self.dialect.reasoning == "always":
            sent["reasoning_content"] = message.reasoning or " "  # Kimi takes an empty one for none.
        elif self.dialect.reasoning == "own" and "reasoning_details" in kept:
            sent["reasoning_details"] = kept["reasoning_details"]
        elif self.dialect.reasoning == "own" and "field" in kept and message.reasoning:
            sent[kept["field"]] = message.reasoning
        if message.calls and (signed := self.dialect.signed_models) and re.fullmatch(signed, self.info.name):
            sent.setdefault("reasoning_details", [_UNSIGNED_DETAIL | {"id": message.calls[0].id}])
        return sent

    def _tool_calls(self, message: AssistantMessage, kept: Json) -> list[Json]:
        signatures = kept.get("extra_content") or ({"0": _UNSIGNED} if self.dialect.signs_calls else {})
        calls: list[Json] = []
        for number, call in enumerate(message.calls):
            called = {"name": call.name, "arguments": call.arguments}
            calls.append({"id": call.id, "type": "function", "function": called})
            if signatures and (signature := signatures.get(str(number))):
                calls[-1]["extra_content"] = signature
        return calls

    def replay(self) -> list[Json]:
        kept = self._kept | non_empty(reasoning_details=_whole_blocks(self._details))
        return [kept] if kept else []

    def read(self, event: Json) -> None:
        if event is DONE:
            self.closed = True
            self.stop = self.stop or "finished"
            return
        if groq := event.get("x_groq"):
            if groq.get("error"):
                raise Unfinished(str(groq["error"]))
            self._usage(groq.get("usage"), event)
        for choice in event.get("choices") or ():
            self._delta(choice.get("delta") or choice.get("message") or {})  # Some servers ignore `stream`.
            if reason := choice.get("finish_reason"):
                if choice.get("error"):
                    raise StreamError(choice["error"])
                stop = stop_for("length" if choice.get("native_finish_reason") == "length" else reason)
                self.stop = "refusal" if self._refused and stop == "finished" else stop
            if "usage" in choice:
                self._usage(choice["usage"], event)
        if "usage" in event:
            self._usage(event["usage"], event)
        if (progress := event.get("prompt_progress")) and (total := count(progress, "total")):
            self.status = f"Reading the prompt, {min(100, 100 * count(progress, 'processed') // total)}%"

    def _delta(self, delta: Json) -> None:
        if text := delta.get("content"):
            if isinstance(text, list):
                self._parts(text, self.text)
            else:
                self.text.append(text)
            if len(delta) == 1:  # By far the commonest event, so it skips the rest.
                return
        for field in "reasoning_content", "reasoning":  # Servers that send both say the same in each.
            if thought := delta.get(field):
                self.reasoning.append(thought)
                self._kept["field"] = field
                break
        for detail in delta.get("reasoning_details") or ():
            self._details.append({**detail})
            if not thought:
                self.reasoning.append(detail.get("text") or detail.get("summary") or "")
        if refusal := delta.get("refusal"):
            self.text.append(refusal)
            self._refused = True
        for piece in delta.get("tool_calls") or ():
            self._call_piece(piece)

    def _parts(self, parts: list[Json], into: list[str]) -> None:
        for part in parts:
            into.append(part.get("text") or "")
            self._parts(part.get("thinking") or [], self.reasoning)

    def _continued(self, index: Any, call_id: str) -> DraftCall | None:
        """The call that a piece may belong to. Some servers give no index, or the same one to every call."""
        call = self._by_index.get(index)
        if call is None and index is not None:
            return None
        if not call_id or (call and call.id == call_id):
            return call
        return next((known for known in reversed(self.calls) if known.id == call_id), call)

    def _call_piece(self, piece: Json) -> None:
        index, call_id = checked_index(piece.get("index")), str(piece.get("id") or "")
        called = piece.get("function") or {}
        name, arguments = called.get("name"), called.get("arguments")
        call = self._continued(index, call_id)
        if call is None or _starts_another(call, call_id, name, arguments):
            call = self.new_call()
        self._by_index[index] = self._by_index[None] = call
        call.id, call.name = call.id or call_id, call.name or str(name or "")
        if call.pieces == ["{}"] and str(arguments).startswith("{"):  # A placeholder came first.
            call.pieces.clear()
        call.add(arguments)
        if signature := piece.get("extra_content"):
            number = next(n for n, known in enumerate(self.calls) if known is call)
            self._kept.setdefault("extra_content", {})[str(number)] = signature

    def _usage(self, usage: Json | None, event: Json) -> None:
        if not (usage and isinstance(usage, dict)):
            return
        details = usage.get("prompt_tokens_details")
        prompt, output = count(usage, "prompt_tokens"), count(usage, "completion_tokens")
        if prompt:  # Gemini counts its thinking only in the total.
            output = max(output, count(usage, "total_tokens") - prompt)
        cached = (
            count(details, "cached_tokens")
            or count(usage, "cached_tokens", "prompt_cache_hit_tokens")
            or count(event.get("timings"), "cache_n")
        )
        cost = usage.get("cost")
        cost = float(cost) if isinstance(cost, int | float) and 0 <= cost < _ABSURD_COST else None
        self.tokens = Tokens(prompt, cached, count(details, "cache_write_tokens"), output, cost)
