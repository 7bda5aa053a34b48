"""The card that ends plan mode."""

from itertools import takewhile

from sluice.core.context.prompt import PLAN_ON
from sluice.core.entries import Attachment, Note, Reply, State, User, spoken
from sluice.core.protocol import Allow, Card, Deny, Option
from sluice.core.store.log import Log

PLAN_CHARS = 6000  # Once the latest messages have so many, earlier ones are taken to be drafts.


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
