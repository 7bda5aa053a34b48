"""How long a turn took, by the times of its entries."""

from sluice.core.entries import Entry, Logged, Rewind, TurnEnd, User
from sluice.core.store.log import Log


def turn_seconds(log: Log, end: Logged[Entry]) -> float:
    """From a turn's first message, or from the /retry that restarted it, to its end. 0 if that is not known."""
    if isinstance(end.entry, TurnEnd) and end.entry.stop_reason == "interrupted" and end.entry.error:
        return 0  # It was closed only when Sluice next started.
    start = None
    for earlier in log.backwards(User, Rewind, TurnEnd, before=end.seq):
        if isinstance(earlier.entry, TurnEnd) or (start and isinstance(earlier.entry, Rewind)):
            break
        start = earlier
        if isinstance(earlier.entry, Rewind):
            break
    return max(end.at - start.at, 0) if start else 0
