"""/diff, on the full screen and in plain mode, and the changed files at the end of a turn."""

import json
import random

import pytest

from sluice.core.entries import DiffStat, TurnEnd
from support.screen import DOWN, END, ENTER, ESC, LEFT, PAGE_DOWN, PAGE_UP, RIGHT, UP, ctrl, on_screen
from support.server import Say, call
from support.terminal import Terminal, sluice
from support.user import until

BEFORE = "".join(f"line {number}\n" for number in range(1, 41))
COMMAND = "sed -i 's/^line 2$/line two/; s/^line 38$/line many/' a.py; echo 'see @a.py now' > new.txt"


@pytest.fixture
def file(workspace, server):
    (workspace / "a.py").write_text(BEFORE)
    server.script(call("shell", command=COMMAND), "Done.")
    return workspace / "a.py"


@pytest.fixture
async def changed(file, user):
    await user.enter("Go")
    await user.press("y")
    await user.chat.wait()


async def opened(screen):
    await screen.press(ctrl("x"))
    await screen.expect("Changes in this conversation")


def sent(server):
    return json.dumps(server.requests[-1]["messages"])


async def test_a_turn_ends_with_its_files_or_says_that_none_changed(changed, chat, server):
    assert chat.log.last(TurnEnd).entry.changes == (DiffStat("a.py", 2, 2), DiffStat("new.txt", 1, 0))
    server.script("I fixed it.")
    async with on_screen(chat) as screen:
        await screen.expect("Changed 2 files +3 -2")
        await screen.submit("Fix it")
        await screen.expect("No files changed")


async def test_a_renamed_file_counts_once(chat, user, server, workspace):
    (workspace / "a.py").write_text(BEFORE)
    server.script(call("shell", command="mv a.py b.py; echo more >> b.py"))
    async with on_screen(chat) as screen:
        await screen.submit("Go")
        await user.press("y")
        await screen.expect("Changed 1 file +1")
        await screen.expect("a.py → b.py +1")
    assert chat.log.last(TurnEnd).entry.changes == (DiffStat("b.py", 1, 0, old_path="a.py"),)


async def test_a_stopped_turn_lists_what_it_changed(chat, user, server, workspace):
    server.script(call("shell", command="echo a > a; sleep 60"))
    await user.enter("Go")
    await user.press("y")
    async with on_screen(chat) as screen:
        await until(lambda: (workspace / "a").exists() and (workspace / "a").read_text())
        await screen.press(ESC)
        await screen.expect("Changed 1 file +1")


async def test_without_snapshots_a_turn_does_not_claim_that_nothing_changed(chat, user, server, runtime):
    runtime.snapshots.too_large = "it takes in your home folder"
    server.script(call("shell", command="sh -c 'echo a > a'"), "Done.")
    await user.enter("Go")
    await user.press("y")
    await chat.wait()
    assert chat.log.last(TurnEnd).entry.changes is None


async def test_hunks_and_files_are_reverted_and_brought_back_and_the_model_is_told(changed, file, chat, server):
    async with on_screen(chat) as screen:
        await opened(screen)
        await screen.press("n", "r", "r")
        await screen.expect("Reverted a hunk of a.py")
        assert file.read_text() == BEFORE.replace("line 2\n", "line two\n")
        await screen.press(RIGHT, "R")
        await screen.expect("Reverted new.txt")
        assert not file.with_name("new.txt").exists()
        await screen.press("r")
        await screen.expect("No file has changes")
        assert file.read_text() == BEFORE
        await screen.press("u")
        await screen.expect("Brought back a.py")
        assert "line two" in file.read_text() and "line many" not in file.read_text()
        await screen.press(ESC)
        server.script("I see.")
        await screen.submit("And now?")
        await screen.expect("I see.")
    assert "took back your change to a.py at line 38, where you had written:\\nline many" in sent(server)
    assert "took back your new file new.txt" in sent(server)


