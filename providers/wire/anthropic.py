"""Anthropic's Messages, with cache breakpoints and signed thinking."""

import json
from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter
from typing import Any

import msgspec

from sluice.providers.dialect import Dialect
from sluice.providers.messages import (
    AssistantMessage,
    Json,
    Message,
    ModelInfo,
    Request,
    ToolCall,
    ToolMessage,
    UserMessage,
)
from sluice.providers.output_limit import DEFAULT_MAX_OUTPUT
from sluice.providers.wire.base import DraftCall, Tokens, Wire, count, non_empty, sampling, stop_for
from sluice.providers.wire.encoding import EncodedHistory, encoded
from sluice.providers.wire.history import interleaved
from sluice.providers.wire.schemas import enforceable

MIN_THINKING = 1_024
# For older models, which take a number of tokens to think for in place of an effort.
THINKING_BUDGETS = {"low": 2_048, "medium": 8_192, "high": 16_000, "": 16_000, "max": 32_000}

_BREAKPOINT = {"cache_control": {"type": "ephemeral"}}
_SIGNED = ("thinking", "redacted_thinking")


def _content(message: UserMessage | ToolMessage) -> list[Json]:
    sources = [{"type": "base64", "media_type": image.media_type, "data": image.base64} for image in message.images]
    text = [{"type": "text", "text": message.text}] if message.text.strip() else []
    return [*({"type": "image", "source": source} for source in sources), *text]


def _blocks(message: Message) -> Iterator[Json]:
    if isinstance(message, UserMessage):
        yield from _content(message)
    elif isinstance(message, ToolMessage):
        content = _content(message) if message.images and not message.is_error else message.text
        yield {
            "type": "tool_result",
            "tool_use_id": message.call_id,
            "content": content,
            **non_empty(is_error=message.is_error),
        }
    else:
        for kept, part in interleaved(message):
            if isinstance(part, ToolCall):
                yield {"type": "tool_use", "id": part.id, "name": part.name, "input": json.loads(part.arguments)}
            elif part:
                yield {"type": "text", "text": part}
            elif kept.get("type") in _SIGNED:
                yield kept


