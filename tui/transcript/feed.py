"""A log as a chain of items, read from the store as the reader gets to them."""

from collections.abc import Iterable, Iterator
from itertools import takewhile

from sluice.core.entries import Compaction, Entry, Logged, Note, Reply, Result, Rewind, TurnEnd, User, UserShell
from sluice.core.frontend import END, Log, describe_changes, describe_stop, turn_seconds
from sluice.tui.transcript.calls import CallItem, Command
from sluice.tui.transcript.details import CallDetails
from sluice.tui.transcript.items import AnswerItem, Attached, Item, Marker, Prompt, Remark, Thought, TurnSummary
from sluice.tui.transcript.reads import Reads, is_read, is_reasoning

MAX_LOADED = 200  # Entries.


def items_of(details: CallDetails, logged: Logged[Entry]) -> list[Item]:
    match entry := logged.entry:
        case User():
            return [Prompt(Logged(logged.seq, logged.at, entry)), *map(Attached, entry.attachments)]
        case Reply(message=message):
            answer = AnswerItem(message.text)
            answer.stop = entry.stop
            thoughts: list[Item] = [Thought(message.reasoning)] if message.reasoning.strip() else []
            if message.text.strip():
                return [*thoughts, answer]
            silent = entry.stop == "finished" and not message.calls
            return [*thoughts, Remark("The model gave no answer. /retry asks again.")] if silent else thoughts
        case Result():
            return [CallItem(details, entry.call_id, entry.tool, entry.subject).settle(logged.seq, entry)]
        case UserShell():
            return [Command(entry.command).settle(entry)]
        case Compaction():
            return [Marker.of(entry)]
        case Rewind() if entry.summary:
            return [Marker("Rewound, keeping a summary", entry.summary)]
        case TurnEnd():
            words = describe_stop(entry)
            stop: list[Item] = [Remark(words, is_error=entry.stop_reason == "error")] if words else []
            seconds = turn_seconds(details.log, logged)
            is_told = describe_changes(entry) or entry.cost or seconds >= 1
            return [*stop, TurnSummary(entry, seconds)] if is_told else stop
        case Note(topic="damaged"):
            return [Remark(entry.text, is_error=True)]
    return []


def _last_seq(seq: int, items: list[Item]) -> int:
    """The last entry that an entry's items cover."""
    return items[0].last_seq if isinstance(items[0], Reads) else seq


def _unfolded(items: list[Item]) -> list[Item]:
    return items[:1] if items and isinstance(items[0], Reads) and not items[0].open else items


