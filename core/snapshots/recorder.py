"""Snapshots around the calls of one conversation, and the log entries that say what each changed."""

import asyncio
import contextlib
import os
import shutil
import stat
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Literal

from sluice.core.entries import FileChange, FilesChanged
from sluice.core.files import make_private_folder
from sluice.core.patterns.paths import built_in
from sluice.core.snapshots.plan import GIT_INDEX, Restore
from sluice.core.snapshots.restore import apply
from sluice.core.snapshots.store import Snapshot, SnapshotError, Snapshots, changes_between
from sluice.core.snapshots.tree import is_git_state, is_protected
from sluice.core.text import some


class Recorder:
    """`has_processes` says whether a command has left something running in the sandbox, `has_jobs` anywhere."""

    def __init__(
        self,
        snapshots: Snapshots,
        append: Callable[[FilesChanged], object],
        has_processes: Callable[[], bool],
        has_jobs: Callable[[], bool],
        notify: Callable[[str], None],
    ) -> None:
        self.snapshots = snapshots
        self._append = append
        self._has_processes = has_processes
        self._has_jobs = has_jobs
        self._notify = notify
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
        return await asyncio.to_thread(self.snapshots.take, named, whole=whole or bool(self._watched))

    async def after(self, call_id: str, before: Snapshot, *, confined: bool) -> str:
        """Returns what the model must be told. `confined` means that the call ran unasked in the sandbox."""
        if not confined:
            self._approved.update(before.named)
        try:
            changes, note = await asyncio.to_thread(self._changes_since, before, confined)
        except SnapshotError as error:
            self._notify(note := f"/undo cannot take back what this call changed. {error}")
            return note
        self._record(FilesChanged(self.snapshots.workspace, tuple(changes), call_id), note)
        return note

    async def catch_up(self) -> None:
        """Records what has changed while processes were running in the background."""
        async with self._catching_up:
            if not self._watched:
                return
            with contextlib.suppress(SnapshotError):  # The next call reports it.
                changes, note = await asyncio.to_thread(self._changes_since, self._watched, self._watches_sandbox)
                cause: Literal["job", "call"] = "job" if self._is_between_turns else "call"
                self._record(FilesChanged(self.snapshots.workspace, tuple(changes), cause=cause), note)

    async def end_turn(self) -> None:
        """From here on, a change may as well be the user's as a job's."""
        await self.catch_up()
        self._is_between_turns = True
        self._approved.clear()

    def _record(self, entry: FilesChanged, note: str) -> None:
        if entry.changes:
            self._append(entry)
        if note:
            self._notify(note)

    def _changes_since(self, before: Snapshot, confined: bool) -> tuple[list[FileChange], str]:
        watched = self._watched
        has_processes = self._has_processes()  # First, or what one does just before it ends would be missed.
        has_jobs = self._has_jobs()

        def look() -> list[FileChange]:
            after = self.snapshots.take(before.named, whole=bool(before.tree), limited=False)
            if after.tree:
                self._watched = after._replace(named={}) if has_processes or has_jobs else None
                self._watches_sandbox = has_processes
            return changes_between(before, after)

        changes = look()
        # Only the user can have moved the repository between calls, and a checkout brings protected files with it.
        if before is watched and any(is_git_state(each.path) and each.path != GIT_INDEX for each in changes):
            return changes, ""
        if not (confined and (planted := [change for change in changes if self._is_planted(change)])):
            return changes, ""
        folder = self._set_aside(planted)
        names = some([change.path for change in planted])
        return look(), (
            f"The sandbox may not make files that run by themselves or steer later conversations, "
            f"so {names} went to {folder}. Such a file needs the user's approval."
        )

    def _is_planted(self, change: FileChange) -> bool:
        """The sandbox keeps protected files read-only, but can neither stop a new one nor hold a link."""
        path, before, after = os.path.join(self.snapshots.workspace, change.path), change.before, change.after
        if change.path.startswith(".git/") or change.path in self._approved:
            return False
        folder, name = os.path.split(path)
        if name.lower() == ".git" or (name == "HEAD" and os.path.isdir(f"{folder}/objects")):  # A bare repository too.
            return before is None
        is_link = any(version and stat.S_ISLNK(version.mode) for version in (before, after))
        if is_link and (is_protected(f"{path}/_") or built_in("startup").leads_into(path)):
            return True
        return is_protected(path) and (is_link or bool(after and not after.is_folder and not before))

    def _set_aside(self, planted: Sequence[FileChange]) -> Path:
        """They are moved, not removed, as one may be the user's own, saved just then."""
        folder = self.snapshots.folder / "set-aside" / f"{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(2).hex()}"
        for change in planted:
            if os.path.lexists(path := Path(self.snapshots.workspace, change.path)):
                make_private_folder((folder / change.path).parent)
                path.parent.chmod(path.parent.stat().st_mode | stat.S_IRWXU)
                shutil.move(path, folder / change.path)
        apply(self.snapshots, [Restore(change.path, None, change.before) for change in planted if change.before])
        return folder


def _missing_folders(path: str) -> list[str]:
    return [str(folder) for folder in Path(path).parents if not os.path.lexists(folder)]
