"""The program that outlives Sluice by a moment, to end what Sluice started. The supervisor runs it as a script.

It reads the numbers of process groups from a pipe, which the kernel closes however Sluice ends, `kill -9` included.
"""

import contextlib
import os
import select
import signal
import sys
import time

GRACE_SECONDS = 1
PRUNE_SECONDS = 0.5


def _carries(pid: str, mark: str) -> bool:
    try:
        with open(f"/proc/{pid}/environ", "rb") as environment:
            return mark.encode() in environment.read()
    except OSError:
        return False


def signal_groups(groups: set[int], number: int) -> set[int]:
    """Returns the groups that still have a process."""
    alive = set()
    for group in groups:
        with contextlib.suppress(ProcessLookupError, PermissionError):  # macOS refuses a group of zombies.
            os.killpg(group, number)
            alive.add(group)
    return alive


def marked(mark: str) -> list[int]:
    """The processes that have the mark in their environment, which only Linux shows."""
    pids = os.listdir("/proc") if sys.platform == "linux" else []
    return [int(pid) for pid in pids if pid.isdigit() and _carries(pid, mark)]


def signal_marked(mark: str, number: int) -> None:
    for pid in marked(mark):
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.kill(pid, number)


def _watch(pipe: int) -> set[int]:
    """The groups that are alive when the pipe closes. An empty one is forgotten, as its number may be used again."""
    groups: set[int] = set()
    unread = b""
    while True:
        if select.select([pipe], [], [], PRUNE_SECONDS if groups else None)[0]:
            if not (data := os.read(pipe, 4096)):
                return groups
            *lines, unread = (unread + data).split(b"\n")
            groups.update(map(int, lines))
        groups = signal_groups(groups, 0)


def main(mark: str) -> None:
    groups = signal_groups(_watch(0), signal.SIGTERM)
    signal_marked(mark, signal.SIGTERM)
    deadline = time.monotonic() + GRACE_SECONDS
    while time.monotonic() < deadline:  # Even if none was found: a child shows the mark only once it has started.
        time.sleep(0.05)
        groups = signal_groups(groups, 0)
    signal_groups(groups, signal.SIGKILL)
    signal_marked(mark, signal.SIGKILL)


if __name__ == "__main__":
    main(sys.argv[1])
