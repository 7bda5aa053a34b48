"""The full screen as commands see it."""

from __future__ import annotations

import asyncio
import importlib
import re
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

from sluice.core.api import Conversation
from sluice.core.errors import UsageError
from sluice.core.frontend import (
    Menu,
    Opening,
    Picked,
    Progress,
    Report,
    Review,
    Row,
    before_draft,
    commands,
    is_command,
    loaded,
    submit,
    welcome,
)
from sluice.tui.external import run_editor
from sluice.tui.screens.forms import Confirmation, Editor, LogView, Question, Reader
from sluice.tui.screens.menu import MenuDialog
from sluice.tui.theme import Theme, load_theme, read_theme, theme_files
from sluice.tui.widgets.field import Field

if TYPE_CHECKING:
    from sluice.tui.app import Sluice

LEXERS_AFTER_SECONDS = 0.5  # By then, what the first turn needs has been loaded.


async def _load_lexers() -> None:
    await asyncio.sleep(LEXERS_AFTER_SECONDS)
    highlight = await asyncio.to_thread(importlib.import_module, "sluice.tui.transcript.highlight")
    await asyncio.to_thread(highlight.load_common_lexers)


class FullScreen:
    """The `Frontend` of the full screen."""

    def __init__(self, app: Sluice) -> None:
        self._app = app
        self._runtime = app.runtime
        self._keys = app.keymap
        self._screen = app.main
        self._ask = app.main.dialogs.ask
        # For each running command: by a menu's title, the row that was last picked from it.
        self._places: WeakKeyDictionary[asyncio.Task[Any], dict[str, str]] = WeakKeyDictionary()

    def report(self, error: BaseException) -> None:
        self._runtime.report(error)

    async def start(self, prompt: str, opening: Opening | None) -> None:
        try:
            if opening:
                await opening(self)
            self.list_loaded()
            self._runtime.background(_load_lexers())
            await welcome(self._screen.chat, self)
        except BaseException:
            self._screen.composer.give_back(prompt, self._screen.chat)
            raise
        if prompt:
            await self.send(self._screen.chat, prompt)

    def list_loaded(self) -> None:
        """Bring an empty conversation's list of what it is given up to date."""

        async def look() -> None:
            self._screen.welcome.loaded = await loaded(self._runtime)
            self._app.redraw()

        if not self._screen.chat.log.last_seq:
            self._runtime.background(look())

    async def send(self, chat: Conversation, text: str, *, after_turn: bool = False) -> None:
        if is_command(chat.runtime, text):  # It may list the drafts.
            self._screen.composer.save()
        try:
            await submit(chat, self, text, after_turn=after_turn)
        except Exception:
            composer = self._screen.composer
            composer.give_back(text, chat)
            if re.fullmatch(r"/\S+", composer.field.chars):
                composer.field.anchor = 0  # Typing replaces a bare command, as nobody adds a message to it.
            raise
        finally:
            self._screen.composer.save()
            self._app.look_again()

    async def palette(self) -> None:
        known = commands(self._runtime)
        rows = [Row(name, f"/{name}", (command.help, self._keys.hint(name))) for name, command in known.items()]
        if (picked := await self.choose(Menu("Commands", rows))) and picked.row:
            await submit(self._screen.chat, self, f"/{picked.row.id}")

    def edit_outside(self, field: Field) -> None:
        self._runtime.background(self._edit_outside(field))

    async def _edit_outside(self, field: Field) -> None:
        self._screen.composer.save()
        text = field.text
        with self._app.suspend():  # It resumes only if nothing is raised inside.
            [edited] = await asyncio.gather(run_editor(text), return_exceptions=True)
        if isinstance(edited, BaseException):
            raise edited
        given_back = field.text.removesuffix(text).removesuffix("\n\n")  # By a turn that failed meanwhile.
        field.load(before_draft(given_back, edited))
        self._screen.composer.edited()

    # What follows is the `Frontend` protocol.

    async def choose(self, menu: Menu) -> Picked | None:
        """A command that shows the same menu again finds the cursor where it was."""
        task = asyncio.current_task()
        assert task
        places = self._places.setdefault(task, {})
        picked = await self._ask(MenuDialog(menu, self._keys, self.report, start=places.get(menu.title)))
        if picked and picked.row:
            places[menu.title] = picked.row.id
        return picked

    async def ask(self, question: str, default: str = "", *, secret: bool = False) -> str | None:
        return await self._ask(Question(question, default, self._keys, secret=secret))

    async def edit(self, title: str, text: str) -> str | None:
        return await self._ask(Editor(title, text, self._keys, self.edit_outside))

    async def confirm(self, question: str, details: Report | None = None) -> bool:
        return bool(await self._ask(Confirmation(question, details, self._keys)))

    async def show(self, report: Report) -> None:
        await self._ask(Reader(report, self._keys))

    def progress(self, label: str) -> AbstractContextManager[Progress]:
        return self._screen.activity.progress(label)

    def switch(self, conversation: Conversation) -> None:
        self._app.show(conversation)
        self.list_loaded()

    def set_draft(self, text: str) -> None:
        self._screen.composer.offer(text)
        self._screen.give_keys(self._screen.composer)

    async def show_log(self, title: str, log_id: str) -> None:
        await self._ask(LogView(title, self._runtime.store.open(log_id), self._keys))

    async def review(self, review: Review) -> None:
        from sluice.tui.review.dialog import ReviewDialog

        await self._ask(ReviewDialog(review, self._keys, self._runtime.background))

    async def find(self, query: str) -> None:
        if not self._screen.shows_transcript:
            raise UsageError("There is nothing to search yet. /switch searches other conversations.")
        self._screen.give_keys(self._screen.transcript)
        self._screen.transcript.find(query)
        self._app.redraw()

    async def copy(self, text: str) -> str:
        from sluice.tui.clipboard import copy

        return await copy(text, self._app.write, self._runtime.home)

    async def pick_theme(self, name: str) -> None:
        theme = load_theme(name, self._runtime.home) if name else await self._try_themes()
        if theme:
            self._app.apply_theme(theme)
            self._runtime.config.save(["theme"], theme.name)
            unseen = "" if self._app.colours is theme else " NO_COLOR is set, so it does not show."
            self._runtime.announcer.say(f"The theme is {theme.name}.{unseen}")

    async def _try_themes(self) -> Theme | None:
        before, themes = self._app.chosen_theme, {}
        for name, path in theme_files(self._runtime.home).items():
            try:
                themes[name] = read_theme(path)
            except UsageError as error:
                self.report(error)
        rows = [Row(name, name, current=name == before.name) for name in themes]
        menu = MenuDialog(
            Menu("Theme", rows), self._keys, self.report, lambda row: self._app.apply_theme(themes[row.id])
        )
        picked = await self._ask(menu)
        self._app.apply_theme(before)
        return themes[picked.row.id] if picked and picked.row else None

    def keys(self) -> Sequence[tuple[str, str]]:
        return self._keys.described()

    def quit(self) -> None:
        self._app.exit()
