"""The transcript widget: what the keys and the mouse do."""

from dataclasses import dataclass

from textual import events
from textual.message import Message

from sluice.core.api import Conversation
from sluice.core.entries import Logged, User
from sluice.tui.drawing.figures import WHEEL_ROWS, clamp
from sluice.tui.drawing.rows import Spans
from sluice.tui.textual_adapter import bindings
from sluice.tui.transcript.bindings import BINDINGS
from sluice.tui.transcript.blocks import CodeLine
from sluice.tui.transcript.calls import CallItem
from sluice.tui.transcript.canvas import GUTTER
from sluice.tui.transcript.highlight import Code
from sluice.tui.transcript.items import Item, Prompt, facts
from sluice.tui.transcript.pane import Pane
from sluice.tui.transcript.search import MAX_QUERY_CHARS, Search
from sluice.tui.transcript.selection import Point, Selection
from sluice.tui.transcript.viewport import Line

PAGE_OVERLAP = 2  # Rows that stay in sight when a page is turned.


def _opening(item: Item) -> str:
    """What Enter does to an item."""
    if isinstance(item, CallItem) and item.child_log:
        return "open"
    if not item.foldable:
        return ""
    return "fold" if item.open else "expand"


def _code_starts(item: Item) -> dict[Code, int]:
    """Each of its code blocks, with the place of the first line."""
    return {line.code: at for at, line in enumerate(item.blocks) if isinstance(line, CodeLine) and line.index == 0}


