"""Snapshots around the calls of one conversation, and the log entries that say what each changed."""

import asyncio
import contextlib
import os
from collections.abc import Callable, Iterable
from itertools import takewhile
from pathlib import Path
from typing import Literal

from msgspec import Struct

from sluice.core.entries import FileChange, FilesChanged
from sluice.core.snapshots import pending
from sluice.core.snapshots.plan import GIT_INDEX
from sluice.core.snapshots.planted import is_planted, set_aside
from sluice.core.snapshots.store import (
    Snapshot,
    SnapshotError,
    Snapshots,
    changes_between,
    changes_from,
    extended,
    without,
)
from sluice.core.snapshots.tree import is_git_state
from sluice.core.store.log import Log
from sluice.core.text import some


class _Call(Struct, eq=False):
    before: Snapshot
    confined: bool
    notes: list[str] = []  # For its result.


class Recorder:
    """Calls and jobs that overlap share one baseline, so each record of a file starts where the one before it ended.

    `has_processes` says whether a command has left something running in the sandbox, `has_jobs` anywhere.
    """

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
        self._running: list[_Call] = []
        self._baseline: Snapshot | None = None  # The files as far as they are recorded, while anything may change them.
        self._recorded_ns = 0  # When it last moved on. What a call saw before that may be out of date.
        self._watches_jobs = False
        self._watches_sandbox = False  # Or else only jobs that the user approved.
        self._lock = asyncio.Lock()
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
        return await asyncio.to_thread(self._take, named, whole=whole)

    def _take(self, named: Iterable[str], *, whole: bool, limited: bool = True) -> Snapshot:
        seq = self._log.last_seq
        return self.snapshots.take(named, whole=whole, limited=limited)._replace(seq=seq)

    async def begin(self, before: Snapshot, *, confined: bool) -> None:
        """The call is about to run, and `after` must follow. `confined` means that it runs unasked in the sandbox."""
        async with self._lock:
            now, whole = before, bool(before.tree) or self._has_commands
            if before.taken_ns < self._recorded_ns or (whole and not before.tree):
                now = await asyncio.to_thread(self._take, before.named, whole=whole, limited=False)
            self._baseline = extended(self._baseline, now) if self._baseline else now
            self._running.append(_Call(before, confined))
            if not confined:
                self._approved.update(before.named)
            await self._keep_on_disk()

    async def after(self, call_id: str, before: Snapshot) -> str:
        """Returns what the model must be told."""
        async with self._lock:
            if not (call := next((each for each in self._running if each.before is before), None)):
                return ""
            try:
                changes = await self._advance(call)
            except SnapshotError as error:
                changes = ()
                self._tell([call], f"/undo cannot take back what this call changed. {error}")
            finally:
                self._running.remove(call)
            self._record(FilesChanged(self.snapshots.workspace, changes, call_id))
            await self._keep_on_disk()
            return " ".join(call.notes)

    async def catch_up(self) -> None:
        """Records what has changed while processes were running in the background, or since Sluice was killed."""
        async with self._lock:
            with contextlib.suppress(SnapshotError, OSError):  # The next call reports it.
                if self._may_have_been_killed:
                    await self._recover()
                if self._watches_jobs:
                    cause: Literal["job", "call"] = "job" if self._is_between_turns else "call"
                    self._record(FilesChanged(self.snapshots.workspace, await self._advance(None), cause=cause))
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

    @property
    def _has_commands(self) -> bool:
        """Whether a call is running that may change any file."""
        return any(call.before.tree for call in self._running)

    async def _keep_on_disk(self) -> None:
        """The baseline, of which the part that nothing can change any more is dropped first."""
        if base := self._baseline:
            tree = base.tree if self._has_commands or self._watches_jobs else {}
            named = base.named if self._running else {}
            self._baseline = base = base._replace(tree=tree, named=named) if tree or self._running else None
        with contextlib.suppress(OSError):  # Only if Sluice were killed too would that matter.
            if self._may_have_been_killed:
                return
            if not base:
                self._pending.end()
            elif self._pending.has_little_to_add(base):
                self._pending.begin(base, self._log.last_seq)
            else:
                await asyncio.to_thread(self._pending.begin, base, self._log.last_seq)

    async def _recover(self) -> None:
        if self._pending.file.exists():
            if kept := await asyncio.to_thread(self._pending.read):
                now = await asyncio.to_thread(self.snapshots.take, kept.named, whole=kept.is_whole, limited=False)
                changes = self._not_yet_recorded(changes_from(kept.versions, now), kept.taken_seq)
                self._record(FilesChanged(self.snapshots.workspace, changes, cause="job", began=kept.seq))
            self._pending.remove()
        self._may_have_been_killed = False

    def _not_yet_recorded(self, changes: list[FileChange], after: int) -> tuple[FileChange, ...]:
        items = self._log.forwards(FilesChanged, after=after, rewound=True)
        return tuple(without(changes, (change for item in items for change in item.entry.changes)))

    def _record(self, entry: FilesChanged) -> None:
        if entry.changes:
            self._log.append(entry)

    def _tell(self, calls: Iterable[_Call], note: str) -> None:
        self._notify(note)
        for call in calls:
            call.notes.append(note)

    async def _advance(self, ending: _Call | None) -> tuple[FileChange, ...]:
        """Brings the baseline up to the present, and returns the changes. An edit that is `ending` needs no walk."""
        assert self._baseline
        since = base = self._baseline
        if ending and not ending.before.tree:
            since = Snapshot({}, {path: base.named[path] for path in ending.before.named})
        has_processes = self._has_processes()  # First, or what one does just before it ends would be missed.
        has_jobs = self._has_jobs()
        confined = [call for call in self._running if call.confined]
        by_job = not ending and self._watches_sandbox

        def look() -> tuple[Snapshot, list[FileChange], str]:
            after, changes, note = self._changes_since(since, by_call=bool(confined), by_job=by_job)
            if ending:  # Else this may be interrupted, and the next look would leave out what was claimed.
                self.snapshots.claim(change for change in changes if change.path in since.named)
            return after, changes, note

        after, changes, note = await asyncio.to_thread(look)
        self._recorded_ns = after.taken_ns
        if since.tree:
            self._baseline = after
            self._watches_jobs, self._watches_sandbox = has_processes or has_jobs, has_processes
        else:
            self._baseline = base._replace(named=base.named | after.named)
        if note:
            self._tell(confined, note)
        return tuple(changes)

    def _changes_since(
        self, before: Snapshot, *, by_call: bool, by_job: bool
    ) -> tuple[Snapshot, list[FileChange], str]:
        """The flags say what in the sandbox may have made them."""
        snapshots = self.snapshots

        def look() -> tuple[Snapshot, list[FileChange]]:
            after = self._take(before.named, whole=bool(before.tree), limited=False)
            changes = changes_between(before, after)
            return after, snapshots.without_claimed(changes, since=before) if after.tree else changes

        (after, changes), note = look(), ""
        # Only the user can have moved the repository between calls, and a checkout brings protected files with it.
        if by_call or (by_job and not any(is_git_state(each.path) and each.path != GIT_INDEX for each in changes)):
            unapproved = (change for change in changes if change.path not in self._approved)
            if planted := [change for change in unapproved if is_planted(snapshots.workspace, change)]:
                note = (
                    "The sandbox may not make files that run by themselves or steer later conversations, so "
                    f"{some([change.path for change in planted])} went to {set_aside(snapshots, planted)}. "
                    "Such a file needs the user's approval."
                )
                after, changes = look()
        return after, self._with_new_files_copied(changes) if by_call else changes, note

    def _with_new_files_copied(self, changes: list[FileChange]) -> list[FileChange]:
        """Also those that snapshots leave out, such as a key made for a test. Or /undo would leave them."""
        new = [each.path for each in changes if not each.before and each.after and each.after.stamp]
        copied = self.snapshots.take(new, whole=False).named if new else {}
        files = {path: version for path, version in copied.items() if version and not version.is_folder}
        return [FileChange(each.name, each.before, files.get(each.path, each.after)) for each in changes]


def _missing_folders(path: str) -> list[str]:
    return list(takewhile(lambda folder: not os.path.lexists(folder), map(str, Path(path).parents)))
