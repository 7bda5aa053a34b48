"""Asking whether the user trusts the workspace's files: at the start, and when they change during a conversation."""

from collections.abc import Awaitable, Callable

from sluice.core.cards import Cards
from sluice.core.engine.resources import Resources
from sluice.core.errors import MessageBlocked
from sluice.core.protocol import Allow, Card, Deny, Notify, Option
from sluice.core.text import revealed

TRUST_MEANS = (
    "Trust lets Sluice start this project's servers and hooks and use its agents, skills and commands, and lets git "
    "run unasked where there is no sandbox. It ends when these files change."
)
_LAPSED = "This workspace's files have changed since you trusted it"
_OPTIONS = Option("y", "trust", Allow()), Option("n", "do not trust", Deny())


def listing(files: dict[str, bytes]) -> str:
    texts = (f"── {name}\n{data.decode('utf-8-sig', 'replace').rstrip()}" for name, data in files.items())
    return revealed("\n\n".join(texts).replace("\r\n", "\n"))


class TrustCheck:
    """One conversation's."""

    def __init__(
        self,
        runtime: Resources,
        apply: Callable[[], None],
        record: Callable[[bool, dict[str, bytes]], Awaitable[None]],
        cards: Cards,
        notify: Notify,
    ) -> None:
        self._runtime = runtime
        self._apply = apply
        self._record = record
        self._cards = cards
        self._notify = notify
        self._changes = self._checked_at = 0

    async def offer(self) -> None:
        """Asks, unless there is an answer for the files as they are."""
        trust = self._runtime.trust
        while (files := trust.files()) and not trust.answered:
            card = Card("Trust this workspace?", listing(files), TRUST_MEANS, _OPTIONS)
            if choice := await self._cards.ask(card, is_moot=lambda: trust.answered):
                await self._record(isinstance(choice, Allow), files)

    def expire(self) -> None:
        """The files may have changed."""
        self._changes += 1

    @property
    def has_lapsed(self) -> bool:
        return self._runtime.was_asked_for_trust and self._runtime.trust.has_lapsed

    async def check(self) -> None:
        """A project's own guards end with its trust, so no turn goes on past that unnoticed."""
        runtime, changes = self._runtime, self._changes
        if self._checked_at == changes:
            return
        before = runtime.trusted_files
        self._apply()
        if not runtime.trusted_files and self.has_lapsed:
            if runtime.capabilities.is_attended:
                await self.offer()
            elif guards := runtime.trust.guards:
                raise MessageBlocked(f"{_LAPSED}, and {guards[0]} may hold limits. Run /trust in a chat to go on.")
            elif before != "":
                self._notify(f"{_LAPSED}, so they are ignored.", assertive=True)
        self._checked_at = changes
