"""What is known of a model's sizes: its window, unless it has shown a smaller one, and how it counts tokens."""

from __future__ import annotations

from collections.abc import Callable

from msgspec.structs import replace

from sluice.core.context.budget import Budget
from sluice.core.context.tokens import Scales
from sluice.core.context.view import View
from sluice.core.context.warnings import Warnings
from sluice.core.entries import Epoch
from sluice.core.store.log import Log
from sluice.core.store.store import Store
from sluice.core.tools.profiles import FULL, choose_profile
from sluice.providers.errors import ContextOverflow
from sluice.providers.model import Model

CAUTIOUS_WINDOW = 8192
CAUTIOUS_REMOTE_WINDOW = 32_768  # Hosted models are larger, and refuse a long prompt instead of cutting it.
SMALLEST_GUESS = 2048
SMALLEST_TRUNCATED = SMALLEST_GUESS * 3 // 4  # A truncated prompt does not quite fill the window.


class Sizing:
    def __init__(
        self, log: Log, model: Callable[[], Model], store: Store, conversation_id: str, name: str, warnings: Warnings
    ) -> None:
        """What is learned is stored with the conversation, and token scales also under the agent's `name`."""
        self._log = log
        self._model = model
        self._store = store
        self._conversation_id = conversation_id
        self._name = name
        self._warnings = warnings
        self.window = CAUTIOUS_WINDOW  # As of the last `refresh`.
        self._claim = ""  # Names the model and the window that its service claims.
        self._learned: dict[str, int] = {}  # By claim: what was learned holds until the service claims another size.
        self._is_guess = False
        self.max_output: int | None = None
        self._max_input: int | None = None
        self._has_thinking_budget = False
        self.is_prompted = False  # The model takes no tools, so they are described in its prompt.
        self.profile = FULL

    async def refresh(self) -> None:
        model = self._model()
        info = await model.info()
        self.is_prompted = info.tools is False
        self.profile = choose_profile(model.options.profile, info.parameters)
        self.max_output = info.max_output
        self._has_thinking_budget = info.thinking == "enabled"
        self._claim = f"window of {model.ref} claiming {info.window}"
        if model.local and info.served_window not in (None, info.window):
            self._claim += f" of {info.served_window}"
        if self._claim not in self._learned:
            self._learned[self._claim] = self._store.fact(self._conversation_id, self._claim, int) or 0
        known = self._learned[self._claim] or info.window
        self._is_guess = not known
        self.window = known or self._guess(model, is_passing=info.is_unanswered and not model.local)

    async def refresh_max_input(self, view: View) -> None:
        """Learn whether the prompt should stay well short of the window, to be affordable."""
        self._max_input = await self._model().max_input(view.tokens)

    def budget(self, view: View) -> Budget:
        budget = view.budget(self.window, self.max_output)
        return replace(budget, max_input=self._max_input, has_thinking_budget=self._has_thinking_budget)

    def _guess(self, model: Model, *, is_passing: bool) -> int:
        """With `is_passing` (the service did not answer), no history is compacted for the sake of a guess."""
        if (last := self._log.last(Epoch)) and last.entry.model == model.ref and last.entry.window:
            return last.entry.window
        if last and is_passing:
            return max(last.entry.window, CAUTIOUS_REMOTE_WINDOW)
        return CAUTIOUS_WINDOW if model.local else CAUTIOUS_REMOTE_WINDOW

    def learn_from_overflow(self, error: ContextOverflow, view: View) -> None:
        window = self.window
        sent = error.used or view.tokens
        if error.limit and error.per_minute:  # The account's limit may be raised, so it is not stored.
            self._learned[self._claim] = min(window, error.limit)
        elif error.limit and (error.limit < window or self._is_guess):
            self._keep_window(error.limit)
        elif not error.limit and sent > SMALLEST_GUESS:  # Only a guess, so it is not stored.
            self._learned[self._claim] = min(window, max(view.gauge.counted, sent // 2, SMALLEST_GUESS))
        view.gauge.observe(view.weight, error.used or max(sent, error.limit or 0), only_grows=False)
        self._keep_scales(view)

    def learn_from_reply(self, view: View) -> None:
        """Some servers drop the start of a long prompt without a word. Only their count shows it."""
        self._keep_scales(view)
        if not view.doubted or view.tokens <= SMALLEST_GUESS:
            return
        self._warnings.once(
            f"The server counted only {view.doubted[-1]:,} tokens of a prompt of about {view.tokens:,}, "
            f"so it may be truncating the conversation. {self._how_to_set}",
            "truncation",
        )
        # A window that was stated gives way only to counts that rose with the prompt and then stayed level, twice.
        largest = max(*view.doubted, view.gauge.counted)
        has_levelled = view.gauge.has_risen and len(view.doubted) > 1 and min(view.doubted) >= largest // 2
        if (self._is_guess or has_levelled) and SMALLEST_TRUNCATED <= largest < self.window:
            self._keep_window(largest)
            self._warnings.once(f"The window is taken to be {largest:,} tokens from now on.")

    def warn_if_guessed(self) -> None:
        if self._is_guess:
            assumed = f"The model's window is unknown, so {self.window:,} tokens are assumed."
            self._warnings.once(f"{assumed} {self._how_to_set}")

    @property
    def _how_to_set(self) -> str:
        return f"Set context_window under [providers.{self._model().service.name}] in config.toml."

    def _keep_window(self, window: int) -> None:
        self._learned[self._claim] = window
        self._store.set_fact(self._conversation_id, self._claim, window)

    def scales(self, model: str) -> Scales | None:
        return self._store.fact(self._conversation_id, self._scales_key(model), Scales)

    def _keep_scales(self, view: View) -> None:
        """For the prompt after the next compaction, which may come after a restart too."""
        key = self._scales_key(view.epoch.entry.model)
        self._store.set_fact(self._conversation_id, key, view.gauge.scales, lazily=True)

    def _scales_key(self, model: str) -> str:
        return f"token scales of {model} for {self._name}"
