"""The card that ends plan mode."""

from sluice.core.entries import Attachment, Note, Reply, State, User
from sluice.core.protocol import Allow, Card, Deny, Option
from sluice.core.store.log import Log

PLAN_CHARS = 6000  # Once the latest replies have so many, earlier ones are taken to be drafts.


def approval_of(log: Log) -> User:
    """It brings the plan along, as a summary keeps the open request word for word but not the replies before it."""
    said: list[str] = []
    for item in log.backwards(Reply, Note):
        if isinstance(item.entry, Reply):
            if sum(map(len, said)) > PLAN_CHARS:
                break
            said.append(item.entry.message.text.strip())
        elif isinstance(item.entry, Note) and item.entry.topic == "plan":  # Where plan mode began, or was last told.
            break
    plan = "\n\n".join(filter(None, reversed(said)))
    return User("I approve the plan. Carry it out.", (Attachment("approved plan", plan),) if plan else ())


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
