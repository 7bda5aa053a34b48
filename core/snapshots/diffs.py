"""A file's change as a diff whose hunks can be taken back one by one."""

import contextlib
import re
import stat
from collections.abc import Iterator
from typing import Literal, NamedTuple

from sluice.core.decoding import UNDECODED, WINDOWS_1252, encoding_of
from sluice.core.diff import Stretch, group_hunks, hunk_text, window
from sluice.core.entries import FileVersion
from sluice.core.snapshots.copies import Copies, NoCopy
from sluice.core.snapshots.merge import is_binary, joined, lines
from sluice.providers import lazy

_DECODED = lazy.regex("[^\x00-\x7f\ud800-\udfff]")
_MARKED = lazy.regex("^([-+ ])\ufeff", re.MULTILINE)


class Hunk(NamedTuple):
    text: str  # From its `@@` line on.
    stretches: tuple[Stretch, ...]

    @property
    def readable(self) -> str:
        """The text as an editor shows it, unless that would hide a change of encoding or of the byte-order mark."""
        text = self.text
        if text.isascii():
            return text
        if _MARKED.findall(text) in ([" "], ["-", "+"]):
            text = _MARKED.sub(r"\1", text)
        return text if _DECODED.search(text) else UNDECODED.sub(lambda byte: WINDOWS_1252[byte[0]], text)


class FileDiff(NamedTuple):
    path: str
    before: FileVersion | None
    after: FileVersion | None
    hunks: tuple[Hunk, ...] = ()
    note: str = ""  # What the hunks do not show: "binary", "mode 644 → 755".
    old_path: str = ""  # If it was renamed.
    codec: str = ""  # If the file is in UTF-16 or UTF-32. Its hunks are in UTF-8 all the same.
    has_other_edits: bool = False  # Someone else changed the same place, so all of their edits show too.

    @property
    def status(self) -> Literal["added", "removed", "renamed", "changed"]:
        if self.old_path:
            return "renamed"
        return "added" if not self.before else "changed" if self.after else "removed"

    @property
    def about(self) -> list[str]:
        """What a reviewer should know besides the hunks."""
        status = f"renamed from {self.old_path}" if self.old_path else "" if self.status == "changed" else self.status
        return list(filter(None, ["with your edits" if self.has_other_edits else "", status, self.note]))

    @property
    def added(self) -> int:
        return sum(each.new_end - each.new_start for hunk in self.hunks for each in hunk.stretches)

    @property
    def removed(self) -> int:
        return sum(each.end - each.start for hunk in self.hunks for each in hunk.stretches)

    @property
    def text(self) -> str:
        """As `patch -p1` and `git apply` read it."""
        old = f"a/{self.old_path or self.path}" if self.before else "/dev/null"
        new = f"b/{self.path}" if self.after else "/dev/null"
        note = f"{self.path}: {self.status}, {self.note}\n" if self.note else ""
        if self.old_path:
            note += f"diff --git {old} {new}\nrename from {self.old_path}\nrename to {self.path}\n"
        hunks = "" if self.codec else "".join(hunk.text for hunk in self.hunks)
        return note + (f"--- {old}\n+++ {new}\n{hunks}" if hunks else "")


def _data(copies: Copies, version: FileVersion | None) -> bytes:
    return copies.get(version.digest) if version and (version.stamp or not version.is_folder) else b""


def _transcoded(old: bytes, new: bytes) -> tuple[bytes, bytes, str]:
    """Both as UTF-8, and their codec, if they share a wider one. Otherwise as they are."""
    codecs = {encoding_of(data)[1] for data in (old, new) if data}
    if len(codecs) == 1 and (codec := codecs.pop()) != "utf-8":
        with contextlib.suppress(UnicodeError):
            return old.decode(codec).encode(), new.decode(codec).encode(), codec
    return old, new, ""


def hunks_of(old: bytes, new: bytes) -> Iterator[Hunk]:
    """Only the part that differs is split into lines."""
    head, tail = window(old.decode("latin-1"), new.decode("latin-1"))
    a, b = lines(old[head : len(old) - tail]), lines(new[head : len(new) - tail])
    skipped = old.count(b"\n", 0, head) + old.count(b"\r", 0, head) - old.count(b"\r\n", 0, head)
    for group in group_hunks(a, b):
        text = joined([hunk_text(group, a, b, skipped)]).decode(errors="surrogateescape")
        yield Hunk(text, tuple(Stretch(*(skipped + line for line in stretch)) for stretch in group))


def file_diff(copies: Copies, path: str, before: FileVersion | None, after: FileVersion | None) -> FileDiff:
    versions = [version for version in (before, after) if version]
    notes = ["link"] if any(stat.S_ISLNK(version.mode) for version in versions) else []
    if before and after and before.mode != after.mode and not notes:
        notes.append(f"mode {stat.S_IMODE(before.mode):o} → {stat.S_IMODE(after.mode):o}")
    try:
        old, new, codec = _transcoded(_data(copies, before), _data(copies, after))
    except NoCopy:
        return FileDiff(path, before, after, (), ", ".join([*notes, "no copy"]))
    if is_binary(old) or is_binary(new):
        return FileDiff(path, before, after, (), ", ".join([*notes, "binary"]))
    notes += [codec.upper()] if codec else [] if old or new or notes else ["empty"]
    return FileDiff(path, before, after, tuple(hunks_of(old, new)), ", ".join(notes), codec=codec)


def without_hunk(copies: Copies, diff: FileDiff, hunk: Hunk) -> FileVersion | None:
    """The file with that one hunk taken back."""
    if not (diff.before and diff.after) or not stat.S_ISREG(diff.before.mode & diff.after.mode) or "link" in diff.note:
        return diff.before
    old, new = map(lines, _transcoded(_data(copies, diff.before), _data(copies, diff.after))[:2])
    for start, end, new_start, new_end in reversed(hunk.stretches):
        new[new_start:new_end] = old[start:end]
    data = joined(new).decode().encode(diff.codec) if diff.codec else joined(new)
    return FileVersion(diff.after.mode, copies.put(data, diff.after.digest))
