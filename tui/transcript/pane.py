"""Which conversation the transcript shows, with its search and selection, kept up to date."""

import asyncio
from functools import partial
from itertools import chain

from sluice.core.api import Conversation
from sluice.core.frontend import Log
from sluice.tui.drawing.palette import Mark
from sluice.tui.drawing.rows import Row, Spans, clip
from sluice.tui.transcript.canvas import Canvas, Drawn
from sluice.tui.transcript.feed import Feed
from sluice.tui.transcript.follower import Follower
from sluice.tui.transcript.search import Search
from sluice.tui.transcript.selection import Point, Selection
from sluice.tui.transcript.viewport import GAP, Line, Viewport

MAX_REMEMBERED = 8  # Conversations whose reading position is kept while another one shows.


class Pane(Canvas):
    """The transcript's state: its source, viewport, search and selection."""

    def __init__(self, source: Conversation | Log, *, within: Conversation | None = None) -> None:
        super().__init__()
        self.source = source
        self._view, self._follower = self._open(source, within)
        self._left: dict[Conversation | Log, tuple[Viewport[Feed], Follower | None]] = {}  # Oldest first.
        self._search: Search | None = None
        self._selection: Selection | None = None
        self._pressed: Point | None = None  # Where the mouse button went down, while it is held.
        self._clock: asyncio.TimerHandle | None = None

    def on_unmount(self) -> None:
        for _, follower in [*self._left.values(), (self._view, self._follower)]:
            if follower:
                follower.stop()
        if self._clock:
            self._clock.cancel()

    def show(self, source: Conversation | Log, within: Conversation | None = None) -> None:
        """Show a conversation, or a read-only log. The log of a sub-agent `within` a conversation is followed live."""
        self._close_search()
        self._selection = self._pressed = None
        self._view.feed.trim(self._view.items, limit=0)
        self._left[self.source] = self._view, self._follower
        self.source = source
        self._view, self._follower = self._left.pop(source) if source in self._left else self._open(source, within)
        if len(self._left) > MAX_REMEMBERED:
            _, follower = self._left.pop(next(iter(self._left)))
            if follower:
                follower.stop()
        self.repaint()

    def _open(self, source: Conversation | Log, within: Conversation | None) -> tuple[Viewport[Feed], Follower | None]:
        log, conversation = (source.log, source) if isinstance(source, Conversation) else (source, within)
        view = Viewport(Feed(log))
        if not conversation:
            return view, None

        def changed(seconds: float) -> None:
            if view is self._view:
                self.repaint_soon(seconds)
            else:
                view.feed.trim(view.items)

        return view, Follower(view.feed, conversation, changed)

    @property
    def is_searching(self) -> bool:
        """Whether typing and pasting go to the search line."""
        return bool(self._search and self._search.typing and self.has_focus)

    @property
    def takes_escape(self) -> bool:
        """Whether there is a search or a selection for Esc to close."""
        return bool(self._search or self._selection)

    @property
    def selected_text(self) -> str:
        return self._selection.text(self._view) if self._selection else ""

    def draw(self, width: int, height: int) -> list[Drawn]:
        view = self._view
        self._lay_out(width, max(height - 1, 1))
        if self._follower and not self._clock and self._follower.timing:
            self._clock = asyncio.get_running_loop().call_later(1, self._tick)
        focused = view.focused if self.has_focus else None
        is_marked = self._search or self._selection
        rows = [
            Drawn(line.row, line.item is focused and line.block != GAP, self._marks(line) if is_marked else ())
            for line in view.lines
        ]
        rows += [Drawn()] * (view.height - len(rows))
        rows.append(Drawn(Row(clip(self.footer(), width))))
        return rows[:height]

    def _lay_out(self, width: int, height: int) -> None:
        view = self._view
        selected = [point.line.item for point in self._selection or ()]
        if width != view.width or not all(map(view.feed.holds, selected)):
            self._selection = self._pressed = None
        view.resize(width, height)
        view.update(hold=bool(self._pressed and self._selection))
        if self.has_focus:
            view.keep_focus_in_sight()
        view.feed.trim(chain(selected, view.items))

    def _marks(self, line: Line) -> tuple[Mark, ...]:
        found = self._search.marks(line) if self._search else ()
        return found + self._selection.marks(line) if self._selection else found

    def _tick(self) -> None:
        self._clock = None
        for item in self._view.feed.live:
            item.changed()
        self.repaint()

    def footer(self) -> Spans:
        raise NotImplementedError

    def watch_has_focus(self, has_focus: bool) -> None:
        self.repaint()

    def find(self, query: str = "") -> None:
        self._search = Search(self._view)
        self._set_query(self._search, query)
        self.focus()

    def _set_query(self, search: Search, query: str) -> None:
        search.set_query(query)
        self.action_seek(older=True)

    def action_seek(self, older: bool) -> None:
        if self._search:
            self.run_worker(partial(self._seek, self._search, older), exclusive=True)  # type: ignore[arg-type]
            self.repaint_soon()

    async def _seek(self, search: Search, older: bool) -> None:
        await search.seek(older=older)
        self.repaint()

    def _close_search(self) -> None:
        if self._search:
            self._search = None
            self.workers.cancel_node(self)
