"""`kill -9` at random points of a turn, of its undo and of the redo. SLUICE_KILLS=200 gives the full run."""

import itertools
import json
import os
import random
import subprocess
import threading
import time

import pytest

from sluice.core.store.store import Store
from support.clock import PATIENCE
from support.files import state_of, write
from support.server import Say
from support.terminal import SLUICE, sluice
from support.window import Window, is_paired, prose

KILLS = int(os.environ.get("SLUICE_KILLS", 4))
STEPS = 40  # More than the turn has time for.
FILLER = "a line that no edit touches\n" * 20_000
PARTS = 200  # Files that an undo takes a while over.
EVENTS_BEFORE_KILL = 400
JOB = "setsid sleep 600 & while :; do echo tick >> ticks.log; sleep 0.05; done"
UNDO, REDO = ("undo", "--yes", "--unsure", "undo"), ("redo", "--yes")


def step(number):
    command = f"mv parts{number} parts{number + 1}; rm notes/{number}; chmod +x notes/{number + 1}; echo step {number}"
    calls = [
        ("edit_file", {"path": "big.txt", "old": f"version {number};", "new": f"version {number + 1};"}),
        ("read_file", {"path": "notes.txt"}),
        ("shell", {"command": command}),
    ]
    if number % 4 == 2:
        calls.append(("shell", {"command": JOB, "background": True}))
    slow = number % 4 == 1  # Long enough for part of a reply to be more than a second old.
    return Say(f"Step {number}. {prose(120)}", calls, pause=0.05 if slow else 0.001)


def killed_turn(chance, *flags):
    """The events that it printed, each with how long it went on printing before the kill."""
    last_event, shown = chance.randrange(EVENTS_BEFORE_KILL), []
    command = [SLUICE, "run", "--json", *flags, "--allow", "edit_file", "--allow", "shell", "the task"]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as run:
        for number, line in enumerate(run.stdout):
            if line.endswith(b"\n"):
                shown.append((time.monotonic(), json.loads(line)))
            if number == last_event:
                threading.Timer(chance.uniform(0, 0.1), run.kill).start()
    assert run.returncode == -9
    return [(shown[last_event][0] - at, event) for at, event in shown]


def kill_while_it_writes(chance, workspace, arguments):
    untouched = workspace.stat().st_mtime_ns
    with subprocess.Popen([SLUICE, *arguments], stdout=subprocess.DEVNULL) as run:
        while run.poll() is None and workspace.stat().st_mtime_ns == untouched:
            time.sleep(0.001)
        time.sleep(chance.uniform(0, 0.05))
        run.kill()


def assert_no_process_is_left(folder):
    """Whatever Sluice starts has the test's folder in its arguments or its environment."""
    deadline = time.monotonic() + PATIENCE
    while True:
        listing = subprocess.check_output(["ps", "axeww"], env={"PATH": os.environ["PATH"]}, errors="replace")
        if not (left := [line[:200] for line in listing.splitlines() if f"{folder}/" in line]):
            return
        assert time.monotonic() < deadline, left
        time.sleep(0.1)


def files(workspace):
    """Without the spare files that a killed write leaves."""
    return {name: state for name, state in state_of(workspace).items() if ".sluice-" not in name}


@pytest.mark.parametrize("seed", range(KILLS))
def test_a_kill_loses_nothing_and_tears_nothing(seed, server, configure, workspace, home, tmp_path):
    configure(window=4096)
    write(workspace, {"big.txt": f"version 0;\n{FILLER}", "notes.txt": prose(300)})
    write(workspace, {f"notes/{number}": f"note {number}" for number in range(STEPS + 1)})
    write(workspace, {f"parts0/{number}": f"part {number}" for number in range(PARTS)})
    first = files(workspace)
    window, numbers = Window(server, 4096), itertools.count()
    window.answer = lambda request: step(number) if (number := next(numbers)) < STEPS else "Done."
    chance = random.Random(seed)

    shown = killed_turn(chance, "--work" if seed % 3 else "--auto-accept")
    assert_no_process_is_left(tmp_path)
    log_id = shown[0][1]["id"]
    assert Store(home.data).db.execute("PRAGMA integrity_check") == [("ok",)]
    exported = json.loads(sluice("export", log_id, "--format", "json").stdout)
    stored = [item["entry"] for item in exported["conversation"]["entries"]]
    old = [event for age, event in shown if age > 1]
    replies = "".join(entry["message"].get("text", "") for entry in stored if entry["type"] == "reply")
    assert replies.startswith("".join(event["text"] for event in old if event["type"] == "text"))
    results = {entry["call_id"]: entry["text"] for entry in stored if entry["type"] == "result"}
    assert all(results[event["id"]] == event["text"] for event in old if event["type"] == "tool_result")
    assert not [event for _, event in shown if event.get("is_error")]
    assert (workspace / "big.txt").read_text() in [f"version {number};\n{FILLER}" for number in range(STEPS + 1)]
    last = files(workspace)

    for arguments, expected in (UNDO, first), (REDO, last):
        kill_while_it_writes(chance, workspace, arguments)
        now = files(workspace)
        assert all(now.get(name) in (first.get(name), last.get(name)) for name in {*now, *first, *last})
        again = sluice(*arguments)  # If the kill came too late, there is nothing left to do.
        assert files(workspace) == expected, again.stdout + again.stderr

    window.answer = lambda request: "Resumed."
    assert sluice("run", "--resume", log_id, "go on").stdout == "Resumed.\n"
    assert all(map(is_paired, server.requests)) and not window.overflows
    assert [sluice(*UNDO).returncode for _ in ("go on", "the task")] == [0, 0]
    assert files(workspace) == first
