"""The real program on a pseudo-terminal."""

import os
import re
import signal
import sys
import termios
import threading

import pytest

from sluice.core.store.store import Store
from sluice.tui.widgets.card import DEAF_SECONDS
from support.clock import PATIENCE
from support.screen import SHIFT_TAB, TAB, ctrl
from support.server import Fail, call
from support.terminal import IDLE, SLUICE, Terminal

pytestmark = pytest.mark.usefixtures("configure")
UNTIL_A_CARD_LISTENS = DEAF_SECONDS + 0.1  # Nothing on the screen tells when it starts to.
READY = "auto-accept OFF"


def assert_restored(terminal):
    modes = dict(re.findall(rb"\x1b\[\?(\d+)([hl])", terminal.raw))
    assert {mode for mode, last in modes.items() if last == b"h"} == {b"7", b"25"}  # Wrapping, and the cursor.
    assert terminal.raw.count(b"\x1b[<u") == len(re.findall(rb"\x1b\[>\d+u", terminal.raw))
    assert termios.tcgetattr(terminal.fd)[3] & termios.ECHO
    assert b"Traceback" not in terminal.raw


def answer(terminal, key):
    terminal.expect("Waiting for you")
    terminal.read(UNTIL_A_CARD_LISTENS)
    terminal.type(TAB)
    terminal.expect("to answer", gone=True)
    terminal.type(key)


def test_ask_approve_toggle_quit_and_resume(server, workspace):
    (workspace / "notes.txt").write_text("Buy milk")
    server.script(call("read_file", path="notes.txt"), "It is about milk.")
    server.script(call("list_dir", path="."), call("write_file", path="todo.txt", content="milk"), "Written down.")
    with Terminal() as terminal:
        terminal.expect(READY)
        terminal.submit("What is in my notes?")
        answer(terminal, "y")
        terminal.expect("It is about milk.")
        terminal.expect(IDLE)
        terminal.type(SHIFT_TAB)
        terminal.expect("auto-accept ON")
        terminal.submit("Make a list")
        terminal.expect("Auto-accepted list_dir")
        terminal.expect("Waiting for you: write_file")
        assert not (workspace / "todo.txt").exists()
        terminal.read(UNTIL_A_CARD_LISTENS)
        terminal.type(ctrl("y"))
        terminal.expect("Written down.")
        terminal.expect(IDLE)
        terminal.type(f"unsent words{ctrl('c')}{ctrl('c')}")
        assert terminal.wait() == 0
        assert_restored(terminal)
    assert (workspace / "todo.txt").read_text() == "milk"
    with Terminal("--continue") as terminal:
        for text in "It is about milk.", "Written down.", "auto-accept ON", "unsent words":
            terminal.expect(text)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP, signal.SIGINT, signal.SIGQUIT])
def test_a_signal_restores_the_terminal_and_keeps_the_draft(home, number):
    with Terminal() as terminal:
        terminal.type("typed at once")
        terminal.expect("❯ typed at once")
        terminal.process.send_signal(number)
        assert terminal.wait() == 130
        assert_restored(terminal)
    assert [header.state.draft for header in Store(home.data).headers()] == ["typed at once"]


def test_closing_the_terminal_ends_the_program_and_keeps_the_draft(home):
    with Terminal() as terminal:
        terminal.expect(READY)
        terminal.type("last words")
        terminal.expect("last words")
        with open(os.devnull) as nothing:
            os.dup2(nothing.fileno(), terminal.fd)
        terminal.process.wait(PATIENCE)
    assert Store(home.data).headers()[0].state.draft == "last words"
    assert not (home.data / "crashes").exists()


def test_a_draft_survives_kill_9(home):
    with Terminal() as terminal:
        terminal.expect(READY)
        terminal.type("日本語です\x7f\x1b[49;;20320:22909u")
        os.write(terminal.fd, b"\xff")
        terminal.expect("日本語で你好\ufffd")
        store = Store(home.data)
        terminal.until(lambda: [header.state.draft for header in store.headers()] == ["日本語で你好\ufffd"])
    with Terminal("-c") as terminal:
        terminal.expect("日本語で你好\ufffd")


def test_a_crash_prints_one_line_and_no_variables(home, tmp_path):
    (tmp_path / "faulty.py").write_text(
        "from sluice.tui import app, cli\n"
        "def on_resize(self):\n"
        "    private = self.main.composer.field.text.upper()\n"
        "    assert not private\n"
        "app.Sluice.on_resize = on_resize\n"
        "raise SystemExit(cli.main())\n"
    )
    with Terminal(tmp_path / "faulty.py", program=sys.executable) as terminal:
        terminal.expect(READY)
        terminal.type("my words")
        terminal.expect("my words")
        terminal.resize(90, 20)
        assert terminal.wait() == 1
        assert_restored(terminal)
    assert b"fault of its own" in terminal.raw
    assert b"MY WORDS" not in terminal.raw + next((home.data / "crashes").iterdir()).read_bytes()
    assert Store(home.data).headers()[0].state.draft == "my words"


