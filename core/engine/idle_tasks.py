"""What the main agent does between turns, while the user reads: compaction, the archivist, and reading ahead."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any

from sluice.core.context.compactor import SUMMARISING
from sluice.core.engine.agent import Agent
from sluice.core.engine.archivist import Archivist
from sluice.core.engine.prefill import Prefill

DRAIN_SECONDS = 20


class IdleTasks:
    def __init__(
        self, agent: Agent, archivist: Archivist, background: Callable[[Coroutine[Any, Any, None]], asyncio.Task[None]]
    ) -> None:
        self._agent = agent
        self._archivist = archivist
        self._background = background
        self._task: asyncio.Task[None] | None = None
        self._request_is_waiting = False
        self.prefill = Prefill(agent.context, agent.model, agent.notify, self._make_way, background)

    def start(self) -> None:
        self._request_is_waiting = False
        self._task = self._background(self._work_then_read_ahead())

    async def _work_then_read_ahead(self) -> None:
        await self.prefill.stop()
        await self._work()
        if (draft := self._agent.log.state.draft) or self._agent.context.at_boundary:
            self.prefill.start(draft)

    async def _make_way(self) -> None:
        """Compaction changes the prompt, and the archivist would push it out of the server's cache."""
        if self._task:
            await asyncio.wait([self._task])
        await self._archivist.wait()

    async def drain(self) -> None:
        """For an unattended run, which would exit at once: on the few turns when memory is due, wait a little."""
        if not self._archivist.is_due(self._agent.log):
            return
        try:
            async with asyncio.timeout(DRAIN_SECONDS):
                await self._work()
                await self._archivist.wait()
        except TimeoutError:
            await self._archivist.stop(self._agent.log)
            self._archivist.failed(self._agent.log, f"`sluice run` waits {DRAIN_SECONDS} s for it at most.")

    async def _work(self) -> None:
        if not (self._agent.context.at_boundary or self._agent.log.state.is_over_budget):
            await self._agent.context.compactor.run("idle")
        if not self._request_is_waiting:
            self._archivist.consider(self._agent)

    async def preempt(self) -> None:
        """Stop for a request. If that cannot fit without the summary under way, the summary is finished first."""
        await self.prefill.stop()
        if self._task and not self._task.done() and self._agent.context.history.is_over_limit:
            self._request_is_waiting = True
            self._agent.emit(SUMMARISING)
            await self._task
        await self.stop()

    async def stop(self) -> None:
        if self._task and self._task.cancel():
            await asyncio.wait([self._task])
        await self.prefill.stop()
        await self._archivist.stop(self._agent.log)

    def abandon(self) -> None:
        """Drop the compaction under way, without waiting for it to end."""
        if self._task:
            self._task.cancel()
            self._task = None
