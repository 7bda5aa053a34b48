"""From rows and their looks to a theme's styles and Textual's strips."""

from collections.abc import Iterable
from functools import lru_cache

from msgspec import Struct
from rich.console import Console
from rich.segment import Segment
from rich.style import Style
from textual.strip import Strip

from sluice.tui.drawing.rows import Row, Span, Spans, cut, text_of, width_of
from sluice.tui.theme import Theme

Mark = tuple[int, int, str]  # A range of a row's characters, and the look that is added to it.
_RESET = "\x1b[0m"
_COLOURS = "text muted accent success warning error border keyword string number comment function type"
_ANSI = "muted error success warning function keyword type text"  # What stands for a terminal's eight colours.


def _change_styles(name: str, line: str, word: str, ink: str, text: str) -> dict[str, Style]:
    """The styles of a diff's line, its text and its changed words. Without backgrounds, the text takes the colour."""
    return {
        name: Style(bgcolor=line),
        f"{name}_text": Style(color=ink if line == "default" else None),
        f"{name}_word": Style(reverse=True) if word == "default" else Style(color=text, bgcolor=word),
    }


class Palette(dict[str, Style]):
    """The style of each look, such as "accent bold". A look's later words outrank its earlier ones.

    "pad" and "tab" have no style: they tell a selection what the source had.
    """

    def __init__(self, theme: Theme, background: str | None) -> None:
        super().__init__()
        self._sequences: dict[str, str] = {}  # By look: what makes the terminal write in it.
        self._base = Style(color=theme.text, bgcolor=background)
        self._words = {
            **{name: Style(color=getattr(theme, name)) for name in _COLOURS.split()},
            **{name: Style.parse(name) for name in ("bold", "italic", "underline", "strike", "reverse")},
            "marker": Style(color=theme.muted),
            "surface": Style(bgcolor=theme.surface),
            **_change_styles("added", theme.added_background, theme.added_word, theme.success, theme.text),
            **_change_styles("removed", theme.removed_background, theme.removed_word, theme.error, theme.text),
            **{f"ansi{number}": Style(color=getattr(theme, name)) for number, name in enumerate(_ANSI.split())},
            "selected": theme.selected,
        }

    def __missing__(self, look: str) -> Style:
        styles = [self._words[word] for word in look.split() if word in self._words]
        self[look] = Style.chain(self._base, *styles)
        return self[look]

    def strip(self, spans: Iterable[Span], width: int | None = None) -> Strip:
        # Neighbours of one style are one segment: there is less to write, and less for the terminal to read.
        segments: list[Segment] = []
        for text, look in spans:
            style = self[look]
            if segments and segments[-1].style is style:
                segments[-1] = Segment(segments[-1].text + text, style)
            else:
                segments.append(Segment(text, style))
        return Strip(segments, width)

    def render(self, spans: Iterable[Span], console: Console) -> str:
        """What their strip would write to the terminal, for a fraction of the work."""
        parts, in_force = [], ""
        for text, look in spans:
            if not (sequence := self._sequences.get(look)):
                start = self.strip([("\0", look)]).render(console).partition("\0")[0]
                sequence = self._sequences[look] = _RESET + start
            parts.append(text if sequence == in_force else sequence + text)
            in_force = sequence
        return "".join(parts) + _RESET


class Painted(Struct, frozen=True, gc=False):
    """A row of the screen in a palette's colours. It becomes a strip only if Textual asks for one."""

    palette: Palette
    spans: Spans
    cell_length: int

    def strip(self) -> Strip:
        return self.palette.strip(self.spans, self.cell_length)

    def render(self, console: Console) -> str:
        return self.palette.render(self.spans, console)


@lru_cache(8)
def palette_of(theme: Theme, background: str | None) -> Palette:
    return Palette(theme, background)


def marked(spans: Spans, marks: Iterable[Mark]) -> Spans:
    for start, end, mark in marks:
        inside = ((text, f"{look} {mark}") for text, look in cut(spans, start, end))
        spans = (*cut(spans, 0, start), *inside, *cut(spans, end, len(text_of(spans))))
    return spans


def flatten(row: Row, width: int, marks: Iterable[Mark] = ()) -> Spans:
    """The row's spans, marked, and padded to `width`."""
    spans = row.lead + (tuple([(text, f"{row.fill} {look}") for text, look in row.body]) if row.fill else row.body)
    spans = marked(spans, marks)
    return (*spans, (" " * (width - width_of(spans)), row.fill))
