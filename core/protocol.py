"""What passes between a frontend and a conversation: operations in, events out. All of it survives `encode`."""

from collections.abc import Callable
from typing import Any, Literal, Protocol, Union, get_args, get_origin

import msgspec
from msgspec import Struct

from sluice.core.entries import Entry, Logged, ToolKind, User
from sluice.providers.messages import Json, Reasoning, Retrying, Text, Usage, Waiting

Syntax = Literal["text", "markdown", "diff", "shell", "json"]
RuleScope = Literal["conversation", "workspace"]


class Capabilities(Struct, frozen=True):
    """What a frontend can do. It says so once, when it opens the runtime."""

    can_ask: bool = True  # Somebody answers cards. Otherwise a call that needs one is denied.
    can_retract: bool = True  # It can take back streamed text, so a reply that fails halfway may be retried.
    has_commands: bool = True  # Its user can type slash commands, so advice may name them.
    is_scripted: bool = False  # Its answers were written beforehand, so a card of Sluice's own would take one of them.

    @property
    def is_attended(self) -> bool:
        return self.can_ask and not self.is_scripted


UNATTENDED = Capabilities(can_ask=False, has_commands=False)


# Cards, and the choices that answer them.


class _Choice(Struct, frozen=True, tag=True):
    pass


class Allow(_Choice, frozen=True):
    """Yes, this once."""

    values: Json = {}  # The fields of the card's `form`, if it has one.


class Deny(_Choice, frozen=True):
    """No."""

    reason: str = ""  # The model is told it.


class Edit(_Choice, frozen=True):
    """Replace the call's arguments. The new call is judged afresh."""

    arguments: Json


class AddRule(_Choice, frozen=True):
    """Keep allow rules. They answer every waiting card that they cover."""

    rules: tuple[str, ...]
    scope: RuleScope = "conversation"


class Batch(_Choice, frozen=True):
    """Show the similar calls that wait too on one card, or show them one by one again."""

    together: bool = True


class StartWork(_Choice, frozen=True):
    """Switch work mode on. It answers every waiting card that it covers."""

    scope: RuleScope = "conversation"  # With "workspace", new conversations there start in it too.


Choice = Allow | Deny | Edit | AddRule | Batch | StartWork


class Option(Struct, frozen=True):
    """One way to answer a card."""

    key: str  # One letter or digit.
    label: str
    choice: Choice
    needs_input: bool = False  # The choice is only a draft, which the user completes: a reason, a rule or a form.
    brief: str = ""  # The label in a word or two, where it is longer.


class Card(Struct, frozen=True):
    """A question that waits for the user. Its texts already have invisible characters spelled out."""

    title: str  # The real tool, and what it acts on.
    body: str  # Whole: a frontend that cannot show it all must say so.
    reason: str
    options: tuple[Option, ...]  # On a call's card, the first one allows once.
    syntax: Syntax = "text"
    agent: str = ""  # The sub-agent that asks.
    call_id: str = ""
    auto_accept_helps: bool = False  # Frontends then point to their auto-accept key.
    form: Json | None = None  # The JSON Schema of the values that `Allow` must carry.
    id: str = ""  # Given when it joins the queue.


# Operations.


class Send(Struct, frozen=True):
    """Start a turn with the message, or queue it for the running one."""

    message: User
    after_turn: bool = False  # It waits for the running turn to finish, and not only for its next step.


class Answer(Struct, frozen=True):
    """Answer the card with this id."""

    id: str
    choice: Choice


class Interrupt(Struct, frozen=True):
    """Stop the turn."""


class SetMode(Struct, frozen=True):
    """Switch modes on or off. None leaves one as it is."""

    auto_accept: bool | None = None
    plan: bool | None = None
    work: bool | None = None


class SetModel(Struct, frozen=True):
    """Use this PROVIDER/MODEL from the next request on."""

    model: str


