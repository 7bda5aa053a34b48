"""Request bodies as JSON. Each repeats the history of the one before, which is encoded only once."""

import json
from collections.abc import Callable, Iterable

import msgspec
from msgspec import Raw

from sluice.providers.mapped import Mapped
from sluice.providers.messages import Json, Message


def encoded(value: object) -> bytes:
    try:
        return msgspec.json.encode(value)
    except UnicodeEncodeError:  # Half a surrogate pair, as in a file name that is not UTF-8, goes as "?".
        plain = msgspec.to_builtins(value, enc_hook=msgspec.json.decode)
        return json.dumps(plain, ensure_ascii=False, separators=(",", ":")).encode(errors="replace")


class EncodedHistory:
    """For one wire and dialect. The items of a message may depend only on it and on those before it."""

    def __init__(self) -> None:
        self._items = Mapped[Raw]()
        self._groups = Mapped[list[Raw]]()

    def items(self, messages: tuple[Message, ...], items_of: Callable[[Message], Iterable[Json]]) -> list[Raw]:
        return self._items.of(messages, lambda message: _raw(items_of(message)))

    def by_message(
        self, messages: tuple[Message, ...], items_of: Callable[[Message], Iterable[Json]]
    ) -> list[list[Raw]]:
        return self._groups.of(messages, lambda message: [_raw(items_of(message))])


def _raw(items: Iterable[Json]) -> list[Raw]:
    return [Raw(encoded(item)) for item in items]
