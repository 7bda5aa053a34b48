"""Where each key goes. One key is dealt with before the next, so typing ahead can never reach the wrong place."""

from __future__ import annotations

import asyncio
from typing import TYPE_CHECKING

from textual.events import Key, Paste

from sluice.core.frontend import MESSAGE_CHARS, answer_card, submit
from sluice.tui.external import stop_job
from sluice.tui.screens.forms import Confirmation, LogView, Reader
from sluice.tui.widgets.field import typed

if TYPE_CHECKING:
    from sluice.tui.app import Sluice

TWICE_SECONDS = 3


def _ends_in_name(draft: str) -> bool:
    """Whether it ends in a word that a shell would complete, or in an `@` word."""
    return bool(draft[-1:].strip()) and (draft[0] == "!" or draft.rsplit(maxsplit=1)[-1][0] == "@")


class Controls:
    """Routes each key and paste to the dialog, card, draft or transcript."""

    def __init__(self, app: Sluice) -> None:
        self._app = app
        self._ui = app.ui
        self._screen = app.main
        self._runtime = app.runtime
        self._quitting: asyncio.TimerHandle | None = None  # Set while a second press would quit.
        self._answering: asyncio.Task[None] | None = None

    async def press(self, event: Key) -> bool:
        """Handle a key. False leaves it to the transcript."""
        screen, action = self._screen, self._app.keymap.action(event.key)
        second_press = bool(self._quitting)
        self._forget_hint()
        if action == "quit" and second_press:
            self._app.exit()
        elif action == "quit":
            self._first_quit()
        elif typed(event) and screen.dialogs.surprises(event.time):
            self.write(event)
        elif action == "allow":
            self._answer("", event.time)
        elif action == "suspend":
            self._runtime.background(self._suspend())
        elif screen.dialogs.shown:
            return self._in_dialog(event, action)
        elif screen.keyed is screen.composer:
            await self._in_composer(event, action)
        else:
            return self._elsewhere(event, action)
        return True

    async def _suspend(self) -> None:
        self._screen.composer.save()
        with self._app.suspend():
            await stop_job()

    def paste(self, event: Paste) -> bool:
        screen, dialog = self._screen, self._screen.dialogs.shown
        if len(event.text) > MESSAGE_CHARS:
            words = f"That paste has more than {MESSAGE_CHARS:,} characters. Put it in a file, and name it with @."
            self._runtime.announcer.say(words, assertive=True)
        elif dialog and dialog.field and not screen.dialogs.surprises(event.time):
            dialog.paste(event.text)
        elif screen.is_reading and screen.transcript.is_searching:
            return False
        elif screen.is_covered and not screen.dialogs.surprises(event.time):
            self._runtime.announcer.say("There is no field here to paste into.")
        else:
            screen.give_keys(screen.composer)
            screen.composer.field.paste(event.text)
            screen.suggestions.close()
            self._wrote()
            if screen.composer.field.has_folds and (key := self._app.keymap.hint("unfold")):
                screen.notices.hint = f"The whole paste will be sent. {key} unfolds it."
        return True

    def write(self, event: Key) -> None:
        """Give a key to the draft, wherever the focus was."""
        screen = self._screen
        screen.give_keys(screen.composer)
        screen.composer.before_key(typed(event))
        if screen.composer.field.press(event):
            screen.suggestions.follow()
            self._wrote()
        elif (
            event.key == "up"
            and (screen.chat.inbox.queue or screen.chat.inbox.follow_ups)
            and not screen.composer.field.chars
        ):
            self._app.hand_back_queue()
        elif event.key in ("up", "down"):
            screen.composer.recall(1 if event.key == "up" else -1)

    def _wrote(self) -> None:
        self._screen.dialogs.typing = bool(self._screen.composer.field.chars)
        self._screen.composer.edited()

    def _acted(self) -> None:
        """The user has used a command key: dialogs may open, and the announcements have been seen."""
        self._screen.dialogs.typing = False
        self._screen.dialogs.acted = True
        self._screen.notices.acknowledge()

    def _in_dialog(self, event: Key, action: str) -> bool:
        screen, dialog = self._screen, self._screen.dialogs.shown
        assert dialog
        screen.dialogs.acted = dialog.expected = True
        if isinstance(dialog, LogView):
            screen.give_keys(screen.transcript)
            return action == "expand" and self._anywhere(action)
        if action == "interrupt":
            dialog.cancel()
        else:
            dialog.press(event, action)
        if dialog.answer.done():
            self._acted()
        elif isinstance(dialog, Reader) and typed(event).strip():
            if not isinstance(dialog, Confirmation):
                dialog.finish()  # Typing closes a report, and a question waits.
            self.write(event)
        return True

    async def _in_composer(self, event: Key, action: str) -> None:
        field, suggestions = self._screen.composer.field, self._screen.suggestions
        if action in ("send", "focus"):
            await suggestions.settled()
        if suggestions.found and self._in_suggestions(event, action):
            return
        if action in ("send", "later"):
            self._send(after_turn=action == "later")
        elif action == "newline":
            field.insert("\n")
            suggestions.close()
            self._wrote()
        elif action == "unfold":
            field.unfold()
        elif action == "focus" and not self._screen.dialogs.stack and _ends_in_name(field.text):
            # It was meant to complete a name, and the letters that follow must not answer a card.
            self._screen.notices.hint = f"Nothing to complete. After a space, {self._app.keymap.hint(action)} moves on."
        elif not self._anywhere(action):
            self.write(event)

    def _in_suggestions(self, event: Key, action: str) -> bool:
        """Handle a key in the list of completions. False leaves it to the draft."""
        suggestions = self._screen.suggestions
        if action in ("send", "focus"):
            if suggestions.accept(sending=action == "send"):
                return False
            self._wrote()
        elif event.key in ("up", "down"):
            suggestions.move(1 if event.key == "down" else -1)
        elif action == "interrupt":
            suggestions.close()
        else:
            return False
        return True

    def _elsewhere(self, event: Key, action: str) -> bool:
        """Handle a key on a card, the auto-accept switch or the transcript."""
        screen, card = self._screen, self._screen.cards.card
        if event.key == "shift+tab":
            screen.pass_keys(-1)
        elif screen.keyed is screen.cards and card and any(option.key == event.key for option in card.options):
            self._answer(event.key, event.time)
        elif screen.keyed is screen.cards and event.key != "space" and screen.cards.pager.press(event.key):
            pass
        elif screen.keyed is screen.status and event.key in ("space", "enter"):
            self._anywhere("auto_accept")
        elif screen.is_reading:
            if action == "interrupt" and (screen.transcript.takes_escape or not screen.is_working):
                screen.transcript.action_leave()
            elif not action and screen.transcript.starts_search(event.key):  # Its binding would run after later keys.
                screen.transcript.find()
            else:
                return self._anywhere(action)
        elif not self._anywhere(action) and typed(event):
            self.write(event)
        return True

    def _anywhere(self, action: str) -> bool:
        """Perform an action that does not depend on the focus. False if it is not one."""
        screen = self._screen
        if action in ("", "send", "later", "newline", "unfold") or (action == "exit" and screen.composer.field.chars):
            return False
        if action == "background" and not screen.chat.jobs.has_foreground:
            return False  # In the draft, its key moves the cursor.
        if action in ("page_up", "page_down"):
            screen.transcript.page(-1 if action == "page_up" else 1)
            return True
        screen.suggestions.close()
        if action == "focus" and not screen.dialogs.stack:
            screen.pass_keys(1)
        else:
            self._acted()
            self._perform(action)
        return True

    def _perform(self, action: str) -> None:
        screen = self._screen
        chat, transcript = screen.chat, screen.transcript
        match action:
            case "focus":  # It opens the dialog that was waiting.
                screen.dialogs.stack[-1].expected = True
            case "interrupt":
                self._interrupt()
            case "auto_accept":
                chat.set_auto_accept(not chat.state.auto_accept)
            case "palette":
                self._runtime.background(self._ui.palette())
            case "editor":
                self._ui.edit_outside(screen.composer.field)
            case "expand":
                transcript.action_toggle_all()
            case "top":
                transcript.action_home()
            case "bottom":
                transcript.follow()
            case "messages":
                if screen.shows_transcript:
                    screen.give_keys(transcript)
                    transcript.action_step(-1)
            case "exit":
                self._app.exit()
            case command:
                self._runtime.background(submit(chat, self._ui, f"/{command}"))

    def _send(self, *, after_turn: bool) -> None:
        screen = self._screen
        screen.suggestions.close()
        self._acted()
        if screen.composer.field.text.strip():
            self._runtime.background(self._ui.send(screen.chat, screen.composer.take(), after_turn=after_turn))
        screen.transcript.follow()

    def _answer(self, key: str, pressed_at: float) -> None:
        """With no key, the card's first option is taken."""
        if self._answering and not self._answering.done():
            return  # The last answer is still asking its follow-up question.
        if card := self._screen.cards.answerable(pressed_at):
            self._acted()
            if not key and card.options[0].key != "y":  # A question has no answer that goes without saying.
                self._screen.give_keys(self._screen.cards)
                return
            key = key or card.options[0].key
            self._answering = self._runtime.background(answer_card(self._screen.chat, self._ui, card, key))

    def _interrupt(self) -> None:
        screen = self._screen
        screen.give_keys(screen.composer)
        if screen.activity.jobs and (task := screen.activity.jobs[-1].task):
            task.cancel()
            self._runtime.announcer.say("Cancelled.")
        else:
            screen.chat.interrupt()

    def copy(self, text: str, what: str = "selection") -> None:
        async def copy_and_say() -> None:
            self._runtime.announcer.say(f"{what.capitalize()}: {await self._ui.copy(text)}")

        self._runtime.background(copy_and_say())

    def _forget_hint(self) -> None:
        if self._quitting:
            self._quitting.cancel()
            self._app.redraw()
        self._quitting = None
        self._screen.notices.hint = ""

    def _first_quit(self) -> None:
        screen, dialog = self._screen, self._screen.dialogs.shown
        if (field := screen.composer.field).selected and not (dialog or screen.chat.busy):
            self.copy(field.selected)
            field.move(field.cursor)
        elif dialog:
            dialog.cancel()
        else:
            self._interrupt()
        self._quitting = asyncio.get_running_loop().call_later(TWICE_SECONDS, self._forget_hint)
        screen.notices.hint = f"{self._app.keymap.hint('quit')} again quits."
