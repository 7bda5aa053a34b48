"""What a dialog is, and the panel that shows the newest one."""

import asyncio
import time
from collections.abc import Callable
from typing import Any, Generic, TypeVar

from textual.events import Click, Key
from textual.geometry import Offset
from textual.strip import Strip

from sluice.tui.drawing.figures import WHEEL_ROWS
from sluice.tui.drawing.pen import Pen
from sluice.tui.widgets.field import Field
from sluice.tui.widgets.panel import Panel

T = TypeVar("T")
SURPRISE_SECONDS = 0.5


class Dialog(Generic[T]):
    """A question and its future answer. It takes keys from the moment that it exists, so none is lost."""

    field: Field | None = None
    field_row = 0
    fills_screen = False  # It hides the transcript, and leaves a waiting card one line.

    def __init__(self) -> None:
        self.answer: asyncio.Future[T | None] = asyncio.get_running_loop().create_future()
        self.changed: Callable[[], None] = lambda: None
        self.expected = True  # It follows from a key that the user pressed.
        self.shown_at = float("inf")

    def finish(self, value: T | None = None) -> None:
        if not self.answer.done():
            self.answer.set_result(value)

    def cancel(self) -> None:
        self.finish()

    def draw(self, pen: Pen, limit: int) -> list[Strip]:
        raise NotImplementedError

    def press(self, event: Key, action: str) -> None:
        """Handle a key. `action` is what the keymap makes of it."""

    def paste(self, text: str) -> None:
        if self.field:
            self.field.insert(" ".join(text.strip().splitlines()))

    def scroll(self, rows: int) -> None:
        pass

    def click(self, x: int, y: int) -> None:
        pass


class DialogView(Panel):
    """The panel that shows the newest open dialog."""

    def __init__(self) -> None:
        super().__init__()
        self.typing = False  # The user is in the middle of the draft, so a dialog waits.
        self.acted = False  # The user has used a command key, so a dialog is no surprise.
        self._open: list[Dialog[Any]] = []

    @property
    def stack(self) -> list[Dialog[Any]]:
        return [dialog for dialog in self._open if not dialog.answer.done()]

    @property
    def shown(self) -> Dialog[Any] | None:
        return self.stack[-1] if self.stack and not self.typing else None

    @property
    def caret(self) -> Offset:
        dialog = self.shown
        return dialog.field.caret + Offset(0, dialog.field_row) if dialog and dialog.field else Offset()

    async def ask(self, dialog: Dialog[T]) -> T | None:
        dialog.changed = self.changed
        dialog.expected = self.acted and not self.typing
        self._open.append(dialog)
        self.changed()
        try:
            return await dialog.answer
        finally:
            self._open.remove(dialog)
            self.changed()

    def surprises(self, at: float) -> bool:
        """Whether text that came at this time was meant for the draft, which a dialog had only just covered."""
        dialog = self.shown
        return dialog is not None and not dialog.expected and at - dialog.shown_at < SURPRISE_SECONDS

    def draw(self, pen: Pen, limit: int) -> None:
        dialog = self.shown
        for other in self._open:
            other.shown_at = min(other.shown_at, time.monotonic()) if other is dialog else float("inf")
        self.lines = dialog.draw(pen, limit) if dialog else []

    def _mouse(self, act: Callable[[Dialog[Any]], None]) -> None:
        if self.shown:
            act(self.shown)
            self.changed()

    def on_click(self, event: Click) -> None:
        self._mouse(lambda dialog: dialog.click(event.x, event.y))

    def on_mouse_scroll_down(self) -> None:
        self._mouse(lambda dialog: dialog.scroll(WHEEL_ROWS))

    def on_mouse_scroll_up(self) -> None:
        self._mouse(lambda dialog: dialog.scroll(-WHEEL_ROWS))
