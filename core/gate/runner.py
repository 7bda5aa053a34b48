"""Running a call that the gate has let through: a snapshot before it, its sandbox, and a snapshot after it."""

import asyncio
import contextlib
import os
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from sluice.core.cancellation import uninterrupted
from sluice.core.errors import ToolError
from sluice.core.gate import confinement, hooked
from sluice.core.gate.calls import Call
from sluice.core.gate.checkouts import protected_by_git
from sluice.core.gate.judge import runs_command
from sluice.core.gate.linked_packages import unseen_packages
from sluice.core.gate.parts import Part
from sluice.core.gate.policy import Line
from sluice.core.gate.work_view import git_files_out_of_sight, run_indirectly, work_view
from sluice.core.patterns.paths import within
from sluice.core.process.hooks import Hooks
from sluice.core.protocol import Notify
from sluice.core.sandbox.hints import hint, hint_outside, names_behind
from sluice.core.sandbox.staged_git import StagedGit, uses_reftable
from sluice.core.sandbox.work import WorkSandbox
from sluice.core.snapshots.recorder import Recorder, Running
from sluice.core.snapshots.store import Snapshot, SnapshotError
from sluice.core.snapshots.tree import Kind, Tree, notable_nodes
from sluice.core.text import some
from sluice.core.tools.tool import Output

_ARCHIVERS = "zip", "tar", "7z", "7za", "7zz", "rar", "jar"
_GIT_IN_JOB = (
    "Until this job ends, other commands do not see its git changes (branch, commits, stash). "
    "Before you use git again, wait for the job or stop it. Start a server in a call without git."
)


class NotReady(ToolError):
    """The sandbox or the snapshot that a call relies on cannot be had."""


class Prepared(NamedTuple):
    """All that a call needs in order to run."""

    before: Snapshot | None = None
    prefix: Sequence[str] = ()  # It goes before a command's arguments.
    in_work_sandbox: bool = False
    hidden: Sequence[str] = ()  # The names of the files that look empty there.
    git: StagedGit | None = None
    shown: Iterable[str] = ()  # The paths that it sees read-only.


def _changes(parts: Sequence[Part]) -> list[Part]:
    return [part for part in parts if part.not_read_only_reason and not part.internal]


def _changes_repository(call: Call) -> bool:
    return any(part.runs_git for part in _changes(call.judgement.parts))


