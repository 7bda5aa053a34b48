"""Checkpoints of the files that tools change, and going back to them."""

import asyncio
import hashlib
import os
import zlib
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from sluice.core import disk
from sluice.core.entries import Checkpoint
from sluice.core.errors import ToolError
from sluice.core.store.log import Log
from sluice.providers import secrets

_MASK = b"\0a key that Sluice did not store\0"


class Restore(NamedTuple):
    """What going back does to one file."""

    path: Path
    now: bytes | None  # None where there is no file.
    then: bytes | None
    conflict: str = ""  # Why it cannot go all the way back.

    @property
    def changes(self) -> bool:
        return self.now != self.then


def _masks() -> list[tuple[bytes, bytes]]:
    """Each key, with what stands for it in the store."""
    keys = map(os.fsencode, secrets.known())
    return [(key, _MASK + hashlib.sha256(key).digest()) for key in keys]


def _packed(data: bytes) -> bytes:
    for key, mask in _masks():
        data = data.replace(key, mask)
    return zlib.compress(data, 1)


async def checkpoint(log: Log, call_id: str, path: Path, before: bytes | None, after: str) -> None:
    blob = "" if before is None else log.put_blob(await asyncio.to_thread(_packed, before))
    log.append(Checkpoint(call_id, str(path), blob, after))


def _contents_at(log: Log, point: Checkpoint) -> bytes | None:
    if not point.before:
        return None
    try:
        data = zlib.decompress(log.blob(point.before) or b"")
    except zlib.error:
        raise ToolError("Its earlier version is missing from the store.") from None
    for key, mask in _masks():
        data = data.replace(mask, key)
    if _MASK in data:
        raise ToolError("Its earlier version held a provider's key, which Sluice does not store and no longer has.")
    return data


def plan(log: Log, to: int) -> list[Restore]:
    """For each file that tools changed from entry `to` on. Changes nothing."""
    points: defaultdict[str, list[Checkpoint]] = defaultdict(list)
    for item in log.forwards(Checkpoint, after=to - 1):
        points[item.entry.path].append(item.entry)
    restores = (_walk_back(log, Path(path), points[path]) for path in sorted(points))
    return [restore for restore in restores if restore.changes or restore.conflict]


def _walk_back(log: Log, path: Path, points: list[Checkpoint]) -> Restore:
    """Undoes one write after another, and stops at the first change that was not a tool's."""
    now = then = None
    try:
        if os.path.realpath(path) != str(path):
            raise ToolError("Its path now leads through a link.")
        now = then = disk.contents(path)
        for point in reversed(points):
            before = _contents_at(log, point)
            if then is not None and disk.digest(then) == point.after:
                then = before
            elif then != before and then != _contents_at(log, points[0]):  # Else the write failed, or is undone.
                raise ToolError(f"It was {'removed' if then is None else 'changed'} after the model's edit.")
    except ToolError as error:
        return Restore(path, now, then, str(error))
    return Restore(path, now, then)


def apply(restore: Restore) -> Restore:
    """What became of it: the file may have changed since the plan, or be unwritable."""
    try:
        if restore.changes:
            disk.replace(restore.path, restore.then, disk.digest(restore.now))
    except ToolError as error:
        return restore._replace(then=restore.now, conflict=str(error))
    return restore
