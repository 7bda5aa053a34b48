"""One running Sluice: its conversations and their tools, from its start to its end."""

from __future__ import annotations

import asyncio
import contextlib
import importlib
import threading
from collections.abc import Callable, Coroutine, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self, TypeVar
from weakref import WeakValueDictionary

from msgspec.structs import replace

from sluice.core.engine import traces
from sluice.core.engine.checks import checked, instance, path_of
from sluice.core.engine.conversation import WORK_FOLDER, Conversation
from sluice.core.engine.resources import Resources
from sluice.core.entries import Note, Result, State
from sluice.core.errors import StoreError, UsageError
from sluice.core.home import Home
from sluice.core.instructions.definition import ARCHIVIST
from sluice.core.protocol import Capabilities, StateChanged
from sluice.core.settings import ServerSettings
from sluice.core.snapshots.heartbeat import stopped_in
from sluice.core.store.database import storable
from sluice.core.store.log import END, Log
from sluice.core.store.recovery import is_in_turn, recover
from sluice.core.tools.seen_files import SeenFiles
from sluice.providers.errors import ProviderError
from sluice.providers.services import services

if TYPE_CHECKING:
    from sluice.core.connections.pool import Connections
    from sluice.core.engine.agent import Agent
    from sluice.core.engine.archivist import Archivist
    from sluice.core.snapshots.history import ChangeHistory
    from sluice.core.store.search import Hit
    from sluice.core.tools.catalog import Catalog

T = TypeVar("T")
_FOR_A_TURN = "wiring", "builtin_tools", "idle_tasks", "dispatch", "work"


def _home_of(home: Home | Path | str) -> Home:
    if isinstance(home, Home):
        return Home(*(path_of(folder, "home") for folder in home))
    return Home.under(path_of(home, "home"))


def _texts(texts: Sequence[str], name: str) -> tuple[str, ...]:
    return tuple(checked([texts] if isinstance(texts, str) else texts, list[str], name))


def _wrote_memory(log: Log) -> bool:
    return any(item.entry.tool == "memory_write" for item in log.forwards(Result, rewound=True))


MAX_STRAY_DRAFTS = 20  # Conversations without a message that are passed over in search of the latest.


