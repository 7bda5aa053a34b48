"""Wiring for snapshots and work mode's sandbox."""

import asyncio
import contextlib
import gc
import os
from pathlib import Path

from sluice.core.config import Config
from sluice.core.entries import DiffStat, Epoch, FilesChanged
from sluice.core.errors import SluiceError, StoreError
from sluice.core.gate.parts import Part
from sluice.core.gate.path_inspector import PathInspector
from sluice.core.gate.runner import Runner
from sluice.core.home import Home
from sluice.core.patterns.paths import built_in
from sluice.core.process.jobs import Job, Jobs
from sluice.core.protocol import Notify
from sluice.core.sandbox import bubblewrap
from sluice.core.sandbox import work as work_sandbox
from sluice.core.sandbox.staged_git import StagedGit
from sluice.core.snapshots import pending
from sluice.core.snapshots.heartbeat import Heartbeat, Stopped
from sluice.core.snapshots.history import ChangeHistory
from sluice.core.snapshots.planted import set_aside_after_kill
from sluice.core.snapshots.recorder import Recorder
from sluice.core.snapshots.store import Snapshots
from sluice.core.store.database import storable
from sluice.core.store.log import USER_OUTPUT, Log
from sluice.core.store.store import Store


class Work:
    """One conversation's sandbox, and its record of what changed in the workspace."""

    def __init__(self, snapshots: Snapshots, home: Home, log: Log, jobs: Jobs, notify: Notify) -> None:
        workspace = Path(snapshots.workspace)
        self._snapshots = snapshots
        self._state = log.state
        self._notify = notify
        self._has_told_limits = False
        self._telling: asyncio.Task[None] | None = None
        self._sandbox = work_sandbox.WorkSandbox(workspace, home.sandbox_of(workspace), log.id)
        self._jobs = jobs
        heartbeat = Heartbeat(home.heartbeats / log.id, snapshots.workspace)
        self._recorder = Recorder(
            snapshots,
            log,
            heartbeat,
            lambda: self._sandbox.namespaces.has_processes,
            lambda: {job.call_id for job in self.jobs_since(0)},
            notify,
        )
        self.beside_user = self._recorder.beside_user
        self.changes = ChangeHistory(log, snapshots, self._recorder.catch_up)
        self.runner = Runner(self._recorder, self._sandbox, notify)

    def jobs_since(self, moment: float) -> list[Job]:
        """Those of the model's that it has started since then, and that still run."""
        return [job for job in self._jobs.running if job.call_id != USER_OUTPUT and job.started >= moment]

    def begin_turn(self) -> None:
        """It does not wait, so that an interruption always finds the turn begun."""
        if self._state.work and not self._has_told_limits:
            self._telling = asyncio.create_task(self.tell_limits())

    async def end_turn(self) -> None:
        if self._telling:
            self._telling.cancel()
        with contextlib.suppress(StoreError):  # The turn has reported it.
            await self._recorder.end_turn()

    async def tally(self, since: int) -> tuple[DiffStat, ...] | None:
        """The files changed since a place in the log. None if finding none proves nothing."""
        with contextlib.suppress(SluiceError, OSError):  # The calls have reported it.
            await self._recorder.catch_up()
            diffs = await self.changes.with_renames(await self.changes.diffs(since))
            changed = tuple(DiffStat(storable(d.path), d.added, d.removed, storable(d.old_path)) for d in diffs)
            return changed if changed or not (self._snapshots.problem or await self.changes.unsure(since)) else None
        return None

    async def tell_limits(self) -> None:
        """Says what work mode cannot cover here, and otherwise gets ready for it."""
        sandbox_problem = await asyncio.to_thread(lambda: bubblewrap.problem() or work_sandbox.problem())
        await asyncio.to_thread(self._snapshots.survey)
        self._has_told_limits = True
        if self._snapshots.too_large:
            self._notify(f"{self._snapshots.problem} Edits and commands still ask.", assertive=True)
        elif sandbox_problem:
            self._notify(f"Without a sandbox, work mode covers only the edit tools. {sandbox_problem}", assertive=True)
        else:
            self._recorder.prepare()

    async def close(self) -> None:
        await asyncio.to_thread(self._sandbox.namespaces.close)
        with contextlib.suppress(StoreError):
            await self._recorder.close()

    async def catch_up(self) -> None:
        """Records what background jobs have changed."""
        with contextlib.suppress(StoreError):
            await self._recorder.catch_up()


def get_ready_for_commands() -> None:
    """Loads the shell's parser and the protected paths, and tries the sandbox. These would hold up the first call."""
    from sluice.core.gate.shell.analysis import analyse

    analyse("sh -c 'ls .'", Part("shell", "tool", ""), "/", {})
    for kind in "credentials", "configuration", "startup":
        built_in(kind).match("/")
    if bubblewrap.problem():
        bubblewrap.problem.cache_clear()  # It may have passed, or been mended, by the first command.
    gc.collect(1)  # Or the first collection, in the middle of a turn, would look through all that has been loaded.


def snapshots_of(workspace: Path, home: Home, config: Config) -> Snapshots:
    inspector = PathInspector(workspace, home, config.settings.policy, ())
    return Snapshots(workspace, home.of_workspace(workspace), inspector.is_secret)


def clear_up_after(stopped: Stopped, home: Home, config: Config) -> str:
    """Finishes the sandboxed commands of a Sluice that did not live to do so. Returns a notice, if there is any."""
    log_id, workspace, by_ns = stopped
    with contextlib.closing(snapshots_of(workspace, home, config)) as snapshots:
        try:
            note = set_aside_after_kill(snapshots, log_id, by_ns) if workspace.is_dir() else ""
        except (SluiceError, OSError) as error:
            note = f"Look for files that it may not make, such as a new AGENTS.md. Sluice could not: {error}"
    notes = [note]
    # Only now, or a planted file could pass for one that the user's checkout brought.
    sandbox = work_sandbox.WorkSandbox(workspace, home.sandbox_of(workspace), log_id)
    for git in StagedGit.left_in(sandbox) if os.path.isdir(workspace / ".git") else ():
        notes += git.finish(after_kill=True), "For what git had done by then, see `git status` and `git stash list`."
    note = " ".join(filter(None, dict.fromkeys(notes)))
    return note and f"Sluice was killed during a command in {workspace}. {note}"


def workspaces_of(log: Log) -> set[str]:
    named = {item.entry.workspace for item in log.forwards(FilesChanged, rewound=True)}
    named |= {item.entry.workspace for item in log.forwards(Epoch, rewound=True)}
    return {log.header.workspace, *named} - {""}


async def prune(store: Store, home: Home, config: Config, workspace: Path) -> None:
    """Drops the copies that no stored conversation needs, and the oldest of those past the limit."""
    if not home.of_workspace(workspace).exists():
        return
    changes = [
        change
        for entry in store.file_changes()
        if entry.workspace == storable(str(workspace))
        for change in entry.changes
    ]
    wanted = [version.digest for change in changes for version in (change.before, change.after) if version]
    for file in (home.of_workspace(workspace) / pending.FOLDER).glob("*"):
        if store.has(file.name):
            if kept := await asyncio.to_thread(pending.Pending(file).read):
                wanted[:0] = [version.digest for version in kept.versions.values() if version]
        else:
            file.unlink(missing_ok=True)
    with contextlib.closing(snapshots_of(workspace, home, config)) as snapshots:
        await asyncio.to_thread(snapshots.prune, wanted)
