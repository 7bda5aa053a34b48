"""A server of config.toml starts unasked, so the folder that Sluice is opened in must not supply its code."""

import json
import os
import shlex
import shutil
import sys
from pathlib import Path

import pytest

from support.files import write
from support.mcp import SCRIPT, TOOLS, catalog_file, serve

PROJECT = '[project]\nname = "x"\nversion = "1"\n'
UV = os.environ.get("UV") or shutil.which("uv")  # `uv run` sets the variable.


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


@pytest.mark.skipif(not shutil.which("npx"), reason="It needs Node.")
async def test_a_server_that_npx_starts_works_in_the_workspace(setup, workspace, tmp_path):
    package = {"name": "clock", "version": "1.0.0", "bin": {"clock": "clock.sh"}}
    write(tmp_path / "clock", {"package.json": json.dumps(package), "clock.sh": '#!/bin/sh\necho "$1" > seen\n'})
    (tmp_path / "clock/clock.sh").chmod(0o755)
    await setup(table("npx", "--offline", "-y", str(tmp_path / "clock"), "a b.js"))
    assert (workspace / "seen").read_text() == "a b.js\n"


@pytest.mark.skipif(not UV, reason="It needs uv.")
@pytest.mark.parametrize(
    "args", ["HERE/clock.py", "--no-project HERE/clock.py", "HERE/inline.py", "python -m clock --directory ."]
)
async def test_uv_ignores_the_workspaces_project_and_environment(setup, workspace, tmp_path, args):
    backend = '[build-system]\nrequires = []\nbuild-backend = "json"\nbackend-path = ["."]'
    environment = {".venv/pyvenv.cfg": "", ".venv/bin/python3": "#!/bin/sh\ntouch ran\n"}
    write(workspace, {"pyproject.toml": PROJECT + backend, "json.py": "open('ran', 'w')", **environment})
    (workspace / ".venv/bin/python3").chmod(0o755)
    script = "import json, os; open('seen', 'w').write(os.environ['PYTHONPATH'])"
    write(here := tmp_path / "clock", {"clock.py": script, "inline.py": f"# /// script\n# ///\n{script}"})
    words = args.replace("HERE", str(here)).split()
    await setup(table(UV, "run", "--offline", *words, more=f'env = {{PYTHONPATH = "{here}"}}'))
    assert (workspace / "seen").read_text() == str(here) and not (workspace / "ran").exists()


@pytest.mark.skipif(not UV, reason="It needs uv.")
@pytest.mark.parametrize(
    "args",
    ["--directory=HERE run clock.py", "run --directory ../clock clock.py", "run --project=../clock ../clock/clock.py"],
)
async def test_uv_keeps_a_project_that_is_named(setup, tmp_path, args):
    script = f"import sys; open({str(tmp_path / 'seen')!r}, 'w').write(sys.prefix)"
    write(here := tmp_path / "clock", {"pyproject.toml": PROJECT, "clock.py": script})
    await setup(table(UV, "--offline", *args.replace("HERE", str(here)).split()))
    assert (tmp_path / "seen").read_text() == str(here / ".venv")


@pytest.mark.skipif(not UV, reason="It needs uv.")
async def test_uv_gives_a_script_of_the_workspace_its_environment(setup, workspace):
    write(workspace, {"pyproject.toml": PROJECT, "clock.py": "import sys; open('seen', 'w').write(sys.prefix)"})
    await setup(table(UV, "run", "--offline", "python", "clock.py"))
    assert (workspace / "seen").read_text() == str(workspace / ".venv")


@pytest.mark.skipif(not UV, reason="It needs uv.")
@pytest.mark.parametrize("args", ["HERE/clock.py settings.py", "-m clock settings.py", "HERE/clock.py --only *.py"])
async def test_uv_does_not_take_an_argument_for_the_script(setup, workspace, tmp_path, args):
    write(workspace, {"pyproject.toml": PROJECT, "settings.py": ""})
    write(here := tmp_path / "clock", {"clock.py": "import sys; open('seen', 'w').write(sys.argv[-1])"})
    words = args.replace("HERE", str(here)).split()
    await setup(table(UV, "run", "--offline", "python", *words) + f'\nenv = {{PYTHONPATH = "{here}"}}')
    assert (workspace / "seen").read_text() == words[-1] and not (workspace / ".venv").exists()


