"""The snapshot from before a running call, on disk, so that the call can be undone even if Sluice is killed."""

import contextlib
import os
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from msgspec import DecodeError, Struct, msgpack

from sluice.core.entries import FileVersion
from sluice.core.files import make_private_folder
from sluice.core.snapshots.store import Snapshot, version_of
from sluice.core.snapshots.tree import Node, Tree, differences

FOLDER = "pending"
FEW_FILES = 200
_LENGTH_BYTES = 4
Versions = dict[str, FileVersion | None]


class _Frame(Struct, array_like=True):
    """The file is a series of these, each after its length. The last one says how things stand."""

    seq: int = 0  # The place in the log when it was written. 0 if nothing is running.
    changed: dict[bytes, FileVersion | None] = {}  # Since the frame before.
    named: dict[bytes, FileVersion | None] = {}
    is_whole: bool = False  # Or else only the named files count, as for an edit.
    taken_seq: int = 0  # The place in the log when the snapshot was taken.


class Kept(NamedTuple):
    """What was on disk when Sluice was killed."""

    seq: int
    taken_seq: int
    is_whole: bool
    versions: Versions
    named: list[str]


class Pending:
    """One conversation's. Its methods raise `OSError`."""

    def __init__(self, file: Path) -> None:
        self.file = file
        self._written: Tree | None = None  # None until the file is begun.
        self._is_open = False

    def has_little_to_add(self, snapshot: Snapshot) -> bool:
        """Whether `begin` would be quick."""
        return not next(islice(self._differences(snapshot.tree), FEW_FILES, None), None)

    def _differences(self, tree: Tree) -> Iterable[tuple[str, Node | None, Node | None]]:
        return differences(self._written or {}, tree) if tree else ()

    def begin(self, snapshot: Snapshot, seq: int) -> None:
        tree = snapshot.tree
        changed = {os.fsencode(path): version_of(node) for path, _, node in self._differences(tree)}
        written, self._written = self._written, None  # After a failure, the file is begun anew.
        named = {os.fsencode(path): version for path, version in snapshot.named.items()}
        if written is None:
            make_private_folder(self.file.parent)
        frame = _Frame(max(seq, 1), changed, named, bool(tree), snapshot.seq)
        self._write(frame, "wb" if written is None else "ab")
        self._written, self._is_open = tree or written or {}, True

    def end(self) -> None:
        if self._is_open:
            self._is_open = False
            self._write(_Frame(), "ab")

    def remove(self) -> None:
        self._written, self._is_open = None, False
        self.file.unlink(missing_ok=True)

    def _write(self, frame: _Frame, mode: str) -> None:
        data = msgpack.encode(frame)
        with self.file.open(mode) as file:
            file.write(len(data).to_bytes(_LENGTH_BYTES) + data)

    def read(self) -> Kept | None:
        """None if no call was running."""
        last, files = _Frame(), dict[bytes, FileVersion | None]()
        for last in self._frames():
            files |= last.changed
        if not last.seq:
            return None
        versions = _decoded(files | last.named if last.is_whole else last.named)
        return Kept(last.seq, last.taken_seq, last.is_whole, versions, list(_decoded(last.named)))

    def _frames(self) -> Iterator[_Frame]:
        # A frame that was cut short belongs to a call that never started.
        with contextlib.suppress(FileNotFoundError, DecodeError), self.file.open("rb") as file:
            while length := file.read(_LENGTH_BYTES):
                yield msgpack.decode(file.read(int.from_bytes(length)), type=_Frame)


def _decoded(versions: dict[bytes, FileVersion | None]) -> Versions:
    return {os.fsdecode(path): version for path, version in versions.items()}
