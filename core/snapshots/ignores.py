"""What a workspace's .gitignore files leave out, whether or not it is a repository."""

import contextlib
import os
from functools import cache
from pathlib import Path

from pathspec import GitIgnoreSpec
from pathspec.patterns.gitignore.spec import GitIgnoreSpecPattern


class Ignores:
    """It reads each file once, so make a new one whenever they may have changed."""

    def __init__(self, workspace: str) -> None:
        self._workspace = Path(workspace)
        self._spec = cache(_spec)

    def match(self, relative: str) -> bool:
        """A folder is given with a last slash. The nearest file that speaks of the path decides."""
        path = self._workspace / relative
        for folder in path.parents:
            spec, is_top = self._spec(folder)
            name = str(path.relative_to(folder)) + "/" * relative.endswith("/")
            if spec and (ignored := spec.check_file(name).include) is not None:
                return ignored
            if is_top:
                break
        return False


def _spec(folder: Path) -> tuple[GitIgnoreSpec | None, bool]:
    """The folder's patterns, and whether it is the top of a repository."""
    patterns: list[GitIgnoreSpecPattern] = []
    for file in folder / ".git/info/exclude", folder / ".gitignore":
        if os.path.isfile(file) and os.access(file, os.R_OK):
            for line in file.read_text("utf-8-sig", "surrogateescape").splitlines():
                with contextlib.suppress(ValueError):  # Git too passes over a pattern that is broken.
                    patterns.append(GitIgnoreSpecPattern(line))
    return GitIgnoreSpec(patterns, backend="simple") if patterns else None, os.path.lexists(folder / ".git")
