"""Reading a log into a view, and keeping the view in step with it."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from msgspec.structs import replace

from sluice.core.context.budget import Budget
from sluice.core.context.carry import uncut, with_more_room
from sluice.core.context.disclosures import provider_of
from sluice.core.context.sizing import Sizing
from sluice.core.context.view import View, latest_summary
from sluice.core.entries import Compaction, Entry, Epoch, Logged, Reply, Result, Rewind, TurnEnd, User
from sluice.core.store.log import Log


def _markers_in_force(log: Log, without: int) -> list[Logged[Compaction]]:
    """Newest first, back to the latest summary or digest, which covers all before it."""
    markers = []
    for marker in log.standing_compactions():
        if marker.seq != without:
            markers.append(marker)
            if marker.entry.kind != "microcompact":
                break
    return markers


def _for_window(log: Log, marker: Logged[Compaction], window: int) -> Logged[Compaction]:
    """If the window has grown since a summary, an eighth of the gain goes to the results that were cut beside it."""
    then = next(log.backwards(Epoch, before=marker.seq), None) if marker.entry.carried else None
    if not then or window <= then.entry.window:
        return marker
    carried = with_more_room(marker.entry.carried, (window - then.entry.window) // 8, partial(uncut, log))
    return replace(marker, entry=replace(marker.entry, carried=carried))


def _entries_in_force(log: Log, summary: Logged[Compaction] | None) -> Iterator[Logged[Entry]]:
    """Nothing is read that the summary has replaced."""
    for seq in summary.entry.kept if summary else ():
        kept: Logged[Entry] | None = log.at(seq, User, TurnEnd)
        if kept:
            yield kept
    yield from log.forwards(after=summary.entry.through if summary else 0)


def _narrowed_at(log: Log, present: Logged[Epoch]) -> int:
    """The end of the last epoch that had a larger window or another provider. 0 if there is none."""
    now, following = present.entry, present.seq
    for item in log.backwards(Epoch, before=present.seq):
        then = item.entry
        if (
            then.window > now.window
            or provider_of(then.model) != provider_of(now.model)
            or then.local == (not now.local)
        ):
            answered = next(log.backwards(Reply, Result, before=following), None)  # Later attachments are for this one.
            return answered.seq + 1 if answered else 0
        following = item.seq
    return 0


class History:
    def __init__(self, log: Log, sizing: Sizing) -> None:
        self._log = log
        self._sizing = sizing
        self._view: View | None = None
        self._narrowed = 0, 0  # An epoch, and `_narrowed_at` for it.

    @property
    def view(self) -> View:
        """Up to date with the log. Only the new entries are read, unless one of them alters what came before."""
        view = self._view
        if not view or view.is_prompted != self._sizing.is_prompted or not self._catch_up(view):
            view = self._view = self.load(self._stored_epoch())
        return view

    @property
    def budget(self) -> Budget:
        return self._sizing.budget(self.view)

    @property
    def out_of_view_through(self) -> int:
        """What the model read up to this entry may since have been cleared, cut to a smaller window or withheld."""
        epoch = (view := self.view).epoch
        if self._narrowed[0] != epoch.seq:
            self._narrowed = epoch.seq, _narrowed_at(self._log, epoch)
        return max(view.cleared_through, self._narrowed[1])

    @property
    def is_over_limit(self) -> bool:
        return self.view.tokens > self.budget.limit

    def _catch_up(self, view: View) -> bool:
        """False if the new entries cannot simply be added."""
        log = self._log
        new: list[Logged[Entry]] = list(log.forwards(after=view.seq)) if view.seq < log.last_seq else []
        if any(isinstance(item.entry, Epoch | Compaction | Rewind) for item in new):
            return False
        for item in new:
            view.add(item)
        return True

    @property
    def epoch(self) -> Logged[Epoch]:
        """Does not load the view, which would be wasted if a new epoch is about to start."""
        return self.view.epoch if self._view else self._stored_epoch()

    def _stored_epoch(self) -> Logged[Epoch]:
        """Before the first request, a blank one."""
        window = self._sizing.window
        blank = Epoch(reason="", model="", system="", tools=(), window=window, allowance=window // 2)
        return self._log.last(Epoch) or Logged(0, 0, blank)

    def load(self, epoch: Logged[Epoch], without: int = 0) -> View:
        """A new view of the log. `without` is a compaction to leave out, as if it had just been undone."""
        log, sizing = self._log, self._sizing
        markers = [_for_window(log, marker, epoch.entry.window) for marker in _markers_in_force(log, without)]
        newest = log.last(Compaction)
        view = View(
            epoch,
            sizing.scales(epoch.entry.model),
            is_prompted=sizing.is_prompted,
            markers=markers,
            entries=_entries_in_force(log, latest_summary(markers)),
            changed=log.last_seq + 1 if without else max(epoch.seq, newest.seq if newest else 0),
        )
        view.seq = log.last_seq
        return view
