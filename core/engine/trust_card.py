"""Asking whether the user trusts the workspace's files."""

from collections.abc import Awaitable, Callable

from sluice.core.cards import Cards
from sluice.core.gate.trust import Trust
from sluice.core.protocol import Allow, Card, Deny, Option
from sluice.core.text import revealed

TRUST_MEANS = (
    "Trust lets Sluice start this project's servers and hooks and use its agents, skills and commands, and lets git "
    "run unasked where there is no sandbox. It ends when these files change."
)
_OPTIONS = Option("y", "trust", Allow()), Option("n", "do not trust", Deny())


def listing(files: dict[str, bytes]) -> str:
    texts = (f"── {name}\n{data.decode('utf-8-sig', 'replace').rstrip()}" for name, data in files.items())
    return revealed("\n\n".join(texts).replace("\r\n", "\n"))


async def ask_for_trust(
    cards: Cards, trust: Trust, record: Callable[[bool, dict[str, bytes]], Awaitable[None]]
) -> None:
    """Unless there is an answer for the files as they are."""
    while (files := trust.files()) and not trust.answered:
        card = Card("Trust this workspace?", listing(files), TRUST_MEANS, _OPTIONS)
        if choice := await cards.ask(card, is_moot=lambda: trust.answered):
            await record(isinstance(choice, Allow), files)
