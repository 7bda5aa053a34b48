"""Publish and subscribe, within one event loop."""

from collections.abc import Callable
from typing import Generic, TypeVar

T = TypeVar("T")


class Signal(Generic[T]):
    """Calls its listeners at once, in the order in which they subscribed. One that raises disturbs nobody else."""

    def __init__(self, on_error: Callable[[Exception], None]) -> None:
        """`on_error` is given each listener's first exception only, as the same fault may come with every token."""
        self._listeners: list[Callable[[T], None]] = []
        self._failed: list[Callable[[T], None]] = []
        self._on_error = on_error

    def subscribe(self, listener: Callable[[T], None]) -> Callable[[], None]:
        """Returns the function that unsubscribes."""
        self._listeners.append(listener)
        return lambda: self._listeners.remove(listener)

    def emit(self, value: T) -> None:
        for listener in tuple(self._listeners):
            try:
                listener(value)
            except Exception as error:
                if listener not in self._failed:
                    self._failed.append(listener)
                    self._on_error(error)
