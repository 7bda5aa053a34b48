"""What the user can do while reviewing changes, whichever frontend shows them."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from sluice.core.dialogs import Report
from sluice.core.entries import FilesChanged, Note
from sluice.core.errors import UsageError
from sluice.core.patterns.paths import small_text
from sluice.core.text import count, one_line, some

if TYPE_CHECKING:
    from sluice.core.engine.conversation import Conversation
    from sluice.core.snapshots.diffs import FileDiff, Hunk

MAX_QUOTED_CHARS = 200


class Spot(NamedTuple):
    """What a comment is about: a file, or one of its lines."""

    path: str
    number: int = 0
    line: str = ""  # With its sign.


class _Shift(NamedTuple):
    """How far a revert has moved the lines of a file that follow it."""

    path: str
    after: int
    lines: int

    @classmethod
    def of(cls, path: str, reverted: Hunk | None) -> _Shift:
        stretches = reverted.stretches if reverted else ()
        gained = sum((each.end - each.start) - (each.new_end - each.new_start) for each in stretches)
        return cls(path, max((each.new_end for each in stretches), default=0), gained)

    @property
    def reverse(self) -> _Shift:
        return _Shift(self.path, self.after + self.lines, -self.lines)

    def moved(self, spot: Spot) -> Spot:
        """A removed line goes by its number in the old file, which stays."""
        is_below = spot.path == self.path and spot.number > self.after and not spot.line.startswith("-")
        return spot._replace(number=spot.number + self.lines) if is_below else spot


class Review:
    """The changed files as they were last loaded, and the comments on them."""

    def __init__(self, chat: Conversation) -> None:
        self.files: list[FileDiff] = []
        self.only_turn = False
        self.comments: dict[Spot, str] = {}
        self._chat = chat
        self._loaded_at = 0  # A place in the log.
        # Those that can be brought back, each with where the comments of its time were before it.
        self._reverts: list[tuple[_Shift, dict[Spot, Spot]]] = []
        self._warned_of: FileDiff | None = None

    @property
    def can_bring_back(self) -> bool:
        return bool(self._reverts)

    @property
    def scope(self) -> str:
        return "the last turn" if self.only_turn else "this conversation"

    @property
    def is_outdated(self) -> bool:
        return any(self._chat.log.forwards(FilesChanged, after=self._loaded_at))

    @property
    def report(self) -> Report:
        """For a frontend that can only show it."""
        return Report(f"Changes to {count(len(self.files), 'file')}", "".join(each.text for each in self.files), "diff")

    async def load(self, *, only_turn: bool | None = None) -> None:
        only_turn = self.only_turn if only_turn is None else only_turn
        changes, now = self._chat.changes, self._chat.log.last_seq
        self.files = await changes.with_renames(await changes.diffs(changes.turn_start() if only_turn else 0))
        self.only_turn, self._loaded_at = only_turn, now

    async def revert(self, file: FileDiff, hunk: Hunk | None = None) -> str:
        """Returns what was done, in words. Raises `SluiceError`. After an attempt the files are loaded again."""
        warning = "was edited since, and a revert takes those edits too" if file.has_other_edits else ""
        if file.path in await self._chat.changes.unsure(0, ["brought"]) and not file.before:
            warning = "may be your only copy, and a revert removes it"
        if warning and file != self._warned_of:
            self._warned_of = file
            raise UsageError(f"{one_line(file.path)} {warning}. Revert again to do so.")
        try:
            await self._chat.runtime.buffers.note_versions()
            await self._chat.changes.revert(file, hunk)
            shift = _Shift.of(file.path, hunk)
            self._reverts.append((shift, {shift.moved(spot): spot for spot in self.comments}))
            self._move_comments(shift.moved)
        finally:
            await self.load()
        return (
            f"Reverted {'a hunk of ' if hunk and (len(file.hunks) > 1 or file.old_path) else ''}{one_line(file.path)}."
        )

    async def bring_back(self) -> str:
        """Undoes the latest revert of this review. Unlike /redo, it works while a turn runs."""
        changes = self._chat.changes
        if not (self._reverts and (revert := changes.last_undo())):
            raise UsageError("Nothing was reverted in this review.")
        plan = await changes.plan_redo(revert.entry)
        names = some([change.path for change in revert.entry.changes])
        if problem := next(iter((plan.conflicts | plan.left).values()), ""):
            raise UsageError(f"{names} cannot be brought back. {problem}")
        await changes.restore(plan.restores, "revert", redoes=revert.seq)
        shift, origins = self._reverts.pop()
        self._move_comments(lambda spot: origins.get(spot) or shift.reverse.moved(spot))
        self._chat.log.append(Note(f"The user brought back what they last took back in {names}.", "files"))
        await self.load()
        return f"Brought back {one_line(names)}."

    def _move_comments(self, moved: Callable[[Spot], Spot]) -> None:
        comments = {moved(spot): text for spot, text in self.comments.items()}
        self.comments.clear()
        self.comments.update(comments)

    def comment(self, spot: Spot, text: str) -> None:
        """An empty text drops the comment."""
        if text.strip():
            self.comments[spot] = text.strip()
        else:
            self.comments.pop(spot, None)

    @property
    def draft(self) -> str:
        return "\n\n".join(f"{_describe(self._without_secrets(spot))}\n{text}" for spot, text in self.comments.items())

    def _without_secrets(self, spot: Spot) -> Spot:
        runtime, line = self._chat.runtime, spot.line[1:]
        runtime.store.secrets.learn_for_excerpt(line, small_text(str(runtime.workspace / spot.path)) or "")
        return spot._replace(line=spot.line[:1] + runtime.hide_secrets(line))


def _describe(spot: Spot) -> str:
    from sluice.core.commands.compose import attaching_nothing

    def quoted(text: str) -> str:
        return attaching_nothing(f"`{one_line(text, MAX_QUOTED_CHARS)}") + "`"

    if not spot.number:
        return f"On {quoted(spot.path)}:"
    line = f"{'removed ' if spot.line.startswith('-') else ''}line {spot.number}"
    return f"On {quoted(spot.path)}, {line}{f', {quoted(spot.line[1:])}' if spot.line[1:].strip() else ''}:"
