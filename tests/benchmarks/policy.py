"""How long the policy takes to judge shell commands, and what it decides. No command is run.

python tests/benchmarks/policy.py [--data FOLDER] [--show run|ask]

FOLDER holds commands/nl2bash.txt. Without it, the labelled commands of the tests are used.
"""

import argparse
import asyncio
import collections
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent))

from sluice.core.engine.runtime import Runtime
from sluice.core.gate.judge import Judge
from sluice.core.home import Home
from sluice.core.tools.tool import Effects
from support.policy import furnish, labelled


async def measure(commands, root, show):
    (workspace := root / "project").mkdir()
    furnish(workspace)
    async with Runtime(workspace, Home.under(root / "sluice")) as runtime:
        chat = runtime.new()
        chat.update(auto_accept=True)
        decisions, times = collections.Counter(), []
        Judge(chat.agent.gate.inputs, for_commands=True).judge(Effects("shell", command="ls"))
        for command in commands:
            started = time.process_time()
            verdict = Judge(chat.agent.gate.inputs, for_commands=True).judge(Effects("shell", command=command)).verdict
            times.append((time.process_time() - started) * 1000)
            decisions[verdict.decision] += 1
            if verdict.decision == show:
                print(command if show == "run" else f"{command}\t{verdict.reason}")
    times.sort()
    print(f"{len(commands):,} commands: {dict(decisions)}")
    print(f"CPU ms each: mean {sum(times) / len(times):.2f}, median {times[len(times) // 2]:.2f}, most {times[-1]:.0f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--show", choices=["run", "ask"])
    args = parser.parse_args()
    if args.data:
        lines = (args.data / "commands/nl2bash.txt").read_text("utf-8").splitlines()
    else:
        lines = labelled("harmless-commands") + labelled("unsafe-commands")
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(measure(lines, Path(folder).resolve(), args.show))
