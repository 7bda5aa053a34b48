"""A call's arguments, read as the model meant them. The tool's schema is the guide, and the gate judges the result."""

import contextlib
import re
import shlex
from collections.abc import Iterator
from decimal import Decimal
from typing import Any, Self

import msgspec

from sluice.core.errors import InvalidArguments
from sluice.core.tools.arguments import as_object, loads
from sluice.providers.messages import Json
from sluice.providers.small.names import folded

MAX_BRANCHES = 64  # Of one value's schema, whose references may go round in a circle.
# Each line has the names that one argument goes by in other agents' tools, folded.
_SYNONYMS = [
    frozenset(line.split())
    for line in (
        "path paths",
        "path file filename filepath targetfile absolutepath relativepath dir directory folder dirpath directorypath",
        "content contents text filetext filecontent body data",
        "text message body comment",
        "old search find before oldcontent",
        "new replace replacement after content newcontent",
        "all replaceall global",
        "command cmd script",
        "pattern regex query q search glob globpattern",
        "glob include filepattern",
        "context c contextlines",
        "ignorecase i caseinsensitive",
        "limit headlimit maxresults",
        "offset start startline",
        "url uri link",
        "repo repository",
        "background runinbackground isbackground",
        "choices options",
        "workdir cwd dir directory dirpath workingdirectory",
        "outside dangerouslydisablesandbox withescalatedpermissions",
        "description justification explanation",
    )
]
_FILLERS = {"string", "str", "text", "name", "id", "number", "value"}  # `old_string` is `old`, `channel` `channel_id`.
_WRAPPERS = {"arguments", "args", "parameters", "params", "input", "properties"}
_TYPES = {dict: "object", list: "array", str: "string", bool: "boolean", int: "integer", type(None): "null"}
_TRUTHS = {"yes": True, "on": True, "no": False, "off": False}
_CAUTIOUS = "sluice/cautious"  # A key of the root schema, which every step is given.
_NOTHING = object()


class WrittenNumber(Decimal):
    """Keeps its spelling: 3.10 or 1e-5 may be meant as text."""

    written: str

    def __new__(cls, written: str) -> Self:
        number = super().__new__(cls, written)
        number.written = written
        return number


def _as_json(value: Any) -> str:
    encoded = msgspec.json.encode(value, enc_hook=lambda number: msgspec.Raw(number.written))
    return msgspec.json.format(encoded).decode()


def repaired(arguments: object, schema: Json, *, cautious: bool = False) -> Json:
    """The arguments under the schema's names and in its types. What fits, or cannot be made to, is left as it is.

    If `cautious`, no optional argument is filled on a guess: an issue's `body` is not its `comment`.
    """
    given, known = as_object(arguments, WrittenNumber), schema.get("properties") or {}
    if len(given) == 1 and (key := next(iter(given))) in _WRAPPERS and key not in known and known:
        given = inner if isinstance(inner := _parsed(given[key]), dict) else given
    try:
        result: Json = _plain(_fitted(given, schema | {"type": "object"}, schema | {_CAUTIOUS: cautious}))
    except RecursionError:
        raise InvalidArguments("The arguments are nested too deeply.") from None
    return result


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_plain, value))
    return float(value) if isinstance(value, Decimal) else value


def _branches(schema: Any, root: Json) -> Iterator[Json]:
    """The plain schemas behind references and choices. One that says nothing of types allows them all."""
    pending = [schema]
    for _ in range(MAX_BRANCHES):
        if not pending:
            return
        node = pending.pop(0)
        node = node if isinstance(node, dict) else {}
        inner = [each for key in ("anyOf", "oneOf", "allOf") if isinstance(node.get(key), list) for each in node[key]]
        if str(reference := node.get("$ref")).startswith("#"):
            target: Any = root
            for step in str(reference).split("/")[1:]:
                target = target.get(step) if isinstance(target, dict) else None
            inner.append(target)
        if inner and "type" not in node:
            pending += inner
        else:
            yield node
    yield {}


def _types(schema: Json) -> list[Any]:
    named = schema.get("type") or [*_TYPES.values(), "number"]
    return named if isinstance(named, list) else [named]


def _fits(value: Any, schema: Json) -> bool:
    kind, allowed = _TYPES.get(type(value), "number"), _types(schema)
    return kind in allowed or (kind == "integer" and "number" in allowed)


def _fitted(value: Any, schema: Any, root: Json, name: str = "") -> Any:
    if isinstance(schema, dict) and schema.get("type") == _TYPES.get(type(value), "number"):  # As most values are.
        return _within(value, schema, root)
    branches = list(_branches(schema, root))
    for reading in _readings(value, name):
        fitting = [branch for branch in branches if _fits(reading, branch)]
        if len(fitting) > 1:  # Which one is meant cannot be told.
            return reading
        if fitting:
            return _within(reading, fitting[0], root)
    return value


def _parsed(value: Any) -> Any:
    try:
        return loads(value, WrittenNumber) if isinstance(value, str) else value
    except (ValueError, ArithmeticError, RecursionError):
        return _NOTHING