class Anthropic(Wire):
    """One exchange with /messages."""

    path = "/messages"
    optional = ("thinking",)

    def __init__(self, info: ModelInfo, dialect: Dialect) -> None:
        super().__init__(info, dialect)
        self._blocks: dict[Any, Json] = {}
        self._calls: dict[Any, DraftCall] = {}
        self._usage: Json = {}

    def body(self, request: Request, history: EncodedHistory) -> Json:
        roles = ("assistant" if type(message) is AssistantMessage else "user" for message in request.messages)
        turns = groupby(zip(roles, history.by_message(request.messages, _blocks), strict=True), itemgetter(0))
        messages: list[Json] = [
            {"role": role, "content": [block for _, blocks in turn for block in blocks]} for role, turn in turns
        ]
        system = [{"type": "text", "text": request.system}] if request.system.strip() else []
        tools: list[Json] = [
            {"name": tool.name, "description": tool.description, "input_schema": tool.schema} for tool in request.tools
        ]
        used = () if tools else {call.name for m in request.messages if type(m) is AssistantMessage for call in m.calls}
        tools += [{"name": name, "input_schema": {"type": "object"}} for name in sorted(used)]
        # A breakpoint looks back only 20 blocks, so the end of the last request gets one as well as this one's.
        marked: list[list[Json]] = [tools, system, *(message["content"] for message in messages[-3::2])]
        for blocks in marked:
            if blocks:
                blocks[-1] = msgspec.json.decode(encoded(blocks[-1])) | _BREAKPOINT
        limit = request.max_tokens or DEFAULT_MAX_OUTPUT
        schema = enforceable(request.output_schema)
        output = non_empty(
            effort=request.effort != "off" and self.info.thinking != "enabled" and request.effort,
            format=schema is not None and {"type": "json_schema", "schema": schema},
        )
        return {
            "model": self.info.name,
            "max_tokens": limit,
            "messages": messages,
            "stream": True,
            **non_empty(system=system, tools=tools, thinking=self._thinking(request, limit), output_config=output),
            **non_empty(tool_choice=used and {"type": "none"}),  # Earlier calls need their tools to be defined.
            **sampling(request),
        }

    def _thinking(self, request: Request, limit: int) -> Json | None:
        if request.effort == "off":
            return {"type": "disabled"}
        if sampling(request) and not request.effort:  # A model that thinks refuses those, and they were asked for.
            return None
        if self.info.thinking == "adaptive" or (self.info.thinking is None and request.effort):
            return {"type": "adaptive", "display": "summarized"}
        # By steps, as the limit shrinks with each request, and a new budget makes the cache miss.
        most = min(limit // 2, THINKING_BUDGETS.get(request.effort, THINKING_BUDGETS[""]))
        budget = max((step for step in (*THINKING_BUDGETS.values(), 4096, MIN_THINKING) if step <= most), default=0)
        if self.info.thinking == "enabled" and budget >= MIN_THINKING:
            return {"type": "enabled", "budget_tokens": budget}
        return None

    def replay(self) -> list[Json]:
        # Thinking that was cut off before its signature would be refused.
        kept = [
            block | {"thinking": "".join(block["thinking"])} if "thinking" in block else block
            for block in self._blocks.values()
            if block.get("signature") != ""
        ]
        return kept if any("type" in block for block in kept) else []

    def read(self, event: Json) -> None:
        match event.get("type"):
            case "content_block_delta":
                self._delta(event.get("index"), event["delta"])
            case "content_block_start":
                self._start(event.get("index"), event["content_block"])
            case "message_start":
                self._count(event["message"].get("usage"))
            case "message_delta":
                self._count(event.get("usage"))
                self._stopped(event["delta"].get("stop_reason"))
            case "message_stop":
                self.stop, self.closed = self.stop or "finished", True
            case "message":  # The server ignored `stream`.
                for index, block in enumerate(event["content"]):
                    self._start(index, block)
                self._count(event.get("usage"))
                self._stopped(event.get("stop_reason"))

    def _start(self, index: Any, block: Json) -> None:
        match block["type"]:
            case "text":
                self._blocks[index] = {"part": "text", "length": 0}
                self._delta(index, {"type": "text_delta", "text": block.get("text") or ""})
            case "thinking":
                self._blocks[index] = {"type": "thinking", "thinking": [], "signature": block.get("signature") or ""}
                self._delta(index, {"type": "thinking_delta", "thinking": block.get("thinking") or ""})
            case "redacted_thinking":
                self._blocks[index] = block
            case "tool_use":
                self._blocks[index] = {"part": "call"}
                self._calls[index] = self.new_call(block.get("id"), block.get("name"))
                self._calls[index].add(block.get("input"))

    def _delta(self, index: Any, delta: Json) -> None:
        match delta["type"]:
            case "text_delta":
                self.text.append(delta["text"])
                self._blocks.setdefault(index, {"part": "text", "length": 0})["length"] += len(delta["text"])
            case "thinking_delta":
                self.reasoning.append(delta["thinking"])
                self._blocks[index]["thinking"].append(delta["thinking"])
            case "signature_delta":
                self._blocks[index]["signature"] += delta["signature"]
            case "input_json_delta" if index in self._calls:
                self._calls[index].add(delta["partial_json"])

    def _stopped(self, reason: str | None) -> None:
        if reason:
            self.stop = stop_for(reason)

    def _count(self, usage: Json | None) -> None:
        self._usage |= non_empty(**(usage or {}))  # Later counts are totals, but some are left out.
        cached = count(self._usage, "cache_read_input_tokens")
        written = count(self._usage, "cache_creation_input_tokens")
        fresh = count(self._usage, "input_tokens")
        self.tokens = Tokens(fresh + cached + written, cached, written, count(self._usage, "output_tokens"))