class SetOptions(Struct, frozen=True):
    """Change how the model is run, from the next request on. None leaves an option as it is, and "" resets it."""

    effort: str | None = None
    max_cost: float | None = None  # US dollars for the whole conversation, or 0 for no limit.
    system: str | None = None
    tools: bool | None = None
    agent: str | None = None  # A definition to be the main agent. If it names a model, that is chosen too.


Operation = Send | Answer | Interrupt | SetMode | SetModel | SetOptions


# Events. `Logged` carries whatever was stored, and the rest are not stored.


class TurnStarted(Struct, frozen=True):
    """A turn has begun. One logged `TurnEnd` always follows."""


class CallStarted(Struct, frozen=True):
    """A call has entered the gate. A `Result` with its id always follows."""

    call_id: str
    tool: str  # The real tool, not the bridge.
    arguments: Json
    subject: str
    kind: ToolKind = "other"


class CallOutput(Struct, frozen=True):
    """More output of a call that is still running."""

    call_id: str
    text: str


class Spent(Struct, frozen=True):
    """A model call was made, for a reply or for a summary."""

    model: str
    usage: Usage


class ApprovalRequested(Struct, frozen=True):
    """A card has joined the queue, and waits for an `Answer`."""

    card: Card


class ApprovalResolved(Struct, frozen=True):
    """A card has left the queue: it was answered, or no longer needs to be."""

    card: Card


class Announcement(Struct, frozen=True):
    """A notice for the user, never for the model."""

    text: str
    assertive: bool = False  # It interrupts, as something went wrong or needs the user.
    of_card: bool = False  # A frontend that reads out the whole card need not say this too.

    @property
    def label(self) -> str:
        return "Alert" if self.assertive else "Notice"


class StateChanged(Struct, frozen=True):
    """The conversation's `state`, `queue` or `busy` is different now."""


class FromAgent(Struct, frozen=True):
    """An event of a sub-agent. A grandchild's event is wrapped twice."""

    agent: str
    model: str
    log_id: str
    call_id: str  # The call that spawned it.
    event: "Event"


Event = Union[  # noqa: UP007 - `|` cannot join a generic alias of a Struct.
    Logged[Entry],
    TurnStarted,
    Text,
    Reasoning,
    Waiting,
    Retrying,
    CallStarted,
    CallOutput,
    Spent,
    ApprovalRequested,
    ApprovalResolved,
    Announcement,
    StateChanged,
    FromAgent,
]
Emit = Callable[[Event], None]


class Notify(Protocol):
    """The way for a part to make an `Announcement`."""

    def __call__(self, text: str, *, assertive: bool = False) -> None: ...


def innermost(event: Event) -> tuple[str, Event]:
    """The sub-agent that an event came from, if any, and the event itself."""
    agent = ""
    while isinstance(event, FromAgent):
        agent, event = event.agent, event.event
    return agent, event


_TYPES = {(get_origin(kind) or kind).__name__: kind for kind in (*get_args(Event), *get_args(Operation))}


def encode(message: Event | Operation) -> bytes:
    """As a JSON object, with the name of its class as `type`."""
    return msgspec.json.encode(_with_type(message))


def decode(data: bytes | str) -> Event | Operation:
    """The reverse of `encode`. Raises `ValueError`."""
    message: Event | Operation = _from_fields(msgspec.json.decode(data, type=Json))
    return message


def _with_type(message: Event | Operation) -> Json:
    nested = {"event": _with_type(message.event)} if isinstance(message, FromAgent) else {}
    return {"type": type(message).__name__, **msgspec.structs.asdict(message), **nested}


def _from_fields(fields: Json) -> Any:
    if not (kind := _TYPES.get(str(name := fields.pop("type", None)))):
        raise ValueError(f"There is no event or operation of the type {name!r}.")
    if kind is FromAgent:  # msgspec cannot tell the members of `Event` apart.
        inner = _from_fields(msgspec.convert(fields.pop("event", None), Json))
        return FromAgent(**msgspec.convert(fields, dict[str, str]), event=inner)
    return msgspec.convert(fields, kind)
