"""/diff as numbered lists: of files, and of a file's hunks."""

from __future__ import annotations

from collections.abc import Awaitable
from typing import TYPE_CHECKING

from sluice.core.errors import SluiceError
from sluice.core.frontend import Action, Menu, Report, Review, Row, Spot
from sluice.core.text import count, one_line
from sluice.tui.console import Console, labelled
from sluice.tui.plain.work import describe_stat, diff_lines
from sluice.tui.transcript.diff import Hunk, parse

if TYPE_CHECKING:
    from sluice.core.frontend import FileDiff

PAGE_LINES = 100
_BRING_BACK = Action("back", "Bring back the last revert", "", needs_row=False)


async def review_files(review: Review, ui: Console) -> None:
    while True:
        rows = [
            Row(str(at), file.path, (*(file.about or [file.status]), describe_stat(file)))
            for at, file in enumerate(review.files)
        ]
        other = "the whole conversation" if review.only_turn else "only the last turn"
        scope = Action("scope", f"Show {other}", "", needs_row=False)
        actions = Action("revert", "Revert the file", ""), Action("comment", "Comment on it", ""), _BRING_BACK, scope
        if not (picked := await ui.choose(Menu(f"Changes in {review.scope}", rows, actions=actions))):
            return
        file = review.files[int(picked.row.id)] if picked.row else None
        if picked.action == "scope":
            await review.load(only_turn=not review.only_turn)
        elif picked.action == "back" or not file:
            await _tell(review.bring_back(), ui)
        elif picked.action == "revert":
            await _tell(review.revert(file), ui)
        elif picked.action == "comment":
            await _comment(review, ui, Spot(file.path))
        elif file.hunks:
            await _review_hunks(review, ui, file.path)
        else:
            ui.write(labelled("Notice", f"{one_line(file.path)} has no changed lines to read."))


async def _review_hunks(review: Review, ui: Console, path: str) -> None:
    actions = Action("revert", "Revert the hunk", ""), Action("comment", "Comment on one of its lines", ""), _BRING_BACK
    while file := next((each for each in review.files if each.path == path and each.hunks), None):
        rows = [
            Row(str(at), f"Line {hunk.stretches[0].new_start + 1}", (describe_stat(file._replace(hunks=(hunk,))),))
            for at, hunk in enumerate(file.hunks)
        ]
        menu = Menu(f"Hunks of {one_line(path, 300)}", rows, "A number reads one.", actions)
        if not (picked := await ui.choose(menu)):
            return
        hunk = file.hunks[int(picked.row.id)] if picked.row else None
        if picked.action == "back" or not hunk:
            await _tell(review.bring_back(), ui)
        elif picked.action == "revert":
            await _tell(review.revert(file, hunk), ui)
        elif picked.action == "comment":
            if spot := await _choose_line(ui, file, hunk.readable):
                await _comment(review, ui, spot)
        else:
            await _read(ui, list(diff_lines(hunk.readable)))


async def _read(ui: Console, lines: list[str]) -> None:
    for start in range(0, len(lines), PAGE_LINES):
        if start and not await ui.confirm(f"Read on? There are {count(len(lines) - start, 'more line')}."):
            return
        await ui.show(Report("Hunk", "\n".join(lines[start : start + PAGE_LINES])))


async def _choose_line(ui: Console, file: FileDiff, text: str) -> Spot | None:
    """Where a removed line and another have the same number, it is the other."""
    hunk = next(part for part in parse(text) if isinstance(part, Hunk))
    spots = [Spot(file.path, hunk.number(at), line) for at, line in enumerate(hunk.lines) if line[0] != "\\"]
    by_number = {str(spot.number): spot for spot in sorted(spots, key=lambda spot: spot.line[0] != "-")}
    first = next(spot for spot in spots if spot.line[0] != " ")
    if (number := await ui.ask("On which line?", str(first.number))) and number not in by_number:
        ui.write(labelled("Error", f"The hunk has no line {one_line(number)}."))
    return by_number.get(number or "")


async def _comment(review: Review, ui: Console, spot: Spot) -> None:
    if text := await ui.ask("Your comment, or nothing to go back:", review.comments.get(spot, "")):
        review.comment(spot, text)
        ui.write("Notice: It goes into the draft when you leave the review.")


async def _tell(work: Awaitable[str], ui: Console) -> None:
    try:
        ui.write(labelled("Notice", await work))
    except SluiceError as error:
        ui.write(labelled("Error", str(error)))
