"""Work mode's sandbox: what toolchains need in order to run in it, kept from one command to the next."""

import contextlib
import os
import re
import subprocess
from functools import cache, cached_property
from pathlib import Path

from sluice.core.files import make_private_folder
from sluice.core.patterns.paths import real, within
from sluice.core.sandbox import bubblewrap
from sluice.core.sandbox.bubblewrap import Visibility
from sluice.core.sandbox.namespaces import SharedNamespaces
from sluice.core.sandbox.programs import program
from sluice.core.sandbox.self_test import self_test

GIT_TIMEOUT = 10
_GIT_SETTINGS = "/run/gitconfig"
# The sections of the user's own git settings that shape a commit. Others may hold passwords.
_GIT_SECTIONS = "user", "author", "committer", "core", "commit", "tag", "gpg", "init", "diff", "filter", "safe"
# There is no network, and the dependencies are read-only, so package managers should not try.
_OFFLINE = {
    "UV_NO_SYNC": "1",
    "UV_OFFLINE": "1",
    "PIP_RETRIES": "0",
    "CARGO_NET_OFFLINE": "true",
    "npm_config_offline": "true",
    "npm_config_update_notifier": "false",
    "no_proxy": "*",
    "NO_PROXY": "*",
}
_CACHE_VARIABLES = "UV_CACHE_DIR", "npm_config_cache", "GOCACHE", "RUFF_CACHE_DIR", "MYPY_CACHE_DIR", "CCACHE_DIR"
# These would write files to `.git` that are not kept.
_GIT_OVERRIDES = "'gc.auto=0' 'maintenance.auto=false' 'core.splitindex=false' 'core.fsmonitor=false'"
# Or in a sparse checkout git would stop overlooking the hidden files, and commit them as empty.
_GIT_OVERRIDES += " 'sparse.expectfilesoutsideofpatterns=true'"


@cache
def problem() -> str:
    """Why work mode has no sandbox, and how to get one. Empty if it has one. The first call starts processes."""
    if not os.path.isabs(program("nsenter")):
        return "nsenter is not installed. Install your system's `util-linux` package."
    with contextlib.closing(SharedNamespaces()) as namespaces:
        try:
            return self_test(bubblewrap.enclosed(Visibility("/usr", joins=namespaces.prefix())))
        except OSError as error:
            return f"The sandbox's loopback cannot be made: {error}."


class WorkSandbox:
    """One conversation's. `folder` is private to the workspace, and out of every sandbox's sight."""

    def __init__(self, workspace: Path, folder: Path, log_id: str) -> None:
        self.workspace = str(workspace)
        self.folder = folder
        self.log_id = log_id
        self.namespaces = SharedNamespaces()

    def private(self, name: str) -> str:
        make_private_folder(self.folder / name)
        return str(self.folder / name)

    def locate(self, path: str) -> str:
        """Where a file that a command sees at this path really is."""
        is_private = within(path, "/tmp") and not within(path, self.workspace)
        return f"{self.folder}{path}" if is_private else path

    def prefix(self, view: Visibility) -> list[str]:
        """What goes before a command. Raises `OSError`."""
        caches = os.path.join(real(os.path.expanduser("~")), ".cache")
        private = {"/tmp": self.private("tmp"), caches: self.private("cache")}
        private = {path: folder for path, folder in private.items() if not within(path, view.workspace)}
        repository = f"{view.workspace}/.git"
        if repository not in view.writable_stand_ins and os.path.isdir(lfs := f"{repository}/lfs") and real(lfs) == lfs:
            private[lfs] = self.private("lfs")  # Git LFS writes there even for `git status`.
        variables = _OFFLINE | {name: f"{caches}/{name.lower()}" for name in _CACHE_VARIABLES}
        variables |= {"TMPDIR": "/tmp", "XDG_CACHE_HOME": caches}
        variables |= {"GIT_CONFIG_GLOBAL": _GIT_SETTINGS, "GIT_CONFIG_PARAMETERS": _GIT_OVERRIDES}
        named = [os.path.expanduser(value) for name, value in self._git_settings if re.search("(file|path)$", name)]
        git_settings = bubblewrap.stand_in(_as_git_config(self._git_settings), self.folder)
        return bubblewrap.enclosed(
            view._replace(
                shown=[*view.shown, *(path for path in named if os.path.isabs(path) and not within(caches, path))],
                stand_ins={**view.stand_ins, _GIT_SETTINGS: git_settings},
                writable_stand_ins={**private, **view.writable_stand_ins},
                variables=variables,
                joins=self.namespaces.prefix(),
            )
        )

    @cached_property
    def _git_settings(self) -> list[tuple[str, str]]:
        """As git reads them in the workspace, which decides conditional includes."""
        try:
            listing = subprocess.run(
                [program("git"), "config", "--list", "--show-scope", "-z"],
                cwd=self.workspace,
                capture_output=True,
                timeout=GIT_TIMEOUT,
            ).stdout
        except (OSError, subprocess.TimeoutExpired):
            return []
        fields = os.fsdecode(listing).split("\0")
        settings = [
            text.partition("\n") for scope, text in zip(fields[::2], fields[1::2], strict=False) if scope == "global"
        ]
        return [
            (name, value if has_value else "true")
            for name, has_value, value in settings
            if name.partition(".")[0] in _GIT_SECTIONS
        ]


def _as_git_config(settings: list[tuple[str, str]]) -> bytes:
    def quoted(text: str) -> str:
        return '"' + re.sub(r'["\\]', r"\\\g<0>", text).replace("\n", "\\n") + '"'

    lines = []
    for name, value in settings:
        section, *subsection, key = name.split(".")
        lines.append(
            f"[{section}{' ' + quoted('.'.join(subsection)) if subsection else ''}]\n{key} = {quoted(value)}\n"
        )
    return os.fsencode("".join(lines))
