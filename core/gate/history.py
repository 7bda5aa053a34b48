"""Which files git would read from its own copies, which the sandbox cannot mask. Git is asked for their names."""

import os

from sluice.core.gate.parts import History
from sluice.core.gate.repositories import GitFailed, ask_git, git_folders, repository

MAX_REVISIONS = 64  # Each one costs a process.


def files_in(history: History) -> set[str]:
    """Absolute paths, which may no longer exist. Raises `GitFailed`."""
    folder, paths = history.folder, history.paths
    try:
        top = os.fsdecode(ask_git(folder, "rev-parse", "--show-toplevel")).removesuffix("\n")
    except GitFailed:
        if git_folders(repository(folder) or folder):
            raise
        return set()  # There is no repository.

    tracked = "ls-files", "-z", "--full-name"
    names = ask_git(folder, *tracked, "--", *paths)
    if history.extent == "revisions":
        for revision in _resolved(history):
            names += ask_git(folder, *tracked, f"--with-tree={revision}", "--", *paths)
    else:
        names += _ever_committed(history)
    return {os.path.join(top, os.fsdecode(name)) for name in set(names.split(b"\0")) if name}


def _resolved(history: History) -> set[str]:
    """The hashes of its revisions. Both ends of a range count, and a word that is no revision gives nothing."""
    words = {word for word in history.revisions if word and not word.startswith("-")}
    if len(words) > MAX_REVISIONS:
        raise GitFailed
    lines = b"".join(ask_git(history.folder, "rev-parse", "--revs-only", word) for word in words)
    return {line.removeprefix("^") for line in lines.decode().split()}


def _ever_committed(history: History) -> bytes:
    """This avoids `git log`, which a repository's configuration can make start programs."""
    starts = ["--all", "--reflog"] if history.extent == "everything" else []
    starts += _resolved(history)
    if not starts:
        return b""
    commits = ask_git(history.folder, "rev-list", *starts, "--")
    changed = "diff-tree", "--stdin", "-r", "-c", "--root", "--no-commit-id", "--name-only", "-z"
    return ask_git(history.folder, *changed, "--", *history.paths, given=commits)
