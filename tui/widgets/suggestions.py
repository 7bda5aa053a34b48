"""The list of completions above the draft."""

import asyncio

from rich.cells import cell_len
from textual.strip import Strip

from sluice.core.api import Runtime
from sluice.core.frontend import Files, Suggestion, Word, suggest_commands, word_before
from sluice.tui.drawing.pen import Pen, flat, tail
from sluice.tui.widgets.field import Field
from sluice.tui.widgets.panel import Panel

BESIDE_A_PATH = 12  # Cells for the pointer and the count.
TIMEOUT_SECONDS = 0.5


class Suggestions(Panel):
    """The panel that completes commands and files."""

    def __init__(self, runtime: Runtime, field: Field) -> None:
        super().__init__()
        self.found: list[Suggestion] = []
        self._runtime = runtime
        self._field = field
        self._files = Files(runtime)
        self._word: Word | None = None
        self._search: asyncio.Task[None] | None = None
        self._chosen = 0

    def follow(self) -> None:
        """Update the list for the word at the cursor. Call it after each key in the draft."""
        word, before = word_before(self._field.chars, self._field.cursor), self._word
        if word == before:
            return
        shown = self.found
        self.close()
        self._word = word
        if word and word.is_command:
            self.found = suggest_commands(self._runtime, word.query)
        elif word:
            if before:
                self.found = shown  # Until the new ones come, so that the list does not flicker.
            else:
                self._files.refresh()
            self._search = self._runtime.background(self._find_files(word.query))

    async def _find_files(self, query: str) -> None:
        self.found, self._chosen = await self._files.suggest(query), 0
        self.changed()

    async def settled(self) -> None:
        """Keys that act on the list wait a moment for it, so that they do not act on an older one."""
        if self._search and not self._search.done():
            await asyncio.wait([self._search], timeout=TIMEOUT_SECONDS)
            if not self._search.done():
                self.close()
        self._close_if_stale()

    def _close_if_stale(self) -> None:
        """The draft can change without a key."""
        if self._word and self._word != word_before(self._field.chars, self._field.cursor):
            self.close()

    def close(self) -> None:
        if self._search:
            self._search.cancel()
        self._word = self._search = None
        self.found, self._chosen = [], 0

    def move(self, step: int) -> None:
        self._chosen = (self._chosen + step) % len(self.found)

    def accept(self, *, sending: bool) -> bool:
        """Whether the draft may be sent at once: it is a whole command, or there was nothing to add."""
        assert self._word
        chosen, field, start = self.found[self._chosen], self._field, self._word.start
        complete = field.chars[start : field.cursor].lower() == chosen.text.strip().lower()
        if not (sending and complete):
            field.move(start, selecting=True)
            field.insert(chosen.text.strip() if sending and chosen.ready else chosen.text)
        self.follow()
        return sending and (complete or chosen.ready)

    def draw(self, pen: Pen, limit: int) -> None:
        self._close_if_stale()
        top = max(0, self._chosen - limit + 1)
        width = max((cell_len(each.label) for each in self.found if each.help), default=0) + 2
        shown = range(len(self.found))[top : top + limit]
        self.lines = [self._line(pen.on("surface"), index, width, counted=len(self.found) > limit) for index in shown]

    def _line(self, pen: Pen, index: int, label_width: int, *, counted: bool) -> Strip:
        suggestion, chosen = self.found[index], index == self._chosen
        label = flat(suggestion.label)
        if not suggestion.help:
            label = tail(label, pen.width - BESIDE_A_PATH)
        return pen.line(
            ("▸ " if chosen else "  ", "accent bold"),
            (label, "accent bold" if chosen else "text"),
            (" " * (label_width - cell_len(label)) + suggestion.help, "muted"),
            right=[(f" {index + 1}/{len(self.found)} ", "muted")] if chosen and counted else [],
        )
