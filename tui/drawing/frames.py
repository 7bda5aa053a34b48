"""Drawing no more often than can be seen."""

import asyncio
from collections.abc import Callable

FRAME_SECONDS = 1 / 30
SLOW_FRAME_SECONDS = 1 / 7  # For what changes faster than anyone can read.
EARLY_SECONDS = 0.04
LULL_SECONDS = 0.001  # Until a lull begins: a server on this machine may need this core to take the request.


class Frames:
    """Calls `draw` after each request: at once after a pause, and otherwise once a frame."""

    def __init__(self, draw: Callable[[], None]) -> None:
        self._draw = draw
        self._next: asyncio.TimerHandle | None = None
        self._last = 0.0

    def request(self, seconds: float = FRAME_SECONDS) -> None:
        """Draw `seconds` after the last frame, unless another request has asked for sooner."""
        self._draw_by(self._last + seconds)

    def _draw_by(self, due: float) -> None:
        if not self._next or due < self._next.when():
            self.cancel()
            self._next = asyncio.get_running_loop().call_at(due, self._on_frame)

    def use_lull(self) -> None:
        """The model is about to be waited for, so a frame that is nearly due is drawn early."""
        now = asyncio.get_running_loop().time()
        if self._next and self._next.when() < now + EARLY_SECONDS:
            self._draw_by(now + LULL_SECONDS)

    def cancel(self) -> None:
        if self._next:
            self._next.cancel()

    def _on_frame(self) -> None:
        self._next, self._last = None, asyncio.get_running_loop().time()
        self._draw()
