"""Every changed file as one long sheet of rows. Only the hunks that come into sight are parsed."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import TYPE_CHECKING, NamedTuple

from msgspec.structs import replace

from sluice.core.frontend import Review, Spot
from sluice.core.text import revealed
from sluice.tui.drawing.figures import clamp
from sluice.tui.drawing.pen import flat, tail
from sluice.tui.drawing.rows import Row, wrap
from sluice.tui.transcript.blocks import Block, Headline
from sluice.tui.transcript.diff import DiffLine, Hunk, SplitLine, hunk_blocks, parse
from sluice.tui.transcript.items import diff_stat, facts

if TYPE_CHECKING:
    from sluice.core.frontend import FileDiff

NAME = -1  # In place of a hunk's number: the row with the file's name.


class Place(NamedTuple):
    """One row of the sheet. Places sort from the top down."""

    file: int = 0
    hunk: int = NAME
    block: int = 0
    row: int = 0


class Sheet:
    """A review's files, laid out at one width. There must be at least one."""

    def __init__(self, review: Review, width: int, *, split: bool) -> None:
        self.files = review.files
        self.width = width
        self.split = split
        self._comments = review.comments
        self._blocks: dict[tuple[int, int], list[Block]] = {}

    def blocks(self, place: Place) -> list[Block]:
        """Those of the place's hunk, or of its file's name."""
        if (key := (place.file, place.hunk)) not in self._blocks:
            file = self.files[place.file]
            self._blocks[key] = [self._name(file)] if place.hunk == NAME else self._lines(file, place.hunk)
        return self._blocks[key]

    def _name(self, file: FileDiff) -> Block:
        name = tail(flat(revealed(file.path)), max(self.width - 24, 16))
        about = facts(*(flat(revealed(each)) for each in file.about))
        return Headline((), ((name, "bold"), *diff_stat([file]), *about))

    def _lines(self, file: FileDiff, number: int) -> list[Block]:
        hunk = next(part for part in parse(file.hunks[number].readable, file.path) if isinstance(part, Hunk))
        last = file.hunks[-1].stretches[-1]
        digits = len(str(max(last.end, last.new_end) + 3))
        # A file that is all new, or all gone, would leave one side empty.
        lines = hunk_blocks(hunk, digits, split=self.split and bool(file.before and file.after))
        if len(file.hunks) == 1:
            return lines
        return [Headline((), ((f"{'⋮':>{digits}} hunk {number + 1:,} of {len(file.hunks):,}", "muted"),)), *lines]

    def spot(self, place: Place) -> Spot:
        """What a comment here would be about."""
        path, block = self.files[place.file].path, self.blocks(place)[place.block]
        if isinstance(block, SplitLine):
            block = block.sides[1] or block.line
        if not isinstance(block, DiffLine) or block.hunk.lines[block.index][0] == "\\":
            return Spot(path)
        return Spot(path, block.hunk.number(block.index), block.hunk.lines[block.index])

    def rows(self, place: Place) -> Sequence[Row]:
        """Those of the place's block, over its comment."""
        rows = self.blocks(place)[place.block].rows(self.width)
        if place.hunk == NAME:
            rows = [replace(row, fill="surface") for row in rows]
        if (text := self._comments.get(spot := self.spot(place))) and (spot.number or place.hunk == NAME):
            lead = (("  » ", "surface accent bold"),), (("    ", "surface"),)
            return [*rows, *wrap(((text, "accent"),), self.width, *lead, fill="surface")]
        return rows

    def nearest(self, place: Place) -> Place:
        """The place itself, unless it was on a sheet that had more."""
        file = min(place.file, len(self.files) - 1)
        place = place._replace(file=file, hunk=min(place.hunk, len(self.files[file].hunks) - 1))
        place = place._replace(block=clamp(place.block, 0, len(self.blocks(place)) - 1))
        return place._replace(row=clamp(place.row, 0, len(self.rows(place)) - 1))

    def end_of(self, place: Place) -> Place:
        """The last row of a hunk."""
        place = place._replace(block=len(self.blocks(place)) - 1)
        return place._replace(row=len(self.rows(place)) - 1)

    def first_change(self, place: Place) -> Place:
        """The first line of a hunk that is added or removed."""
        changed = (at for at, block in enumerate(self.blocks(place)) if block.text.startswith(("+", "-")))
        return place._replace(block=0 if place.hunk == NAME else next(changed, 0), row=0)

    def part_beside(self, place: Place, step: int) -> Place | None:
        """The start of the next (1) or previous (-1) hunk or name."""
        if NAME <= place.hunk + step < len(self.files[place.file].hunks):
            return Place(place.file, place.hunk + step)
        if not 0 <= (file := place.file + step) < len(self.files):
            return None
        return Place(file, NAME if step > 0 else len(self.files[file].hunks) - 1)

    def _beside(self, place: Place, step: int) -> Place | None:
        if 0 <= place.row + step < len(self.rows(place)):
            return place._replace(row=place.row + step)
        if 0 <= place.block + step < len(self.blocks(place)):
            place = place._replace(block=place.block + step, row=0)
            return place if step > 0 else place._replace(row=len(self.rows(place)) - 1)
        part = self.part_beside(place, step)
        return self.end_of(part) if part and step < 0 else part

    def walk(self, start: Place, step: int) -> Iterator[Place]:
        """The rows from one on, down (1) or up (-1)."""
        place: Place | None = start
        while place:
            yield place
            place = self._beside(place, step)

    def moved(self, place: Place, rows: int) -> Place:
        """So many rows further down, or as far as the sheet goes."""
        return list(islice(self.walk(place, 1 if rows > 0 else -1), abs(rows) + 1))[-1]

    @property
    def end(self) -> Place:
        return self.end_of(Place(len(self.files) - 1, len(self.files[-1].hunks) - 1))
