"""A command's output in colour: the program's own, or else that of the words that tell how it went."""

import re
from collections.abc import Iterator, Sequence
from itertools import dropwhile
from operator import not_

from msgspec import Struct

from sluice.core.text import printable
from sluice.providers import lazy
from sluice.tui.drawing.rows import Row, Span, Spans, wrap
from sluice.tui.results import FAILURES, as_left
from sluice.tui.transcript.blocks import PIECE, Block, Headline, laid_out_once, plain
from sluice.tui.transcript.diff import diff_blocks
from sluice.tui.transcript.items import DETAIL

LIVE_CHARS = 32_000  # How much of a running call's latest output is kept.
MAX_SCREEN_WIDTH = 1000
_SGR = lazy.regex(r"\x1b\[([\d;]{0,60})m")
_EXTENDED = lazy.regex(
    r"(?<!\d)([34])8;(?:5;\d*|2(?:;\d*){3})"
)  # A colour beyond the first sixteen, shown as the default.
_DIFF = lazy.regex(r"^@@ -\d+(?:,\d+)? \+\d+(?:,\d+)? @@", re.MULTILINE)
# Most programs write no colour into a pipe, so their verdicts are coloured here.
_VERDICT = lazy.regex(
    rf"(?P<error>{FAILURES}|\b(?:FAIL(?:ED|URES?)?|ERRORS?)\b|^E  .*|^not ok\b"
    r"|\b(?:\w*Error|\w*Exception|error(?:\[\w+\]| TS\d+)?|fatal|panic)(?=:)|^Traceback\b|[✗✘✖])"
    r"|(?P<warning>\b[1-9]\d* (?:warnings?|skipped)\b|\b(?:WARN(?:ING)?|SKIP(?:PED)?)\b|\b(?:\w*Warning|warning)(?=:))"
    r"|(?P<success>\b[1-9]\d* (?:passed|passing)\b|\b(?:PASS(?:ED)?|OK)\b|^ok\b|[✓✔])"
)


def _look_after(look: str, codes: str) -> str:
    """A look, changed by an SGR sequence. Only bold and the sixteen colours count, so that no text can be hidden."""
    bold, colour = "bold" in look, look.removesuffix("bold").strip()
    codes = _EXTENDED.sub(r"\g<1>9", codes)
    for code in (int(each or 0) for each in codes.split(";")):
        bold = code == 1 or (bold and code not in (0, 22))
        if code // 10 in (3, 9) or not code:
            colour = f"ansi{code % 10}" if code and code % 10 < 8 else ""
    return f"{colour} bold" if bold else colour


def _verdicts(line: str, look: str) -> Iterator[Span]:
    at = 0
    for match in _VERDICT.finditer(line):
        yield from ((line[at : match.start()], look), (match[0], match.lastgroup or look))
        at = match.end()
    yield line[at:], look


def _coloured(lines: list[str], plain_look: str) -> Iterator[Spans]:
    """Each line's spans. A program's colour lasts from one line to the next."""
    look = ""
    for line in lines:
        first, *rest = _SGR.split(line)
        if not (rest or look):
            yield tuple(_verdicts(printable(line), plain_look))
            continue
        spans = [(first, look)]
        for codes, text in zip(rest[::2], rest[1::2], strict=True):
            look = _look_after(look, codes)
            spans.append((text, look))
        yield tuple(spans)


class OutputLine(Struct, frozen=True, gc=False):
    """A line of output, wrapped. It is coloured when it is shown."""

    text: str

    @laid_out_once
    def rows(self, width: int) -> Sequence[Row]:
        return wrap(next(_coloured([self.text], "")), width, DETAIL, DETAIL)


def last_lines(output: str, limit: int) -> list[Block]:
    """The end of an output, a row to a line."""
    latest = as_left(output[-LIVE_CHARS:])
    lines = [line[:MAX_SCREEN_WIDTH] for line in dropwhile(not_, latest.rsplit("\n", limit)[-limit:])]
    if _DIFF.search(latest):
        looks = {"+": "success", "-": "error"}
        return [Headline(DETAIL, ((line, looks.get(line[:1], "muted")),)) for line in lines]
    return [Headline(DETAIL, spans) for spans in _coloured(lines, "muted")]


def all_lines(output: str) -> list[Block]:
    """A whole output. One with a diff in it is shown as a diff."""
    if _DIFF.search(output):
        return diff_blocks(printable(output), DETAIL)
    lines = output.split("\n")
    return [
        block for line in lines for block in (plain(line, lead=DETAIL) if len(line) > PIECE else [OutputLine(line)])
    ]
