"""What taking changes back would do to each file, with later edits by anyone else kept. Nothing is changed."""

import contextlib
import os
import stat
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import PurePath
from typing import NamedTuple, Self

from sluice.core.entries import FileChange, FileVersion
from sluice.core.patterns.tables import listed
from sluice.core.snapshots.copies import EMPTY_DIGEST, Copies, NoCopy
from sluice.core.snapshots.git_state import INDEX, head_with, held_refs, joined_index
from sluice.core.snapshots.ignores import Ignores
from sluice.core.snapshots.merge import merge
from sluice.core.snapshots.refs import RefChange, ref_changes
from sluice.core.snapshots.store import Snapshots
from sluice.core.snapshots.tree import Kind, Walk, is_git_state
from sluice.core.text import one_line, some


class Restore(NamedTuple):
    path: str
    now: FileVersion | None  # None where there is no file.
    then: FileVersion | None


class Plan(NamedTuple):
    restores: list[Restore]  # A file in conflict goes back only as far as the change that stands in the way.
    forced: list[Restore]  # The same, with those files going all the way back.
    conflicts: dict[str, str]  # By path, the later change that would be lost.
    left: dict[str, str]  # The paths that cannot go back at all, each with why.
    head: str | None = None  # The commit that git's earlier index belonged to.
    refs: Sequence[RefChange] | None = ()  # What `forced` does to branches and tags. None if git cannot tell.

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


def plan(snapshots: Snapshots, changes: Iterable[FileChange], *, leave_rebuilt: bool = True, began: float = 0) -> Plan:
    """With `leave_rebuilt`, a file that a build may have changed since is left as it is, and is no conflict.

    Nor is a commit that a remote has, if it was made before the changes `began`.
    """
    steps = by_path(changes)
    current = snapshots.take(steps, whole=False).named
    safe, forced, conflicts, left = {}, {}, {}, {}
    ignores, walk = Ignores(snapshots.workspace), Walk(snapshots.workspace, {}, lambda _: False)
    with snapshots.copies() as copies:
        unknown = tuple(f"{path}/" for path, own in steps.items() if own[0].before and own[0].before.stamp)
        for path, own in steps.items():
            if path.startswith(unknown) and not own[0].before:
                left[path] = "It may have been there before, unseen."
                continue
            now = current[path]
            # TypeScript's record of what it has built would no longer match the output, some of which is not held.
            if path.endswith(".tsbuildinfo") and ignores.hides(path):
                safe[path] = forced[path] = Restore(path, now, None)
                continue
            join = partial(joined_index, snapshots.workspace) if path == INDEX else merge_versions
            then, conflict = _walk_back(own, now, partial(join, copies))
            if conflict and leave_rebuilt and _is_generated(walk, path):
                left[path] = "It has changed since, in a folder that builds or installs write to."
                continue
            furthest = own[0].before if conflict else then
            try:
                for target in {then, furthest} - {now}:
                    _require_copies(copies, Restore(path, now, target), own[-1], bool(conflict or unknown))
                    _require_own_folder(os.path.dirname(os.path.join(snapshots.workspace, path)))
            except NoCopy as problem:
                left[path] = str(problem)
                continue
            if then != now and _is_too_large(now):
                then, conflict = now, "It is too large for a snapshot now. If it is overwritten, it is lost for good."
            safe[path], forced[path] = Restore(path, now, then), Restore(path, now, furthest)
            if conflict:
                conflicts[path] = conflict
        last_steps = (own[-1] for path, own in steps.items() if is_git_state(path))
        left |= dict.fromkeys(held_refs(snapshots.workspace, copies, last_steps), "It has moved on.")
    result = Plan([], [], conflicts, left)
    git = _git_as_a_whole(forced, result)
    moved = {path: each.then for path, each in git.items() if each.now != each.then and path != INDEX}
    refs = ref_changes(snapshots, moved, began) if moved else ()
    if published := [each.name for each in refs or () if each.is_published]:
        conflicts[".git"] = f"A remote already has commits that would be dropped from {some(published)}."
    for found, restores in (safe, result.restores), (forced, result.forced):
        files = {path: each for path, each in found.items() if not is_git_state(path)}
        files |= {} if published and found is safe else git
        files = {path: each for path, each in files.items() if each.now != each.then}
        for path, old in _keep_only_copies(steps, files, left).items():
            left[path] = f"It holds what {one_line(old)} held, and that name is not free."
        for conflict in conflicts if found is safe else ():
            if staying := _keep_only_copies(steps, files, [conflict]):
                conflicts[conflict] += f" If it is kept, what it held before stays in {some(list(staying))}."
        _keep_folders_sound(snapshots.workspace, files, left)
        restores += sorted(files.values(), key=lambda each: each.path)
    return result._replace(refs=refs)


