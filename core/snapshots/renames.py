"""Telling that a removed file and an added one are the same file under a new name."""

from collections.abc import Iterator

from sluice.core.snapshots.copies import Copies
from sluice.core.snapshots.diffs import FileDiff, file_diff

MIN_LIKENESS = 0.5  # The share of its lines that a renamed file keeps.
MAX_COMPARISONS = 2500  # Past that, only files that were renamed and not changed are found.


def with_renames(copies: Copies, diffs: list[FileDiff]) -> list[FileDiff]:
    """With one diff, under the new name, for each such pair."""
    plain = [diff for diff in diffs if not diff.has_other_edits and (diff.hunks or diff.note == "binary")]
    removed, added = ({diff.path: diff for diff in plain if diff.status == each} for each in ("removed", "added"))
    result = {diff.path: diff for diff in diffs}
    for find in _equal, _alike:
        for old, new in list(find(list(removed.values()), list(added.values()))):
            if old in removed and new in added:
                renamed = file_diff(copies, new, removed.pop(old).before, added.pop(new).after)
                result[new] = renamed._replace(old_path=old)
                del result[old]
    return list(result.values())


def _equal(removed: list[FileDiff], added: list[FileDiff]) -> Iterator[tuple[str, str]]:
    """Only where no other file has the same content, as then nothing tells which went where."""
    sources: dict[object, list[str]] = {}
    for diff in removed:
        sources.setdefault(diff.before, []).append(diff.path)
    return ((paths[0], diff.path) for diff in added if len(paths := sources.get(diff.after, [])) == 1)


def _alike(removed: list[FileDiff], added: list[FileDiff]) -> Iterator[tuple[str, str]]:
    """The most alike first."""
    if not 0 < len(removed) * len(added) <= MAX_COMPARISONS:
        return
    olds, news = ({diff.path: _lines(diff) for diff in diffs if not diff.note} for diffs in (removed, added))
    pairs = [
        (len(olds[old] & news[new]) / max(len(olds[old]), len(news[new]), 1), old, new) for old in olds for new in news
    ]
    yield from ((old, new) for likeness, old, new in sorted(pairs, reverse=True) if likeness >= MIN_LIKENESS)


def _lines(diff: FileDiff) -> set[str]:
    """Those of a file that is all one hunk."""
    return {line[1:].strip() for line in diff.hunks[0].text.split("\n")[1:] if line[:1] != "\\"} - {""}
