"""Filling in `${NAME}`, `${env:NAME}`, `${NAME:-default}` and `${file:PATH}` in a server's settings."""

import contextlib
import os
import re
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from sluice.core.connections.secrets import guard_secrets, guard_setting
from sluice.core.errors import UsageError
from sluice.core.files import read_text
from sluice.core.settings import ServerSettings
from sluice.providers import lazy

MAX_FILE_BYTES = 2**20
_VARIABLE = lazy.regex(r"\$\{(?:env:)?(file:[^}]+?|/|[A-Za-z_][\w:-]*?)(?::-([^}]*))?\}")


class Expansion(NamedTuple):
    settings: ServerSettings
    missing: list[str]  # The variables that are not set.


def expand(settings: ServerSettings, workspace: Path) -> Expansion:
    """This is where a server's secrets become known, so it also guards them."""
    variables = {
        "workspaceFolder": str(workspace),
        "workspaceFolderBasename": workspace.name,
        "userHome": str(Path.home()),
        "pathSeparator": os.sep,
        "/": os.sep,
        **os.environ,
    }
    missing: list[str] = []

    def value_of(match: re.Match[str]) -> str:
        name, default = match.groups()
        if name.startswith("file:"):
            with contextlib.suppress(UsageError):  # It is then reported as missing.
                file = workspace / os.path.expanduser(name.removeprefix("file:"))
                variables[name] = read_text(file, MAX_FILE_BYTES).strip()
        if default is None and name not in variables:
            missing.append(name)
        value = variables.get(name) or default or ""
        guard_setting(name, value)
        return value

    def fill(text: str) -> str:
        return _VARIABLE.sub(value_of, text)

    def path(text: str) -> str:
        return os.path.expanduser(fill(text))

    guard_setting("client_secret", secret := fill(settings.oauth.client_secret))
    filled = replace(
        settings,
        command=path(settings.command),
        args=tuple(map(path, settings.args)),
        env={name: fill(value) for name, value in settings.env.items()},
        cwd=str(workspace / path(settings.cwd)),
        url=fill(settings.url).strip(),
        headers={name.strip(): fill(value).strip() for name, value in settings.headers.items()},
        oauth=replace(settings.oauth, client_id=fill(settings.oauth.client_id), client_secret=secret),
    )
    guard_secrets(filled)
    return Expansion(filled, list(dict.fromkeys(missing)))
