"""The file system around a call: where its paths lead, and what lies below them."""

import functools
import os
import re
from collections import deque
from collections.abc import Callable, Sequence
from itertools import accumulate
from pathlib import Path

from sluice.core.gate.parts import Access, History, Reach, ResolvedAccess
from sluice.core.gate.path_rules import PathRule
from sluice.core.gate.repositories import holds_keys
from sluice.core.gate.tracked import tracked_files
from sluice.core.home import Home
from sluice.core.patterns.paths import (
    MCP_FILE,
    built_in,
    holds_private_key,
    is_credential_name,
    is_export,
    may_be_protected,
    real,
    within,
)
from sluice.core.patterns.wildcards import folded
from sluice.core.process.git import GitFailed
from sluice.core.settings import PolicySettings
from sluice.providers import lazy

CREDENTIALS = "credentials"
OWN = "Sluice's own files"
EXPORT = "an exported conversation"
CONFIGURATION = "configuration that starts programs"
GIT_OBJECTS = "git's copies of files, which may be credentials"
TOO_LARGE = "too many files to check for credentials"
COMMITTED = "credentials committed to git"
UNKNOWN_HISTORY = "a git history that could not be checked for credentials"
SURVEY_ENTRIES = 1_000_000  # The most that are checked below a folder that a command goes through.
GLANCE_ENTRIES = 3000  # The most where a check is only a precaution.
PATH_CHARS = 4096
# Opening every file would be slow, so a search only opens those that keys are saved as, and none of a dependency.
_MAY_HOLD_KEY = lazy.regex(r"[^.]+(\.(json|txt|asc|bak|old|priv))?")
_OBJECTS_FOLDER = lazy.regex(r"/\.git/(?:.*/)?objects(?:/|\Z)", re.IGNORECASE)
_DEPENDENCY = lazy.regex(r"/(node_modules|site-packages|\.git)/")


