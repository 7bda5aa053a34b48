import errno
import os
import subprocess
import textwrap
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sluice.core.decoding import shown, text_of
from sluice.core.diff import changes, unified_diff
from sluice.core.engine.runtime import Runtime
from sluice.core.tools.builtin.document import Document
from support.calls import approve_everything, caller, finished
from support.server import Say, call
from support.user import ScriptedUser


@pytest.fixture
def file(workspace):
    (workspace / "a.txt").write_text("one\ntwo\nthree\n")
    return workspace / "a.txt"


@pytest.mark.parametrize(
    ("before", "old", "new", "after"),
    [
        (b"a\r\nb\r\nc\r\n", "b\n", "x\ny\n", b"a\r\nx\r\ny\r\nc\r\n"),
        (b"a\nb\nc", "b\r\n", "x\r\ny\r\n", b"a\nx\ny\nc"),
        (b"a\r\nb\nc\r\nd\n", "a\nb\nc\nd", "A\nb\nc\nD", b"A\r\nb\nc\r\nD\n"),
        (b"a\rb\r", "b", "b\nc", b"a\rb\rc\r"),
        (b"a\r\nb", "b", "b\nc", b"a\r\nb\r\nc"),
        (b"\xef\xbb\xbfa\n", "a", "é", b"\xef\xbb\xbf\xc3\xa9\n"),
        (b"caf\xe9 = 1\n\xff\n", "café = 1", "café = 2", b"caf\xe9 = 2\n\xff\n"),
        (b"caf\xe9\nna\xefve\n", "café\nnaïve", "[naïve, café] 5 €", b"[na\xefve, caf\xe9] 5 \x80\n"),
        (b"\x81\x9d\nb\n", "\x81\x9d\nb", "b \x9d\x81", b"b \x9d\x81\n"),
        (b"\xc3\xa9\xc3\xa9 \xe9\nb\n", "b", "é語", b"\xc3\xa9\xc3\xa9 \xe9\n" + "é語\n".encode()),
        ("a\r\n語\r\n".encode("utf-16"), "語", "日\n本", "a\r\n日\r\n本\r\n".encode("utf-16")),
        (b"\xfe\xff\0a\0\n\0", "a", "b", b"\xfe\xff\0b\0\n\0"),
        (b"a\x0cb\xe2\x80\xa8c\n", "b", "x", b"a\x0cx\xe2\x80\xa8c\n"),
    ],
)
async def test_every_byte_outside_the_edit_stays(run, file, before, old, new, after):
    file.write_bytes(before)
    result = await run("edit_file", path="a.txt", old=old, new=new)
    assert file.read_bytes() == after, result.text


async def test_a_line_in_another_code_page_keeps_its_bytes_when_it_moves(run, file):
    file.write_bytes(before := 'open("路径");\ngo();\n'.encode("gbk"))
    text = text_of(before)
    await run("edit_file", path="a.txt", old=text, new="if (x) {\n" + textwrap.indent(text, "  ") + "}\n")
    assert file.read_bytes().decode("gbk") == 'if (x) {\n  open("路径");\n  go();\n}\n'


async def test_the_model_is_told_that_line_endings_are_kept(run, file):
    file.write_bytes(b"a\r\n")
    assert "line endings" in (await run("edit_file", path="a.txt", old="\r\n", new="\n")).text


async def test_text_that_the_encoding_may_not_hold_is_refused(run, file):
    file.write_bytes(b"caf\xe9\nb\n")
    assert "not UTF-8" in (await run("edit_file", path="a.txt", old="b", new="語")).text
    assert file.read_bytes() == b"caf\xe9\nb\n"


async def test_a_file_from_windows_reads_as_its_letters_and_says_so(run, file):
    file.write_bytes("“café” 5 €\r\n".encode("cp1252"))
    text = (await run("read_file", path="a.txt")).text
    assert "“café” 5 €\n" in text and "Windows-1252" in text


