"""Times one task in work mode through each interface, at a usual size and at ten times that.

A round is a search, a read of a file with a token in it, an edit, a command, a task list and a job. A hook follows each
edit. Then the changes are shown and undone.
"""

import asyncio
import os
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from sluice.core.api import UNATTENDED, Home, Runtime, SetMode
from support.editor import started
from support.server import ScriptedServer, call
from support.terminal import Terminal, sluice

ROUNDS, FILES_PER_ROUND = (5, 50), 40
END = "All rounds are over."
SOURCE = f'token = "ghp_{"a1B2c3" * 6}"\n' + "".join(f"value_{n} = compute({n})\n" for n in range(200))
SETTINGS = """model = "mock/model"
max_steps = 1000
[memory]
archivist = false
[providers.mock]
base_url = "{url}"
context_window = 1_000_000
[[hooks]]
event = "after_tool"
match = "edit_file"
command = "true"
"""


def script(rounds):
    for n in range(rounds):
        yield call("grep", pattern=f"mark_{n}\\b")
        yield call("read_file", path=f"m{n}.py")
        yield call("edit_file", path=f"m{n}.py", old="compute(7)", new="edited(7)")
        yield call("shell", command=f"sh -c 'echo {n} > out{n}.txt'")
        yield call("task_list", done=[f"Round {n}"])
        yield (
            call("shell", command=f"sleep 0.{n % 9 + 1}", background=True)
            if n % 5 == 0
            else call("glob", pattern=f"m{n}.*")
        )
    yield END


def screen():
    with Terminal("--work", "Go") as terminal:
        terminal.expect(END, 100)
        terminal.submit("/quit")
        terminal.wait()


async def api():
    async with Runtime(".", capabilities=UNATTENDED) as runtime:
        chat = runtime.new()
        chat.apply(SetMode(work=True))
        async for _ in chat.stream("Go"):
            pass


async def editor():
    async with started(read_text_file=True, write_text_file=True) as client:
        await client.agent.set_session_mode(session_id=await client.open(Path.cwd()), mode_id="work")
        await client.prompt("Go")


INTERFACES = {
    "screen": screen,
    "--plain": lambda: sluice("--plain", "--work", stdin="Go\n").check_returncode(),
    "run": lambda: sluice("run", "--work", "Go").check_returncode(),
    "API": lambda: asyncio.run(api()),
    "ACP": lambda: asyncio.run(editor()),
}


def seconds(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def measure(name, rounds):
    with tempfile.TemporaryDirectory() as home, tempfile.TemporaryDirectory() as project, ScriptedServer() as server:
        os.environ["SLUICE_HOME"] = home
        os.chdir(project)
        Home.find().settings_file.write_text(SETTINGS.format(url=server.url))
        for n in range(rounds * FILES_PER_ROUND):
            Path(f"m{n}.py").write_text(f"mark_{n} = True\n{SOURCE}")
        server.script(*script(rounds))
        task = seconds(INTERFACES[name])
        assert all(Path(f"out{n}.txt").exists() and "edited" in Path(f"m{n}.py").read_text() for n in range(rounds))
        diff = seconds(lambda: sluice("diff").check_returncode())
        undo = seconds(lambda: sluice("undo", "--yes").check_returncode())
        assert not list(Path().glob("out*"))
        size = f"{6 * rounds} calls, {rounds * FILES_PER_ROUND:,} files"
        print(f"{name:8}{size:24}{task:6.2f} s   sluice diff {diff:.2f} s   sluice undo {undo:.2f} s", flush=True)


if __name__ == "__main__":
    for name in sys.argv[1:] or INTERFACES:
        for rounds in ROUNDS:
            measure(name, rounds)