class Feed:
    """A log's items, by entry. A run of reads counts as one entry, under the number of its first."""

    def __init__(self, log: Log) -> None:
        self.log = log
        self.details = CallDetails(log)
        self.live: list[Item] = []  # After the logged items, in the order of their keys.
        self.all_open = False
        self._loaded: dict[int, list[Item]] = {}
        # By entry and whether to look at older ones: the nearest entry that shows anything, or 0 if there is none.
        self._links: dict[tuple[int, bool], int] = {}
        self._appended = log.last_seq  # The last entry that was heard of.

    def before(self, item: Item | None = None) -> Item | None:
        """Without an item, the last of all."""
        seq, part = item.key if item else (END, END + 1)
        if seq != END and part:
            return self._entry(seq)[:part][-1]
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
        return item in (self.live if item.key[0] == END else _unfolded(self._loaded.get(item.key[0], [])))

    def scan(self, seq: int, *, older: bool) -> Iterator[Item]:
        """The items from an entry on. None is kept: pass the one that is wanted to `load`."""
        if older and seq == END:
            yield from self.live[::-1]
        for _, items in self._shown(seq + 1 if older else seq - 1, older):
            yield from reversed(items) if older else items
        if not older:
            yield from self.live[:]

    def load(self, item: Item) -> Item:
        """The kept item that a scanned one stands for. If it is in a folded run, that is expanded."""
        seq, part = item.key
        if seq == END:
            return item
        if isinstance(first := self._entry(seq)[0], Reads) and part:
            first.set_open(True)
        return self._entry(seq)[part]

    def add_live(self, item: Item) -> None:
        item.set_open(self.all_open)
        self.live = sorted([*self.live, item], key=lambda item: item.key)

    def append(self, seq: int, items: list[Item]) -> None:
        """An entry was logged. Items that were live go on as its own, so that the reader keeps their place."""
        self.live = [item for item in self.live if item not in items]
        last = self._links.get((END, True), END)
        if last >= seq or seq != self._appended + 1:  # The links are not those of the log just before this entry.
            self._links.clear()
        self._appended = seq
        if items:
            self._loaded[seq] = self._keyed(seq, items)
            if self._links:
                self._links |= {(last, False): seq, (seq, True): last}
                self._end_at(seq)
            if is_read(items):
                self._join_run(seq)

    def _end_at(self, seq: int) -> None:
        self._links |= {(seq, False): 0, (END, True): seq}

    def _join_run(self, seq: int) -> None:
        """Move a new read, and the reasoning before it, into the run or the read above, if there is one."""
        joining, first = self._loaded[seq], seq
        while (first := self._link(first, older=True)) and is_reasoning(self._loaded[first]):
            joining = self._loaded[first] + joining
        if not first:
            return
        items = self._loaded[first]
        if is_read(items):
            items = self._new_run(first, items + joining)
        elif not isinstance(run := items[0], Reads):
            return
        elif run.last_seq < seq:  # Else the run was read from the log only now, with the new read in it.
            items += self._keyed(first, joining, len(items))
            run.add(joining)
        self._loaded = {at: kept for at, kept in self._loaded.items() if at < first} | {first: items}
        if seq == self.log.last_seq:
            self._end_at(first)
        else:
            self._links.clear()

    def rewind(self, to: int) -> None:
        self._links.clear()
        self._loaded = {seq: items for seq, items in self._loaded.items() if _last_seq(seq, items) < to}
        if runs := [seq for seq, items in self._loaded.items() if isinstance(items[0], Reads)]:
            del self._loaded[max(runs)]  # Rewinding a rewind brings back entries, which may belong to this run.

    def open_all(self, open: bool) -> None:
        self.all_open = open
        for items in self.live, *self._loaded.values():
            for item in items:
                item.set_open(open)

    def trim(self, needed: Iterable[Item], limit: int = MAX_LOADED) -> None:
        """Forget what can be read again. What the reader folded or expanded stays so."""
        if len(self._loaded) > limit:
            kept = {item.key[0] for item in needed}
            self._links.clear()
            self._loaded = {
                seq: items
                for seq, items in self._loaded.items()
                if seq in kept or any(item.foldable and item.open != self.all_open for item in items)
            }

    def _beyond(self, seq: int, older: bool) -> Iterator[Logged[Entry]]:
        return self.log.backwards(before=seq) if older else self.log.forwards(after=seq)

    def _entries(self, seq: int, older: bool) -> Iterator[tuple[int, list[Item]]]:
        """The entries beyond `seq` that have items, before any are joined into runs."""
        for logged in self._beyond(seq, older):
            if items := self._loaded.get(logged.seq) or self._keyed(logged.seq, items_of(self.details, logged)):
                yield logged.seq, items

    def _shown(self, seq: int, older: bool) -> Iterator[tuple[int, list[Item]]]:
        """The entries and runs beyond `seq`, nearest first."""
        entries = self._entries(seq, older)
        while entry := next(entries, None):
            if is_read(entry[1]):
                entry = self._run_around(*entry)
            yield entry
            if isinstance(entry[1][0], Reads):
                entries = self._entries(entry[0] if older else _last_seq(*entry), older)

    def _run_around(self, seq: int, read: list[Item]) -> tuple[int, list[Item]]:
        """The run that a read is in, or else the read itself."""
        for first, items in self._loaded.items():
            if first < seq <= _last_seq(first, items):
                return first, items
        sides = []
        for older in True, False:
            side = list(takewhile(lambda entry: is_read(entry[1]) or is_reasoning(entry[1]), self._entries(seq, older)))
            while side and not is_read(side[-1][1]):
                side.pop()
            sides.append(side)
        entries = [*reversed(sides[0]), (seq, read), *sides[1]]
        if len(entries) == 1:
            return seq, read
        return entries[0][0], self._new_run(entries[0][0], [item for _, items in entries for item in items])

    def _new_run(self, seq: int, members: list[Item]) -> list[Item]:
        run = Reads()
        run.add(members)
        run.set_open(any(item.open for item in members))  # What the reader has expanded stays in sight.
        return self._keyed(seq, [run, *members])

    def _keyed(self, seq: int, items: list[Item], start: int = 0) -> list[Item]:
        for part, item in enumerate(items, start):
            item.key = seq, part
            item.set_open(item.open or self.all_open)
        return items

    def _entry(self, seq: int) -> list[Item]:
        """An entry's items, without those that a folded run hides."""
        if seq not in self._loaded:
            logged: Logged[Entry] = next(self.log.forwards(after=seq - 1, rewound=True))
            items = self._keyed(seq, items_of(self.details, logged))
            self._loaded[seq] = self._run_around(seq, items)[1] if is_read(items) else items
        return _unfolded(self._loaded[seq])

    def _link(self, seq: int, *, older: bool) -> int:
        if (seq, older) not in self._links:
            self._links[seq, older] = 0
            start = seq if older or not seq else _last_seq(seq, self._entry(seq))
            if nearest := next(self._shown(start, older), None):
                found, self._loaded[found] = nearest
                self._links[seq, older] = found
                if seq in self._loaded:  # The way back is known too.
                    self._links[found, not older] = seq
        return self._links[seq, older]
