"""One turn of 200 reads, searches, edits and commands, spelled in each program's own tools."""

import itertools
import statistics
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from drive import Json, Tui, read_log

FILES, ROUNDS = 300, 50
FUNCTION = 'def step_{file}_{n}(items):\n    """Scale the items."""\n    return [item * {n} for item in items]\n\n\n'
CHECK = 'for n in 1 2 3 4 5 6 7 8 9 10; do echo "test_$n passed"; done\necho "checked $1"\n'


class Dialect(NamedTuple):
    """Each returns a tool's name and its arguments."""

    read: Callable[[str], tuple[str, Json]]
    search: Callable[[str], tuple[str, Json]]
    edit: Callable[[str, str, str], tuple[str, Json]]
    run: Callable[[str], tuple[str, Json]]


def _patch(path: str, old: str, new: str) -> str:
    return f"apply_patch <<'EOF'\n*** Begin Patch\n*** Update File: {path}\n@@\n-{old}\n+{new}\n*** End Patch\nEOF"


SLUICE = Dialect(
    lambda path: ("read_file", {"path": path}),
    lambda word: ("grep", {"pattern": word}),
    lambda path, old, new: ("edit_file", {"path": path, "old": old, "new": new}),
    lambda command: ("shell", {"command": command}),
)
PI = Dialect(
    lambda path: ("read", {"path": path}),
    lambda word: ("bash", {"command": f"grep -rn {word} src"}),
    lambda path, old, new: ("edit", {"path": path, "edits": [{"oldText": old, "newText": new}]}),
    lambda command: ("bash", {"command": command}),
)
CODEX = Dialect(
    lambda path: ("exec_command", {"cmd": f"cat {path}"}),
    lambda word: ("exec_command", {"cmd": f"grep -rn {word} src"}),
    lambda path, old, new: ("exec_command", {"cmd": _patch(path, old, new)}),
    lambda command: ("exec_command", {"cmd": command}),
)
VIBE = Dialect(
    lambda path: ("read_file", {"path": path}),
    PI.search,
    lambda path, old, new: ("edit", {"file_path": path, "old_string": old, "new_string": new}),
    PI.run,
)


def _path(file: int) -> str:
    return f"src/part{file % 10}/module{file}.py"


def make_project(project: Path) -> None:
    for file in range(FILES):
        (path := project / _path(file)).parent.mkdir(parents=True, exist_ok=True)
        path.write_text("".join(FUNCTION.format(file=file, n=n) for n in range(20)))
    (project / "check.sh").write_text(CHECK)
    identity = "-c", "user.name=Benchmark", "-c", "user.email=benchmark@example.invalid"
    for command in ("add", "."), (*identity, "commit", "-qm", "Start"):
        subprocess.run(["git", *command], cwd=project, check=True)


def script(dialect: Dialect) -> list[Json]:
    calls = []
    for file in range(ROUNDS):
        calls += [
            dialect.search(f"step_{file}_1"),
            dialect.read(_path(file)),
            dialect.edit(_path(file), f"def step_{file}_7(items):", f"def edited_{file}(items):"),
            dialect.run(f"sh check.sh round{file}"),
        ]
    return [{"name": name, "arguments": arguments} for name, arguments in calls]


def measure(tui: Tui, project: Path, log: Path) -> Json:
    """A gap runs from a reply's last event to the next request's arrival. The tool's own time is in it."""
    tui.measure_startup()
    time.sleep(1.5)
    tui.settle()
    cpu, start = tui.cpu(), time.monotonic()
    tui.submit("mock:script")
    if not tui.shows("ENDscriptX", 600, poll=0.25):
        raise TimeoutError(f"the turn did not end:\n{tui.screen()}")
    tui.settle()
    spent = tui.cpu() - cpu
    records = [record for record in read_log(log, start) if record.get("kind") == "script"]
    steps = [record for record in records if "arrived" in record]
    ended = {record["serial"]: record["ended"] for record in records if "ended" in record}
    gaps = [1000 * (after["arrived"] - ended[before["serial"]]) for before, after in itertools.pairwise(steps)]
    edited = sum(f"def edited_{file}(" in (project / _path(file)).read_text() for file in range(ROUNDS))
    last = steps[-1]["body"]
    worked = [all(text.format(file) in last for file in range(ROUNDS)) for text in ("checked round{}", "step_{}_19")]
    if (len(gaps), edited, worked) != (4 * ROUNDS, ROUNDS, [True, True]):
        raise RuntimeError(f"{len(gaps)} calls, {edited} edits, results {worked}:\n{tui.screen()}")
    by_kind = {kind: round(statistics.mean(gaps[n::4]), 1) for n, kind in enumerate(("search", "read", "edit", "run"))}
    return {"cpu_s": round(spent, 2), "gap_ms": round(statistics.mean(gaps), 2), "by_kind_ms": by_kind}
