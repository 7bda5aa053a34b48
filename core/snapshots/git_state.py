"""Taking back what was done to git's index and branches, in a repository that the user may have used since."""

import contextlib
import os
import shutil
import tempfile
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path

from sluice.core.entries import FileChange, FileVersion
from sluice.core.process.git import GitFailed, ask_git
from sluice.core.process.git_index import differing_paths, merged_index
from sluice.core.snapshots.copies import Copies, NoCopy
from sluice.core.snapshots.store import Snapshots
from sluice.core.snapshots.tree import is_git_state

INDEX = ".git/index"
STASH = ".git/logs/refs/stash"  # The list of its entries.
_DECIDE_HEAD = "config", "HEAD", "packed-refs", "refs/heads", "reftable"
REF_FILES = *_DECIDE_HEAD, "refs/tags"


def head_before(snapshots: Snapshots, changes: Collection[FileChange]) -> str | None:
    """The commit that the index belonged to before these changes, which were just made. None if they left git alone."""
    if not any(is_git_state(change.path) for change in changes):
        return None
    return head_with(snapshots, {change.path: change.before for change in changes})


def head_with(snapshots: Snapshots, versions: Mapping[str, FileVersion | None]) -> str | None:
    """The commit that HEAD would be at with these files. Empty if there is none, and None if that cannot be told."""
    with contextlib.suppress(OSError, NoCopy), repository_with(snapshots, versions, _DECIDE_HEAD) as top:
        with contextlib.suppress(GitFailed):
            return ask_git(top, "--git-dir=.git", "rev-parse", "--verify", "HEAD").decode().strip()
        return ""
    return None


@contextlib.contextmanager
def repository_with(
    snapshots: Snapshots, versions: Mapping[str, FileVersion | None], names: Collection[str]
) -> Iterator[str]:
    """A scratch repository with the real one's objects, and these `names` of `.git` as `versions` would leave them.

    Raises `OSError` and `NoCopy`.
    """
    with tempfile.TemporaryDirectory() as top, snapshots.copies() as copies:
        Path(top, ".git/refs").mkdir(parents=True)
        Path(top, ".git/objects/info").mkdir(parents=True)
        Path(top, ".git/objects/info/alternates").write_bytes(os.fsencode(f"{snapshots.workspace}/.git/objects"))
        for name in names:
            if (real := Path(snapshots.workspace, ".git", name)).exists():
                (shutil.copytree if real.is_dir() else shutil.copy)(real, Path(top, ".git", name))
        for path, version in versions.items():
            if any(f"{path}/".startswith(f".git/{name}/") for name in names):
                file = Path(top, path)
                if version and not version.is_folder:
                    file.parent.mkdir(parents=True, exist_ok=True)
                    file.write_bytes(copies.get(version.digest))
                elif file.is_file():
                    file.unlink()
        yield top


def joined_index(
    workspace: str,
    copies: Copies,
    base: FileVersion | None,
    ours: FileVersion | None,
    theirs: FileVersion | None,
    commits: tuple[str, str] = ("", ""),
) -> FileVersion | None:
    """None if it cannot be made. The paths that differ between the two `commits` stay as `ours` has them."""
    with contextlib.suppress(NoCopy, GitFailed):
        sides = [copies.get(each.digest) if each else b"" for each in (base, ours, theirs)]
        if ours:
            data = merged_index(workspace, *sides, kept=differing_paths(workspace, *commits))
            return FileVersion(ours.mode, copies.put(data, ours.digest))
    return None


def held_refs(workspace: str, copies: Copies, changes: Iterable[FileChange]) -> Iterator[str]:
    """The changed branches and tags that another worktree has checked out, or that git has packed since."""
    heads = Path(workspace).glob(".git/worktrees/*/HEAD")
    in_use = {os.fsdecode(head.read_bytes()).removeprefix("ref: ").strip() for head in heads if head.is_file()}
    for change in changes:
        if (ref := change.path.removeprefix(".git/")) in in_use:
            yield change.path
        elif change.path.startswith(".git/refs/") and change.after and not Path(workspace, change.path).exists():
            with contextlib.suppress(NoCopy, GitFailed):
                commit = os.fsdecode(copies.get(change.after.digest)).strip()
                ask_git(workspace, "merge-base", "--is-ancestor", "--end-of-options", commit, ref)
                yield change.path