class Transcript(Pane, can_focus=True):
    """The transcript's keys, mouse and footer."""

    ALLOW_SELECT = False  # Textual's selection knows only the rows on the screen.
    FOCUS_ON_CLICK = False
    BINDINGS = [*BINDINGS]

    _copied: Code | None = None

    @dataclass
    class Copy(Message):
        text: str
        what: str

    @dataclass
    class Edit(Message):
        message: Logged[User]

    @dataclass
    class OpenChild(Message):
        title: str
        log_id: str

    class Leave(Message):
        """Esc was pressed with nothing to close."""

    # The last row

    def footer(self) -> Spans:
        if self._search:
            return self._search_line(self._search)
        below: Spans = (("↓ more below", "accent"),) if self._view.top and not self._pressed else ()
        if not (self.has_focus and (item := self._view.focused)):
            return below
        escape_stops_turn = isinstance(self.source, Conversation) and self.source.busy
        hints = self._hints(
            open=_opening(item),
            copy="copy",
            copy_code="copy code" if self._code_in_sight(item) else "",
            edit="edit" if self._editable(item) else "",
            find="find",
            leave="" if escape_stops_turn else "back",
        )
        return below + facts(*hints) if below else facts(*hints)[1:]

    def _search_line(self, search: Search) -> Spans:
        cursor = " ", "reverse" if self.is_searching else ""
        keys = ["↑↓ matches", "enter done"] if search.typing else self._hints(earlier="earlier", later="later")
        note = facts(search.note, look="warning")
        return ("Find: ", "accent"), (search.query, ""), cursor, *note, *facts(*keys, *self._hints(leave="close"))

    def _hints(self, **words: str) -> list[str]:
        """Each action's words after its first key, which the user may have changed."""
        keys = {binding.id: binding for binding in reversed(list(bindings(self)))}
        bound = ((keys.get(f"transcript_{name}"), word) for name, word in words.items() if word)
        return [f"{self.app.get_key_display(binding)} {word}" for binding, word in bound if binding]

    def _code_in_sight(self, item: Item) -> list[Code]:
        shown = (line.block for line in self._view.lines if line.item is item and 0 <= line.block < len(item.blocks))
        return [block.code for index in shown if isinstance(block := item.blocks[index], CodeLine)]

    def _editable(self, item: Item) -> bool:
        return isinstance(item, Prompt) and isinstance(self.source, Conversation)

    # Moving

    def page(self, pages: int) -> None:
        self.action_rows(pages * max(self._view.height - PAGE_OVERLAP, 1))

    def follow(self) -> None:
        self._view.top = self._view.focused = self._selection = None
        self.repaint()

    action_page, action_end = page, follow

    def action_rows(self, rows: int) -> None:
        self._view.scroll(rows)
        self.repaint()

    def action_home(self) -> None:
        if first := self._view.feed.after():
            self._view.top, self._view.focused, self._selection = Line(first), first, None
            self.repaint()

    def action_step(self, direction: int) -> None:
        self._view.keep_focus_in_sight()
        if self.has_focus:
            self._view.move_focus(older=direction < 0)
            self._selection = None
        else:
            self.focus()
        self.repaint()

    def action_leave(self) -> None:
        if self.takes_escape:
            self._close_search()
            self._selection = None
            self.repaint()
        else:
            self.post_message(self.Leave())

    # Acting on a message

    def action_open(self) -> None:
        if self._view.focused:
            self._activate(self._view.focused)

    def action_fold(self) -> None:
        if self._view.focused:
            self._fold(self._view.focused)

    def _activate(self, item: Item) -> None:
        if isinstance(item, CallItem) and item.child_log:
            self.post_message(self.OpenChild(item.title, item.child_log))
        else:
            self._fold(item)

    def _fold(self, item: Item) -> None:
        if item.foldable:
            self._view.toggle(item)
            self._selection = None
            self.repaint()

    def action_toggle_all(self) -> None:
        self._view.feed.open_all(not self._view.feed.all_open)
        self._selection = None
        self.repaint()

    def action_copy(self) -> None:
        if text := self.selected_text:
            self.post_message(self.Copy(text, "selection"))
        elif (item := self._view.focused) and item.copied:
            self.post_message(self.Copy(item.copied, item.what))

    def action_copy_code(self) -> None:
        """Copy the first code block in sight, or the one after that which was copied last."""
        if not ((item := self._view.focused) and (starts := _code_starts(item))):
            return
        codes, shown = list(starts), self._code_in_sight(item)
        if self._copied in shown:
            number = (codes.index(self._copied) + 1) % len(codes)
        else:
            number = codes.index(shown[0]) if shown else 0
        self._copied = code = codes[number]
        if code not in shown:
            self._view.reveal(Line(item, starts[code]), context=2)
        what = f"code block {number + 1} of {len(codes)}" if len(codes) > 1 else "code block"
        self.post_message(self.Copy(code.source, what))
        self.repaint()

    def action_edit(self) -> None:
        if isinstance(item := self._view.focused, Prompt) and self._editable(item):
            self.post_message(self.Edit(item.logged))

    # Searching

    def action_find(self) -> None:
        self.find()

    def starts_search(self, key: str) -> bool:
        return not self.is_searching and any((each.id, each.key) == ("transcript_find", key) for each in bindings(self))

    def check_consume_key(self, key: str, character: str | None) -> bool:
        return self.is_searching and bool(character and character.isprintable())

    def on_key(self, event: events.Key) -> None:
        if not ((search := self._search) and search.typing):
            return
        if event.is_printable:
            self._set_query(search, f"{search.query}{event.character}")
        elif event.key in ("backspace", "ctrl+u"):
            self._set_query(search, search.query[:-1] if event.key == "backspace" else "")
        elif event.key in ("up", "down"):
            self.action_seek(older=event.key == "up")
        elif event.key == "enter":
            search.typing = False
            self.repaint()
        else:
            return
        event.stop()

    def on_paste(self, event: events.Paste) -> None:
        if self._search and self._search.typing:
            event.stop()
            self._set_query(self._search, self._search.query + event.text[:MAX_QUERY_CHARS])

    # The mouse

    def on_mouse_scroll_up(self) -> None:
        self.action_rows(-WHEEL_ROWS)

    def on_mouse_scroll_down(self) -> None:
        self.action_rows(WHEEL_ROWS)

    def _point(self, event: events.MouseEvent) -> Point | None:
        if not (lines := self._view.lines):
            return None
        cell = event.x - GUTTER if event.y < len(lines) else self._view.width
        return Point.at(lines[clamp(event.y, 0, len(lines) - 1)], cell)

    def on_mouse_down(self, event: events.MouseDown) -> None:
        if event.button != 1:
            return
        if event.y == self._view.height and self._view.top:  # On "more below".
            self.follow()
        else:
            self._pressed, self._selection = self._point(event), None
            self.capture_mouse()
            self.repaint()

    def on_mouse_move(self, event: events.MouseMove) -> None:
        if self._pressed:
            if event.y >= self._view.height or (event.y <= 0 and event.delta_y < 0):
                self.action_rows(1 if event.y > 0 else -1)
            if (point := self._point(event)) and (self._selection or point != self._pressed):
                self._selection = Selection(self._pressed, point)
                self._view.pin()
                self.repaint()

    def on_mouse_up(self, event: events.MouseUp) -> None:
        self.release_mouse()
        pressed, self._pressed = self._pressed, None
        if pressed and (text := self.selected_text):
            self.post_message(self.Copy(text, "selection"))
        elif pressed and event.y < len(self._view.lines):
            line = pressed.line
            self._view.focused = line.item
            if line.item.is_handle(line.block):
                self._activate(line.item)
        self.repaint()

    def on_click(self, event: events.Click) -> None:
        if event.chain == 2 and (point := self._point(event)) and not point.line.item.is_handle(point.line.block):
            self._selection = Selection(point.word(), point.word())
            self.action_copy()
            self.repaint()
