"""Resident memory of the screen and every process under it, with no MCP server and with one for each catalog.

python tests/benchmarks/idle_servers.py --data FOLDER, where FOLDER holds catalogs/*.json.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from sluice.core.home import Home
from support.mcp import connect
from support.server import ScriptedServer
from support.terminal import Terminal, sluice

SETTLE_SECONDS = 8


def memory(root):
    """In MiB, and the number of processes."""
    listing = subprocess.check_output(["ps", "-A", "-o", "pid=,ppid=,rss="], text=True)
    rows, family = [list(map(int, line.split())) for line in listing.splitlines()], {root}
    while more := {pid for pid, parent, _ in rows if parent in family} - family:
        family |= more
    return sum(size for pid, _, size in rows if pid in family) / 1024, len(family)


def measure(label, server, base=None):
    with Terminal() as terminal:
        terminal.expect("mock/model")
        terminal.read(SETTLE_SECONDS)
        figures = [memory(terminal.process.pid)]
        server.script("Answered.")
        terminal.submit("hi")
        terminal.expect("Answered.")
        terminal.read(2)
        figures.append(memory(terminal.process.pid))
    pairs = zip(figures, base or figures, strict=True)
    print(f"{label:32}", *(f"{size:7.1f} MiB {size / plain:5.2f}× {n:3} processes" for (size, n), (plain, _) in pairs))
    return figures


def main(data, server, home):
    settings = f'model = "mock/model"\n[providers.mock]\nbase_url = "{server.url}"\ncontext_window = 200_000\n'
    home.settings_file.parent.mkdir(parents=True, exist_ok=True)
    home.settings_file.write_text(settings)
    print(f"{'':36}{'Idle':33}After one message")
    base = measure("No servers", server)
    catalogs = {path.stem: json.loads(path.read_text())["tools"] for path in sorted(data.glob("catalogs/*.json"))}
    home.settings_file.write_text(settings + "".join(connect(name, tools) for name, tools in catalogs.items()))
    measure(f"{len(catalogs)} new servers, {sum(map(len, catalogs.values()))} tools", server, base)
    sluice("mcp", "list").check_returncode()
    measure("The same, known", server, base)
    for checks in home.cache.glob("mcp/*.checks"):
        checks.unlink()
    measure("The same, after the daily check", server, base)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, metavar="FOLDER")
    data = parser.parse_args().data.resolve()
    with tempfile.TemporaryDirectory() as scratch, ScriptedServer() as scripted:
        os.environ["SLUICE_HOME"] = f"{scratch}/home"
        os.mkdir(workspace := f"{scratch}/workspace")
        os.chdir(workspace)
        main(data, scripted, Home.find())
