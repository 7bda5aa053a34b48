"""Ollama's own API: unlike its /v1, this one sets the window and can refuse to cut the prompt."""

import json

from sluice.providers.messages import AssistantMessage, Json, Message, Request, ToolMessage, UserMessage
from sluice.providers.wire.base import Tokens, Wire, checked_index, count, function, non_empty, sampling, stop_for
from sluice.providers.wire.encoding import EncodedHistory

_THINK = {"off": False, "on": True}  # A level goes by its name.


def _assistant(message: AssistantMessage) -> Json:
    calls = [
        {"id": call.id, "function": {"index": index, "name": call.name, "arguments": json.loads(call.arguments)}}
        for index, call in enumerate(message.calls)
    ]
    thinking = message.reasoning if message.replay else ""
    return {"role": "assistant", **non_empty(thinking=thinking, tool_calls=calls), "content": message.text}


def _user_or_tool(message: UserMessage | ToolMessage, tool_names: dict[str, str]) -> Json:
    fields = {"role": "user", **non_empty(images=[image.base64 for image in message.images])}
    if isinstance(message, ToolMessage):
        fields |= {"role": "tool", "tool_call_id": message.call_id, "tool_name": tool_names[message.call_id]}
    return fields | {"content": message.text}


class Ollama(Wire):
    """One exchange with /api/chat."""

    path = "/api/chat"
    schemas = "basic"
    _thought = False

    def body(self, request: Request, history: EncodedHistory) -> Json:
        system = [{"role": "system", "content": request.system}] if request.system else []
        names = {call.id: call.name for m in request.messages if isinstance(m, AssistantMessage) for call in m.calls}

        def items_of(message: Message) -> list[Json]:
            return [_assistant(message) if isinstance(message, AssistantMessage) else _user_or_tool(message, names)]

        return self.settings(request) | {
            "messages": [*system, *history.items(request.messages, items_of)],
            **non_empty(tools=[{"type": "function", "function": function(tool)} for tool in request.tools]),
            **({"think": _THINK.get(request.effort, request.effort)} if request.effort else {}),
        }

    def settings(self, request: Request) -> Json:
        """The fields that /api/generate has too."""
        return {
            "model": self.info.name,
            "stream": True,
            "truncate": False,
            "shift": False,
            "options": non_empty(num_ctx=self.info.window, num_predict=request.max_tokens) | sampling(request),
            **non_empty(format=request.output_schema),
        }

    def replay(self) -> list[Json]:
        return [{"field": "thinking"}] if self._thought else []

    def read(self, event: Json) -> None:
        message = event.get("message") or {}
        if thought := message.get("thinking"):
            self.reasoning.append(thought)
            self._thought = True
        if text := message.get("content"):
            self.text.append(text)
        for call in message.get("tool_calls") or ():
            checked_index(call["function"].get("index"))
            self.new_call(call.get("id"), call["function"].get("name")).add(call["function"].get("arguments"))
        if event.get("done"):
            self.stop = stop_for(event.get("done_reason") or "stop")
            self.closed = True
            cached = count(event, "prompt_eval_cached_count")
            self.tokens = Tokens(count(event, "prompt_eval_count"), cached, output=count(event, "eval_count"))
