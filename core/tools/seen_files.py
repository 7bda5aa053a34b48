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

    def _latest(self, path: Path) -> _Version:
        versions = self._versions.get(path.as_uri())
        return versions[-1] if versions else _Version(0, "", ())

    def digest(self, path: Path) -> str:
        """Of the file as the agent last read or wrote it. Empty if it has done neither. Any thread may ask."""
        return self._latest(path).digest

    def knows_whole(self, path: Path, reply_seq: int) -> bool:
        """Whether the agent knew all of that version when it wrote this reply."""
        latest = self._latest(path)
        return latest.spans == (WHOLE,) and (latest.is_own or latest.seq <= reply_seq)

    def note(self, path: Path, digest: str, seq: int, span: Span | None = WHOLE, *, is_own: bool = False) -> None:
        """The agent has learned of this version, and been shown `span` of it."""
        latest = self._latest(path)
        spans = _merged((latest.spans if digest == latest.digest else ()) + ((span,) if span else ()))
        if (digest, spans) != (latest.digest, latest.spans):
            versions = self._versions.setdefault(path.as_uri(), [])
            versions.append(_Version(seq, digest, spans, is_own))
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
            self._store.set_fact(log_id, _FACT + file, versions)

    def _before(self, seq: int) -> _Versions:
        return {file: [each for each in versions if each.seq < seq] for file, versions in self._versions.items()}
