"""Child processes that do not outlive Sluice, even if it is killed outright.

A child and its descendants are found by their process group. On Linux, those that leave the group are found by a mark
in their environment.
"""

import asyncio
import contextlib
import os
import signal
import subprocess
import sys
from collections.abc import AsyncIterator
from typing import Any

from msgspec import Struct

from sluice.providers import watchdog

_MARK_PREFIX = "SLUICE_SUPERVISED_"
_MARK = _MARK_PREFIX + os.urandom(8).hex()  # The variable's name stands for this Sluice, and its value for one child.
_watchdog: subprocess.Popen[bytes] | None = None


def _watchdog_pipe() -> int:
    """One watchdog serves every child. It starts with the first."""
    global _watchdog
    if not _watchdog or _watchdog.poll() is not None:
        _watchdog = subprocess.Popen(
            [sys.executable, "-I", "-S", watchdog.__file__, _MARK],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            cwd="/",
            # If another Sluice started this one, it must not end the watchdog too.
            env={name: value for name, value in os.environ.items() if not name.startswith(_MARK_PREFIX)},
            start_new_session=True,
        )
    assert _watchdog.stdin
    return _watchdog.stdin.fileno()


def supervise(group: int) -> None:
    """Whatever is left of the process group when Sluice ends is ended too."""
    os.write(_watchdog_pipe(), b"%d\n" % group)


class Child(Struct, frozen=True):
    """A supervised process."""

    process: asyncio.subprocess.Process
    mark: str

    async def stop(self, grace: float = 0) -> None:
        """End it and all that it started. With `grace`, it first gets SIGTERM and that many seconds to tidy up."""
        try:
            if grace and self.process.returncode is None:
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(self._ask_to_end(), grace)
        finally:
            watchdog.signal_groups({self.process.pid}, signal.SIGKILL)
            await asyncio.to_thread(watchdog.signal_marked, self.mark, signal.SIGKILL)
        await self.process.wait()

    async def _ask_to_end(self) -> None:
        """A shell ends at once, and the programs that it started may need longer."""
        watchdog.signal_groups({self.process.pid}, signal.SIGTERM)
        await self.process.wait()
        while self._has_processes():
            await asyncio.sleep(0.02)

    def _has_processes(self) -> bool:
        """One that has ended stays in its group until it is reaped, but no longer shows its mark."""
        is_in_group = bool(watchdog.signal_groups({self.process.pid}, 0))
        return is_in_group and (sys.platform != "linux" or bool(watchdog.marked(self.mark)))


async def spawn(*command: str | os.PathLike[str], **options: Any) -> Child:
    """Start a program in a session of its own. That has no terminal, so it cannot prompt over the screen."""
    token = os.urandom(8).hex()
    options["env"] = {**options.get("env", os.environ), _MARK: token}
    options.setdefault("stdin", subprocess.DEVNULL)
    _watchdog_pipe()  # First, in case Sluice dies while the program starts.
    process = await asyncio.create_subprocess_exec(*command, start_new_session=True, **options)
    supervise(process.pid)
    return Child(process, f"{_MARK}={token}")


@contextlib.asynccontextmanager
async def supervised(*command: str | os.PathLike[str], **options: Any) -> AsyncIterator[asyncio.subprocess.Process]:
    """Run a program that is ended, with all that it has started, when the block is left."""
    child = await spawn(*command, **options)
    try:
        yield child.process
    finally:
        await child.stop()
