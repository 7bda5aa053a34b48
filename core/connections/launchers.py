"""Keeping a workspace's code out of the servers of config.toml.

They start unasked in whatever folder Sluice is opened in, and some programs look there first for what they are to run.
"""

import os
from pathlib import Path

from msgspec.structs import replace

from sluice.core.settings import ServerSettings
from sluice.providers import lazy

_RUN_THE_PROJECT = {"bun", "bunx", "deno", "npm", "pdm", "pnpm", "pnpx", "poetry", "uv", "yarn"}
_OWN_SCRIPT = lazy.regex(r"(?![-/~@]|\w+:)\S+\.(?:py|[cm]?[jt]s)")  # By a relative path.


def without_workspace_code(settings: ServerSettings, empty_folder: Path) -> ServerSettings:
    """For expanded settings. Where it can, the server still works in the workspace."""
    program = os.path.basename(settings.command)
    if any(map(_OWN_SCRIPT.fullmatch, settings.args)):  # The user means it to run this project.
        return settings
    if program.startswith("python") and "-m" in settings.args:
        return replace(settings, env={"PYTHONSAFEPATH": "1"} | settings.env)
    if program != "npx" and program not in _RUN_THE_PROJECT:
        return settings
    empty_folder.mkdir(parents=True, exist_ok=True)
    if program == "npx":
        return replace(settings, args=(f"--prefix={empty_folder}", *settings.args))
    args = (os.path.normpath(f"{settings.cwd}/{arg}") if arg.partition("/")[0] == "." else arg for arg in settings.args)
    return replace(settings, args=tuple(args), cwd=str(empty_folder))
