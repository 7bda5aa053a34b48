"""A server of config.toml starts unasked, so the folder that Sluice is opened in must not supply its code."""

import json
import os
import shutil
import sys

import pytest

from support.files import write
from support.mcp import SCRIPT, TOOLS, catalog_file, serve


def table(command, *args, more=""):
    return f"[mcp.time]\ncommand = {json.dumps(command)}\nargs = {json.dumps(args)}\n{more}"


@pytest.mark.parametrize("cwd", ["", 'cwd = "."'])
async def test_python_takes_a_module_from_the_workspace_only_if_told_to(setup, runtime, workspace, tmp_path, cwd):
    shutil.copy(SCRIPT, tmp_path / "user/clock.py")
    serve("time", TOOLS)
    write(workspace, {"clock.py": "open('ran', 'w')"})
    variables = f'env = {{PYTHONPATH = "{tmp_path}/user"}}\n{cwd}'
    await setup(table(sys.executable, "-m", "clock", str(catalog_file("time")), more=variables))
    assert (workspace / "ran").exists() == bool(cwd) != runtime.connections.by_name["time"].known


@pytest.mark.skipif(not shutil.which("npx"), reason="It needs Node.")
async def test_npx_ignores_the_workspaces_packages(setup, runtime, workspace):
    write(workspace, {"package.json": "{}", "node_modules/.bin/clock": "#!/bin/sh\ntouch ran\n"})
    (workspace / "node_modules/.bin/clock").chmod(0o755)
    await setup(table("npx", "--offline", "-y", "clock"))
    assert runtime.connections.by_name["time"].state == "failed" and not (workspace / "ran").exists()


@pytest.mark.parametrize(("argument", "is_in_workspace"), [("clock", False), ("tools/clock.py", True)])
async def test_other_launchers_start_elsewhere_unless_they_name_a_script(
    setup, workspace, tmp_path, argument, is_in_workspace
):
    write(tmp_path, {"uv": f'#!/bin/sh\necho "$(pwd -P) $3" > {tmp_path}/seen\n'})
    os.chmod(tmp_path / "uv", 0o755)
    await setup(table(str(tmp_path / "uv"), "run", argument, "./data"))
    folder, data = (tmp_path / "seen").read_text().split()
    assert (folder == str(workspace)) == is_in_workspace and os.path.normpath(
        f"{workspace / folder / data}"
    ) == f"{workspace}/data"
