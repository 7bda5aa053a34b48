"""Running a shell command, with no process left behind."""

from __future__ import annotations

import asyncio
import contextlib
import os
import shutil
import signal
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from sluice.core.errors import ToolError
from sluice.core.process.capture import Capture

GRACE_SECONDS = 0.2

# Starts a watcher and becomes the command. The watcher reads a pipe that only Sluice holds, so it learns of any end
# of Sluice, `kill -9` included, and then kills the command's process group and, on Linux, whatever left the group
# but still carries its mark. A line on the pipe asks it to retire if nothing is left to watch. It stays in the
# command's session, which keeps the group's number from being given to another process.
_WATCHED = r"""
exec 3<&0 </dev/null
marked() { grep -lsF "SLUICE_JOB=$0" /proc/[0-9]*/environ | cut -d/ -f3; }
(set -m; (
    cd /
    while read -r _; do kill -s 0 -- -$$ || [ "$(marked)" ] || exit; done
    kill -s KILL -- -$$ $(marked)
) <&3 &) >/dev/null 2>&1
export SLUICE_JOB="$0"
exec "$@" 3<&-
"""
_lifelines: list[int] = []  # The pipes to the watchers of commands that have ended.


class Ran(NamedTuple):
    """How a command ended."""

    output: str
    status: int | None  # None if the time ran out.


def command_environment(workspace: Path, key_variables: Iterable[str]) -> dict[str, str]:
    """Sluice's own, without the providers' keys and with nothing that waits for a terminal."""
    # BASH_ENV and CDPATH would make a command mean something else than what was approved.
    dropped = {*key_variables, "BASH_ENV", "CDPATH"}
    kept = {name: value for name, value in os.environ.items() if name not in dropped}
    return kept | {"PWD": str(workspace), "TERM": "dumb", "PAGER": "cat", "GIT_TERMINAL_PROMPT": "0"}


async def run_command(
    command: str,
    workspace: Path,
    environment: Mapping[str, str],
    show: Callable[[str], None],
    seconds: float | None = None,
    confine: Callable[[Sequence[str]], Sequence[str]] = lambda argv: argv,
) -> Ran:
    """Cancelling it kills all that the command started. Its background jobs last as long as Sluice."""
    shell = shutil.which("bash") or "/bin/sh"
    argv = shell, "-c", _WATCHED, os.urandom(8).hex(), *confine([shell, "-c", command])
    watched, lifeline = os.pipe()
    reader, writer = os.pipe()
    capture, status = Capture(reader, show), None
    try:
        process = await _start(argv, workspace, environment, watched, writer)
        try:
            with contextlib.suppress(TimeoutError):
                status = await asyncio.wait_for(process.wait(), seconds)
        finally:
            if status is None:
                await _stop(process)
        with contextlib.suppress(TimeoutError):  # A job in the background may hold the pipe for ever.
            await asyncio.wait_for(capture.ended.wait(), GRACE_SECONDS)
    finally:
        if status is None:
            os.close(lifeline)
        else:
            _lifelines.append(lifeline)
            _retire_watchers()
        capture.close()
    if status is not None and status < 0:  # Ended by a signal, which a shell reports as 128 plus its number.
        status = 128 - status
    return Ran(capture.text(), status)


async def _start(
    argv: Sequence[str], workspace: Path, environment: Mapping[str, str], stdin: int, output: int
) -> asyncio.subprocess.Process:
    try:
        # A session of its own has no terminal, so a password prompt fails instead of taking over the screen.
        return await asyncio.create_subprocess_exec(
            *argv,
            cwd=workspace,
            env=environment,
            stdin=stdin,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    except (OSError, ValueError) as error:
        if not os.path.isdir(workspace):
            raise ToolError(f"The workspace {workspace} no longer exists.") from error
        raise ToolError(f"The command could not be started: {error}") from error
    finally:
        os.close(stdin)
        os.close(output)


async def _stop(process: asyncio.subprocess.Process) -> None:
    """SIGTERM comes first, so that programs such as git can remove their lock files."""
    try:
        _signal(process.pid, signal.SIGTERM)
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(process.wait(), GRACE_SECONDS)
    finally:
        _signal(process.pid, signal.SIGKILL)


def _signal(group: int, number: int) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(group, number)


def _retire_watchers() -> None:
    for lifeline in tuple(_lifelines):
        os.set_blocking(lifeline, False)
        try:
            os.write(lifeline, b"\n")
        except BlockingIOError:
            pass
        except BrokenPipeError:
            _lifelines.remove(lifeline)
            os.close(lifeline)
