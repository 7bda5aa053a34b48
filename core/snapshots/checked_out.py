"""Whether a file came from git, as the user ran it outside the sandbox."""

import contextlib
import os
from pathlib import Path

from sluice.core.process.git import GitFailed, ask_git
from sluice.core.snapshots.store import contents


def is_checked_out(workspace: Path, name: str, *, has_moved: bool) -> bool:
    """By a submodule or a linked worktree, or by the workspace's own repository if that `has_moved`."""
    path = workspace / name
    top = next(each for each in path.parents if each == workspace or os.path.lexists(each / ".git"))
    with contextlib.suppress(GitFailed, OSError):
        if top == workspace:
            return has_moved and path.name != ".git" and _is_as_indexed(top, path)
        return _belongs_to(workspace, top) and (path.name == ".git" or _is_as_indexed(top, path))
    return False


def _read(path: Path) -> bytes:
    return contents(str(path), path.lstat().st_mode) or b""


def _belongs_to(workspace: Path, folder: Path) -> bool:
    """Whether its `.git` points into the workspace's own, in which the sandbox cannot write, and that points back."""
    target = (folder / os.fsdecode(_read(folder / ".git").removeprefix(b"gitdir: ").strip())).resolve()
    if not any(target.is_relative_to(workspace / ".git" / each) for each in ("worktrees", "modules")):
        return False
    if (target / "gitdir").exists():
        back = os.path.dirname(_read(target / "gitdir").strip())
    else:
        back = ask_git(str(workspace), "config", "--file", str(target / "config"), "core.worktree").strip()
    return (target / os.fsdecode(back)).resolve() == folder


def _is_as_indexed(top: Path, path: Path) -> bool:
    """By the time at which git wrote the file. The sandbox can put any contents in the index, but cannot set that."""
    listing = ask_git(str(top), "--literal-pathspecs", "ls-files", "--debug", "--", str(path.relative_to(top)))
    if not os.path.lexists(path):
        return not listing
    return b"ctime: %d:%d\n" % divmod(path.lstat().st_ctime_ns, 10**9) in listing
