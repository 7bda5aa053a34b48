"""Images, PDFs and notebooks, wherever they come from."""

import base64
import io
import json
import random

import pytest
from PIL import Image

from sluice.core.entries import User
from sluice.core.errors import UsageError
from sluice.core.tools.formats.images import IMAGE_BYTES
from support.formats import cell, notebook, opened, pdf, picture
from support.user import entries

PRINTED = {"output_type": "stream", "name": "stdout", "text": ["10%\r100%\n", "total is 3\n"]}
PLOT = {"output_type": "display_data", "metadata": {}, "data": {"image/png": "QUJD" * 50_000, "text/plain": "<Figure>"}}
FAILED = {"output_type": "error", "ename": "E", "evalue": "", "traceback": ["\x1b[31mNameError\x1b[0m: y"]}
NOTEBOOK = notebook(cell('x = 1\nprint("total", x + 2)', PRINTED, PLOT), cell("y", FAILED))


@pytest.fixture
def read(run, workspace):
    async def read(data, **arguments):
        (workspace / "file").write_bytes(data)
        return await run("read_file", path="file", **arguments)

    return read


@pytest.mark.parametrize("kind", ["PNG", "JPEG", "GIF", "WEBP"])
async def test_an_image_that_services_take_is_sent_as_it_is(read, kind):
    (image,) = (await read(picture(kind))).images
    assert (image.media_type, base64.b64decode(image.base64)) == (f"image/{kind.lower()}", picture(kind))


@pytest.mark.parametrize(
    ("data", "size", "colour"),
    [
        (picture("PNG", (4000, 1000)), (2000, 500), (255, 0, 0)),
        (picture("JPEG", (1000, 9000)), (222, 2000), (255, 0, 0)),
        (picture("PNG", (9000, 1), "1", 1), (2000, 1), (255, 255, 255)),
        (picture("BMP"), (8, 6), (255, 0, 0)),
        (picture("TIFF", mode="I;16", colour=2**15), (8, 6), (128, 128, 128)),
        (picture("JPEG", mode="CMYK", colour=(0, 255, 255, 0)), (8, 6), (255, 0, 0)),
        (picture("GIF", save_all=True, append_images=[Image.new("RGB", (8, 6), "blue")]), (8, 6), (255, 0, 0)),
    ],
    ids=["wide", "tall", "a line", "BMP", "16 bits", "CMYK", "animated"],
)
async def test_any_other_image_is_made_to_fit(read, data, size, colour):
    found = opened((await read(data)).images[0])
    assert (found.format in ("PNG", "JPEG"), found.size) == (True, size)
    assert found.convert("RGB").getpixel((0, 0)) == pytest.approx(colour, abs=3)


async def test_a_photo_is_turned_upright_and_the_model_is_told_its_sizes(read):
    (exif := Image.Exif())[0x0112] = 6
    result = await read(picture("JPEG", (4000, 3000), exif=exif))
    assert opened(result.images[0]).size == (1500, 2000)
    assert result.text == "An image of 3000×4000 pixels, scaled to 1500×2000."


async def test_a_heavy_image_is_made_lighter(read):
    Image.frombytes("RGB", (1500, 1500), random.Random(1).randbytes(3 * 1500**2)).save(noise := io.BytesIO(), "BMP")
    (image,) = (await read(noise.getvalue())).images
    assert len(base64.b64decode(image.base64)) <= IMAGE_BYTES
    assert opened(image).width > 1000


async def test_what_is_damaged_or_has_no_text_says_so(read):
    for data, why in {
        picture()[:50]: "damaged",
        picture("PNG", (20_000, 20_000), "1", 0): "pixels",
        b"%PDF-1.7\nand no more": "damaged",
        pdf(""): "scan",
    }.items():
        result = await read(data)
        assert (result.is_error, why in result.text, result.images) == (True, True, ())


@pytest.mark.parametrize("text", ["A PDF starts with %PDF-1.4", '{"cells": 3}', '{"metadata": {}}', "GIF89a is old"])
async def test_text_that_looks_like_something_else_is_text(read, text):
    assert text in (await read(text.encode())).text


async def test_a_pdf_is_read_as_text_in_pages(read):
    result = await read(pdf("Café", "Second", "Third"), offset=1, limit=4)
    assert result.text.startswith("1\t[Page 1 of 3]\n2\tCafé\n3\t[Page 2 of 3]\n4\tSecond\n[Lines 1-4")


async def test_a_form_is_read_with_what_is_filled_in(read):
    assert "1250 EUR" in (await read(pdf("Amount:", filled_in="1250 EUR"))).text


async def test_a_notebook_is_read_as_cells_and_outputs(read):
    lines = [line.partition("\t")[2] for line in (await read(NOTEBOOK)).text.splitlines()]
    assert lines == [
        *("[Cell 1: code]", "x = 1", 'print("total", x + 2)'),
        *("[Output]", "100%", "total is 3", "<Figure>", "[image/png left out]"),
        *("[Cell 2: code]", "y", "[Output]", "NameError: y"),
    ]


