"""Makes the newest format's files in tests/fixtures with the real program: `cd tests && python -m support.fixture`.

Run it only while that format is unreleased. It works in one fixed folder, whose path the files hold.
"""

import asyncio
import contextlib
import json
import os
import shutil
import sqlite3
import subprocess
from pathlib import Path

from sluice.core.commands.review import Review
from sluice.core.engine.runtime import Runtime
from sluice.core.home import Home
from sluice.core.store.migrations import MIGRATIONS
from support import mcp
from support.files import write
from support.formats import picture
from support.policy import git
from support.server import Fail, Say, ScriptedServer, call
from support.terminal import SLUICE, sluice
from support.user import ScriptedUser, until
from support.window import SUMMARY, is_summary, prose

FIXTURES = Path(__file__).parents[1] / "fixtures"
WORKSPACE = Path("/tmp/example/project")
BEFORE_LAST_TURN = {"a.txt": "ONE\ntwo\n", "notes.txt": "herons\n"}
AFTER_LAST_TURN = {"a.txt": "ONE\nTWO\n", "moved.txt": "herons\n"}
SKILL = "---\nname: tidy\ndescription: Tidy a file.\n---\nSort its lines.\n"
USAGE = {"prompt_tokens": 1500, "completion_tokens": 9, "cached_tokens": 100, "cost": 0.001}
SETTINGS = """model = "mock/model"
[providers.mock]
base_url = "{url}"
context_window = 8192
local = false
[models."mock/tiny"]
profile = "small"
[memory]
archivist = false
[tools]
disclosure = "bridged"
"""


async def use_tools(user, server):
    reads = [("read_file", {"path": name}) for name in ("a.txt", "heron.png", "long.txt")]
    server.script(
        Say("Looking.", reads, reasoning="Files first.", usage=USAGE, pause=0.01, piece=2, signature="c2lnbmVk"),
        call("tool_describe", name="shop__get_widget_0"),
        call("tool_call", name="shop__get_widget_0", arguments={"id": 1}),
        call("task_list", done=["look"], active=["edit"]),
        call("memory_search", query="birds"),
        call("spawn_subagent", agent="critic", prompt="Look."),
    )
    await user.say("Count the herons in @heron.png and @notes.txt")
    await user.say("/tidy")
    server.script(call("read_file", path=".env"), "Read.", call("shell", command="touch wrong"))
    await user.enter("Read the settings.")
    await user.press("y")
    await user.chat.wait()
    await user.enter("Run something.")
    await user.press("e", r"seq 2000; printf '\033[32mgreen\033[0m\n'; f=.e; echo PORT=22 > ${f}nv")
    await user.press("y")
    await user.chat.wait()
    await user.say(r"!printf '\033[31mred\033[0m\n'")
    await user.enter("!sleep 60")
    await until(lambda: user.chat.jobs.has_foreground)
    await user.say("/background")
    await user.chat.jobs.get(1).stop()
    await user.say("/compact")
    varied = "".join(prose(100, f"river {number}") for number in range(12))  # Mere repetition would be stopped.
    server.script(*[Say(varied, [("list_dir", {"path": f"{'./' * number}."})]) for number in range(5)])
    await user.say("Go on until the window is full.")
    server.script(Fail(400, "The service says no."))
    await user.say("Fail.")


async def change_files(user, server):
    await user.say("/work on")
    server.script(call("edit_file", path="a.txt", old="one", new="ONE"), call("write_file", path="b.txt", content="b"))
    await user.say("Edit.")
    await user.say("/undo", True)
    await user.say("/redo", True)
    await (review := Review(user.chat)).load()
    await review.revert(next(file for file in review.files if file.path == "b.txt"))
    server.script(call("shell", command="touch c.txt"))
    await user.say("Make a file.")
    await user.say("/undo conversation", True)
    git(WORKSPACE, "init", "-q")
    server.script(call("shell", command="git add c.txt"))
    await user.say("Stage it.")


async def killed(server, *replies):
    server.script(*replies)
    with subprocess.Popen([SLUICE, "run", "-c", "Be cut short."], stdin=subprocess.DEVNULL) as running:
        await until(lambda: not server.replies)
        await asyncio.sleep(3)
        running.kill()


@contextlib.asynccontextmanager
async def resumed():
    async with Runtime(WORKSPACE, Home.find(), allow=("spawn_subagent",)) as runtime:
        await runtime.connections.start()
        yield ScriptedUser(runtime.latest() if runtime.store.headers() else runtime.new())


async def converse(server):
    async with resumed() as user:
        await user.say("/auto on")
        await user.say("/trust", True)
        await use_tools(user, server)
        await change_files(user, server)
    await killed(server, call("shell", command="touch d.txt; sleep 60"))
    schema = WORKSPACE.with_name("schema.json")
    schema.write_text('{"type": "integer"}')
    server.script("3")
    sluice("run", "-c", "--schema", schema, "How many?", check=True)
    await killed(server, Say("Half a reply", hang=True))
    async with resumed() as user:
        main = user.chat
        server.script(call("shell", command="sed -i s/two/TWO/ a.txt; mv notes.txt moved.txt"))
        await user.say("Change two files.")
        main.update(draft="Not sent yet")
        await user.say("/fork")
        user.chat.update(agent="planner")
        for text in "/model mock/tiny", "/system Be brief.", "/effort low", "/max-cost 5", "Hello.", "/tools off":
            await user.say(text)
        await user.say("/plan on")
    return main.id


def save(database, name):
    (copy := FIXTURES / name).unlink(missing_ok=True)
    with contextlib.closing(sqlite3.connect(database)) as db:
        db.execute("VACUUM INTO ?", (str(copy),))


def main():
    root, name = WORKSPACE.parent, f"format-{len(MIGRATIONS)}"
    os.umask(0o022)
    root.mkdir()
    os.environ.update(HOME=str(root / "user"), SLUICE_HOME=str(root / "sluice"))
    os.environ.update(PYTHON_KEYRING_BACKEND="keyring.backends.fail.Keyring")
    try:
        with ScriptedServer() as server:
            server.respond = lambda request: SUMMARY if is_summary(request) else "Done."
            server.is_aside = is_summary
            settings = SETTINGS.format(url=server.url) + mcp.connect("shop", mcp.many(2))
            write(root, {"sluice/config.toml": settings, "user/.agents/skills/tidy/SKILL.md": SKILL})
            write(WORKSPACE, BEFORE_LAST_TURN | {"a.txt": "one\ntwo\n", ".env": "PORT=1\n", "long.txt": prose(3000)})
            (WORKSPACE / "heron.png").write_bytes(picture())
            os.chdir(WORKSPACE)
            exported = sluice("export", asyncio.run(converse(server)), "--format", "json", check=True).stdout
        assert json.loads(exported)["sluice"] == len(MIGRATIONS)
        (FIXTURES / f"{name}.json").write_text(exported)
        save(Home.find().data / "sluice.db", f"{name}.db")
        save(Home.find().of_workspace(WORKSPACE) / "snapshots.db", f"{name}-snapshots.db")
    finally:
        shutil.rmtree(root)


if __name__ == "__main__":
    main()
