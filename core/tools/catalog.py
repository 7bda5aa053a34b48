"""Every tool that exists in this process, by name."""

import asyncio
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

from sluice.core.errors import UsageError
from sluice.core.text import one_line
from sluice.core.tools.disclosure import BRIDGES
from sluice.core.tools.names import Spellings
from sluice.core.tools.schemas import describe, signature
from sluice.core.tools.search import Index
from sluice.core.tools.tool import Tool

MIN_HITS = 5
MAX_HITS = 8
LOCK_CHARS = 240  # What it takes to say which scope is off, and how to turn it on.
NAMING_WORDS = 32  # How far into a query the names of tools are looked for.


class Hits(NamedTuple):
    """The outcome of a search."""

    found: list[Tool[Any]]
    padding: list[Tool[Any]]  # Other tools, first those of the best match's server, to make MIN_HITS.


class Catalog:
    """The built-in tools, those that a program has added, and those of the connections. Each agent adds bridges."""

    def __init__(self, built_in: Sequence[Tool[Any]], missing_servers: Callable[[], Mapping[str, str]]) -> None:
        """`missing_servers` gives the state of each connection whose tools are not known."""
        self.built_in = frozenset(tool.spec.name for tool in built_in)
        self._own = list(built_in)
        self._connected: Sequence[Tool[Any]] = ()
        self.missing_servers = missing_servers
        self.version = 0  # Grows whenever the tools or their scopes change.
        self._rebuild()

    def add(self, tool: Tool[Any]) -> None:
        if tool.spec.name in self.names:
            raise UsageError(f"There is already a tool named {tool.spec.name}.")
        self._own.append(tool)
        self._rebuild()

    def set_connected(self, tools: Sequence[Tool[Any]]) -> None:
        self._connected = tools
        self._rebuild()

    def _rebuild(self) -> None:
        self.tools: dict[str, Tool[Any]] = {tool.spec.name: tool for tool in (*self._own, *self._connected)}
        self.names = *self.tools, *BRIDGES  # All that a call may name.
        self.locked = {name: tool.lock for name, tool in self.tools.items() if tool.lock}
        self.version += 1
        for derived in "_spellings", "_index":  # They are built again on first use.
            vars(self).pop(derived, None)

    @cached_property
    def _spellings(self) -> Spellings:
        tools = [(name, tool.connection, tool.action or name) for name, tool in self.tools.items()]
        return Spellings([*tools, *((name, "", name) for name in BRIDGES)])

    @cached_property
    def _index(self) -> asyncio.Future[Index]:
        specs = [tool.spec for tool in self.tools.values()]
        return asyncio.get_running_loop().run_in_executor(None, Index, specs)

    def absences(self) -> str:
        """The servers whose tools are missing, for a model that looks for one in vain."""
        return " ".join(f"The tools of {name} are unavailable ({why})." for name, why in self.missing_servers().items())

    def meanings(self, written: str) -> list[list[str]]:
        """The tools that a name may mean, in groups from the closest spelling to the loosest."""
        return self._spellings.meanings(written)

    def named_in(self, query: str) -> list[str]:
        """The tools that the whole query names, an exact name first. Then those that a word of it names."""
        exact = query.strip()
        named = [name for group in self.meanings(query) for name in sorted(group, key=lambda name: name != exact)]
        for word in query.split(maxsplit=NAMING_WORDS):
            # Within a sentence, a plain word such as `search` is not meant as a name.
            if "_" in word and (groups := self.meanings(word.strip(",;:`'\""))):
                named += groups[0]
        return named

    async def search(
        self, query: str, keep: Callable[[Tool[Any]], bool] = lambda _: True, limit: int = MAX_HITS
    ) -> Hits:
        building = self._index
        index = building.result() if building.done() else await asyncio.shield(building)
        taken = set()

        def untaken(*sources: Iterable[str]) -> Iterator[Tool[Any]]:
            for name in itertools.chain(*sources):
                if name not in taken and name in self.tools and keep(self.tools[name]):
                    taken.add(name)
                    yield self.tools[name]

        found = list(itertools.islice(untaken(self.named_in(query), index.ranked(query)), limit))
        neighbours = (name for name, tool in self.tools.items() if found and tool.connection == found[0].connection)
        missing = max(MIN_HITS - len(found), 0)
        return Hits(found, list(itertools.islice(untaken(neighbours, self.tools), missing)))

    def describe(self, tool: Tool[Any], budget: int | None = None) -> str:
        """With its schema, unless its scope is off."""
        return self.locked.get(tool.spec.name) or describe(tool.spec, budget)

    def signature(self, tool: Tool[Any], chars: int) -> str:
        """One line: how to call it, or why it cannot be called."""
        return one_line(tool.lock, LOCK_CHARS + chars) if tool.lock else signature(tool.spec, chars)
