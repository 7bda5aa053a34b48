"""Merging what a command did to branches, tags, HEAD and the stash into a repository that has changed meanwhile.

Git makes each update, so it checks the name and the object, and refuses if the ref has moved.
"""

import contextlib
import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from sluice.core.process.git import GitFailed, ask_git
from sluice.core.text import one_line, some

_REASON = "-m", "sluice: from the sandbox"  # For the reflog.


class Refs(NamedTuple):
    """Where a repository stands."""

    targets: dict[str, str]  # The object of each branch and tag, by its full name.
    branch: str  # The full name of the one that is checked out. Empty if HEAD is detached.
    commit: str  # HEAD's. Empty before the first commit.
    stash: list[tuple[str, str]]  # Each entry's commit and message, newest first.


def holds_refs(name: str) -> bool:
    """Whether this file of `.git` is part of how git stores refs and their logs."""
    return name.partition("/")[0] in ("HEAD", "packed-refs", "refs", "logs", "reftable")


def refs_in(repository: Path, files: Mapping[str, bytes]) -> Refs:
    """As they would be with these files in `.git`. Raises `GitFailed` and `OSError`.

    Git reads them in a new folder, never in the stand-in, where a command may have planted settings.
    """
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "refs").mkdir()
        shutil.copy(repository / "config", folder)
        alternates = {"objects/info/alternates": os.fsencode(repository / "objects")}
        for path, data in ({path: files[path] for path in filter(holds_refs, files)} | alternates).items():
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).write_bytes(data)
        return _refs(folder)


def merge_refs(repository: Path, old: Refs, new: Refs, *, has_index: bool) -> list[str]:
    """Applies the change from `old` to `new`, and says what of it could not be. Raises `GitFailed`.

    The user's own changes win, and nothing is deleted, as they may have come to rely on it. Unless the repository
    `has_index` to match, what is checked out stays as it is.
    """
    now = _refs(repository)
    notes = list(_merge_stash(repository, old, new, now))
    for name, target in new.targets.items():
        if target not in (old.targets.get(name), now.targets.get(name)):
            may_move = has_index or name != now.branch
            if not (may_move and _update(repository, name, target, old.targets.get(name, ""))):
                notes.append(_keep_aside(repository, name, target))
    if deleted := sorted((old.targets.keys() - new.targets.keys()) & now.targets.keys()):
        notes.append(f"It did not delete {some(list(map(_short, deleted)))}.")
    if _head(new) not in (_head(old), _head(now)):
        is_free = has_index and (now.branch, now.commit) == (old.branch, old.commit)
        if not (is_free and _move_head(repository, new)):
            notes.append(f"HEAD is on {_short(_head(now))}, not on {_short(_head(new))}.")
            if not new.branch and new.commit not in new.targets.values():
                notes.append(_keep_aside(repository, "HEAD", new.commit))
    return notes


def _merge_stash(repository: Path, old: Refs, new: Refs, now: Refs) -> Iterator[str]:
    for commit, message in reversed(new.stash):
        if (commit, message) not in (*old.stash, *now.stash) and not _try(
            repository, "update-ref", "--create-reflog", "-m", message or "stash", "refs/stash", commit
        ):
            yield _keep_aside(repository, "refs/stash", commit)
    if dropped := [commit[:7] for commit, _ in sorted(set(old.stash).difference(new.stash).intersection(now.stash))]:
        yield f"What it popped or dropped is still in the stash: {some(dropped)}."


def _move_head(repository: Path, new: Refs) -> bool:
    if not new.branch:
        return _try(repository, "update-ref", *_REASON, "--no-deref", "HEAD", new.commit)
    is_as_left = _refs(repository).targets.get(new.branch, "") == new.commit
    return is_as_left and _try(repository, "symbolic-ref", *_REASON, "HEAD", new.branch)


def _keep_aside(repository: Path, name: str, target: str) -> str:
    """Gives the object a branch or a tag of its own, and says which."""
    kind, folder = ("tag", "refs/tags") if name.startswith("refs/tags/") else ("branch", "refs/heads")
    spare = f"sluice-{_short(name).replace('/', '-')}-{target[:7]}"
    place = f"the {kind} {spare}" if _update(repository, f"{folder}/{spare}", target, "") else target
    return f"What it put on {_short(name)} is at {place} instead."


def _update(repository: Path, name: str, target: str, expected: str) -> bool:
    """An empty `expected` means that there must be no such ref yet."""
    return _try(repository, "update-ref", *_REASON, "--no-deref", name, target, expected)


def _refs(folder: Path) -> Refs:
    listing = _git(folder, "for-each-ref", "--format=%(refname) %(objectname)", "refs/heads", "refs/tags")
    branch, commit = _value(folder, "symbolic-ref", "HEAD"), _value(folder, "rev-parse", "--verify", "HEAD")
    return Refs(dict(_pairs(listing)), branch, commit, _stash(folder))


def _stash(folder: Path) -> list[tuple[str, str]]:
    if not _value(folder, "rev-parse", "--verify", "refs/stash"):
        return []
    return _pairs(_git(folder, "log", "--walk-reflogs", "--no-show-signature", "--format=%H %gs", "refs/stash", "--"))


def _pairs(listing: str) -> list[tuple[str, str]]:
    """Each line's first word, and the rest of it."""
    return [line.partition(" ")[::2] for line in listing.split("\n") if line]


def _head(refs: Refs) -> str:
    return refs.branch or refs.commit


def _short(name: str) -> str:
    return one_line(name.removeprefix("refs/").removeprefix("heads/").removeprefix("tags/"))


def _git(folder: Path, *arguments: str) -> str:
    return os.fsdecode(ask_git(str(folder.parent), f"--git-dir={folder}", *arguments))


def _value(folder: Path, *arguments: str) -> str:
    """Empty if git has none."""
    with contextlib.suppress(GitFailed):
        return _git(folder, *arguments).rstrip("\n")
    return ""


def _try(folder: Path, *arguments: str) -> bool:
    with contextlib.suppress(GitFailed):
        _git(folder, *arguments)
        return True
    return False
