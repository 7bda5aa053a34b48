"""Running a shell command, with no process left behind."""

import asyncio
import contextlib
import os
import shutil
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

from sluice.core.errors import ToolError
from sluice.core.files import absolute_path
from sluice.core.process.capture import Capture
from sluice.providers import lazy
from sluice.providers.supervisor import Child, spawn

GRACE_SECONDS = 0.2  # For the last of the output.
STOP_SECONDS = 1
TICK_SECONDS = 0.25
SUSPENDED_SECONDS = 1  # A tick that took longer means that Sluice was suspended.
# Nobody could type in an editor or a pager. `true` accepts the text that git proposes, as `--no-edit` does.
_NON_INTERACTIVE = {
    "TERM": "dumb",
    "GIT_TERMINAL_PROMPT": "0",
    "PYTHONUNBUFFERED": "1",  # Or a job's output would come only at its end, and be lost if it is stopped.
    **dict.fromkeys(("PAGER", "GIT_PAGER", "MANPAGER", "GH_PAGER", "AWS_PAGER", "PSQL_PAGER", "SYSTEMD_PAGER"), "cat"),
    **dict.fromkeys(("EDITOR", "VISUAL", "GIT_EDITOR", "GIT_SEQUENCE_EDITOR", "GH_EDITOR", "HGEDITOR"), "true"),
    **dict.fromkeys(("JJ_EDITOR", "SVN_EDITOR", "KUBE_EDITOR", "SUDO_EDITOR", "SYSTEMD_EDITOR"), "true"),
}
_GIT_EDITOR = lazy.regex(r"(core\.editor|sequence\.editor|GIT_EDITOR)=(?!true\b|:)")
_LISTS_PROCESSES = lazy.regex(r"\b(?:pgrep|pkill|ps)\b")

Confine = Callable[[Sequence[str]], Sequence[str]]  # Puts a command in a sandbox.


class Ran(NamedTuple):
    output: str
    status: int | None  # None if the time ran out.


def command_environment(workspace: Path, hidden: Iterable[str]) -> dict[str, str]:
    """Sluice's own, without the `hidden` variables."""
    # BASH_ENV and CDPATH would make a command mean something else than what was approved.
    dropped = {*hidden, "BASH_ENV", "CDPATH"}
    kept = {name: value for name, value in os.environ.items() if name not in dropped}
    return kept | _NON_INTERACTIVE | {"PWD": str(workspace)}


def _adapted(command: str, environment: dict[str, str]) -> tuple[str, dict[str, str]]:
    """So that the way in which it is run does not change what it does."""
    if chosen := _GIT_EDITOR.findall(command):  # Ours would outrank the command's own.
        environment.pop("GIT_SEQUENCE_EDITOR", None)
        if "core.editor" in chosen:
            environment.pop("GIT_EDITOR", None)
    if not _LISTS_PROCESSES.search(command):
        return command, environment
    # Among its shell's arguments, `pgrep -f NAME` would find itself, and `pkill` end itself.
    return 'eval "unset SLUICE_LINE; $SLUICE_LINE"', environment | {"SLUICE_LINE": command}


async def wait_while_awake(futures: Iterable[asyncio.Future[Any]], timeout: float | None) -> None:
    """Until one is done or the time is up. Time for which Sluice is suspended, as by Ctrl+Z, does not count."""
    futures, left = set(futures), timeout
    while (left is None or left > 0) and not any(future.done() for future in futures):
        start, tick = time.monotonic(), None if left is None else min(left, TICK_SECONDS)
        await asyncio.wait(futures, timeout=tick, return_when=asyncio.FIRST_COMPLETED)
        if left is not None and (elapsed := time.monotonic() - start) < SUSPENDED_SECONDS:
            left -= elapsed


class ShellProcess:
    """A command that has been started. What it leaves running with `&` may last as long as Sluice."""

    def __init__(self, child: Child, output: Capture) -> None:
        self._child = child
        self.output = output
        self.exited = asyncio.ensure_future(child.process.wait())

    @classmethod
    async def start(
        cls,
        command: str,
        workspace: Path,
        environment: Mapping[str, str],
        on_output: Callable[[str], None],
        confine: Confine = tuple,
        **streams: Any,
    ) -> Self:
        """`streams` may give it a `stdin`, or a `stderr` of its own."""
        command, environment = _adapted(command, dict(environment))
        argv = confine([shutil.which("bash", path=absolute_path()) or "/bin/sh", "-c", command])
        reader, writer = os.pipe()
        output = Capture(reader, on_output)
        try:
            with open(writer, "wb") as pipe:
                streams = {"stdout": pipe, "stderr": pipe} | streams
                return cls(await spawn(*argv, cwd=workspace, env=environment, **streams), output)
        except BaseException as error:
            output.close()
            if not isinstance(error, OSError | ValueError):
                raise
            if not os.path.isdir(workspace):
                raise ToolError(f"The workspace {workspace} no longer exists.") from error
            raise ToolError(f"The command could not be started: {error}") from error

    async def finish(self) -> int | None:
        """Read the last of its output, and return its exit status. If it still runs, it is stopped and has none."""
        status = self._child.process.returncode
        try:
            if status is None:
                await self._child.stop(STOP_SECONDS)  # SIGTERM first, so that git can remove its lock files.
            with contextlib.suppress(TimeoutError):  # What it left running may hold the pipe for ever.
                async with asyncio.timeout(GRACE_SECONDS):
                    await self.output.ended.wait()
        finally:
            self.output.close()
        # A shell reports an end by a signal as 128 plus its number.
        return 128 - status if status is not None and status < 0 else status


async def run_command(
    command: str,
    workspace: Path,
    environment: Mapping[str, str],
    on_output: Callable[[str], None],
    timeout: float | None = None,
    confine: Confine = tuple,
    **streams: Any,
) -> Ran:
    """Run it to its end. A timeout or a cancellation ends all that it started."""
    process = await ShellProcess.start(command, workspace, environment, on_output, confine, **streams)
    try:
        await wait_while_awake([process.exited], timeout)
    finally:
        status = await process.finish()
    return Ran(process.output.take(), status)
