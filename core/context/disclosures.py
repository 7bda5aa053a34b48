"""The secrets that the user chose to show, each to one provider: those they typed, and files they let it read."""

from collections import defaultdict

from msgspec.structs import replace

from sluice.core.entries import Epoch, Reply, Result, TurnEnd, User
from sluice.core.secrets.sources import in_credential_file
from sluice.core.store.log import Log
from sluice.providers.messages import AssistantMessage, Message, Request, ToolMessage

LEFT_BEHIND = "[Left out: this came from a protected file, and was shown to another provider only.]"


def provider_of(model: str) -> str:
    return model.partition("/")[0]


class Disclosures:
    """They are read from the log, and only once a conversation has to do with a second provider."""

    def __init__(self, log: Log) -> None:
        self._log = log
        self._secrets = log.secrets
        self._values: defaultdict[str, set[str]] = defaultdict(set)  # Each with the providers that may see it.
        self._results: dict[str, str] = {}  # By call id.
        self._typed: set[str] = set()  # In messages that no model has answered yet.
        self._provider = ""
        self._read_through = 0
        self._providers: set[str] = set()
        self._epochs_through = 0

    def withhold(self, request: Request, model: str) -> Request:
        """The request without what was shown only to other providers, wherever a reply or summary repeats it."""
        provider = provider_of(model)
        for epoch in self._log.forwards(Epoch, after=self._epochs_through, rewound=True):
            self._providers.add(provider_of(epoch.entry.model))
        self._epochs_through = self._log.last_seq
        if self._providers <= {provider}:
            return request
        self._catch_up()
        values = {value for value, providers in self._values.items() if provider not in providers}
        values = values - self._typed if provider == provider_of(self._log.state.model) else values | self._typed
        calls = {call_id for call_id, shown_to in self._results.items() if shown_to != provider}
        if not (values or calls):
            return request
        return replace(request, messages=tuple(self._without(each, values, calls) for each in request.messages))

    def _catch_up(self) -> None:
        kinds = Epoch, Reply, Result, TurnEnd, User
        for item in self._log.forwards(*kinds, after=self._read_through, rewound=True):
            match entry := item.entry:
                case Epoch():
                    self._provider = provider_of(entry.model)
                case User():
                    self._typed |= self._secrets.values_in(entry.text)
                case Result(protected=True, outcome="ok" | "failed", diff=""):
                    self._results[entry.call_id] = self._provider
                    self._disclose(self._secrets.values_in(entry.text) | in_credential_file(entry.text))
                case Reply() | TurnEnd():
                    self._disclose(self._typed)
                    self._typed = set()
            self._read_through = item.seq

    def _disclose(self, values: set[str]) -> None:
        for value in values:
            self._values[value].add(self._provider)

    def _without(self, message: Message, values: set[str], calls: set[str]) -> Message:
        def hide(text: str) -> str:
            return self._secrets.hide_only(text, values)

        if isinstance(message, ToolMessage) and message.call_id in calls:
            return ToolMessage(message.call_id, LEFT_BEHIND, message.is_error)
        if isinstance(message, AssistantMessage):
            hidden = tuple(replace(call, arguments=hide(call.arguments)) for call in message.calls)
            return replace(message, text=hide(message.text), reasoning=hide(message.reasoning), calls=hidden)
        return replace(message, text=hide(message.text))