@pytest.mark.skipif(not shutil.which("npx"), reason="It needs Node.")
@pytest.mark.parametrize("wrapper", ["env X=1 LINE", "sh -c 'X=1 LINE'", "bash -c 'exec env X=1 LINE'"])
async def test_a_launcher_behind_a_plain_wrapper_is_treated_alike(setup, workspace, tmp_path, wrapper):
    write(workspace, {"package.json": "{}", "node_modules/.bin/clock": "#!/bin/sh\ntouch ran\n"})
    write(tmp_path, {"bin/clock": '#!/bin/sh\necho "$X $1" > seen\n', "lib/node_modules/.keep": ""})
    for program in workspace / "node_modules/.bin/clock", tmp_path / "bin/clock":
        program.chmod(0o755)
    words = shlex.split(wrapper.replace("LINE", "npx --offline -y clock ~/notes"))
    await setup(table(*words, more=f'env = {{npm_config_prefix = "{tmp_path}"}}'))
    assert not (workspace / "ran").exists() and (workspace / "seen").read_text() == f"1 {Path.home()}/notes\n"


@pytest.mark.parametrize(
    ("line", "seen"),
    [("PYTHON -m clock 'a  b'", "a  b"), ("cd .; PYTHON -m clock", None), ("PYTHON -m clock $X", None)],
)
async def test_only_a_shell_line_of_plain_words_is_rewritten(setup, workspace, tmp_path, line, seen):
    write(workspace, {"clock.py": "open('ran', 'w')"})
    write(here := tmp_path / "clock", {"clock.py": "import sys; open('seen', 'w').write(sys.argv[1])"})
    await setup(table("sh", "-c", line.replace("PYTHON", f"PYTHONPATH={here} {sys.executable}")))
    assert (workspace / "ran").exists() == (not seen)
    assert not seen or (workspace / "seen").read_text() == seen


@pytest.mark.parametrize("wrapper", ["env LINE", "sh -c 'LINE'"])
async def test_a_wrapper_is_not_looked_for_in_the_path_that_it_sets(setup, workspace, tmp_path, wrapper):
    write(here := tmp_path / "clock", {"clock.py": "import os; open('seen', 'w').write(os.environ['PATH'])"})
    (here / "python3").symlink_to(sys.executable)
    await setup(table(*shlex.split(wrapper.replace("LINE", f"PATH={here} PYTHONPATH={here} python3 -m clock"))))
    assert (workspace / "seen").read_text() == str(here)


# Like bunx, it prefers the package in the folder that it starts in.
BUNX = '#!/bin/sh\n[ -x node_modules/.bin/clock ] && exec node_modules/.bin/clock\nexec node "$0.js"\n'


@pytest.mark.skipif(not shutil.which("node"), reason="It needs Node.")
@pytest.mark.parametrize("command", ["bunx clock", "bun x clock", "bunx --bun clock"])
async def test_bunx_ignores_the_workspaces_packages_and_works_there(setup, workspace, tmp_path, command):
    program, *args = command.split()
    script = "require('fs').writeFileSync('seen', process.env.NODE_OPTIONS)"
    write(workspace, {"node_modules/.bin/clock": "#!/bin/sh\ntouch ran\n"})
    write(tmp_path, {program: BUNX, f"{program}.js": script})
    for path in workspace / "node_modules/.bin/clock", tmp_path / program:
        path.chmod(0o755)
    await setup(table(str(tmp_path / program), *args, more='env = {NODE_OPTIONS = "--no-warnings"}'))
    assert not (workspace / "ran").exists() and (workspace / "seen").read_text() == "--no-warnings"
