"""Reading lines, and what each one means just now: a message, a command or a card's answer."""

import asyncio
import itertools
import os
import re
import signal
import sys
import time
from collections.abc import Callable, Coroutine, Sequence
from typing import Any, Literal

from sluice.core.api import Conversation
from sluice.core.entries import Entry, Logged, Reply, Result, TurnEnd, User, UserShell
from sluice.core.frontend import (
    REASONING,
    TEXT,
    Log,
    Opening,
    Report,
    Review,
    answer_card,
    before_draft,
    explain,
    farewell,
    is_command,
    loaded,
    searchable,
    shell_line,
    submit,
    welcome,
)
from sluice.core.protocol import (
    Announcement,
    ApprovalRequested,
    ApprovalResolved,
    Capabilities,
    Card,
    Event,
    StateChanged,
)
from sluice.core.text import count, one_line
from sluice.providers.messages import Reasoning, Text
from sluice.tui import clipboard
from sluice.tui.console import Console, labelled
from sluice.tui.line_editor import LineEditor
from sluice.tui.plain.narrator import Narrator, introduce, retell, tell_card

RETOLD = 12  # Entries read out when a conversation is opened.
FOUND = 20
SPEAKERS: dict[type[Entry], str] = {User: "You", UserShell: "You ran", Reply: "Sluice", Result: "Tool"}
DOUBLE_PRESS_SECONDS = 0.5
TWICE_SECONDS = 3  # For Ctrl+C to quit.
AWAY_SECONDS = 10  # A line-by-line terminal does not report focus, so a user who is silent this long counts as away.
TERMINAL_LINE_BYTES = 1023 if sys.platform == "darwin" else 4095  # The kernel drops what is typed beyond it.
# How the draft ends, if the next line is to go on with it.
DraftEnd = Literal["", "pasted", "mid-paste", "backslash", "interrupted"]
KEYS = (
    ("Enter", "Send, or queue while a turn runs"),
    ("/later TEXT", "Queue a message for after the turn"),
    ("\\ then Enter", "New line"),
    ("a number", "Answer the waiting card; 1 allows once"),
    ("/card", "Read the waiting card again"),
    ("/transcript", "Read the conversation again; with a number, only that many last entries"),
    ("/editor", "Write the draft in $EDITOR"),
    ("/discard", "Drop the draft"),
    ("Ctrl+C", "Interrupt the turn, or leave a question; twice when idle, quit"),
    ("Ctrl+D", "Quit"),
)


