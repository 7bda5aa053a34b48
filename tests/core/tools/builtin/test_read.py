import base64
import os
import re

import pytest

from support.formats import picture


async def read_all(run, path):
    text, place, pages = "", {}, 0
    while True:
        result = await run("read_file", path=path, **place)
        assert not result.whole, "a page was cut again"
        page, pages = re.sub(r"(?m)^\d+\t", "", result.text), pages + 1
        if not (footer := re.search(r"\[Line[^\n]* Next: offset=(\d+)(?:, column=(\d+))?\]$", page)):
            return text + page, pages
        text += page[: footer.start() - bool(footer[2])]
        place = {"offset": int(footer[1]), "column": int(footer[2] or 1)}


async def test_pages_join_to_the_whole_file_long_lines_included(run, workspace):
    text = "".join(f"línea {n}\n" for n in range(7500)) + "語" * 36_000 + "\nend"
    (workspace / "a.txt").write_text(text)
    read, pages = await read_all(run, "a.txt")
    assert read == text
    assert pages > 3


async def test_offset_and_limit_count_lines(run, workspace):
    (workspace / "a.txt").write_text("".join(f"{n}\n" for n in range(1, 100_001)))
    result = await run("read_file", path="a.txt", offset=90_000, limit="2")
    assert result.text.startswith("90000\t90000\n90001\t90001\n[Lines 90000-90001")
    assert (await run("read_file", path="a.txt", start_line=7, end_line=8)).text.startswith("7\t7\n8\t8\n[Lines 7-8")
    assert "ends before line 100001" in (await run("read_file", path="a.txt", offset=100_001)).text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
async def test_a_file_as_people_save_it_reads_like_a_clean_one(run, workspace, encoding):
    (workspace / "a.txt").write_bytes("é\r\n語\r\n".encode(encoding))
    assert (await run("read_file", path="a.txt")).text == "1\té\n2\t語\n"


async def test_a_long_file_is_one_read_on_a_large_window(run, workspace, configure, runtime):
    configure(window=200_000)
    runtime.config.reload()
    lines = [f"    total_{n} = compute(first_argument, second_argument)\n" for n in range(1500)]
    (workspace / "a.py").write_text("".join(lines))
    assert await read_all(run, "a.py") == ("".join(lines), 1)


@pytest.mark.parametrize(("options", "window"), [("", 8192), ('[models."mock/*"]\nprofile = "small"', 100_000)])
async def test_a_small_window_or_model_is_spared_the_line_numbers(run, workspace, configure, runtime, options, window):
    configure(options, window)
    runtime.config.reload()
    (workspace / "a.txt").write_text("one\ntwo\n")
    assert (await run("read_file", path="a.txt")).text == "one\ntwo\n"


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


async def test_a_damaged_optional_chunk_does_not_cost_the_image(run, workspace):
    whole = picture()
    (workspace / "a.png").write_bytes(whole[:33] + b"\0\0\0\3tEXta\0bBAD!" + whole[33:])
    assert base64.b64decode((await run("read_file", path="a.png")).images[0].base64) == whole
