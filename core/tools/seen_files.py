"""Which version of each file an agent knows. It is kept in the store, so it outlasts a restart."""

from pathlib import Path
from typing import NamedTuple

from sluice.core.store.log import END
from sluice.core.store.store import Store

_FACT = "seen "  # And the file's address. With a fact for each file, noting one costs the same however many there are.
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


_Versions = dict[str, list[_Version]]  # For each file, oldest first.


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
        self._versions = store.facts(log_id, _FACT, list[_Version])
        self.cleared_through = 0  # Compaction has taken what it read and wrote up to this entry out of its view.

    def _latest(self, path: Path) -> _Version:
        versions = self._versions.get(path.as_uri())
        return versions[-1] if versions else _Version(0, "", ())

    def digest(self, path: Path) -> str:
        """Of the file as the agent last read or wrote it. Empty if it has done neither. Any thread may ask."""
        return self._latest(path).digest

    def _whole(self, path: Path, reply_seq: int) -> _Version | None:
        digest = self.digest(path)
        for version in reversed(self._versions.get(path.as_uri(), ())):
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

    def _add(self, path: Path, version: _Version) -> None:
        versions = self._versions.setdefault(path.as_uri(), [])
        versions.append(version)
        self._save(self._log_id, {path.as_uri(): versions})

    def forget_from(self, seq: int) -> None:
        """What was learned in turns that are taken back is no longer known."""
        changed = {file: versions for file, versions in self._before(seq).items() if versions != self._versions[file]}
        self._versions |= changed
        self._save(self._log_id, changed)

    def copy_to(self, log_id: str, before: int = END) -> None:
        self._save(log_id, self._before(before))

    def _save(self, log_id: str, changed: _Versions) -> None:
        for file, versions in changed.items():
            self._store.set_fact(log_id, _FACT + file, versions, lazily=True)

    def _before(self, seq: int) -> _Versions:
        return {file: [each for each in versions if each.seq < seq] for file, versions in self._versions.items()}
