"""What holds on every wire."""

import asyncio
import itertools
import json
import re

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sluice.providers.errors import ContextOverflow, ProviderError
from sluice.providers.messages import (
    AssistantMessage,
    Image,
    Notice,
    Reasoning,
    Request,
    Retrying,
    Text,
    ToolCall,
    ToolMessage,
    ToolSpec,
    UserMessage,
)
from support.wires import APIS, HI, READ, Answer, Raw, RawServer, Rig, encoded, framed, refusal, unfinished

CALLS = (("one", "read_file", {"path": "é \u2028.txt"}), ("two", "read_file", {}))
FULL = Answer("Naïve 日本語 🙂\u2028\x85line\r\ndata: [DONE]", "Let me think… 🤔", CALLS)
PICTURE = Image("image/png", "UElDVFVSRQ==")


def after(request, message):
    results = (ToolMessage(call.id, "result") for call in message.calls)
    return msgspec.structs.replace(request, messages=(*request.messages, message, *results))


def assert_full(rig, finished):
    message = finished.message
    assert (rig.streamed(Text), rig.streamed(Reasoning)) == (message.text, message.reasoning)
    assert (message.text, message.reasoning, finished.stop) == (FULL.text, FULL.reasoning, "finished")
    assert [(call.id, call.name, json.loads(call.arguments)) for call in message.calls] == list(CALLS)
    assert (finished.usage.input, finished.usage.output) == (100, 7)


async def test_text_reasoning_calls_and_usage(rig, api):
    finished = await rig.ask(encoded(api, FULL))
    assert_full(rig, finished)
    assert finished.usage.cached == (0 if api == "ollama" else 60)
    assert len(rig.of(Text)) < 4, "what arrives together is passed on together"


@pytest.mark.parametrize("wire", APIS)
@given(cuts=st.lists(st.floats(0, 1), max_size=80), newline=st.sampled_from([b"\n", b"\r\n", b"\r"]))
def test_a_stream_may_be_split_anywhere(wire, tmp_path, monkeypatch, cuts, newline):
    data = encoded(wire, FULL).replace(b"\n", newline)
    edges = sorted({0, len(data), *(int(cut * len(data)) for cut in cuts)})

    pieces = (data[start:end] for start, end in itertools.pairwise(edges))

    async def read(*_):  # A socket would join some of them again.
        return next(pieces, b"")

    async def run():
        async with RawServer() as server:
            rig = Rig(server, tmp_path)
            rig.use(wire)
            assert_full(rig, await rig.ask(data))

    monkeypatch.setattr("sluice.providers.wire.reads.PacedReader.next", read)
    asyncio.run(run())


async def test_a_reply_cut_by_its_limit(rig, api):
    finished = await rig.ask(encoded(api, Answer("Half a", cut=True)))
    assert (finished.stop, finished.message.text) == ("length", "Half a")


async def test_reasoning_goes_back_only_to_its_model(rig, api):
    stored = msgspec.json.encode((await rig.ask(encoded(api, Answer("Hm.", "PRIVATE", CALLS)))).message)
    request = after(HI, msgspec.json.decode(stored, type=AssistantMessage))
    await rig.ask(encoded(api, "ok"), request=request)
    assert "PRIVATE" in str(rig.sent)
    assert ("SIGNED" in str(rig.sent)) == (api in ("anthropic", "openai-responses"))
    for other in APIS:
        rig.use(other, name="elsewhere")
        await rig.ask(encoded(other, "ok"), request=request)
        assert not re.search("PRIVATE|SIGNED", str(rig.sent))
        assert "Hm." in str(rig.sent) and str(rig.sent).count("'result'") == 2


async def test_each_request_extends_the_last(rig, api):
    request, before = HI, []
    for step in range(4):
        message = (await rig.ask(encoded(api, Answer("So.", "Hm.", CALLS[: step % 3])), request=request)).message
        sent = json.dumps(rig.sent.get("messages") or rig.sent["input"])
        sent = json.loads(sent.replace(', "cache_control": {"type": "ephemeral"}', ""))
        assert sent[: len(before)] == before and len(sent) > len(before)
        request, before = after(request, message), sent
        notes = (UserMessage("A note."), UserMessage("And more."))
        request = msgspec.structs.replace(request, messages=request.messages + notes)


