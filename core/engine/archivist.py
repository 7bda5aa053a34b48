"""The background agent that distils conversations into memory."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Coroutine, Iterator
from itertools import accumulate, islice
from typing import Any
from urllib.parse import urlsplit

from msgspec import Struct

from sluice.core.config import Config
from sluice.core.context.cutting import cut_to_tokens, latest_batches
from sluice.core.context.tokens import estimate
from sluice.core.engine.agent import Agent
from sluice.core.engine.subagents import model_for
from sluice.core.engine.turn import run_turn
from sluice.core.entries import Compaction, Reply, Result, State, TurnEnd, User, spoken
from sluice.core.errors import EXPECTED, SluiceError
from sluice.core.instructions.definition import ARCHIVIST
from sluice.core.instructions.role import Role
from sluice.core.instructions.roster import Roster
from sluice.core.memory.file import Memory, lines_added
from sluice.core.memory.tools import MemoryWrite
from sluice.core.protocol import Event, FromAgent, Notify, Spent
from sluice.core.store.log import Log
from sluice.core.store.store import Store
from sluice.core.text import count, one_line

DUE_TOKENS, DUE_CALLS, DUE_TURNS = 4000, 8, 4  # All three must have passed since its last run.
MAX_BATCHES = 4
BATCH_TOKENS = 16_000

# Facts that the store keeps for a conversation: its last entry when the archivist last succeeded, and last tried.
_READ, _TRIED = f"{ARCHIVIST} read", f"{ARCHIVIST} tried"


def _has_grown(log: Log, since: int) -> bool:
    """Reads no further than it must."""

    def has(least: int, kind: type[Result | TurnEnd]) -> bool:
        return len(list(islice(log.forwards(kind, after=since), least))) == least

    entries = (item.entry for item in log.forwards(User, Reply, Result, after=since))
    totals = accumulate(estimate(entry.text if isinstance(entry, Result) else spoken(entry)) for entry in entries)
    return has(DUE_TURNS, TurnEnd) and has(DUE_CALLS, Result) and any(total >= DUE_TOKENS for total in totals)


def _said(log: Log, after: int, through: int, tokens: int) -> Iterator[str]:
    """Newest first, each cut to leave room in a batch of `tokens`. Attachments, calls and output are left out."""
    for item in log.backwards(User, Reply, Result, before=through + 1):
        if item.seq <= after:
            return
        if isinstance(item.entry, Result):
            if item.entry.tool == MemoryWrite.name and item.entry.outcome in ("ok", "denied"):
                yield f"[The user has already decided on this, so do not save it: {item.entry.subject}]"
            continue
        if not (text := spoken(item.entry).strip()):
            continue
        if isinstance(item.entry, User):
            yield f"User: {cut_to_tokens(text, tokens // 2)}"
        else:
            yield f"Assistant: {cut_to_tokens(text, tokens // 4)}"


class Archivist(Struct):
    """There is one for the workspace, as there is one memory. Its methods take a conversation's main agent or log."""

    memory: Memory
    store: Store
    config: Config
    roster: Roster
    notify: Notify
    background: Callable[[Coroutine[Any, Any, None]], asyncio.Task[None]]
    others_are_busy: Callable[[str], bool]  # Than the conversation with this id.
    is_in_new_conversation: Callable[[], bool]  # The user is.
    _task: asyncio.Task[None] | None = None
    _reading: str = ""  # The id of the conversation that `_task` is for.

    def is_due(self, log: Log) -> bool:
        state = log.state
        if not self.config.settings.memory.archivist or state.plan or not state.tools or state.is_over_budget:
            return False
        if self.roster.is_broken(ARCHIVIST) or not self.memory.is_of(log.header.workspace):
            return False
        return _has_grown(log, self.store.fact(log.id, _TRIED, int) or 0)

    def consider(self, main: Agent) -> None:
        """Call when a conversation has come to rest, or has been left for a new one."""
        is_free = not self._task or self._task.done()
        if is_free and not self.others_are_busy(main.log.id) and self.is_due(main.log):
            self._task, self._reading = self.background(self._run(main)), main.log.id

    def skip(self, log: Log) -> None:
        """What has been said so far is about another workspace."""
        self.store.set_fact(log.id, _READ, log.last_seq)
        self.store.set_fact(log.id, _TRIED, log.last_seq)

    def failed(self, log: Log, why: str) -> None:
        self.notify(f"The archivist failed, and will try again later. {why}")
        self.store.set_fact(log.id, _TRIED, log.last_seq)

    async def stop(self, log: Log | None = None) -> None:
        """A run that gives way does not count, so it is made again when its conversation next comes to rest.

        With `log`, only a run for that conversation stops. One that the user has left may never come to rest again.
        """
        if self._task and (log is None or log.id == self._reading) and self._task.cancel():
            await self.wait()

    async def wait(self) -> None:
        if self._task:
            await asyncio.wait([self._task])

    async def _run(self, main: Agent) -> None:
        store, log, end = self.store, main.log, main.log.last_seq
        try:
            agent = self._new_agent(main)
            if self._would_leak(agent):
                return
            if _shares_cache(agent, main) and not await self._reach_boundary(main):
                return  # It would push the conversation out of the server's cache.
            self.notify("The archivist is updating memory.")
            await self._distil(agent, store.fact(log.id, _READ, int) or 0, end)
        except EXPECTED as error:
            self.failed(log, str(error))
        else:
            store.set_fact(log.id, _READ, end)
            store.set_fact(log.id, _TRIED, end)

    async def _distil(self, first: Agent, after: int, through: int) -> None:
        """Each batch is read by a new agent, on the model of the first."""
        memory = self.memory
        room = min(BATCH_TOKENS, (await first.context.preview()).epoch.entry.allowance)
        for_batch, for_memory = room * 2 // 3, room // 4
        said = _said(first.main.log, after, through, for_batch)
        before, agent, has_changed = memory.read(), first, False
        try:
            for batch in latest_batches(said, for_batch, MAX_BATCHES):
                agent = self._new_agent(first.main)
                agent.log.state.model = first.log.state.model  # The user may have chosen a remote one meanwhile.
                await _read_batch(agent, cut_to_tokens(memory.read_for(agent.caller), for_memory), "\n\n".join(batch))
                has_changed |= _has_saved(agent)
        finally:
            if has_changed := has_changed or _has_saved(agent):  # Also in a run that failed or was stopped.
                memory.set_undo_point(before)
                self._announce_saved(before, memory.read())
        if not has_changed:
            self.notify("The archivist found nothing new to remember.")

    def _new_agent(self, main: Agent) -> Agent:
        """Only its costs are passed on. It takes the conversation's model if its own may not see the conversation."""

        def emit(event: Event) -> None:
            if isinstance(event, Spent):
                main.emit(FromAgent(ARCHIVIST, event.model, log.id, "", event))

        definition = self.roster.definitions[ARCHIVIST]
        log = self.store.create(main.workspace, State(ARCHIVIST, model_for(definition, main)), parent=main.log.id)
        agent = main.build_child(main, Role(definition), log, emit)
        if self._would_leak(agent):
            log.state.model = main.log.state.model
        return agent

    def _would_leak(self, agent: Agent) -> bool:
        return not agent.model().local and self.memory.is_local_only(agent.main.log.state)

    async def _reach_boundary(self, main: Agent) -> bool:
        """Whether the next request starts an epoch, here or in a new conversation. Cheap compaction may make it so."""
        if self.is_in_new_conversation() or main.context.at_boundary:
            return True
        # In work with tools, compactions fall in the middle of turns. Once they have begun, the next comes early.
        last = main.log.last(Compaction)
        return bool(last and last.entry.kind != "undone") and await main.context.compactor.run("early")

    def _announce_saved(self, before: str, after: str) -> None:
        added, removed = lines_added(before, after), lines_added(after, before)
        gist = f": {one_line(' '.join(added), 80)}" if added else "."
        gone = f" It removed: {one_line(' '.join(removed), 80)}" if removed else ""
        self.notify(
            f"The archivist saved {count(len(added), 'line')} to memory (/memory undo takes it back){gist}{gone}"
        )


async def _read_batch(agent: Agent, known: str, said: str) -> None:
    agent.log.append(User(f"Memory so far:\n{known or '(empty)'}\n\nThe conversation:\n{said}"))
    ending = await run_turn(agent)
    if _has_saved(agent):
        return
    if ending.stop_reason != "finished":
        raise SluiceError(ending.error or f"It stopped early ({ending.stop_reason}).")
    if (last := agent.log.last(Result)) and last.entry.is_error and last.entry.tool == MemoryWrite.name:
        raise SluiceError(last.entry.text.partition(". ")[0])  # As when memory is full. The rest is for the model.


def _has_saved(agent: Agent) -> bool:
    return any(item.entry.diff for item in agent.log.forwards(Result))


def _shares_cache(one: Agent, other: Agent) -> bool:
    servers = {
        urlsplit(agent.model().service.base_url).netloc.replace("localhost", "127.0.0.1") for agent in (one, other)
    }
    return other.model().local and len(servers) == 1
