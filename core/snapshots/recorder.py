"""Snapshots around the calls of one conversation, and the log entries that say what each changed."""

import asyncio
import contextlib
import os
from collections.abc import AsyncIterator, Callable, Iterable
from itertools import takewhile
from pathlib import Path
from typing import Literal

from msgspec import Struct

from sluice.core import disk
from sluice.core.cancellation import uninterrupted
from sluice.core.entries import FileChange, FilesChanged, FileVersion
from sluice.core.errors import StoreError
from sluice.core.snapshots import pending
from sluice.core.snapshots.git_state import head_before
from sluice.core.snapshots.git_writers import GitWriters
from sluice.core.snapshots.heartbeat import Heartbeat
from sluice.core.snapshots.origins import of_unknown_origin
from sluice.core.snapshots.planted import planted_among, set_aside
from sluice.core.snapshots.store import (
    Snapshot,
    SnapshotError,
    Snapshots,
    changes_between,
    changes_from,
    without,
)
from sluice.core.snapshots.tree import git_may_have_changed
from sluice.core.store.log import Log

_NOTHING = Snapshot({}, {})


class Running(Struct, eq=False):
    """A call, from `Recorder.begin` to `Recorder.end`."""

    id: str
    before: Snapshot
    confined: bool  # It runs unasked in the sandbox.
    made: set[str] = set()  # Files that snapshots leave out, and that it may have made.
    notes: list[str] = []  # For its result.


