import base64
import json
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sluice.core.connections.results import as_output
from support.formats import opened, pdf, picture
from support.mcp import TOOLS, connect


@pytest.mark.parametrize(
    ("result", "said"),
    [
        ("no object", ["breaks the protocol"]),
        ({"structuredContent": {"rows": 5}}, ['{"rows":5}']),
        ({"content": [{"type": "video"}, {"type": "text", "text": "the rest"}]}, ["video", "the rest"]),
        ({"content": [{"type": "text", "text": "[1]"}], "structuredContent": {"rows": 5}}, ["[1]", '{"rows":5}']),
        ({"content": [{"type": "text", "text": "Counted."}], "structuredContent": {"result": 5}}, ['{"result":5}']),
    ],
)
async def test_nothing_of_a_sloppy_answer_is_lost(setup, run, result, said):
    await setup(connect("sloppy", TOOLS, results={"echo": result}))
    text = (await run("echo")).text
    assert all(part in text for part in said)


def encoded(data):
    return base64.b64encode(data).decode()


async def test_a_blob_is_what_its_bytes_say(setup, run):
    blobs = pdf("Findings"), picture("BMP", (3000, 30)), "a,é".encode("utf-16"), picture()[:50]
    files = [{"uri": "file:///a", "mimeType": "application/octet-stream", "blob": encoded(each)} for each in blobs]
    content = [{"type": "resource", "resource": each} for each in files]
    await setup(connect("drive", TOOLS, results={"echo": {"content": content}}))
    result = await run("echo")
    assert all(part in result.text for part in ("Findings", "a,é", "damaged"))
    assert [opened(image).size for image in result.images] == [(2000, 20)]


async def test_every_kind_of_content_is_passed_on(setup, run):
    content = [
        {"type": "text", "text": "Sunny."},
        {"type": "image", "mimeType": "image/jpeg", "data": encoded(picture())},
        {"type": "audio", "mimeType": "audio/wav", "data": encoded(b"RIFF\0\0\0\0WAVE")},
        {"type": "resource_link", "uri": "file:///map", "name": "map"},
        {"type": "resource", "resource": {"uri": "note://1", "text": "Take a hat."}},
    ]
    results = {
        "echo": {"content": content, "structuredContent": {"degrees": 21}},
        "get_pid": {"content": [{"type": "text", "text": '{"a": 1}'}], "structuredContent": {"a": 1}},
    }
    results["die"] = {"content": [{"type": "text", "text": "cut \ud83d"}]}
    await setup(connect("rich", TOOLS, results=results))
    result = await run("echo")
    assert [(image.media_type, image.base64) for image in result.images] == [("image/png", encoded(picture()))]
    assert all(part in result.text for part in ("Sunny.", "audio/wav", "file:///map", "Take a hat.", '{"degrees":21}'))
    assert (await run("get_pid")).text == '{"a": 1}'
    assert (await run("die")).text == "cut ?"


@given(st.lists(st.text()), st.dictionaries(st.text(), st.integers()))
def test_no_text_or_structured_value_is_lost(texts, structured):
    output = as_output({"content": [{"type": "text", "text": text} for text in texts], "structuredContent": structured})
    assert all(text.lstrip("\n") in output.text for text in texts)
    assert all(str(value) in output.text for value in structured.values())


@pytest.mark.parametrize("content", ["none", "the same", "a block for each row", "a summary"])
async def test_many_rows_take_a_few_times_their_size(setup, run, chat, content):
    rows = [{"id": number, "name": f"row {number}", "tags": [1, 2]} for number in range(20_000)]
    texts = {
        "none": [],
        "the same": [json.dumps({"result": rows})[10:-1]],
        "a block for each row": map(json.dumps, rows),
        "a summary": ["Many rows."],
    }[content]
    result = {"content": [{"type": "text", "text": text} for text in texts], "structuredContent": {"result": rows}}
    await setup(connect("db", TOOLS, results={"echo": result}))
    await run("get_pid")
    tracemalloc.start()
    logged = await run("echo")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert chat.log.blob(logged.whole).count(b"row 19999") == 1
    assert peak < 8 * len(json.dumps(result))
