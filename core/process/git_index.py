"""Merging versions of git's index by their entries. Its bytes change even with `git status`."""

import tempfile
from pathlib import Path

from sluice.core.process.git import ask_git

Entries = dict[bytes, list[bytes]]  # By path: mode, object and stage. A path in conflict has several.


def merged_index(workspace: str, base: bytes, ours: bytes, theirs: bytes) -> bytes:
    """`ours`, with what `theirs` changed in the paths that it left alone. Empty is no index. Raises `GitFailed`."""
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, name) for name in ("base", "ours", "theirs")]
        for file, data in zip(files, (base, ours, theirs), strict=True):
            if data:
                file.write_bytes(data)
        old, own, other = (_entries(workspace, file) for file in files)
        if own == old and theirs:
            return theirs
        paths = [path for path in old.keys() | other.keys() if own.get(path) == old.get(path) != other.get(path)]
        removals = [b"0 %s\t%s\0" % (own[path][0].split()[1], path) for path in paths if path in own]
        additions = [b"%s\t%s\0" % (entry, path) for path in paths for entry in other.get(path, ())]
        if paths:
            ask_git(
                workspace, "update-index", "-z", "--index-info", given=b"".join(removals + additions), index=files[1]
            )
        return files[1].read_bytes() if paths else ours


def _entries(workspace: str, index: Path) -> Entries:
    entries: Entries = {}
    for record in ask_git(workspace, "ls-files", "--stage", "-z", index=index).split(b"\0")[:-1]:
        entry, _, path = record.partition(b"\t")
        entries.setdefault(path, []).append(entry)
    return entries
