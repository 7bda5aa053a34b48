"""Edits whose `old` differs from the file in spacing or look-alike characters: where they go, and in which style."""

import itertools
from collections.abc import Iterator

from msgspec import Struct

from sluice.core.diff import changes
from sluice.providers import lazy

TAB_WIDTH = 4
_LOOKALIKES = {"'": "‘’‚‛′ʼ´", '"': "“”„‟″", "-": "‐‑‒–—―−", " ": "\u00ad\u200b\u200c\u200d\u2060\ufeff"}
_PLAIN = str.maketrans({char: plain for plain, chars in _LOOKALIKES.items() for char in chars})
_TOKEN = lazy.regex(r"\w+|\S")
_WORD = lazy.regex(r"\w\w")


class _Tokens(Struct, frozen=True):
    """Text as its words and marks. A gap of white space stands before each, and one more after the last."""

    written: list[str]
    plain: list[str]
    gaps: list[str]

    @property
    def outline(self) -> tuple[list[str], list[bool]]:
        """What two texts share if they differ only in spacing and look-alikes: the tokens, and where lines break."""
        return self.plain, ["\n" in gap for gap in self.gaps[1:-1]]

    def setting(self, at: int) -> tuple[str, bool, bool]:
        """A token and whether white space is on either side, which tells an opening quote from an apostrophe."""
        return self.written[at], bool(self.gaps[at]), bool(self.gaps[at + 1])

    def places(self) -> Iterator[tuple[str, int]]:
        """For each token, its line and its number in that."""
        starts = [at for at, gap in enumerate(self.gaps[:-1]) if not at or "\n" in gap]
        for start, end in itertools.pairwise([*starts, len(self.written)]):
            yield from zip(itertools.repeat(" ".join(self.written[start:end])), range(end - start))


def _tokens(text: str) -> _Tokens:
    found = list(_TOKEN.finditer(text.translate(_PLAIN)))
    edges = [0, *(edge for token in found for edge in token.span()), len(text)]
    pieces = [text[start:end] for start, end in itertools.pairwise(edges)]
    return _Tokens(pieces[1::2], [token[0] for token in found], pieces[::2])


def _after(text: str, at: int, visible: int) -> int:
    """The place after that many more characters that are not white space."""
    while visible:
        chunk = text[at : at + visible]
        at, visible = at + len(chunk), visible - sum(map(len, chunk.split()))
    return at


def _squeezed(text: str) -> str:
    """Without white space. By blocks, as a list of all its words would take ten times its memory."""
    return "".join("".join(text[at : at + 2**14].split()) for at in range(0, len(text), 2**14))


def loose_matches(text: str, old: str) -> Iterator[tuple[int, int]]:
    """The spans that read like `old`, with the white space around them that `old` has too. No word is cut in two."""
    wanted, plain = _tokens(old), text.translate(_PLAIN)
    needle, squeezed = "".join(wanted.plain), _squeezed(plain)
    place, counted, at = 0, 0, 0
    while needle and (place := squeezed.find(needle, place)) >= 0:
        at, counted = _after(plain, at, place + 1 - counted), place + 1
        start, end = at - 1, _after(plain, at, len(needle) - 1)
        cuts_word = (start and _WORD.match(plain, start - 1)) or _WORD.match(plain, end - 1)
        is_alike = not cuts_word and _tokens(text[start:end]).outline == wanted.outline
        if is_alike and (span := _widened(text, start, end, wanted.gaps[0], wanted.gaps[-1])):
            yield span
        place += len(needle)


def _widened(text: str, start: int, end: int, lead: str, trail: str) -> tuple[int, int] | None:
    """With its line's indentation, and the line breaks that `old` has at its ends. None if they are not there."""
    first, last = start, end
    while first and text[first - 1].isspace():
        first -= 1
    while last < len(text) and text[last].isspace():
        last += 1
    before, after = text[first:start].split("\n"), text[end:last].split("\n")
    starts_line, ends_line = len(before) > 1 or not first, len(after) > 1 or last == len(text)
    if ("\n" in lead and not starts_line) or ("\n" in trail and not ends_line):
        return None
    if lead or starts_line:
        start -= len("\n".join(before[-1 - lead.count("\n") :]))
    if trail.endswith("\n"):
        end += len("\n".join(after[: trail.count("\n")])) + (len(after) > trail.count("\n"))
    elif trail:
        end += len("\n".join(after[: trail.count("\n") + 1]))
    return start, end


def _width(indent: str) -> int:
    return len(indent.expandtabs(TAB_WIDTH))


def _indent(gap: str) -> str:
    return gap.rpartition("\n")[2]


def _step(indents: list[str]) -> int:
    """The smallest distance between these levels. 0 if there is only one."""
    widths = sorted(set(map(_width, indents)))
    return min((deeper - width for width, deeper in itertools.pairwise(widths)), default=0)


