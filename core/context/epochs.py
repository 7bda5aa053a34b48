"""When the fixed part of the prompt may change, and what it becomes."""

from collections.abc import Callable

from msgspec import Struct
from msgspec.structs import replace

from sluice.core.context.history import History
from sluice.core.context.prompt import Prompt
from sluice.core.context.sizing import Sizing
from sluice.core.context.view import View
from sluice.core.entries import Epoch, Logged
from sluice.core.store.database import storable
from sluice.core.store.log import Log
from sluice.core.tools.toolbox import Toolbox
from sluice.providers.model import Model

CHEAP_HISTORY = 2000  # Tokens that a server reads again without anyone minding.


class Epochs(Struct):
    log: Log
    history: History
    sizing: Sizing
    toolbox: Toolbox
    prompt: Prompt
    model: Callable[[], Model]

    @property
    def _workspace(self) -> str:
        return storable(str(self.prompt.workspace or ""))

    def reason_to_start(self, *, may_change_tools: bool = False) -> str:
        """Empty if the present epoch goes on. A rewind needs none: it brings back the epoch of its time."""
        if not (epoch := self.history.epoch.entry).model:
            return "start"
        if epoch.model != (model := self.model()).ref or epoch.local == (not model.local):
            return "model"
        if epoch.workspace != self._workspace:
            return "workspace"
        if epoch.trusted_files != self.prompt.trusted_files():
            return "trust"
        if epoch.window != self.sizing.window:
            return "window"
        if epoch.profile != self.toolbox.profile().name:
            return "profile"
        if epoch.persona != self.prompt.choices.persona:
            return "persona"
        view = self.history.view
        if view.changed > view.epoch.seq:
            return "compaction"
        if not may_change_tools:
            return ""
        # Other tools cost the server's cache, so they wait unless there is little of it or some could not be reached.
        is_cheap = view.tokens - self.history.budget.fixed <= CHEAP_HISTORY
        is_worth_it = is_cheap or self.toolbox.has_unreachable_tools(epoch.tools)
        return "tools" if is_worth_it and self.prompt.tools(self.sizing.window) != epoch.tools else ""

    def next(self, reason: str) -> Epoch:
        """The epoch that would start now."""
        sizing = self.sizing
        tools = self.prompt.tools(sizing.window)
        epoch = Epoch(reason, self.model().ref, self.prompt.system(tools, sizing.window), tools, sizing.window)
        empty = View(Logged(0, 0, epoch), sizing.scales(epoch.model), is_prompted=sizing.is_prompted)
        budget = empty.budget(sizing.window, sizing.max_output)
        allowance = int(budget.allowance / empty.gauge.cautious)
        persona, profile = self.prompt.choices.persona, self.toolbox.profile().name
        return replace(
            epoch,
            allowance=allowance,
            profile=profile,
            persona=persona,
            local=self.model().local,
            workspace=self._workspace,
            trusted_files=self.prompt.trusted_files(),
        )

    def renew(self, *, may_change_tools: bool = False) -> None:
        """Start an epoch if one is due, and append the notes that the model has not had."""
        if reason := self.reason_to_start(may_change_tools=may_change_tools):
            self.log.append(self.next(reason))
        for note in self.prompt.notes(self.history.view):
            self.log.append(note)

    def refit(self) -> None:
        """Start an epoch that is sized by what is now known of the model's tokens, unless it would be the same."""
        present, refitted = self.history.view.epoch.entry, self.next("fit")
        if replace(present, reason="fit") != refitted:
            self.log.append(refitted)
