"""`sluice acp`, driven by the real acpx client from npm."""

import json
import os
import subprocess

import pytest

from support import engines
from support.server import call
from support.terminal import SLUICE

pytestmark = pytest.mark.live
ACPX = "acpx@0.19.1"


@pytest.fixture(scope="session")
def acpx():
    """Installed before any test changes HOME. It needs a newer Node.js than many systems have."""
    node = engines.program("nodejs", "node", "nodejs >=22.13")
    path = f"{node.parent}{os.pathsep}{os.environ['PATH']}"

    def install(folder):
        subprocess.run(
            ["npm", "install", "--no-audit", "--prefix", folder, ACPX], env=os.environ | {"PATH": path}, check=True
        )

    return node, engines.once(ACPX, install) / "node_modules/.bin/acpx"


@pytest.mark.parametrize(("flag", "expected"), [("--approve-all", "Buy pears.\n"), ("--deny-all", "Buy plums.\n")])
def test_an_edit_is_made_only_if_the_client_approves(acpx, configure, server, workspace, flag, expected):
    (note := workspace / "note.txt").write_text("Buy plums.\n")
    server.script(call("edit_file", path="note.txt", old="plums", new="pears"), "That is all.")
    command = [*acpx, "--agent", f"{SLUICE} acp", flag, "--format", "json", "exec", "Make it pears."]
    done = subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL, timeout=100)
    assert note.read_text() == expected, done.stdout + done.stderr
    messages = list(map(json.loads, done.stdout.splitlines()))
    [asked] = [each["params"] for each in messages if each.get("method") == "session/request_permission"]
    assert asked["toolCall"]["content"][0]["newText"] == "Buy pears.\n"
    assert messages[-1]["result"]["stopReason"] == "end_turn"