class _Indents:
    """Turns the model's indentation into the file's, going by the lines that both have."""

    def __init__(self, pairs: list[tuple[str, str]], text: str, added: list[str]) -> None:
        self.known = dict(reversed(pairs))
        found = [theirs for _, theirs in pairs if theirs]
        # A Makefile has both kinds, or none yet, and needs its tabs.
        self._keeps_tabs = not found and ("\n\t" in text or "\n " not in text)
        self._tabs = found[0].startswith("\t") if found else text.count("\n\t") > text.count("\n ")
        self._steps = _step([ours for ours, _ in pairs]), _step([theirs for _, theirs in pairs])
        if self._tabs and not all(self._steps):  # Whatever the model takes for one level is one tab.
            self._steps = _step([*self.known, *added]), TAB_WIDTH

    def __call__(self, indent: str) -> str:
        if indent in self.known or not self.known or (self._keeps_tabs and "\t" in indent):
            return self.known.get(indent, indent)
        nearest = min(self.known, key=lambda known: abs(_width(known) - _width(indent)))
        distance, (our_step, their_step) = _width(indent) - _width(nearest), self._steps
        if our_step and their_step:
            distance = distance * their_step // our_step
        width = max(0, _width(self.known[nearest]) + distance)
        return "\t" * (width // TAB_WIDTH) + " " * (width % TAB_WIDTH) if self._tabs else " " * width


def _indents(text: str, file: _Tokens, old: _Tokens, new: _Tokens, starts_line: bool) -> _Indents:
    inner = zip(old.gaps[1:-1], file.gaps[1:-1], strict=True)
    pairs = [(_indent(ours), _indent(theirs)) for ours, theirs in inner if "\n" in ours]
    ours, theirs = _indent(old.gaps[0]), _indent(file.gaps[0])
    # An `old` without indentation either begins after it, or has every line moved to the left.
    later = [_indent(gap) for gap in old.gaps[1:-1] + new.gaps[1:-1] if "\n" in gap]
    is_shifted = any(_width(a) < _width(b) for a, b in pairs or [(indent, theirs) for indent in later])
    if starts_line and (ours or is_shifted or not theirs):
        pairs.insert(0, (ours, theirs))
    return _Indents(pairs, text, later)


def _kept(old: list[str], new: list[str]) -> dict[int, int]:
    """For each token of `new` that the edit leaves alone, its place in `old`. The two ends count as tokens."""
    kept, at, new_at = {-1: -1}, 0, 0
    for start, end, new_start, new_end in changes(old, new):
        kept.update(zip(range(new_at, new_start), range(at, start), strict=True))
        at, new_at = end, new_end
    return kept | dict(zip(range(new_at, len(new) + 1), range(at, len(old) + 1), strict=True))


def _spelled(file: _Tokens, old: _Tokens, new: _Tokens, kept: dict[int, int]) -> Iterator[str]:
    """The tokens of `new`, with the file's look-alikes in what is kept or moved, and in the rest of such a line.

    Elsewhere a quote or a minus may be code, so it stays as the model wrote it.
    """
    moved = dict(zip(old.places(), file.written, strict=True))
    also_plain = {token for token, written in zip(file.written, old.written, strict=True) if token == written}
    styles = {old.setting(at): token for at, token in enumerate(file.written) if old.written[at] not in also_plain}
    styles = {setting: token for setting, token in styles.items() if setting[0] != "-"}  # It may be a minus.
    in_prose = False
    for at, (written, place) in enumerate(zip(new.written, new.places(), strict=True)):
        in_prose = in_prose and "\n" not in new.gaps[at]
        if at in kept:
            token = file.written[kept[at]]
        else:
            token = moved.get(place) or (styles.get(new.setting(at), written) if in_prose else written)
        in_prose = in_prose or token != written
        yield token


def restyled(text: str, span: tuple[int, int], old_text: str, new_text: str) -> str:
    """What to put in a span from `loose_matches`: the change from old to new, and otherwise what the file has."""
    file, old, new = _tokens(text[slice(*span)]), _tokens(old_text), _tokens(new_text)
    starts_line = "\n" in file.gaps[0] or text[span[0] - 1 : span[0]] in ("", "\n")
    indents, kept = _indents(text, file, old, new, starts_line), _kept(old.written, new.written)
    tokens = _spelled(file, old, new, kept)
    pieces, used = [], -1
    for at, gap in enumerate(new.gaps):
        is_last = at == len(new.written)
        beside = [place for place in (kept.get(at - 1, -2) + 1, kept.get(at, -1)) if place > used]
        # The gaps at the two ends may hold more or less than those of `old`, and stand only for themselves.
        ends = {0: not at and not is_last, len(old.written): is_last}
        same = [place for place in beside if old.gaps[place] == gap and ends.get(place, not is_last)]
        if same:
            used = same[0]
            if "\n" in gap and not is_last:
                indents.known[_indent(gap)] = _indent(file.gaps[used])
            gap = file.gaps[used]
        elif not is_last and ("\n" in gap or (starts_line and not at)):
            gap = gap.removesuffix(_indent(gap)) + indents(_indent(gap))
        pieces.append(gap)
        if not is_last:
            pieces.append(next(tokens))
    return "".join(pieces)