class PathInspector:
    """It remembers what it has found, so make a new one whenever files may have changed."""

    def __init__(self, workspace: Path, home: Home, policy: PolicySettings, rules: Sequence[PathRule]) -> None:
        self.workspace = str(workspace)
        self.policy = policy
        self._rules = [rule for rule in rules if not rule.only_writes]
        self._folders: dict[str, str] = {}
        # A workspace below the settings folder is not made Sluice's own by that.
        config = [] if within(os.path.dirname(workspace), self._real(str(home.config))) else [home.config]
        folders = (*config, home.data, home.cache, home.settings_file, f"{home.config}/agents")
        self.own = sorted({self._real(str(folder)) for folder in folders})
        self._own = tuple(f"{folded(folder)}/" for folder in self.own)
        self._surveys: dict[tuple[str, bool, int], tuple[ResolvedAccess, ...]] = {}
        self._suspect_folders: dict[str, bool] = {}

    @property
    def has_rules(self) -> bool:
        return bool(self._rules)

    @functools.cached_property
    def _is_suspect(self) -> Callable[[str], bool]:
        """A quick test of one name, which spares most files the full one."""
        return may_be_protected(self.policy.credentials)

    @functools.cached_property
    def _leading_to_own(self) -> set[str]:
        return {folder or "/" for own in self.own for folder in accumulate(own.split("/"), "{}/{}".format)}

    def touch(self, access: Access) -> ResolvedAccess:
        named = os.path.normpath(access.path)
        if len(access.path) > PATH_CHARS or "\0" in named:
            return ResolvedAccess(named, named, access.reach, False, "a path that cannot be checked")
        target, reach = self._real(access.path), access.reach
        if reach in ("search", "walk") and os.path.isfile(target):
            reach = "read" if reach == "search" else "list"
        # What /proc/self means here is not what it will mean to a command.
        inside = within(target, self.workspace) and not within(named, "/proc")
        return ResolvedAccess(named, target, reach, inside, self._protection(named, target, reach), access.is_word)

    def _protection(self, named: str, target: str, reach: Reach) -> str:
        if reach == "glimpse":
            return ""
        is_folder = os.path.isdir(target)
        for path in dict.fromkeys((named, target)):
            if kind := self._protection_by_name(path, is_folder):
                return kind
        if reach in ("write", "mention") and any(map(built_in("startup").match, {named, target})):
            return CONFIGURATION
        if reach in ("read", "write", "mention", "used") and holds_private_key(target):
            return CREDENTIALS
        if reach in ("read", "used") and is_export(target):
            return EXPORT
        if reach in ("read", "search") and _OBJECTS_FOLDER.search(target):
            return GIT_OBJECTS
        return ""

    def _real(self, path: str) -> str:
        folder, name = os.path.split(path)
        if name in ("", ".", "..") or os.path.islink(path):
            return real(path)
        if folder not in self._folders:
            self._folders[folder] = real(folder)
        return os.path.join(self._folders[folder], name)

    def _protection_by_name(self, path: str, is_folder: bool) -> str:
        if is_folder:  # It is judged as a file in it would be: a folder named `credentials` is no credential.
            path += "/_"
        if is_credential_name(path, self.policy.credentials):
            return CREDENTIALS
        if f"{folded(path)}/".startswith(self._own):
            return OWN
        return CONFIGURATION if built_in("configuration").match(path) else ""

    def is_hidden(self, path: Path) -> bool:
        """Whether a search must leave the file out."""
        touch = self.touch(Access(str(path), "read"))
        return bool(touch.protected) or any(rule.binds(touch) for rule in self._rules)

    def is_protected(self, path: str) -> bool:
        """Whether a search leaves it out for what it is, and not for a rule, which hides its name too. It is quick."""
        folder, _, name = path.rpartition("/")
        if (in_suspect := self._suspect_folders.get(folder)) is None:
            in_suspect = self._suspect_folders[folder] = any(map(self._is_suspect, folder.split("/")))
        is_suspect = in_suspect or self._is_suspect(name) or path in self._leading_to_own
        is_suspect = is_suspect or _is_private_by_contents(path, name)
        return is_suspect and not self._is_under_rule(path) and self.is_hidden(Path(path))

    def is_secret(self, path: str) -> bool:
        """Whether a snapshot must leave the file out. It is quick, for a walk that follows no link."""
        return f"{folded(path)}/".startswith(self._own) or self._may_hold_credentials(path)

    def committed(self, history: History) -> list[ResolvedAccess]:
        """The credential files there, and the files that are under a rule."""
        try:
            paths = tracked_files(history.folder, ever=history.ever)
        except GitFailed:
            return [ResolvedAccess(history.folder, history.folder, "committed", True, UNKNOWN_HISTORY)]
        found = []
        for path in sorted(paths):
            if history.paths and not any(within(path, folder) for folder in history.paths):
                continue
            protected = COMMITTED if self._may_hold_credentials(path) else ""
            if protected or self._is_under_rule(path):
                found.append(ResolvedAccess(path, path, "committed", within(path, self.workspace), protected))
        return found

    def _may_hold_credentials(self, path: str) -> bool:
        name = os.path.basename(path)
        is_suspect = any(map(self._is_suspect, path.split("/")))
        if is_suspect and (folded(name) == MCP_FILE or is_credential_name(path, self.policy.credentials)):
            return True
        return not _DEPENDENCY.search(path) and _is_private_by_contents(path, name)

    def _is_under_rule(self, path: str) -> bool:
        return any(rule.binds_path(path) for rule in self._rules)

    def below(self, root: str, follows_links: bool = False, limit: int = SURVEY_ENTRIES) -> tuple[ResolvedAccess, ...]:
        """What a search from here must not read, and any links out of the workspace that it would follow."""
        key = root, follows_links, limit
        if key not in self._surveys:
            self._surveys[key] = tuple(self._survey(*key))
        return self._surveys[key]

    def _survey(self, root: str, follows_links: bool, limit: int) -> list[ResolvedAccess]:
        found: list[ResolvedAccess] = []
        folders, seen = deque([root]), {root}
        while folders and limit >= 0:
            try:
                with os.scandir(folder := folders.popleft()) as listing:
                    entries = list(listing)
            except OSError:
                continue
            if (limit := limit - len(entries)) < 0:
                found.append(ResolvedAccess(root, root, "list", within(root, self.workspace), TOO_LARGE))
            in_dependency = _DEPENDENCY.search(f"{folder}/")
            all_suspect = self._may_lead_to_protected(folder)
            for entry in entries:
                path, is_folder = entry.path, entry.is_dir(follow_symlinks=False)
                is_suspect = all_suspect or self._is_suspect(entry.name)
                if (
                    (is_suspect and self._is_private(path, is_folder))
                    or (not in_dependency and not is_folder and _is_private_by_contents(path, entry.name))
                    or (self._rules and self._is_under_rule(path))
                ):
                    found.append(self.touch(Access(path, "read")))
                elif is_folder and not path.endswith(("/.git/objects", "/.git/hooks")) and path != "/proc":
                    folders.append(path)
                elif follows_links and entry.is_symlink():
                    touch = self.touch(Access(path, "read"))
                    if not touch.inside or self.is_hidden(Path(path)):
                        found.append(touch)
                    elif touch.real not in seen:
                        seen.add(touch.real)
                        folders.append(touch.real)
        return found

    def _may_lead_to_protected(self, folder: str) -> bool:
        return any(map(self._is_suspect, folder.split("/"))) or folder in self._leading_to_own

    def _is_private(self, path: str, is_folder: bool) -> bool:
        protection = self._protection_by_name(path, is_folder)
        if protection == CONFIGURATION and "/.git/" in path:  # Git needs these, and they seldom hold a key.
            return not is_folder and holds_keys(path)
        return bool(protection)


def _is_private_by_contents(path: str, name: str) -> bool:
    return (bool(_MAY_HOLD_KEY.fullmatch(name)) and holds_private_key(path)) or is_export(path)
