"""A log as a chain of items, read from the store as the reader gets to them."""

from collections.abc import Iterable, Iterator

from sluice.core.entries import Compaction, Entry, Logged, Note, Reply, Result, Rewind, TurnEnd, User, UserShell
from sluice.core.frontend import END, Log, describe_stop
from sluice.tui.transcript.calls import Call, Command
from sluice.tui.transcript.details import CallDetails
from sluice.tui.transcript.items import Answer, Attached, Item, Marker, Prompt, Remark, Thought

MOST_LOADED = 200  # Entries.


def items_of(details: CallDetails, logged: Logged[Entry]) -> list[Item]:
    match entry := logged.entry:
        case User():
            return [Prompt(Logged(logged.seq, logged.at, entry)), *map(Attached, entry.attachments)]
        case Reply(message=message):
            answer = Answer(message.text)
            answer.stop = entry.stop
            thoughts: list[Item] = [Thought(message.reasoning)] if message.reasoning.strip() else []
            if message.text.strip():
                return [*thoughts, answer]
            silent = entry.stop == "finished" and not message.calls
            return [*thoughts, Remark("The model gave no answer. /retry asks again.")] if silent else thoughts
        case Result():
            return [Call(details, entry.call_id, entry.tool, entry.subject).settle(entry)]
        case UserShell():
            return [Command(entry.command).settle(entry)]
        case Compaction():
            return [Marker.of(entry)]
        case Rewind() if entry.summary:
            return [Marker("Rewound, keeping a summary", entry.summary)]
        case TurnEnd() if words := describe_stop(entry):
            return [Remark(words, is_error=entry.stop_reason == "error")]
        case Note(topic="damaged"):
            return [Remark(entry.text, is_error=True)]
    return []


class Feed:
    def __init__(self, log: Log) -> None:
        self.log = log
        self.details = CallDetails(log)
        self.live: list[Item] = []  # After the logged items, in the order of their keys.
        self.all_open = False
        self._loaded: dict[int, list[Item]] = {}
        # By entry and whether to look at older ones: the nearest entry that shows anything, or 0 if there is none.
        self._links: dict[tuple[int, bool], int] = {}

    def before(self, item: Item | None = None) -> Item | None:
        """Without an item, the last of all."""
        seq, part = item.key if item else (END, END + 1)
        if seq != END and part:
            return self._entry(seq)[part - 1]
        if seq == END and (earlier := [live for live in self.live if live.key[1] < part]):
            return earlier[-1]
        return self._entry(older)[-1] if (older := self._link(seq, older=True)) else None

    def after(self, item: Item | None = None) -> Item | None:
        """Without an item, the first of all."""
        seq, part = item.key if item else (0, 0)
        if 0 < seq < END and part + 1 < len(self._entry(seq)):
            return self._entry(seq)[part + 1]
        if seq != END and (newer := self._link(seq, older=False)):
            return self._entry(newer)[0]
        return next((live for live in self.live if live.key > (seq, part)), None)

    def holds(self, item: Item) -> bool:
        return item in (self.live if item.key[0] == END else self._loaded.get(item.key[0], ()))

    def scan(self, seq: int, *, older: bool) -> Iterator[Item]:
        """The items from an entry on. None is kept: pass the one that is wanted to `load`."""
        if older and seq == END:
            yield from self.live[::-1]
        for logged in self._beyond(seq + 1 if older else seq - 1, older):
            items = self._items(logged)
            yield from reversed(items) if older else items
        if not older:
            yield from self.live[:]

    def load(self, item: Item) -> Item:
        return item if item.key[0] == END else self._entry(item.key[0])[item.key[1]]

    def add_live(self, item: Item) -> None:
        item.set_open(self.all_open)
        self.live = sorted([*self.live, item], key=lambda item: item.key)

    def append(self, seq: int, items: list[Item]) -> None:
        """An entry was logged. Items that were live go on as its own, so that the reader keeps their place."""
        self.live = [item for item in self.live if item not in items]
        self._links.clear()
        if items:
            self._loaded[seq] = self._keyed(seq, items)

    def rewind(self, to: int) -> None:
        self._loaded = {seq: items for seq, items in self._loaded.items() if seq < to}

    def open_all(self, open: bool) -> None:
        self.all_open = open
        for items in self.live, *self._loaded.values():
            for item in items:
                item.set_open(open)

    def trim(self, needed: Iterable[Item], most: int = MOST_LOADED) -> None:
        """Forget what can be read again. What the reader folded or expanded stays so."""
        if len(self._loaded) > most:
            kept = {item.key[0] for item in needed}
            self._links.clear()
            self._loaded = {
                seq: items
                for seq, items in self._loaded.items()
                if seq in kept or any(item.foldable and item.open != self.all_open for item in items)
            }

    def _beyond(self, seq: int, older: bool) -> Iterator[Logged[Entry]]:
        return self.log.backwards(before=seq) if older else self.log.forwards(after=seq)

    def _items(self, logged: Logged[Entry]) -> list[Item]:
        return self._loaded.get(logged.seq) or self._keyed(logged.seq, items_of(self.details, logged))

    def _keyed(self, seq: int, items: list[Item]) -> list[Item]:
        for part, item in enumerate(items):
            item.key = seq, part
            item.set_open(item.open or self.all_open)
        return items

    def _entry(self, seq: int) -> list[Item]:
        if seq not in self._loaded:
            logged: Logged[Entry] = next(self.log.forwards(after=seq - 1, rewound=True))
            self._loaded[seq] = self._items(logged)
        return self._loaded[seq]

    def _link(self, seq: int, *, older: bool) -> int:
        if (seq, older) not in self._links:
            self._links[seq, older] = 0
            for logged in self._beyond(seq, older):
                if items := self._items(logged):
                    self._loaded[logged.seq] = items
                    self._links[seq, older] = logged.seq
                    if seq in self._loaded:  # The way back is known too.
                        self._links[logged.seq, not older] = seq
                    break
        return self._links[seq, older]
