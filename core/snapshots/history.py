"""What one conversation has changed in the workspace, and taking it back."""

import asyncio
import json
import os
import stat
import zlib
from collections.abc import Awaitable, Callable, Collection, Iterable, Iterator, Sequence
from pathlib import PurePath
from typing import Literal

from msgspec.structs import replace

from sluice.core.entries import (
    Checkpoint,
    FileChange,
    FilesChanged,
    FileVersion,
    Logged,
    Note,
    Reply,
    Rewind,
    TurnEnd,
    User,
)
from sluice.core.errors import UsageError
from sluice.core.patterns.paths import within
from sluice.core.snapshots.copies import NoCopy, unmasked
from sluice.core.snapshots.diffs import FileDiff, Hunk, file_diff, without_hunk
from sluice.core.snapshots.git_state import INDEX, head_before, head_with
from sluice.core.snapshots.journal import Journal
from sluice.core.snapshots.plan import Plan, Restore, by_path, plan, up_to_date
from sluice.core.snapshots.refs import committed_since
from sluice.core.snapshots.renames import with_renames
from sluice.core.snapshots.restore import apply
from sluice.core.snapshots.reverts import Steps, steps_of
from sluice.core.snapshots.store import Snapshots
from sluice.core.snapshots.tree import is_git_state
from sluice.core.store.database import storable
from sluice.core.store.log import Log
from sluice.core.text import one_line

MAX_NOTE_CHARS, MAX_PATH_CHARS = 2000, 300
UNSURE = "job", "brought"  # The causes that an undo asks about. A diff leaves out only the first.


