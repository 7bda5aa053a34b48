"""Keeping the filter informed of the values in secret variables, and in the credential files around a workspace."""

import contextlib
import itertools
import os
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from sluice.core.config import Config
from sluice.core.patterns.paths import is_credential, may_be_protected, small_text
from sluice.core.secrets.filter import SecretFilter
from sluice.core.secrets.sources import in_credential_file, in_variables
from sluice.core.stamps import settled_stamp, stamp_of

MAX_ENTRIES = 3000  # Of the workspace, nearest the top.
MAX_VALUES = 100  # Of one file. Each costs a pass over every result.
FRESH_SECONDS = 5
_NOT_ENTERED = frozenset((".git", "node_modules", ".venv", "venv", "site-packages", "__pycache__", "target"))
_IN_HOME = """
.aws/credentials .netrc .npmrc .pypirc .pgpass .my.cnf .git-credentials .vault-token .docker/config.json .kube/config
.config/gh/hosts.yml .cache/huggingface/token .cargo/credentials.toml .env
"""


def _is_there(path: str) -> bool:
    return os.access(path, os.F_OK)  # For a missing file, this is quicker than `os.path.exists`.


class _Listing(NamedTuple):
    stamp: int
    size: int
    folders: list[str]
    suspects: list[str]


def _listing(folder: str, is_suspect: Callable[[str], bool]) -> _Listing:
    stamp = settled_stamp(os.stat(folder), time.time_ns())
    with os.scandir(folder) as listed:
        entries = list(itertools.islice(listed, MAX_ENTRIES))
    in_suspect, folders, suspects = is_suspect(os.path.basename(folder)), [], []
    for entry in entries:
        if entry.is_dir(follow_symlinks=False):
            folders += [] if entry.name in _NOT_ENTERED else [entry.path]
        elif in_suspect or is_suspect(entry.name):
            suspects.append(entry.path)
    return _Listing(stamp, len(entries), folders, suspects)


class KnownSecrets:
    def __init__(self, secrets: SecretFilter, workspace: Path, config: Config) -> None:
        self._secrets = secrets
        self.workspace = workspace
        self._config = config
        self._versions: dict[str, tuple[int, int]] = {}  # Of the files that have been read.
        self._variables: dict[str, str] = {}
        self._fresh_until = 0.0
        self._listings: dict[tuple[str, object], _Listing] = {}  # By the folder and the test of names.

    @property
    def is_stale(self) -> bool:
        return time.monotonic() >= self._fresh_until

    def learn_once(self) -> None:
        if not self._fresh_until:
            self.refresh()

    def refresh(self) -> None:
        if (variables := dict(os.environ)) != self._variables:
            self._secrets.learn(in_variables(variables))
            self._variables = variables
        home = os.path.expanduser("~")
        self.read(filter(_is_there, (f"{home}/{name}" for name in _IN_HOME.split())))
        self.read(self._suspects())
        self._fresh_until = time.monotonic() + FRESH_SECONDS

    def read(self, paths: Iterable[str]) -> None:
        """Learn the values of those of these files that hold credentials."""
        for path in paths:
            with contextlib.suppress(OSError):
                status = os.stat(path)
                if self._versions.get(path) != (version := (status.st_mtime_ns, status.st_size)):
                    if is_credential(path, self._config.settings.policy.credentials):
                        self._secrets.learn(sorted(in_credential_file(small_text(path) or ""))[:MAX_VALUES])
                    self._versions[path] = version

    def _suspects(self) -> Iterator[str]:
        is_suspect = may_be_protected(self._config.settings.policy.credentials)
        known = {} if self.is_stale else self._listings  # Not every file system keeps its folders' times.
        self._listings = {}
        folders, left = deque([str(self.workspace)]), MAX_ENTRIES
        while folders and left > 0:
            with contextlib.suppress(OSError):
                listing = known.get(key := (folder := folders.popleft(), is_suspect))
                if not listing or listing.stamp != stamp_of(os.stat(folder)):
                    listing = _listing(folder, is_suspect)
                self._listings[key] = listing
                folders += listing.folders
                left -= listing.size
                yield from listing.suspects
