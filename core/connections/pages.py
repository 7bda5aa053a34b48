"""Paging through a tool's results. MCP has no rule for it, so this follows the habits of web APIs."""

import hashlib
import itertools
import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from sluice.core.text import one_line
from sluice.providers import lazy
from sluice.providers.messages import Json
from sluice.providers.small.names import folded

_CURSOR_PARAMETER = lazy.regex(
    r"(start|next|page|after)?cursor|(next)?(page|next|continuation)token|(starting)?after|marker"
)
_NEXT_CURSOR = lazy.regex(r"(next|end)(page)?(cursor|token)|continuationtoken|nextmarker|pagetoken|cursor|next|after")
_CURSOR_IN_PROSE = lazy.regex(
    r"""(?:next[ _]?(?:page[ _]?)?(?:cursor|token)|page_?token|cursor)["']?\s*[:=]\s*["']?([^\s"',)]+)""", re.I
)
_MORE = "hasmore", "hasnextpage", "hasnext", "more"
_IDS = "id", "uuid", "uri", "url", "key", "sha", "number", "ts", "path"
_TITLES = "title", "name", "subject", "summary"
MAX_DEPTH = 3


class Item(NamedTuple):
    key: str
    title: str
    text: str


def _data(structured: object, text: str) -> Any:
    """The result as JSON, or None if it is only prose."""
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        wraps_text = isinstance(structured, dict) and text in structured.values()
        return None if wraps_text else structured


def _fields(data: object, depth: int = 0) -> Iterator[tuple[str, Any]]:
    """The fields around a page's items, outermost first, with their names folded."""
    if isinstance(data, dict) and depth < MAX_DEPTH:
        yield from ((folded(key), value) for key, value in data.items())
        for value in data.values():
            yield from _fields(value, depth + 1)


def _items(data: object) -> list[Any] | None:
    """The list that a page is made of. None if it is one thing, such as an issue with its labels."""
    if isinstance(data, list):
        return data
    lists = [value for _, value in _fields(data) if isinstance(value, list)]
    is_thing = isinstance(data, dict) and any(key in data for key in ("id", *_TITLES))
    return None if is_thing else max(lists, key=lambda each: len(str(each)), default=None)


def _prose(value: object) -> str:
    if isinstance(value, dict):
        return "\n".join(f"{key}: {text}" for key, inner in value.items() if (text := _prose(inner)))
    if isinstance(value, list):
        return "\n".join(map(_prose, value))
    return "" if value is None else str(value)


def _first(item: object, keys: tuple[str, ...]) -> str:
    fields = {folded(key): value for key, value in item.items()} if isinstance(item, dict) else {}
    return next((str(fields[key]) for key in keys if isinstance(fields.get(key), str | int) and fields[key] != ""), "")


def documents_of(structured: object, text: str, *, title: str) -> list[Item]:
    """The items of a page. The key of each is its id, or else a digest of what it says."""
    data = _data(structured, text)
    items = _items(data)
    if items is None:
        items = [text if data is None else data]
    elif isinstance(data, dict):  # It may have several lists, as a graph has entities and relations.
        others = [value for value in data.values() if isinstance(value, list) and value is not items]
        items = list(itertools.chain(items, *others))
    documents: dict[str, Item] = {}
    for item in items:
        if prose := _prose(item).strip():
            found = Item(_first(item, _IDS), one_line(_first(item, _TITLES) or title, 200), prose)
            if not found.key or documents.get(found.key, found).text != prose:
                found = by_digest(found)
            documents[found.key] = found
    return list(documents.values())


def by_digest(item: Item) -> Item:
    """For one that has no id, or shares it with another."""
    return item._replace(key=hashlib.sha256(item.text.encode(errors="replace")).hexdigest()[:16])


def _cursor_parameter(parameters: dict[str, str]) -> str | None:
    names = [name for key, name in parameters.items() if _CURSOR_PARAMETER.fullmatch(key)]
    return min(names, key=lambda name: name == "after", default=None)  # Beside a cursor, `after` is a date.


def _cursors(data: object, text: str) -> list[Any]:
    """What the result offers as the next cursor, the likeliest first."""
    if data is None:
        return [cursor.rstrip(".") for cursor in reversed(_CURSOR_IN_PROSE.findall(text))]
    fields = _envelope(data)
    # A plain `cursor` may only echo the one that was asked for.
    keys = sorted(filter(_NEXT_CURSOR.fullmatch, fields), key=lambda key: not key.startswith(("next", "end")))
    return [fields[key] for key in keys]


def _envelope(data: object) -> Json:
    """Of two fields with one name, the outer counts."""
    return dict(reversed(list(_fields(data))))


def next_page(schema: Json, arguments: Json, structured: object, text: str, *, size: int) -> Json | None:
    """The arguments that ask for the page after this one, which had `size` new items. None after the last."""
    properties = schema.get("properties") or {}
    parameters = {folded(name): name for name in properties}
    data = _data(structured, text)
    envelope = _envelope(data)
    if any(envelope.get(key) is False for key in _MORE):
        return None
    if (parameter := _cursor_parameter(parameters)) and (cursors := _cursors(data, text)):
        cursor = cursors[0]
        leads_on = isinstance(cursor, str | int) and cursor not in ("", "null", "None", arguments.get(parameter))
        return {parameter: cursor} if leads_on else None
    if not size:
        return None
    if parameter := parameters.get("page") or parameters.get("pagenumber"):
        page = arguments.get(parameter, properties[parameter].get("default", 1))
        return {parameter: page + 1} if isinstance(page, int | float) else None
    if (parameter := parameters.get("offset") or parameters.get("skip")) and (items := _items(data)):
        offset = arguments.get(parameter, 0)
        return {parameter: offset + len(items)} if isinstance(offset, int | float) else None
    return None
