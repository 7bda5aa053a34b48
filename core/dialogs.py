"""The menus, questions and reports that commands show. All text here is plain text, and may come from outside."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractContextManager
from typing import Protocol

from msgspec import Struct

from sluice.core.protocol import Syntax

Progress = Callable[[int, int | None], None]  # Done so far, and the total if it is known.


class Row(Struct, frozen=True):
    """One line of a menu."""

    id: str
    label: str
    columns: tuple[str, ...] = ()
    current: bool = False

    def matches(self, query: str) -> bool:
        text = " ".join((self.label, *self.columns)).casefold()
        return all(word in text for word in query.casefold().split())


class Action(Struct, frozen=True):
    """Something that a key does in a menu, other than choosing a row."""

    id: str
    label: str
    key: str  # Such as "ctrl+l": plain letters go to the search field.
    needs_row: bool = True


class Menu(Struct, frozen=True):
    title: str
    rows: Sequence[Row]
    intro: str = ""
    actions: Sequence[Action] = ()
    search: Callable[[str], Sequence[Row]] | None = None  # Replaces filtering the rows by their text.
    preview: Callable[[Row], str] | None = None  # Called for the row under the cursor.
    updates: Sequence[Awaitable[Sequence[Row]]] = ()  # Futures of more rows, added as each arrives.
    live: Callable[[], Menu] | None = None  # While it is changing: builds it afresh. The plain frontend ignores it.


class Picked(Struct, frozen=True):
    row: Row | None  # None only with an action that needs no row.
    action: str = ""


class Report(Struct, frozen=True):
    title: str
    body: str
    syntax: Syntax = "text"
    bar: Sequence[tuple[str, int]] = ()  # Labelled shares of a whole, the last being what is free.


class Dialogs(Protocol):
    """The ways to ask the user something. None means that they backed out."""

    async def choose(self, menu: Menu) -> Picked | None: ...

    async def ask(self, question: str, default: str = "", *, secret: bool = False) -> str | None: ...

    async def edit(self, title: str, text: str) -> str | None:
        """Like `ask`, for text of many lines."""

    async def confirm(self, question: str, details: Report | None = None) -> bool: ...

    async def show(self, report: Report) -> None: ...

    def progress(self, label: str) -> AbstractContextManager[Progress]:
        """Esc or Ctrl+C meanwhile cancels the command's task."""
