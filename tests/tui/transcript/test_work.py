"""How the transcript shows edits, commands, runs of reads and the end of a turn."""

import random

import pytest

from sluice.core.entries import DiffStat, Result, Rewind, TurnEnd, User, UserShell
from sluice.providers.messages import ToolCall
from sluice.tui.theme import default_theme
from sluice.tui.transcript.viewport import Line
from support.transcript import reading, reply

DIFF = """--- a.py
+++ a.py
@@ -9,2 +9,3 @@
 def total(rows):
-    return sum(rows)
+    log("adding")
+    return sum(rows, start=0)
@@ -40 +41 @@
-x = 1
+x = 2
"""


def read(path, kind="read", **fields):
    return Result("1", "read_file", f"contents of {path}", subject=path, kind=kind, **fields)


def step(reasoning=""):
    return reply("", reasoning, [ToolCall("1", "read_file", "{}")])


def ran(output, **fields):
    return Result("1", "shell", output, subject="pytest | tail", kind="execute", **fields)


def style_of(app, text):
    return next(segment.style for strip in app.strips for segment in strip if text in segment.text)


def on_background(app, colour):
    return [segment.text for strip in app.strips for segment in strip if segment.style.bgcolor.name == colour]


async def test_an_edit_shows_its_diff_highlighted_with_the_changed_words_marked(chat):
    chat.log.append(Result("1", "edit_file", "Edited.", subject="a.py", summary="+3 -2", diff=DIFF))
    async with reading(chat) as app:
        assert [row[2:] for row in app.rows[:8]] == [
            "  ✓ edit_file a.py · +3 -2",
            "│  9   def total(rows):",
            "│ 10 -     return sum(rows)",
            '│ 10 +     log("adding")',
            "│ 11 +     return sum(rows, start=0)",
            "│  ⋮",
            "│ 40 - x = 1",
            "│ 41 + x = 2",
        ]
        theme = default_theme()
        assert style_of(app, "return").color.name == theme.keyword
        assert on_background(app, theme.added_word) == [", start=", "0", "2"]
        assert on_background(app, theme.removed_word) == ["1"]


async def test_a_diff_hides_no_character(chat):
    diff = "@@ -1,2 +1,2 @@\n-a\r\n+a\n-b\n+b\u202e\x1b]0;evil()\x07\n"
    chat.log.append(Result("1", "edit_file", "", diff=diff))
    async with reading(chat) as app:
        assert "1 - a‹CR›" in app.text and "2 + b‹U+202E›‹ESC›]0;evil()‹U+0007›" in app.text


async def test_a_long_diff_is_folded_to_its_start(chat):
    diff = "--- a\n+++ a\n@@ -0,0 +1,500 @@\n" + "".join(f"+line {n}\n" for n in range(1, 501))
    chat.log.append(Result("1", "write_file", "", subject="a", diff=diff))
    async with reading(chat, rows=30) as app:
        assert "line 20\n" in app.text and "line 21" not in app.text and "… 480 more lines" in app.text
        app.transcript.action_toggle_all()
        assert "500 + line 500" in app.text


async def test_a_command_keeps_its_last_lines_with_its_verdicts_in_colour(chat):
    chat.log.append(ran("".join(f"line {n}\n" for n in range(30)) + "FAILED test_a\n2 failed, 9 passed, 0 errors\n"))
    async with reading(chat) as app:
        assert "! shell pytest | tail · 2 failed · exit status 0" in app.text and "✓" not in app.text
        assert "line 27" in app.text and "line 26" not in app.text
        theme = default_theme()
        colours = [style_of(app, word).color.name for word in ("FAILED", "2 failed", "9 passed", "0 errors")]
        assert colours == [theme.error, theme.error, theme.success, theme.muted]


