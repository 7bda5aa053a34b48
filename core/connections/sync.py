"""Copying a connection's resources, or the pages of a read-only tool, into the index behind `memory_search`."""

from __future__ import annotations

import asyncio
import json
from collections.abc import AsyncIterator, Callable
from functools import partial
from typing import TYPE_CHECKING, Literal
from urllib.parse import unquote, urlsplit

from msgspec import Struct

from sluice.core.connections.large_results import packed_text
from sluice.core.connections.pages import Item, by_digest, documents_of, next_page
from sluice.core.connections.results import as_output
from sluice.core.connections.scopes import scope_is_off
from sluice.core.dialogs import Progress
from sluice.core.errors import SluiceError, ToolError, UsageError
from sluice.core.patterns.paths import is_credential
from sluice.core.secrets.filter import SecretFilter
from sluice.core.store.search import Document, document_counts, document_keys, forget_documents, put_document
from sluice.core.store.store import Store
from sluice.core.text import count, one_line
from sluice.core.tools.names import SEPARATOR, Spellings
from sluice.core.tools.repair import repaired
from sluice.core.tools.schemas import compact
from sluice.core.tools.tool import Effects
from sluice.providers.messages import Json

if TYPE_CHECKING:
    from sluice.core.connections.connection import Connection
    from sluice.core.connections.tool import ServerTool

READ_RESOURCE = "read_resource"
READS_AT_ONCE = 8
MAX_PAGES, MAX_PAGES_ALIKE = 100_000, 50
DOCUMENT_CHARS = 2_000_000


class Job(Struct):
    """One thing to copy, and how far it has got. It is stored with each batch of documents."""

    tool: str = ""  # The server's own name for it. Empty for the resources.
    arguments: Json = {}
    state: Literal["unfinished", "finished"] = "unfinished"
    done: int = 0
    total: int | None = None
    skipped: int = 0
    after: str = ""  # The last resource that was copied. They are taken in the order of their URIs.
    page: Json = {}  # The arguments that ask for the tool's next page.
    problem: str = ""

    @property
    def key_prefix(self) -> str:
        return f"{self.tool}({compact(self.arguments)}) " if self.tool else "resource "


