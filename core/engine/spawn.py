"""spawn_subagent."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Collection, Mapping
from typing import Annotated, Literal

from msgspec import Meta, Struct

from sluice.core.context.disclosures import provider_of
from sluice.core.context.egress import consent_flag
from sluice.core.engine.agent import Agent
from sluice.core.engine.subagents import Assignment, model_for
from sluice.core.entries import Reply
from sluice.core.errors import EXPECTED, ToolError
from sluice.core.instructions.definition import FORK, normal_id
from sluice.core.instructions.roster import Roster
from sluice.core.text import one_line
from sluice.core.tools.builtin.base import Builtin
from sluice.core.tools.builtin.fields import stripped
from sluice.core.tools.disclosure import ROOMY_WINDOW
from sluice.core.tools.tool import Effects, Output, ToolContext
from sluice.providers.registry import Providers


def _as_mode(mode: object) -> object:
    return (mode.strip().lower() or "typed") if isinstance(mode, str) else mode


def _calling_model(ctx: ToolContext) -> str:
    """The one that wrote the call. The user may have chosen another since, which has not been sent anything."""
    return reply.entry.model if (reply := ctx.log.last(Reply)) else ctx.caller.model


class _Spawn(Struct):
    agent: Annotated[str, stripped]
    prompt: Annotated[str, Meta(min_length=1), stripped]
    mode: Annotated[Literal["typed", "fork"], _as_mode] = "typed"
    toolkit: Annotated[str, Meta(description="A connection"), stripped] = ""


class SpawnSubagent(Builtin[_Spawn]):
    name = "spawn_subagent"
    Arguments = _Spawn
    concurrent = True
    delegates = True
    advertised_from = ROOMY_WINDOW

    def __init__(
        self,
        roster: Roster,
        providers: Callable[[], Providers],
        connection_name: Callable[[str], str],
        agents: Mapping[str, Agent],
        send_to: Collection[str],
        on_consent: Callable[[], None],
        delegate: Callable[[Assignment, Agent, str], Awaitable[Output]],
    ) -> None:
        """`agents` are by the ids of their logs. `connection_name` gives the real name for one that a model wrote."""
        self._roster = roster
        self._providers = providers
        self._connection_name = connection_name
        self._agents = agents
        self._send_to = send_to
        self._on_consent = on_consent
        self._delegate = delegate

    @property
    def description(self) -> str:  # type: ignore[override]
        return f"Delegate a task to an agent, which cannot see this conversation. Agents: {self._roster.listing}"

    def _assign(self, args: _Spawn, ctx: ToolContext) -> Assignment:
        if not (definition := self._roster.spawnable.get(normal_id(args.agent))):
            raise ToolError(f"There is no agent named {one_line(args.agent)}. The agents: {self._roster.listing}")
        is_fork = args.mode == "fork" or definition.id == FORK
        try:
            model = self._providers().model(model_for(definition, self._agents[ctx.log.id], is_fork=is_fork)).ref
        except EXPECTED as error:
            raise ToolError(f"The {definition.id} agent has no model: {error}") from error
        if toolkit := args.toolkit or definition.toolkit:
            toolkit = self._connection_name(toolkit)
        return Assignment(definition, args.prompt, model, is_fork, toolkit)

    def _leaves_unasked(self, job: Assignment, ctx: ToolContext) -> bool:
        """Whether it takes a local conversation to a remote model that the user has not let it go to.

        One yes covers the later tasks for that model, but never a whole history.
        """
        log = ctx.conversation_log
        model = self._providers().model
        is_local = log.state.local_only or model(log.state.model).local  # One remote fork lets in no other provider.
        if not is_local or model(job.model).local or job.model == _calling_model(ctx):
            return False
        if provider_of(job.model) in self._send_to:
            return False
        return job.is_fork or job.model not in self._agents[log.id].context.egress.may_delegate_to

    def effects(self, args: _Spawn, ctx: ToolContext) -> Effects:
        job = self._assign(args, ctx)
        ctx.previewed = job.model
        how = " (fork)" if job.is_fork and job.definition.id != FORK else ""
        if job.model != _calling_model(ctx):
            how += f" on {job.model}"
        what = "a conversation" if job.is_fork else "a task from a conversation"
        leaves = self._leaves_unasked(job, ctx)
        return Effects(
            self.name,
            f"{job.definition.id}{how} “{one_line(job.task)}”",
            read_only=True,
            delegates=True,
            must_ask=f"It would send {what} that never left this machine to {job.model}." if leaves else "",
            waived_by=consent_flag(job.model) if leaves else "",
        )

    async def run(self, args: _Spawn, ctx: ToolContext) -> Output:
        job = self._assign(args, ctx)
        job, parent = job._replace(model=ctx.previewed or job.model), self._agents[ctx.log.id]
        if ctx.approved and self._leaves_unasked(job, ctx):
            parent.main.context.egress.may_delegate_to.add(job.model)
            self._on_consent()
        return await self._delegate(job, parent, ctx.call_id)
