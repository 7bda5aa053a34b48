"""How much of the catalog a request shows: schemas for a few tools, and names for the rest."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence

from msgspec.structs import replace

from sluice.core.settings import Disclosure
from sluice.core.tools.names import bare
from sluice.core.tools.relevance import subjects
from sluice.core.tools.schemas import abridged, tokens, total_tokens
from sluice.providers.messages import Json, ToolSpec

ROOMY_WINDOW = 16_000  # From here on, a few more built-in tools are worth their schemas.
MAX_TOOLS = 32  # Beyond either of these, `auto` defers.
MAX_TOKENS = 12_000
LISTING_TOKENS = 2_500
MAX_PROMOTED = 12
PROMOTED_TOKENS = 6_000
TOOLKIT_TOOLS = 25
HEAVY_TOOLKIT_TOOLS = 12  # If the first TOOLKIT_TOOLS would cost more than HEAVY_TOKENS.
HEAVY_TOKENS = 8_000
MAX_BRIEF_OFFERS = 7
BRIEF_OFFER_TOKENS = 150  # Beyond this, a tool loses its last optional parameters.
BRIEF_LISTING_WINDOW = 2000  # A small model gets the listing for a window of this size.
MAX_SUBJECTS = 24  # Of one server.
_LOCKED = " (locked)"
_LINE_BREAK = len(r"\n")  # As JSON spells it.


def _bridge(name: str, description: str, /, **types: str) -> ToolSpec:
    properties: Json = {parameter: {"type": kind} for parameter, kind in types.items()}
    return ToolSpec(name, description, {"type": "object", "properties": properties, "required": list(types)})


SEARCH = _bridge("tool_search", "Find more tools, by task or name.", query="string")
DESCRIBE = _bridge("tool_describe", "Get a tool's schema.", name="string")
CALL = _bridge("tool_call", "Call any tool by name.", name="string", arguments="object")
BRIDGES = SEARCH.name, DESCRIBE.name, CALL.name


def defers(mode: Disclosure, specs: Sequence[ToolSpec], window: int) -> bool:
    if mode != "auto":
        return mode == "bridged"
    return len(specs) > MAX_TOOLS or total_tokens(specs) > min(MAX_TOKENS, window // 10)


def bridges(deferred: Sequence[str], locked: Collection[str], window: int) -> tuple[ToolSpec, ...]:
    names = listing(deferred, locked, window)
    return replace(SEARCH, description=f"{SEARCH.description} {names}".strip()), DESCRIBE, CALL


def brief_bridges(deferred: Sequence[str], locked: Collection[str]) -> tuple[ToolSpec, ...]:
    """For a small model. Tools mostly come to it, and a long index would only distract it."""
    search, _, call = bridges(deferred, locked, BRIEF_LISTING_WINDOW)
    return search, call


def brief_offers(ranked: Sequence[ToolSpec], window: int) -> list[ToolSpec]:
    """The tools that a request asks for, as a small model is shown them."""
    return _fitting((abridged(spec, BRIEF_OFFER_TOKENS) for spec in ranked), window // 8)


def _fitting(specs: Iterable[ToolSpec], budget: int) -> list[ToolSpec]:
    kept = []
    for spec in specs:
        if (cost := tokens(spec)) <= budget:
            kept.append(spec)
            budget -= cost
    return kept


def promotable(used: Iterable[ToolSpec], window: int) -> list[ToolSpec]:
    return _fitting(used, min(PROMOTED_TOKENS, window // 10))


def starter_kit(ranked: Sequence[ToolSpec], window: int) -> list[ToolSpec]:
    """What a child that is bound to a toolkit starts with."""
    heavy = total_tokens(ranked[:TOOLKIT_TOOLS]) > HEAVY_TOKENS
    return _fitting(ranked[: HEAVY_TOOLKIT_TOOLS if heavy else TOOLKIT_TOOLS], window // 5)


def _within(items: Iterable[str], room: int) -> list[str]:
    """The first ones, as many as fit when joined by commas."""
    kept = []
    for item in items:
        if (room := room - len(f"{item}, ")) < 0:
            break
        kept.append(item)
    return kept


def _line(prefix: str, names: Sequence[str], room: int) -> str:
    """All of a server's names if they fit. If not, their count and subjects, and then a sample from across the list."""
    start = f"{prefix}NAME" if prefix else "Built in"
    if len(line := f"{start}: {', '.join(names)}") <= room:
        return line
    line = f"{start} ({len(names)} tools)"
    about = subjects([prefix + name.removesuffix(_LOCKED) for name in names])[:MAX_SUBJECTS]
    if about := _within(about, room - len(f"{line} for ")):
        line += f" for {', '.join(about)}"
    room -= len(f"{line}: …")
    step = max(1, len(", ".join(names)) // max(room, 1))
    return f"{line}: {', '.join(sample)}…" if (sample := _within(names[::step], room)) else line


def listing(names: Iterable[str], locked: Collection[str], window: int) -> str:
    """Names by server, within the budget. Each server has an equal share, and leaves the rest what it does not use."""
    servers: defaultdict[str, list[str]] = defaultdict(list)
    for name in names:
        own = bare(name)
        servers[name.removesuffix(own)].append(own + _LOCKED if name in locked else own)
    description_chars = 4 * min(LISTING_TOKENS, window // 20)
    room = description_chars - len(f"{SEARCH.description} and 1000 more servers") - _LINE_BREAK
    shortest_first = sorted(servers, key=lambda prefix: sum(map(len, servers[prefix])))
    lines = {}
    for done, prefix in enumerate(shortest_first):
        share = room // (len(servers) - done)
        line = _line(prefix, servers[prefix], share - _LINE_BREAK)
        if len(line) + _LINE_BREAK <= room:
            lines[prefix] = line
            room -= len(line) + _LINE_BREAK
    left_out = [f"and {len(servers) - len(lines)} more servers"] if len(lines) < len(servers) else []
    return "\n".join([lines[prefix] for prefix in servers if prefix in lines] + left_out)
