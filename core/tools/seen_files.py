"""Which version of each file an agent knows. It is kept in the store, so it outlasts a restart."""

from pathlib import Path

from sluice.core.store.log import END
from sluice.core.store.store import Store

_FACT = "files seen"
# For each file, the digests that it has had, each with the entry after which the agent learned of it.
_Versions = dict[str, list[tuple[int, str]]]


class SeenFiles:
    def __init__(self, store: Store, log_id: str) -> None:
        self._store = store
        self._log_id = log_id
        self._versions = store.fact(log_id, _FACT, _Versions) or {}

    def digest(self, path: Path) -> str:
        """Of the file as the agent last read or wrote it. Empty if it has done neither. Any thread may ask."""
        versions = self._versions.get(path.as_uri())
        return versions[-1][1] if versions else ""

    def note(self, path: Path, digest: str, seq: int) -> None:
        if digest != self.digest(path):
            self._versions.setdefault(path.as_uri(), []).append((seq, digest))
            self._store.set_fact(self._log_id, _FACT, self._versions)

    def forget_from(self, seq: int) -> None:
        """What was learned in turns that are taken back is no longer known."""
        self._versions = self._before(seq)
        self._store.set_fact(self._log_id, _FACT, self._versions)

    def copy_to(self, log_id: str, before: int = END) -> None:
        self._store.set_fact(log_id, _FACT, self._before(before))

    def _before(self, seq: int) -> _Versions:
        return {file: [each for each in versions if each[0] < seq] for file, versions in self._versions.items()}
