"""What differs between two texts, in time that follows the change and not their length."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from difflib import SequenceMatcher
from itertools import takewhile
from operator import eq
from typing import AnyStr, NamedTuple

ALIGNED_LINES = 3000  # Aligning can take quadratic time, so a longer stretch is split first, or counts as one.
CONTEXT_LINES = 3
_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")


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
    """Compares by blocks, which keeps a small edit of a large file quick."""
    at = 0
    for step in 2**16, 2**8, 1:
        while at + step <= most and agree(at, at + step):
            at += step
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
    pending = [Stretch(0, len(a), 0, len(b))]
    while pending:
        start, end, new_start, new_end = stretch = _trimmed(pending.pop(), a, b)
        old, new = a[start:end], b[new_start:new_end]
        if max(len(old), len(new)) <= ALIGNED_LINES:
            for tag, first, last, new_first, new_last in SequenceMatcher(None, old, new).get_opcodes():
                if tag != "equal":
                    yield Stretch(start + first, start + last, new_start + new_first, new_start + new_last)
        elif anchor := _anchor(old, new):
            middle, new_middle = start + anchor[0], new_start + anchor[1]
            pending += Stretch(middle, end, new_middle, new_end), Stretch(start, middle, new_start, new_middle)
        else:
            yield stretch


def _anchor(old: list[str], new: list[str]) -> tuple[int, int] | None:
    """Where a line from the middle of `old`, which each has just once, is in both."""
    in_old, in_new = Counter(old), Counter(new)
    for at in range(len(old) // 2 + 1, len(old) * 3 // 4):
        if in_old[old[at]] == in_new[old[at]] == 1:
            return at, new.index(old[at])
    return None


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
