"""What taking changes back would do to each file, with later edits by anyone else kept. Nothing is changed."""

import contextlib
import math
import os
import stat
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple, Self

from sluice.core.entries import FileChange, FileVersion
from sluice.core.patterns.tables import listed
from sluice.core.process.git import GitFailed
from sluice.core.process.git_index import merged_index
from sluice.core.snapshots.copies import Copies, NoCopy
from sluice.core.snapshots.merge import merge
from sluice.core.snapshots.store import Snapshots
from sluice.core.snapshots.tree import is_git_state

GIT_INDEX = ".git/index"


class Restore(NamedTuple):
    path: str
    now: FileVersion | None  # None where there is no file.
    then: FileVersion | None


class Plan(NamedTuple):
    restores: list[Restore]  # A file in conflict goes back only as far as the change that stands in the way.
    forced: list[Restore]  # The same, with those files going all the way back.
    conflicts: dict[str, str]  # By path, the later change that would be lost.
    left: dict[str, str]  # The paths that cannot go back at all, each with why.

    @classmethod
    def empty(cls) -> Self:
        return cls([], [], {}, {})


def by_path(changes: Iterable[FileChange]) -> dict[str, list[FileChange]]:
    """Each path's changes in order. Those that follow on from each other are joined, and dropped if they cancel."""
    steps: defaultdict[str, list[FileChange]] = defaultdict(list)
    for change in changes:
        own = steps[change.path]
        if own and own[-1].after == change.before:
            change = FileChange(change.name, own.pop().before, change.after)
        if change.before != change.after:
            own.append(change)
    return {path: own for path, own in sorted(steps.items()) if own}


def plan(snapshots: Snapshots, changes: Iterable[FileChange], staged_at: float = math.inf) -> Plan:
    """`staged_at` is when the last of the changes to git's index was made."""
    steps = by_path(changes)
    join_index = partial(_merged_index, snapshots.workspace, _head_moved_on(snapshots.workspace, steps, staged_at))
    current = snapshots.take(steps, whole=False).named
    safe, forced, conflicts, left = {}, {}, {}, {}
    with snapshots.copies() as copies:
        for path, own in steps.items():
            now = current[path]
            join = join_index if path == GIT_INDEX else _merged
            then, conflict = _walk_back(own, now, partial(join, copies))
            furthest = own[0].before if conflict else then
            try:
                for target in {then, furthest} - {now}:
                    _require_copies(copies, Restore(path, now, target), own[-1], bool(conflict))
            except NoCopy as problem:
                left[path] = str(problem)
                continue
            safe[path], forced[path] = Restore(path, now, then), Restore(path, now, furthest)
            if conflict:
                conflicts[path] = conflict
    result = Plan([], [], conflicts, left)
    git = _git_as_a_whole(forced, result)
    for found, restores in (safe, result.restores), (forced, result.forced):
        files = {path: each for path, each in found.items() if not is_git_state(path)} | git
        files = {path: each for path, each in files.items() if each.now != each.then}
        _keep_folders_sound(snapshots.workspace, files, left)
        restores += sorted(files.values(), key=lambda each: each.path)
    return result


def up_to_date(snapshots: Snapshots, restore: Restore) -> Restore:
    """What the user has staged since the plan was made stays staged. A change to any other file stops an undo."""
    if restore.path != GIT_INDEX or (now := snapshots.take([GIT_INDEX], whole=False).named[GIT_INDEX]) == restore.now:
        return restore
    with snapshots.copies() as copies:
        then = _merged_index(snapshots.workspace, False, copies, restore.now, now, restore.then)
    return Restore(GIT_INDEX, now, then or now)


def _walk_back(
    steps: Sequence[FileChange], now: FileVersion | None, join: Callable[..., FileVersion | None]
) -> tuple[FileVersion | None, str]:
    """The earliest version that keeps every later change, and what stands in the way of an earlier one."""
    then, remaining = now, list(steps)
    while remaining:
        # It may be back at an earlier version already, as it is where the records of two agents overlap.
        if then in (befores := [step.before for step in remaining]):
            del remaining[befores.index(then) :]
            continue
        step = remaining.pop()
        if then == step.after:
            then = step.before
        elif merged := join(step.after, then, step.before):
            then = merged
        else:
            deed = "removed" if then is None else "made anew" if step.after is None else "changed in the same place"
            return then, f"It was {deed} afterwards."
    return then, ""