class Sync:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._env = connection.env
        self._task: asyncio.Task[None] | None = None
        self._watchers: list[Progress] = []
        self._owner = f"connection {connection.server.source}"

    @property
    def running(self) -> bool:
        return bool(self._task and not self._task.done())

    @property
    def jobs(self) -> list[Job]:
        """The latest is last."""
        return self._env.store.fact(self._owner, "sync", list[Job]) or []

    @property
    def unfinished(self) -> list[Job]:
        return [job for job in self.jobs if job.state == "unfinished"]

    def _save(self, job: Job) -> None:
        others = [other for other in self.jobs if other.key_prefix != job.key_prefix]
        self._env.store.set_fact(self._owner, "sync", [*others, job])

    @property
    def status(self) -> str:
        if not (jobs := self.jobs):
            return "never synced"
        job = jobs[-1]
        done = f"{job.done:,} of {job.total:,}" if job.total else count(job.done, "document")
        if self.running:
            return f"syncing, {done}" if job.done or job.total else "syncing"
        if job.state == "unfinished":
            return f"sync stopped at {done}: {job.problem}" if job.problem else f"sync stopped at {done}"
        skipped = f", {job.skipped:,} skipped (unreadable, not text, or credentials)" if job.skipped else ""
        return f"synced {count(job.done - job.skipped, 'document')}{skipped}"

    async def start(self, tool: str = "", arguments: Json | None = None) -> None:
        """Checks all that can be checked, then goes on in the background. An unfinished copy is resumed."""
        connection = self._connection
        if "read" not in connection.server.settings.scopes:
            raise UsageError(f"Sync needs the read scope of {connection.name}, which is off.")
        session = await connection.connected()
        job = Job()
        if tool:
            found = self._tool(tool)
            valid = found.validate(repaired(arguments, found.accepts))
            job = Job(found.action, dict(sorted(valid.items())))
        elif not session.has_resources:
            raise UsageError(f"{connection.name} has no resources. Name a read-only tool whose pages are to be copied.")
        if self.running:
            raise UsageError(f"{connection.name} is already being synced.")
        job = next((old for old in self.unfinished if old.key_prefix == job.key_prefix), job)
        job.problem = ""
        self._save(job)
        self._task = self._env.background(self._run(job))

    def _tool(self, written: str) -> ServerTool:
        tools = {tool.spec.name: tool for tool in self._connection.tools}
        meant = Spellings((name, tool.connection, tool.action) for name, tool in tools.items()).meanings(written)
        if not meant or len(meant[0]) > 1:
            names = one_line(", ".join(tool.action for tool in tools.values() if tool.scope == "read"), 400) or "none"
            raise UsageError(f"{self._connection.name} has no tool named {written}. Its read-only tools: {names}.")
        [name] = meant[0]
        if (tool := tools[name]).scope != "read":
            raise UsageError(
                f"{tool.action} is in the {tool.scope} scope. Only a tool in the read scope can be synced."
            )
        return tool

    async def watch(self, progress: Progress) -> Job:
        """Until it ends. Cancelling this leaves it running."""
        self._watchers.append(progress)
        try:
            if self._task:
                job = self.jobs[-1]
                progress(job.done, job.total)
                await asyncio.wait([self._task])
        finally:
            self._watchers.remove(progress)
        return self.jobs[-1]

    async def stop(self) -> None:
        if self._task and self._task.cancel():
            await asyncio.wait([self._task])

    async def forget(self, *, everywhere: bool = False) -> None:
        """`everywhere` takes in its copies for other workspaces, if it serves one at a time."""
        await self.stop()
        server, sources = self._connection.server, {self._connection.server.source}
        if everywhere and server.serves:
            sources |= {each for each in document_counts(self._env.store.db) if each.partition(" (")[0] == server.name}
        for source in sources:
            await self._env.store.in_thread(partial(_forget, source))
            self._env.store.set_fact(f"connection {source}", "sync", [])

    async def _run(self, job: Job) -> None:
        db, source = self._env.store.db, self._connection.server.source
        # Documents that are not met again are dropped at the end, but not by a resumed run, which meets only some.
        earlier = {key for key in document_keys(db, source) if key.startswith(job.key_prefix)}
        gone = set() if job.done else earlier
        try:
            batches = self._pages(job, lambda: gone.update(earlier)) if job.tool else self._resources(job, gone.discard)
            async for batch in batches:
                documents = [Document(source, job.key_prefix + key, title, text) for key, title, text in batch]
                await self._env.store.in_thread(partial(_put, documents, self._env.store.secrets))
                gone -= {document.key for document in documents}
                self._save(job)
                for watcher in self._watchers:
                    watcher(job.done, job.total)
                if "read" not in self._connection.server.settings.scopes:
                    raise ToolError("The read scope was turned off.")
            await self._env.store.in_thread(lambda store: forget_documents(store.db, source, gone))
            job.state = "finished"
        except SluiceError as error:
            job = self.jobs[-1]
            job.problem = str(error)
        self._save(job)
        self._task = None
        self._env.notify(f"{self._connection.name}: {self.status}", assertive=bool(job.problem))

    async def _resources(self, job: Job, keep: Callable[[str], None]) -> AsyncIterator[list[Item]]:
        listed = await self._connection.request(lambda session: session.resources())
        titles = {each["uri"]: each.get("title") or each["name"] for each in listed}
        waiting = sorted(uri for uri in titles if uri > job.after)
        job.total = len(titles)
        job.done = len(titles) - len(waiting)
        for start in range(0, len(waiting), READS_AT_ONCE):
            uris = waiting[start : start + READS_AT_ONCE]
            answers = await asyncio.gather(*map(self._read, uris), return_exceptions=True)
            batch = []
            for uri, answer in zip(uris, answers, strict=True):
                if type(answer) is ToolError:  # Only this one failed, not the connection. Its earlier copy stays.
                    keep(job.key_prefix + uri)
                elif isinstance(answer, BaseException):
                    raise answer
                elif answer:
                    batch.append(Item(uri, titles[uri], answer))
            job.after = uris[-1]
            job.done += len(uris)
            job.skipped += len(uris) - len(batch)
            yield batch

    async def _read(self, uri: str) -> str:
        extra = self._env.config.settings.policy.credentials
        if uri.lower().startswith("file:") and is_credential(unquote(urlsplit(uri).path), extra):
            return ""
        contents = await self._connection.request(lambda session: session.read(uri))
        return "\n".join(each["text"] for each in contents if each.get("text"))

    async def _pages(self, job: Job, on_restart: Callable[[], None]) -> AsyncIterator[list[Item]]:
        seen: dict[str, int] = {}  # By key, a hash of the text.
        seen_pages: set[str] = set()
        without_new_keys = 0  # Pages in a row. A server that ignores the page's number may still vary its words.
        for _ in range(MAX_PAGES):
            tool = self._tool(job.tool)  # Each time, as the user may reclassify it meanwhile.
            arguments = job.arguments | job.page
            try:
                result = await tool.call(arguments)
                if (output := as_output(result)).is_error:
                    raise ToolError(f"{job.tool} failed: {one_line(output.text, 300)}")
            except ToolError as error:
                if type(error) is not ToolError or seen_pages or not job.page:
                    raise
                job.page, job.done = {}, 0  # The cursor that it resumed from may have expired.
                on_restart()
                continue
            structured = result.get("structuredContent")
            structured = json.loads(text) if (text := packed_text(structured)) else structured
            items = documents_of(structured, output.text, title=job.tool)
            without_new_keys = 0 if any(item.key not in seen for item in items) else without_new_keys + 1
            items = [item if seen.get(item.key) in (None, hash(item.text)) else by_digest(item) for item in items]
            fresh = [item for item in items if item.key not in seen]
            seen |= {item.key: hash(item.text) for item in fresh}
            size = len(fresh) if without_new_keys < MAX_PAGES_ALIKE else 0
            page = next_page(tool.spec.schema, arguments, structured, output.text, size=size)
            job.page = page or job.page
            job.done += len(fresh)
            yield fresh
            if not page or compact(page) in seen_pages:
                return
            seen_pages.add(compact(page))


