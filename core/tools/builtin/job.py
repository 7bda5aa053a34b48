"""The job tool, for commands that run in the background."""

from typing import Annotated, Literal

from pydantic import BaseModel, Field

from sluice.core.tools.builtin.base import Builtin
from sluice.core.tools.tool import Effects, Output, ToolContext

DEFAULT_WAIT_SECONDS = 120


class _Request(BaseModel):
    id: int
    action: Literal["read", "wait", "stop"] = "read"
    timeout: Annotated[float, Field(ge=0, allow_inf_nan=False)] = DEFAULT_WAIT_SECONDS


class JobControl(Builtin[_Request]):
    name = "job"
    description = "Get a background job's new output: now, after waiting for its end, or after stopping it."
    Arguments = _Request

    def effects(self, args: _Request, ctx: ToolContext) -> Effects:
        # The command was judged when it started.
        return Effects(self.name, f"{args.action} {args.id}", read_only=True, internal=True)

    async def run(self, args: _Request, ctx: ToolContext) -> Output:
        job = ctx.jobs.get(args.id)
        if args.action == "wait":
            await job.wait(args.timeout)
        elif args.action == "stop":
            await job.stop()
        job.is_reported = not job.is_running
        return Output(f"{job.read().rstrip() or 'No new output.'}\n[{job}]", job.state)
