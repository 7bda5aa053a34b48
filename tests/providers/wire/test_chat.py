import json
from pathlib import Path

import pytest

from sluice.providers.errors import ProviderError
from sluice.providers.messages import (
    AssistantMessage,
    Notice,
    Request,
    Text,
    ToolCall,
    ToolMessage,
    ToolSpec,
    Usage,
    UserMessage,
    Waiting,
)
from support.wires import HI, READ, Raw, chunk, encoded, framed, refusal

CHAT = "openai-chat"
OK = encoded(CHAT, "ok")
A, B = '{"path": "a"}', '{"path": "b"}'


def capture(name):
    """A reply of a real llama-server."""
    return (Path(__file__).parent.parent / "captures" / f"{name}.txt").read_bytes()


def stream(*deltas, **last):
    return framed(CHAT, [*map(chunk, deltas), chunk(finish="stop", **last)])


def piece(arguments=None, name=None, **fields):
    return {"tool_calls": [{"function": {"name": name, "arguments": arguments}, **fields}]}


def continuing(message):
    return Request("", (UserMessage("go"), message, *(ToolMessage(call.id, "r") for call in message.calls)), (READ,))


@pytest.mark.parametrize(
    "pieces",
    [
        [piece(A, "f", id="1"), piece(B, "f", id="2")],
        [piece(A, "f", id=""), piece(B, "f", id="")],
        [piece(A[:4], "f", id="1"), piece(A[4:]), piece(B[:4], "f", id="2"), piece(B[4:])],
        [piece(A[:4], "f", id="1"), piece(B[:4], "f", id="2"), piece(A[4:], id="1"), piece(B[4:], id="2")],
        [piece(A, "f", id="1", index=0), piece(B[:4], "f", id="2", index=0), piece(B[4:], index=0)],
        [piece(A, "f", id="1", index=0), piece(B, "f", id="1", index=0)],
        [piece(A, "f", id="1", index=0), piece(B, "f", id="1", index=1)],
        [
            piece("", "f", id="1", index=0),
            piece("", "f", id="2", index=1),
            piece(A, "", index=0),
            piece(B, "", index=1),
        ],
        [piece(A[:4], "f", id="1", index=0), piece(A[4:], "f", id="1", index=0), piece(B, "f", id="2", index=256)],
        [piece(A, "f", id="1", index=0), piece("", "f", id="1", index=0), piece(B, "f", id="2", index=1)],
        [piece(A[:4], "f", id="1", index=0), piece(A[4:], id="other", index=0), piece(B, "f", id="2", index=1)],
        [piece("{}", "f", id="1", index=0), piece(A, index=0), piece(B, "f", id="2", index=1)],
        [piece(json.loads(A), "f", id="1", index=0), piece(json.loads(B), "f", id="2", index=1)],
    ],
)
async def test_the_ways_that_two_calls_arrive(rig, pieces):
    calls = (await rig.ask(stream(*pieces))).message.calls
    assert [(call.name, call.arguments) for call in calls] == [("f", A), ("f", B)]
    assert len({call.id for call in calls} - {""}) == 2


async def test_no_arguments_are_an_empty_object(rig):
    assert (await rig.ask(stream(piece("", "f", id="1", index=0)))).message.calls == (ToolCall("1", "f", "{}"),)


@pytest.mark.parametrize("index", [257, -1, 10**30])
async def test_an_absurd_index(rig, index):
    with pytest.raises(ProviderError, match="tool-call index"):
        await rig.ask(stream(piece(A, "f", index=index)))


@pytest.mark.parametrize(
    "event", [{"choices": "none"}, {"choices": [{"delta": {"content": 5}}]}, chunk({"tool_calls": [1]})]
)
async def test_an_event_of_the_wrong_shape(rig, event):
    with pytest.raises(ProviderError, match=r"wrong shape|not a string"):
        await rig.ask(framed(CHAT, [event]))


@pytest.mark.parametrize(
    "delta",
    [
        {"reasoning": "Hm"},
        {"reasoning": "Hm", "reasoning_content": "Hm"},
        {"reasoning": "Hm", "reasoning_details": [{"type": "reasoning.text", "text": "Hm"}]},
        {"reasoning_details": [{"type": "reasoning.summary", "summary": "Hm"}]},
        {"content": [{"type": "thinking", "thinking": [{"type": "text", "text": "Hm"}]}]},
    ],
)
async def test_reasoning_under_any_name(rig, delta):
    message = (await rig.ask(stream(delta, {"content": "ok"}))).message
    assert (message.reasoning, message.text) == ("Hm", "ok")


@pytest.mark.parametrize(
    ("counts", "usage"),
    [
        ({"prompt_cache_hit_tokens": 4}, Usage(10, 4, 2)),
        ({"cached_tokens": 4, "prompt_tokens_details": None}, Usage(10, 4, 2)),
        ({"prompt_tokens_details": {"cached_tokens": 99}}, Usage(10, 10, 2)),
        ({"total_tokens": 50}, Usage(10, 0, 40)),
        ({"cost": 0.25}, Usage(10, 0, 2, 0.25)),
        ({"prompt_tokens": -1, "completion_tokens": "many"}, Usage()),
    ],
)
async def test_usage(rig, counts, usage):
    counts = {"prompt_tokens": 10, "completion_tokens": 2} | counts
    assert (await rig.ask(stream({"content": "ok"}, usage=counts))).usage == usage
    inside = {"choices": [{"delta": {"content": "ok"}, "finish_reason": "stop", "usage": counts}]}
    assert (await rig.ask(framed(CHAT, [inside]))).usage == usage


@pytest.mark.parametrize("reply", [chunk({"refusal": "No."}, "stop"), chunk(finish="content_filter")])
async def test_a_refusal(rig, reply):
    assert (await rig.ask(framed(CHAT, [reply]))).stop == "refusal"