@pytest.mark.parametrize(("editor", "shown"), [("printf ' and more\\n' >>", "start and more"), ("false", "status 1")])
def test_the_editor_gets_the_draft(editor, shown):
    with Terminal(env={"VISUAL": editor}) as terminal:
        terminal.expect(READY)
        terminal.type(f"start{ctrl('g')}")
        terminal.expect(shown)
        terminal.type("!")
        terminal.expect("more!" if "more" in shown else "start!")
        terminal.type(ctrl("u") + ctrl("d"))
        assert terminal.wait() == 0
        assert_restored(terminal)


@pytest.mark.parametrize(
    ("flags", "ready", "keys"),
    [("", READY, ctrl("z")), ("--plain", "Ctrl+D quits", ctrl("z")), ("", READY, "!kill -TSTP $PPID\r")],
)
def test_a_suspended_sluice_ends_when_it_is_killed(flags, ready, keys):
    with Terminal("--norc", "-i", program="bash") as terminal:
        terminal.submit(f"set -b; {SLUICE} {flags}")
        terminal.expect(ready)
        terminal.type(keys)
        terminal.expect("Stopped")
        terminal.submit("kill %1; while kill -0 %1; do sleep 0.1; done; echo gone$((1+1))")
        terminal.expect("gone2")


def test_suspending_gives_the_terminal_back_even_under_a_wrapper():
    with Terminal("--norc", "-i", program="bash") as terminal:
        terminal.submit(f"sh -c '{SLUICE}; echo status $?'")
        terminal.expect(READY)
        terminal.type(ctrl("z"))
        terminal.expect("Stopped")
        assert terminal.raw.rindex(b"\x1b[?1049l") > terminal.raw.rindex(b"\x1b[?1049h")
        terminal.submit("fg")
        terminal.expect("Stopped", gone=True)
        terminal.submit("hello")
        terminal.expect("Done.")
        terminal.type(ctrl("d"))
        terminal.expect("status 0")


def test_a_wrong_key_binding_is_a_clear_error(configure):
    configure('[keys]\nsend = "entre"')
    with Terminal(columns=200) as terminal:
        assert terminal.wait() == 2
        assert "config.toml: keys.send: 'entre' is not a key" in terminal.text


def test_the_terminals_own_size_outranks_exported_variables():
    with Terminal(columns=60, rows=16, env={"COLUMNS": "200", "LINES": "50"}) as terminal:
        terminal.expect(READY)
        terminal.resize(90, 20)
        terminal.expect("─" * 90)
        terminal.until(lambda: terminal.text.split("\n")[19].endswith(READY))


def test_a_storm_of_stops_and_continues_does_no_harm():
    with Terminal() as terminal:
        terminal.expect(READY)
        for pair in range(80):
            terminal.process.send_signal(signal.SIGSTOP)
            terminal.read(pair % 3 / 1000)
            terminal.process.send_signal(signal.SIGCONT)
            terminal.read(pair % 5 / 1000)
        while "still here" not in terminal.text:  # Taking the terminal back drops what was typed before.
            terminal.type("still here")
            terminal.read(0.3)
        terminal.process.terminate()
        terminal.wait()
        assert_restored(terminal)


def test_a_message_that_comes_back_while_the_editor_is_open_is_kept(server, workspace):
    server.respond = lambda request: (until_editing.wait(PATIENCE), Fail(400))[1]
    until_editing = threading.Event()
    with Terminal(
        env={"VISUAL": "sh -c 'touch open; until [ -e done ]; do sleep 0.05; done; echo ed >> $0'"}
    ) as terminal:
        terminal.expect(READY)
        terminal.submit("Go")
        terminal.expect("after the turn")
        terminal.type(f"Then test{ctrl('q')}")
        terminal.expect("After the turn: Then test")
        terminal.type(f"draft{ctrl('g')}")
        terminal.until((workspace / "open").exists)
        until_editing.set()
        terminal.read(1)
        (workspace / "done").touch()
        terminal.expect("drafted")
        assert "Then test" in terminal.text


def test_a_search_that_comes_in_one_read_runs_none_of_its_letters(server):
    server.script("A needle.")
    with Terminal() as terminal:
        terminal.expect(READY)
        terminal.submit("Go")
        terminal.expect("A needle.")
        terminal.type("\x1b[1;5A")
        terminal.expect("/ find")
        terminal.type("/needle")
        terminal.expect("Find: needle")
