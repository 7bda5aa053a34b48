"""Drawing no more often than can be seen."""

import asyncio
from collections.abc import Callable

FRAME_SECONDS = 1 / 30


class Frames:
    """Calls `draw` after each request: at once after a pause, and otherwise once a frame."""

    def __init__(self, draw: Callable[[], None]) -> None:
        self._draw = draw
        self._next: asyncio.TimerHandle | None = None
        self._last = 0.0

    def request(self) -> None:
        if not self._next:
            self._next = asyncio.get_running_loop().call_at(self._last + FRAME_SECONDS, self._on_frame)

    def cancel(self) -> None:
        if self._next:
            self._next.cancel()

    def _on_frame(self) -> None:
        self._next, self._last = None, asyncio.get_running_loop().time()
        self._draw()
