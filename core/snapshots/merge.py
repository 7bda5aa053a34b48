"""Three-way merging of a file's lines."""

import contextlib
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from sluice.core.decoding import encoding_of
from sluice.core.diff import changes


class _Edit(NamedTuple):
    """A range of the original's lines, and what one side has in its place."""

    start: int
    end: int
    new: tuple[str, ...]


def is_binary(data: bytes) -> bool:
    return b"\0" in data


def lines(data: bytes) -> list[str]:
    """With their endings. Latin-1 gives each byte a character, so that `joined` gives the same bytes back."""
    return [line.decode("latin-1") for line in data.splitlines(keepends=True)]


def joined(text_lines: list[str]) -> bytes:
    return "".join(text_lines).encode("latin-1")


def merge(base: bytes, ours: bytes, theirs: bytes) -> bytes | None:
    """`base` with the changes of both sides. None if they overlap."""
    codec, *others = {encoding_of(data)[1] for data in (base, ours, theirs)}
    if codec != "utf-8" and not others:
        with contextlib.suppress(UnicodeError):
            as_utf8 = merge(*(data.decode(codec).encode() for data in (base, ours, theirs)))
            return as_utf8 and as_utf8.decode().encode(codec)
    if any(map(is_binary, (base, ours, theirs))):
        return None
    original, edits = lines(base), list[_Edit]()
    for our, their in _passages(original, _edits(base, ours), _edits(base, theirs)):
        # Among repeated lines, one change can be aligned in several ways, and must not be made twice.
        if our and their and _is_same_change(original, our, their):
            edits += our
        elif _touched(original, our - their).isdisjoint(_touched(original, their - our)):
            edits += our | their
        else:
            return None
    at, inserted_at = 0, -1
    for start, end, _ in sorted(edits):
        # An insertion at the edge of the other side's change may belong to it, or on either side of it.
        if start < at or start == inserted_at or (start == end == at and at > 0):
            return None
        at, inserted_at = end, start if start == end else -1
    merged = _edited(original, set(edits), 0, len(original))
    return joined(merged) if all(line.endswith(("\n", "\r")) for line in merged[:-1]) else None


def _edits(base: bytes, side: bytes) -> set[_Edit]:
    new = lines(side)
    return {_Edit(start, end, tuple(new[first:last])) for start, end, first, last in changes(lines(base), new)}


def _passages(original: list[str], ours: set[_Edit], theirs: set[_Edit]) -> Iterator[tuple[set[_Edit], set[_Edit]]]:
    """Both sides' edits, parted where an unchanged line that the original has only once fixes the alignment."""
    times, passage, at = Counter(original), set[_Edit](), 0
    for edit in sorted(ours | theirs):
        if any(times[line] == 1 for line in original[at : edit.start]):
            yield passage & ours, passage & theirs
            passage = set()
        passage.add(edit)
        at = max(at, edit.end)
    yield passage & ours, passage & theirs


def _is_same_change(original: list[str], our: set[_Edit], their: set[_Edit]) -> bool:
    start, end = min(our | their).start, max(edit.end for edit in our | their)
    return _edited(original, our, start, end) == _edited(original, their, start, end)


def _touched(original: list[str], edits: set[_Edit]) -> set[str]:
    return {line for start, end, new in edits for line in (*original[start:end], *new)}


def _edited(original: list[str], edits: set[_Edit], at: int, until: int) -> list[str]:
    result: list[str] = []
    for start, end, new in sorted(edits):
        result += [*original[at:start], *new]
        at = end
    return result + original[at:until]
