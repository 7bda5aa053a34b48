"""Request bodies as JSON. Each repeats the history of the one before, which is encoded only once."""

import json
from collections.abc import Callable, Iterable

import msgspec
from msgspec import Raw

from sluice.providers.messages import Json, Message


def encoded(value: object) -> bytes:
    try:
        return msgspec.json.encode(value)
    except UnicodeEncodeError:  # Half a surrogate pair, as in a file name that is not UTF-8, goes as "?".
        plain = msgspec.to_builtins(value, enc_hook=msgspec.json.decode)
        return json.dumps(plain, ensure_ascii=False, separators=(",", ":")).encode(errors="replace")


class EncodedHistory:
    """For one wire and dialect. It starts afresh if a history does not begin with the one that it was last given."""

    def __init__(self) -> None:
        self._given: tuple[Message, ...] = ()
        self._items: list[list[Raw]] = []

    def of(self, messages: tuple[Message, ...], items_of: Callable[[Message], Iterable[Json]]) -> list[list[Raw]]:
        """The items of each message, which may depend only on it and on those before it."""
        known = len(self._given) if messages[: len(self._given)] == self._given else 0
        new = [[Raw(encoded(item)) for item in items_of(message)] for message in messages[known:]]
        self._given, self._items = messages, self._items[:known] + new
        return self._items
