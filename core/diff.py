"""What differs between two texts, in time that follows the change and not their length."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from difflib import SequenceMatcher
from itertools import count, takewhile
from operator import eq
from typing import AnyStr, NamedTuple

from sluice.providers import lazy

# Aligning can take quadratic time. So a stretch that is not short is split first, and a piece that is too long
# to be aligned counts as one change.
SHORT_LINES, ALIGNED_LINES = 100, 3000
CONTEXT_LINES = 3
_LINE = lazy.regex(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")


class Stretch(NamedTuple):
    """The lines old[start:end], and the lines new[new_start:new_end] that stand in their place."""

    start: int
    end: int
    new_start: int
    new_end: int


def count_lines(text: str) -> int:
    """The last one counts even without its newline."""
    return text.removesuffix("\n").count("\n") + 1


def lines_of(text: str) -> list[str]:
    return _LINE.findall(text)


def shared(a: AnyStr, b: AnyStr) -> tuple[int, int]:
    """How many characters the two have in common at the start, and then at the end."""
    most = min(len(a), len(b))
    head = _agreement(lambda i, j: a[i:j] == b[i:j], most)
    return head, _agreement(lambda i, j: a[len(a) - j : len(a) - i] == b[len(b) - j : len(b) - i], most - head)


def _agreement(agree: Callable[[int, int], bool], most: int) -> int:
    """Compares by blocks, which keeps a small edit of a large file quick, and then halves the one that differs."""
    at, step = 0, 2**16
    while step:
        if at + step <= most and agree(at, at + step):
            at += step
        else:
            step //= 2
    return at


def window(a: str, b: str) -> tuple[int, int]:
    """Like `shared`, but in whole lines, and leaving CONTEXT_LINES around what differs."""
    head, tail = shared(a, b)
    end = len(a) - tail
    head = a.rfind("\n", 0, head) + 1
    for _ in range(CONTEXT_LINES):
        head = a.rfind("\n", 0, max(head - 1, 0)) + 1
    for _ in range(CONTEXT_LINES + 1):
        end = a.find("\n", end) + 1 or len(a)
    return head, len(a) - end


def _equal_lines(a: Iterable[str], b: Iterable[str]) -> int:
    """How many there are before the first that differs."""
    return sum(takewhile(bool, map(eq, a, b)))


def _trimmed(stretch: Stretch, a: list[str], b: list[str]) -> Stretch:
    """Without the lines that are the same at either end."""
    start, end, new_start, new_end = stretch
    head = _equal_lines(a[start:end], b[new_start:new_end])
    start, new_start = start + head, new_start + head
    tail = _equal_lines(reversed(a[start:end]), reversed(b[new_start:new_end]))
    return Stretch(start, end - tail, new_start, new_end - tail)


def changes(a: list[str], b: list[str]) -> Iterator[Stretch]:
    """Each stretch of `a` that is different in `b`, in order."""
    return _changes_in(Stretch(0, len(a), 0, len(b)), a, b, may_split=True)


def _changes_in(stretch: Stretch, a: list[str], b: list[str], *, may_split: bool) -> Iterator[Stretch]:
    start, end, new_start, new_end = stretch = _trimmed(stretch, a, b)
    old, new = a[start:end], b[new_start:new_end]
    size = max(len(old), len(new))
    if may_split and size > SHORT_LINES:
        for gap in _gaps(old, new, start, new_start):
            gap_old, gap_new = a[gap.start : gap.end], b[gap.new_start : gap.new_end]
            if set(gap_old).isdisjoint(gap_new):
                yield gap
            else:  # Splitting again is bounded only while the pieces shrink.
                yield from _changes_in(gap, a, b, may_split=max(len(gap_old), len(gap_new)) < size * 3 // 4)
    elif size <= ALIGNED_LINES:
        for tag, first, last, new_first, new_last in SequenceMatcher(None, old, new).get_opcodes():
            if tag != "equal":
                yield Stretch(start + first, start + last, new_start + new_first, new_start + new_last)
    else:
        yield stretch


def _unique(lines: list[str], first: int) -> dict[str, int]:
    """The place of each line that comes only once, in order."""
    places = dict(zip(lines, count(first)))
    if len(places) < len(lines):
        return {line: places[line] for line, times in Counter(lines).items() if times == 1}
    return places


def _gaps(old: list[str], new: list[str], start: int, new_start: int) -> Iterator[Stretch]:
    """A patience diff: what lies between the lines that each side has just once, and in the same order."""
    in_new = _unique(new, new_start)
    pairs = [(at, in_new[line]) for line, at in _unique(old, start).items() if line in in_new]
    for at, new_at in *_longest_rising(pairs), (start + len(old), new_start + len(new)):
        if at > start or new_at > new_start:
            yield Stretch(start, at, new_start, new_at)
        start, new_start = at + 1, new_at + 1


def _longest_rising(pairs: list[tuple[int, int]]) -> list[tuple[int, int]]:
    """The most pairs whose second numbers rise."""
    seconds = [second for _, second in pairs]
    if seconds == sorted(seconds):
        return pairs
    ends: list[int] = []  # For each length, the least number in which a rising run of that length can end.
    lengths = []
    for second in seconds:
        lengths.append(length := bisect_left(ends, second))
        ends[length : length + 1] = [second]
    kept: list[tuple[int, int]] = []
    for pair, length in zip(reversed(pairs), reversed(lengths), strict=True):
        if length == len(ends) - len(kept) - 1:
            kept.append(pair)
    return kept[::-1]


def unified_diff(name: str, before: str, after: str) -> str:
    head, tail = window(before, after)
    a, b = lines_of(before[head : len(before) - tail]), lines_of(after[head : len(after) - tail])
    skipped = before.count("\n", 0, head)
    hunks = "".join(hunk_text(hunk, a, b, skipped) for hunk in group_hunks(a, b))
    return f"--- {name}\n+++ {name}\n{hunks}" if hunks else ""


def group_hunks(a: list[str], b: list[str]) -> list[list[Stretch]]:
    """The changes, with those together whose context would touch."""
    hunks: list[list[Stretch]] = []
    for change in changes(a, b):
        if hunks and change.start - hunks[-1][-1].end <= 2 * CONTEXT_LINES:
            hunks[-1].append(change)
        else:
            hunks.append([change])
    return hunks


def hunk_text(stretches: list[Stretch], a: list[str], b: list[str], skipped: int = 0) -> str:
    """`skipped` is the number of lines that the file has before `a` and `b`."""
    first, last = stretches[0], stretches[-1]
    lead, trail = min(CONTEXT_LINES, first.start), min(CONTEXT_LINES, len(a) - last.end)
    old = _span(skipped + first.start - lead, skipped + last.end + trail)
    new = _span(skipped + first.new_start - lead, skipped + last.new_end + trail)
    lines = [f"@@ -{old} +{new} @@\n"]
    at = first.start - lead
    for start, end, new_start, new_end in stretches:
        lines += _marked(" ", a[at:start]) + _marked("-", a[start:end]) + _marked("+", b[new_start:new_end])
        at = end
    return "".join(lines + _marked(" ", a[at : at + trail]))


def _span(start: int, end: int) -> str:
    """Lines count from 1, and an empty span is named by the line before it."""
    return f"{start + 1},{end - start}" if end > start else f"{start},0"


def _marked(mark: str, lines: list[str]) -> list[str]:
    return [mark + line + ("" if line.endswith("\n") else "\n\\ No newline at end of file\n") for line in lines]
