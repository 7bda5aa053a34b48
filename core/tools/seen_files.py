"""Which version of each file an agent knows. It is kept in the store, so it outlasts a restart."""

from collections.abc import Iterable
from itertools import zip_longest
from pathlib import Path
from typing import NamedTuple

from sluice.core.entries import FileChange
from sluice.core.files import uri_of
from sluice.core.store.log import END
from sluice.core.store.store import Store

# Then come the file's address and a number. With a fact for each version, noting one always costs the same.
_FACT = "seen "
Position = tuple[int, int]  # A line and a column, each from 1.
Span = tuple[Position, Position]
END_OF_FILE: Position = END, 1
WHOLE: Span = (1, 1), END_OF_FILE


class _Version(NamedTuple):
    seq: int  # The entry after which the agent learned of it.
    digest: str
    spans: tuple[Span, ...] = (WHOLE,)  # The parts that it has been shown.
    is_own: bool = False  # It wrote this version.
    since: int = 0  # All that showed it those parts comes after this entry.


def _merged(spans: tuple[Span, ...]) -> tuple[Span, ...]:
    merged: list[Span] = []
    for start, end in sorted(spans):
        if merged and start <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(end, merged[-1][1])
        else:
            merged.append((start, end))
    return tuple(merged)


class SeenFiles:
    def __init__(self, store: Store, log_id: str) -> None:
        self._store = store
        self._log_id = log_id
        self._versions: dict[str, list[_Version]] = {}  # For each file, oldest first.
        for name, version in sorted(store.facts(log_id, _FACT, _Version).items()):
            self._versions.setdefault(name.partition(" ")[0], []).append(version)
        self.cleared_through = 0  # Compaction has taken what it read and wrote up to this entry out of its view.

    def _latest(self, path: Path) -> _Version:
        versions = self._versions.get(uri_of(path))
        return versions[-1] if versions else _Version(0, "", ())

    def digest(self, path: Path) -> str:
        """Of the file as the agent last read or wrote it. Empty if it has done neither. Any thread may ask."""
        return self._latest(path).digest

    def has_been_shown(self, path: Path) -> bool:
        """Any of it, in any version. To add to a file's end shows nothing of it."""
        return any(version.spans for version in self._versions.get(uri_of(path), ()))

    def _whole(self, path: Path, reply_seq: int) -> _Version | None:
        digest = self.digest(path)
        for version in reversed(self._versions.get(uri_of(path), ())):
            if version.digest != digest:
                break
            if version.spans == (WHOLE,) and (version.is_own or version.seq <= reply_seq):
                return version if version.since >= self.cleared_through else None
        return None

    def knows_whole(self, path: Path, reply_seq: int) -> bool:
        """Whether the agent had all of that version in view when it wrote this reply."""
        return self._whole(path, reply_seq) is not None

    def note(self, path: Path, digest: str, seq: int, span: Span | None = WHOLE) -> None:
        """The agent has learned of this version, and been shown `span` of it."""
        latest, spans = self._latest(path), (span,) if span else ()
        if digest != latest.digest or span == WHOLE or latest.since < self.cleared_through:
            self._add(path, _Version(seq, digest, spans, since=seq))
        elif (merged := _merged(latest.spans + spans)) != latest.spans:
            self._add(path, _Version(seq, digest, merged, since=latest.since if latest.spans else seq))

    def note_change(self, path: Path, digest: str, seq: int, reply_seq: int, *, is_whole: bool = False) -> None:
        """That reply made this version. Unless it spelled out the whole, the agent knows no more than it did."""
        known = self._whole(path, reply_seq)
        since = known.since if known and not is_whole else reply_seq - 1
        self._add(path, _Version(seq, digest, (WHOLE,) if known or is_whole else (), True, since))

    def follow(self, workspace: Path, changes: Iterable[FileChange], seq: int) -> None:
        """The agent's own command, such as a formatter, made these. It may edit them, but not overwrite them unread."""
        for change in changes:
            path = workspace / change.path
            if (
                change.before
                and change.after
                and change.after.digest
                and change.before.digest == self.digest(path) != ""
            ):
                self.note(path, change.after.digest, seq, None)

    def _add(self, path: Path, version: _Version) -> None:
        versions = self._versions.setdefault(file := uri_of(path), [])
        self._save(self._log_id, file, len(versions), version)
        versions.append(version)

    def forget_from(self, seq: int) -> None:
        """What was learned in turns that are taken back is no longer known."""
        for file, versions in self._versions.items():
            self._versions[file] = kept = [each for each in versions if each.seq < seq]
            for number, (was, now) in enumerate(zip_longest(versions, kept)):
                if now is not was:
                    self._save(self._log_id, file, number, now)
        self._store.writer.hurry()  # If a kill lost these, the model could overwrite a file that it has not read.

    def copy_to(self, log_id: str, before: int = END) -> None:
        for file, versions in self._versions.items():
            for number, version in enumerate(each for each in versions if each.seq < before):
                self._save(log_id, file, number, version)

    def _save(self, log_id: str, file: str, number: int, version: _Version | None) -> None:
        self._store.set_fact(log_id, f"{_FACT}{file} {number:09}", version, lazily=True)
