"""What an undo does to git's branches, tags and commits, so that the user can be told."""

import contextlib
import os
from collections.abc import Collection, Mapping
from typing import NamedTuple

from sluice.core.entries import FileVersion
from sluice.core.process.git import GitFailed, ask_git
from sluice.core.snapshots.copies import NoCopy
from sluice.core.snapshots.git_state import REF_FILES, repository_with
from sluice.core.snapshots.store import Snapshots
from sluice.core.text import count, one_line

MAX_EXAMINED = 20  # Past so many refs, the commits of tags are not looked up. A fetch may bring thousands.
MAX_COMMITS = 3  # Named for each ref.
MAX_SUBJECT_CHARS = 60
SHORT_ID = 7
HEAD = "HEAD"


class RefChange(NamedTuple):
    """A branch or a tag that is removed, moved or brought back, or HEAD."""

    ref: str  # Such as "refs/heads/main".
    now: str  # An object's id, or for HEAD the branch if it is on one. Empty if there is no such ref.
    then: str
    dropped: str = ""  # The commits that go, in words.
    is_published: bool = False  # It is a branch, and a remote has one of them that is new.

    @property
    def name(self) -> str:
        return one_line(self.ref.replace("refs/heads/", "branch ", 1).replace("refs/tags/", "tag ", 1))

    def describe(self, *, done: bool) -> str:
        target = one_line(self.then.removeprefix("refs/heads/")) if "/" in self.then else self.then[:SHORT_ID]
        if self.ref == HEAD:
            verb, past, what = "switch", "Switched", f"to {target}"
        elif not self.then:
            verb, past, what = "remove", "Removed", self.name
        elif not self.now:
            verb, past, what = "bring back", "Brought back", f"{self.name} at {target}"
        else:
            verb, past, what = "move", "Moved", f"{self.name} to {target}"
        return f"{past if done else f'Will {verb}'} {what}{f', dropping {self.dropped}' if self.dropped else ''}."


def ref_changes(
    snapshots: Snapshots, versions: Mapping[str, FileVersion | None], began: float
) -> list[RefChange] | None:
    """What giving git's files these versions would do, branches first. None if git cannot tell.

    A commit is new if it was made since the changes `began`. A pull brings older ones, which the remote has anyway.
    """
    workspace = snapshots.workspace
    with contextlib.suppress(OSError, NoCopy, GitFailed):
        with repository_with(snapshots, versions, REF_FILES) as scratch:
            now, then = _refs(workspace), _refs(scratch)
        names = sorted(now.keys() | then.keys(), key=lambda ref: (ref == HEAD, ref))
        changes = [
            RefChange(ref, now.get(ref, ""), then.get(ref, "")) for ref in names if now.get(ref) != then.get(ref)
        ]
        staying = {each for each in then.values() if "/" not in each}
        losing = [each for each in changes if each.now and "/" not in each.now]
        branches = [each for each in losing if not each.ref.startswith("refs/tags/")]
        examined = {*branches, *losing[:MAX_EXAMINED]}
        return [_with_commits(workspace, each, staying, began) if each in examined else each for each in changes]
    return None


def _refs(top: str) -> dict[str, str]:
    listing = _git(top, "for-each-ref", "--format=%(refname) %(objectname)", "refs/heads", "refs/tags")
    refs = {ref: target for ref, _, target in (line.partition(" ") for line in listing)}
    try:
        return refs | {HEAD: _git(top, "symbolic-ref", HEAD)[0]}
    except GitFailed:  # It is detached.
        return refs | {HEAD: _git(top, "rev-parse", HEAD)[0]}


def _with_commits(workspace: str, change: RefChange, staying: Collection[str], began: float) -> RefChange:
    """A ref that moves drops the commits past its new place. One that goes drops those that no `staying` ref has."""
    ends = [change.then] if change.then and change.ref != HEAD else staying
    span = "".join([f"{change.now}\n", *(f"^{each}\n" for each in ends)])

    def commits(*options: str) -> list[str]:
        return _git(workspace, "rev-list", "--ignore-missing", "--stdin", *options, "--", given=span)

    if not (total := int(commits("--count")[0])):
        return change
    lines = (line.partition(" ") for line in commits("--oneline", f"--max-count={MAX_COMMITS}"))
    named = ", ".join(f"{commit} “{one_line(subject, MAX_SUBJECT_CHARS)}”" for commit, _, subject in lines)
    dropped = f"{count(total, 'commit')}: {named}{f' and {total - MAX_COMMITS:,} more' if total > MAX_COMMITS else ''}"
    new = "--count", f"--max-age={int(began)}"
    is_published = change.ref.startswith("refs/heads/") and commits(*new, "--not", "--remotes") != commits(*new)
    return change._replace(dropped=dropped, is_published=is_published)


def committed_since(workspace: str, moment: float, head: str) -> set[str]:
    """The files that were changed by the commits up to `head` that were made since then."""
    with contextlib.suppress(GitFailed):
        if commits := ask_git(workspace, "rev-list", f"--max-age={int(moment)}", head, "--"):
            options = "--stdin", "--root", "-r", "-z", "--name-only", "--no-commit-id"
            return set(map(os.fsdecode, ask_git(workspace, "diff-tree", *options, given=commits).split(b"\0")))
    return set()


def _git(top: str, *arguments: str, given: str = "") -> list[str]:
    return os.fsdecode(ask_git(top, "--git-dir=.git", *arguments, given=given.encode())).split("\n")[:-1]
