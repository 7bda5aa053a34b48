"""Runs the compaction pipeline for an agent, and records what comes of it."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from functools import partial
from itertools import islice, takewhile

from sluice.core.context.carry import uncut
from sluice.core.context.history import History
from sluice.core.context.pipeline import MAX_FAILURES, Compacted, Occasion, compact
from sluice.core.context.sizing import Sizing
from sluice.core.context.summaries import Asking, Response
from sluice.core.entries import Compaction
from sluice.core.errors import UsageError
from sluice.core.protocol import Emit, Notify
from sluice.core.store.log import Log
from sluice.providers.errors import ProviderError, Rejected, Unauthorized, Unreachable
from sluice.providers.messages import Finished, Request, Waiting

_AWAY = 401, 402, 403, 429, 502, 503, 504, 529  # A refused key, no credit, a rate limit, or an outage.
SUMMARISING = Waiting("Summarising earlier messages")


def _is_away(error: BaseException | None) -> bool:
    return isinstance(error, Unreachable | Unauthorized) or (isinstance(error, Rejected) and error.status in _AWAY)


class Compactor:
    def __init__(
        self,
        log: Log,
        history: History,
        sizing: Sizing,
        complete: Callable[[Request], Awaitable[Finished]],
        emit: Emit,
        notify: Notify,
        on_change: Callable[[], None],
    ) -> None:
        """`complete` asks the agent's model. `on_change` is called when the prompt has another size."""
        self._log = log
        self._history = history
        self._sizing = sizing
        self._complete = complete
        self._emit = emit
        self._notify = notify
        self._on_change = on_change

    async def run(self, occasion: Occasion, focus: str = "") -> bool:
        """Whether anything was compacted."""
        if occasion in ("step", "idle") and not self._is_due():
            return False
        view, failures = self._history.view, self._failures_in_a_row()
        pipeline = compact(view, self._history.budget, occasion, failures, partial(uncut, self._log), focus)
        try:
            outcome = await self._drive(pipeline, occasion)
        except ProviderError as error:
            if occasion == "idle":  # The next request will say what is wrong, if anything still is.
                return False
            raise ProviderError(f"{error} If that does not pass, /compact makes room without a summary.") from error
        if not outcome or self._history.view is not view:  # After a rewind, it would be a summary of something else.
            return False
        self._log.append(outcome.marker)
        self._on_change()
        if outcome.problem:
            last = " No more are tried until /compact works." if failures + 1 == MAX_FAILURES else ""
            self._notify(f"The summary failed. {outcome.problem}{last}")
        return True

    def _is_due(self) -> bool:
        if self._history.view.tokens <= self._history.budget.threshold:
            return False
        self._sizing.warn_if_guessed()
        last = self._log.last(Compaction)
        was_undone = last and last.entry.kind == "undone"  # The user wants it all, for as long as it fits.
        return not was_undone or self._history.is_over_limit

    def _failures_in_a_row(self) -> int:
        latest = islice(self._log.standing_compactions(), MAX_FAILURES)
        return len(list(takewhile(lambda marker: marker.entry.kind == "digest", latest)))

    async def _drive(self, pipeline: Asking[Compacted | None], occasion: Occasion) -> Compacted | None:
        """Make each request that the pipeline yields, until it returns."""
        try:
            request = next(pipeline)
            if occasion != "idle":
                self._emit(SUMMARISING)
            while True:
                request = pipeline.send(await self._ask(request, occasion))
        except StopIteration as stop:
            outcome: Compacted | None = stop.value
            return outcome

    async def _ask(self, request: Request, occasion: Occasion) -> Response:
        try:
            return await self._complete(request)
        except ProviderError as error:
            if occasion != "command" and (_is_away(error) or _is_away(error.__cause__)):
                raise  # Other requests would fail too just now, which is no reason to give up the history for a digest.
            return error

    def undo(self) -> None:
        if not (marker := next(self._log.standing_compactions(), None)):
            raise UsageError("There is no compaction to undo.")
        view = self._history.view
        restored = self._history.load(view.epoch, without=marker.seq)
        self._log.append(Compaction("undone", view.tokens, restored.tokens, marker.seq))
        self._on_change()
