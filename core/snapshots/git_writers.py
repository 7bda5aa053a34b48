"""Telling the user's changes to git's state from the conversation's."""

from collections.abc import Collection, Sequence

from sluice.core.entries import FileChange
from sluice.core.snapshots.git_state import INDEX
from sluice.core.snapshots.tree import is_git_state


class GitWriters:
    """The calls, by id, that could have written to `.git` since the last record.

    The sandbox cannot. So while there are none, a change to git's state is the user's.
    """

    def __init__(self) -> None:
        self._writers: set[str] = set()
        self._beside_user: set[str] = set()  # The calls that were running when the user's git may have changed files.

    def add(self, call_id: str) -> None:
        self._writers.add(call_id)

    def discard(self, call_id: str) -> None:
        self._writers.discard(call_id)

    def split(
        self, changes: Sequence[FileChange], named: Collection[str], running: set[str]
    ) -> tuple[list[FileChange], bool]:
        """The changes without the user's to git, and whether the rest may be the user's too.

        Calls have `named` some files. The `running` ones go on after this record, or their jobs do.
        """
        users = {each.path for each in changes if is_git_state(each.path) and each.path not in named}
        users = set() if self._writers else users
        rest = [each for each in changes if each.path not in users]
        # A commit, a checkout or a stash comes with changes to files. The index is written even by `git status`.
        if is_mixed := bool(rest and users - {INDEX}):
            self._beside_user |= running
        # If such a call's files are left as they are, its stash or commit has to stay too.
        if self._writers & self._beside_user:
            is_mixed = any(is_git_state(each.path) and each.path != INDEX for each in rest)
        self._writers &= running
        self._beside_user &= running
        return rest, is_mixed
