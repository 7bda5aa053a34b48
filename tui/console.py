"""Dialogs as labelled lines and numbered choices, for `--plain` and the subcommands."""

import asyncio
import contextlib
import errno
import os
import select
import string
import sys
import termios
import tty
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, TextIO

from msgspec import Struct

from sluice.core.frontend import Action, Menu, Picked, Progress, Report, Row
from sluice.core.text import one_line, printable
from sluice.providers import lazy
from sluice.tui.external import run_editor

if TYPE_CHECKING:
    from sluice.tui.line_editor import LineEditor

PAGE_ROWS, ROW_CHARS = 20, 240
BAR_CELLS = 40
PASTE_GAP_SECONDS = 0.03
_CHOICE = lazy.regex(r"([a-z?]?) *(\d{0,9})")


def indented(text: str) -> str:
    """After the first line, so that outside text cannot pass for a line of ours."""
    return text.strip("\n").replace("\n", "\n  ")


def labelled(label: str, text: str) -> str:
    return indented(f"{label}: " + text.lstrip("\n"))


class Console:
    def __init__(self, out: TextIO, *, redraws: bool = True) -> None:
        self._out = out
        self._redraws = redraws and out.isatty()
        self._unread = bytearray()
        self._held: list[str] | None = None  # Lines that came while an editor has the terminal.
        self.line_editor: LineEditor | None = None  # Without one, the terminal edits lines itself.

    def write(self, text: str) -> None:
        if self._held is None:
            print(printable(text), file=self._out, flush=True)
        else:
            self._held.append(text)

    async def edit_outside(self, text: str) -> str:
        held = self._held = []
        try:
            with self.line_editor.paused() if self.line_editor else contextlib.nullcontext():
                return await run_editor(text)
        finally:
            self._held = None
            for line in held:
                self.write(line)

    async def _fill(self, seconds: float | None = None) -> bool:
        """Read what has been typed. False at the end of input, or if nothing came in time."""
        loop, typed = asyncio.get_running_loop(), asyncio.Event()
        try:
            loop.add_reader(sys.stdin.fileno(), typed.set)
            await asyncio.wait_for(typed.wait(), seconds)
        except PermissionError:  # A file cannot be watched, and never makes its reader wait.
            pass
        except TimeoutError:
            return False
        finally:
            loop.remove_reader(sys.stdin.fileno())
        if not select.select([sys.stdin], [], [], 0)[0]:  # `take_unfinished_line` came first.
            return await self._fill(seconds)
        try:
            data = os.read(sys.stdin.fileno(), 65536)
        except OSError as error:
            if error.errno != errno.EBADF:  # `nohup` leaves it open only for writing.
                raise
            data = b""
        lines = self.line_editor.feed(data) if self.line_editor else data
        self._unread += lines or b""
        return bool(data) and lines is not None

    async def read_line(self) -> str | None:
        """None at the end of input."""
        while b"\n" not in self._unread and await self._fill():
            pass
        if not self._unread:
            return None
        line, _, self._unread = self._unread.partition(b"\n")
        return line.decode(errors="replace").removesuffix("\r")

    def take_unread(self) -> str:
        unread, self._unread = self._unread, bytearray()
        return unread.decode("utf-8-sig", errors="replace")

    def take_unfinished_line(self) -> str:
        """What has been typed without an Enter yet. The terminal hands it over only while it does not edit lines."""
        if self.line_editor:
            return self.line_editor.take_line()
        mode = termios.tcgetattr(sys.stdin)
        raw = termios.tcgetattr(sys.stdin)
        raw[tty.LFLAG] &= ~termios.ICANON
        raw[tty.CC][termios.VMIN] = raw[tty.CC][termios.VTIME] = 0
        termios.tcsetattr(sys.stdin, termios.TCSANOW, raw)
        try:
            return os.read(sys.stdin.fileno(), 65536).decode(errors="replace")
        finally:
            termios.tcsetattr(sys.stdin, termios.TCSANOW, mode)

    async def read_all(self, limit: int) -> str:
        """The rest of the input, or a little more than `limit` characters of it."""
        while len(self._unread) <= 4 * limit and await self._fill():  # A character has at most four bytes.
            pass
        return self.take_unread()

    async def more_is_coming(self) -> bool:
        """Whether more input came with the last line, faster than anyone types."""
        if not self._unread:
            await self._fill(PASTE_GAP_SECONDS)
        return bool(self._unread)

    async def ask(self, question: str, default: str = "", *, secret: bool = False) -> str | None:
        unechoed = self.line_editor.unechoed if self.line_editor else _unechoed
        with unechoed() if secret and sys.stdin.isatty() else contextlib.nullcontext():
            self.write(indented(f"{question} (Enter for: {default})" if default else question))
            answer = await self.read_line()
            while (
                answer is not None and self.line_editor and self.line_editor.newline_was_pasted
            ):  # Only Enter answers.
                answer = None if (more := await self.read_line()) is None else f"{answer}\n{more}"
        if answer is None:
            return None
        return answer.strip() or default or None

    async def edit(self, title: str, text: str) -> str | None:
        self.write(indented(f"{title}. It now reads:\n{text}" if text.strip() else f"{title}. It is empty."))
        self.write("Type the new text, then a line with only a dot. A dot alone goes back, and /editor opens $EDITOR.")
        lines: list[str] = []
        while (line := await self.read_line()) not in (".", None):
            if not lines and line == "/editor":
                return await self.edit_outside(text)
            lines.append(line or "")
        return "\n".join(lines) if lines and line else None

    async def confirm(self, question: str, details: Report | None = None) -> bool:
        if details:
            await self.show(details)
        return (await self.ask(f"{question} 1 yes, 2 no.") or "").lower() in ("1", "y", "yes")

    async def show(self, report: Report) -> None:
        total = sum(share for _, share in report.bar) or 1
        shares = [f"{label}: {share:,} ({share / total:.0%})" for label, share in report.bar]
        self.write(indented("\n".join([f"{report.title}:", *shares, report.body])))

    async def choose(self, menu: Menu) -> Picked | None:
        title = menu.title if menu.title.endswith((".", "?")) else f"{menu.title}:"
        self.write(indented(f"{title} {menu.intro}".strip()))
        by_id = {row.id: row for row in menu.rows}
        for update in menu.updates:
            by_id |= {row.id: row for row in await update}
        listing = _Listing(menu, list(by_id.values()), self.write)
        listing.show_page()
        while answer := await self.ask("Type a number, words to search, or nothing to go back."):
            if picked := listing.take(answer):
                return picked
        return None

    @contextlib.contextmanager
    def progress(self, label: str) -> Iterator[Progress]:
        last = _figure(0, None, redraws=self._redraws)

        def report(done: int, total: int | None) -> None:
            nonlocal last
            figure = _figure(done, total, redraws=self._redraws)
            if figure.step == last.step:
                return
            last = figure
            if self._redraws:
                print(f"\r{figure.text}", end="", file=self._out, flush=True)
            else:
                self.write(figure.text)

        self.write(label)
        try:
            yield report
        finally:
            if self._redraws and last.step:
                self.write("")


