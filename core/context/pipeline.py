"""Compaction as a pure state machine: it yields each request that it wants made, and is sent the outcome."""

from bisect import bisect_left
from functools import cache, partial
from itertools import groupby
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from sluice.core.context.budget import Budget
from sluice.core.context.carry import Uncut, carry
from sluice.core.context.digest import digest
from sluice.core.context.summaries import Asking, SummaryFailed, summarise
from sluice.core.context.tokens import estimate
from sluice.core.context.view import View
from sluice.core.entries import Compaction, Note, Result

Occasion = Literal[
    "step",  # Before a request.
    "idle",  # After a turn.
    "early",  # Before it is needed, so only if it is free of cost and loss.
    "command",
    "overflow",  # The server had no room for the request or its reply.
    "last resort",  # The other stages have left too much.
]

MAX_FAILURES = 3  # After so many digests in a row, only /compact asks the model again.
SHORT_SUMMARY = 100  # Tokens. One this short is never too long.


class Compacted(Struct, frozen=True):
    marker: Compaction
    problem: str = ""  # Why it is a digest, if a summary was tried.


class _Old:
    """The start of a view, for which a summary or a digest is to stand."""

    def __init__(self, view: View, through: int, carried_tokens: int, uncut: Uncut) -> None:
        self._view = view
        self._through = through
        requests = {seq for request in view.live_requests for seq in (request.seq, request.ended_at)}
        self._kept = tuple(sorted(seq for seq in requests if 0 < seq <= through))
        self.parts = [part for part in view.parts if part.seq <= through]
        replaced = [part for part in self.parts if part.seq not in self._kept]
        self.weight = sum(part.weight for part in replaced)
        self._carried = carry(replaced, int(carried_tokens / view.gauge.cautious), uncut)
        self.is_only_a_summary = all(isinstance(part.entry, Compaction | Note) for part in replaced)

    def replaced_by(self, kind: Literal["summary", "digest"], text: str) -> Compaction:
        marker = Compaction(kind, self._view.tokens, 0, self._through, text, self._kept, self._carried)
        return replace(marker, tokens_after=self._view.after(marker).tokens)


def compact(
    view: View, budget: Budget, occasion: Occasion, failures: int, uncut: Uncut, focus: str = ""
) -> Asking[Compacted | None]:
    """The cheapest stage that frees enough. `failures` counts the digests since a stage last succeeded."""
    covers_all = occasion in ("command", "last resort")
    if not covers_all and (marker := _microcompact(view, budget)):
        return Compacted(marker)
    still_fits = view.tokens <= budget.limit
    if occasion == "early" or (occasion == "step" and still_fits):
        return None  # The end of a turn is a better time to wait for a model.

    through = view.seq if covers_all else _boundary(view, budget, budget.recent_after_summary)
    old = _Old(view, through, budget.carried, uncut)
    if not old.weight or (old.is_only_a_summary and still_fits and not focus):
        return None

    problem = ""
    if occasion == "command" or (occasion != "last resort" and failures < MAX_FAILURES):
        try:
            return Compacted((yield from _summary(view, budget, old, focus)))
        except SummaryFailed as failure:
            problem = str(failure)
    size = min(int(budget.summary / view.gauge.cautious), max(SHORT_SUMMARY, old.weight // 2))
    record = digest(old.parts, size, has_tools=bool(view.epoch.entry.tools))
    return Compacted(old.replaced_by("digest", record), problem)


def _microcompact(view: View, budget: Budget) -> Compaction | None:
    """Clears the oldest results and long arguments, as few as free enough to be worth losing the cache."""
    last = min(_boundary(view, budget, budget.recent_after_clearing), view.unread_from - 1)
    ends = sorted({part.entry_seq for part in view.parts if part.entry_seq <= last} | {last})

    @cache
    def clearing(through: int) -> Compaction | None:
        marker = Compaction("microcompact", view.tokens, 0, through)
        after = view.after(marker)
        frees_enough = view.weight - after.weight > view.history_weight // 8
        return replace(marker, tokens_after=after.tokens) if frees_enough else None

    def reaches(goal: int, through: int) -> bool:
        return bool((marker := clearing(through)) and marker.tokens_after <= goal)

    # What the model read one step ago is most likely still in use, so it goes only if the target calls for it.
    last_read = max(
        (part.seq for part in view.parts if isinstance(part.entry, Result) and part.seq < view.unread_from), default=0
    )
    for goal, through in (budget.after_clearing, min(last, last_read - 1)), (budget.target, last):
        if reaches(goal, through):
            return clearing(ends[bisect_left(ends, True, key=partial(reaches, goal))])
    return None


def _summary(view: View, budget: Budget, old: _Old, focus: str) -> Asking[Compaction]:
    text = yield from summarise(view, budget, old.parts, focus)
    marker, weight = old.replaced_by("summary", text), estimate(text)
    crowds_the_window = weight * view.gauge.scale > budget.summary and marker.tokens_after > budget.target
    is_hardly_shorter = weight > max(SHORT_SUMMARY, old.weight * 4 // 5)
    if crowds_the_window or is_hardly_shorter:
        raise SummaryFailed("It freed too little.")
    return marker


def _boundary(view: View, budget: Budget, recent_tokens: int) -> int:
    """The last entry before the recent steps, which stay as they are."""
    live = {request.seq for request in view.live_requests}  # They stay anyway, so they take none of the room.
    steps = [(seq, sum(part.weight for part in parts)) for seq, parts in groupby(view.parts, lambda part: part.seq)]
    scale = view.gauge.cautious
    room_if_read = min(recent_tokens, int(view.history_weight * scale) // 3)
    room_if_unread = budget.free - budget.summary  # What the model has yet to read stays if it possibly can.
    through, total = view.seq, 0.0
    for seq, weight in reversed(steps):
        if seq not in live:
            total += weight * scale
        if seq <= view.through or total > (room_if_unread if seq >= view.unread_from else room_if_read):
            break
        through = seq - 1
    return through