async def test_a_character_split_between_events(rig):
    halves = [
        b'data: {"choices": [{"delta": {"content": "%s"}}]}\n\n' % half for half in (rb"a\ud83d", rb"\ude42\udc00")
    ]
    finished = await rig.ask(Raw([halves[0], 0.02, halves[1], b"data: [DONE]\n\n"]))
    assert finished.message.text == rig.streamed(Text) == "a🙂\ufffd"


@pytest.mark.parametrize("then", ["cut", "hang"])
async def test_a_finished_reply_needs_no_goodbye(rig, monkeypatch, then):
    monkeypatch.setattr("sluice.providers.attempt.USAGE_TIMEOUT", 0.01)
    assert (await rig.ask(Raw(stream({"content": "ok"}), then=then))).message.text == "ok"
    assert len(rig.server.bodies) == 1


async def test_an_empty_reply_is_an_error_unless_it_follows_a_result(rig):
    with pytest.raises(ProviderError, match="empty reply"):
        await rig.ask(stream())
    call = AssistantMessage(calls=(ToolCall("1", "f", "{}"),))
    assert (await rig.ask(stream(), request=continuing(call))).stop == "finished"


async def test_real_replies(rig):
    assert (await rig.ask(capture("length"))).stop == "length"
    assert (await rig.ask(capture("reasoning"))).message.reasoning
    assert (await rig.ask(capture("plain_usage"))).usage.output
    assert (await rig.ask(capture("nonstream_plain"))).message.text
    assert (await rig.ask(capture("tool_call_truncated"))).stop == "length"
    calls = (await rig.ask(capture("tool_calls_parallel"))).message.calls
    assert len(calls) == 2 and all(json.loads(call.arguments) for call in calls)


async def test_prompt_progress(rig):
    rig.use(name="llamacpp")
    first, rest = capture("prompt_progress").split(b"\n\n", 1)
    finished = await rig.ask(Raw([first + b"\n\n", 0.1, rest]))
    assert rig.sent["return_progress"] and Waiting("Reading the prompt, 4%") in rig.deltas
    assert finished.usage == Usage(71, 3, 3)


@pytest.mark.parametrize("name", ["deepseek", "kimi"])
async def test_services_that_want_reasoning_on_every_message(rig, name):
    rig.use(name=name)
    calls = (ToolCall("functions.read_file:0", "read_file", A),)
    history = (UserMessage("a"), AssistantMessage("b"), UserMessage("c"), AssistantMessage("", "Hm", calls))
    await rig.ask(OK, request=Request("", history))
    first, second = (message for message in rig.sent["messages"] if message["role"] == "assistant")
    assert (first["reasoning_content"], second["reasoning_content"]) == (" ", "Hm")
    assert ("content" not in second) == (second["tool_calls"][0]["id"] == calls[0].id) == (name == "kimi")


async def test_gemini_signatures(rig):
    rig.use(name="gemini")
    signature = {"google": {"thought_signature": "SIGNED"}}
    own = (await rig.ask(stream(piece(A, "f", extra_content=signature), piece(B, "f")))).message
    await rig.ask(OK, request=continuing(own))
    assert [call.get("extra_content") for call in rig.sent["messages"][1]["tool_calls"]] == [signature, None]
    await rig.ask(OK, request=continuing(AssistantMessage(calls=own.calls)))
    assert "skip_thought_signature_validator" in str(rig.sent["messages"][1]["tool_calls"][0])


@pytest.mark.parametrize(("model", "is_signed"), [("google/gemini-3.1-pro", True), ("openai/gpt-5", False)])
async def test_gemini_behind_openrouter_gets_a_stand_in_for_a_missing_signature(rig, model, is_signed):
    rig.use(name="openrouter", model=model)
    own = (await rig.ask(stream(piece(A, "f"), piece(B, "f")))).message
    await rig.ask(OK, request=continuing(AssistantMessage(calls=own.calls)))
    sent = rig.sent["messages"][1]
    found = [(each["id"], each["data"]) for each in sent.get("reasoning_details", ())]
    assert found == [(sent["tool_calls"][0]["id"], "skip_thought_signature_validator")] * is_signed


async def test_openrouter_details_go_back_whole_and_in_order(rig):
    rig.use(name="openrouter")
    text, sealed = {"type": "reasoning.text", "index": 0}, {"type": "reasoning.encrypted", "data": "X", "index": 1}
    details = [text | {"text": "One, "}, text | {"text": "two."}, text | {"signature": "SIGNED"}, sealed]
    own = (await rig.ask(stream(*({"reasoning_details": [detail]} for detail in details), piece(A, "f")))).message
    await rig.ask(OK, request=continuing(own))
    assert rig.sent["messages"][1]["reasoning_details"] == [text | {"text": "One, two.", "signature": "SIGNED"}, sealed]


async def test_tools_are_capped_only_where_the_service_caps_them(rig):
    request = Request("", HI.messages, tuple(ToolSpec(f"t{n}", "", {}) for n in range(200)))
    await rig.ask(OK, request=request)
    assert len(rig.sent["tools"]) == 200 and not rig.of(Notice)
    too_long = refusal(400, "Invalid 'tools': array too long. Expected an array with maximum length 128")
    for name, replies in ("office", [too_long, OK]), ("openai", [OK]):
        rig.use(name=name)
        await rig.ask(*replies, request=request)
        assert len(rig.sent["tools"]) == 128 and "first 128 tools" in rig.streamed(Notice)


async def test_reasoning_with_no_answer_is_pointed_out(rig):
    await rig.ask(stream({"reasoning_content": "Hmm."}))
    assert "no answer" in rig.streamed(Notice)