def _forget(source: str, store: Store) -> None:
    forget_documents(store.db, source)


def _put(documents: list[Document], secrets: SecretFilter, store: Store) -> None:
    hidden = [
        document._replace(title=secrets.hide(document.title), text=secrets.hide(document.text)[:DOCUMENT_CHARS])
        for document in documents
    ]
    with store.db.transaction():
        for document in hidden:
            put_document(store.db, document)


def reading_effects(connection: Connection) -> Callable[[str], Effects] | None:
    """Reading a document, given its key, is judged like the call that copied it. None if a scope rules that out."""
    jobs = {job.key_prefix: _effects_of(job, connection) for job in (*connection.sync.jobs, Job())}
    if any(effects.refusal for effects in jobs.values()):
        return None
    return lambda key: jobs[next((prefix for prefix in jobs if key.startswith(prefix)), Job().key_prefix)]


def _effects_of(job: Job, connection: Connection) -> Effects:
    action = job.tool or READ_RESOURCE
    tool = connection.tool(job.tool)
    name = tool.spec.name if tool else connection.prefix + SEPARATOR + action
    scope = tool.scope if tool else "read"
    settings = connection.server.settings
    refusal = "" if settings.enabled and scope in settings.scopes else scope_is_off(name, connection.name, scope)
    subject = f"synced from {connection.name}"
    return Effects(name, subject, scope == "read", action=action, arguments=job.arguments, refusal=refusal)
