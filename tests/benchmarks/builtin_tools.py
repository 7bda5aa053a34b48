"""Times each built-in tool through the turn loop, on small and large inputs, with the longest stall of the loop."""

import asyncio
import resource
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from sluice.core.engine.runtime import Runtime
from sluice.core.home import Home
from support.calls import approve_everything, caller
from support.server import ScriptedServer
from support.user import ScriptedUser

LINES = 500_000


def fill(workspace):
    for number in range(20_000):
        folder = workspace / "tree" / str(number // 200)
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"file{number}.py").write_text(f"def function_{number}():\n    return {number}\n" * 20)
    for name, lines in ("small", 200), ("large", LINES):
        with (workspace / name).open("w") as file:
            file.writelines(f"line {number} of a file, with a few more words\r\n" for number in range(lines))
    (workspace / "line").write_text("word " * 200_000 + "end")


CASES = {
    "read, 200 lines": ("read_file", {"path": "small"}),
    "read, end of 22 MB": ("read_file", {"path": "large", "offset": LINES - 10}),
    "glob, 20,000 files": ("glob", {"pattern": "**/file19??.py"}),
    "grep, 20,000 files, one match": ("grep", {"pattern": "function_12345", "path": "tree"}),
    "grep, 20,000 files, all match": ("grep", {"pattern": "return", "path": "tree"}),
    "shell, true": ("shell", {"command": "true"}),
    "shell, 1 GB of output": ("shell", {"command": "yes | head -c 1000000000"}),
    "edit, 200 lines": ("edit_file", {"path": "small", "old": "line 100 ", "new": "row 100 "}),
    "edit, a 1 MB line": ("edit_file", {"path": "line", "old": "end", "new": "END"}),
    "edit, 22 MB": ("edit_file", {"path": "large", "old": "line 250000 ", "new": "row 250000 "}),
    "edit that misses, 22 MB": ("edit_file", {"path": "large", "old": "lime 300000 of a file", "new": ""}),
    "sub-agent": ("spawn_subagent", {"agent": "critic", "prompt": "Review."}),
    "fork": ("spawn_subagent", {"agent": "fork", "prompt": "Review."}),
}


async def longest_stall(work):
    longest = 0
    while not work.done():
        before = time.perf_counter()
        await asyncio.wait([work], timeout=0.002)
        longest = max(longest, time.perf_counter() - before)
    return longest


async def main(folder, server):
    home, workspace = Home.under(folder), folder / "project"
    fill(workspace)
    provider = f'[providers.mock]\nbase_url = "{server.url}"\ncontext_window = 200000'
    home.settings_file.write_text(f'model = "mock/model"\n[memory]\narchivist = false\n{provider}')
    async with Runtime(workspace, home) as runtime:
        user = ScriptedUser(runtime.new())
        approve_everything(user)
        run = caller(user, server)
        await run("list_dir")
        print(f"{'':32}{'wall ms':>9}{'CPU ms':>9}{'stall ms':>9}{'peak MiB':>9}")
        for name, (tool, arguments) in CASES.items():
            wall, cpu = time.perf_counter(), time.process_time()
            stall = await longest_stall(work := asyncio.create_task(run(tool, **arguments)))
            times = time.perf_counter() - wall, time.process_time() - cpu, stall
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
            print(f"{name:32}{''.join(f'{1000 * t:9.0f}' for t in times)}{peak:9.0f}  {work.result().summary}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, ScriptedServer() as scripted:
        asyncio.run(main(Path(scratch), scripted))
