"""Snapshots around the calls of one conversation, and the log entries that say what each changed."""

import asyncio
import contextlib
import os
from collections.abc import Callable, Iterable
from itertools import takewhile
from pathlib import Path
from typing import Literal

from sluice.core.entries import FileChange, FilesChanged
from sluice.core.snapshots import pending
from sluice.core.snapshots.plan import GIT_INDEX
from sluice.core.snapshots.planted import is_planted, set_aside
from sluice.core.snapshots.store import Snapshot, SnapshotError, Snapshots, changes_between, changes_from, without
from sluice.core.snapshots.tree import is_git_state
from sluice.core.store.log import Log
from sluice.core.text import some


class Recorder:
    """`has_processes` says whether a command has left something running in the sandbox, `has_jobs` anywhere."""

    def __init__(
        self,
        snapshots: Snapshots,
        log: Log,
        has_processes: Callable[[], bool],
        has_jobs: Callable[[], bool],
        notify: Callable[[str], None],
    ) -> None:
        self.snapshots = snapshots
        self._log = log
        self._has_processes = has_processes
        self._has_jobs = has_jobs
        self._notify = notify
        self._pending = pending.Pending(snapshots.folder / pending.FOLDER / log.id)
        self._may_have_been_killed = True
        self._running: list[Snapshot] = []  # From before the calls that have not ended.
        self._watched: Snapshot | None = None  # The latest, while those processes may still change files.
        self._watches_sandbox = False  # Or else only jobs that the user approved.
        self._catching_up = asyncio.Lock()
        self._is_between_turns = False
        self._approved: set[str] = set()  # The paths that this turn's calls outside the sandbox have named.

    def prepare(self) -> None:
        """Starts on the first snapshot, which copies the workspace."""

        def take() -> None:
            with contextlib.suppress(SnapshotError):  # The call that needs it reports that.
                self.snapshots.take()

        if not self.snapshots.is_ready:
            asyncio.get_running_loop().run_in_executor(None, take)

    async def before(self, paths: Iterable[str], *, whole: bool) -> Snapshot:
        """`paths` are absolute, and copied whatever they are. Raises `SnapshotError`."""
        named = [self.snapshots.name(each) for path in paths for each in (path, *_missing_folders(path))]
        await self.catch_up()
        self._is_between_turns = False
        watched, seq = self._watched, self._log.last_seq
        taken = await asyncio.to_thread(self.snapshots.take, named, whole=whole)
        if watched and taken.tree:  # What a job has written since catching up must be in some record.
            return watched._replace(named=taken.named)
        return taken._replace(seq=seq)

    async def begin(self, before: Snapshot) -> None:
        """The call is about to run. `after` must follow."""
        self._running.append(before)
        await self._keep_on_disk()

    async def after(self, call_id: str, before: Snapshot, *, confined: bool) -> str:
        """Returns what the model must be told. `confined` means that the call ran unasked in the sandbox."""
        if not confined:
            self._approved.update(before.named)
        try:
            changes, note = await asyncio.to_thread(self._changes_since, before, confined)
        except SnapshotError as error:
            changes, note = [], f"/undo cannot take back what this call changed. {error}"
        self._running = [each for each in self._running if each is not before]
        self._record(FilesChanged(self.snapshots.workspace, tuple(changes), call_id), note)
        await self._keep_on_disk()
        return note

    async def catch_up(self) -> None:
        """Records what has changed while processes were running in the background, or since Sluice was killed."""
        async with self._catching_up:
            with contextlib.suppress(SnapshotError, OSError):  # The next call reports it.
                if self._may_have_been_killed:
                    await self._recover()
                if not self._watched:
                    return
                changes, note = await asyncio.to_thread(self._changes_since, self._watched, self._watches_sandbox)
                cause: Literal["job", "call"] = "job" if self._is_between_turns else "call"
                self._record(FilesChanged(self.snapshots.workspace, tuple(changes), cause=cause), note)
        await self._keep_on_disk()

    async def end_turn(self) -> None:
        """From here on, a change may as well be the user's as a job's."""
        await self.catch_up()
        self._is_between_turns = True
        self._approved.clear()

    async def close(self) -> None:
        """Nothing of the conversation's may be running any more."""
        await self.catch_up()
        if not self._may_have_been_killed:
            with contextlib.suppress(OSError):
                self._pending.remove()

    async def _keep_on_disk(self) -> None:
        """The snapshots whose changes are not in the log yet."""
        async with self._catching_up:
            with contextlib.suppress(OSError):  # Only if Sluice were killed too would that matter.
                if self._may_have_been_killed:
                    return
                if not (unlogged := [*self._running, *([self._watched] if self._watched else [])]):
                    self._pending.end()
                elif self._pending.has_little_to_add(unlogged):
                    self._pending.begin(unlogged, self._log.last_seq)
                else:
                    await asyncio.to_thread(self._pending.begin, unlogged, self._log.last_seq)

    async def _recover(self) -> None:
        if self._pending.file.exists():
            if kept := await asyncio.to_thread(self._pending.read):
                now = await asyncio.to_thread(self.snapshots.take, kept.named, whole=kept.is_whole, limited=False)
                changes = self._not_yet_recorded(changes_from(kept.versions, now), kept.taken_seq)
                self._record(FilesChanged(self.snapshots.workspace, changes, cause="job", began=kept.seq), "")
            self._pending.remove()
        self._may_have_been_killed = False

    def _not_yet_recorded(self, changes: list[FileChange], after: int) -> tuple[FileChange, ...]:
        items = self._log.forwards(FilesChanged, after=after, rewound=True)
        return tuple(without(changes, (change for item in items for change in item.entry.changes)))

    def _record(self, entry: FilesChanged, note: str) -> None:
        if entry.changes:
            self._log.append(entry)
        if note:
            self._notify(note)

    def _changes_since(self, before: Snapshot, confined: bool) -> tuple[list[FileChange], str]:
        snapshots, is_call = self.snapshots, before is not self._watched
        has_processes = self._has_processes()  # First, or what one does just before it ends would be missed.
        has_jobs = self._has_jobs()

        def look() -> list[FileChange]:
            seq = self._log.last_seq
            after = snapshots.take(before.named, whole=bool(before.tree), limited=False)
            if not after.tree:
                return changes_between(before, after)
            self._watched = after._replace(named={}, seq=seq) if has_processes or has_jobs else None
            self._watches_sandbox = has_processes
            return snapshots.without_claimed(changes_between(before, after), since=before)

        changes, note = look(), ""
        # Only the user can have moved the repository between calls, and a checkout brings protected files with it.
        is_checkout = not is_call and any(is_git_state(each.path) and each.path != GIT_INDEX for each in changes)
        if confined and not is_checkout:
            unapproved = (change for change in changes if change.path not in self._approved)
            if planted := [change for change in unapproved if is_planted(snapshots.workspace, change)]:
                note = (
                    "The sandbox may not make files that run by themselves or steer later conversations, so "
                    f"{some([change.path for change in planted])} went to {set_aside(snapshots, planted)}. "
                    "Such a file needs the user's approval."
                )
                changes = look()
        if confined and is_call:
            changes = self._with_new_files_copied(changes)
        snapshots.claim(change for change in changes if change.path in before.named)
        return changes, note

    def _with_new_files_copied(self, changes: list[FileChange]) -> list[FileChange]:
        """Also those that snapshots leave out, such as a key made for a test. Or /undo would leave them."""
        new = [each.path for each in changes if not each.before and each.after and each.after.stamp]
        copied = self.snapshots.take(new, whole=False).named if new else {}
        files = {path: version for path, version in copied.items() if version and not version.is_folder}
        return [FileChange(each.name, each.before, files.get(each.path, each.after)) for each in changes]


def _missing_folders(path: str) -> list[str]:
    return list(takewhile(lambda folder: not os.path.lexists(folder), map(str, Path(path).parents)))
