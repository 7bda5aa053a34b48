"""The shell tool."""

import os
import shlex
from pathlib import Path
from typing import Annotated

from msgspec import Struct

from sluice.core import disk
from sluice.core.diff import count_lines
from sluice.core.errors import ToolError
from sluice.core.process.jobs import Job
from sluice.core.process.shell import ShellProcess
from sluice.core.text import count
from sluice.core.tools.builtin.base import Builtin
from sluice.core.tools.builtin.fields import Duration, Name, in_seconds
from sluice.core.tools.tool import Effects, Output, ToolContext
from sluice.providers import lazy

DEFAULT_SECONDS = 120
START_SECONDS = 0.5  # A job's first output, or its failure to start, comes with the call's result.
_ONE_BACKGROUND_COMMAND = lazy.regex(r"(?:&&|&>|>&|\\.|[^&])++&\s*")


class _Command(Struct, forbid_unknown_fields=True):  # An unknown `env` that was ignored would change what it does.
    command: str
    timeout: Annotated[Duration | None, in_seconds] = None
    outside: bool = False
    background: bool = False
    description: str = ""
    workdir: Name = "."
    timeout_ms: Duration = 0
    yield_time_ms: Duration = 0  # Like the next, it is a hint of Codex's that changes nothing here.
    max_output_tokens: int = 0

    def line(self, workspace: Path) -> str:
        """What is judged, shown and run. It names the folder, so the policy needs to know only `cd`."""
        folder, command = disk.locate(workspace, self.workdir), self.command
        if self.background and _ONE_BACKGROUND_COMMAND.fullmatch(command):
            command = command.rstrip().removesuffix("&")  # Or the job would end at once, and its output be lost.
        if folder == workspace:
            return command
        if not os.path.isdir(folder):
            raise ToolError(f"Nothing was run: the workdir {self.workdir} is not a folder.")
        name = os.path.join(".", disk.label(workspace, folder))
        is_simple = not set(command) & set(";&|\n#")
        return f"cd {shlex.quote(name)} && " + (command if is_simple else f"{{\n{command}\n}}")


class Shell(Builtin[_Command]):
    name = "shell"
    kind = "execute"
    description = (
        f"Run a bash command in the workspace. No stdin. timeout: seconds ({DEFAULT_SECONDS}). outside: of the sandbox."
    )
    aliases = "bash", "sh", "run_command", "run_shell_command", "execute_command", "exec_command", "shell_command"
    Arguments = _Command
    unlisted = "description", "workdir", "timeout_ms", "yield_time_ms", "max_output_tokens"
    advertised_from = 0

    def effects(self, args: _Command, ctx: ToolContext) -> Effects:
        if not args.command.strip():
            raise ToolError("The command is empty.")
        line = args.line(ctx.workspace)
        return Effects(self.name, line, command=line, outside=args.outside)

    async def run(self, args: _Command, ctx: ToolContext) -> Output:
        line, seconds = args.line(ctx.workspace), args.timeout or args.timeout_ms / 1000 or DEFAULT_SECONDS
        if args.background:
            ctx.jobs.require_room()
        process = await ShellProcess.start(line, ctx.workspace, ctx.environment(), ctx.progress, ctx.confine)
        wait = START_SECONDS if args.background else seconds
        ran = await ctx.jobs.run(process, line, ctx.call_id, wait, background=args.background)
        if isinstance(ran, Job):
            why = "" if args.background else "The user sent it to the background. "
            notice = f'[{why}{ran} job(id={ran.id}, action="read"|"wait"|"stop") gets its output.]'
            return Output(f"{ran.read().rstrip()}\n{notice}".lstrip("\n"), f"job {ran.id}")
        output, status = ran
        if status == 0:
            if not output:
                return Output("No output. Exit status 0.", "no output")
            return Output(output, count(count_lines(output), "line"))
        problem = f"timed out after {seconds:g} s" if status is None else f"exit status {status}"
        return Output(f"{output.rstrip()}\n[{problem.capitalize()}]".lstrip("\n"), problem, is_error=True)
