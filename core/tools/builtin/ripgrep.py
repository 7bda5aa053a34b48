"""Running ripgrep, which knows the ignore files."""

import asyncio
import os
import shutil
import sys
import sysconfig
from collections.abc import AsyncGenerator
from functools import cache
from pathlib import Path
from subprocess import DEVNULL, PIPE, Popen
from typing import IO

from sluice.core import disk
from sluice.core.errors import ToolError

Batches = AsyncGenerator[list[bytes], None]

SECONDS = 300  # Of silence, in all.
BATCH_SECONDS, BATCH_BYTES = 0.05, 2**16
UNWALKED = ".git", ".hg", ".svn"
WALK = "--hidden", "--no-require-git", *(f"--glob=!{name}" for name in UNWALKED), "--null"


@cache
def _program() -> str:
    """The wheel's own copy, which need not be on PATH."""
    found = shutil.which("rg", path=os.path.dirname(sys.executable))  # First, as `sysconfig` is slow to load.
    if not (found := found or shutil.which("rg", path=sysconfig.get_path("scripts")) or shutil.which("rg")):
        raise ToolError("ripgrep (rg) is missing. The user can mend that by reinstalling Sluice.")
    return found


class _Output:
    """What ripgrep prints. It writes once for each file, so many writes are gathered into one batch."""

    def __init__(self, stdout: int, stderr: int) -> None:
        self.complaint = bytearray()
        self._unread = bytearray()
        self._open = {stdout: self._unread, stderr: self.complaint}
        self._is_due = asyncio.Event()
        self._loop = asyncio.get_running_loop()

    @property
    def has_ended(self) -> bool:
        return not self._open

    def _read(self, pipe: int) -> None:
        if data := os.read(pipe, BATCH_BYTES):
            self._open[pipe] += data
        else:
            self._loop.remove_reader(pipe)
            del self._open[pipe]
        if self.has_ended or len(self._unread) >= BATCH_BYTES:
            self._is_due.set()

    async def batch(self) -> bytes:
        """What comes within BATCH_SECONDS."""
        timer = self._loop.call_later(BATCH_SECONDS, self._is_due.set)
        for pipe in self._open:
            self._loop.add_reader(pipe, self._read, pipe)
        try:
            await self._is_due.wait()
        finally:
            timer.cancel()
            for pipe in self._open:
                self._loop.remove_reader(pipe)
        data = bytes(self._unread)
        self._unread.clear()
        self._is_due.clear()
        return data


async def ripgrep(folder: Path, separator: bytes, *arguments: str, stdin: IO[bytes] | None = None) -> Batches:
    """Its output as it comes, in batches of records. Files that cannot be read are passed over."""
    command = _program(), "--no-config", "--no-messages", "--no-ignore-messages", *arguments
    with disk.explained(folder):  # asyncio's own processes cost a third of what a small search does.
        process = Popen(command, bufsize=0, cwd=folder, stdin=stdin or DEVNULL, stdout=PIPE, stderr=PIPE)
    assert process.stdout and process.stderr
    output, rest, silent = _Output(process.stdout.fileno(), process.stderr.fileno()), b"", 0.0
    try:
        while not output.has_ended:
            if chunk := await output.batch():
                *records, rest = (rest + chunk).split(separator)
                yield records
            elif (silent := silent + BATCH_SECONDS) > SECONDS:
                raise ToolError(f"The search took more than {SECONDS} s. Search a smaller folder.")
    finally:
        process.stdout.close()
        process.stderr.close()
        if output.has_ended:  # Only its exit closes both pipes.
            process.wait()
        else:
            process.kill()
            await asyncio.to_thread(process.wait)
    if output.complaint and b"No files were searched" not in output.complaint:
        raise ToolError(output.complaint.decode(errors="replace").strip())