async def test_write_file_makes_folders_and_keeps_the_style_of_what_it_overwrites(run, file, workspace):
    await run("write_file", path="new/deep/b.txt", content="b\n")
    assert (workspace / "new/deep/b.txt").read_text() == "b\n"
    assert (workspace / "new/deep/b.txt").stat().st_mode == file.stat().st_mode
    file.write_bytes(b"\xef\xbb\xbfone\r\n")
    await run("read_file", path="a.txt")
    await run("write_file", path="a.txt", content="1\n2\n")
    assert file.read_bytes() == b"\xef\xbb\xbf1\r\n2\r\n"


async def test_mode_and_links_stay(run, file, workspace):
    file.chmod(0o751)
    (workspace / "soft").symlink_to("a.txt")
    await run("edit_file", path="soft", old="one", new="1")
    os.link(file, workspace / "hard")
    await run("edit_file", path="soft", old="two", new="two and more")
    await run("edit_file", path="soft", old="three\n", new="")
    assert (workspace / "soft").is_symlink()
    assert (file.read_text(), (workspace / "hard").read_text()) == ("1\ntwo and more\n", "1\ntwo\nthree\n")
    assert file.stat().st_mode & 0o777 == 0o751
    assert sorted(os.listdir(workspace)) == ["a.txt", "hard", "soft"]


