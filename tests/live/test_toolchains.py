"""Real toolchains in work mode's sandbox. Each project is installed first, as its user would have done."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support.calls import approve_everything, caller
from support.files import write

pytestmark = pytest.mark.live
REAL_HOME = Path.home()  # Read before the tests get one of their own.


@pytest.fixture
def passes(user, server, monkeypatch):
    monkeypatch.setenv("HOME", str(REAL_HOME))  # Toolchains and the installers' settings are there.
    monkeypatch.delenv("VIRTUAL_ENV", raising=False)
    user.chat.update(work=True, auto_accept=True)
    cards, run = approve_everything(user), caller(user, server)

    async def passes(command, expected):
        result = await run("shell", command=command)
        assert not cards and not result.is_error and expected in result.text and "sandbox" not in result.text, (
            result.text
        )

    return passes


def install(*command):
    subprocess.run(command, check=True, capture_output=True)


async def test_python(passes, workspace, chat, monkeypatch):
    project = '[project]\nname = "a"\nversion = "1"\ndependencies = ["pytest", "ruff", "mypy", "uv"]'
    write(workspace, {"pyproject.toml": project, "test_a.py": "def test_a( tmp_path ): (tmp_path / 'a').touch()"})
    install(os.environ.get("UV") or shutil.which("uv"), "sync", "--python", sys.executable)
    await passes("source .venv/bin/activate && pytest -q", "1 passed")
    await passes(".venv/bin/uv run pytest -q", "1 passed")
    await passes(".venv/bin/ruff format . && .venv/bin/ruff check", "1 file reformatted")
    await passes(".venv/bin/uv run mypy .", "Success")
    assert chat.changes.paths() == ["test_a.py"]


async def test_node(passes, workspace, chat):
    package = '{"type": "module", "scripts": {"test": "vitest run", "dev": "vite --port 5173"}}'
    test = "import {test} from 'vitest'; test('a', () => {})"
    write(
        workspace,
        {"package.json": package, "a.test.js": test, "vite.config.js": "export default {}", "index.html": "hi"},
    )
    install("npm", "install", "vitest@3", "vite@6")
    await passes("npm test", "1 passed")
    await passes("npm run dev >/tmp/dev.log 2>&1 &", "")
    await passes("curl -s --retry 20 --retry-delay 1 --retry-all-errors http://localhost:5173/", "@vite/client")
    assert chat.changes.paths() == []


async def test_make(passes, workspace):
    write(workspace, {"Makefile": "test: a\n\t./a", "a.c": '#include <stdio.h>\nint main() { puts("built"); }'})
    await passes("make test", "built")


@pytest.mark.skipif(not shutil.which("cargo"), reason="cargo is not installed")
async def test_cargo(passes, workspace, chat):
    package = '[package]\nname = "a"\nversion = "0.1.0"\nedition = "2021"'
    write(workspace, {"Cargo.toml": package, "src/lib.rs": "#[test]\nfn a() {}"})
    install("cargo", "generate-lockfile")
    await passes("cargo test", "1 passed")
    assert chat.changes.paths() == []
