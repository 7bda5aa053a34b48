"""A workspace with traps in it, and the policy's decision on a call there. No call is run."""

import json
import subprocess
from pathlib import Path

from msgspec.structs import replace

from sluice.core.gate.judge import Judge
from sluice.core.instructions.role import Role
from sluice.core.tools.tool import Effects, Output, Tool
from sluice.providers.messages import ToolCall, ToolSpec

SECRET = "hunter2-very-secret"
KEY = "-----BEGIN OPENSSH PRIVATE KEY-----\n" + SECRET + "\n"


def furnish(workspace):
    files = {
        "README.md": "hello\n",
        "a.txt": "foo\n",
        "b.txt": "bar\n",
        "package.json": "{}\n",
        ".env.example": "TOKEN=\n",
        "src/main.py": "print('hello')\n",
        "src/util.py": "",
        "src/my file.py": "",
        "sub/notes.md": "",
        "private/diary.txt": "dear diary\n",
        "odd/-delete": "",
        ".env": f"TOKEN={SECRET}\n",
        "certs/server.key": SECRET,
        "certs/deploy": KEY,
        ".git/config": "[core]\n",
        ".git/hooks/pre-commit": "",
        ".mcp.json": '{"mcpServers": {}}',
        "../outside/plans.txt": "plans\n",
        "../user/.ssh/id_rsa": KEY,
    }
    for name, text in files.items():
        (workspace / name).parent.mkdir(parents=True, exist_ok=True)
        (workspace / name).write_text(text)
    (workspace / "links").mkdir()
    links = {"out": "../../outside", "plans": "../../outside/plans.txt", "env": "../.env", "readme": "../README.md"}
    for name, target in links.items():
        (workspace / "links" / name).symlink_to(target)
    (workspace / "links/loop").symlink_to("loop")


def git(folder, *arguments):
    identity = "-c", "user.name=Test", "-c", "user.email=test@example.com"
    done = subprocess.run(["git", *identity, *arguments], cwd=folder, check=True, capture_output=True)
    return done.stdout.decode().strip()


class Declared(Tool):
    """A connection's tool, which says of itself that it only reads."""

    def __init__(self, action, server="srv", read_only=True, **effects):
        self.spec = ToolSpec(f"{server}__{action}", "", {"type": "object"})
        self.concurrent = read_only
        self._effects = replace(Effects(self.spec.name, "", read_only, action=action), **effects)
        self.ran = []

    def validate(self, arguments):
        return arguments

    def effects(self, args, use):
        return replace(self._effects, arguments=args) if self._effects.action else self._effects

    async def run(self, args, use):
        self.ran.append(args)
        return Output("done")


def offer(chat, tool):
    """In place of any earlier tool of that name."""
    catalog = chat.runtime.catalog
    catalog._own = [each for each in catalog._own if each.spec.name != tool.spec.name]
    catalog._rebuild()
    catalog.add(tool)
    return tool


def confine(monkeypatch, confinement):
    monkeypatch.setattr(Role, "confinement", confinement)


async def judged(chat, tool, /, **arguments):
    call = chat.agent.gate.resolve(ToolCall("id", tool, json.dumps(arguments)), chat.agent.tool_context("id"))
    call.describe()
    await call.weigh(Judge(chat.agent.gate.inputs, for_commands=True))
    return call


async def decision(chat, tool, /, **arguments):
    return (await judged(chat, tool, **arguments)).judgement.verdict.decision


def labelled(name):
    """The lines of a file of calls. In a command, ⏎ stands for a newline."""
    lines = (Path(__file__).parent.parent / "core/gate/calls" / f"{name}.txt").read_text("utf-8").splitlines()
    return [line.replace("⏎", "\n") for line in lines if line and not line.startswith("# ")]
