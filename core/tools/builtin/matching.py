"""Finding the places that an edit means, or saying how it missed."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterator
from difflib import get_close_matches
from functools import partial
from itertools import islice
from typing import NamedTuple

from sluice.core.diff import count_lines, shared
from sluice.core.errors import ToolError
from sluice.core.text import whole_words
from sluice.core.tools.builtin.restyle import loose_matches, restyled
from sluice.providers import lazy

MAX_REPLACEMENTS = 10_000
PLACES_SHOWN = 4
LINES_SHOWN = 20
LINE_CHARS = 200
CANDIDATES = 50
DOUBLED_CHARS = 8  # Fewer, such as brackets, are often repeated on purpose.
_ESCAPES = {"n": "\n", "t": "\t", '"': '"', "'": "'", "\\": "\\"}
_NUMBER = lazy.regex(r"^ *\d+[\t→]", re.MULTILINE)  # Before each line of read_file's.
_BARE_NUMBER = lazy.regex(r"^( *\d+)$", re.MULTILINE)  # An empty line that has lost its tab.
_CLOSING = lazy.regex(r"[)\]}]")
_ESCAPE = lazy.regex(r"\\(.)")
_BARE_QUOTE = lazy.regex(r'(?<!\\)"')
_Reading = Callable[[str, str], tuple[str, str]]


def _in_both(change: Callable[[str], str]) -> _Reading:
    return lambda old, new: (change(old), change(new))


def _unnumbered(text: str) -> str | None:
    """None unless every line has a number."""
    bare, found = _NUMBER.subn("", _BARE_NUMBER.sub("\\1\t", text))
    return bare if found == count_lines(text) and _NUMBER.search(text) else None


def _without_numbers(old: str, new: str) -> tuple[str, str]:
    if (wanted := _unnumbered(old)) is None:
        return old, new
    meant = _unnumbered(new) or _NUMBER.sub("", new)
    lost_a_column = _NUMBER.match(wanted) and not _NUMBER.match(meant)  # The file's rows start with numbers too.
    return wanted, new if lost_a_column else meant


def _unescaped(old: str, new: str) -> tuple[str, str]:
    """A real line break or a bare quote shows that `new` was not escaped along with `old`."""
    undo = partial(_ESCAPE.sub, lambda escape: _ESCAPES.get(escape[1], escape[0]))
    if '\\"' in old and _BARE_QUOTE.search(new) and not (_BARE_QUOTE.search(old) and '\\"' in new):
        may_be_escaped = '\\"' in new or ("\\n" in new and undo(old).count("\n") > old.count("\n"))
        return (old if may_be_escaped else undo(old)), new  # In doubt, `old` is not found.
    if "\n" in new and "\n" not in old:
        return undo(old), new.replace('\\"', '"') if '\\"' in old else new
    return undo(old), undo(new)


def _respelled(written: str, meant: str, old: str, new: str) -> tuple[str, str]:
    """Those that the edit adds, or puts before a name, stay as they are written: `...` may be code."""
    may_be_code = new.count(written) > old.count(written) or re.search(r"[(\[{, ]\.\.\.\w", new)
    head, tail = shared(old, new) if may_be_code else (len(new), 0)
    start, added, end = new[:head], new[head : len(new) - tail], new[len(new) - tail :]
    return old.replace(written, meant), start.replace(written, meant) + added + end.replace(written, meant)


# What may have come between the file and `old`. Each is undone in `old` and `new`.
_READINGS: tuple[_Reading, ...] = (
    _in_both(str),
    _without_numbers,
    _unescaped,
    _in_both(partial(unicodedata.normalize, "NFC")),
    _in_both(partial(unicodedata.normalize, "NFD")),
    partial(_respelled, "...", "…"),
    partial(_respelled, "…", "..."),
)


class NotFound(ToolError):
    pass


class Replacement(NamedTuple):
    start: int
    end: int
    new: str


def replacements(text: str, old: str, new: str, *, every: bool = False) -> list[Replacement]:
    """In order. An exact match wins. Unless `every` one is wanted, there must be just one."""
    tried = set()
    for reading in _READINGS:
        wanted, meant = reading(old, new)
        if wanted in tried or not wanted:
            continue
        tried.add(wanted)
        is_exact = wanted in text
        found = _exact_matches(text, wanted, overlapping=not every) if is_exact else loose_matches(text, wanted)
        if reading is _without_numbers:  # They stand before lines. `3<tab>x` must not match in the row `2<tab>x`.
            found = (span for span in found if not text[text.rfind("\n", 0, span[0]) + 1 : span[0]].strip())
        spans = list(islice(found, MAX_REPLACEMENTS + 1))
        if len(spans) > (MAX_REPLACEMENTS if every else 1):
            raise ToolError(_too_many(text, spans))
        if not is_exact and wanted.endswith("\n") and meant and not meant.endswith("\n"):
            meant += "\n"  # Whoever is careless of spaces has not meant to join two lines.
        if len(spans) == 1 and is_exact:
            spans[0], meant = _in_whole_lines(text, spans[0], meant)
        if len(spans) == 1 and _cuts_number(text, *spans[0], meant):
            where = _excerpt(text.split("\n"), text.count("\n", 0, spans[0][0]), 1)
            raise ToolError(f"Nothing was changed: `old` is there only as part of a longer number.\n{where}")
        if len(spans) == 1 and _doubles_its_line(text, *spans[0], meant):
            raise ToolError(
                "Nothing was changed: `new` repeats text that stands beside `old`, which would then be there twice. "
                "Put the whole line in `old`, and the changed line in `new`."
            )
        if spans:
            restyle = _aligned if is_exact else restyled
            return [Replacement(*span, restyle(text, span, wanted, meant)) for span in spans]
    nearest = _nearest(text, old)
    raise NotFound(f"Nothing was changed: `old` is not in the file. Copy it from the file and try again.{nearest}")


def _cuts_number(text: str, start: int, end: int, new: str) -> bool:
    """Whether it changes the part of a number that `old` has, as `80` of `8080`."""
    old, new_words = re.split(r"\W", text[start:end]), re.split(r"\W", new)
    edges = (start, old[0] != new_words[0]), (end, old[-1] != new_words[-1])
    return any(changes and re.fullmatch(r"\d\d", text[edge - 1 : edge + 1]) for edge, changes in edges)


def _in_whole_lines(text: str, span: tuple[int, int], new: str) -> tuple[tuple[int, int], str]:
    """Where `old` is whole lines but for their indentation, the next line stays as it is."""
    start, end = span
    line_start = text.rfind("\n", 0, start) + 1
    if text[end - 1] != "\n" or text[line_start:start].strip() or not text[start:end].strip():
        return span, new
    if not new:
        return (line_start, end), new
    is_meant_to_join = new[-1].isspace() or new == text[start : end - 1] or end == len(text)
    folds_brackets = "\n" in text[start : end - 1] and "\n" not in new and _CLOSING.match(text, end)
    return span, new if is_meant_to_join or folds_brackets else f"{new}\n"


def _aligned(text: str, span: tuple[int, int], old: str, new: str) -> str:
    """If `old` is one line with too little indentation, the lines that `new` adds beside it lack as much."""
    indent = old[: len(old) - len(old.lstrip(" \t"))]
    if not indent or "\n" in old.rstrip("\n") or not (later := re.search(r"\n([ \t]*)\S", new)):
        return new
    missing = text[text.rfind("\n", 0, span[0]) + 1 : span[0]]
    is_short = missing.isspace() and indent != " "  # One space is no level.
    is_beside = later[1] == indent or (later[1].startswith(indent) and new.partition("\n")[0].endswith((":", "{")))
    if not (is_short and is_beside):
        return new
    # After an empty line, it may as well go on in the outer block, such as with the next method.
    levels = re.findall(r"\n[ \t]*\n([ \t]*)\S", new)
    if any(len(level) <= len(indent) for level in levels):
        where = _excerpt(text.split("\n"), text.count("\n", 0, span[0]), 1)
        raise ToolError(f"Nothing was changed: the line is indented more than `old`. Copy it as it is.\n{where}")
    return re.sub(r"\n(?=.)", f"\n{missing}", new)


def _doubles_its_line(text: str, start: int, end: int, new: str) -> bool:
    """Whether `new` was written for the whole line, though `old` is only a part of it."""
    before, after = text[:start].rpartition("\n")[2].lstrip(), text[end:].partition("\n")[0].rstrip()
    return (len(before) >= DOUBLED_CHARS and new.lstrip().startswith(before)) or (
        len(after) >= DOUBLED_CHARS and new.rstrip().endswith(after)
    )


def appended(text: str, new: str) -> Replacement:
    """`new` on lines of its own at the end. The file ends with a line break if it did before."""
    if text.endswith("\n") and not new.endswith("\n"):
        new += "\n"
    elif text and not text.endswith("\n") and not new.startswith("\n"):
        new = f"\n{new}"
    return Replacement(len(text), len(text), new)


def _exact_matches(text: str, old: str, *, overlapping: bool) -> Iterator[tuple[int, int]]:
    at = 0
    while (at := text.find(old, at)) >= 0:
        yield at, at + len(old)
        at += 1 if overlapping else len(old)


def _too_many(text: str, spans: list[tuple[int, int]]) -> str:
    if len(spans) > MAX_REPLACEMENTS:
        return f"Nothing was changed: `old` matches more than {MAX_REPLACEMENTS:,} places."
    # Replacing every "4" would also change "7431".
    cuts_word = any(re.fullmatch(r"\w\w", text[edge - 1 : edge + 1]) for span in spans for edge in span)
    every = "" if cuts_word else " To change them all, call again with all=true."
    lines, length = text.split("\n"), min(text.count("\n", *spans[0]), 3) + 3
    starts = dict.fromkeys(text.count("\n", 0, start) for start, _ in spans[:PLACES_SHOWN])
    excerpts = "\n".join(_excerpt(lines, start - 1, length) for start in starts)
    one = "To change one, put its whole line in `old`, or more."
    return f"Nothing was changed: `old` matches {len(spans):,} places.{every} {one}\n{excerpts}"


def _nearest(text: str, old: str) -> str:
    lines, wanted = text.split("\n"), old.split("\n")[:LINES_SHOWN]
    keys = [line.strip()[:LINE_CHARS] for line in lines]
    wanted_keys = [line.strip()[:LINE_CHARS] for line in wanted]
    # The place where most of the wanted lines stand, indentation aside.
    votes = Counter[int]()
    offsets = {key: offset for offset, key in enumerate(wanted_keys) if key}
    for number, key in enumerate(keys):
        if key in offsets:
            votes[number - offsets[key]] += len(key)
    anchor = max(wanted_keys, key=len)
    if max(votes.values(), default=0) < len(anchor) and (similar := _most_like(anchor, keys)):
        votes[keys.index(similar) - offsets[anchor]] = len(anchor)
    if not votes:
        return f" The file begins:\n{_excerpt(lines, 0, LINES_SHOWN // 2)}"
    [(start, _)] = votes.most_common(1)
    return f" The nearest text:\n{_excerpt(lines, start - 1, len(wanted) + 2)}"


def _most_like(anchor: str, keys: list[str]) -> str:
    """Shared pieces pick a few candidates, because a full comparison with every line is slow."""
    pieces = [anchor[start : start + 4] for start in range(0, len(anchor), max(2, len(anchor) // 8))]
    ranked = sorted(dict.fromkeys(keys), key=lambda key: -sum(map(key.__contains__, pieces)))
    return next(iter(get_close_matches(anchor, ranked[:CANDIDATES], 1, cutoff=0.1)), "")


def _excerpt(lines: list[str], start: int, length: int) -> str:
    start = max(0, start)
    return f"[From line {start + 1}]\n" + "\n".join(
        whole_words(line, LINE_CHARS) for line in lines[start : start + length]
    )