class Plain(Console):
    """The `Frontend` of `--plain`."""

    def __init__(self, chat: Conversation) -> None:
        super().__init__(sys.stdout, redraws=False)
        self._chat = chat
        self._runtime = chat.runtime
        self._interactive = sys.stdin.isatty()  # Otherwise a script writes the lines, and each waits its turn.
        chat.runtime.capabilities = Capabilities(is_scripted=not self._interactive)
        self._unsubscribe: Callable[[], None] = lambda: None
        self._card: Card | None = None  # The one that was read out last, and that a number answers.
        self._draft_end: DraftEnd = ""
        self._command: asyncio.Task[None] | None = None
        self._narrator = Narrator(self.write, chat.log)
        self._changed = asyncio.Event()
        self._done = asyncio.Event()
        self._card_left_at = self._interrupted_at = float("-inf")
        self._typed_at = time.monotonic()

    async def run(self, prompt: str, opening: Opening | None) -> None:
        self._runtime.announcer.subscribe(self._announce)
        self._runtime.announcer.repeat_unheard()
        asyncio.get_running_loop().add_signal_handler(signal.SIGINT, self._interrupt)
        if self._interactive and sys.stdout.isatty() and os.environ.get("TERM") != "dumb":
            self.line_editor = LineEditor(lambda: self._chat.read_ahead())
            asyncio.get_running_loop().add_signal_handler(signal.SIGCONT, self.line_editor.resume)
        reading = asyncio.create_task(self._read(prompt, opening))
        reading.add_done_callback(lambda _: self._done.set())
        try:
            if self.line_editor:
                self.line_editor.start()  # Before the greeting, so that a paste that follows it is known for one.
            self.write("Sluice. Type a message, or /help. Ctrl+C interrupts and Ctrl+D quits.")
            self.switch(self._chat)
            await self._done.wait()
            if reading.done():
                reading.result()
            if self._interactive:
                print(farewell(self._chat, "--plain "), end="")
        finally:
            self._unsubscribe()
            reading.cancel()
            if self.line_editor:
                self.line_editor.stop()

    async def _read(self, prompt: str, opening: Opening | None) -> None:
        if opening:
            await self._do(opening(self))
        if not self._chat.log.last_seq and (given := await loaded(self._runtime)):
            self.write(labelled("Loaded", "; ".join(given)))
        await self._do(welcome(self._chat, self))
        if prompt:
            await self._send(prompt)
        while True:
            while not self._interactive and self._chat.busy and not self._chat.cards.waiting:
                self._changed.clear()
                await self._changed.wait()
            self._show_card()
            if (line := await self.read_line()) is None:
                return
            self._typed_at = time.monotonic()
            lines = [line]
            while self.line_editor and self.line_editor.is_in_paste and await self._fill():
                pass  # Over a slow link, a paste comes in parts.
            while self._interactive and await self.more_is_coming():
                lines.append(self.take_unread().removesuffix("\n"))
            is_pasted = len(lines) > 1 or bool(self.line_editor and self.line_editor.newline_was_pasted)
            rest = self._end_of_paste() if is_pasted else ""
            await self._take("\n".join([*lines, rest] if rest else lines), is_pasted=is_pasted)
            self._draft_end = "mid-paste" if rest else self._draft_end

    def _end_of_paste(self) -> str:
        """Its last line, if that has no newline. Left where it is, Enter would make an answer or a command of it."""
        if (editor := self.line_editor) and editor.newline_was_pasted and not editor.paste_ended_mid_line:
            return ""
        if rest := self.take_unfinished_line():
            self.write("")
        return rest

    async def _take(self, text: str, *, is_pasted: bool) -> None:
        draft, word = self._chat.state.draft, text.strip().lower()
        continues = self._draft_end
        self._draft_end = "pasted" if is_pasted else "backslash" if text.endswith("\\") else ""
        # Joined, a message would run as a command, or a command go as text.
        holds_command = shell_line(draft) or is_command(self._chat.runtime, draft)
        is_apart = bool(text and continues in ("", "interrupted") and holds_command)
        joint = "" if continues in ("mid-paste", "interrupted") else "\n"
        whole = text if is_apart else joint.join(filter(None, [draft, text]))
        if is_apart and self._draft_end:
            self.write(labelled("Notice", f"This takes the place of the draft, which was: {draft}"))
        if is_pasted:
            self._chat.update(draft=whole)
            lines = count(whole.count("\n") + 1, "line")
            self.write(f"Draft: {lines}, not sent. Enter sends; /discard drops it.")
        elif self._interactive and not self.line_editor and len(text.encode()) >= TERMINAL_LINE_BYTES:
            self._chat.update(draft=whole)
            self.write("Alert: The terminal may have cut that long line, so it is only a draft. Use /editor.")
        elif self._card and word.isdecimal() and continues != "backslash":
            await self._answer(self._card, word)
        elif word == "/card":
            self._card = None
            if not self._show_card():
                self.write("Notice: No card is waiting.")
        elif word == "/discard":
            self._replace_draft("")
        elif found := re.fullmatch(r"/transcript(?: +(\d{1,9}))?", word):
            self._read_out(self._chat.state.title or "new", self._chat.log, int(found[1]) if found[1] else None)
        elif word == "/editor":
            await self._do(self._edit_draft())
        elif text.endswith("\\"):
            self._chat.update(draft=whole.removesuffix("\\"))
        elif is_command(self._chat.runtime, text):  # A command leaves the draft alone.
            await self._do(submit(self._chat, self, text))
        elif is_apart or (shell_line(text) and not continues):
            await self._send(text, draft=draft)
        else:
            await self._send(whole)

    async def _send(self, text: str, *, draft: str = "") -> None:
        chat = self._chat
        chat.update(draft=draft)
        queued = len(chat.inbox.queue)
        if not await self._do(submit(chat, self, text)):
            if not (draft and shell_line(text)):  # Enter would run the draft as a part of it.
                self.set_draft(text)
        elif len(chat.inbox.queue) > queued:
            reminder = " A card still waits for a number." if self._card else ""
            self.write(f"Notice: Queued for the model's next step.{reminder}")

    async def _answer(self, card: Card, number: str) -> None:
        if self._interactive and time.monotonic() - self._card_left_at < DOUBLE_PRESS_SECONDS:
            self.write("Notice: That answer came too soon to be meant for this card.")
        elif len(number) > 2 or not 0 < int(number) <= len(card.options):
            self.write(f"Notice: Choose from 1 to {len(card.options)}.")
        else:
            await self._do(answer_card(self._chat, self, card, card.options[int(number) - 1].key))
            self._card_left_at = time.monotonic()
            if self._card is card:
                self.write("Notice: The card still waits for a number.")

    async def _do(self, work: Coroutine[Any, Any, None]) -> bool:
        """Run a command, which has the input to itself and which Ctrl+C cancels. True if it succeeded."""
        command = self._command = asyncio.create_task(work)
        try:
            await asyncio.wait([command])
        finally:
            command.cancel()
            self._command = None
        if error := None if command.cancelled() else command.exception():
            self.write(labelled("Error", explain(error, self._runtime.home)))
        if self._show_card():  # It waited behind a dialog, whose answer may come twice.
            self._card_left_at = time.monotonic()
        return not (error or command.cancelled())

    def _interrupt(self) -> None:
        if self._held is not None:  # Ctrl+C is the editor's.
            return
        self.write("")  # After the terminal's own ^C.
        if self.line_editor:
            self.line_editor.take_line()
        if self._command:
            self._command.cancel()
            self.write("Notice: Cancelled.")
        elif self._chat.busy:
            self._chat.interrupt()
        elif time.monotonic() - self._interrupted_at < TWICE_SECONDS:
            self.quit()
        else:
            self._interrupted_at = time.monotonic()
            self.write("Notice: Ctrl+C again quits.")

    def _announce(self, said: Announcement) -> None:
        if said.assertive:
            self._narrator.flush()  # It may tell why the reply broke off, so the reply's last words come first.
        is_behind_dialog = said.of_card and self._command and not self._card
        if is_behind_dialog or not said.of_card:
            self.write(labelled(said.label, said.text))

    def _on_chat_event(self, event: Event) -> None:
        if isinstance(event, ApprovalRequested | ApprovalResolved | StateChanged):
            if self._card and self._card not in self._chat.cards.waiting[:1]:
                self._card, self._card_left_at = None, time.monotonic()
            self._changed.set()
            asyncio.get_running_loop().call_soon(self._catch_up)  # Later, as several cards may close together.
        elif isinstance(event.entry if isinstance(event, Logged) else event, Text | TurnEnd):
            self._runtime.announcer.flush()  # What happened before is said before.
        self._narrator.on_event(event)

    def _catch_up(self) -> None:
        if not self._done.is_set() and (undelivered := self._chat.take_undelivered()):
            self.set_draft(undelivered)
        self._show_card()

    def _show_card(self) -> bool:
        waiting = self._chat.cards.waiting
        if self._card or self._command or not waiting:
            return False
        self._runtime.announcer.flush()
        if self._interactive and (typed := self.take_unfinished_line()).strip():  # It was not meant for this card.
            self._draft_end = "interrupted"
            self._card_left_at = time.monotonic()  # Nor are the keys that follow at once.
            self._chat.update(draft="\n".join(filter(None, [self._chat.state.draft, typed])))
            self.write("\nDraft: what you were typing is kept. Enter sends it; /discard drops it.")
        self._card = waiting[0]
        self.write(tell_card(self._card, len(waiting)))
        self._ring_if_away()
        return True

    def _ring_if_away(self) -> None:
        away = time.monotonic() - self._typed_at >= AWAY_SECONDS
        if away and self._interactive and sys.stdout.isatty() and self._runtime.settings.notify != "off":
            print("\a", end="", flush=True)

    def switch(self, conversation: Conversation) -> None:
        self._unsubscribe()
        chat = self._chat = self._runtime.current = conversation
        self._card = None
        self._narrator = Narrator(self.write, chat.log)
        self._unsubscribe = chat.subscribe(self._on_chat_event)
        self.write(introduce(chat))
        self._retell(chat.log, RETOLD)
        for streamed in Reasoning(chat.log.partial(REASONING)), Text(chat.log.partial(TEXT)):
            if streamed.text:
                self._narrator.on_event(streamed)
        if chat.state.draft:
            self._replace_draft(chat.state.draft)
        self._catch_up()

    def _retell(self, log: Log, limit: int | None) -> None:
        said = filter(
            None, (retell(item.entry, log) for item in log.backwards(User, UserShell, Reply, Result, TurnEnd))
        )
        for text in reversed(list(itertools.islice(said, limit))):
            self.write(text)

    def _read_out(self, title: str, log: Log, limit: int | None) -> None:
        self.write(labelled("Transcript", title))
        self._retell(log, limit)
        self.write("End of transcript.")

    def set_draft(self, text: str) -> None:
        self._replace_draft(before_draft(text, self._chat.state.draft))

    def _replace_draft(self, text: str) -> None:
        self._chat.update(draft=text)
        advice = "Enter sends it; /discard drops it. What you type is added to it."
        self.write(labelled("Draft", f"{text}\n{advice}") if text else "Draft: dropped.")

    async def _edit_draft(self) -> None:
        self._replace_draft(await self.edit_outside(self._chat.state.draft))

    async def show_log(self, title: str, log_id: str) -> None:
        self._read_out(title, self._runtime.store.open(log_id), None)

    async def review(self, review: Review) -> None:
        from sluice.tui.plain.review import review_files

        await review_files(review, self)

    async def find(self, query: str) -> None:
        if not (wanted := (query or await self.ask("Find what?") or "").casefold()):
            return
        found = (
            f"{SPEAKERS[type(item.entry)]}: {one_line(line[max(0, at - 60) :], 200)}"
            for item in self._chat.log.backwards(*SPEAKERS)
            for line in searchable(item.entry).splitlines()
            if (at := line.casefold().find(wanted)) >= 0
        )
        lines = list(itertools.islice(found, FOUND + 1))
        total = f"more than {FOUND} lines" if len(lines) > FOUND else count(len(lines), "line")
        await self.show(Report(f"Found {total}, newest first", "\n".join(lines[:FOUND])))

    async def copy(self, text: str) -> str:
        return await clipboard.copy(text, lambda sequence: print(sequence, end="", flush=True), self._runtime.home)

    async def pick_theme(self, name: str) -> None:
        self.write("Notice: Plain mode uses no colours, so it has no themes.")

    def keys(self) -> Sequence[tuple[str, str]]:
        return KEYS

    def quit(self) -> None:
        self._done.set()


async def main(chat: Conversation, prompt: str, opening: Opening | None) -> int:
    await Plain(chat).run(prompt, opening)
    return 0
