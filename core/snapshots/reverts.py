"""How the reverts of a review count when only the later part of a conversation is taken back."""

from collections.abc import Collection, Sequence
from itertools import groupby
from typing import NamedTuple

from sluice.core.entries import FileChange, FilesChanged, Logged
from sluice.core.snapshots.copies import Copies
from sluice.core.snapshots.diffs import file_diff
from sluice.core.snapshots.plan import by_path, merge_versions
from sluice.core.snapshots.renames import with_renames


class Steps(NamedTuple):
    """The changes to take back, in order, and the old names of the renamed files that keep a revert."""

    changes: list[FileChange]
    renamed: set[str]


def steps_of(items: Sequence[Logged[FilesChanged]], earlier: Collection[str], copies: Copies | None = None) -> Steps:
    """A revert is one more step of a file, which is exact where a merge is not.

    But in a file that had changed `earlier`, it may have taken back that, and so counts as the user's own edit.
    With `copies`, such a file is followed through renames, and gets its old name back with the revert in it.
    """
    steps, redone = Steps([], set()), {item.entry.redoes for item in items}
    for is_revert, run in groupby(items, lambda item: item.entry.cause == "revert"):
        old_names = _old_names(copies, steps.changes, earlier) if is_revert and copies else {}
        for item in run:
            stands = not item.entry.redoes and item.seq not in redone
            for change in item.entry.changes:
                if copies and (old := old_names.get(change.path)):
                    if stands:
                        _keep_under_old_name(copies, steps, old, change, item.entry)
                elif not (is_revert and change.path in earlier):
                    steps.changes.append(change)
    return steps


def _old_names(copies: Copies, changes: list[FileChange], earlier: Collection[str]) -> dict[str, str]:
    """By their new names, the files that had changed `earlier` and that the changes rename."""
    ends = {path: (own[0].before, own[-1].after) for path, own in by_path(changes).items()}
    if not any(path in earlier and not after for path, (_, after) in ends.items()):
        return {}
    diffs = [file_diff(copies, path, *pair) for path, pair in ends.items() if not all(pair)]
    return {diff.path: diff.old_path for diff in with_renames(copies, diffs) if diff.old_path in earlier}


def _keep_under_old_name(copies: Copies, steps: Steps, old: str, revert: FileChange, entry: FilesChanged) -> None:
    """Adds a first step, so that the file goes back to a version with the revert. Adds none if the two overlap."""
    # The revert of a whole file has already given it its old name.
    reverted = revert.after or next((each.after for each in entry.changes if each.path == old), None)
    first = next(each.before for each in steps.changes if each.path == old)
    if kept := merge_versions(copies, revert.before, reverted, first):
        steps.changes.insert(0, FileChange.of(old, kept, first))
        steps.changes.append(revert)
        steps.renamed.add(old)
