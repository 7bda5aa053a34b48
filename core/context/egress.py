"""The last check on every request: what stayed on this machine leaves only if the user says so, and without secrets."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Collection
from functools import cached_property

from msgspec import Struct

from sluice.core.context.disclosures import Audience, Disclosures, provider_of
from sluice.core.entries import Epoch, Reply
from sluice.core.errors import UsageError
from sluice.core.protocol import Allow, Card, Choice, Deny, Option
from sluice.core.store.log import Log
from sluice.providers.messages import Request
from sluice.providers.model import Model

_OPTIONS = Option("y", "send it", Allow()), Option("n", "keep it on this machine", Deny())
_WHAT_GOES = (
    "Its messages would be sent, with the files and results in them.\n"
    "What was read from credential files stays behind, and so do secrets that you typed for another model."
)


def consent_flag(model: str) -> str:
    """What says yes beforehand."""
    return f"--send-to {provider_of(model)}"


class Egress(Struct, dict=True):
    """One for each agent."""

    log: Log
    model: Callable[[], Model]
    parent: Egress | None  # A sub-agent's model has passed the gate, with the call that started it.
    is_local: Callable[[str], bool]
    send_to: Collection[str]  # The providers that the user has said yes to for this run.
    ask: Callable[[Card], Awaitable[Choice | None]] | None  # None where there is nobody to ask.
    on_send: Callable[[Model], None]  # The history is about to go to this model.
    may_delegate_to: set[str] = set()  # The remote models that the user has let sub-agents' tasks go to.
    _allowed: tuple[str, int] | None = None  # The model that it may go to, and the last reply at that time.

    @cached_property
    def disclosures(self) -> Disclosures:
        return Disclosures(self.log, self.is_local)

    async def require_consent(self) -> None:
        """Raises `UsageError` unless the history may go to the model that is chosen when this returns."""
        while not self.parent and not (model := self.model()).local and provider_of(model.ref) not in self.send_to:
            reply, epoch = self.log.last(Reply), self.log.last(Epoch)
            question = model.ref, reply.seq if reply else 0
            earlier = {item.entry.model for item in (reply, epoch) if item} - {"", model.ref}
            # The provider itself may have been given another address.
            has_been_local = any(map(self.is_local, earlier)) or ((reply or epoch) and self.log.state.local_only)
            if question == self._allowed:
                return
            if has_been_local:
                await self._ask_user(model.ref)
            self._allowed = question

    async def _ask_user(self, model: str) -> None:
        if not self.ask:
            raise UsageError(
                f"This conversation has messages that never left this machine, so it was not sent to {model}. "
                f"{consent_flag(model)} would allow it."
            )
        card = Card(f"Send this conversation to {model}", _WHAT_GOES, "It has been with a local model.", _OPTIONS)
        if not isinstance(await self.ask(card), Allow):
            raise UsageError(f"Nothing was sent to {model}. Go back to a local model, or start a new conversation.")

    async def release(self, request: Request) -> Request:
        """The request as it may be sent to the model that is chosen when this returns."""
        await self.log.catch_up()  # A turn does not go on while it cannot be stored.
        await self.require_consent()
        self.on_send(model := self.model())
        if model.local:  # A yes does not cover what is added from here on.
            self._allowed = None
        return self.withhold(request, model)

    def shown_to(self, result_id: str) -> Audience | None:
        """Who was shown a protected result of this agent's, or of one that it answers to. None for any other."""
        return self.disclosures.shown_to(result_id) or (self.parent.shown_to(result_id) if self.parent else None)

    def withhold(self, request: Request, model: Model) -> Request:
        """Without what this agent, or one that it answers to, showed only to other providers."""
        request = self.disclosures.withhold(request, Audience(provider_of(model.ref), model.local))
        return self.parent.withhold(request, model) if self.parent else request
