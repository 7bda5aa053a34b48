"""The reference servers, from npm and PyPI."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from sluice.core.protocol import CallOutput
from support.calls import approve_everything, caller, finished
from support.mcp import listening
from support.server import call
from support.terminal import sluice

pytestmark = pytest.mark.live
NODE_SERVERS = "@modelcontextprotocol/server-filesystem@2026.8.31", "@modelcontextprotocol/server-everything@2026.8.31"
GIT_SERVER = "mcp-server-git==2026.10.19", "GitPython<3.2"  # GitPython 3.3 refuses any git before 2.52.


@pytest.fixture(scope="session")
def programs():
    """Installed before any test changes HOME, which holds the package managers' settings."""
    folder = Path(os.environ["SLUICE_TEST_CACHE"], "mcp")
    stamp, wanted = folder / "installed", " ".join([*NODE_SERVERS, *GIT_SERVER])
    if not stamp.exists() or stamp.read_text() != wanted:
        assert shutil.which("npm"), "these tests need Node.js and npm"
        folder.mkdir(parents=True, exist_ok=True)
        subprocess.run(["npm", "install", "--no-audit", "--no-fund", "--prefix", folder, *NODE_SERVERS], check=True)
        subprocess.run([sys.executable, "-m", "venv", "--clear", folder / "python"], check=True)
        subprocess.run([folder / "python/bin/pip", "install", "--quiet", *GIT_SERVER], check=True)
        stamp.write_text(wanted)
    node = {name: str(folder / f"node_modules/.bin/mcp-server-{name}") for name in ("filesystem", "everything")}
    return node | {"git": str(folder / "python/bin/mcp-server-git")}


def test_filesystem_and_git_through_the_command_line(programs, configure, server, workspace):
    subprocess.run(["git", "init", "--quiet"], check=True)
    (workspace / "note.txt").write_text("Buy plums.")
    assert sluice("mcp", "add", "files", "--", programs["filesystem"], workspace).returncode == 0
    assert (
        sluice("mcp", "import", stdin=json.dumps({"mcpServers": {"git": {"command": programs["git"]}}})).returncode == 0
    )
    server.script(
        call("tool_call", name="files.read_text_file", arguments={"path": str(workspace / "note.txt")}),
        call("git_status", repo_path=str(workspace)),
        call("files__write_file", path=str(workspace / "new.txt"), content="x"),
    )
    done = sluice("run", "--json", "--auto-accept", "go")
    read, status, write = (
        event for event in map(json.loads, done.stdout.splitlines()) if event["type"] == "tool_result"
    )
    assert (read["text"], "note.txt" in status["text"], write["is_error"]) == ("Buy plums.", True, True)
    assert (done.returncode, (workspace / "new.txt").exists()) == (3, False)


@pytest.fixture(params=["stdio", "streamableHttp", "sse"])
def everything(request, programs):
    if request.param == "stdio":
        yield f"command = {json.dumps(programs['everything'])}"
        return
    with listening([programs["everything"], request.param], PORT="{port}") as origin:
        yield f'url = "{origin}/{"sse" if request.param == "sse" else "mcp"}"'


async def test_everything(everything, configure, runtime, chat, user, server):
    configure(f'[policy]\nallow = ["all__*"]\n[mcp.all]\n{everything}')
    runtime.config.reload()
    run, progress = caller(user, server), []
    chat.subscribe(lambda event: isinstance(event, CallOutput) and progress.append(event.text))
    assert "5" in (await run("get-sum", a=2, b=3)).text
    assert (await run("get-tiny-image")).images[0].media_type == "image/png"
    assert "temperature" in (await run("get-structured-content", location="Chicago")).text
    assert (await run("trigger-long-running-operation", duration=0.3, steps=3)).outcome == "ok"
    assert progress[0] == "1 of 3\n"
    assert runtime.catalog.tools["all__get-env"].scope == "write"

    server.script(call("trigger-elicitation-request"))
    await user.enter("go")
    await user.press("n")
    assert "declined" in (await finished(chat)).text

    sync = runtime.connections.by_name["all"].sync
    await sync.start()
    assert (await sync.watch(lambda *_: None)).state == "finished"
    approve_everything(user)
    assert "all," in (await run("memory_search", query="architecture")).text
