"""An editor as commands see it. The protocol has no menus, so a question is a message, and the next one answers it."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Iterator, Sequence

from sluice.core.api import Conversation, UsageError
from sluice.core.frontend import Menu, Picked, Progress, Report, Review
from sluice.core.protocol import Allow, Card, Deny, Option
from sluice.core.text import one_line, printable, revealed
from sluice.tui.acp.content import escaped, fenced
from sluice.tui.acp.outbox import Outbox

MAX_ROWS = 200
ROW_CHARS = 240
_YES_OR_NO = Option("y", "yes", Allow()), Option("n", "no", Deny())
_NOT_HERE = "That needs Sluice's own screen. Run `sluice` in a terminal."


class EditorDialogs:
    def __init__(self, outbox: Outbox, ask_card: Callable[[Card], Awaitable[Option | None]]) -> None:
        self.is_asking = asyncio.Event()  # A question waits for the user's next message.
        self._outbox = outbox
        self._ask_card = ask_card
        self._question: tuple[Callable[[str], bool], asyncio.Future[str | None]] | None = None

    def take(self, text: str | None) -> bool:
        """Whether the message answers the question that waits. Any other message backs out of that."""
        if not self._question:
            return False
        (fits, answer), self._question = self._question, None
        self.is_asking.clear()
        is_answer = text is not None and fits(text)
        answer.set_result(text if is_answer else None)
        return is_answer

    async def _reply(self, how: str, fits: Callable[[str], bool]) -> str | None:
        self.take(None)
        self._outbox.paragraph(how)
        answer: asyncio.Future[str | None] = asyncio.get_running_loop().create_future()
        question = self._question = fits, answer
        self.is_asking.set()
        try:
            return await answer
        finally:
            if self._question is question:
                self._question = None
                self.is_asking.clear()

    async def choose(self, menu: Menu) -> Picked | None:
        late = [row for update in menu.updates for row in await update]
        rows = list({row.id: row for row in (*menu.rows, *late)}.values())
        cells = ([row.label, *row.columns, "current" if row.current else ""] for row in rows[:MAX_ROWS])
        lines = [
            f"{number}. {one_line(', '.join(filter(None, each)), ROW_CHARS)}" for number, each in enumerate(cells, 1)
        ]
        await self.show(Report(menu.title, "\n".join([menu.intro, *lines]).strip()))
        numbers = {str(number): row for number, row in enumerate(rows[:MAX_ROWS], 1)}
        if not numbers:
            return None
        answer = await self._reply(
            "Reply with a number. Any other message closes this.", lambda text: text.strip() in numbers
        )
        return Picked(numbers[answer.strip()]) if answer else None

    async def ask(self, question: str, default: str = "", *, secret: bool = False) -> str | None:
        if secret:
            raise UsageError("A key would stay in the editor's history. Run `sluice auth set PROVIDER` in a terminal.")
        return await self.edit(question, default)

    async def edit(self, title: str, text: str) -> str | None:
        await self.show(Report(title, text))
        answer = await self._reply("Reply with the text, or with a dot to go back.", lambda _: True)
        return None if answer is None or answer.strip() == "." else answer

    async def confirm(self, question: str, details: Report | None = None) -> bool:
        card = Card(revealed(question), revealed(details.body) if details else "", "", _YES_OR_NO)
        return await self._ask_card(card) is _YES_OR_NO[0]

    async def show(self, report: Report) -> None:
        body = "\n".join([*(f"{label}: {share:,}" for label, share in report.bar), report.body]).strip()
        block = fenced(printable(body), "diff" if report.syntax == "diff" else "") if body else ""
        self._outbox.paragraph(f"**{escaped(one_line(report.title, ROW_CHARS))}**\n\n{block}".strip())

    async def review(self, review: Review) -> None:
        await self.show(review.report)

    @contextlib.contextmanager
    def progress(self, label: str) -> Iterator[Progress]:
        self._outbox.paragraph(f"{escaped(label)}…")
        yield lambda done, total: None

    def set_draft(self, text: str) -> None:
        """The protocol cannot fill the editor's input, so the text is shown for the user to copy."""
        self._outbox.paragraph(f"To send it again:\n\n{fenced(text)}")

    def keys(self) -> Sequence[tuple[str, str]]:
        return ()

    def switch(self, conversation: Conversation) -> None:
        raise UsageError(_NOT_HERE)

    async def show_log(self, title: str, log_id: str) -> None:
        raise UsageError(f"`sluice export {log_id}` prints that transcript.")

    async def find(self, query: str) -> None:
        raise UsageError(_NOT_HERE)

    async def copy(self, text: str) -> str:
        raise UsageError(_NOT_HERE)

    async def pick_theme(self, name: str) -> None:
        raise UsageError(_NOT_HERE)

    def quit(self) -> None:
        raise UsageError(_NOT_HERE)
