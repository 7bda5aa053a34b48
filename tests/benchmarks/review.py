"""Times /diff on a pseudo-terminal, for diffs of 50,000 lines in four shapes.

Each is opened in a resumed conversation, so nothing that its turn worked out is at hand.
"""

import os
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from screen import until_shown

from support.server import ScriptedServer, call
from support.terminal import Terminal, sluice

# By shape: the number of files, the lines of each, and a command that changes them.
SHAPES = {
    "one new file": (0, 0, "cp ../new.py ."),
    "one file rewritten": (1, 25_000, "sed -i s/compute/measure/ *.py"),
    "6,250 hunks in one file": (1, 62_500, "sed -i '5~10s/compute/measure/' *.py"),
    "6,250 hunks in 250 files": (250, 250, "sed -i '5~10s/compute/measure/' *.py"),
}


def code(lines, file=0):
    return "".join(f"value_{file}_{line} = compute(items[{line}], scale=2.5)\n" for line in range(lines))


def cpu_ms(pid):
    """Linux counts each thread's time on a core, which a busy machine hardly changes."""
    return sum(int(each.read_text().split()[0]) for each in Path(f"/proc/{pid}/task").glob("*/schedstat")) / 1e6


def measure(folder, server, files, lines, command):
    home, workspace = folder / "home", folder / "project"
    home.mkdir()
    workspace.mkdir()
    (folder / "new.py").write_text(code(50_000))
    for file in range(files):
        (workspace / f"file_{file}.py").write_text(code(lines, file))
    (home / "config.toml").write_text(f'model = "mock/model"\n[providers.mock]\nbase_url = "{server.url}"\n')
    os.chdir(workspace)
    os.environ["SLUICE_HOME"] = str(home)
    server.script(call("shell", command=command), "Done.")
    with Terminal("Go", columns=120, rows=40) as terminal:
        terminal.expect("Waiting for you")
        terminal.read(1)
        terminal.type("\x19")
        terminal.expect("Changed ", 120)
        terminal.type("\x04")
        terminal.wait()
    assert sluice("diff").stdout.count("\n") >= 50_000
    with Terminal("-c", columns=120, rows=40) as terminal:
        terminal.expect("Changed ")
        terminal.read(3)
        for name, keys, wanted in ("open", "\x18", "▶"), ("last line", "\x1b[F", "▶"), ("revert", "r", "Reverted"):
            before = cpu_ms(pid := terminal.process.pid)
            yield f"{name} {until_shown(terminal, keys, wanted):5.0f} ms (CPU {cpu_ms(pid) - before:4.0f})"


def main():
    for name, shape in SHAPES.items():
        with tempfile.TemporaryDirectory() as folder, ScriptedServer() as server:
            print(f"{name:28}", *measure(Path(folder), server, *shape), sep="   ", flush=True)


if __name__ == "__main__":
    main()
