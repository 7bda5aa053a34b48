"""Keeping a workspace's code out of the servers of config.toml.

They start unasked in whatever folder Sluice is opened in, and `npx` and `python -m` look there first for what they are
to run. Each is made to look elsewhere. The server itself still works in the workspace, as its paths may be relative.
"""

import os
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
        variables = {"npm_config_script_shell": str(shell), "SLUICE_SERVER_FOLDER": settings.cwd}
        command = os.path.join(settings.cwd, settings.command) if "/" in settings.command else settings.command
        return replace(settings, command=command, cwd=str(own_folder), env=settings.env | variables)
    return settings
