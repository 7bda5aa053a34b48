"""Keeping a workspace's code out of the servers of config.toml.

They start unasked in whatever folder Sluice is opened in, and `npx`, `bunx`, `uv run` and `python -m` look there first
for what they are to run. Each is made to look elsewhere. The server itself still works in the workspace, as its paths
may be relative.
"""

import itertools
import json
import os
import shlex
from collections.abc import Callable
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
_ASSIGNMENT = lazy.regex(r"[A-Za-z_]\w*=")
# A shell's line that means the same in any folder: words and quotes, with no expansion but a leading `~`.
_PLAIN_LINE = lazy.regex(r"""(?:[\w@%+=:,./ -]|(?<![^ ])~|'[^'~]*'|"[^"$`\\~]*")*+""")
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
# Node and Bun run this as they start, also for install scripts, which have other folders.
_ENTER_WORKSPACE_JS = rb"""const { env } = process;
if (env.SLUICE_SERVER_FOLDER && process.cwd() === __dirname) {
    process.chdir(env.SLUICE_SERVER_FOLDER);
    env.PWD = env.SLUICE_SERVER_FOLDER;
    env.NODE_OPTIONS = env.NODE_OPTIONS.replace(/^--require "(\\.|[^"])*" ?/, "");
    delete env.SLUICE_SERVER_FOLDER;
}
"""


def without_workspace_code(settings: ServerSettings, own_folder: Path) -> ServerSettings:
    """For expanded settings. `own_folder` is one that holds no project."""
    program, args = os.path.basename(settings.command), settings.args
    if program == "env":
        return _behind_wrapper(settings, ("env", *args), own_folder, lambda words: words[1:])
    is_shell_line = program in ("sh", "bash", "dash", "zsh") and args[:-1] in (("-c",), ("-lc",))
    if is_shell_line and _PLAIN_LINE.fullmatch(args[1]):
        line = tuple(map(os.path.expanduser, shlex.split(args[1])))
        return _behind_wrapper(settings, line, own_folder, lambda words: (args[0], shlex.join(words)))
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
    package = first if program == "bunx" else next(operands, None) if (program, args[first]) == ("bun", "x") else None
    if package is not None and not any(map(_LOCAL_PACKAGE.match, args[: package + 1])):
        if not (script := own_folder / "enter.cjs").exists():
            write_atomically(own_folder / "bunfig.toml", b'preload = ["./enter.cjs"]\n')
            write_atomically(script, _ENTER_WORKSPACE_JS)
        options = f"--require {json.dumps(str(script), ensure_ascii=False)} {settings.env.get('NODE_OPTIONS', '')}"
        return _started_in(own_folder, settings, NODE_OPTIONS=options)
    if program == "uv" and args[first] == "run" and not _runs_workspace_script(args, settings.cwd):
        if not (script := own_folder / "sitecustomize.py").exists():
            write_atomically(script, _SITE_CUSTOMIZE)
        path = os.pathsep.join(filter(None, [str(own_folder), settings.env.get("PYTHONPATH")]))
        return _started_in(own_folder, replace(settings, args=_anchored(args, settings.cwd)), PYTHONPATH=path)
    return settings


def _behind_wrapper(
    settings: ServerSettings,
    words: tuple[str, ...],
    own_folder: Path,
    as_args: Callable[[tuple[str, ...]], tuple[str, ...]],
) -> ServerSettings:
    """For the command in `words`, after any variables. `as_args` turns such words into the wrapper's arguments."""
    before = tuple(itertools.takewhile(lambda word: word in ("exec", "env") or _ASSIGNMENT.match(word), words))
    if before == words:
        return settings
    variables = dict(word.split("=", 1) for word in before if "=" in word)
    inner = replace(settings, command=words[len(before)], args=words[len(before) + 1 :], env=settings.env | variables)
    if (changed := without_workspace_code(inner, own_folder)) is inner:
        return settings
    assignments = (f"{name}={changed.env[name]}" for name in variables)
    start = ("env", *assignments) if variables or words[0] == "env" else ()
    args = as_args((*start, changed.command, *changed.args))
    # The wrapper itself goes without its variables, or it would be looked for in the PATH that it sets.
    env = settings.env | {name: value for name, value in changed.env.items() if name not in variables}
    return replace(changed, command=_anchored_command(settings), args=args, env=env)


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


def _anchored_command(settings: ServerSettings) -> str:
    return os.path.join(settings.cwd, settings.command) if "/" in settings.command else settings.command


def _started_in(folder: Path, settings: ServerSettings, **variables: str) -> ServerSettings:
    env = settings.env | variables | {"SLUICE_SERVER_FOLDER": settings.cwd}
    return replace(settings, command=_anchored_command(settings), cwd=str(folder), env=env)
