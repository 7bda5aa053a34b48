"""Our requests, and the events that the contract is tested with, against the services' own definitions."""

import collections.abc
import types
import typing

import pydantic
import pytest
from anthropic.types import RawMessageStreamEvent
from anthropic.types.message_create_params import MessageCreateParamsStreaming
from openai.types.chat import ChatCompletionChunk
from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming
from openai.types.responses import ResponseStreamEvent
from openai.types.responses.response_create_params import ResponseCreateParamsStreaming
from typing_extensions import get_type_hints, is_typeddict

from sluice.providers.messages import Image, Request, ToolMessage, UserMessage
from sluice.providers.options import Effort
from support.wires import READ, Answer, encoded, events

OFFICIAL = {
    "openai-chat": ("openai", CompletionCreateParamsStreaming, ChatCompletionChunk),
    "openai-responses": ("openai", ResponseCreateParamsStreaming, ResponseStreamEvent),
    "anthropic": ("anthropic", MessageCreateParamsStreaming, RawMessageStreamEvent),
}
CALLS = (("one", "read_file", {"path": "a"}), ("two", "read_file", {}))
PICTURES = (Image("image/png", "AAAA"),)


def fits(value, shape):
    """Stricter than pydantic, which ignores unknown keys and checks an Iterable only as it is read."""
    origin, arguments = typing.get_origin(shape), typing.get_args(shape)
    if origin in (typing.Required, typing.NotRequired, typing.Annotated):
        return fits(value, arguments[0])
    if origin in (typing.Union, types.UnionType):
        return any(fits(value, choice) for choice in arguments)
    if origin is typing.Literal:
        return value in arguments
    if origin in (list, collections.abc.Iterable, collections.abc.Sequence):
        return isinstance(value, list) and all(fits(item, arguments[0]) for item in value)
    if is_typeddict(shape):
        fields = get_type_hints(shape, include_extras=True)
        required = {name for name, field in fields.items() if typing.get_origin(field) is typing.Required}
        known = isinstance(value, dict) and required <= value.keys() <= fields.keys()
        return known and all(fits(item, fields[name]) for name, item in value.items())
    return isinstance(value, origin or shape)


@pytest.mark.parametrize("wire", OFFICIAL)
@pytest.mark.parametrize("cut", [False, True])
def test_events(wire, cut):
    official = pydantic.TypeAdapter(OFFICIAL[wire][2])
    for event in events(wire, Answer("Some text", "A thought", CALLS, cut)):
        assert official.validate_python(event)


@pytest.mark.parametrize("wire", OFFICIAL)
@pytest.mark.parametrize("thinking", ["adaptive", "enabled"])
async def test_requests(rig, wire, thinking):
    name, official, _ = OFFICIAL[wire]
    rig.server.pages["/v1/models/m"] = {
        "id": "m",
        "capabilities": {"thinking": {"supported": True, "types": {thinking: {"supported": True}}}},
    }
    rig.use(wire, name)
    answer = Answer("Some text", "" if wire == "openai-chat" else "A thought", CALLS)
    reply = (await rig.ask(encoded(wire, answer))).message
    results = ToolMessage("one", "", images=PICTURES), ToolMessage("two", "No.", is_error=True)
    history = (UserMessage("See", PICTURES), reply, *results, UserMessage("A note."))
    await rig.ask(encoded(wire, "ok"), request=Request("Be brief.", history, (READ,), 4000, "key"))

    assert fits(rig.sent, official)
    assert not fits(rig.sent | {"tools": [rig.sent["tools"][0] | {"unheard_of": 1}]}, official)
    if wire == "anthropic":
        assert rig.sent["thinking"]["type"] == thinking
        await rig.ask(encoded(wire, "ok"), request=Request("", history))  # As when tools have been switched off.
        assert fits(rig.sent, official) and rig.sent["tool_choice"] == {"type": "none"}
        assert {tool["name"] for tool in rig.sent["tools"]} == {call.name for call in reply.calls}


@pytest.mark.parametrize("wire", OFFICIAL)
@pytest.mark.parametrize("effort", typing.get_args(Effort))
async def test_options(rig, wire, effort):
    name, official, _ = OFFICIAL[wire]
    # Anthropic's package describes its newest API version, which has no sampling options. Ours, 2023-06-01, has.
    sampling = {} if wire == "anthropic" else {"temperature": 0.2, "top_p": 0.9}
    rig.use(wire, name, options={"effort": effort, "max_output": 9000, **sampling})
    await rig.ask(encoded(wire, "ok"), request=Request("", (UserMessage("Hi"),), (READ,), output_schema=READ.schema))
    assert fits(rig.sent, official)
    assert rig.sent.keys() & {"response_format", "text", "output_config"} and sampling.items() <= rig.sent.items()
