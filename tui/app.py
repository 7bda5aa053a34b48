"""The full-screen frontend. This file only wires its parts together."""

from __future__ import annotations

import asyncio
import contextlib
import os
import signal
from collections.abc import Iterator
from typing import TYPE_CHECKING
from weakref import WeakSet

from textual import events
from textual.color import Color

from sluice.core.api import Conversation
from sluice.core.entries import Logged, Result
from sluice.core.errors import UsageError
from sluice.core.frontend import Opening, edit_from, farewell
from sluice.core.protocol import ApprovalRequested, ApprovalResolved, Event, StateChanged
from sluice.tui.attention import Attention
from sluice.tui.controls import Controls
from sluice.tui.drawing.frames import SLOW_FRAME_SECONDS, Frames
from sluice.tui.driver import Terminal
from sluice.tui.frontend import FullScreen
from sluice.tui.keys import Keymap, Shortcut
from sluice.tui.screens.forms import LogView
from sluice.tui.screens.main import MainScreen
from sluice.tui.textual_adapter import BareApp
from sluice.tui.theme import Theme, as_shown, default_theme, load_theme
from sluice.tui.transcript.bindings import BINDINGS
from sluice.tui.widgets.field import typed
from sluice.tui.widgets.panel import Pointed

if TYPE_CHECKING:
    from sluice.tui.transcript.view import Transcript

AWAY_SECONDS = 2  # A pause in typing, in which the user may have been elsewhere.
TRANSCRIPT_KEYS = {
    binding.id: Shortcut(binding.key, f"Transcript: {binding.description.lower()}")
    for binding in BINDINGS
    if binding.id
}


