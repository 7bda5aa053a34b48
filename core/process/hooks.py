"""Hooks: the user's own commands, run at set points of a turn. One can block a step or add feedback, never approve."""

import contextlib
import fnmatch
import json
import os
import re
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct

from sluice.core.errors import ToolError, UsageError
from sluice.core.files import convert, read_toml
from sluice.core.process.shell import run_command
from sluice.core.protocol import Notify
from sluice.core.settings import HookEvent, HookSettings, Table
from sluice.core.text import one_line, printable

WORKSPACE_FILE = ".sluice/hooks.toml"
BLOCKING_STATUS = 2
MAX_REASON_BYTES = 64 * 1024


class HookResult(NamedTuple):
    """What the hooks of one event have to say."""

    feedback: str = ""  # What those that succeeded printed.
    objection: str = ""  # Why one blocks the step.


def _matches(hook: HookSettings, names: Sequence[str]) -> bool:
    """A guard that was written for another agent's `Bash` must not quietly guard nothing."""
    with contextlib.suppress(re.error):  # Other agents take a regular expression.
        if any(re.fullmatch(hook.match.replace("mcp__", ""), name, re.IGNORECASE) for name in names):
            return True
    patterns = (each.strip(" ^$()").partition("(")[0].lower().replace(".*", "*") for each in hook.match.split("|"))
    globs = [each.removeprefix("mcp__") for each in patterns]
    return not hook.match or any(fnmatch.fnmatchcase(name.lower(), each) for each in globs for name in names)


class _WorkspaceHooks(Table, frozen=True):
    hooks: tuple[HookSettings, ...] = ()


class Hooks(Struct):
    workspace: Path
    own: Callable[[], Sequence[HookSettings]]  # Those of config.toml.
    is_trusted: Callable[[], bool]  # Whether the workspace's count too.
    environment: Callable[[], Mapping[str, str]]
    notify: Notify
    _told_of_trust: bool = False

    @property
    def workspace_has_some(self) -> bool:
        return os.path.isfile(f"{self.workspace}/{WORKSPACE_FILE}")

    def configured(self) -> list[HookSettings]:
        hooks = list(self.own())
        if not self.workspace_has_some:
            return hooks
        if self.is_trusted():
            try:
                path = self.workspace / WORKSPACE_FILE
                hooks += convert(read_toml(path), _WorkspaceHooks, path).hooks
            except UsageError as error:
                self.notify(f"{error} Its hooks do not run.", assertive=True)
        elif not self._told_of_trust:
            self._told_of_trust = True
            self.notify(f"This workspace's {WORKSPACE_FILE} is ignored until you trust it, with /trust in a chat.")
        return hooks

    def matching(self, event: HookEvent, names: Sequence[str] = ("",)) -> list[HookSettings]:
        """`names` are those of the tool that is called, if any."""
        return [hook for hook in self.configured() if hook.event == event and _matches(hook, names)]

    async def run(self, event: HookEvent, names: Sequence[str] = ("",), /, **details: object) -> HookResult:
        """Run the event's hooks in order, until one objects. `details` join the JSON that each reads."""
        printed = []
        for hook in self.matching(event, names):
            try:
                result = await self._run(hook, {"event": event, "workspace": str(self.workspace), **details})
            except (ToolError, OSError) as error:
                self.notify(f"The {event} hook `{one_line(hook.command)}` failed. {error}", assertive=True)
                continue
            printed += [result.feedback] if result.feedback else []
            if result.objection:
                return HookResult("\n".join(printed), result.objection)
        return HookResult("\n".join(printed))

    async def _run(self, hook: HookSettings, event: Mapping[str, object]) -> HookResult:
        # Files, not pipes: a hook need not read its input, and may leave a process running.
        with tempfile.TemporaryFile() as stdin, tempfile.TemporaryFile() as stderr:
            stdin.write(json.dumps(event).encode() + b"\n")
            stdin.seek(0)
            output, status = await run_command(
                hook.command,
                self.workspace,
                self.environment(),
                lambda _: None,
                hook.timeout,
                stdin=stdin,
                stderr=stderr,
            )
            stderr.seek(0)
            errors = printable(stderr.read(MAX_REASON_BYTES).decode(errors="replace")).strip()
        if status is None:
            raise ToolError(f"It timed out after {hook.timeout:g} s.")
        if status == BLOCKING_STATUS:
            return HookResult(objection=errors or output.strip() or f"`{one_line(hook.command)}` gave no reason.")
        if status:
            raise ToolError(f"Exit status {status}. {one_line(errors or output, 300)}".strip())
        return HookResult(output.strip())
