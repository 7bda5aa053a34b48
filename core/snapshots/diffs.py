"""A file's change as a diff whose hunks can be taken back one by one."""

import stat
from typing import Literal, NamedTuple

from sluice.core.diff import Stretch, group_hunks, hunk_text
from sluice.core.entries import FileVersion
from sluice.core.snapshots.copies import Copies, NoCopy
from sluice.core.snapshots.merge import is_binary, joined, lines


class Hunk(NamedTuple):
    text: str  # From its `@@` line on.
    stretches: tuple[Stretch, ...]


class FileDiff(NamedTuple):
    path: str
    before: FileVersion | None
    after: FileVersion | None
    hunks: tuple[Hunk, ...] = ()
    note: str = ""  # What the hunks do not show: "binary", "mode 644 → 755".

    @property
    def status(self) -> Literal["added", "removed", "changed"]:
        return "added" if not self.before else "changed" if self.after else "removed"

    @property
    def added(self) -> int:
        return sum(each.new_end - each.new_start for hunk in self.hunks for each in hunk.stretches)

    @property
    def removed(self) -> int:
        return sum(each.end - each.start for hunk in self.hunks for each in hunk.stretches)

    @property
    def text(self) -> str:
        """As `patch -p1` and `git apply` read it."""
        old = f"a/{self.path}" if self.before else "/dev/null"
        new = f"b/{self.path}" if self.after else "/dev/null"
        note = f"{self.path}: {self.status}, {self.note}\n" if self.note else ""
        return note + (f"--- {old}\n+++ {new}\n" if self.hunks else "") + "".join(hunk.text for hunk in self.hunks)


def _data(copies: Copies, version: FileVersion | None) -> bytes:
    return copies.get(version.digest) if version and (version.stamp or not version.is_folder) else b""


def file_diff(copies: Copies, path: str, before: FileVersion | None, after: FileVersion | None) -> FileDiff:
    versions = [version for version in (before, after) if version]
    notes = ["link"] if any(stat.S_ISLNK(version.mode) for version in versions) else []
    if before and after and before.mode != after.mode and not notes:
        notes.append(f"mode {stat.S_IMODE(before.mode):o} → {stat.S_IMODE(after.mode):o}")
    try:
        old, new = _data(copies, before), _data(copies, after)
    except NoCopy:
        return FileDiff(path, before, after, (), ", ".join([*notes, "no copy"]))
    if is_binary(old) or is_binary(new):
        return FileDiff(path, before, after, (), ", ".join([*notes, "binary"]))
    a, b = lines(old), lines(new)
    hunks = tuple(
        Hunk(joined([hunk_text(group, a, b)]).decode(errors="surrogateescape"), tuple(group))
        for group in group_hunks(a, b)
    )
    return FileDiff(path, before, after, hunks, ", ".join(notes) or ("" if hunks else "empty"))


def without_hunk(copies: Copies, diff: FileDiff, hunk: Hunk) -> FileVersion | None:
    """The file with that one hunk taken back."""
    if not (diff.before and diff.after) or not stat.S_ISREG(diff.before.mode & diff.after.mode) or "link" in diff.note:
        return diff.before
    old, new = lines(_data(copies, diff.before)), lines(_data(copies, diff.after))
    for start, end, new_start, new_end in reversed(hunk.stretches):
        new[new_start:new_end] = old[start:end]
    return FileVersion(diff.after.mode, copies.put(joined(new), diff.after.digest))
