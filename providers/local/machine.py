"""What this machine has room for."""

import contextlib
import os
import re
from pathlib import Path

from sluice.providers.addresses import is_loopback

GB = 10**9
ASSUMED_MEMORY = 16 * GB  # Of another machine.


def memory() -> int:
    """This machine's memory in bytes, within a container's limit."""
    total = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    with contextlib.suppress(OSError, ValueError):
        return min(total, int(Path("/sys/fs/cgroup/memory.max").read_bytes()))
    return total


def parameter_count(label: str | None) -> int | None:
    """A model's size, from a label such as "7.6B", "135M" or "8x7B"."""
    found = re.match(r"(?:(\d{1,3})x)?(\d{1,4}(?:\.\d+)?)\s*([MBT])", label or "", re.IGNORECASE)
    if not found:
        return None
    return int(int(found[1] or 1) * float(found[2]) * 1000 ** (2 + "MBT".index(found[3].upper())))


def sensible_window(url: str, trained: int | None) -> int:
    """A window for a server that leaves the choice to us. Each token of the window takes memory, used or not."""
    room = memory() if is_loopback(url) else ASSUMED_MEMORY
    if room >= 24 * GB:
        window = 32_768
    elif room >= 12 * GB:
        window = 16_384
    else:
        window = 8_192
    return min(window, trained or window)
