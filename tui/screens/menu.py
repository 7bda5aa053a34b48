"""A list to choose from, with search, columns, a preview and keys for other actions."""

import asyncio
from collections.abc import Callable, Sequence

from textual.events import Key
from textual.strip import Strip

from sluice.core.frontend import Menu, Picked, Row
from sluice.tui.drawing.figures import clamp, scrolled_to
from sluice.tui.drawing.pen import MARGIN, Pen
from sluice.tui.keys import Keymap, label
from sluice.tui.screens.columns import Columns
from sluice.tui.screens.dialog import Dialog
from sluice.tui.widgets.field import Field

LIVE_SECONDS = 0.5
MAX_ROWS = 16
SEARCH_ROWS = 5  # At least, where a search may find more than is listed.
ROWS_UNDER_INTRO = 4  # Of the list, which a long introduction may not take.
PREVIEW_ROWS, WHOLE_ROW_ROWS = 7, 3  # Under the list, with a rule: a preview, or else the chosen row uncut.


class MenuDialog(Dialog[Picked]):
    """A dialog that shows a `Menu`."""

    field: Field

    def __init__(
        self,
        menu: Menu,
        keys: Keymap,
        failed: Callable[[BaseException], None],
        highlighted: Callable[[Row], None] = lambda _: None,
        start: str | None = None,
    ) -> None:
        super().__init__()
        self.field = Field()
        self._menu = menu
        self._keys = keys
        self._failed = failed
        self._highlighted = highlighted
        self._all = list(menu.rows)
        self._rows: Sequence[Row] = self._all
        self._query = self._preview = ""
        self._top = self._first_line = 0
        self._page = 1
        self._coming = len(menu.updates)
        for update in menu.updates:
            asyncio.ensure_future(update).add_done_callback(self._arrived)
        current = next((index for index, row in enumerate(self._all) if row.current), 0)
        self._move_to(self._place_of(start, otherwise=current))
        self._renew_soon()

    def _place_of(self, row_id: str | None, otherwise: int = 0) -> int:
        return next((index for index, row in enumerate(self._rows) if row.id == row_id), otherwise)

    @property
    def _row(self) -> Row | None:
        return self._rows[self._at] if self._rows else None

    def _move_to(self, index: int) -> None:
        self._at = clamp(index, 0, len(self._rows) - 1)
        self._preview = ""
        try:
            if row := self._row:
                self._preview = self._menu.preview(row) if self._menu.preview else ""
                self._highlighted(row)
        except Exception as error:  # One bad row must not close the list.
            self._failed(error)

    def _filter(self, keep: Row | None = None) -> None:
        search, query = self._menu.search, self._query
        if search:
            self._rows = search(query)
        else:
            wanted = query.strip().casefold()
            matching = (row for row in self._all if row.matches(query))
            self._rows = sorted(matching, key=lambda row: wanted not in row.label.casefold())
        self._move_to(self._place_of(keep.id) if keep else 0)

    def _arrived(self, update: asyncio.Future[Sequence[Row]]) -> None:
        self._coming -= 1
        if update.cancelled() or self.answer.done():
            pass
        elif error := update.exception():
            self._failed(error)
        else:
            self._all = list({row.id: row for row in (*self._all, *update.result())}.values())
            self._filter(keep=self._row)
        self.changed()

    def _renew_soon(self) -> None:
        if self._menu.live:
            asyncio.get_running_loop().call_later(LIVE_SECONDS, self._renew, self._menu.live)

    def _renew(self, build: Callable[[], Menu]) -> None:
        if self.answer.done():
            return
        try:
            self._menu = build()
        except Exception as error:
            self._failed(error)
        else:
            self._all = list(self._menu.rows)
            self._filter(keep=self._row)
            self._renew_soon()
            self.changed()

    def press(self, event: Key, action: str) -> None:
        steps = {"up": -1, "down": 1, "shift+tab": -1, "tab": 1}
        chosen = next((each for each in self._menu.actions if each.key == event.key), None)
        edits_query = event.key == "delete" and self.field.cursor < len(self.field.chars)
        if chosen and not edits_query:
            if self._row or not chosen.needs_row:
                self.finish(Picked(self._row, chosen.id))
        elif event.key == "enter":
            if self._row:
                self.finish(Picked(self._row))
        elif event.key in steps:
            self._move_to((self._at + steps[event.key]) % max(len(self._rows), 1))
        elif event.key in ("pageup", "pagedown"):
            self.scroll(self._page if event.key == "pagedown" else -self._page)
        elif event.key in ("home", "end") and not self._query:
            self._move_to(len(self._rows) if event.key == "end" else 0)
        else:
            self.field.press(event)
            self._searched()

    def paste(self, text: str) -> None:
        super().paste(text)
        self._searched()

    def _searched(self) -> None:
        if self.field.text != self._query:
            self._query = self.field.text
            self._filter()

    def scroll(self, rows: int) -> None:
        self._move_to(self._at + rows)

    def click(self, x: int, y: int) -> None:
        if 0 <= (line := y - self._first_line) < min(self._page, len(self._rows) - self._top):
            if self._top + line == self._at:
                self.finish(Picked(self._row))
            self._move_to(self._top + line)

    def draw(self, pen: Pen, limit: int) -> list[Strip]:
        actions = [(label(action.key), action.label[:1].lower() + action.label[1:]) for action in self._menu.actions]
        foot = pen.hints([("Enter", "choose"), *actions, (self._keys.hint("interrupt"), "close")])
        head = self._head(pen, limit - len(foot) - min(len(self._all), ROWS_UNDER_INTRO))
        self._first_line = len(head)
        self.field_row = len(head) - 1
        columns = Columns(self._rows, pen.width - len(MARGIN[0]) - 1)
        self._page, below = self._heights(limit - len(head + foot), columns)
        return head + self._list(pen, columns) + self._below(pen, below) + foot

    def _head(self, pen: Pen, limit: int) -> list[Strip]:
        """The title, the introduction and the search field."""
        facts = [
            f"{self._at + 1} of {len(self._rows):,}" if self._rows else "",
            "looking for more" if self._coming else "",
        ]
        place = " · ".join(filter(None, facts))
        title = pen.rule((self._menu.title, "text bold"), right=[(place, "muted")] if place else [], look="accent")
        intro = pen.paragraph(self._menu.intro, limit=max(1, limit - 2))
        return [title, *intro, *self.field.draw(pen, 1, placeholder="Type to search")]

    def _heights(self, room: int, columns: Columns) -> tuple[int, int]:
        """The heights of the list and of its preview. They ignore the search and the cursor, so that nothing jumps."""
        listed = clamp(len(self._all), SEARCH_ROWS if self._menu.search else 1, MAX_ROWS)
        below = WHOLE_ROW_ROWS if columns.are_cut else 0
        if self._menu.preview:
            below = PREVIEW_ROWS
        below = min(below, max(room - listed, room // 2))
        if below < 2:  # Room for the rule alone.
            below = 0
        return clamp(room - below, 1, listed), below

    def _list(self, pen: Pen, columns: Columns) -> list[Strip]:
        self._top = scrolled_to(self._at, self._top, self._page, len(self._rows))
        lines = []
        for index, row in enumerate(self._rows[self._top : self._top + self._page], self._top):
            name, rest = columns.texts(row)
            if index == self._at:
                lines.append(pen.on("surface").line((f"▸ {name}", "accent bold"), (rest, "text")))
            else:
                lines.append(pen.line(("  ", "accent bold"), (name, "text"), (rest, "muted")))
        nothing = "Nothing matches." if self._query else "Nothing here yet."
        return pen.padded(lines or pen.paragraph(nothing, "muted", limit=1), self._page)

    def _below(self, pen: Pen, height: int) -> list[Strip]:
        if not height:
            return []
        text = self._preview
        if not self._menu.preview and (row := self._row):
            text = " · ".join(filter(None, [row.label, *row.columns]))
        return pen.padded([pen.rule(), *pen.paragraph(text, "muted", limit=height - 1)], height)
