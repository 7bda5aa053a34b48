"""A scripted user: a frontend that answers dialogs from a list and records what it is shown."""

import asyncio
import contextlib
from collections import deque

from msgspec.structs import replace

from sluice.core.commands.answers import answer_card
from sluice.core.commands.submit import submit
from sluice.core.dialogs import Picked
from support.clock import PATIENCE


async def until(condition, seconds=PATIENCE):
    async with asyncio.timeout(seconds):
        while not (value := condition()):
            await asyncio.sleep(0.005)
    return value


def entries(chat, *kinds):
    return [item.entry for item in chat.log.forwards(*kinds)]


class ScriptedUser:
    """An answer to a menu is part of a row's label, (part of a label or None, action id), or None to back out."""

    def __init__(self, chat):
        self.chat = chat
        self.answers = deque()
        self.shown = []
        self.draft = self.clipboard = ""

    async def enter(self, text, *answers):
        """Submit text without waiting for the turn that it starts."""
        self.answers.extend(answers)
        await submit(self.chat, self, text)

    async def say(self, text, *answers):
        await self.enter(text, *answers)
        async with asyncio.timeout(PATIENCE):
            await self.chat.wait()

    async def card(self):
        return (await until(lambda: self.chat.cards.waiting))[0]

    async def press(self, key, *answers):
        """Answer the first card, waiting for one if need be."""
        card = await self.card()
        self.answers.extend(answers)
        await answer_card(self.chat, self, card, key)
        return card

    def _answer(self, dialog):
        self.shown.append(dialog)
        return self.answers.popleft() if self.answers else None

    async def choose(self, menu):
        rows = [*menu.rows, *[row for update in menu.updates for row in await update]]
        if (answer := self._answer(replace(menu, rows=rows, updates=()))) is None:
            return None
        label, action = (answer, "") if isinstance(answer, str) else answer
        matching = [row for row in rows if label and label in row.label]
        assert matching or label is None, f"no {label!r} among {rows}"
        return Picked(matching[0] if matching else None, action)

    async def ask(self, question, default="", *, secret=False):
        """The answer `...` accepts the default."""
        answer = self._answer((question, default))
        return default if answer is ... else answer

    edit = ask

    async def confirm(self, question, details=None):
        return bool(self._answer((question, details)))

    async def show(self, report):
        self.shown.append(report)

    @contextlib.contextmanager
    def progress(self, label):
        yield lambda done, total: self.shown.append((label, done, total))

    def switch(self, conversation):
        self.chat = conversation.runtime.current = conversation

    def set_draft(self, text):
        self.draft = text

    async def show_log(self, title, log_id):
        self.shown.append((title, log_id))

    async def review(self, review):
        self.shown.append(review.report)

    async def copy(self, text):
        self.clipboard = text
        return "Copied."

    def keys(self):
        return [("Enter", "Send")]
