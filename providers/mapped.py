"""Each request repeats the history of the one before, so what is made of a message is made only once."""

from collections.abc import Callable, Iterable
from typing import Generic, TypeVar

from sluice.providers.messages import Message

T = TypeVar("T")


class Mapped(Generic[T]):
    """It starts afresh if a history does not begin with the one that it was last given."""

    def __init__(self) -> None:
        self._given: tuple[Message, ...] = ()
        self._state: object = None
        self._items: list[T] = []

    def of(
        self, messages: tuple[Message, ...], items_of: Callable[[Message], Iterable[T]], state: object = None
    ) -> list[T]:
        """The items of all messages, until the next call. Each one's may depend on those before it, and on `state`."""
        given, self._given = self._given, ()  # So that it also starts afresh after an exception.
        if not given or state != self._state or messages[: len(given)] != given:
            given, self._items = (), []
        for message in messages[len(given) :]:
            self._items += items_of(message)
        self._given, self._state = messages, state
        return self._items
