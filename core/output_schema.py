"""Holding a reply to a JSON Schema: reading the schema, finding the JSON in a reply, and checking it."""

import itertools
import json
import re
from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path
from typing import Any

import jsonschema
import msgspec
import referencing
import referencing.exceptions
from jsonschema.protocols import Validator
from referencing.jsonschema import specification_with

from sluice.core.errors import UsageError
from sluice.core.files import read_text
from sluice.core.text import one_line
from sluice.providers import lazy
from sluice.providers.messages import Json

MAX_SCHEMA_BYTES = 2**20
MAX_PROBLEMS = 5

_FENCED = lazy.regex(r"```(?:[\w ]*\r?\n|json\b)?(.*)```", re.DOTALL | re.IGNORECASE)
_NOT_JSON = (msgspec.DecodeError, RecursionError, UnicodeError)


def _multiple_of(validator: Validator, step: float, value: Any, _: object) -> Iterator[jsonschema.ValidationError]:
    """By the digits, as in binary 19.99 is no multiple of 0.01."""
    if validator.is_type(value, "number") and Fraction(str(value)) % Fraction(str(step)):
        yield jsonschema.ValidationError(f"{value} is not a multiple of {step}")


def _validator(schema: Json) -> Any:
    kind = jsonschema.validators.validator_for(schema, jsonschema.Draft202012Validator)
    kind.check_schema(schema)
    exact = jsonschema.validators.extend(kind, {"multipleOf": _multiple_of})  # type: ignore[no-untyped-call]
    return exact(schema, registry=referencing.Registry())  # So no URL is ever fetched.


def _try_references(schema: Json) -> None:
    """Follows each one now. The validator would do so only when a reply leads it there."""
    validator, seen = _validator(schema), set()
    draft = specification_with(validator.ID_OF(validator.META_SCHEMA))
    root, base = draft.create_resource(schema), draft.id_of(schema) or ""
    parts = [(root, referencing.Registry().with_resource(base, root).crawl().resolver(base))]
    for part, resolver in parts:
        if isinstance(part.contents, bool) or id(part.contents) in seen:
            continue
        seen.add(id(part.contents))
        parts += [(inner, resolver.in_subresource(inner)) for inner in part.subresources()]
        for reference in filter(None, map(part.contents.get, ("$ref", "$dynamicRef"))):
            target = resolver.lookup(reference)
            next(validator.descend(None, target.contents, resolver=target.resolver), None)  # It may lead in a circle.
            parts.append((draft.create_resource(target.contents), target.resolver))


def read_schema(path: Path) -> Json:
    """The schema in a file. Whatever is wrong with it is found now, before a reply has been paid for."""
    text = read_text(path, MAX_SCHEMA_BYTES)
    try:
        schema = msgspec.json.decode(text, type=Json)
        _try_references(schema)
    except msgspec.DecodeError as error:
        raise UsageError(f"{path} is not a JSON Schema: {error}.") from None
    except jsonschema.SchemaError as error:
        raise UsageError(f"{path} is not a JSON Schema: {error.json_path}: {one_line(error.message, 200)}.") from None
    except referencing.exceptions.Unresolvable as error:
        raise UsageError(f"{path}: The reference {one_line(error.ref)} leads to nothing in the file.") from None
    except (RecursionError, TypeError, AttributeError, ValueError):
        raise UsageError(f"{path} is not a JSON Schema: a $ref leads in a circle, or it is malformed.") from None
    if isinstance(schema.get("schema"), dict):  # As in a request to OpenAI. Any reply would fit it.
        raise UsageError(f'{path} has its schema inside "schema". Save that part alone.')
    return schema


def json_in(reply: str) -> str:
    """All of the reply if that is JSON, or else what is in its code block."""
    try:
        msgspec.json.decode(reply)
    except _NOT_JSON:
        reply = fenced[1] if (fenced := _FENCED.search(reply)) else reply
    return reply.strip()


def as_output(reply: str) -> str:
    """A reply that fits, as one line. Its numbers keep their digits, and escapes make it harmless to a terminal."""
    line = msgspec.json.format(json_in(reply), indent=0)
    return re.sub(r"[^ -~]+", lambda found: json.dumps(found[0])[1:-1], line)


def mismatch(reply: str, schema: Json) -> str:
    """How the reply fails the schema. Empty if it fits."""
    try:
        errors = itertools.islice(_validator(schema).iter_errors(msgspec.json.decode(json_in(reply))), MAX_PROBLEMS)
        return "; ".join(f"{error.json_path}: {one_line(error.message, 200)}" for error in errors)
    except _NOT_JSON as error:
        return f"it is not JSON ({error})"
    except (jsonschema.SchemaError, referencing.exceptions.Unresolvable, re.error) as error:
        raise UsageError(f"The output schema cannot be used: {one_line(str(error), 200)}") from None
