"""Which protected files a command in the sandbox cannot read. Their names, sizes and git's view of them stay true."""

import contextlib
import itertools
import os
import stat
from collections.abc import Iterable, Sequence
from pathlib import Path

from sluice.core.files import write_atomically
from sluice.core.gate.parts import Part
from sluice.core.gate.path_inspector import GLANCE_ENTRIES, SURVEY_ENTRIES, TOO_LARGE, PathInspector
from sluice.core.gate.repositories import repository
from sluice.core.gate.tracked import tracked_files
from sluice.core.patterns.paths import is_git_config, within
from sluice.core.process.git import GitFailed
from sluice.core.text import left_out_notice

MAX_MASKS = 1500  # bubblewrap takes at most 9,000 arguments.
MAX_IN_FOLDER = 100  # A protected folder with more files than this is masked whole.


def masked_paths(parts: Sequence[Part], inspector: PathInspector, root: str) -> list[str]:
    """Files and folders below `root`. A command that only reads the files that it names needs none."""
    paths = _gone_through(parts)
    may_run_anything = any(part.not_read_only_reason for part in parts)
    if may_run_anything or any(part.is_git for part in parts):  # Git starts the programs that a repository names.
        found = inspector.below(root, limit=SURVEY_ENTRIES if may_run_anything else GLANCE_ENTRIES)
        files = {file for touch in found if touch.protected != TOO_LARGE for file in _files_in(touch.real)}
        paths |= _untracked(files) if any(part.is_git or part.runs_git for part in parts) else files
    paths = {path for path in paths if within(path, root) and not is_git_config(path)}
    outermost = sorted(path for path in paths if paths.isdisjoint(map(str, Path(path).parents)))
    if len(outermost) > MAX_MASKS:
        raise OSError(f"it would have to mask {len(outermost):,} protected files")
    return outermost


def _gone_through(parts: Sequence[Part]) -> set[str]:
    below = (touch for part in parts for touch in part.below)
    return {touch.real for touch in below if touch.protected != TOO_LARGE and touch.reach != "committed"}


def _files_in(path: str) -> list[str]:
    files = (os.path.join(folder, name) for folder, _, names in os.walk(path) for name in names)
    first = list(itertools.islice(files, MAX_IN_FOLDER + 1))
    return [file for file in first if not os.path.islink(file)] if 0 < len(first) <= MAX_IN_FOLDER else [path]


def _untracked(paths: Iterable[str]) -> set[str]:
    """Git would take a mask on a tracked file for a change, and has its own copy anyway."""
    untracked = set(paths)
    for top in {repository(os.path.dirname(path)) for path in untracked} - {""}:
        with contextlib.suppress(GitFailed):
            tracked = tracked_files(top, ever=False)
            folders = [path for path in untracked if os.path.isdir(path)]
            untracked -= tracked | {folder for folder in folders if any(within(file, folder) for file in tracked)}
    return untracked


def blank_copy(path: str, scratch: Path) -> str:
    """A stand-in with the file's size, mode and times, and none of its contents. It takes no room on the disk."""
    status = os.stat(path)
    copy = scratch / "stand-ins" / f"{status.st_size}-{status.st_mode:o}-{status.st_mtime_ns}"
    if not copy.exists():
        write_atomically(copy, b"")
        os.truncate(copy, status.st_size)
        os.chmod(copy, stat.S_IMODE(status.st_mode))
        os.utime(copy, ns=(status.st_atime_ns, status.st_mtime_ns))
    return str(copy)


def notice_for(parts: Sequence[Part], workspace: str) -> str:
    """What a search in the sandbox is told about the files that it could not read."""
    searched = {touch.real for part in parts for touch in part.below if touch.reach == "search" and touch.protected}
    return left_out_notice(os.path.relpath(path, workspace) for path in searched if not is_git_config(path))
