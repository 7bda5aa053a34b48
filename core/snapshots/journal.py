"""What an undo is about to do, on disk, so that the next one can finish it if Sluice is killed."""

import contextlib
import os
from pathlib import Path

from msgspec import DecodeError, Struct, msgpack

from sluice.core.entries import FileChange
from sluice.core.files import make_private_folder
from sluice.core.snapshots.restore import remove_spares
from sluice.core.snapshots.store import Snapshots


class _Intent(Struct):
    move: str
    changes: list[FileChange]
    tag: str  # In the names of its spare files.


class Journal:
    """One conversation's. It only matters after a kill, so a full disk does not stop the undo."""

    def __init__(self, snapshots: Snapshots, log_id: str) -> None:
        self._snapshots = snapshots
        self._file = snapshots.folder / "restoring" / log_id
        self.tag = os.urandom(4).hex()

    def begin(self, move: str, changes: list[FileChange]) -> list[FileChange]:
        """Returns `changes`, after those that a killed attempt at the same `move` has made already."""
        with contextlib.suppress(OSError, DecodeError):
            killed = msgpack.decode(self._file.read_bytes(), type=_Intent)
            paths = [each.path for each in killed.changes]
            remove_spares(Path(self._snapshots.workspace), paths, killed.tag)
            if killed.move == move:
                now = self._snapshots.take(paths, whole=False).named
                changes = [*(each for each in killed.changes if now[each.path] == each.after), *changes]
        with contextlib.suppress(OSError):
            make_private_folder(self._file.parent)
            draft = self._file.with_suffix(".new")
            draft.write_bytes(msgpack.encode(_Intent(move, changes, self.tag)))
            draft.replace(self._file)
        return changes

    def end(self) -> None:
        with contextlib.suppress(OSError):
            self._file.unlink()
