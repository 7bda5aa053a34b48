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
    if target.is_relative_to(workspace / ".git/worktrees"):
        back = os.path.dirname(_read(target / "gitdir").strip())
    elif target.is_relative_to(workspace / ".git/modules"):
        back = ask_git(str(workspace), "config", "--file", str(target / "config"), "core.worktree").strip()
    else:
        return False
    return (target / os.fsdecode(back)).resolve() == folder


def _is_as_indexed(top: Path, path: Path) -> bool:
    """Git's own comparison might run a filter. Its index has the contents, and the time at which it wrote the file."""
    name = path.relative_to(top)
    listing = ask_git(str(top), "--literal-pathspecs", "ls-files", "--debug", "--", str(name))
    if not os.path.lexists(path):
        return not listing
    if b"ctime: %d:%d\n" % divmod(path.lstat().st_ctime_ns, 10**9) in listing:
        return True
    return ask_git(str(top), "cat-file", "blob", f":0:{name}").splitlines() == _read(path).splitlines()
