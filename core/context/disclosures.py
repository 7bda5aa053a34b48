"""The secrets that the user chose to show, each to one provider: those they typed, and files they let it read."""

from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

from msgspec.structs import replace

from sluice.core.entries import Decision, Entry, Epoch, Reply, Result, Rewind, TurnEnd, User, UserShell
from sluice.core.secrets.sources import in_credential_file
from sluice.core.store.log import Log
from sluice.providers.messages import AssistantMessage, Message, Request, ToolMessage

LEFT_BEHIND = "[Left out: this came from a protected file, and was shown to another provider only.]"


def provider_of(model: str) -> str:
    return model.partition("/")[0]


class Audience(NamedTuple):
    """Who is shown something. One provider may have both, as Ollama has with its cloud models."""

    provider: str
    is_local: bool


def _outside_texts(entry: Entry) -> list[str]:
    match entry:
        case Result(text=text) | UserShell(output=text):
            return [text]
        case User():
            return [attachment.text for attachment in entry.attachments]
    return []


class Disclosures:
    """They are read from the log, and only once a conversation has to do with a second audience."""

    def __init__(self, log: Log, is_local: Callable[[str], bool]) -> None:
        self._log = log
        self._is_local = is_local
        self._secrets = log.secrets
        self._values: defaultdict[str, set[Audience]] = defaultdict(set)  # Each with those who may see it.
        self._results: dict[str, Audience] = {}  # By call id, and by the id of the whole text.
        self._typed: set[str] = set()  # In messages that no model has answered yet.
        self._in_force = [(0, Audience("", False))]  # Each from a place in the log on.
        self._is_unfiltered = True  # Sluice 0.1 stored secrets as they came, and named no workspace in an epoch.
        self._read_through = 0
        self._audiences: set[Audience] = set()
        self._epochs_through = 0

    def _audience(self, model: str, is_local: bool | None = None) -> Audience:
        return Audience(provider_of(model), self._is_local(model) if is_local is None else is_local)

    def shown_to(self, result_id: str) -> Audience | None:
        """None unless the result came from a protected file."""
        self._catch_up()
        return self._results.get(result_id)

    def hide(self, text: str) -> str:
        """For text that leaves the conversation: without the secrets that anyone was shown in it."""
        self._catch_up()
        return self._secrets.hide_only(text, self._values.keys() | self._typed)

    def withhold(self, request: Request, audience: Audience) -> Request:
        """The request without what was shown only to others, wherever a reply or summary repeats it."""
        for epoch in self._log.forwards(Epoch, after=self._epochs_through, rewound=True):
            self._audiences.add(self._audience(epoch.entry.model, epoch.entry.local))
        self._epochs_through = self._log.last_seq
        if self._audiences <= {audience}:
            return request
        self._catch_up()
        values = {value for value, audiences in self._values.items() if audience not in audiences}
        values = values - self._typed if audience == self._audience(self._log.state.model) else values | self._typed
        calls = {call_id for call_id, shown_to in self._results.items() if shown_to != audience}
        if not (values or calls):
            return request
        return replace(request, messages=tuple(self._without(each, values, calls) for each in request.messages))

    def _catch_up(self) -> None:
        kinds = Decision, Epoch, Reply, Result, Rewind, TurnEnd, User, UserShell
        for item in self._log.forwards(*kinds, after=self._read_through, rewound=True):
            if self._is_unfiltered:
                self._disclose(
                    {value for text in _outside_texts(item.entry) for value in self._secrets.values_in(text)}
                )
            match entry := item.entry:
                case Epoch():
                    self._is_unfiltered = not entry.workspace
                    self._in_force.append((item.seq, self._audience(entry.model, entry.local)))
                case Rewind():  # It brings back the epoch of its time.
                    earlier = (audience for seq, audience in reversed(self._in_force) if seq < entry.to)
                    self._in_force.append((item.seq, next(earlier, self._in_force[0][1])))
                case User():
                    self._typed |= self._secrets.values_in(entry.text)
                case UserShell():  # It was meant for the shell.
                    self._keep_from_all(self._secrets.values_in(entry.command))
                case Decision(arguments=dict() as edited):
                    self._disclose(self._secrets.values_in("\n".join(map(str, edited.values()))))
                case Result() if entry.shows_protected:
                    self._results |= dict.fromkeys(filter(None, (entry.call_id, entry.whole)), self._in_force[-1][1])
                    self._disclose(self._secrets.values_in(entry.text) | in_credential_file(entry.text))
                case Reply() | TurnEnd():
                    self._disclose(self._typed)
                    self._typed = set()
            self._read_through = item.seq

    def _keep_from_all(self, values: set[str]) -> None:
        self._values |= {value: set() for value in values - self._values.keys()}

    def _disclose(self, values: set[str]) -> None:
        for value in values:
            self._values[value].add(self._in_force[-1][1])

    def _without(self, message: Message, values: set[str], calls: set[str]) -> Message:
        def hide(text: str) -> str:
            return self._secrets.hide_only(text, values)

        if isinstance(message, ToolMessage) and message.call_id in calls:
            return ToolMessage(message.call_id, LEFT_BEHIND, message.is_error)
        if isinstance(message, AssistantMessage):
            hidden = tuple(replace(call, arguments=hide(call.arguments)) for call in message.calls)
            return replace(message, text=hide(message.text), reasoning=hide(message.reasoning), calls=hidden)
        return replace(message, text=hide(message.text))
