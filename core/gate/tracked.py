"""Which files a git repository tracks, or ever has. Git is asked only for their names."""

import os
import subprocess
from functools import lru_cache

from sluice.core.gate.repositories import git_folders, repository
from sluice.core.process.git import GitFailed, ask_git


def tracked_files(folder: str, *, ever: bool) -> set[str]:
    """Absolute paths, which may no longer exist. Raises `GitFailed`."""
    if not git_folders(top := repository(folder) or folder):
        return set()
    tips = frozenset(ask_git(top, "rev-list", "--no-walk", "--all", "--reflog").split())
    has_head = bool(tips and ask_git(top, "rev-parse", "--revs-only", "HEAD").strip(b"HEAD\n"))
    names = set(ask_git(top, "ls-files", "-z", *(["--with-tree=HEAD"] if has_head else [])).split(b"\0"))
    if ever:
        names |= _history_of(top).names(tips)
    return {os.path.join(top, os.fsdecode(name)) for name in names if name}


class _History:
    """The names in a repository's commits. Each commit is looked at once."""

    def __init__(self, top: str) -> None:
        self._top = top
        self._seen: tuple[frozenset[bytes], frozenset[bytes]] = frozenset(), frozenset()  # Tips, and names.
        self._is_too_large = False

    def names(self, tips: frozenset[bytes]) -> frozenset[bytes]:
        seen, names = self._seen
        if not seen <= tips:  # History has been rewritten, or has expired.
            seen, names = frozenset(), frozenset()
        if new := tips - seen:
            names |= self._names_in([*new, *(b"^" + tip for tip in seen)])
            self._seen = tips, names
        return names

    def _names_in(self, revisions: list[bytes]) -> set[bytes]:
        """This avoids `git log`, which a repository's configuration can make start programs."""
        if self._is_too_large:
            raise GitFailed
        try:
            commits = ask_git(self._top, "rev-list", "--stdin", given=b"\n".join(revisions) + b"\n")
            changed = "diff-tree", "--stdin", "-r", "-c", "--root", "--no-commit-id", "--name-only", "-z"
            return set(ask_git(self._top, *changed, given=commits).split(b"\0"))
        except GitFailed as error:
            self._is_too_large = isinstance(error.__cause__, subprocess.TimeoutExpired)
            raise


_history_of = lru_cache(maxsize=16)(_History)
