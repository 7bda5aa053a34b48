"""Telling that a file or folder has not changed, without reading it."""

import os
from operator import attrgetter

UNSETTLED = 0  # The stamp of what is so new that it could change again within one tick of the clock.
STAMPED = attrgetter("st_ctime_ns", "st_mtime_ns", "st_size", "st_ino")


def stamp_of(status: os.stat_result) -> int:
    """A number that changes whenever the file does."""
    return hash(STAMPED(status))


def settled_stamp(status: os.stat_result, now_ns: int) -> int:
    """The one to keep: `UNSETTLED` if the file system's clock may not have moved on. Some count in whole seconds."""
    tick_ns = 20_000_000 if status.st_mtime_ns % 10**9 and status.st_ctime_ns % 10**9 else 2 * 10**9
    is_recent = abs(now_ns - status.st_ctime_ns) < tick_ns or abs(now_ns - status.st_mtime_ns) < tick_ns
    return UNSETTLED if is_recent else stamp_of(status)
