"""A conversation's one queue of questions that wait for the user."""

import asyncio
import itertools
from collections.abc import Callable

from msgspec import Struct
from msgspec.structs import replace

from sluice.core.errors import UsageError
from sluice.core.protocol import Answer, ApprovalRequested, ApprovalResolved, Card, Choice, Emit

_numbers = itertools.count(1)  # Shared, so that an answer that is sent to the wrong conversation fits no card.


class _Waiting(Struct, frozen=True):
    card: Card
    outcome: asyncio.Future[Choice | None]
    on_choice: Callable[[Choice], bool]
    is_moot: Callable[[], bool]


class Cards:
    def __init__(self, emit: Emit) -> None:
        self._emit = emit
        self._queue: dict[str, _Waiting] = {}

    @property
    def waiting(self) -> list[Card]:
        """In the order in which they are to be answered."""
        return [each.card for each in self._queue.values()]

    async def ask(
        self,
        card: Card,
        *,
        on_choice: Callable[[Choice], bool] = lambda _: True,
        is_moot: Callable[[], bool] = lambda: False,
        first: bool = False,
    ) -> Choice | None:
        """Wait for the user's choice. None if `reconsider` finds that the card `is_moot`.

        `on_choice` says whether a choice ends the wait. If it raises, whoever answered gets the error.
        """
        card = replace(card, id=str(next(_numbers)))
        waiting = _Waiting(card, asyncio.get_running_loop().create_future(), on_choice, is_moot)
        self._queue = {card.id: waiting} | self._queue if first else self._queue | {card.id: waiting}
        self._emit(ApprovalRequested(card))
        try:
            return await waiting.outcome
        finally:
            self._close(waiting, None)

    def answer(self, answer: Answer) -> None:
        """An answer to a card that has gone is ignored. If this raises, the card still waits."""
        if not (waiting := self._queue.get(answer.id)):
            return
        if not any(type(option.choice) is type(answer.choice) for option in waiting.card.options):
            raise UsageError(f"This card cannot be answered with {type(answer.choice).__name__}.")
        if waiting.on_choice(answer.choice):
            self._close(waiting, answer.choice)

    def reconsider(self) -> None:
        """Call when a rule or a mode has changed: it closes the cards that no longer need the user."""
        for waiting in list(self._queue.values()):
            if waiting.is_moot():
                self._close(waiting, None)

    def _close(self, waiting: _Waiting, choice: Choice | None) -> None:
        if not waiting.outcome.done():
            waiting.outcome.set_result(choice)
        if self._queue.pop(waiting.card.id, None):
            self._emit(ApprovalResolved(waiting.card))
