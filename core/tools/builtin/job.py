"""The job tool, for commands that run in the background."""

from typing import Literal

from pydantic import AliasChoices, BaseModel, Field, field_validator

from sluice.core.tools.builtin.base import Builtin, Seconds
from sluice.core.tools.tool import Effects, Output, ToolContext

DEFAULT_WAIT_SECONDS = 120
_ACTIONS = {"kill": "stop", "cancel": "stop", "output": "read", "status": "read", "poll": "read"}


class _Request(BaseModel):
    id: int = Field(validation_alias=AliasChoices("id", "job_id", "job"))
    action: Literal["read", "wait", "stop"] = "read"
    timeout: Seconds = DEFAULT_WAIT_SECONDS

    @field_validator("action", mode="before")
    @classmethod
    def _as_meant(cls, action: object) -> object:
        return _ACTIONS.get(str(action), action)


class JobControl(Builtin[_Request]):
    name = "job"
    description = "Get a background job's new output: now, at its end, or after stopping it."
    Arguments = _Request

    def effects(self, args: _Request, ctx: ToolContext) -> Effects:
        # The command was judged when it started.
        return Effects(self.name, f"{args.action} {args.id}", read_only=True, internal=True)

    async def run(self, args: _Request, ctx: ToolContext) -> Output:
        job = ctx.jobs.get(args.id)
        if args.action == "wait":
            await ctx.jobs.wait(job, args.timeout)
        elif args.action == "stop":
            await job.stop()
        job.is_reported = not job.is_running
        return Output(f"{job.read().rstrip() or 'No new output.'}\n[{job}]", job.state)