class ChangeHistory:
    """`since` is always a place in the log. What was rewound counts too, as it may have left its files changed."""

    def __init__(self, log: Log, snapshots: Snapshots, catch_up: Callable[[], Awaitable[None]] | None = None) -> None:
        """`catch_up` brings the log up to date with what background jobs have done."""
        self._catch_up = catch_up
        self._log = log
        self._snapshots = snapshots
        self._workspace = storable(snapshots.workspace)  # As the log has it.

    def turn_start(self) -> int:
        """The first message of the last turn, which takes in those sent while it ran. 0 if there is none."""
        if not (last := self._log.last(User)):
            return 0
        earlier_end = next(self._log.backwards(TurnEnd, before=last.seq), None)
        return next(self._log.forwards(User, after=earlier_end.seq if earlier_end else 0)).seq

    def _entries(self, since: int) -> Iterator[Logged[FilesChanged]]:
        items = self._log.forwards(FilesChanged, after=since - 1, rewound=True)
        return (item for item in items if (item.entry.began or item.seq) >= since)

    def _own(self, since: int, without: Collection[str]) -> tuple[list[Logged[FilesChanged]], set[str]]:
        """This workspace's entries and, if there is a revert among them, the files that had changed before them."""
        items = (item for item in self._entries(since) if item.entry.cause not in without)
        own = [item for item in items if item.entry.workspace == self._workspace]
        return own, self._changed_before(since) if any(item.entry.cause == "revert" for item in own) else set()

    def _changes(self, since: int, without: Collection[str] = ("job",)) -> list[FileChange]:
        """By the log alone."""
        return [*self._checkpoints(since), *steps_of(*self._own(since, without)).changes]

    async def _steps(self, since: int, without: Collection[str] = ("job",)) -> Steps:
        """The same, with reverts followed through renames. Only the files' contents show those."""
        own, earlier = self._own(since, without)

        def follow_renames() -> Steps:
            with self._snapshots.copies() as copies:
                return steps_of(own, earlier, copies)

        steps = await asyncio.to_thread(follow_renames) if earlier else steps_of(own, earlier)
        return steps._replace(changes=[*self._checkpoints(since), *steps.changes])

    def _changed_before(self, since: int) -> set[str]:
        entries = (item.entry for item in self._entries(0) if item.seq < since)
        points = (item.entry for item in self._points(0) if item.seq < since)
        paths = {change.path for entry in entries for change in entry.changes}
        return paths | {self._snapshots.name(point.path) for point in points}

    def _points(self, since: int) -> list[Logged[Checkpoint]]:
        """Without those that Sluice 0.1 itself undid: it left no record of the files that it restored."""
        points = list(self._log.forwards(Checkpoint, after=since - 1, rewound=True))
        for item in self._log.forwards(Rewind, FilesChanged, rewound=True) if points else ():
            if not isinstance(item.entry, Rewind):  # From here on, every undo has its record.
                break
            points = [point for point in points if not item.entry.to <= point.seq < item.seq]
        return points

    def _made_elsewhere(self, point: Checkpoint) -> str:
        """The folder, unless that is this workspace. Sluice 0.1 recorded only the file's path."""
        if within(point.path, self._snapshots.workspace):
            return ""
        if self._log.header.workspace != self._workspace:
            return self._log.header.workspace
        has_moved = any(item.entry.topic == "workspace" for item in self._log.forwards(Note, rewound=True))
        return os.path.dirname(point.path) if has_moved else ""

    def _checkpoints(self, since: int) -> Iterator[FileChange]:
        """Sluice 0.1 kept the file as it was before each edit, in the log, and neither its mode nor what it became."""
        for item in self._points(since):
            if self._made_elsewhere(item.entry):
                continue
            point, before = item.entry, None
            mode = stat.S_IFREG | (stat.S_IMODE(os.stat(point.path).st_mode) if os.path.isfile(point.path) else 0o644)
            if point.before:
                try:
                    with self._snapshots.copies() as copies:
                        data = unmasked(zlib.decompress(self._log.blob(point.before) or b""))
                        before = FileVersion(mode, copies.put(data))
                except (zlib.error, NoCopy):
                    before = FileVersion(mode, stamp=1)
            yield FileChange.of(self._snapshots.name(point.path), before, FileVersion(mode, point.after))

    def paths(self, since: int = 0) -> list[str]:
        """The files that were changed, by the log alone."""
        steps = by_path(self._changes(since))
        return [path for path, own in steps.items() if is_file_change(path, own[0].before, own[-1].after)]

    async def unsure(self, since: int, causes: Collection[str] = ("job",)) -> list[str]:
        """The paths whose changes may be the conversation's or the user's own, and that have not been taken back."""
        if self._catch_up:
            await self._catch_up()
        paths = {
            each.path for item in self._entries(since) if item.entry.cause in causes for each in item.entry.changes
        }
        steps = by_path(self._changes(since, ())) if paths else {}
        return sorted({".git" if is_git_state(path) else path for path in paths & steps.keys() if path != INDEX})

    def other_workspaces(self, since: int) -> set[str]:
        """Where the conversation made changes before it was resumed here, and has not taken them back."""
        steps: dict[str, list[FileChange]] = {}
        for item in self._entries(since):
            if item.entry.workspace != self._workspace and item.entry.cause != "job":
                steps.setdefault(item.entry.workspace, []).extend(item.entry.changes)
        old = {self._made_elsewhere(item.entry) for item in self._points(since)} - {""}
        return old | {workspace for workspace, changes in steps.items() if by_path(changes)}

    async def earlier_reverts(self, since: int) -> list[str]:
        """The files with reverts that an undo back to there leaves as they are."""
        reverts = [each for item in self._entries(since) if item.entry.cause == "revert" for each in item.entry.changes]
        if not reverts:
            return []
        return sorted(by_path(reverts).keys() & self._changed_before(since) | (await self._steps(since)).renamed)

    async def plan(self, since: int, *, with_unsure: bool = False) -> Plan:
        """`with_unsure` takes in the changes that may be the user's own work."""
        without = () if with_unsure else UNSURE
        entries = (item.entry for item in self._entries(since) if item.entry.cause not in without)
        own = (entry for entry in entries if entry.workspace == self._workspace)
        head = next((entry.head for entry in own if entry.head is not None), None)
        steps = await self._steps(since, without)
        return (await self._plan(steps.changes, began=self._moment(since)))._replace(head=head)

    def _moment(self, since: int) -> float:
        return next(self._log.forwards(after=since - 1, rewound=True)).at

    async def committed(self, since: int, restores: Sequence[Restore]) -> list[str]:
        """The files of `restores` that are in commits which were made since then, and which stay."""
        moment = self._moment(since)

        def find() -> set[str]:
            head = head_with(self._snapshots, {each.path: each.then for each in restores})
            return committed_since(self._snapshots.workspace, moment, head) if head else set()

        found = await asyncio.to_thread(find) if restores else set()
        return [each.path for each in restores if each.path in found]

    async def _plan(self, changes: Sequence[FileChange], *, leave_rebuilt: bool = True, began: float = 0) -> Plan:
        if not changes:
            return Plan.empty()
        return await asyncio.to_thread(plan, self._snapshots, changes, leave_rebuilt=leave_rebuilt, began=began)

    async def diffs(self, since: int = 0) -> list[FileDiff]:
        """From each file without the conversation's changes to the file as it is now."""
        changes = [change for change in (await self._steps(since)).changes if not is_git_state(change.path)]
        planned, steps = await self._plan(changes, leave_rebuilt=False), by_path(changes)
        pairs = [(restore.path, restore.then, restore.now) for restore in planned.forced]
        pairs += [(path, steps[path][0].before, steps[path][-1].after) for path in planned.left if path in steps]
        diffs = await self._diffs(sorted(pairs))
        return [diff._replace(has_other_edits=diff.path in planned.conflicts) for diff in diffs]

    async def with_renames(self, diffs: list[FileDiff]) -> list[FileDiff]:
        def pair() -> list[FileDiff]:
            with self._snapshots.copies() as copies:
                return with_renames(copies, diffs)

        return await asyncio.to_thread(pair) if {"added", "removed"} <= {diff.status for diff in diffs} else diffs

    async def preview(self, restores: Iterable[Restore]) -> list[FileDiff]:
        return await self._diffs([(restore.path, restore.now, restore.then) for restore in restores])

    async def _diffs(self, pairs: Sequence[tuple[str, FileVersion | None, FileVersion | None]]) -> list[FileDiff]:
        def compare() -> list[FileDiff]:
            with self._snapshots.copies() as copies:
                return [file_diff(copies, *pair) for pair in pairs if is_file_change(*pair)]

        return await asyncio.to_thread(compare) if pairs else []

    async def restore(
        self,
        restores: Sequence[Restore],
        cause: Literal["undo", "revert"],
        *,
        rewind: Rewind | None = None,
        redoes: int = 0,
        head: str | None = None,
    ) -> None:
        """`head` is the plan's. Raises `SluiceError`, and then no file has changed."""
        journal, last = Journal(self._snapshots, self._log.id), self._log.last(User)
        move = f"{cause} {redoes} {last.seq if last else 0}"

        def change_files() -> FilesChanged:
            nonlocal restores
            restores = up_to_date(self._snapshots, restores, head)
            changes = journal.begin(move, [FileChange.of(path, now, then) for path, now, then in restores])
            if restores:
                apply(self._snapshots, restores, journal.tag)
            entry = FilesChanged(self._snapshots.workspace, tuple(changes), "", cause, bool(rewind), redoes)
            return replace(entry, head=head_before(self._snapshots, changes))

        async def carry_out() -> None:
            entry = await asyncio.to_thread(change_files)
            try:
                self._log.append(entry)
            except Exception:  # What is not in the log could not be redone.
                apply(self._snapshots, [Restore(path, then, now) for path, now, then in restores], journal.tag)
                raise
            if rewind:
                self._log.append(rewind)
            journal.end()
            await asyncio.to_thread(self._snapshots.claim, entry.changes)

        await asyncio.shield(carry_out())

    async def revert(self, diff: FileDiff, hunk: Hunk | None = None) -> None:
        """Takes back one file of `diffs`, or one of its hunks. Raises `UsageError` if the file has changed since."""
        name = one_line(diff.path, MAX_PATH_CHARS)
        if any(version and version.stamp for version in (diff.before, diff.after)):
            raise UsageError(f"{name} cannot be reverted: snapshots hold no copy of it.")
        if not diff.before:
            restores, what = [Restore(diff.path, diff.after, None)], f"your new file {name}, which no longer exists."
        elif not diff.after:
            restores, what = [Restore(diff.path, None, diff.before)], f"the removal of {name}, which exists again."
        elif hunk:
            with self._snapshots.copies() as copies:
                restores = [Restore(diff.path, diff.after, without_hunk(copies, diff, hunk))]
            what = self._describe(name, hunk)
        elif diff.old_path:
            restores = [Restore(diff.old_path, None, diff.before), Restore(diff.path, diff.after, None)]
            what = f"your changes to {name}, which is {one_line(diff.old_path, MAX_PATH_CHARS)} again."
        else:
            restores, what = [Restore(diff.path, diff.after, diff.before)], f"your changes to {name}."
        await self.restore([*self._lost_folders(restores), *restores], "revert")
        self._log.append(Note(f"The user took back {what}", "files"))

    def _lost_folders(self, restores: Iterable[Restore]) -> list[Restore]:
        """Those that the files go back into, each with the mode that it had."""
        needed = {str(folder) for each in restores if each.then for folder in PurePath(each.path).parents}
        lost = {path for path in needed if not os.path.lexists(os.path.join(self._snapshots.workspace, path))}
        steps = by_path(change for change in self._changes(0) if change.path in lost) if lost else {}
        return [
            Restore(path, None, own[0].before)
            for path, own in steps.items()
            if own[0].before and own[0].before.is_folder
        ]

    def _describe(self, path: str, hunk: Hunk) -> str:
        """Only lines that the model wrote itself are quoted. It may never have been allowed to read the others."""
        written = "".join(call.arguments for item in self._log.forwards(Reply) for call in item.entry.message.calls)
        added = (line[1:].strip() for line in hunk.text[:MAX_NOTE_CHARS].split("\n") if line.startswith("+"))
        own = [line for line in added if line and json.dumps(line, ensure_ascii=False)[1:-1] in written]
        where = f"your change to {path} at line {hunk.stretches[0].new_start + 1}"
        return "\n".join([f"{where}, where you had written:", *own]) if own else f"{where}."

    def last_undo(self) -> Logged[FilesChanged] | None:
        """The latest undo or revert in this workspace that has not been redone."""
        items = [item for item in self._entries(0) if item.entry.cause in ("undo", "revert")]
        done = {item.entry.redoes for item in items}
        open_ = (item for item in reversed(items) if not item.entry.redoes and item.seq not in done)
        return next((item for item in open_ if item.entry.workspace == self._workspace), None)

    async def plan_redo(self, undo: FilesChanged) -> Plan:
        return (await self._plan(undo.changes))._replace(head=undo.head)


def is_file_change(path: str, before: FileVersion | None, after: FileVersion | None) -> bool:
    """Not only a folder that is held, and not git's own state."""
    return not is_git_state(path) and any(each and (each.stamp or not each.is_folder) for each in (before, after))