def _merged(
    copies: Copies, base: FileVersion | None, ours: FileVersion | None, theirs: FileVersion | None
) -> FileVersion | None:
    if not (base and ours and theirs) or len({stat.S_IFMT(each.mode) for each in (base, ours, theirs)}) > 1:
        return None
    mode = theirs.mode if ours.mode == base.mode else ours.mode
    if base.digest in (ours.digest, theirs.digest) and not (base.stamp or ours.stamp or theirs.stamp):
        return FileVersion(mode, theirs.digest if ours.digest == base.digest else ours.digest)
    with contextlib.suppress(NoCopy):
        data = merge(*(copies.get(each.digest) for each in (base, ours, theirs))) if stat.S_ISREG(mode) else None
        if data is not None:
            return FileVersion(mode, copies.put(data, ours.digest))
    return None


def _head_moved_on(workspace: str, undone: Collection[str], since: float) -> bool:
    """Whether the user has committed or switched since, to where this undo leaves them."""
    with contextlib.suppress(OSError):
        branch = os.fsdecode(Path(workspace, ".git/HEAD").read_bytes()).removeprefix("ref: ").strip()
        is_undone = any(f".git/{name}" in undone for name in ("HEAD", "packed-refs", branch))
        return not is_undone and Path(workspace, ".git/logs/HEAD").stat().st_mtime > since
    return False


def _merged_index(
    workspace: str,
    keep_committed: bool,
    copies: Copies,
    base: FileVersion | None,
    ours: FileVersion | None,
    theirs: FileVersion | None,
) -> FileVersion | None:
    with contextlib.suppress(NoCopy, GitFailed):
        sides = [copies.get(each.digest) if each else b"" for each in (base, ours, theirs)]
        if ours:
            return FileVersion(
                ours.mode, copies.put(merged_index(workspace, *sides, keep_committed=keep_committed), ours.digest)
            )
    return None


def _require_copies(copies: Copies, restore: Restore, last: FileChange, conflict: bool) -> None:
    """Raises `NoCopy`. A file that snapshots leave out is never removed: it may be the only one, under a new name."""
    _, now, then = restore
    is_unheld = (now and now.stamp) or (last.after and last.after.stamp)
    if (then and then.stamp) or (is_unheld and not then) or (conflict and now and now.stamp):
        raise NoCopy("Snapshots hold no copy of it.")
    if then and then.digest:
        copies.get(then.digest)


def _git_as_a_whole(forced: dict[str, Restore], plan: Plan) -> dict[str, Restore]:
    """The repository goes back as a whole, and only if nobody has moved it on since. It is never a conflict."""
    git = {path: each for path, each in forced.items() if is_git_state(path)}
    stuck = {
        path for found in (plan.conflicts, plan.left) for path in list(found) if is_git_state(path) and found.pop(path)
    }
    if stuck:
        plan.left[".git"] = "The repository has moved on since, so its commits and branches stay."
        return {}
    return git


def _keep_folders_sound(workspace: str, restores: dict[str, Restore], left: dict[str, str]) -> None:
    """A folder goes only if nothing else is in it, and nothing is written through a link or below a file."""
    for path, (_, now, then) in sorted(restores.items(), reverse=True):
        if now and now.is_folder and not (then and then.is_folder):
            names = set(os.listdir(os.path.join(workspace, path))) - listed("workspace", "caches")
            if not all((inner := restores.get(f"{path}/{name}")) and not inner.then for name in names):
                del restores[path]
                if then:
                    left[path] = "A folder with other files in it has taken its place."
    for path, restore in sorted(restores.items()):
        if restore.then and not leads_through_folders(workspace, path, restores):
            del restores[path]
            left[path] = "Its path now leads through a link or a file."


def leads_through_folders(workspace: str, path: str, restores: dict[str, Restore]) -> bool:
    while (path := os.path.dirname(path)) not in ("", "/"):
        if restore := restores.get(path):
            return bool(restore.then and restore.then.is_folder)
        absolute = os.path.join(workspace, path)
        if os.path.islink(absolute) or os.path.isfile(absolute):
            return False
    return True
