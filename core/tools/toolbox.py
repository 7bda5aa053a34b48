"""One agent's tools: which are advertised, what it has been told of them, and which real tool a call means."""

from __future__ import annotations

from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from fnmatch import fnmatchcase
from typing import Any

from sluice.core.entries import Compaction, Disclosed, Epoch
from sluice.core.errors import InvalidArguments, ToolError
from sluice.core.settings import ToolSettings
from sluice.core.store.log import Log
from sluice.core.text import one_line
from sluice.core.tools import disclosure
from sluice.core.tools.arguments import as_object
from sluice.core.tools.bridges import NO_NESTING, CallByName, ToolDescribe, ToolSearch, unwrap
from sluice.core.tools.catalog import Catalog
from sluice.core.tools.disclosure import CALL, SEARCH, listing
from sluice.core.tools.names import nearest
from sluice.core.tools.offers import SIGNATURE_CHARS, offers
from sluice.core.tools.profiles import Profile
from sluice.core.tools.repair import WrittenNumber, repaired
from sluice.core.tools.schemas import tokens, total_tokens
from sluice.core.tools.tool import Tool
from sluice.providers.messages import Json, ToolCall, ToolSpec
from sluice.providers.small.names import folded, readings

NEAREST = 5
CANDIDATES_SHOWN = 20


def _is_core(tool: Tool[Any], window: int) -> bool:
    return tool.advertised_from is not None and window >= tool.advertised_from