class Runner:
    """For all the agents of one conversation."""

    def __init__(self, recorder: Recorder, sandbox: WorkSandbox, notify: Notify) -> None:
        self._recorder = recorder
        self._snapshots = recorder.snapshots
        self._sandbox = sandbox
        self._notify = notify
        self._told = ""  # Why there are no snapshots, as the user last heard it.
        self._editing = asyncio.Lock()

    def lock_for(self, call: Call) -> contextlib.AbstractAsyncContextManager[None]:
        """To hold around `prepare` and `run`. Edits whose snapshots overlapped could not be undone one by one."""
        return self._editing if call.tool.kind == "edit" else contextlib.nullcontext()

    def expect(self, call: Call) -> None:
        """While its card waits, the first snapshot can be taken."""
        if not all(part.is_edit for part in _changes(call.judgement.parts)):
            self._recorder.prepare()

    def refuse_if_only_in_sandbox(self, call: Call) -> None:
        """Before its card, as the file tools would not find what a command has put in the sandbox's own /tmp."""
        effects = call.effects
        for path in map(str, effects.writes if effects.tool == "edit_file" else effects.reads):
            if call.judge.mode.work and not os.path.lexists(path) and os.path.lexists(self._sandbox.locate(path)):
                raise ToolError(f"{path} is in the sandbox's own /tmp, which only commands see. Use shell.")

    async def write_for_user(self, paths: Sequence[Path], write: Callable[[Sequence[Path]], None]) -> None:
        """The change is the user's own, so a command or a job that runs meanwhile must not be blamed for it."""
        await self._recorder.leave_out(map(os.path.realpath, paths), partial(write, paths))

    async def prepare(self, call: Call, *, approved: bool) -> Prepared:
        """Raises `NotReady`."""
        parts, verdict = call.judgement
        works = verdict.line is Line.WORK and not approved
        before = await self._snapshot(call, required=works or (not approved and any(part.discard for part in parts)))
        if not runs_command(call.effects):
            if works and before:
                self._refuse_indirect(before.named)
            return Prepared(before)
        try:
            if works:
                return await asyncio.to_thread(self._in_work_sandbox, call, before)
            prefix = partial(confinement.prefix, call.judge, call.judgement, approved, self._sandbox.folder)
            return Prepared(before, await asyncio.to_thread(prefix) if verdict.sandboxed else prefix())
        except OSError as error:
            raise NotReady(f"The sandbox cannot be set up: {error}.") from error

    async def _snapshot(self, call: Call, *, required: bool) -> Snapshot | None:
        changes, before = _changes(call.judgement.parts), None
        if not changes or call.judge.mode.plan:
            return None
        whole = not all(part.is_edit for part in changes)
        with contextlib.suppress(SnapshotError):  # It is `problem` too.
            if required and not self._snapshots.tree:  # Only a workspace of a modest size is one to work in unasked.
                await asyncio.to_thread(self._snapshots.survey)
            before = await self._recorder.before(self._named_files(changes), whole=whole)
        if problem := self._snapshots.problem if whole or required or not before else "":
            if required:
                raise NotReady(problem)
            if problem != self._told:
                self._notify(f"/undo cannot take back {'what commands do' if before else 'changes'}. {problem}")
            self._told = problem
        return before

    def _named_files(self, changes: Sequence[Part]) -> set[str]:
        """Those that the call says it will change. They are copied even if snapshots otherwise leave them out."""
        named = {touch.real for part in changes for touch in part.touches if touch.reach == "write"}
        named |= {touch.real for part in changes if part.changes_files for touch in part.touches if touch.inside}
        # Also outside the workspace, or /undo would remove the only copy of a file that was brought in.
        removals = (part for part in changes if part.plain_words[:1] in (("mv",), ("rm",)))
        named |= {touch.real for part in removals for touch in part.touches}
        # In a workspace that is too large, no walk finds where the files went.
        named |= {path for part in changes for path in part.destinations if within(path, self._snapshots.workspace)}
        if any(part.discard for part in changes):
            private = (path for path, node in notable_nodes(self._snapshots.tree) if node.kind is Kind.PRIVATE)
            named |= {os.path.join(self._snapshots.workspace, path) for path in private}
        return {path for path in named if not os.path.isdir(path)}

    def _refuse_indirect(self, edited: Iterable[str]) -> None:
        """The sandbox keeps these files read-only, and an edit must not be the way around it."""
        workspace = self._snapshots.workspace
        for protected in run_indirectly(workspace, self._snapshots.tree):
            if name := next((name for name in edited if within(os.path.join(workspace, name), protected)), None):
                raise NotReady(f"{name} runs by itself, or steers later conversations, under another name.")

    def _refuse_stuck_git(self, call: Call, tree: Tree) -> None:
        workspace, line = self._snapshots.workspace, call.effects.command
        if uses_reftable(workspace):
            raise NotReady("This repository keeps its branches in the reftable format, which the sandbox cannot write.")
        protected = [path for path, node in notable_nodes(tree) if node.kind is Kind.PROTECTED]
        if stuck := protected_by_git(call.judgement.parts, line, workspace, protected, self._sandbox.locate):
            raise NotReady(f"Git would have to write {some(stuck)}, which the sandbox cannot change.")
        if unseen := git_files_out_of_sight(workspace):
            raise NotReady(f"Git needs {some(unseen)} here, which the sandbox cannot see.")

    def _in_work_sandbox(self, call: Call, before: Snapshot | None) -> Prepared:
        mode, workspace = call.judge.mode, self._snapshots.workspace
        if not (tree := before.tree if before else self._snapshots.survey()):
            raise NotReady(self._snapshots.problem or f"The workspace {workspace} cannot be read.")
        if before and _changes_repository(call):
            self._refuse_stuck_git(call, tree)
        rules = *mode.ask_paths, *mode.block_paths
        view = work_view(self._sandbox, tree, rules, call.judge.inspector, writable=bool(before))
        inside = (path for path in (*view.hidden, *view.stand_ins) if path.startswith(f"{workspace}/"))
        hidden = [name for name in map(self._snapshots.name, inside) if ".git/" not in name]
        git = None
        if mode.has_repository and any(part.runs_git for part in call.judgement.parts):
            git = StagedGit.create(self._sandbox, hidden, keep=bool(before) and _changes_repository(call))
            view = git.mounted_in(view)
        return Prepared(before, self._sandbox.prefix(view), True, hidden, git, view.shown)

    async def run(self, call: Call, prepared: Prepared, hooks: Hooks) -> Output:
        call.ctx.confine = lambda argv: [*prepared.prefix, *argv]
        running = Running(call.id, prepared.before, prepared.in_work_sandbox) if prepared.before else None
        try:
            if running:
                await self._recorder.begin(running)
            # Within the snapshots, so that /undo takes back a formatter's work too.
            on_hook = partial(self._recorder.leave_sandbox, running) if running and running.confined else None
            output = await hooked.after_call(hooks, call, await call.tool.run(call.args, call.ctx), on_hook)
        finally:  # A call that fails or is interrupted may have changed files too.
            notes = [] if prepared == Prepared() else await uninterrupted(self._finish(call, prepared, running))
        if (task := asyncio.current_task()) and task.cancelling():
            raise asyncio.CancelledError
        if prepared.in_work_sandbox:
            workspace = self._snapshots.workspace
            packages = unseen_packages(output.text, workspace, prepared.shown)
            hidden = chain(packages, names_behind(workspace, prepared.hidden))
            notes.append(hint(call.effects.command, output.text, failed=output.is_error, hidden=hidden))
        elif output.is_error and call.effects.command and self._sandbox.namespaces.has_processes:
            notes.append(hint_outside(call.effects.command))
        lines = [f"[{note}]" for note in notes if note]
        return replace(output, text="\n".join([output.text.rstrip("\n"), *lines])) if lines else output

    async def _finish(self, call: Call, prepared: Prepared, running: Running | None) -> list[str]:
        """Returns what the model is told."""
        notes = []
        if git := prepared.git:
            if git.unseen:
                notes.append(f"Git in the sandbox neither sees nor commits changes to {some(git.unseen)}.")
            if call.ctx.jobs.defer(call.id, partial(self._recorder.keep_commits, call.id, git.finish)):
                notes.append(_GIT_IN_JOB if git.keeps else "")
            else:
                if running and git.keeps:
                    await self._recorder.leave_sandbox(running)
                if note := await asyncio.to_thread(git.finish):
                    self._notify(note)
                    notes.append(note)
        elif prepared.hidden and any(part.runs_git for part in call.judgement.parts):
            notes.append(f"In the sandbox {some(prepared.hidden)} looked empty, and so may seem changed to git.")
        if packed := self._packed(call, prepared.hidden):
            notes.append(f"The sandbox hides credential files, so these are empty if they were packed: {some(packed)}.")
        if running:
            notes.append(await self._recorder.end(running))
            if copies := self._empty_copies(running.made, prepared.hidden):
                notes.append(f"The sandbox hides credential files, so a copy of one is empty: {some(copies)}.")
        return notes

    def _packed(self, call: Call, hidden: Iterable[str]) -> list[str]:
        packers = (part for part in call.judgement.parts if part.plain_words and part.plain_words[0] in _ARCHIVERS)
        reached = [touch.real for part in packers for touch in part.touches]
        return [name for name in hidden if any(within(f"{self._snapshots.workspace}/{name}", each) for each in reached)]

    def _empty_copies(self, made: Iterable[str], hidden: Iterable[str]) -> list[str]:
        names = set(map(os.path.basename, hidden))
        alike = (Path(self._snapshots.workspace, path) for path in sorted(made) if os.path.basename(path) in names)
        return [self._snapshots.name(str(path)) for path in alike if path.is_file() and not path.stat().st_size]
