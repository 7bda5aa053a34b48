"""Three-way merging of a file's lines."""

from sluice.core.diff import Stretch, changes


def is_binary(data: bytes) -> bool:
    return b"\0" in data


def lines(data: bytes) -> list[str]:
    """With their endings. Latin-1 gives each byte a character, so that `joined` gives the same bytes back."""
    return [line.decode("latin-1") for line in data.splitlines(keepends=True)]


def joined(text_lines: list[str]) -> bytes:
    return "".join(text_lines).encode("latin-1")


def merge(base: bytes, ours: bytes, theirs: bytes) -> bytes | None:
    """`base` with the changes of both sides. None if they overlap."""
    if any(map(is_binary, (base, ours, theirs))):
        return None
    original = lines(base)
    edits = sorted({edit for side in (ours, theirs) for edit in _edits(original, lines(side))})
    merged: list[str] = []
    at, inserted_at = 0, -1
    for start, end, new in edits:
        # An insertion at the edge of the other side's change may belong to it, or on either side of it.
        if start < at or start == inserted_at or (start == end == at and at > 0):
            return None
        merged += [*original[at:start], *new]
        at, inserted_at = end, start if start == end else -1
    merged += original[at:]
    return joined(merged) if all(line.endswith(("\n", "\r")) for line in merged[:-1]) else None


def _edits(original: list[str], side: list[str]) -> list[tuple[int, int, tuple[str, ...]]]:
    """Each range of the original's lines that is replaced, with what replaces it."""
    found: list[Stretch] = list(changes(original, side))
    return [(each.start, each.end, tuple(side[each.new_start : each.new_end])) for each in found]
