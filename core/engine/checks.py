"""Checking what a program passes to the Python API, before any of it is acted on or stored."""

import os
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from sluice.core.errors import UsageError

T = TypeVar("T")


def checked(value: T, kind: Any, name: str) -> T:
    """The value as a `kind`, with each of its fields checked too: a Struct checks none as it is made."""
    if isinstance(kind, type) and issubclass(kind, msgspec.Struct):
        instance(value, kind, name)
    try:
        result: T = msgspec.convert(msgspec.to_builtins(value), kind)
    except (msgspec.ValidationError, TypeError, RecursionError) as error:
        raise UsageError(f"{name} is wrong: {error}.") from None
    return result


def instance(value: T, kind: type, name: str) -> T:
    if not isinstance(value, kind):
        raise UsageError(f"{name} must be a {kind.__name__}, not {type(value).__name__}.")
    return value


def path_of(value: object, name: str) -> Path:
    if not isinstance(value, str | os.PathLike) or "\0" in str(value):
        raise UsageError(f"{name} must be a path, not {value!r}.")
    return Path(os.path.expanduser(value)).absolute()
