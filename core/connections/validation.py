"""Checking arguments against a server's schema."""

import itertools
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import jsonschema
import referencing
import regex
from jsonschema.exceptions import ValidationError, best_match
from jsonschema.protocols import Validator

from sluice.core.errors import InvalidArguments
from sluice.core.text import one_line
from sluice.core.tools.schemas import compact
from sluice.providers.messages import Json

MAX_ERRORS = 100
PROBLEMS_SHOWN = 5
CPU_SECONDS = 0.25


_Keyword = Callable[[Validator, Any, Any, Json], Iterable[ValidationError] | None]


class _TimeLimit:
    """Makes validators that raise `TimeoutError` when the thread's time is up. A schema can take exponential time.

    A match of `re` cannot be stopped, so the keywords that use patterns are answered with `regex`, which can.
    """

    def __init__(self, kind: type[Validator]) -> None:
        self._kind = kind
        self._deadline = time.thread_time() + CPU_SECONDS

    def validator(self, schema: Json) -> Validator:
        keywords: dict[str, Any] = dict(self._kind.VALIDATORS) | {
            "pattern": self._pattern,
            "patternProperties": self._pattern_properties,
            "additionalProperties": self._additional_properties,
        }
        if "patternProperties" in compact(schema):  # This one would match them with `re`. It is left to the server.
            keywords["unevaluatedProperties"] = lambda *_: None
        kind = jsonschema.validators.extend(self._kind, {name: self._timed(each) for name, each in keywords.items()})  # type: ignore[no-untyped-call]
        validator: Validator = kind(schema, registry=referencing.Registry())  # So no URL is ever fetched.
        return validator

    def _seconds_left(self) -> float:
        if (left := self._deadline - time.thread_time()) <= 0:
            raise TimeoutError
        return left

    def _timed(self, keyword: _Keyword) -> _Keyword:
        def check(validator: Validator, value: Any, instance: Any, schema: Json) -> Iterable[ValidationError] | None:
            self._seconds_left()
            return keyword(validator, value, instance, schema)

        return check

    def _matches(self, pattern: str, text: str) -> bool:
        return bool(regex.search(pattern, text, timeout=self._seconds_left()))

    def _pattern(self, _: Validator, pattern: str, instance: Any, schema: Json) -> Iterator[ValidationError]:
        if isinstance(instance, str) and not self._matches(pattern, instance):
            yield ValidationError(f"{instance!r} does not match {pattern!r}")

    def _pattern_properties(self, validator: Any, patterns: Json, instance: Any, _: Json) -> Iterator[ValidationError]:
        for name, pattern in itertools.product(instance if isinstance(instance, dict) else (), patterns):
            if self._matches(pattern, name):
                yield from validator.descend(instance[name], patterns[pattern], path=name)

    def _additional_properties(self, validator: Validator, allowed: Any, instance: Any, schema: Json) -> Any:
        pairs = itertools.product(instance if isinstance(instance, dict) else (), schema.get("patternProperties", ()))
        declared = {*schema.get("properties", ()), *(name for name, pattern in pairs if self._matches(pattern, name))}
        return self._kind.VALIDATORS["additionalProperties"](validator, allowed, instance, {"properties": declared})


def _errors(schema: Json, dialect: str, arguments: Json) -> list[ValidationError]:
    kind = jsonschema.validators.validator_for({"$schema": dialect}, jsonschema.Draft202012Validator)
    try:
        return list(itertools.islice(_TimeLimit(kind).validator(schema).iter_errors(arguments), MAX_ERRORS))
    except Exception:  # The schema is too slow, or broken in any of many ways. The server will judge the call.
        return []


def _problem(error: ValidationError) -> str:
    best = best_match([error])
    value = repr(best.instance)
    message = one_line(best.message.replace(value, one_line(value, 60), 1), 300)
    place = ".".join(map(str, best.absolute_path))
    return f"{place}: {message}" if place else message


def validated(schema: Json, dialect: str, arguments: Json) -> Json:
    """The arguments, if they are valid. Raises `InvalidArguments`."""
    if not (errors := _errors(schema, dialect, arguments)):
        return arguments
    raise InvalidArguments(f"Invalid arguments. {'; '.join(map(_problem, errors[:PROBLEMS_SHOWN]))}.")
