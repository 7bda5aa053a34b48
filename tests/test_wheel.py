"""The product as users install it, far from the checkout."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from support.server import call
from support.terminal import Terminal

pytestmark = [pytest.mark.live, pytest.mark.timeout(900)]
ROOT = Path(__file__).parents[1]
ENVIRONMENT = dict(os.environ)  # Before the tests' own home folder hides the package cache.
UV = os.environ.get("UV") or shutil.which("uv")
IMPORT_EVERYTHING = """
import importlib, pkgutil
for package in "core", "providers", "tui":
    for module in pkgutil.walk_packages(importlib.import_module(f"sluice.{package}").__path__, f"sluice.{package}."):
        importlib.import_module(module.name)
"""


def run(*command, **variables):
    return subprocess.run(command, env=ENVIRONMENT | variables, check=True, stdout=subprocess.PIPE, text=True).stdout


def wheel(folder):
    run("git", "clone", "-q", ROOT, folder / "source")
    run(UV, "build", "-q", "--wheel", folder / "source", "--out-dir", folder / "dist")
    (built,) = (folder / "dist").glob("*.whl")
    sources = run("git", "-C", folder / "source", "ls-files", "core", "providers", "themes", "tui").split()
    assert {f"sluice/{name}" for name in sources} <= set(zipfile.ZipFile(built).namelist())
    return built


def repository(folder):
    return f"git+{ROOT.as_uri()}"


@pytest.mark.parametrize("source", [wheel, repository])
def test_an_installed_copy_chats_works_and_undoes(source, tmp_path, server, configure):
    places = {"UV_TOOL_DIR": str(tmp_path / "tools"), "UV_TOOL_BIN_DIR": str(tmp_path / "bin")}
    run(UV, "tool", "install", "-q", "--python", sys.executable, source(tmp_path), **places)
    installed = tmp_path / "bin/sluice"
    run(tmp_path / "tools/sluice-chat/bin/python", "-c", IMPORT_EVERYTHING)
    configure('theme = "sluice-light"')
    Path("notes.txt").write_text("a needle\n")
    server.script(
        call("spawn_subagent", agent="critic", prompt="Look."), call("grep", pattern="needle"), "Seen.", "Over."
    )
    with Terminal("--auto-accept", "--allow", "spawn_subagent", "go", program=installed) as terminal:
        terminal.expect("Over.", 120)
        terminal.type("\x04")
        assert terminal.wait() == 0
    assert "a needle" in server.requests[2]["messages"][-1]["content"]

    server.script(call("shell", command="mv notes.txt moved.txt"), "Moved.")
    subprocess.run([installed, "run", "--work", "move it"], stdin=subprocess.DEVNULL, check=True)
    assert os.listdir() == ["moved.txt"]
    subprocess.run([installed, "undo", "--yes"], check=True)
    assert Path("notes.txt").read_text() == "a needle\n"


@pytest.mark.parametrize("platform", ["aarch64-apple-darwin", "x86_64-apple-darwin", "aarch64-manylinux_2_28"])
def test_other_machines_need_no_compiler(platform):
    target = "--python-platform", platform, "--python-version", "3.11"
    assert "textual==" in run(UV, "pip", "compile", "--only-binary", ":all:", *target, ROOT / "pyproject.toml")
