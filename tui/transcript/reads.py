"""A run of reads and searches, folded into one row."""

from sluice.core.text import one_line
from sluice.tui.results import MAX_NAMED, describe_run, joins_run
from sluice.tui.transcript.blocks import Block, Headline
from sluice.tui.transcript.calls import CallItem
from sluice.tui.transcript.items import Item, Thought, facts


def is_read(items: list[Item]) -> bool:
    """Whether an entry's items are a call that joins a run."""
    return isinstance(call := items[0], CallItem) and call.result is not None and joins_run(call.result)


def is_reasoning(items: list[Item]) -> bool:
    """Whether an entry has only reasoning, which does not end a run."""
    return len(items) == 1 and isinstance(items[0], Thought)


class Reads(Item):
    """The row that stands for a run. Its calls, and the reasoning between them, follow it while it is expanded."""

    what = "list"
    compact = foldable = True

    def __init__(self) -> None:
        self.last_seq = 0  # Of its last call's result.
        self._files: dict[str, None] = {}  # In the order of their first read.
        self._searches: list[str] = []

    def add(self, items: list[Item]) -> None:
        for call in items:
            if isinstance(call, CallItem) and call.result:
                self.last_seq = call.seq
                if call.result.kind == "read":
                    self._files[call.subject] = None
                else:
                    self._searches.append(call.subject)
        self.changed()

    @property
    def copied(self) -> str:
        return "\n".join([*self._files, *self._searches])

    def build(self) -> list[Block]:
        subjects = [*(path.rstrip("/").rpartition("/")[2] or path for path in self._files), *self._searches]
        named = ", ".join(one_line(subject, 40) for subject in subjects[:MAX_NAMED])
        title = ((describe_run(len(self._files), len(self._searches)), "bold"),)
        return [Headline((self.arrow, ("✓ ", "success")), title, outcome=() if self.open else facts(named))]