async def test_comments_go_into_the_draft_and_attach_nothing(changed, chat, server):
    async with on_screen(chat) as screen:
        await screen.press("Also rename it")
        await opened(screen)
        await screen.press("c", "Why?", ENTER, DOWN, "c", "never mind", ESC, RIGHT, "c", "Drop this", ENTER)
        await screen.expect("» Drop this")
        await screen.press(ESC)
        await screen.expect("Also rename it")
        assert screen.draft == (
            "On `a.py`, removed line 2, `line 2`:\nWhy?\n\nOn `new.txt`, line 1, `see …`:\nDrop this\n\nAlso rename it"
        )


async def test_a_file_that_changed_since_it_was_loaded_is_not_reverted(changed, file, chat):
    async with on_screen(chat) as screen:
        await opened(screen)
        file.write_text(mine := file.read_text().replace("line 20", "mine"))
        await screen.press("R")
        await screen.expect("changed just now")
        assert file.read_text() == mine
        await screen.press("R")
        await screen.expect("Reverted a.py")
        assert file.read_text() == BEFORE.replace("line 20", "mine")


async def test_a_revert_while_a_card_waits_reaches_the_model_after_the_result(changed, chat, server, user):
    server.script(call("write_file", path="later.txt", content="later\n"), Say("Half", hang=True))
    async with on_screen(chat) as screen:
        await screen.submit("More")
        card = await user.card()
        await opened(screen)
        await screen.press("y", ctrl("y"), "r")
        await screen.expect("Reverted a hunk")
        assert chat.cards.waiting == [card]
        await user.press("y")
        await screen.expect("l loads newer changes")
        await screen.press("t")
        await screen.expect("Changes in the last turn · 1 file +1")
        await screen.expect("later.txt")
        await until(lambda: "took back" in sent(server))
    assert [each["role"] for each in server.requests[-1]["messages"][-3:]] == ["assistant", "tool", "user"]


async def test_the_list_tells_files_apart_and_takes_clicks(chat, user, server, workspace):
    (workspace / "old").write_bytes(b"caf\xe9\n")
    server.script(call("shell", command="mkdir a b; echo 1 > a/x; echo 2 > b/x; mv old new; echo 3 >> new"), "Done.")
    await user.enter("Go")
    await user.press("y")
    await chat.wait()
    async with on_screen(chat) as screen:
        await opened(screen)
        assert all(part in screen.text for part in ("A a/x", "A b/x", "R new", "renamed from old", "café"))
        row = next(at for at, line in enumerate(screen.text.split("\n"), 1) if "A b/x" in line)
        await screen.press(f"\x1b[<0;5;{row}M", f"\x1b[<0;5;{row}m")
        await screen.expect("▸A b/x")
        assert "r remove file" in screen.text
        await screen.press("r")
        await screen.expect("Reverted b/x")


async def test_a_wide_screen_shows_the_sides_side_by_side(changed, chat):
    async with on_screen(chat, size=(150, 30)) as screen:
        await opened(screen)
        assert any("- line 2 " in row and "+ line two" in row for row in screen.text.split("\n"))


@pytest.mark.parametrize("size", [(20, 6), (60, 16), (150, 30)])
async def test_no_run_of_keys_loses_the_cursor(chat, user, server, workspace, size):
    (workspace / "a.py").write_text(BEFORE)
    (workspace / "gone").write_text("a\rb\r\n日本語")
    odd = r"printf '\0' > bin; : > empty; printf '%05000d\033[2J\377\n' 1 > $'long\n\377'; rm gone"
    server.script(call("shell", command=f"{COMMAND}; {odd}"), "Done.")
    await user.enter("Go")
    await user.press("y")
    await chat.wait()
    keys = [UP, DOWN, LEFT, RIGHT, PAGE_UP, PAGE_DOWN, END, *"npsflru", "cx\r", "c\x15\r", "?x"]
    async with on_screen(chat, size=size) as screen:
        await screen.press(ctrl("x"))
        await screen.expect("Changes in")
        for key in random.Random(size[0]).choices(keys, k=80):
            await screen.press(key)
            assert "\x1b" not in screen.text
        await screen.expect("▶" if await chat.changes.diffs() else "No file has")


