"""Tools come to the model: the catalog is searched with the user's request before the model is asked."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

from sluice.core.tools.catalog import Catalog
from sluice.core.tools.intent import without_names
from sluice.core.tools.relevance import clauses, prerequisites, strongest
from sluice.core.tools.tool import Tool

CANDIDATES = 20
OFFERS_PER_QUERY = 3
MAX_OFFERS = 5
SIGNATURE_CHARS = 400

Keep = Callable[[Tool[Any]], bool]


def with_prerequisites(catalog: Catalog, names: Sequence[str], keep: Keep) -> list[str]:
    """These tools, and then those that they depend on."""
    needed: list[str] = []
    for tool in map(catalog.tools.__getitem__, names):
        if tool.connection:
            server = [name for name, each in catalog.tools.items() if each.connection == tool.connection and keep(each)]
            needed += prerequisites(tool.spec, server)
    return list(dict.fromkeys([*names, *needed]))


async def offers(catalog: Catalog, request: str, keep: Keep) -> list[str]:
    """The strong hits for the whole request and for each thing that it asks for, taken in turn, best first."""
    text = without_names(request)
    rankings = [[name for name in catalog.named_in(request) if name in catalog.tools and keep(catalog.tools[name])]]
    for query in dict.fromkeys([*clauses(text), text]):
        found, _ = await catalog.search(query, keep, CANDIDATES)
        rankings.append(strongest(query, [tool.spec for tool in found])[:OFFERS_PER_QUERY])
    in_turn = dict.fromkeys(itertools.chain(*itertools.zip_longest(*rankings)))
    names = [name for name in in_turn if name in catalog.tools][:MAX_OFFERS]
    best = with_prerequisites(catalog, names[:1], keep)
    return list(dict.fromkeys([*names, *best]))
