"""OpenAI's Responses, with nothing stored on the server."""

from collections.abc import Iterator
from typing import Any

from sluice.providers import lazy
from sluice.providers.dialect import Dialect
from sluice.providers.messages import Json, Message, ModelInfo, Request, ToolCall, ToolMessage, UserMessage
from sluice.providers.wire.base import (
    DraftCall,
    StreamError,
    Tokens,
    Wire,
    count,
    data_url,
    function,
    non_empty,
    sampling,
    stop_for,
)
from sluice.providers.wire.encoding import EncodedHistory
from sluice.providers.wire.history import interleaved
from sluice.providers.wire.schemas import output_format

MIN_OUTPUT_TOKENS = 16  # The least `max_output_tokens` that is taken.
_REASONS_IF_ASKED = lazy.regex(r"gpt-(5\.\d|[6-9])(?!.*chat)")  # Their effort is "none" unless one is sent.


def _content(message: UserMessage | ToolMessage) -> str | list[Json]:
    if not message.images:
        return message.text
    text = [{"type": "input_text", "text": message.text}] if message.text else []
    return text + [{"type": "input_image", "image_url": data_url(image), "detail": "auto"} for image in message.images]


def _items(message: Message) -> Iterator[Json]:
    if isinstance(message, UserMessage):
        yield {"type": "message", "role": "user", "content": _content(message)}
    elif isinstance(message, ToolMessage):
        yield {"type": "function_call_output", "call_id": message.call_id, "output": _content(message)}
    else:
        for kept, part in interleaved(message):
            if isinstance(part, ToolCall):
                yield {"type": "function_call", "call_id": part.id, "name": part.name, "arguments": part.arguments}
            elif part:
                yield {"type": "message", "role": "assistant", "content": part, **non_empty(phase=kept.get("phase"))}
            elif kept.get("type") == "reasoning":
                yield kept


class Responses(Wire):
    """One exchange with /responses."""

    path = "/responses"
    optional = ("prompt_cache_key", "include", "reasoning", "max_output_tokens")

    def __init__(self, info: ModelInfo, dialect: Dialect) -> None:
        super().__init__(info, dialect)
        self._kept: list[Json] = []
        self._open: list[tuple[Any, DraftCall]] = []  # Calls that are being written, with their places in the output.
        self._refused = False
        # A whole item repeats its deltas, and the whole response repeats its items. These say what has come already.
        self._had_text = self._had_reasoning = self._had_items = False

    def body(self, request: Request, history: EncodedHistory) -> Json:
        schema = request.output_schema
        return {
            "model": self.info.name,
            "input": [*history.items(request.messages, _items)],
            "stream": True,
            "store": False,
            "include": ["reasoning.encrypted_content"],
            "reasoning": {"summary": "auto", **non_empty(effort=self._effort(request))},
            **non_empty(
                instructions=request.system,
                tools=[{"type": "function", **function(tool), "strict": False} for tool in request.tools],
                max_output_tokens=request.max_tokens and max(request.max_tokens, MIN_OUTPUT_TOKENS),
                prompt_cache_key=request.cache_key,
                text=schema is not None and {"format": {"type": "json_schema", **output_format(schema)}},
            ),
            **sampling(request),
        }

    def _effort(self, request: Request) -> str:
        if request.effort:
            return "none" if request.effort == "off" else request.effort
        # A model that reasons refuses sampling options, and those were asked for.
        return "medium" if _REASONS_IF_ASKED.search(self.info.name) and not sampling(request) else ""

    def replay(self) -> list[Json]:
        return self._kept if any("part" not in item or "phase" in item for item in self._kept) else []

    def read(self, event: Json) -> None:
        place = event.get("output_index")
        match event.get("type", "").removeprefix("response."):
            case "output_text.delta" | "refusal.delta":
                self.text.append(event["delta"])
                self._had_text = True
                self._refused |= "refusal" in event["type"]
            case "reasoning_summary_text.delta" | "reasoning_text.delta":
                self.reasoning.append(event["delta"])
                self._had_reasoning = True
            case "reasoning_summary_part.added" if self._had_reasoning:
                self.reasoning.append("\n\n")
            case "output_item.added" if event["item"]["type"] == "function_call":
                self._open.append((place, self.new_call(event["item"].get("call_id"), event["item"].get("name"))))
            case "function_call_arguments.delta" if call := dict(self._open).get(place):
                call.add(event["delta"])
            case "output_item.done":
                self._item(place, event["item"])
            case "completed" | "incomplete" | "failed":
                self._end(event["response"], event["type"])
            case "" if "output" in event:  # The server ignored `stream`.
                self._end(event, event.get("status", ""))

    def _item(self, place: Any, item: Json) -> None:
        self._had_items = True
        parts = [*(item.get("summary") or ()), *(item.get("content") or ())]
        text = "".join(part.get("text") or part.get("refusal") or "" for part in parts)
        if item["type"] == "function_call":
            # llama-server gives no places, and finishes its calls in the order that it began them.
            found = next((n for n, (known, _) in enumerate(self._open) if known in (place, None)), None)
            call = self.new_call() if found is None else self._open.pop(found)[1]
            call.id, call.name = str(item.get("call_id") or call.id), str(item.get("name") or call.name)
            if item.get("arguments"):
                call.pieces.clear()
                call.add(item["arguments"])
            self._kept.append({"part": "call"})
        elif item["type"] == "message":
            if not self._had_text:
                self.text.append(text)
            self._refused |= any(part.get("type") == "refusal" for part in parts)
            self._kept.append({"part": "text", "length": len(text), **non_empty(phase=item.get("phase"))})
        elif item["type"] == "reasoning":
            if not self._had_reasoning:
                self.reasoning.append(text)
            if item.get("encrypted_content") or item.get("content"):  # An id alone names nothing that was stored.
                self._kept.append(
                    {name: value for name, value in item.items() if value is not None and name != "status"}
                )

    def _end(self, response: Json, outcome: str) -> None:
        if outcome.endswith("failed"):
            raise StreamError(response.get("error") or "The reply failed")
        if not self._had_items:
            for place, item in enumerate(response.get("output") or ()):
                self._item(place, item)
        usage = response.get("usage") or {}
        details = usage.get("input_tokens_details")
        cached, written = count(details, "cached_tokens"), count(details, "cache_write_tokens")
        self.tokens = Tokens(count(usage, "input_tokens"), cached, written, count(usage, "output_tokens"))
        reason = (response.get("incomplete_details") or {}).get("reason")
        if self._refused:
            self.stop = "refusal"
        elif reason or outcome.removeprefix("response.") not in ("completed", ""):
            self.stop = stop_for(reason or outcome)
        else:
            self.stop = "finished"
        self.closed = True