def test_plain_mode_reads_reverts_and_comments_by_number(configure, file):
    with Terminal("--plain", "--allow", "shell", rows=100) as terminal:
        terminal.submit("Go")
        terminal.expect("Ready.")
        assert "Turn: Changed 2 files. /diff reviews them." in terminal.text
        for line, shown in [
            ("/diff", "1. a.py, changed, 2 lines added, 2 lines removed"),
            ("1", "2. Line 38"),
            ("2", "Added 38: line many"),
            ("a 2", "Reverted a hunk of a.py"),
            ("b 1", "On which line? (Enter for: 2)"),
            ("", "Your comment"),
            ("Why?", "It goes into the draft"),
            ("", "1 line added, 1 line removed\n2. new.txt"),
            ("", "Draft: On `a.py`, line 2, `line two`:"),
        ]:
            terminal.type(f"{line}\r")
            terminal.expect(shown)
    assert file.read_text() == BEFORE.replace("line 2\n", "line two\n")


def test_plain_mode_tells_of_line_endings_and_of_files_without_lines(configure, server, workspace):
    (workspace / "a").write_bytes(b"one\r\ntwo\n")
    server.script(call("shell", command=r"printf 'one\ntwo' > a; printf '\0' > b"), "Done.")
    with Terminal("--plain", "--allow", "shell", rows=100) as terminal:
        terminal.submit("Go")
        terminal.expect("Ready.")
        for line, shown in [
            ("/diff", "2. b, added, binary"),
            ("2", "b has no changed lines"),
            ("1", "1. Line 1"),
            ("1", "(No newline at the end.)"),
        ]:
            terminal.type(f"{line}\r")
            terminal.expect(shown)
        assert "Removed 1: one‹CR›" in terminal.text


def test_run_says_which_files_changed(configure, server):
    server.script(call("write_file", path="a.py", content="a\n"), "Done.", "I fixed it.")
    assert sluice("run", "--allow", "write_file", "Go").stderr.endswith("Changed 1 file: a.py +1 -0.\n")
    assert sluice("run", "--allow", "write_file", "Fix it").stderr == "No files changed.\n"
    assert sluice("run", "Only a question").stderr == ""
    server.script(call("write_file", path="b.py", content="a\n"), "Done.")
    end = json.loads(sluice("run", "--json", "--allow", "write_file", "Go").stdout.splitlines()[-1])
    assert end["changes"] == [{"path": "b.py", "added": 1, "removed": 0}]


def test_plain_mode_says_that_tests_failed_behind_a_pipe(configure, server):
    server.script(call("shell", command="echo 2 failed, 1 passed | tail"), "Done.")
    assert "tail: 2 failed, exit status 0" in sluice("--plain", "--allow", "shell", stdin="Go\n").stdout


async def test_a_revert_while_a_command_runs_is_not_the_commands_change(changed, file, chat, server, user):
    server.script(call("shell", command="touch began; while [ -e began ]; do sleep 0.05; done"), "Done.")
    async with on_screen(chat) as screen:
        await screen.submit("Wait")
        await user.press("y")
        await until(file.with_name("began").exists)
        await opened(screen)
        await screen.press("r")
        await screen.expect("Reverted a hunk")
        file.with_name("began").unlink()
        await chat.wait()
    assert chat.log.last(TurnEnd).entry.changes == ()


async def test_the_model_is_not_told_a_secret_beside_a_reverted_hunk(chat, server, user, workspace):
    token = "ghp_" + "".join(random.Random(1).choices("abcdefghijkLMNOPQRS0123456789", k=36))
    (workspace / "config.yml").write_text(f"token: {token}\npassword: Tr0ub4dor-x9Qz-0\ndebug: 0\n")
    server.script(call("shell", command="sed -i s/0$/1/ config.yml"), "Done.", "I see.")
    await user.enter("Go")
    await user.press("y")
    await chat.wait()
    [changed] = await chat.changes.diffs()
    await chat.changes.revert(changed, changed.hunks[0])
    await user.say("And now?")
    assert "config.yml at line 2" in sent(server) and token not in sent(server) and "Tr0ub4dor" not in sent(server)
