"""Holding a reply to a JSON Schema: reading the schema, finding the JSON in a reply, and checking it."""

import itertools
import json
import re
from pathlib import Path

import jsonschema
import msgspec
import referencing
import referencing.exceptions
from jsonschema.protocols import Validator

from sluice.core.errors import UsageError
from sluice.core.files import read_text
from sluice.core.text import one_line
from sluice.providers.messages import Json

MAX_SCHEMA_BYTES = 2**20
MAX_PROBLEMS = 5

_FENCE = re.compile(r"^```[\w ]*\r?\n(.*?)^```", re.DOTALL | re.MULTILINE)


def _validator(schema: Json) -> Validator:
    kind = jsonschema.validators.validator_for(schema, jsonschema.Draft202012Validator)
    kind.check_schema(schema)
    validator: Validator = kind(schema, registry=referencing.Registry())  # So no URL is ever fetched.
    return validator


def _references(node: object) -> list[str]:
    if isinstance(node, list):
        return [found for item in node for found in _references(item)]
    if not isinstance(node, dict):
        return []
    own = [node["$ref"]] if isinstance(node.get("$ref"), str) else []
    return own + _references([value for key, value in node.items() if key not in ("const", "default", "examples")])


def read_schema(path: Path) -> Json:
    """The schema in a file. Whatever is wrong with it is found now, before a reply has been paid for."""
    try:
        schema = msgspec.json.decode(read_text(path, MAX_SCHEMA_BYTES), type=Json)
        validator = _validator(schema)
        for reference in _references(schema):
            validator.evolve(schema={"$ref": reference}).is_valid(None)
    except msgspec.DecodeError as error:
        raise UsageError(f"{path} is not a JSON Schema: {error}.") from None
    except jsonschema.SchemaError as error:
        raise UsageError(f"{path} is not a JSON Schema: {error.json_path}: {one_line(error.message, 200)}.") from None
    except referencing.exceptions.Unresolvable as error:
        raise UsageError(f"{path}: The reference {one_line(error.ref)} leads to nothing in the file.") from None
    except (RecursionError, TypeError):
        raise UsageError(f"{path} is not a JSON Schema: it refers only to itself, or is malformed.") from None
    return schema


def json_in(reply: str) -> str:
    """The reply's JSON: its one code block, if it has one, or else all of it."""
    blocks = _FENCE.findall(reply)
    return str(blocks[0] if len(blocks) == 1 else reply).strip()


def as_output(reply: str) -> str:
    """A reply that fits, as one line. Its numbers keep their digits, and escapes make it harmless to a terminal."""
    line = msgspec.json.format(json_in(reply), indent=0)
    return re.sub(r"[^ -~]+", lambda found: json.dumps(found[0])[1:-1], line)


def mismatch(reply: str, schema: Json) -> str:
    """How the reply fails the schema. Empty if it fits."""
    try:
        errors = itertools.islice(_validator(schema).iter_errors(msgspec.json.decode(json_in(reply))), MAX_PROBLEMS)
        return "; ".join(f"{error.json_path}: {one_line(error.message, 200)}" for error in errors)
    except (msgspec.DecodeError, RecursionError) as error:
        return f"it is not JSON ({error})"
    except (jsonschema.SchemaError, referencing.exceptions.Unresolvable) as error:
        raise UsageError(f"The output schema cannot be used: {one_line(str(error), 200)}") from None