class _Figure(Struct, frozen=True):
    step: int  # It is shown again when this changes.
    text: str


def _figure(done: int, total: int | None, *, redraws: bool) -> _Figure:
    """Where each figure takes a line, one is due every tenth of the way, or each time that the count doubles."""
    if not total:
        return _Figure(done if redraws else done.bit_length(), f"{done:,} so far")
    percent = min(done * 100 // total, 100)
    if redraws:
        return _Figure(percent, f"[{'#' * (percent * BAR_CELLS // 100):{BAR_CELLS}}] {percent}%")
    return _Figure(percent // 10, f"{percent // 10 * 10}%")


class _Listing:
    """A menu as numbered lines, a page at a time."""

    def __init__(self, menu: Menu, rows: Sequence[Row], write: Callable[[str], None]) -> None:
        self._menu = menu
        self._all = self._rows = rows
        self._write = write
        self._start = 0
        self._actions = dict(zip(string.ascii_lowercase, menu.actions, strict=False))
        if menu.preview:
            self._actions["?"] = Action("", "Preview", "")

    def take(self, answer: str) -> Picked | None:
        typed = _CHOICE.fullmatch(answer.lower())
        letter, number = typed.groups() if typed else ("", "")
        if answer == "+" and len(self._rows) > self._start + PAGE_ROWS:
            self._start += PAGE_ROWS
        elif letter in self._actions or (number and not letter):
            return self._pick(answer, letter, int(number or 0))
        else:
            search = self._menu.search
            self._rows = search(answer) if search else [row for row in self._all if row.matches(answer)]
            self._start = 0
        self.show_page()
        return None

    def _pick(self, answer: str, letter: str, number: int) -> Picked | None:
        action = self._actions.get(letter)
        row = self._rows[number - 1] if 0 < number <= len(self._rows) else None
        if not row and (not action or action.needs_row):
            self._write(f"There is no choice {answer}.")
        elif row and self._menu.preview and letter == "?":
            self._write(labelled("Preview", self._menu.preview(row)))
        else:
            self._write(f"Chose {one_line(' '.join(each.label for each in (action, row) if each), ROW_CHARS)}.")
            return Picked(row, action.id if action else "")
        return None

    def show_page(self) -> None:
        end = self._start + PAGE_ROWS
        for number, row in enumerate(self._rows[self._start : end], self._start + 1):
            cells = filter(None, [row.label, *row.columns, "current" if row.current else ""])
            self._write(f"{number}. {one_line(', '.join(cells), ROW_CHARS)}")
        if not self._rows:
            self._write("Nothing to choose from.")
        if len(self._rows) > end:
            self._write(f"+: {len(self._rows) - end:,} more")
        for letter, action in self._actions.items():
            if not action.needs_row:
                self._write(f"{letter}: {action.label}")
            elif self._rows:
                self._write(f"{letter} NUMBER: {action.label}")


@contextlib.contextmanager
def _unechoed() -> Iterator[None]:
    before, quiet = termios.tcgetattr(sys.stdin), termios.tcgetattr(sys.stdin)
    quiet[tty.LFLAG] &= ~termios.ECHO
    termios.tcsetattr(sys.stdin, termios.TCSANOW, quiet)
    try:
        yield
    finally:
        termios.tcsetattr(sys.stdin, termios.TCSANOW, before)