@pytest.mark.parametrize(
    "saved",
    [
        bytes,
        lambda data: b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n"),
        lambda data: json.dumps(json.loads(data)).encode().replace(b'\\n", "print', b'\\n","print'),
    ],
    ids=["Jupyter", "Windows", "one line"],
)
async def test_a_notebook_is_edited_as_it_was_read_and_no_other_byte_changes(read, run, workspace, saved):
    await read(saved(NOTEBOOK))
    await run("edit_file", path="file", old="total", new="sum")
    await run("edit_file", path="file", old='x = 1\nprint("sum", x + 2)\n', new='x = "a"\nprint("sum", x)\n')
    wanted = notebook(cell('x = "a"\nprint("sum", x)', PRINTED, PLOT), cell("y", FAILED))
    assert (workspace / "file").read_bytes() == saved(wanted)


async def test_a_cell_is_appended_and_the_json_can_still_be_edited(read, run, workspace):
    await read(notebook())
    for source in "a = 1\nb = 2\n", "c":
        await run("edit_file", path="file", old="", new=source)
    await run("edit_file", path="file", old='"nbformat_minor": 4', new='"nbformat_minor": 3')
    content = json.loads((workspace / "file").read_bytes())
    assert [each["source"] for each in content["cells"]] == [["a = 1\n", "b = 2"], ["c"]]
    assert content["nbformat_minor"] == 3
    assert "one cell" in (await run("edit_file", path="file", old="2\n[Cell 2: code]\nc", new="3")).text


@pytest.mark.parametrize("data", [NOTEBOOK, pdf("Words"), picture()], ids=["notebook", "PDF", "image"])
async def test_what_was_read_in_another_form_is_not_overwritten(user, read, run, workspace, data):
    await read(data)
    await user.say("See @file")
    assert (await run("write_file", path="file", content="Words")).is_error
    assert (workspace / "file").read_bytes() == data


@pytest.mark.parametrize("data", [pdf("Words"), picture(), b"SQLite format 3\0"], ids=["PDF", "image", "binary"])
async def test_text_is_not_added_to_a_file_that_is_not_text(read, run, workspace, data):
    await read(data)
    assert "not text" in (await run("edit_file", path="file", old="", new="More")).text
    assert (workspace / "file").read_bytes() == data


async def test_attachments_are_read_in_the_same_way(user, chat, workspace, server):
    for name, data in {"paper.pdf": pdf("Findings"), "a.ipynb": NOTEBOOK, "b": picture("PNG", (3000, 30))}.items():
        (workspace / name).write_bytes(data)
    await user.say("@paper.pdf @a.ipynb @b")
    sent = str(server.requests[0])
    assert "Findings" in sent and "total is 3" in sent
    assert "%PDF" not in sent and "QUJD" not in sent
    assert opened(entries(chat, User)[0].attachments[2].image).size == (2000, 20)


@pytest.mark.parametrize(
    "mention", ["@a b.py:2-3", '@"a b.py":2-3,', "@'a b.py:3-2'", "(@a b.py#L2-L3)", "@a b.py:2–9."]
)
async def test_a_range_attaches_those_lines(user, chat, workspace, mention):
    (workspace / "a b.py").write_bytes("one\r\ntwo\r\nthree\r\n".encode("utf-16"))
    await user.say(mention.replace("@a b", "@a\\ b"))
    assert [(each.name, each.text) for each in entries(chat, User)[0].attachments] == [("a b.py:2-3", "two\nthree\n")]


async def test_a_range_that_is_not_there_is_named(user, runtime, workspace):
    (workspace / "a.py").write_text("one\n")
    (workspace / ".env").write_text("KEY=1\n")
    for mention, why in {"@a.py:5": "has 1 line", "@.env:1": "credentials"}.items():
        with pytest.raises(UsageError, match=why):
            await user.say(mention)
    await user.say("@b.py:1-2")
    assert "no such file: b.py" in runtime.announcer.history[-1].text


@pytest.mark.parametrize(
    ("mention", "lines", "is_known"), [("@a", 9, True), ("@a:1-2", 9, False), ("@a", 90_000, False)]
)
async def test_only_a_file_that_was_attached_whole_may_be_overwritten(user, run, workspace, mention, lines, is_known):
    (workspace / "a").write_text("".join(f"line {number}\n" for number in range(lines)))
    await user.say(mention)
    assert (await run("write_file", path="a", content="new\n")).is_error != is_known


@pytest.mark.parametrize(
    "dropped",
    [
        "{}/Screenshot\\ at\\ 9.41.07\u202fAM\\ \\(2\\).png ",
        "What is '{}/Screenshot at 9.41.07\u202fAM (2).png'?",
        "@Screenshot\\ at\\ 9.41.07\u202fAM\\ \\(2\\).png",
        '@"Screenshot at 9.41.07 AM (2).png"',
        "{}/Screenshot at 9.41.07\u202fAM (2).png is odd",
        "See file://{}/Screenshot%20at%209.41.07%E2%80%AFAM%20(2).png",
    ],
)
async def test_a_dropped_macos_screenshot_is_attached(user, chat, workspace, dropped):
    (workspace / "Screenshot at 9.41.07\u202fAM (2).png").write_bytes(picture())
    await user.say(f"\n{dropped.format(workspace)}")
    (attachment,) = entries(chat, User)[0].attachments
    assert opened(attachment.image).size == (8, 6)