def _spelled_out(names: Sequence[str], window: int) -> str:
    whole = ", ".join(names)
    return whole if len(whole) <= min(2000, window // 5) else listing(names, (), window)


class Toolbox:
    def __init__(
        self,
        catalog: Catalog,
        log: Log,
        settings: Callable[[], ToolSettings],
        excludes: Callable[[Tool[Any]], str],
        ready: Callable[[], Awaitable[None]],
        profile: Callable[[], Profile],
    ) -> None:
        """`excludes` says why the agent may not use a tool, if so. `ready` waits, with a limit, for unknown tools."""
        self.excludes = excludes
        self.ready = ready
        self.profile = profile
        self._catalog = catalog
        self._log = log
        self._settings = settings
        self._bridges = {kind.spec.name: kind(self, catalog) for kind in (ToolSearch, ToolDescribe, CallByName)}
        self._toolkit = ""  # The connection that a sub-agent is bound to.
        self._for_task: list[str] = []  # The toolkit's tools, best match first.
        self._wanted: list[str] = []  # What the user's latest request asks for, best first.
        self._told_as_of: object = None

    def permits(self, tool: Tool[Any]) -> bool:
        return tool.is_bridge or not self.excludes(tool)

    def get(self, name: str) -> Tool[Any] | None:
        """By its exact name."""
        return self._bridges.get(name) or self._catalog.tools.get(name)

    def _permitted(self) -> dict[str, Tool[Any]]:
        return {name: tool for name, tool in self._catalog.tools.items() if self.permits(tool)}

    def _callable(self) -> dict[str, ToolSpec]:
        return {name: tool.spec for name, tool in self._permitted().items() if not tool.lock}

    async def bind(self, toolkit: str, task: str) -> None:
        """Start with the schemas of one connection that best match the task."""
        self._toolkit = toolkit
        own = [name for name, tool in self._catalog.tools.items() if tool.connection == toolkit]

        def is_own(tool: Tool[Any]) -> bool:
            return tool.connection == toolkit

        strong = await offers(self._catalog, task, is_own)
        found, _ = await self._catalog.search(task, is_own, len(own))
        self._for_task = list(dict.fromkeys([*strong, *(tool.spec.name for tool in found), *own]))

    async def look_for(self, request: str, window: int) -> None:
        """Find the tools that the user's request asks for, unless the model is shown all of them anyway."""
        specs = self._callable()
        is_deferred = self.profile().tools or disclosure.defers(self._settings().disclosure, [*specs.values()], window)
        if not is_deferred and specs.keys() <= self._catalog.built_in:
            self._wanted = []
            return
        own = {spec.name for spec in self.profile().tools}

        def may_offer(tool: Tool[Any]) -> bool:
            is_at_hand = tool.spec.name in own or tool.advertised_from == 0
            return not (is_at_hand or tool.lock or self.excludes(tool))

        self._wanted = await offers(self._catalog, request, may_offer)
        if own and "web_fetch" in self._wanted and "result_read" not in self._wanted:
            self._wanted.append("result_read")  # Most pages are cut, and cannot be asked for in parts as a file can.

    def offer(self, advertised: Sequence[ToolSpec]) -> str:
        """A note on those of them that are not advertised, if a bridge leads to them."""
        names = {spec.name for spec in advertised}
        missing = [tool for name in self._wanted if name not in names and (tool := self.get(name))]
        if not missing or CALL.name not in names:
            return ""
        lines = (self._catalog.signature(tool, SIGNATURE_CHARS) for tool in missing)
        return "\n".join([f"These tools may fit the request. Call one with {CALL.name}.", *lines])

    def advertised(self, window: int) -> tuple[ToolSpec, ...]:
        """What an epoch that starts now should advertise."""
        specs = self._callable()
        mode = self._settings().disclosure
        if self.profile().tools and mode != "off":
            return self._few(specs, window)
        if not disclosure.defers(mode, list(specs.values()), window):
            # Services let a model call only what is advertised, so a server that is yet to come needs the bridges.
            awaited = mode == "auto" and any(state != "off" for state in self._catalog.missing_servers().values())
            return *specs.values(), *(disclosure.bridges((), (), window) if awaited else ())

        def take(names: Sequence[str]) -> list[ToolSpec]:
            return [specs.pop(name) for name in names if name in specs]

        core = take([name for name, tool in self._catalog.tools.items() if _is_core(tool, window)])
        pinned = take(self._pinned())
        kit = disclosure.starter_kit([specs[name] for name in self._for_task if name in specs], window)
        take([spec.name for spec in kit])
        # A promoted tool stays in the listing, so that promotion only ever appends.
        deferred = [name for name in self._permitted() if name in specs or name in self._catalog.locked]
        bridges = disclosure.bridges(deferred, self._catalog.locked, window) if deferred or mode != "auto" else ()
        return *core, *bridges, *pinned, *kit, *disclosure.promotable(take(self._promoted()), window)

    def _few(self, specs: dict[str, ToolSpec], window: int) -> tuple[ToolSpec, ...]:
        """The profile's own tools, and those that requests have asked for."""
        own = [spec for spec in self.profile().tools if specs.pop(spec.name, None)]
        announced = [name for name in specs if self._catalog.tools[name].is_announced]
        pinned = [specs.pop(name) for name in (*announced, *self._pinned()) if name in specs]
        added = [name for name in self._permitted() if name not in self._catalog.built_in]
        deferred = [name for name in added if name in specs or name in self._catalog.locked]
        is_awaited = any(state != "off" for state in self._catalog.missing_servers().values())
        bridges = disclosure.brief_bridges(deferred, self._catalog.locked) if deferred or is_awaited else ()
        epoch = self._log.last(Epoch)
        before = epoch.entry.tools if epoch and epoch.entry.profile == self.profile().name else ()
        earlier = [spec.name for spec in before]
        new = [] if set(self._wanted) <= set(earlier) else self._wanted  # The same order keeps the server's cache.
        ranked = [specs[name] for name in dict.fromkeys([*new, *earlier, *self._promoted()]) if name in specs]
        return *own, *bridges, *pinned, *disclosure.brief_offers(ranked[: disclosure.MAX_BRIEF_OFFERS], window)

    def has_unreachable_tools(self, advertised: Sequence[ToolSpec]) -> bool:
        """Whether a wanted or connected tool can be reached neither directly nor by a bridge: worth an epoch."""
        names = {spec.name for spec in advertised}
        missing, tools = self._callable().keys() - names, self._catalog.tools
        return CALL.name not in names and any(tools[name].connection or name in self._wanted for name in missing)

    def _pinned(self) -> list[str]:
        names: list[str] = []
        for pin in self._settings().pins:
            if "*" in pin:
                names += [name for name in self._catalog.tools if fnmatchcase(name.lower(), pin.strip().lower())]
            elif pin in self._catalog.tools:
                names.append(pin)
            elif groups := self._catalog.meanings(pin):
                names += groups[0]
        return names

    def briefing(self, advertised: Sequence[ToolSpec], window: int) -> str:
        """What the system prompt says about the tools that are not in the request."""
        names = {spec.name for spec in advertised}
        can_delegate = any(tool.delegates for tool in map(self.get, names) if tool)
        routes = {"search with tool_search": SEARCH.name in names, "delegate": can_delegate}
        ways = " or ".join(way for way, is_open in routes.items() if is_open)
        parts = [f"Before you say that you cannot do something, {ways or 'look through your tools'}."]
        locked = [name for name in self._permitted() if name in self._catalog.locked]
        if locked and SEARCH.name not in names:
            parts += [
                "These need a scope that only the user can turn on, in /connections:",
                _spelled_out(locked, window),
            ]
        return "\n".join(parts)

    def unadvertised(self, advertised: Sequence[ToolSpec]) -> tuple[str, ...]:
        """The other names that count in a call that is written as text."""
        names = {spec.name for spec in advertised}
        return tuple(name for name in self._catalog.names if name not in names)

    def change_notice(self, window: int) -> str:
        """What the model has not been told about its tools, such as a late server. It then counts as told."""
        if self._told_as_of == (as_of := (self._catalog.version, self._log.rewind_count)):
            return ""
        now = {name: not tool.lock for name, tool in self._permitted().items() if tool.connection}
        earlier = (item.entry.connected for item in self._log.backwards(Disclosed))
        told = next((connected for connected in earlier if connected is not None), None)
        if told != now:
            self._log.append(Disclosed(connected=now))
        self._told_as_of = as_of
        if told is None:  # The first epoch has said it all.
            return ""
        changed = [name for name in now if now[name] != told.get(name)]
        parts = {
            "These tools are available now. Call them by name": [name for name in changed if now[name]],
            "These tools are locked, as their scope is off": [name for name in changed if not now[name]],
            "These tools are gone": [name for name in told if name not in now],
        }
        return "\n".join(f"{words}:\n{_spelled_out(names, window)}" for words, names in parts.items() if names)

    def _candidates(self, written: str) -> list[Tool[Any]]:
        """The tools that are spelled closest to it. Those of this agent come first, its toolkit's above all."""
        groups = [list(filter(None, map(self.get, group))) for group in self._catalog.meanings(written)]
        spellings = set(readings(written))
        if known_as := [tool for tool in self._permitted().values() if spellings & set(map(folded, tool.aliases))]:
            groups.append(known_as)
        permitted = [usable for group in groups if (usable := list(filter(self.permits, group)))]
        # One that this agent may not use is still resolved, so that the gate can say why.
        closest = next(iter(permitted or groups), [])
        return [tool for tool in closest if tool.connection == self._toolkit] or closest

    def find(self, written: str) -> Tool[Any]:
        """The tool of that name, or of an unambiguous variant of it."""
        tool = self.get(written)
        if tool and (self.permits(tool) or not self._toolkit):
            return tool
        meant = self._candidates(written)
        if len(meant) == 1:
            return meant[0]
        if meant:
            names = ", ".join(tool.spec.name for tool in meant[:CANDIDATES_SHOWN])
            raise ToolError(f"{one_line(written)} could mean several tools. Call one of: {names}.")
        names = ", ".join(nearest(written, self._permitted(), NEAREST)) or "none"
        can_search = (search := self.get(SEARCH.name)) and self._is_advertised(search)
        advice = "tool_search finds tools by what they do." if can_search else "Call one of your tools, or just answer."
        raise ToolError(
            f"There is no tool named {one_line(written)}. The nearest: {names}. "
            f"{advice} {self._catalog.absences()}".strip()
        )

    def resolve(self, call: ToolCall, budget: int) -> tuple[Tool[Any], Json]:
        """The real tool and its arguments, unwrapped and repaired. Raises `ToolError`, of at most `budget` bytes."""
        arguments: object = call.arguments
        if (tool := self.find(call.name)).spec is CALL:
            name, arguments = unwrap(as_object(arguments, WrittenNumber))
            if (tool := self.find(name)).is_bridge:
                raise ToolError(f"{NO_NESTING} Call {tool.spec.name} directly.")
        try:
            return tool, repaired(arguments, tool.accepts, cautious=bool(tool.connection) and tool.writes)
        except InvalidArguments as error:
            raise ToolError(self.explain_invalid(tool, error, budget)) from error

    def explain_invalid(self, tool: Tool[Any], error: InvalidArguments, budget: int) -> str:
        """The error, with the tool's schema if the model has not seen it."""
        if lock := self._catalog.locked.get(tool.spec.name):
            return lock
        if not self.permits(tool):
            return self.excludes(tool)
        if tool.is_bridge or self._has_seen(tool):
            return str(error)
        self.mark_shown(tool)
        start = f"{error}\nCall it again, by this schema.\n\n"
        return start + self._catalog.describe(tool, budget - len(start.encode()))

    def mark_shown(self, tool: Tool[Any]) -> None:
        """Its schema goes into a result."""
        if not tool.lock:
            self._log.append(Disclosed(shown=(tool.spec.name,)))

    def _has_seen(self, tool: Tool[Any]) -> bool:
        compaction = self._log.last(Compaction)  # It may have cleared the results before it.
        since = self._log.forwards(Disclosed, after=compaction.seq if compaction else 0)
        epoch = self._log.last(Epoch)  # A server may have changed the tool since.
        is_advertised = epoch and tool.spec in epoch.entry.tools if tool.connection else self._is_advertised(tool)
        return is_advertised or any(tool.spec.name in item.entry.shown for item in since)

    def _is_advertised(self, tool: Tool[Any]) -> bool:
        epoch = self._log.last(Epoch)
        return bool(epoch and any(spec.name == tool.spec.name for spec in epoch.entry.tools))

    def _promoted(self) -> list[str]:
        return [name for item in self._log.forwards(Disclosed) for name in item.entry.promoted]

    def mark_promotable(self, tool: Tool[Any]) -> None:
        """The tool succeeded or waited for approval, so the next epoch may advertise it."""
        if tool.is_bridge or tool.advertised_from == 0 or self._is_advertised(tool):
            return
        if tool.spec.name not in (promoted := self._promoted()) and len(promoted) < disclosure.MAX_PROMOTED:
            self._log.append(Disclosed(promoted=(tool.spec.name,)))

    def tokens_by_server(self, advertised: Sequence[ToolSpec]) -> dict[str, int]:
        costs: Counter[str] = Counter()
        for spec in advertised:
            tool = self._catalog.tools.get(spec.name)
            costs[tool.connection if tool and tool.connection else "built-in"] += tokens(spec)
        return dict(costs)

    def tokens_saved(self, advertised: Sequence[ToolSpec]) -> int:
        """Against sending every callable schema."""
        return max(0, total_tokens(self._callable().values()) - total_tokens(advertised))