class Runtime(Resources):
    def __init__(
        self,
        workspace: Path | str = ".",
        home: Home | Path | str | None = None,
        *,
        capabilities: Capabilities = Capabilities(),  # noqa: B008 - it is frozen.
        allow: Sequence[str] = (),
        send_to: Sequence[str] = (),
        servers: Mapping[str, ServerSettings] = {},
        lenient: bool = False,
    ) -> None:
        """`allow` are rules, as with `--allow`, and `servers` are MCP servers beside those of the settings.

        `send_to` are the remote providers that may get a local conversation without a card, as with `--send-to`.
        `lenient` is for a command that must work with broken settings.
        """
        self.send_to = _texts(send_to, "send_to")
        self._servers = checked(dict(instance(servers, Mapping, "servers")), dict[str, ServerSettings], "servers")
        self.conversations: dict[str, Conversation] = {}
        self.current: Conversation | None = None  # The one on screen.
        self.is_warm = False  # `warm_up` is done.
        self.agents: WeakValueDictionary[str, Agent] = WeakValueDictionary()  # By the ids of their logs.
        self.unsaved: list[str] = []  # Once it is closed: the messages, replies and drafts that could not be stored.
        self._tasks: set[asyncio.Task[Any]] = set()
        self._is_closed = False
        super().__init__(
            path_of(workspace, "workspace").resolve(),
            Home.find() if home is None else _home_of(home),
            checked(capabilities, Capabilities, "capabilities"),
            _texts(allow, "allow"),
            lenient=lenient,
        )

    @cached_property
    def catalog(self) -> Catalog:
        from sluice.core.engine.builtin_tools import builtin_tools
        from sluice.core.tools.catalog import Catalog

        return Catalog(builtin_tools(self), lambda: self.connections.missing())

    @cached_property
    def connections(self) -> Connections:
        from sluice.core.connections.environment import Environment
        from sluice.core.connections.pool import Connections

        environment = Environment(
            self.workspace,
            self.home,
            self.config,
            self.store,
            lambda: self.trust.granted,
            self.capabilities.is_attended,
            self.announcer.say,
            self.background,
            self._servers,
        )
        return Connections(environment, lambda tools: self.catalog.set_connected(tools))

    @cached_property
    def archivist(self) -> Archivist:
        from sluice.core.engine.archivist import Archivist

        return Archivist(
            self.memory,
            self.store,
            self.config,
            self.roster,
            self.announcer.say,
            self.background,
            others_are_busy=lambda but: any(chat.busy for chat in self.conversations.values() if chat.id != but),
            is_in_new_conversation=lambda: bool(self.current and not self.current.log.last_seq),
        )

    def reconsider_cards(self) -> None:
        """Close the cards, in any conversation, that a change of rules or trust has made needless."""
        for conversation in tuple(self.conversations.values()):
            conversation.cards.reconsider()

    async def record_trust(self, trusted: bool, files: dict[str, bytes]) -> None:
        """`files` are those that the user was shown."""
        self.apply_trust()
        self.trust.record(trusted, files)
        self.announcer.say(f"This workspace is {'' if self.trust.granted else 'not '}trusted. /trust changes that.")
        self.reconsider_cards()
        self.apply_trust()
        await self.connections.start()

    def apply_trust(self) -> None:
        """Brings the agents and the connections in line with trust as it is now."""
        before, self.trusted_files = self.trusted_files, self.trust.in_force if self.was_asked_for_trust else ""
        if before not in (None, self.trusted_files):
            self.roster.reload()
            self.connections.reconcile()
            for conversation in tuple(self.conversations.values()):
                conversation.emit(StateChanged())

    @property
    def _starts_in_work_mode(self) -> bool:
        return self.settings.work or bool(self.store.fact(self.workspace, "work", bool))

    def new(self) -> Conversation:
        self.config.refresh()
        settings, work = self.settings, self._starts_in_work_mode
        state = State(
            model=settings.model or settings.tiers.reasoning,
            auto_accept=settings.auto_accept or work,
            work=work,
            max_cost=settings.max_cost,
        )
        return self._adopt(self.store.create(self.workspace, state))

    def open(self, id_or_prefix: str) -> Conversation:
        instance(id_or_prefix, str, "The id")
        log_id = self.store.open(id_or_prefix).id if id_or_prefix not in self.conversations else id_or_prefix
        if log_id in self.conversations:
            return self.conversations[log_id]
        log = self.store.resume(log_id)
        if folder := self.store.fact(log_id, WORK_FOLDER, str) or (log.header.workspace if log.state.work else ""):
            self.store.set_fact(log_id, WORK_FOLDER, folder)
            is_here = folder == storable(str(self.workspace))
            log.state.work = log.state.auto_accept and (is_here or self._starts_in_work_mode)
        return self._adopt(log)

    def latest(self, *, or_draft: bool = False) -> Conversation:
        """With `or_draft`, it may be one in which nothing has been sent yet."""
        return self.open(self._latest_id(or_draft=or_draft))

    def _latest_id(self, *, or_draft: bool = False) -> str:
        for header in self.store.headers(self.workspace, limit=MAX_STRAY_DRAFTS):
            if or_draft or self.store.open(header.id).last_seq:
                return header.id
        raise UsageError(f"There is no conversation to continue in {self.workspace}. `sluice list` shows them all.")

    def hide_secrets(self, text: str) -> str:
        """For text that becomes part of a user's message, but that they did not type."""
        self.known_secrets.refresh()
        return self.store.secrets.hide(text)

    def changes_of(self, id_or_prefix: str | None = None) -> ChangeHistory:
        """For reading, even while another Sluice has the conversation open. By default this folder's latest."""
        from sluice.core.snapshots.history import ChangeHistory

        log = self.store.open(self._latest_id() if id_or_prefix is None else id_or_prefix)
        if is_in_turn(log):  # Unless it still runs, it was killed, and its last changes have yet to be recorded.
            with contextlib.suppress(StoreError):
                return self.open(log.id).changes
        return ChangeHistory(log, self.snapshots)

    def fork(self, source: Conversation, before: int = END) -> Conversation:
        instance(source, Conversation, "What is forked")
        log = self.store.create(self.workspace, replace(source.state, title=f"{source.state.title} (fork)", draft=""))
        self.store.copy(source.log, log, before=before)
        SeenFiles(self.store, source.id).copy_to(log.id, before)
        for name, seq in self.store.facts(source.id, ARCHIVIST, int).items():  # How far it has read.
            self.store.set_fact(log.id, ARCHIVIST + name, min(seq, log.last_seq))
        recover(log, "The fork was made during this turn.")
        fork = self._adopt(log)
        if source.log.header.workspace != log.header.workspace:
            log.append(Note(f"The workspace is now {log.header.workspace}.", "workspace"))
            self.archivist.skip(log)
        elif rules := source.rules.saved("conversation"):
            fork.rules.save("conversation", rules)
        return fork

    async def release(self, conversation: Conversation) -> None:
        """Stops its work and frees it, for another Sluice or a later `open`."""
        await instance(conversation, Conversation, "What is released").close()
        if self.conversations.get(conversation.id) is conversation:
            self.forget(conversation)

    def forget(self, closed: Conversation) -> None:
        del self.conversations[closed.id]
        self.store.release(closed.id)

    async def delete(self, log_id: str) -> None:
        if instance(log_id, str, "The id") not in self.conversations:
            log_id = self.store.open(log_id).id
        if conversation := self.conversations.pop(log_id, None):
            await conversation.close()
        from sluice.core.engine.work import prune, workspaces_of

        self.clear_up_after_kills()
        log = self.store.open(log_id) if self.store.has(log_id) else None
        workspaces = workspaces_of(log) if log else set()
        if log and (self.store.children(log_id) or _wrote_memory(log)):  # The archivist is among its agents.
            for workspace in map(Path, workspaces):
                self.memory_of(workspace).forget_removed()
        try:
            await self.store.delete(log_id)
        finally:
            self.home.copy_file.unlink(missing_ok=True)
            if log:
                traces.clear_logs(self.home, log.header.created)
            for workspace in map(Path, workspaces):
                await prune(self.store, self.home, self.config, workspace)
                traces.mark_sandbox(self.home, workspace)
                await self._clear_sandbox_if_due(workspace)

    async def _clear_sandbox_if_due(self, workspace: Path) -> None:
        if traces.is_sandbox_due(self.store, self.home, workspace):
            await asyncio.to_thread(traces.clear_sandbox, self.home, workspace)

    def search(self, query: str = "", limit: int = -1) -> list[Hit]:
        """The stored conversations of every workspace that match, newest first. With no query, all of them."""
        from sluice.core.store.search import Hit, search_conversations

        instance(limit, int, "limit")
        if instance(query, str, "The query"):
            return search_conversations(self.store.db, query, limit)
        return [Hit(header, 0, "") for header in self.store.headers(limit=limit)]

    def export(self, id_or_prefix: str, format: Literal["md", "json"]) -> str:
        from sluice.core.store.exchange import open_whole, to_json, to_markdown

        write = to_json if checked(format, Literal["md", "json"], "format") == "json" else to_markdown
        return write(self.store, open_whole(self.store, instance(id_or_prefix, str, "The id")))

    def import_file(self, path: Path | str) -> str:
        """Add a conversation that was exported as JSON. Returns its id."""
        from sluice.core.store.exchange import from_json

        return from_json(self.store, path_of(path, "The file"))

    def add_tool(self, function: Callable[..., object], *, read_only: bool = False) -> None:
        """Offer a function to the models of every conversation. Auto-accept covers it only if it is `read_only`."""
        from sluice.core.tools.function import FunctionTool

        self.catalog.add(FunctionTool(function, read_only=instance(read_only, bool, "read_only")))

    def clear_up_after_kills(self) -> None:
        """In every workspace. It comes before anything reads a workspace's instructions, or drops its snapshots."""
        for stopped in stopped_in(self.home.heartbeats):
            from sluice.core.engine.work import clear_up_after

            if notice := clear_up_after(stopped, self.home, self.config):
                self.announcer.say(notice, assertive=True)

    def _adopt(self, log: Log) -> Conversation:
        self.clear_up_after_kills()
        self.store.claim(log.id)
        conversation = self.conversations[log.id] = Conversation(self, log)
        self.current = self.current or conversation
        return conversation

    def background(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        """Run work that nobody waits for. A failure is announced, and closing cancels it."""
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._finished)
        if self._is_closed:  # A frontend's timer can outlast it.
            task.cancel()
        return task

    def _finished(self, task: asyncio.Task[Any]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and (error := task.exception()):
            self.report(error)

    async def warm_up(self) -> None:
        """Call once the screen is up: loads what the first turn needs, and starts the connections."""
        for module in _FOR_A_TURN:
            await asyncio.to_thread(importlib.import_module, f"sluice.core.engine.{module}")
        self.apply_trust()
        await self.connections.start()
        await self.guard_stored_keys()
        self.is_warm = True
        if (chat := self.current) and (chat.log.last_seq or chat.state.draft):
            chat.read_ahead()
        from sluice.core.engine.work import get_ready_for_commands

        threading.Thread(target=get_ready_for_commands, daemon=True).start()  # Quitting does not wait for it.

    async def guard_stored_keys(self) -> None:
        """Learn the keys of connections and the keyring before they are needed, so that a pasted one is not stored."""
        from sluice.providers.credentials import Credentials

        if self.settings.mcp or self._servers:
            self.connections.refresh()
        credentials = Credentials(self.home.cache)  # `providers` is slow to import, and most users have no such key.
        for service in services(self.settings.providers).values():
            if credentials.has_stored(service):
                with contextlib.suppress(ProviderError):  # The request that needs the key reports it.
                    await self.providers.credentials.key(service)

    async def close(self) -> None:
        for conversation in tuple(self.conversations.values()):  # One that is off screen may be let go meanwhile.
            await conversation.close()
        self._is_closed = True
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        await self._flush_store()
        self.announcer.flush()
        if "connections" in vars(self):
            await self.connections.close()
        if "providers" in vars(self):
            await self.providers.close()
        if "snapshots" in vars(self):
            from sluice.core.engine.work import prune

            is_due = self.snapshots.is_due_for_pruning
            self.snapshots.close()
            if is_due:
                await prune(self.store, self.home, self.config, self.workspace)
        if "store" in vars(self):
            await self._flush_store()
            for log_id in self.conversations:
                self.store.release(log_id)
            with contextlib.suppress(StoreError):
                await self._clear_sandbox_if_due(self.workspace)
            self.unsaved = self.store.unsaved_text()
            self.store.close()
        self.conversations.clear()

    async def _flush_store(self) -> None:
        if "store" in vars(self):
            with contextlib.suppress(StoreError):  # It has been announced.
                await self.store.writer.flush()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()
