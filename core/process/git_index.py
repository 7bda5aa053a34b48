"""Changing and merging versions of git's index by their entries. Its bytes change even with `git status`."""

import os
import tempfile
from collections.abc import Set
from pathlib import Path

from sluice.core.process.git import GitFailed, ask_git
from sluice.providers import lazy

_ENTRY = lazy.regex(rb"([^\t\0]+)\t([^\0]+)\0(?:  .*\n)+?.*\tflags: (\w+)\n")  # Of `ls-files --stage --debug -z`.
_INTENT_TO_ADD = 1 << 29
_OPTIONS = {1 << 30: "--skip-worktree", 1 << 15: "--assume-unchanged"}  # By the flag that each sets.
_Entries = dict[bytes, list[tuple[bytes, int]]]  # By path: mode, object and stage, and flags. A conflict has several.


def update_index(workspace: str, index: Path, *options: str, given: bytes) -> None:
    """Raises `GitFailed`. Git is shown no files, as it might run a filter on one that the sandbox has changed."""
    before = index.stat()
    with tempfile.TemporaryDirectory() as empty:
        places = f"--git-dir={workspace}/.git", f"--work-tree={empty}"
        ask_git(empty, *places, "update-index", "-z", *options, given=given, index=index)
    os.utime(index, ns=(before.st_atime_ns, before.st_mtime_ns))  # So git still checks the files that are as new.


def merged_index(workspace: str, base: bytes, ours: bytes, theirs: bytes, *, kept: Set[bytes] = frozenset()) -> bytes:
    """`ours`, with what `theirs` changed in the paths that it left alone. Empty is no index. Raises `GitFailed`.

    The paths in `kept` stay as they are too.
    """
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, name) for name in ("base", "ours", "theirs")]
        for file, data in zip(files, (base, ours, theirs), strict=True):
            if data:
                file.write_bytes(data)
        old, own, other = (_entries(workspace, file) for file in files)
        if own == old and theirs and not kept:
            return theirs
        paths = [path for path in {*old, *other} - kept if own.get(path) == old.get(path) != other.get(path)]
        if not (paths and ours):
            return ours
        _replace(
            workspace,
            files[1],
            {path: own[path] for path in paths if path in own},
            {p: other.get(p, []) for p in paths},
        )
        return files[1].read_bytes()


def _replace(workspace: str, index: Path, old: _Entries, new: _Entries) -> None:
    """A file that was only meant to be added is left out, or it would be staged as empty."""
    added = [(path, *each) for path, entries in new.items() for each in entries if not each[1] & _INTENT_TO_ADD]
    lines = [b"0 %s\t%s\0" % (entries[0][0].split()[1], path) for path, entries in old.items()]
    lines += [b"%s\t%s\0" % (entry, path) for path, entry, _ in added]
    update_index(workspace, index, "--index-info", given=b"".join(lines))
    for flag, option in _OPTIONS.items():
        if flagged := b"".join(path + b"\0" for path, _, flags in added if flags & flag):
            update_index(workspace, index, option, "--stdin", given=flagged)


def _entries(workspace: str, index: Path) -> _Entries:
    entries: _Entries = {}
    listing = ask_git(workspace, "ls-files", "--stage", "--debug", "-z", index=index)
    found = _ENTRY.findall(listing)
    if len(found) != listing.count(b"\0"):  # Git does not promise this format.
        raise GitFailed
    for entry, path, flags in found:
        entries.setdefault(path, []).append((entry, int(flags, 16) & (_INTENT_TO_ADD + sum(_OPTIONS))))
    return entries


def differing_paths(workspace: str, one: str, other: str) -> set[bytes]:
    """Between two commits. Empty stands for none. Raises `GitFailed`."""
    if one == other:
        return set()
    command = ("diff-tree", one, other) if one and other else ("ls-tree", one or other)
    return set(ask_git(workspace, command[0], "-r", "-z", "--name-only", *command[1:], "--").split(b"\0")[:-1])