class Sluice(BareApp, inherit_css=False, inherit_bindings=False):
    """The Textual app. `prompt` is the first message, and `opening` runs before it."""

    ENABLE_COMMAND_PALETTE = False
    DEFAULT_CSS = ""

    def __init__(self, chat: Conversation, prompt: str = "", opening: Opening | None = None) -> None:
        super().__init__(Terminal)
        runtime = self.runtime = chat.runtime
        self.keymap = Keymap(runtime.settings.keys, runtime.home.settings_file, TRANSCRIPT_KEYS)
        self.main = MainScreen(chat, self.keymap, self.redraw)
        self.ui = FullScreen(self)
        self._controls = Controls(self)
        self._attention = Attention(self.write)
        self._prompt, self._opening = prompt, opening
        self._subscribed: WeakSet[Conversation] = WeakSet()
        self._draw_is_due = False
        self._input_at = 0.0
        self._progress = Frames(self.redraw)  # A quick turn has many more events than can be seen.
        self.main.activity.changed = self.main.notices.changed = self._show_progress
        runtime.announcer.subscribe(self.main.notices.on_announcement)
        runtime.announcer.repeat_unheard()
        self.show(chat)
        try:
            self.apply_theme(load_theme(runtime.settings.theme, runtime.home))
        except UsageError as error:
            self.apply_theme(default_theme())
            self.ui.report(error)

    def get_default_screen(self) -> MainScreen:
        return self.main

    def on_load(self) -> None:
        # From Python 3.12, Textual makes tasks start eagerly. The core counts on `create_task` returning first.
        asyncio.get_running_loop().set_task_factory(None)

    def on_mount(self) -> None:
        self._draw()

    def on_ready(self) -> None:
        self.call_after_refresh(self._start)

    def _start(self) -> None:
        self.runtime.background(self.ui.start(self._prompt, self._opening))

    def apply_theme(self, theme: Theme) -> None:
        self.chosen_theme, self.colours = theme, as_shown(theme)
        ground = self.colours.background
        self.main.styles.background = Color.parse(ground) if ground.startswith("#") else "ansi_default"
        for widget in self.main.children:
            widget.refresh()
        self.redraw()

    def show(self, chat: Conversation) -> None:
        self.runtime.current = chat
        self.main.show(chat)
        if chat not in self._subscribed:
            self._subscribed.add(chat)
            chat.subscribe(lambda event: self._on_chat_event(chat, event))
        self.redraw()

    def _on_chat_event(self, chat: Conversation, event: Event) -> None:
        if chat.busy:  # This is heard before the work's first event, which the transcript must not miss.
            self.main.make_transcript()
        activity_changed = self.main.activity.on_chat_event(chat, event)
        if not (activity_changed or isinstance(event, StateChanged | ApprovalRequested | ApprovalResolved | Logged)):
            return  # Most tokens end here: the transcript draws them by itself.
        if chat.busy and not isinstance(event, ApprovalRequested | ApprovalResolved):
            self._show_progress()
        else:
            self.redraw()
        if isinstance(event, Logged) and isinstance(event.entry, Result):
            self._progress.use_lull()
            if self.main.shows_transcript:
                self.main.transcript.frames.use_lull()
        self._attention.on_event(chat, event)
        self.main.status.on_chat_event(chat, event)
        if isinstance(event, ApprovalResolved):  # The workspace may be trusted now.
            self.ui.list_loaded()
        if chat is self.main.chat and (said := self.runtime.announcer.history):
            self.main.notices.follow(event, said[-1])

    def _show_progress(self) -> None:
        self._progress.request(SLOW_FRAME_SECONDS if self.main.chat.busy else 0)

    def hand_back_queue(self) -> None:
        chat = self.main.chat
        self.main.composer.give_back(chat.inbox.take(), chat)

    def look_again(self) -> None:
        """Redraw, with what changes without an event: the branch may have been switched in another window."""
        self.main.status.forget_standing()
        self.redraw()

    def redraw(self) -> None:
        if self.is_running and not self._draw_is_due:
            self._draw_is_due = self.call_later(self._draw_if_due)

    def _draw_if_due(self) -> None:
        if self._draw_is_due:  # Else a key has drawn it since.
            self._draw()

    def _draw(self) -> None:
        self._draw_is_due = False
        chat = self.main.chat
        if undelivered := chat.take_undelivered():
            with self._reporting():
                self.main.composer.give_back(undelivered, chat)
        self.main.draw()
        self._attention.show_state(chat)

    @contextlib.contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.ui.report(error)

    async def on_event(self, event: events.Event) -> None:
        if isinstance(event, events.AppFocus | events.AppBlur):  # Textual would restyle every widget.
            self._attention.away = isinstance(event, events.AppBlur)
            if not self._attention.away:
                self.look_again()
        elif isinstance(event, events.Key | events.Paste) and not event.is_forwarded:
            await self._take_input(event)
        else:
            await super().on_event(event)

    async def _take_input(self, event: events.Key | events.Paste) -> None:
        self._attention.away = False
        if event.time - self._input_at > AWAY_SECONDS:  # Not every terminal reports its focus.
            self.main.status.forget_standing()
        self._input_at, taken = event.time, True
        self._draw_is_due = True  # It follows below, so nothing need ask for it.
        with self._reporting():
            taken = await self._controls.press(event) if isinstance(event, events.Key) else self._controls.paste(event)
        if not taken:
            await super().on_event(event)
        if self.message_queue_size:
            self.call_later(self._draw_if_due)  # Once, after the keys that are waiting.
        else:
            self._draw()
        await asyncio.sleep(0)  # A command that the key started opens its dialog before the next key comes.

    def on_key(self, event: events.Key) -> None:
        """Text that the focused transcript has no use for goes to the draft."""
        if typed(event) and not self.main.dialogs.shown and event.key not in self.active_bindings:
            self._controls.write(event)

    def on_resize(self) -> None:
        """This also comes when an editor or the shell gives the terminal back."""
        self._attention.show_state(self.main.chat, again=True)
        self.main.refresh()
        self.redraw()

    def on_descendant_focus(self) -> None:
        self.redraw()

    def on_pointed(self, message: Pointed) -> None:
        self.main.give_keys(message.panel)
        self.redraw()

    def on_status_flipped(self) -> None:
        with self._reporting():
            self.main.chat.set_auto_accept(not self.main.chat.state.auto_accept)

    def on_transcript_copy(self, message: Transcript.Copy) -> None:
        self._controls.copy(message.text, message.what)

    def on_transcript_edit(self, message: Transcript.Edit) -> None:
        if not self.main.dialogs.shown:
            with self._reporting():
                edit_from(self.main.chat, self.ui, message.message.seq)

    def on_transcript_open_child(self, message: Transcript.OpenChild) -> None:
        self.main.dialogs.typing = False
        self.runtime.background(self.ui.show_log(message.title, message.log_id))

    def on_transcript_leave(self) -> None:
        if isinstance(dialog := self.main.dialogs.shown, LogView):
            dialog.finish()
        else:
            self.main.give_keys(self.main.composer)
        self.redraw()


async def main(chat: Conversation, prompt: str, opening: Opening | None) -> int:
    task = asyncio.current_task()
    assert task
    asyncio.get_running_loop().add_signal_handler(signal.SIGQUIT, task.cancel)
    for name in "COLUMNS", "LINES":  # Textual and Rich would believe them rather than the terminal, at every resize.
        os.environ.pop(name, None)
    app = Sluice(chat, prompt, opening)
    try:
        await app.run_async()
    finally:
        app.main.composer.save()
    if app.fault:
        raise app.fault
    if task.cancelling():  # Textual swallows the cancellation.
        raise asyncio.CancelledError
    print(farewell(app.main.chat), end="")
    return 0
