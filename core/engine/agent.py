"""What a turn runs with: the main agent of a conversation, or one of its sub-agents."""

from __future__ import annotations

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable, Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct, field

from sluice.core.config import Config
from sluice.core.context.manager import ContextManager
from sluice.core.engine.guidance import Guidance
from sluice.core.engine.schema_check import SchemaCheck
from sluice.core.entries import Reply, TurnEnd
from sluice.core.instructions.role import Role
from sluice.core.process.jobs import Jobs
from sluice.core.protocol import CallOutput, Capabilities, Card, Choice, Emit, Notify
from sluice.core.store.log import Log
from sluice.core.tools.buffers import Buffers
from sluice.core.tools.profiles import FULL
from sluice.core.tools.seen_files import SeenFiles
from sluice.core.tools.tool import Caller, ToolContext
from sluice.core.tools.toolbox import Toolbox
from sluice.providers.model import Model

if TYPE_CHECKING:
    from sluice.core.gate.gate import Gate

MAX_SIDE_BY_SIDE = 4  # Sub-agents at each depth. If the depths shared one limit, they could wait for each other.

NUMBERED_FROM = 32_768  # The smallest window that has tokens to spare for line numbers.


def _semaphores() -> defaultdict[int, asyncio.Semaphore]:
    return defaultdict(lambda: asyncio.Semaphore(MAX_SIDE_BY_SIDE))


async def _nothing() -> None:
    pass


async def _ends(end: TurnEnd) -> bool:
    return False


class Agent(Struct, eq=False, dict=True, weakref=True):
    """Its parts, as `wiring.build_agent` puts them together. Only the engine and commands are given one."""

    role: Role
    parent: Agent | None  # None for the main agent. The archivist's is the main agent.
    log: Log
    files: SeenFiles
    toolbox: Toolbox
    context: ContextManager
    build_gate: Callable[[Agent], Gate]
    workspace: Path
    config: Config
    capabilities: Capabilities
    model: Callable[[], Model]
    is_local: Callable[[str], bool]  # Whether a PROVIDER/MODEL runs on the user's own machines.
    emit: Emit
    notify: Notify
    ask: Callable[[Card], Awaitable[Choice | None]]
    explain: Callable[[BaseException], str]  # An error in words. A fault of our own is also written to a report.
    environment: Callable[[], Mapping[str, str]]  # For commands.
    jobs: Jobs
    buffers: Buffers
    guidance: Guidance
    schema_check: SchemaCheck
    refresh_tools: Callable[[], None]  # Applies changes to config.toml.
    build_child: Callable[[Agent, Role, Log, Emit], Agent]
    before_step: Callable[[], Awaitable[None]] = _nothing
    before_end: Callable[[TurnEnd], Awaitable[bool]] = _ends  # True if the turn is to go on.
    semaphores: defaultdict[int, asyncio.Semaphore] = field(default_factory=_semaphores)  # The main agent's count.

    @cached_property
    def gate(self) -> Gate:
        return self.build_gate(self)

    @property
    def main(self) -> Agent:
        return self.parent.main if self.parent else self

    @property
    def max_steps(self) -> int:
        return self.role.definition.max_iterations or self.config.settings.max_steps

    @property
    def caller(self) -> Caller:
        return self._caller_on(self.log.state.model)

    def _caller_on(self, model: str) -> Caller:
        is_local = self.is_local(model)
        stays_local = is_local and (not self.parent or self.parent.caller.stays_local)
        return Caller(self.role.name, model, is_local, stays_local, self.role.is_archivist)

    def tool_context(self, call_id: str) -> ToolContext:
        def progress(text: str) -> None:
            self.log.stream(call_id, text)
            self.emit(CallOutput(call_id, text))

        # A remote model's call stays one, even if the user has chosen a local model since: they may go back.
        author = reply.entry.model if (reply := self.log.last(Reply)) else ""
        return ToolContext(
            self.workspace,
            call_id,
            self.caller if self.is_local(author) else self._caller_on(author),
            self.log,
            self.main.log,
            self.files,
            self.context.result_budget,
            progress,
            self.ask if self.capabilities.can_ask else None,
            self.environment,
            self.jobs,
            self.buffers,
            line_numbers=self.toolbox.profile() is FULL and self.context.window >= NUMBERED_FROM,
        )
