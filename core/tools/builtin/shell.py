"""The shell tool."""

from typing import Annotated

from pydantic import BaseModel, Field

from sluice.core.diff import count_lines
from sluice.core.errors import ToolError
from sluice.core.process.jobs import Job
from sluice.core.process.shell import ShellProcess
from sluice.core.text import count
from sluice.core.tools.builtin.base import Builtin
from sluice.core.tools.tool import Effects, Output, ToolContext

DEFAULT_SECONDS = 120
START_SECONDS = 0.5  # A job's first output, or its failure to start, comes with the call's result.


class _Command(BaseModel, extra="forbid"):  # An unknown `cwd` that was ignored would run it in the wrong place.
    command: str
    timeout: Annotated[float, Field(ge=0, allow_inf_nan=False)] | None = None
    outside: bool = False
    background: bool = False
    description: str = ""


class Shell(Builtin[_Command]):
    name = "shell"
    kind = "execute"
    description = (
        f"Run a bash command in the workspace. No stdin. timeout: seconds ({DEFAULT_SECONDS}). outside: of the sandbox."
    )
    aliases = "bash", "sh", "run_command", "run_shell_command", "execute_command", "exec_command", "shell_command"
    Arguments = _Command
    unlisted = ("description",)
    advertised_from = 0

    def effects(self, args: _Command, ctx: ToolContext) -> Effects:
        if not args.command.strip():
            raise ToolError("The command is empty.")
        return Effects(self.name, args.command, command=args.command, outside=args.outside)

    async def run(self, args: _Command, ctx: ToolContext) -> Output:
        seconds = args.timeout or DEFAULT_SECONDS
        if args.background:
            ctx.jobs.require_room()
        process = await ShellProcess.start(args.command, ctx.workspace, ctx.environment(), ctx.progress, ctx.confine)
        wait = START_SECONDS if args.background else seconds
        ran = await ctx.jobs.run(process, args.command, ctx.call_id, wait, background=args.background)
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
