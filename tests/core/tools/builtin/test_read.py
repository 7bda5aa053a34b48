import base64
import os
import re

import pytest


async def read_all(run, path):
    text, place, pages = "", {}, 0
    while True:
        result = await run("read_file", path=path, **place)
        assert not result.whole, "a page was cut again"
        pages += 1
        if not (footer := re.search(r"\[Line[^\n]* Next: offset=(\d+)(?:, column=(\d+))?\]$", result.text)):
            return text + result.text, pages
        text += result.text[: footer.start() - bool(footer[2])]
        place = {"offset": int(footer[1]), "column": int(footer[2] or 1)}


async def test_pages_join_to_the_whole_file_long_lines_included(run, workspace):
    text = "".join(f"línea {n}\n" for n in range(2500)) + "語" * 12_000 + "\nend"
    (workspace / "a.txt").write_text(text)
    read, pages = await read_all(run, "a.txt")
    assert read == text
    assert pages > 3


async def test_offset_and_limit_count_lines(run, workspace):
    (workspace / "a.txt").write_text("".join(f"{n}\n" for n in range(1, 100_001)))
    result = await run("read_file", path="a.txt", offset=90_000, limit="2")
    assert result.text.startswith("90000\n90001\n[Lines 90000-90001")
    assert "ends before line 100001" in (await run("read_file", path="a.txt", offset=100_001)).text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
async def test_a_file_as_people_save_it_reads_like_a_clean_one(run, workspace, encoding):
    (workspace / "a.txt").write_bytes("é\r\n語\r\n".encode(encoding))
    assert (await run("read_file", path="a.txt")).text == "é\n語\n"


async def test_an_image_is_known_by_its_contents(run, workspace):
    png = b"\x89PNG\r\n\x1a\n" + bytes(20_000)
    (workspace / "shot.jpg").write_bytes(png)
    (image,) = (await run("read_file", path="shot.jpg")).images
    assert (image.media_type, base64.b64decode(image.base64)) == ("image/png", png)


async def test_what_cannot_be_read_says_why(run, workspace):
    os.mkfifo(workspace / "pipe")
    (workspace / "binary").write_bytes(b"a\0b")
    (workspace / "loop").symlink_to("loop")
    for path, why in {
        "pipe": "not a regular file",
        "/dev/null": "not a regular file",
        "binary": "binary",
        "missing": "No such file",
        "loop": "symbolic links",
        "a\0b": "NUL",
    }.items():
        result = await run("read_file", path=path)
        assert result.is_error
        assert why in result.text


async def test_list_dir_marks_folders(run, workspace):
    (workspace / "src").mkdir()
    (workspace / "README").touch()
    (workspace / ".hidden").touch()
    assert (await run("list_dir")).text == ".hidden\nREADME\nsrc/"
    assert "read_file" in (await run("list_dir", path="README")).text