class Recorder:
    """Calls and jobs that overlap share one baseline, so each record of a file starts where the one before it ended.

    `has_processes` says whether a command has left something running in the sandbox. `job_calls` gives the ids of the
    calls whose jobs still run, in the sandbox or outside it.
    """

    def __init__(
        self,
        snapshots: Snapshots,
        log: Log,
        heartbeat: Heartbeat,
        has_processes: Callable[[], bool],
        job_calls: Callable[[], set[str]],
        notify: Callable[[str], None],
    ) -> None:
        self.snapshots = snapshots
        self._log = log
        self._heartbeat = heartbeat
        self._has_processes = has_processes
        self._job_calls = job_calls
        self._notify = notify
        self._pending = pending.Pending(snapshots.folder / pending.FOLDER / log.id)
        self._may_have_been_killed = True
        self._running: list[Running] = []
        self._baseline: Snapshot | None = None  # The files as far as they are recorded, while anything may change them.
        self._recorded_ns = 0  # When it last moved on. What a call saw before that may be out of date.
        self._watches_jobs = False
        self._watches_sandbox = False  # Or else only jobs that the user approved.
        self._lock = asyncio.Lock()
        self._is_between_turns = False
        self._is_beside_user = False
        self._approved: set[str] = set()  # The paths that this turn's calls outside the sandbox have named.
        self._git_writers = GitWriters()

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

    async def begin(self, call: Running) -> None:
        """The call is about to run. `end` must follow."""
        async with self._lock:
            before = call.before
            if self._running or before.taken_ns < self._recorded_ns:  # What others have done so far is not its work.
                with contextlib.suppress(SnapshotError):  # Its end reports that.
                    await self._advance(beginning=call)
            base = self._baseline or before
            self._baseline = base._replace(tree=base.tree or before.tree, named=before.named | base.named)
            self._running.append(call)
            if not call.confined:
                self._approved.update(before.named)
                if before.tree:  # Or else it is an edit.
                    self._git_writers.add(call.id)
            await self._keep_on_disk()

    async def end(self, call: Running) -> str:
        """Returns what the model must be told."""
        async with self._lock:
            if call in self._running:
                try:
                    await self._advance(ending=call, call_id=call.id)
                    if call.confined:  # Its hooks are over, and its job, if any, is in the sandbox.
                        self._git_writers.discard(call.id)
                except SnapshotError as error:
                    self._tell([call], f"What this call changed is not recorded for /undo yet. {error}")
                    if self._baseline and self._baseline.tree:  # It is tried again, as if a job were running.
                        self._watches_jobs, self._watches_sandbox = True, self._watches_sandbox or call.confined
                finally:
                    self._running.remove(call)
            self._narrow()
            await self._keep_on_disk()
            return " ".join(call.notes)

    async def catch_up(self) -> None:
        """Records what has changed while processes were running in the background, or since Sluice was killed."""
        async with self._lock:
            with contextlib.suppress(SnapshotError, OSError):  # The next call reports it.
                if self._may_have_been_killed:
                    await self._recover()
                await self._follow_jobs()

    async def keep_commits(self, call_id: str, keep: Callable[[], str]) -> str:
        """Runs what moves the repository for a sandboxed job, so that this cannot pass for the user's checkout."""
        with contextlib.suppress(StoreError):
            await self.catch_up()
        async with self._lock:
            await self._add_git_writer(call_id)
            note = await asyncio.to_thread(keep)
            with contextlib.suppress(SnapshotError, StoreError, OSError):
                await self._follow_jobs(by_sandbox=True)
                self._git_writers.discard(call_id)
        return note

    async def leave_sandbox(self, call: Running) -> None:
        """The rest of the call may write to the repository: a hook runs, or what git did in the sandbox is kept."""
        async with self._lock:
            await self._add_git_writer(call.id)

    async def _add_git_writer(self, call_id: str) -> None:
        """First moves the baseline past what the user has done with git so far."""
        tree = (self._baseline or _NOTHING).tree
        with contextlib.suppress(SnapshotError, StoreError, OSError):  # The call's end reports it.
            if await asyncio.to_thread(git_may_have_changed, self.snapshots.workspace, tree):
                await self._advance(call_id=call_id)
                await self._keep_on_disk()
        self._git_writers.add(call_id)

    async def _follow_jobs(self, *, by_sandbox: bool = False) -> None:
        if self._watches_jobs:
            await self._advance(by_sandbox=by_sandbox)
            self._narrow()
            await self._keep_on_disk()

    @contextlib.asynccontextmanager
    async def beside_user(self) -> AsyncIterator[None]:
        """Around a command of the user's. What changes meanwhile may be its work, unless a call has named the file."""

        async def switch(on: bool) -> None:
            async with self._lock:
                with contextlib.suppress(SnapshotError, StoreError):  # The next call reports it.
                    if self._baseline and self._baseline.tree:
                        await self._advance()
                        self._narrow()
                        await self._keep_on_disk()
                self._is_beside_user = on

        await switch(True)
        try:
            yield
        finally:
            await uninterrupted(switch(False))

    async def leave_out(self, paths: Iterable[str], change: Callable[[], None]) -> None:
        """Makes a change to these files, in a thread, that no record is to hold."""
        named = [self.snapshots.name(path) for path in paths]

        def work() -> None:
            before = None
            with contextlib.suppress(SnapshotError):  # The next call reports it.
                before = self.snapshots.take(named, whole=False)
            change()
            with contextlib.suppress(SnapshotError):
                self.snapshots.claim(changes_between(before, self.snapshots.take(named, whole=False)) if before else ())

        await self.catch_up()
        async with self._lock:
            await uninterrupted(asyncio.to_thread(work))

    async def end_turn(self) -> None:
        """From here on, a change may as well be the user's as a job's."""
        await self.catch_up()
        self._is_between_turns = True
        self._approved.clear()

    async def close(self) -> None:
        """Nothing of the conversation's may be running any more."""
        await self.catch_up()
        if not (
            self._may_have_been_killed or (self._watches_jobs and self.snapshots.problem)
        ):  # Or the next one tries.
            with contextlib.suppress(OSError):
                self._heartbeat.stop()
                self._pending.remove()

    def _narrow(self) -> None:
        """Takes out of the baseline what only the user can change from here on."""
        if base := self._baseline:
            tree = base.tree if self._watches_jobs or any(call.before.tree for call in self._running) else {}
            named = {path: base.named[path] for call in self._running for path in (*call.before.named, *call.made)}
            self._baseline = base._replace(tree=tree, named=named) if tree or self._running else None

    async def _keep_on_disk(self) -> None:
        with contextlib.suppress(OSError):  # Only if Sluice were killed too would that matter.
            if self._may_have_been_killed:
                return
            if self._watches_sandbox or any(call.confined for call in self._running):
                self._heartbeat.start()
            else:
                self._heartbeat.stop()
            if not (base := self._baseline):
                self._pending.end()
            elif self._pending.has_little_to_add(base):
                self._pending.begin(base, self._log.last_seq)
            else:
                await asyncio.to_thread(self._pending.begin, base, self._log.last_seq)

    async def _recover(self) -> None:
        if self._pending.file.exists():
            if kept := await asyncio.to_thread(self._pending.read):
                for folder in {Path(self.snapshots.workspace, path).parent for path in kept.named}:
                    await asyncio.to_thread(disk.remove_drafts, folder)
                now = await asyncio.to_thread(self.snapshots.take, kept.named, whole=kept.is_whole, limited=False)
                changes = self._not_yet_recorded(changes_from(kept.versions, now), kept.taken_seq)
                head = head_before(self.snapshots, changes)
                self._record(FilesChanged(self.snapshots.workspace, changes, cause="job", began=kept.seq, head=head))
            self._pending.remove()
        self._may_have_been_killed = False

    def _not_yet_recorded(self, changes: list[FileChange], after: int) -> tuple[FileChange, ...]:
        items = self._log.forwards(FilesChanged, after=after, rewound=True)
        return tuple(without(changes, (change for item in items for change in item.entry.changes)))

    def _record(self, entry: FilesChanged) -> None:
        if entry.changes:
            self._log.append(entry)

    def _tell(self, calls: Iterable[Running], note: str) -> None:
        self._notify(note)
        for call in calls:
            call.notes.append(note)

    async def _advance(
        self,
        *,
        beginning: Running | None = None,
        ending: Running | None = None,
        call_id: str = "",
        by_sandbox: bool = False,
    ) -> None:
        """Records what has changed since the baseline, and makes the present the baseline."""
        base, more = self._baseline or _NOTHING, beginning.before if beginning else _NOTHING
        has_processes = self._has_processes()  # First, or what one does just before it ends would be missed.
        job_calls = self._job_calls()
        confined = [call for call in self._running if call.confined]

        def look() -> tuple[Snapshot, list[FileChange]]:
            now = self._take(base.named | more.named, whole=bool(base.tree or more.tree), limited=False)
            changes = changes_between(base, now)
            return now, self.snapshots.without_claimed(changes, base.taken_ns) if base.tree else changes

        def work() -> tuple[Snapshot, list[FileChange], set[str], str]:
            now, changes = look()
            if note := self._set_aside(changes, by_sandbox=by_sandbox or bool(confined)):
                now, changes = look()
            if copies := self._copies_of_left_out(changes, new_too=bool(confined)):
                now = now._replace(named=now.named | copies)
                changes = [FileChange(each.name, each.before, copies.get(each.path, each.after)) for each in changes]
            if ending:  # Else this may be interrupted, and the next look would leave out what was claimed.
                self.snapshots.claim(change for change in changes if change.path in base.named)
            return (
                now,
                changes,
                of_unknown_origin(self.snapshots.workspace, changes, base, confined=bool(confined)),
                note,
            )

        now, changes, unknown, note = await asyncio.to_thread(work)
        self._baseline, self._recorded_ns = now, now.taken_ns
        if base.tree:
            self._watches_jobs, self._watches_sandbox = has_processes or bool(job_calls), has_processes
        for call in confined:
            call.made |= now.named.keys() - base.named.keys() - more.named.keys()
        running = job_calls | {call.id for call in self._running if call is not ending}
        changes, is_beside_git = self._git_writers.split(changes, base.named, running)
        is_beside_user = self._is_beside_user or is_beside_git
        by_cause: dict[Literal["job", "brought", "call"], list[FileChange]] = {}
        for change in changes:
            is_unsure = self._is_between_turns or (is_beside_user and change.path not in base.named)
            by_cause.setdefault("job" if is_unsure else "brought" if change.path in unknown else "call", []).append(
                change
            )
        for cause, own in by_cause.items():
            head = head_before(self.snapshots, own)
            self._record(FilesChanged(self.snapshots.workspace, tuple(own), call_id, cause, head=head))
        if note:
            self._tell(confined or filter(None, [ending]), note)

    def _set_aside(self, changes: list[FileChange], *, by_sandbox: bool) -> str:
        """What the sandbox may have planted. Returns a note, if any. `by_sandbox` if it may have run git too."""
        if not (by_sandbox or self._watches_sandbox):
            return ""
        unapproved = [change for change in changes if change.path not in self._approved]
        return set_aside(self.snapshots, planted_among(self.snapshots.workspace, unapproved, by_sandbox=by_sandbox))

    def _copies_of_left_out(self, changes: list[FileChange], *, new_too: bool) -> dict[str, FileVersion | None]:
        """Of a file that has grown past its limit, or a new one such as a key for a test. Or /undo would leave them."""
        left_out = (each for each in changes if each.after and each.after.stamp)
        new = [each.path for each in left_out if (each.before.digest if each.before else new_too)]
        copied = self.snapshots.take(new, whole=False).named if new else {}
        return {path: version for path, version in copied.items() if version and not version.is_folder}


def _missing_folders(path: str) -> list[str]:
    return list(takewhile(lambda folder: not os.path.lexists(folder), map(str, Path(path).parents)))