async def test_a_failed_write_leaves_the_file_whole(run, file, workspace, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    await run("read_file", path="a.txt")
    monkeypatch.setattr(os, "fsync", full)
    assert "No space left" in (await run("write_file", path="a.txt", content="new")).text
    assert (os.listdir(workspace), file.read_text()) == (["a.txt"], "one\ntwo\nthree\n")


async def test_a_file_that_is_a_mount_point_is_written_in_place(run, file, workspace, monkeypatch):
    def busy(*_):
        raise OSError(errno.EBUSY, "Device or resource busy")

    await run("read_file", path="a.txt")
    monkeypatch.setattr(Path, "replace", busy)
    await run("write_file", path="a.txt", content="new")
    assert (os.listdir(workspace), file.read_text()) == (["a.txt"], "new")


async def test_a_long_diff_is_whole_on_the_card_and_cut_in_the_log(user, server, file):
    file.write_text("line\n" * 300_000)
    cards = approve_everything(user)
    result = await caller(user, server)("edit_file", path="a.txt", old="line\n" * 100, new="", all=True)
    assert (cards[0].body.count("\n-line"), result.summary) == (300_000, "+0 -300000")
    assert result.diff.endswith("left out.]\n")


async def test_an_attached_file_counts_as_read(run, user, file):
    await user.say("See @a.txt")
    file.write_text("mine\r\n")
    assert "changed since you read it" in (await run("write_file", path="a.txt", content="x")).text
    await user.say("See @./a.txt again")
    assert not (await run("write_file", path="a.txt", content="x")).is_error


async def test_an_unknown_argument_is_not_ignored(run, file):
    assert "takes path, content" in (await run("write_file", path="a.txt", content="four", mode="a")).text
    assert file.read_text() == "one\ntwo\nthree\n"


async def test_a_pipe_is_not_written(run, workspace):
    os.mkfifo(workspace / "pipe")
    assert "not a regular file" in (await run("write_file", path="pipe", content="x")).text


async def test_a_miss_shows_the_nearest_text(run, file):
    file.write_text("".join(f"def f{n}():\n    return {n}\n" for n in range(500)) + "total = price * amount\n")
    for old, expected in [
        ("def f321():\n\treturn 3210", "def f321():\n    return 321"),
        ("totl = price*amount", "total = price * amount"),
        ("return 49", "matches 11 places"),
    ]:
        result = await run("edit_file", path="a.txt", old=old, new="x")
        assert result.is_error
        assert expected in result.text


async def test_overlapping_matches_are_ambiguous(run, file):
    file.write_text("aaa")
    assert "matches 2 places" in (await run("edit_file", path="a.txt", old="aa", new="b")).text


async def test_a_file_that_changed_since_it_was_read_is_refused_even_after_a_restart(
    workspace, home, configure, server, file
):
    async with Runtime(workspace, home) as runtime:
        user = ScriptedUser(runtime.new())
        approve_everything(user)
        await caller(user, server)("read_file", path="a.txt")
    file.write_text("one\nmine\n")
    async with Runtime(workspace, home) as runtime:
        user = ScriptedUser(runtime.latest())
        cards, run = approve_everything(user), caller(user, server)
        assert "changed since you read it" in (await run("write_file", path="a.txt", content="x")).text
        assert not cards
        await run("read_file", path="./a.txt")
        await run("edit_file", path="a.txt", old="one", new="1")
    assert file.read_text() == "1\nmine\n"


@pytest.mark.parametrize("name", ["a.txt", "new.txt"])
async def test_a_file_that_changed_while_the_card_waited_is_refused(user, server, workspace, file, name):
    server.script(call("edit_file", path=name, old="", new="the model's\n"))
    await user.enter("write")
    assert "+the model's" in (await user.card()).body
    (workspace / name).write_text("mine\n")
    await user.press("y")
    assert "changed while" in (await finished(user.chat)).text
    assert (workspace / name).read_text() == "mine\n"


async def test_writes_allowed_together_build_on_each_other_but_not_on_the_users_change(user, server, workspace, file):
    other = workspace / "b.txt"
    other.write_text("one\n")
    edits = [("a.txt", "one", "1"), ("a.txt", "two", "2"), ("b.txt", "one", "1")]
    server.script(Say(calls=[("edit_file", {"path": path, "old": old, "new": new}) for path, old, new in edits]))
    await user.enter("edit")
    await user.press("t")
    other.write_text("one, and mine\n")
    await user.press("y")
    assert "changed while" in (await finished(user.chat)).text
    assert (file.read_text(), other.read_text()) == ("1\n2\nthree\n", "one, and mine\n")


async def test_a_denied_edit_tells_nothing_of_an_unread_file(user, server, file):
    server.script(call("edit_file", path="a.txt", old="thre3", new="x"))
    await user.enter("edit")
    await user.press("n")
    assert (await finished(user.chat)).outcome == "denied"
    assert "one\\ntwo" not in str(server.requests)


TEXT = st.text("ab\n\n", max_size=30)
AROUND = st.sampled_from(["", "c\n", "c\n" * 9, "\n" * 300, "c"])


@given(st.binary(max_size=40) | st.text("ab\r\né", max_size=30).map(str.encode))
def test_no_change_gives_the_same_bytes(data):
    document = Document(data)
    assert document.changed_to(document.text) == data


@given(AROUND, TEXT, TEXT, AROUND, st.sampled_from(["\n", "\r\n", "\r"]))
def test_a_change_follows_the_files_line_endings(head, before, after, tail, ending):
    before, after = head + before + tail, head + after + tail
    document = Document(f"x\n{before}".replace("\n", ending).encode())
    assert document.changed_to(f"x\n{after}") == f"x\n{after}".replace("\n", ending).encode()


MIXED = st.lists(st.sampled_from(["a", "b", "\n", "\r\n"]), max_size=8).map("".join)


@given(MIXED, MIXED, TEXT, MIXED)
def test_an_edit_keeps_mixed_line_endings_around_it(head, old, new, tail):
    start = len(shown(head))
    edited = Document((head + old + tail).encode()).edited((start, start + len(shown(old)), new)).decode()
    assert (edited.startswith(head), edited.endswith(tail)) == (True, True)
    assert shown(edited) == shown(head + new + tail)


@given(AROUND, TEXT, TEXT, AROUND)
def test_git_can_apply_the_diff(workspace, head, before, after, tail):
    before, after = head + before + tail, head + after + tail
    (workspace / "f").write_text(before)
    if diff := unified_diff("f", before, after):
        subprocess.run(["git", "apply", "-p0"], input=diff, text=True, check=True, capture_output=True)
    assert (workspace / "f").read_text() == after


LINES = st.lists(st.sampled_from("abcdefghijklmnop"), max_size=30)


@given(LINES, LINES)
def test_changes_that_are_split_still_lead_from_one_text_to_the_other(monkeypatch, before, after):
    monkeypatch.setattr("sluice.core.diff.SHORT_LINES", 2)
    monkeypatch.setattr("sluice.core.diff.ALIGNED_LINES", 4)
    lines = list(before)
    for i, j, k, m in reversed(list(changes(before, after))):
        lines[i:j] = after[k:m]
    assert lines == after
