"""Adding up what a conversation's requests have cost."""

from collections.abc import Callable

from sluice.core.entries import State
from sluice.core.protocol import Notify, Spent
from sluice.providers.messages import Usage
from sluice.providers.presets import PRESETS


class Spending:
    def __init__(self, state: State, is_local: Callable[[str], bool], notify: Notify) -> None:
        self._state = state
        self._is_local = is_local
        self._notify = notify
        self._unpriced: set[str] = set()

    def total_with(self, spent: Spent) -> Usage:
        """The user is told once of each model that the spending limit cannot count."""
        old, new = self._state.spent, spent.usage
        if self._state.max_cost and new.cost is None and spent.model not in self._unpriced:
            self._unpriced.add(spent.model)
            if not self._is_free(spent.model):
                self._notify(
                    f"No price is known for {spent.model}, so the spending limit leaves it out.", assertive=True
                )
        cost = old.cost if new.cost is None else (old.cost or 0) + new.cost
        return Usage(old.input + new.input, old.cached + new.cached, old.output + new.output, cost)

    def _is_free(self, model: str) -> bool:
        """Only a local preset is known to be: any other local address may be a gateway to a paid service."""
        return model.partition("/")[0] in PRESETS and self._is_local(model)