def _readings(value: Any, name: str) -> Iterator[Any]:
    """The value, and then what else it may stand for, the likeliest first."""
    yield value
    if isinstance(value, str):
        if (parsed := _parsed(value)) is not _NOTHING and not isinstance(parsed, str):
            yield parsed
            if isinstance(parsed, Decimal):
                yield from _whole(parsed)
        elif value.lower() in _TRUTHS:
            yield _TRUTHS[value.lower()]
        elif re.fullmatch(r"\+?[0-9]{1,18}", value):  # Such as 05, which is not JSON.
            yield int(value)
    elif isinstance(value, dict) and "value" in value and _is_schema(value, name):
        yield from _readings(value["value"], name)  # It has filled in the schema.
    elif isinstance(value, list) and name == "command" and all(isinstance(word, str) for word in value):
        yield value[0] if len(value) == 1 else shlex.join(value)
    elif isinstance(value, list) and not any(isinstance(item, dict | list) for item in value):
        # Several might be meant as lines, as JSON, or as one call each. As a file's content, so might one.
        if len(value) == 1 and name != "content":
            yield from _readings(value[0], name)
    elif isinstance(value, Decimal):
        yield from _whole(value)
        yield _as_json(value)
    elif value is not None and not (name == "path" and isinstance(value, dict | list)):
        with contextlib.suppress(UnicodeEncodeError):  # Half a surrogate pair.
            yield _as_json(value)
    if value not in (None, "") and not isinstance(value, list):
        yield [value]


def _is_schema(value: Json, name: str) -> bool:
    """A file's content may well be `{"value": 3}`."""
    return value.keys() <= {"type", "description", "value"} and (name != "content" or value.get("type") == "string")


def _whole(number: Decimal) -> Iterator[int]:
    if number.adjusted() < 20 and number == number.to_integral_value():
        yield int(number)


def _within(value: Any, schema: Json, root: Json) -> Any:
    """Repairs what is inside a value that has the right type."""
    if isinstance(value, list) and isinstance(items := schema.get("items"), dict) and "prefixItems" not in schema:
        is_nested = any("array" in _types(branch) for branch in _branches(items, root))
        return [item if is_nested and not isinstance(item, list) else _fitted(item, items, root) for item in value]
    if isinstance(value, str) and isinstance(choices := schema.get("enum"), list) and value not in choices:
        alike = [choice for choice in choices if isinstance(choice, str) and _choice(choice) == _choice(value)]
        return alike[0] if len(alike) == 1 else value
    if not (isinstance(value, dict) and isinstance(known := schema.get("properties"), dict)):
        return value
    required = schema["required"] if isinstance(schema.get("required"), list) else []
    names, result = _renamed(value, schema, required), {}
    for written, name in names.items() if root.get(_CAUTIOUS) else ():
        if name not in required and not _is_spelling(written, name):
            raise InvalidArguments(f"It has no argument `{written}`.")
    for written, item in value.items():
        key: str = names.get(written) or written
        item = _fitted(item, known.get(key), root, key)
        is_blank = item in (None, "") and not any(_fits(item, branch) for branch in _branches(known.get(key), root))
        if key in required or not is_blank:  # Models write null or "" for what they mean to leave out.
            result[key] = item
    return result


def _choice(text: str) -> str:
    """The same in any case, and with any separator between words. `-date` is not `date`."""
    return re.sub(r"(?<=\w)[ _-](?=\w)", "", text.strip().casefold())


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


def _is_spelling(written: str, name: str) -> bool:
    return folded(written) == folded(name)


def _is_variant(written: str, name: str) -> bool:
    shorter, longer = sorted((set(_words(written)), set(_words(name))), key=len)
    return bool(shorter - _FILLERS) and shorter < longer <= shorter | _FILLERS


def _is_synonym(written: str, name: str) -> bool:
    forms = {folded(written), "".join(word for word in _words(written) if word not in _FILLERS)}
    return any(folded(name) in group and not forms.isdisjoint(group) for group in _SYNONYMS)


def _renamed(given: Json, schema: Json, required: list[Any]) -> dict[str, str]:
    """For each unknown key, the one missing argument that it can mean, if no other key can mean that."""
    known = schema["properties"]
    takes_any_key = schema.get("additionalProperties") or schema.get("patternProperties")
    if not (unknown := [key for key in given if key not in known]):
        return {}
    missing = [name for name in known if name not in given and (name in required or not takes_any_key)]
    names: dict[str, str] = {}
    for means in _is_spelling, _is_variant, _is_synonym:
        for name in sorted(missing, key=lambda name: name not in required):
            keys = [key for key in unknown if key not in names and means(key, name)]
            if len(keys) == 1 and name not in names.values():
                rivals = [other for other in missing if means(keys[0], other) and other not in names.values()]
                if rivals == [name] or [other for other in rivals if other in required] == [name]:
                    names[keys[0]] = name
    return names
