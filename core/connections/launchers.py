"""Keeping a workspace's code out of the servers of config.toml.

They start unasked in whatever folder Sluice is opened in, and `npx`, `uv run` and `python -m` look there first for what
they are to run. Each is made to look elsewhere. The server itself still works in the workspace, as its paths may be
relative.
"""

import os
from collections.abc import Callable, Sequence
from pathlib import Path

from msgspec.structs import replace

from sluice.core.files import write_atomically
from sluice.core.settings import ServerSettings
from sluice.providers import lazy

_LOCAL_PACKAGE = lazy.regex(r"(?:--package=)?(?:\.|file:[^/])")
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
_EMPTY_PROJECT = b'[project]\nname = "sluice-server"\nversion = "0"\nrequires-python = ">=3"\n'
# With the first two, uv runs the workspace's .venv all the same. The others need a lock file.
_UV_DROPPED = "--no-project", "--isolated", "--frozen", "--locked"
_UV_FOLDERS = "--project", "--directory"
_UV_TAKES_VALUE = lazy.regex(r"-[pwif]|--(?:with[\w-]*|python|env-file|(?:\w+-)?index(?:-url)?|find-links|extra|group)")


def _operand(args: Sequence[str], takes_value: Callable[[str], object]) -> int:
    """The place of the first argument that is neither an option nor an option's value."""
    places = (at for at, arg in enumerate(args) if arg == "-m" or not arg.startswith("-"))
    return next((at for at in places if not (at and takes_value(args[at - 1]))), len(args))


def _in_empty_project(args: tuple[str, ...], folder: Path) -> tuple[str, ...]:
    """For the arguments after `uv run`, unless they name a project."""
    own = args[: _operand(args, _UV_TAKES_VALUE.fullmatch)]
    if any(arg.startswith(_UV_FOLDERS) for arg in own):
        return args
    if not (project := folder / "pyproject.toml").exists():
        write_atomically(project, _EMPTY_PROJECT)
    return "--project", str(folder), *(arg for arg in own if arg not in _UV_DROPPED), *args[len(own) :]


def without_workspace_code(settings: ServerSettings, own_folder: Path) -> ServerSettings:
    """For expanded settings. `own_folder` is one that holds no project."""
    program, args = os.path.basename(settings.command), settings.args
    if (first := _operand(args, ("-X", "-W").__contains__)) == len(args):
        return settings
    if program == "uv" and args[first] == "run" and not any(arg.startswith(_UV_FOLDERS) for arg in args[:first]):
        return replace(settings, args=(*args[: first + 1], *_in_empty_project(args[first + 1 :], own_folder)))
    if _PYTHON.fullmatch(program) and args[first] == "-m":
        args = *args[:first], "-c", _RUN_MODULE, *args[first + 1 :]
        return replace(settings, args=args, env=settings.env | {"PYTHONSAFEPATH": "1"})
    if program == "npx" and not any(map(_LOCAL_PACKAGE.match, args[: first + 1])):
        if not os.access(shell := own_folder / "shell", os.X_OK):
            write_atomically(shell, _NPM_SHELL)
            shell.chmod(0o700)
        variables = {"npm_config_script_shell": str(shell), "SLUICE_SERVER_FOLDER": settings.cwd}
        command = os.path.join(settings.cwd, settings.command) if "/" in settings.command else settings.command
        return replace(settings, command=command, cwd=str(own_folder), env=settings.env | variables)
    return settings
