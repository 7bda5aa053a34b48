"""The job tool, for commands that run in the background."""

from typing import Annotated, Literal

from msgspec import Struct

from sluice.core.store.log import USER_OUTPUT
from sluice.core.tools.builtin.base import Builtin
from sluice.core.tools.builtin.fields import Duration, in_seconds, with_aliases
from sluice.core.tools.tool import Effects, Output, ToolContext
from sluice.providers.messages import Json

DEFAULT_WAIT_SECONDS = 120
_ACTIONS = {"kill": "stop", "cancel": "stop", "output": "read", "status": "read", "poll": "read"}


def _as_meant(action: object) -> object:
    return _ACTIONS.get(str(action), action)


class _Request(Struct):
    id: int
    action: Annotated[Literal["read", "wait", "stop"], _as_meant] = "read"
    timeout: Annotated[Duration, in_seconds] = DEFAULT_WAIT_SECONDS


class JobControl(Builtin[_Request]):
    name = "job"
    description = "Get a background job's new output: now, at its end, or after stopping it."
    Arguments = _Request

    def validate(self, arguments: Json) -> _Request:
        return super().validate(with_aliases(arguments, "id", "job_id", "job"))

    def effects(self, args: _Request, ctx: ToolContext) -> Effects:
        users = {job.id: job.command for job in ctx.jobs.running if job.call_id == USER_OUTPUT}
        if args.action == "stop" and args.id in users:
            return Effects(self.name, f"stop {args.id}: {users[args.id]}", must_ask="It would stop your own command.")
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
