"""The card that ends plan mode."""

import asyncio
from collections.abc import Callable, Coroutine
from itertools import takewhile
from typing import Any

from msgspec import Struct

from sluice.core.cards import Cards
from sluice.core.context.prompt import PLAN_ON
from sluice.core.engine.activity import Activity
from sluice.core.entries import Attachment, Logged, Note, Reply, State, TurnEnd, User, spoken
from sluice.core.protocol import Allow, Card, Deny, Option
from sluice.core.store.log import Log
from sluice.core.store.store import Store

PLAN_CHARS = 6000  # Once the latest messages have so many, earlier ones are taken to be drafts.
_WAITING = "plan waits at"  # A fact: the end of the turn whose plan the user has yet to answer, or 0.


class PlanOffer(Struct):
    """One conversation's. It outlasts a restart."""

    log: Log
    store: Store
    cards: Cards | None  # None if nobody can be asked now.
    activity: Activity
    background: Callable[[Coroutine[Any, Any, None]], asyncio.Task[None]]
    carry_out: Callable[[User, str], None]  # Given the message that approves it, and the mode if one was chosen.
    _task: asyncio.Task[None] | None = None

    @property
    def open(self) -> asyncio.Task[None] | None:
        """The offer that waits for an answer."""
        return self._task if self._task and not self._task.done() else None

    def make(self, end: Logged[TurnEnd]) -> None:
        self.store.set_fact(self.log.id, _WAITING, end.seq)
        self._start(end)

    def renew(self) -> None:
        """If the last turn's plan was left unanswered."""
        if not self.open and (end := self.log.last(TurnEnd)) and end.seq == self.store.fact(self.log.id, _WAITING, int):
            self._start(end)

    def _start(self, end: Logged[TurnEnd]) -> None:
        if self.cards:
            self._task = self.background(self._ask(self.cards, end))

    async def _ask(self, cards: Cards, end: Logged[TurnEnd]) -> None:
        def is_moot() -> bool:
            return not self.log.state.plan or self.activity.busy or self.log.last(TurnEnd) != end

        answer = None
        while not is_moot() and (answer := await cards.ask(plan_card(self.log.state), is_moot=is_moot)) is None:
            await self.activity.wait()  # After work that is no turn, such as a `!command`, the plan still stands.
        if answer is not None:
            self.store.set_fact(self.log.id, _WAITING, 0)
        if isinstance(answer, Allow):
            self.carry_out(approval_of(self.log), answer.values.get("mode", ""))


def approval_of(log: Log) -> User:
    """It brings the plan along, as a summary keeps the open request word for word but not the replies before it."""
    said: list[str] = []
    start = _planning_began(log)
    for item in log.backwards(User, Reply):
        if item.seq < start or sum(map(len, said)) > PLAN_CHARS:
            break
        if text := spoken(item.entry).strip():
            said.append(f"{'User' if isinstance(item.entry, User) else 'You'}: {text}")
    talk = Attachment("planning", "\n\n".join(reversed(said)))
    return User("I approve the plan. Carry it out.", (talk,) if said else ())


def _planning_began(log: Log) -> int:
    """The message with which the model was told of plan mode. It is told again after each summary."""
    notes = (item for item in log.backwards(Note) if item.entry.topic == "plan")
    told = [item.seq for item in takewhile(lambda item: item.entry.text == PLAN_ON, notes)]
    request = next(log.backwards(User, before=told[-1]), None) if told else log.last(User)
    return request.seq if request else 0


def plan_card(state: State) -> Card:
    """Each `Allow` names the mode in which the work is to be done."""
    options = (
        Option("y", "start", Allow()),
        Option("w", "start in work mode", Allow({"mode": "work"}), brief="in work mode"),
        Option("a", "start with auto-accept", Allow({"mode": "auto-accept"}), brief="with auto-accept"),
        Option("s", "start, asking at each step", Allow({"mode": "ask"}), brief="asking first"),
        Option("n", "keep planning", Deny()),
    )
    now = "work" if state.work else "auto-accept" if state.auto_accept else "ask"
    shown = tuple(option for option in options if option.choice != Allow({"mode": now}))
    return Card("Carry out this plan?", "", "Starting turns plan mode off. To change the plan, send a message.", shown)
