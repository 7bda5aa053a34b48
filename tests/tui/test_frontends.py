"""One scenario through both frontends, on a terminal."""

import json

from sluice.tui.plain.frontend import DOUBLE_PRESS_SECONDS
from sluice.tui.widgets.card import DEAF_SECONDS
from support.server import ScriptedServer, call
from support.terminal import IDLE, Terminal, sluice


def on_the_screen(terminal, key):
    terminal.expect("Waiting for you")
    terminal.read(DEAF_SECONDS + 0.2)
    terminal.type("\t")
    terminal.expect("to answer", gone=True)
    terminal.type(key)


def in_plain_lines(terminal, key):
    terminal.read(DOUBLE_PRESS_SECONDS + 0.2)
    label = {"y": ". allow once", "n": ". deny"}[key]
    terminal.submit(next(line for line in reversed(terminal.text.splitlines()) if line.endswith(label))[0])


def play(flags, answer, home, workspace):
    (workspace / "notes.txt").write_text("old\n")
    with ScriptedServer() as server:
        home.settings_file.write_text(f'model = "mock/model"\n[providers.mock]\nbase_url = "{server.url}"\n')
        server.script(call("edit_file", path="notes.txt", old="old", new="new"), "Edited it.")
        server.script(call("read_file", path="notes.txt"), call("shell", command="touch other"), "Left it.")
        with Terminal(*flags, rows=60) as terminal:
            terminal.expect("mock/model")
            terminal.submit("edit")
            terminal.expect("+new" if flags else "+ new")
            answer(terminal, "y")
            terminal.expect("Edited it.")
            terminal.expect("Ready." if flags else IDLE)
            terminal.submit("/auto on")
            terminal.expect("Auto-accept is on")
            terminal.submit("read and touch")
            terminal.expect("Approval: shell touch other" if flags else "touch other")
            answer(terminal, "n")
            terminal.expect("Left it.")
            terminal.expect("Left it.\nTurn: No files changed.\nReady." if flags else IDLE)
            terminal.type("\x04")
            assert terminal.wait() == 0
    exported = json.loads(sluice("export", sluice("list").stdout.split()[0], "--format", "json").stdout)
    return [item["entry"] | {"seconds": 0} for item in exported["conversation"]["entries"]]


def test_both_frontends_leave_the_same_log(home, workspace):
    full = play([], on_the_screen, home, workspace)
    assert play(["--plain"], in_plain_lines, home, workspace) == full
    decisions = [(entry["decision"], entry["by"]) for entry in full if entry["type"] == "decision"]
    assert decisions == [("run", "user"), ("run", "auto-accept"), ("deny", "user")]