async def test_call_ids_are_never_empty_or_repeated(rig, api):
    answer = Answer(calls=(("same", "read_file", {"path": "a"}), ("same", "read_file", {}), ("", "read_file", {})))
    ids = [call.id for _ in range(2) for call in (await rig.ask(encoded(api, answer))).message.calls]
    assert len(set(ids)) == 6 and all(ids)


async def test_names_that_a_wire_would_refuse_go_there_and_back(rig, api):
    names = ["files__read.text", "files__read_text", "x" * 70 + "a", "x" * 70 + "b", "3d__поиск"]
    request = Request("", HI.messages, tuple(ToolSpec(name, "", {}) for name in names))
    await rig.ask(encoded(api, "ok"), request=request)
    sent = [tool.get("function", tool)["name"] for tool in rig.sent["tools"]]
    assert all(re.fullmatch(r"[A-Za-z_][\w-]{0,63}", name, re.ASCII) for name in sent)
    finished = await rig.ask(encoded(api, Answer(calls=[(f"c{name}", name, {}) for name in sent])), request=request)
    assert [call.name for call in finished.message.calls] == names


async def test_broken_history_is_mended(rig, api):
    history = (UserMessage("go \udc80"), AssistantMessage(calls=(ToolCall("a b", "no.such tool", '{"path": "a'),)))
    await rig.ask(encoded(api, "ok"), request=Request("", history, (READ,)))
    assert "outcome is unknown" in str(rig.sent)
    assert not re.search(r'a b|no\.such|"path": "a', str(rig.sent))


async def test_images_from_the_user_and_from_tools(rig, api):
    call = AssistantMessage(calls=(ToolCall("c", "read_file", "{}"),))
    request = Request("", (UserMessage("See", (PICTURE,)), call, ToolMessage("c", "", images=(PICTURE,))), (READ,))
    await rig.ask(encoded(api, "ok"), request=request)
    assert str(rig.sent).count(PICTURE.base64) == 2

    await rig.ask(refusal(500, "image input is not supported - hint: mmproj"), encoded(api, "ok"), request=request)
    assert PICTURE.base64 not in str(rig.sent) and "takes only text" in rig.streamed(Notice)


async def test_calls_and_thoughts_written_as_text(rig, api):
    text = '<think>Hm.</think>\nOn it.\n<tool_call>{"name": "far.away", "arguments": {"n": 1}}</tool_call>'
    request = msgspec.structs.replace(HI, other_tools=("far.away",))
    message = (await rig.ask(encoded(api, text), request=request)).message
    assert (message.reasoning, message.text, rig.streamed(Text)) == ("Hm.", "On it.", "On it.\n")
    assert [(call.name, call.arguments) for call in message.calls] == [("far.away", '{"n": 1}')]


@pytest.mark.parametrize(
    "words",
    [
        "messages.2.content.0.image.source.base64.data: At least one of the image dimensions exceed max allowed size",
        "Could not process image",
        "You uploaded an unsupported image",
        "The image data you provided does not represent a valid image",
    ],
)
async def test_a_refused_image_is_left_out_from_then_on(rig, api, words):
    good, bad, later = (UserMessage("See", (Image("image/png", data),)) for data in ("GOOD", "BAD0", "LATE"))
    ok, seen = encoded(api, "ok"), AssistantMessage("ok")
    await rig.ask(ok, request=Request("", (good,)))
    await rig.ask(refusal(400, words), ok, request=Request("", (good, seen, bad)))
    assert "refused an image" in rig.streamed(Notice)
    await rig.ask(ok, request=Request("", (good, seen, bad, seen, later)))
    assert [data in str(rig.sent) for data in ("GOOD", "BAD0", "LATE")] == [True, False, True]
    assert len(rig.server.bodies) == 4 and not rig.of(Notice)


