"""A built-in tool's arguments are a msgspec struct, which gives their schema and their validation.

A field may be annotated with functions. Each gets the value before its type is checked, and returns it tidied, or
raises ValueError.
"""

import sys
from functools import cache
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, TypeVar, Union, get_args, get_origin

import msgspec
from msgspec import Meta, Struct

from sluice.core.decoding import UNDECODED
from sluice.providers.messages import Json

Args = TypeVar("Args", bound=Struct)
_TYPES = {str: "string", int: "integer", float: "number", bool: "boolean", NoneType: "null"}
_fields = cache(msgspec.structs.fields)


def _unicode(text: str) -> str:
    if UNDECODED.search(text):
        raise ValueError("it holds half a surrogate pair")
    return text


def stripped(value: object) -> object:
    if isinstance(value, list):
        return [_unicode(item).strip() if isinstance(item, str) else item for item in value]
    return _unicode(value).strip() if isinstance(value, str) else value


def _nameable(value: object) -> object:
    if isinstance(value, str) and "\0" in _unicode(value):
        raise ValueError("it holds a NUL character")
    return value


def in_seconds(timeout: object) -> object:
    """Models that learned other agents' tools write milliseconds. Nobody means hours by 5000 or 120000."""
    return timeout / 1000 if isinstance(timeout, int | float) and timeout >= 5000 and timeout % 1000 == 0 else timeout


Name = Annotated[str, Meta(max_length=4096), _nameable]  # Text that the system can take.
Count = Annotated[int, Meta(ge=0)]
Duration = Annotated[float, Meta(ge=0, le=sys.float_info.max)]


def with_aliases(arguments: Json, name: str, *aliases: str) -> Json:
    values = (arguments[key] for key in (name, *aliases) if arguments.get(key) is not None)
    return arguments | {name: next(values, None)}


def _schema(kind: Any) -> Json:
    origin, parts = get_origin(kind), get_args(kind)
    if origin is Annotated:
        about = "".join(part.description or "" for part in parts if isinstance(part, Meta))
        return ({"description": about} if about else {}) | _schema(parts[0])
    if origin in (Union, UnionType):
        return {"anyOf": list(map(_schema, parts))}
    if origin is Literal:
        return {"enum": list(parts), "type": "string"}
    return {"items": _schema(parts[0]), "type": "array"} if origin is list else {"type": _TYPES[kind]}


def schema_of(struct: type[Struct]) -> Json:
    """Without titles, defaults and limits: they cost tokens in every request, and tell a model little."""
    fields = _fields(struct)
    schema = {"type": "object", "properties": {field.encode_name: _schema(field.type) for field in fields}}
    required = [field.encode_name for field in fields if field.required]
    return {**schema, "required": required} if required else schema


def validated(struct: type[Args], arguments: Json) -> Args:
    """The ValueError names every problem, so that a model can mend them all in one try."""
    given = {name: value for name, value in arguments.items() if value is not None}
    values, problems = {}, []
    for field in _fields(struct):
        if (value := given.pop(field.encode_name, None)) is not None:
            try:
                for tidy in filter(callable, getattr(field.type, "__metadata__", ())):
                    value = tidy(value)
                values[field.name] = msgspec.convert(value, field.type, strict=False)
            except (ValueError, OverflowError) as error:
                choices = ", ".join(map(repr, _schema(field.type).get("enum", ())))
                problems.append(f"{field.encode_name}: {f'Input should be one of {choices}' if choices else error}")
        elif field.required:
            problems.append(f"{field.encode_name}: Field required")
    if struct.__struct_config__.forbid_unknown_fields:
        problems += [f"{name}: Extra inputs are not permitted" for name in given]
    if problems:
        raise ValueError("; ".join(problems))
    return struct(**values)
