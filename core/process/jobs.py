"""A conversation's background jobs: commands that go on after the call that started them."""

from __future__ import annotations

import asyncio
import itertools
import time
from collections.abc import Awaitable, Callable
from typing import Any

from sluice.core.errors import ToolError
from sluice.core.process.shell import Ran, ShellProcess, wait_while_awake
from sluice.core.text import brief_command

MAX_RUNNING = 16
MAX_ENDED = 32  # The output of older ones is forgotten.


class Job:
    def __init__(self, number: int, command: str, call_id: str, process: ShellProcess) -> None:
        self.id = number
        self.command = command
        self.call_id = call_id  # The call that started it.
        self.started = time.time()
        self.output = process.output
        self.status: int | None = None  # Its exit status. None while it runs, or if it was stopped.
        self.is_reported = False  # The model has been told that it ended.
        self.has_exited = False
        self.clean_up: Callable[[], Awaitable[str]] | None = None  # It may have a note for the model.
        self._note = ""
        self._stop: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self.ended = asyncio.create_task(self._follow(process))

    async def _follow(self, process: ShellProcess) -> None:
        try:
            await wait_while_awake([process.exited, self._stop], None)
        finally:
            self.status = await process.finish()
            self.has_exited = True
            self._note = await self.clean_up() if self.clean_up else ""

    @property
    def is_running(self) -> bool:
        return not self.ended.done()

    @property
    def state(self) -> str:
        if self.is_running:
            return "is running"
        return "was stopped" if self.status is None else f"ended with status {self.status}"

    def __str__(self) -> str:
        return f"Job {self.id} ({brief_command(self.command)}) {self.state}. {self._note}".rstrip()

    def read(self) -> str:
        """What it has printed since the last read."""
        return self.output.take()

    async def stop(self) -> None:
        if not self._stop.done():
            self._stop.set_result(None)
        await asyncio.shield(self.ended)


class Jobs:
    def __init__(self, on_change: Callable[[Job], None]) -> None:
        """`on_change` is called when a job starts and when it ends."""
        self._on_change = on_change
        self._numbers = itertools.count(1)
        self._foreground: set[asyncio.Future[None]] = set()  # Setting one sends its command to the background.
        self.all: dict[int, Job] = {}

    @property
    def running(self) -> list[Job]:
        return [job for job in self.all.values() if job.is_running]

    @property
    def has_foreground(self) -> bool:
        return bool(self._foreground)

    def get(self, number: int) -> Job:
        if number not in self.all:
            known = " ".join(map(str, self.all.values())) or "Jobs end when Sluice does."
            raise ToolError(f"There is no job {number}. {known}")
        return self.all[number]

    def require_room(self) -> None:
        if len(self.running) >= MAX_RUNNING:
            raise ToolError(f"{MAX_RUNNING} jobs are running, which is the most. Stop one first.")

    async def run(
        self, process: ShellProcess, command: str, call_id: str, timeout: float | None, *, background: bool
    ) -> Ran | Job:
        """Wait for a command. It becomes a job if the user says so, or if it is for the `background` and time is up."""
        try:
            is_sent = await self._in_foreground(process.exited, timeout)
        except BaseException:
            await process.finish()
            raise
        if (background or is_sent) and not process.exited.done():
            return self._add(process, command, call_id)
        status = await process.finish()
        return Ran(process.output.take(), status)

    async def wait(self, job: Job, timeout: float) -> None:
        await self._in_foreground(job.ended, timeout)

    async def _in_foreground(self, end: asyncio.Future[Any], timeout: float | None) -> bool:
        """Wait for the end. True if the user has sent the command to the background instead."""
        sent: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._foreground.add(sent)
        try:
            await wait_while_awake([end, sent], timeout)
        finally:
            self._foreground.remove(sent)
        return sent.done()

    def send_to_background(self) -> bool:
        """Make a job of each command that is being waited for. False if there is none."""
        waiting = [sent for sent in self._foreground if not sent.done()]
        for sent in waiting:
            sent.set_result(None)
        return bool(waiting)

    def _add(self, process: ShellProcess, command: str, call_id: str) -> Job:
        for old in [job for job in self.all.values() if not job.is_running][:-MAX_ENDED]:
            del self.all[old.id]
        process.output.stop_showing()
        job = Job(next(self._numbers), command, call_id, process)
        self.all[job.id] = job
        job.ended.add_done_callback(lambda _: self._on_change(job))
        self._on_change(job)
        return job

    def defer(self, call_id: str, clean_up: Callable[[], Awaitable[str]]) -> bool:
        """Put work off until the end of a call's job. False if the call left none."""
        for job in self.running:
            if job.call_id == call_id and not job.has_exited:
                job.clean_up = clean_up
                return True
        return False

    def take_ended(self) -> list[Job]:
        """Those whose end the model has yet to hear of."""
        ended = [job for job in self.all.values() if not (job.is_running or job.is_reported)]
        for job in ended:
            job.is_reported = True
        return ended

    async def close(self) -> None:
        await asyncio.gather(*(job.stop() for job in self.running))