async def test_a_programs_own_colours_are_kept_but_cannot_hide_text(chat):
    colours = "\x1b[1;31mred\nstill\x1b[0m \x1b[8;30;40mdark\x1b[38;2;1;32;0mrgb\x1b[m\x1b[2J"
    chat.log.append(ran("red\nstill darkrgb", colours=colours))
    async with reading(chat) as app:
        theme = default_theme()
        assert style_of(app, "still").color.name == theme.error and style_of(app, "still").bold
        assert [style_of(app, word).color.name for word in ("dark", "rgb")] == [theme.muted, theme.text]
        assert style_of(app, "dark").bgcolor.name == theme.background and "\x1b" not in app.text


async def test_the_users_git_diff_is_shown_as_a_diff(chat):
    chat.log.append(UserShell("git diff", DIFF, 0))
    async with reading(chat) as app:
        assert "41 + x = 2" in app.text


async def test_reads_and_searches_fold_into_one_row_that_opens_and_is_searched(chat):
    async with reading(chat) as app:
        for entry in read("src/a.py"), step("Now b."), read("b.py"), read("src/a.py"), read("def x", "search"):
            chat.log.append(entry)
            app.transcript.repaint()
        chat.log.append(read("gone.py", outcome="failed"))
        await app.shows("gone.py")
        assert app.rows[0] == "  ▸ ✓ Read 2 files, searched once · a.py, b.py, def x" and "gone.py" in app.rows[1]
        await app.press("tab", "up", "enter")
        assert "✓ read_file b.py" in app.text and "Reasoning" in app.text and "contents of b" not in app.text
        await app.press("enter")
        app.transcript.find("contents of b")
        await app.shows("│ contents of b.py")


@pytest.mark.parametrize("seed", [0, 1, 36, 46])
async def test_runs_are_the_same_live_and_read_back_in_either_direction(chat, seed):
    chance, log = random.Random(seed), chat.log
    async with reading(chat, rows=12) as app:
        view = app.transcript
        for n in range(150):
            rare = [User("Go"), reply("Text"), Rewind(max(log.last_seq - 2, 1))]
            log.append(chance.choice([read(f"{n}.py")] * 6 + [step("Hm."), step()] * 2 + rare))
            chance.choice([view.repaint, view.follow, lambda: view.action_rows(chance.randrange(-9, 9))])()
            if chance.random() < 0.2:
                view._view.feed.trim(view._view.items, limit=0)
        view.follow()
        live = [row.row.text for row in view.draw(70, 500)]
        view.show(log)
        assert [row.row.text for row in view.draw(70, 500)] == live and any("Read " in row for row in live)
        view._view.feed.trim((), limit=0)
        forwards = view._view.down(Line(view._view.feed.after()))
        assert [line.row.text for line in forwards] == live[: len(view._view.lines)]


async def test_following_a_turn_does_not_read_its_entries_back(chat, monkeypatch):
    async with reading(chat) as app:
        with monkeypatch.context() as patch:
            patch.setattr(chat.log, "_scan", None)
            for entry in step(), read("a.py"), step("Hm."), read("b.py"), read("c.py"), reply("Text"), read("d.py"):
                chat.log.append(entry)
                app.transcript.repaint()
        assert [row.strip() for row in app.rows if row] == [
            "▸ ✓ Read 3 files · a.py, b.py, c.py",
            "Text",
            "▸ ✓ read_file d.py",
        ]


async def test_a_turn_ends_with_its_files_time_and_cost(chat):
    changes = DiffStat("ledger/parse.py", 3, 1), DiffStat("new.py", 20, 0)
    for at, entry in (1, User("Before")), (2, TurnEnd("length")), (100, User("Go")), (150, User("And this")):
        chat.log.append_quietly(entry, at)
    chat.log.append_quietly(TurnEnd("finished", changes=changes, cost=0.034), 172)
    async with reading(chat) as app:
        assert app.text.rstrip().split("\n")[-3:] == [
            "  Changed 2 files +23 -1 · 1 min 12 s · $0.034 · /diff",
            "  │ ledger/parse.py +3 -1",
            "  │ new.py          +20",
        ]
