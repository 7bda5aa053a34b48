"""What work mode's sandbox and snapshots add to a command, and how many of a day's commands ask.

python tests/benchmarks/work_mode.py [FILE]

FILE has a command on each line, with \\n for a line break. Those only go to the policy.
"""

import asyncio
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from sluice.core.commands.policy import PolicyCheck
from sluice.core.engine.dispatch import run_calls
from sluice.core.engine.runtime import Runtime
from sluice.core.entries import Result
from sluice.core.home import Home
from sluice.providers.messages import ToolCall

COMMAND = "echo $RANDOM >> changed"
RUNS = 15


def shell(command):
    return ToolCall("id", "shell", json.dumps({"command": command}))


def cpu_ms():
    return sum(os.times()[:4]) * 1000


async def timed(work):
    started = time.perf_counter()
    await work
    return (time.perf_counter() - started) * 1000


async def bare(workspace):
    await (await asyncio.create_subprocess_exec("bash", "-c", COMMAND, cwd=workspace)).wait()


def open_chat(runtime):
    chat = runtime.new()
    chat.update(work=True, auto_accept=True, model="ollama/unused")
    return chat


async def overhead(root, files):
    workspace = root / str(files)
    for number in range(files):
        (folder := workspace / f"a{number // 1000}/b{number // 20}").mkdir(parents=True, exist_ok=True)
        (folder / f"f{number}.py").write_text(f"value = {number}\n" * 200)
    for label in "first", "after a restart":
        async with Runtime(workspace, Home.under(root / "sluice")) as runtime:
            chat = open_chat(runtime)
            print(f"{files:,} files, {label}: {await timed(run_calls(chat.agent, [shell(COMMAND)])):,.0f} ms")
            started = cpu_ms()
            through = [await timed(run_calls(chat.agent, [shell(f"{COMMAND} # {run}")])) for run in range(RUNS)]
            cpu = (cpu_ms() - started) / RUNS
            assert chat.log.last(Result).entry.outcome == "ok" and chat.changes.paths() == ["changed"]
    alone = statistics.median([await timed(bare(workspace)) for _ in range(RUNS)])
    print(f"{files:,} files, added to each command: median {statistics.median(through) - alone:.0f} ms")
    print(f"{files:,} files, processor time of a whole call: {cpu:.0f} ms")


async def cards(root, file):
    subprocess.run(["git", "init", "-q", workspace := root / "project"], check=True)
    commands = [line.replace("\\n", "\n") for line in file.read_text().splitlines() if not line.startswith("#")]
    async with Runtime(workspace, Home.under(root / "sluice")) as runtime:
        check = PolicyCheck(open_chat(runtime))
        verdicts = [(command, *await check.explain(shell(command))) for command in commands]
    held = [f"  {command}: {reason}" for command, decision, reason in verdicts if decision != "run"]
    print(*held, f"{len(held)} of {len(commands)} ask", sep="\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        if sys.argv[1:]:
            asyncio.run(cards(Path(name).resolve(), Path(sys.argv[1])))
        else:
            for files in 2000, 50_000:
                asyncio.run(overhead(Path(name).resolve(), files))
            print(f"load {os.getloadavg()[0]:.1f}")
