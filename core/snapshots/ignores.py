"""What a workspace's .gitignore files leave out, whether or not it is a repository."""

import contextlib
import os
from functools import cache
from pathlib import Path

from pathspec import GitIgnoreSpec
from pathspec.patterns.gitignore.spec import GitIgnoreSpecPattern

from sluice.core.process.git import GitFailed, ask_git

_PLACEHOLDERS = ".gitkeep", ".gitignore", ".keep"


class Ignores:
    """It reads each file once, so make a new one whenever they may have changed."""

    def __init__(self, workspace: str) -> None:
        self._workspace = Path(workspace)
        self._spec = cache(_spec)
        self._tracked = cache(_tracked_below)

    def has_tracked_files(self, folder: str) -> bool:
        """Git goes on tracking a file in a folder that it ignores, and no build would remake that one."""
        return any(path.startswith(f"{folder}/") for path in self._tracked(self._workspace, os.path.basename(folder)))

    def hides(self, file: str) -> bool:
        """Whether git ignores the file, and does not track it either."""
        if not self.match(file):
            return False
        with contextlib.suppress(GitFailed):
            return not ask_git(str(self._workspace), "--literal-pathspecs", "ls-files", "--", file)
        return True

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


def _tracked_below(workspace: Path, name: str) -> list[str]:
    """In any folder of that name."""
    with contextlib.suppress(GitFailed):
        listing = ask_git(str(workspace), "ls-files", "-z", f":(glob)**/{name}/**")
        return [path for path in os.fsdecode(listing).split("\0") if not path.endswith(_PLACEHOLDERS)]
    return []
