"""The shell tool."""

from typing import Annotated

from pydantic import BaseModel, Field

from sluice.core.diff import count_lines
from sluice.core.errors import ToolError
from sluice.core.text import count
from sluice.core.tools.builtin.base import Builtin
from sluice.core.tools.tool import Effects, Output, ToolContext

DEFAULT_SECONDS = 120


class _Command(BaseModel, extra="forbid"):  # An unknown `cwd` that was ignored would run it in the wrong place.
    command: str
    timeout: Annotated[float, Field(ge=0, allow_inf_nan=False)] | None = None
    outside: bool = False
    description: str = ""


class Shell(Builtin[_Command]):
    name = "shell"
    description = f"Run a bash command in the workspace. No stdin. timeout: seconds ({DEFAULT_SECONDS})."
    Arguments = _Command
    unlisted = ("description",)
    advertised_from = 0

    def effects(self, args: _Command, ctx: ToolContext) -> Effects:
        if not args.command.strip():
            raise ToolError("The command is empty.")
        return Effects(self.name, args.command, command=args.command, outside=args.outside)

    async def run(self, args: _Command, ctx: ToolContext) -> Output:
        seconds = args.timeout or DEFAULT_SECONDS
        output, status = await ctx.run_process(args.command, seconds)
        if status == 0:
            if not output:
                return Output("No output. Exit status 0.", "no output")
            return Output(output, count(count_lines(output), "line"))
        problem = f"timed out after {seconds:g} s" if status is None else f"exit status {status}"
        return Output(f"{output.rstrip()}\n[{problem.capitalize()}]".lstrip("\n"), problem, is_error=True)
