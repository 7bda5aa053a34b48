"""Checking arguments against a server's schema."""

import contextlib
import itertools
import json
import signal
from collections.abc import Iterator
from typing import Any, NoReturn

import jsonschema
import referencing
from jsonschema.exceptions import ValidationError, best_match

from sluice.core.errors import InvalidArguments
from sluice.core.text import one_line
from sluice.providers.messages import Json

MAX_ERRORS = 100
PROBLEMS_SHOWN = 5
CPU_SECONDS = 0.25


@contextlib.contextmanager
def _time_limit() -> Iterator[None]:
    """A `pattern` can take exponential time. `re` holds the GIL, so a thread is no help, but it heeds signals."""

    def expire(*_: object) -> NoReturn:
        raise TimeoutError

    handler = signal.signal(signal.SIGVTALRM, expire)
    signal.setitimer(signal.ITIMER_VIRTUAL, CPU_SECONDS)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, handler)


def _errors(schema: Json, dialect: str, arguments: Json) -> list[ValidationError]:
    kind = jsonschema.validators.validator_for({"$schema": dialect}, jsonschema.Draft202012Validator)
    try:
        validator = kind(schema, registry=referencing.Registry())  # With an empty registry, no URL is ever fetched.
        with _time_limit():
            return list(itertools.islice(validator.iter_errors(arguments), MAX_ERRORS))
    except Exception:  # The schema is too slow, or broken in any of many ways. The server will judge the call.
        return []


def _mended(arguments: Json, errors: list[ValidationError], required: Any) -> Json:
    """Small models quote numbers and lists, and write null for what they mean to leave out."""
    mended = dict(arguments)
    for key in {str(error.path[0]) for error in errors if len(error.path) == 1}:
        if arguments[key] is None and not (isinstance(required, list) and key in required):
            del mended[key]
        elif isinstance(arguments[key], str):
            with contextlib.suppress(ValueError, RecursionError):
                mended[key] = json.loads(arguments[key], parse_constant=str)
    return mended


def _problem(error: ValidationError) -> str:
    best = best_match([error])
    value = repr(best.instance)
    message = one_line(best.message.replace(value, one_line(value, 60), 1), 300)
    place = ".".join(map(str, best.absolute_path))
    return f"{place}: {message}" if place else message


def validated(schema: Json, dialect: str, arguments: Json) -> Json:
    """The arguments, mended if that makes them valid. Raises `InvalidArguments`."""
    errors = _errors(schema, dialect, arguments)
    if not errors:
        return arguments
    mended = _mended(arguments, errors, schema.get("required"))
    if mended != arguments and not _errors(schema, dialect, mended):
        return mended
    raise InvalidArguments(f"Invalid arguments. {'; '.join(map(_problem, errors[:PROBLEMS_SHOWN]))}.")
