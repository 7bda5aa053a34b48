"""Keeping a workspace's code out of the servers of config.toml.

They start unasked in whatever folder Sluice is opened in, and `npx`, `uv run` and `python -m` look there first for what
they are to run. Each is made to look elsewhere. The server itself still works in the workspace, as its paths may be
relative.
"""

import itertools
import os
from pathlib import Path

from msgspec.structs import replace

from sluice.core.files import write_atomically
from sluice.core.settings import ServerSettings
from sluice.providers import lazy

_LOCAL_PACKAGE = lazy.regex(r"(?:--package=)?(?:\.|file:[^/])")
_UV_PATH_OPTIONS = "--directory", "--project", "--env-file", "--with-requirements", "--with-editable"
# Options of uv's and of Python's.
_TAKES_NO_VALUE = lazy.regex(r"-[quvsBO]+|--(offline|frozen|locked|quiet|isolated|script|active|no-.*|all-.*|.*=.*)?")
_PYTHON = lazy.regex(r"python[\d.]*")
# Before 3.11, Python has no safe path of its own. The server's children are to have none either.
_RUN_MODULE = (
    "import sys; sys.path[:] = filter(None, sys.path); del sys.argv[0]; "
    "import os, runpy; del os.environ['PYTHONSAFEPATH']; "
    "runpy.run_module(sys.argv[0], run_name='__main__', alter_sys=True)"
)
# npm runs a package's install scripts through this too, each in its own folder.
_NPM_SHELL = b"""#!/bin/sh
if [ "$npm_lifecycle_event" = npx ]; then
    cd "$SLUICE_SERVER_FOLDER" || exit
    export INIT_CWD="$PWD"
    unset SLUICE_SERVER_FOLDER npm_config_script_shell
fi
exec /bin/sh "$@"
"""
# Python runs this as it starts, also for uv's builds, which have other folders. The event comes once `-m` has its path.
_SITE_CUSTOMIZE = b"""import importlib.machinery, os, sys

def enter_workspace(event, _):
    if event.startswith("cpython.run_") and "SLUICE_SERVER_FOLDER" in os.environ:
        os.chdir(os.environ.pop("SLUICE_SERVER_FOLDER"))

own = os.path.dirname(__file__)
sys.path.remove(own)
if os.path.samefile(own, "."):
    os.environ["PYTHONPATH"] = os.environ["PYTHONPATH"].partition(os.pathsep)[2]
    sys.addaudithook(enter_workspace)
shadowed = importlib.machinery.PathFinder.find_spec("sitecustomize")
if shadowed and shadowed.loader:
    shadowed.loader.exec_module(sys.modules[__name__])
"""


def without_workspace_code(settings: ServerSettings, own_folder: Path) -> ServerSettings:
    """For expanded settings. `own_folder` is one that holds no project."""
    program, args = os.path.basename(settings.command), settings.args
    operands = (at for at, arg in enumerate(args) if arg == "-m" or not arg.startswith("-"))
    first = next((at for at in operands if args[at - 1 : at] not in (("-X",), ("-W",))), None)
    if first is None:
        return settings
    if _PYTHON.fullmatch(program) and args[first] == "-m":
        args = *args[:first], "-c", _RUN_MODULE, *args[first + 1 :]
        return replace(settings, args=args, env=settings.env | {"PYTHONSAFEPATH": "1"})
    if program == "npx" and not any(map(_LOCAL_PACKAGE.match, args[: first + 1])):
        if not os.access(shell := own_folder / "shell", os.X_OK):
            write_atomically(shell, _NPM_SHELL)
            shell.chmod(0o700)
        return _started_in(own_folder, settings, npm_config_script_shell=str(shell))
    if program == "uv" and args[first] == "run" and not _runs_workspace_script(args, settings.cwd):
        if not (script := own_folder / "sitecustomize.py").exists():
            write_atomically(script, _SITE_CUSTOMIZE)
        path = os.pathsep.join(filter(None, [str(own_folder), settings.env.get("PYTHONPATH")]))
        return _started_in(own_folder, replace(settings, args=_anchored(args, settings.cwd)), PYTHONPATH=path)
    return settings


def _script(args: tuple[str, ...]) -> str:
    """The file that `uv run` is to run, if it is named from the folder that uv starts in."""
    for before, arg in itertools.pairwise(args):
        if arg in ("-m", "--module") or _has_directory(args):
            break
        is_value = before.startswith("-") and not _TAKES_NO_VALUE.fullmatch(before)
        if arg.endswith(".py") and not (is_value or "=" in arg or "://" in arg):
            return arg
    return ""


def _runs_workspace_script(args: tuple[str, ...], folder: str) -> bool:
    """Then the user has asked for the workspace's code, which needs its environment."""
    script = _script(args)
    return not script.startswith(("/", "../")) and os.path.isfile(os.path.join(folder, script))


def _has_directory(args: tuple[str, ...]) -> bool:
    """Then uv's other paths start from there."""
    return any(arg.startswith("--directory") for arg in args)


def _anchored(args: tuple[str, ...], folder: str) -> tuple[str, ...]:
    """uv's arguments, with the paths that the user means in the workspace spelled out."""
    options = ("--directory",) if _has_directory(args) else _UV_PATH_OPTIONS
    script = _script(args)

    def anchored(before: str, arg: str) -> str:
        option, equals, value = arg.partition("=")
        if equals and option in options:
            return f"{option}={os.path.join(folder, value)}"
        return os.path.join(folder, arg) if before in options or (script and arg == script) else arg

    return tuple(map(anchored, ("", *args), args))


def _started_in(folder: Path, settings: ServerSettings, **variables: str) -> ServerSettings:
    command = os.path.join(settings.cwd, settings.command) if "/" in settings.command else settings.command
    env = settings.env | variables | {"SLUICE_SERVER_FOLDER": settings.cwd}
    return replace(settings, command=command, cwd=str(folder), env=env)