def up_to_date(snapshots: Snapshots, restores: Sequence[Restore], head: str | None) -> list[Restore]:
    """What the user has staged since the plan was made stays staged. A change to any other file stops an undo.

    If HEAD will not be at `head`, which the old index belonged to, no reversal of the commits between is staged.
    """
    if not (planned := next((each for each in restores if each.path == INDEX), None)):
        return list(restores)
    now = snapshots.take([INDEX], whole=False).named[INDEX]
    coming = head_with(snapshots, {each.path: each.then for each in restores})
    commits = ("", "") if head is None or coming in (None, head) else (head, coming or "")
    if now == planned.now and not any(commits):
        return list(restores)
    with snapshots.copies() as copies:
        then = joined_index(snapshots.workspace, copies, planned.now, now, planned.then, commits)
    return [Restore(INDEX, now, then or now) if each is planned else each for each in restores]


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


def merge_versions(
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


def _is_generated(walk: Walk, path: str) -> bool:
    """Whether it is in a folder of build output or dependencies, where no snapshot sees what commands do."""
    folders = () if os.path.isabs(path) or is_git_state(path) else PurePath(path).parents[:-1]
    return any(walk.folder_kind(str(each), each.name) in (Kind.BUILD, Kind.DEPENDENCIES) for each in folders)


def _is_too_large(version: FileVersion | None) -> bool:
    """Whether snapshots leave it out, though it can be read. It may have grown, or have come from an unseen place."""
    return bool(version and version.stamp and stat.S_ISREG(version.mode) and version.mode & stat.S_IRUSR)


def _require_copies(copies: Copies, restore: Restore, last: FileChange, may_be_another: bool) -> None:
    """Raises `NoCopy`. A file that snapshots leave out is never removed: it may be the only one, under a new name.

    Nor is it replaced if it `may_be_another` than the one that the command found there.
    """
    _, now, then = restore
    is_unheld = (now and now.stamp) or (last.after and last.after.stamp)
    if (then and then.stamp) or (is_unheld and not then) or (now and now.stamp and may_be_another):
        raise NoCopy("Snapshots hold no copy of it.")
    if then and then.digest:
        copies.get(then.digest)


def _require_own_folder(folder: str) -> None:
    """Raises `NoCopy`. A container, for one, leaves folders that only root can change."""
    if os.path.isdir(folder) and not os.access(folder, os.W_OK) and os.stat(folder).st_uid != os.geteuid():
        raise NoCopy("Its folder belongs to another user.")


def _git_as_a_whole(forced: dict[str, Restore], plan: Plan) -> dict[str, Restore]:
    """The repository goes back as a whole, and only if nobody has moved it on since."""
    git = {path: each for path, each in forced.items() if is_git_state(path)}
    stuck = {
        path for found in (plan.conflicts, plan.left) for path in list(found) if is_git_state(path) and found.pop(path)
    }
    if ".git" in plan.left:  # The folder itself was made or removed, which cannot be taken back.
        plan.left[".git"] += " Git's commits and branches stay as they are."
        return {}
    if stuck:
        plan.left[".git"] = "The repository has moved on since, so its commits and branches stay."
        return {}
    return git


def _keep_only_copies(
    steps: dict[str, list[FileChange]], restores: dict[str, Restore], taken: Iterable[str]
) -> dict[str, str]:
    """A file that was moved stays where it is if its old name is `taken`. Returns those files, with their old names."""
    holders, stuck, staying = defaultdict[str, list[str]](list), list(taken), {}
    for path, now, _ in restores.values():
        if now and now.digest not in ("", EMPTY_DIGEST) and not is_git_state(path):
            holders[now.digest].append(path)
    for old in stuck:  # It grows, as each file that stays blocks its own name.
        if old in steps and (before := steps[old][0].before):
            for path in holders.pop(before.digest, ()):
                del restores[path]
                staying[path] = old
                stuck.append(path)
    return staying


def _keep_folders_sound(workspace: str, restores: dict[str, Restore], left: dict[str, str]) -> None:
    """A folder goes only if nothing else is in it, and nothing is written through a link or below a file."""
    needed = {os.path.dirname(path) for path, restore in restores.items() if restore.then}
    for path, (_, now, then) in sorted(restores.items(), reverse=True):
        if now and now.is_folder and not (then and then.is_folder):
            names = set(os.listdir(os.path.join(workspace, path))) - listed("workspace", "caches")
            if path in needed or not all(
                (inner := restores.get(f"{path}/{name}")) and not inner.then for name in names
            ):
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
