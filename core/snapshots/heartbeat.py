"""A file that shows, after Sluice was killed, that something was running in a sandbox, and until when."""

import asyncio
import contextlib
import fcntl
import os
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

from sluice.core.files import make_private_folder

BEAT_SECONDS = 1
_SLACK_NS = (BEAT_SECONDS + 1) * 10**9  # A beat may be late, and the sandbox takes a moment to follow Sluice.


class Heartbeat:
    """One conversation's. The file names the workspace, is locked while Sluice lives, and is touched at each beat."""

    def __init__(self, file: Path, workspace: str) -> None:
        self._file = file
        self._workspace = workspace
        self._beating: tuple[BinaryIO, asyncio.TimerHandle] | None = None

    def start(self) -> None:
        """Raises `OSError`."""
        if not self._beating:
            make_private_folder(self._file.parent)
            with contextlib.ExitStack() as on_failure:
                held = on_failure.enter_context(self._file.open("wb", buffering=0))
                fcntl.flock(held, fcntl.LOCK_EX)
                held.write(os.fsencode(self._workspace))
                on_failure.pop_all()
            self._beat(held)

    def _beat(self, held: BinaryIO) -> None:
        self._beating = held, asyncio.get_running_loop().call_later(BEAT_SECONDS, self._beat, held)
        with contextlib.suppress(OSError):
            os.utime(held.fileno())

    def stop(self) -> None:
        """Raises `OSError`."""
        if self._beating:
            (held, timer), self._beating = self._beating, None
            timer.cancel()
            with held:
                self._file.unlink(missing_ok=True)


class Stopped(NamedTuple):
    """A heartbeat whose Sluice was killed."""

    log_id: str
    workspace: Path
    by_ns: int  # Nothing of it was running after this time.


def stopped_in(folder: Path) -> Iterator[Stopped]:
    """Each one's file is removed once the caller has dealt with it."""
    for file in folder.glob("*"):
        with contextlib.suppress(OSError), file.open("rb") as held:  # Its Sluice has the lock, if it lives.
            fcntl.flock(held, fcntl.LOCK_EX | fcntl.LOCK_NB)
            status = os.fstat(held.fileno())
            if status.st_nlink and (workspace := os.fsdecode(held.read())):  # Or else it has just ended, or begun.
                yield Stopped(file.name, Path(workspace), status.st_mtime_ns + _SLACK_NS)
                file.unlink()