async def test_a_model_without_tools_gets_them_in_its_prompt(rig, api):
    written = encoded(api, '<tool_call>{"name": "read_file", "arguments": {"path": "a"}}</tool_call>')
    message = (await rig.ask(refusal(400, "library/m does not support tools"), written)).message
    assert "described in its prompt" in rig.streamed(Notice)
    await rig.ask(encoded(api, "ok"), request=after(HI, message))
    assert len(rig.server.bodies) == 3 and "tools" not in rig.sent and not rig.of(Notice)
    assert "Read a file." in str(rig.sent) and "<tool_response>\\nresult" in str(rig.sent)


@pytest.mark.parametrize("then", ["cut", "end"])
async def test_a_retry_voids_what_was_streamed(rig, api, then):
    finished = await rig.ask(Raw(unfinished(api, "Half of it"), then=then), encoded(api, "All."))
    assert [type(delta) for delta in rig.deltas[:3]] == [Text, Retrying, Text]
    assert finished.message.text == "All."


async def test_no_retry_where_text_cannot_be_taken_back(rig, api):
    rig.providers.restarts_replies = False
    with pytest.raises(ProviderError, match="ended before the reply was finished"):
        await rig.ask(unfinished(api, "Half of it"))
    assert rig.streamed(Text) == "Half of it" and len(rig.server.bodies) == 1


async def test_an_error_inside_a_stream(rig, api):
    with pytest.raises(ProviderError, match="the disk is on fire"):
        await rig.ask(unfinished(api, "Half of it") + framed(api, [{"error": "the disk is on fire"}]))
    assert rig.streamed(Text) == "Half of it"
    with pytest.raises(ContextOverflow):
        await rig.ask(framed(api, [{"type": "error", "error": {"message": "prompt is too long"}}]))


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b"\n<!doctype html>\n<h1>Sign in</h1>", "the server answered with a web page"),
        (b"", "empty stream"),
        (b": keep-alive\n\n", "empty stream"),
        (b'{"status": "ok"}', "empty stream"),
        (b"It works!", "not a JSON event: It works!"),
        (b"data: {broken\n\n", "not a JSON event"),
        (b"data: " + b"[" * 100_000 + b"\n\n", "not a JSON event"),
        (b'{\n "error": "Unexpected endpoint or method."\n}', "Unexpected endpoint.*base_url"),
        (itertools.repeat(b"x" * 2**20), "a line that is too long"),
    ],
    ids=range(9),
)
async def test_a_200_that_is_no_reply(rig, api, body, cause):
    with pytest.raises(ProviderError, match=cause):
        await rig.ask(Raw(body))
    assert len(rig.server.bodies) == 1


async def test_stopping_hangs_up_and_leaves_no_task(rig, api):
    rig.server.script(Raw(unfinished(api, "Half of it"), then="hang"))
    stream = rig.model.stream(HI)
    assert await anext(stream) == Text("Half of it")
    await stream.aclose()
    assert not [task for task in asyncio.all_tasks() if "PacedReader" in repr(task)]


async def test_a_remote_connection_serves_the_next_request_though_its_body_ends_late(rig, monkeypatch):
    connections = []

    async def proxy(reader, writer):
        connections.append(writer)
        while head := await reader.readuntil(b"\r\n\r\n"):
            if not head.startswith(b"POST"):
                writer.write(b"HTTP/1.1 404 X\r\ncontent-length: 0\r\n\r\n")
                continue
            await reader.readexactly(int(re.search(rb"(?i)content-length: (\d+)", head)[1]))
            body = encoded("openai-chat", Answer("Hi"))
            writer.write(b"HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n%x\r\n%s\r\n" % (len(body), body))
            await asyncio.sleep(0.02)
            writer.write(b"0\r\n\r\n")

    monkeypatch.setattr("sluice.providers.attempt.END_SECONDS", 60)
    async with await asyncio.start_server(proxy, "127.0.0.1", 0) as server:
        for variable in "no_proxy", "NO_PROXY":
            monkeypatch.delenv(variable, raising=False)
        monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}")
        rig.use(base_url="http://office.invalid")
        await rig.ask()
        opened = len(connections)
        await rig.ask()
        assert (rig.streamed(Text), len(connections)) == ("Hi", opened)
        for writer in connections:
            writer.close()
