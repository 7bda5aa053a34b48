"""The protected files that a change of branch would have to write, and that the sandbox would leave as they are."""

import contextlib
import os
from collections.abc import Iterable, Iterator

from sluice.core.gate.parts import Part
from sluice.core.gate.shell.discards import from_subcommand
from sluice.core.process.git import GitFailed, ask_git
from sluice.core.snapshots.tree import is_protected
from sluice.providers import lazy

_NAMES_A_NEW_BRANCH = lazy.regex("-[a-z]*[bBcC]|--create|--force-create|--orphan")


def protected_by_checkout(parts: Iterable[Part], workspace: str) -> list[str]:
    """Git would move to the branch without them, and the next commit would take the branch's own versions back."""
    names = (name for folder, target in _targets(parts, workspace) for name in _differing(folder, target))
    return [name for name in dict.fromkeys(names) if is_protected(os.path.join(workspace, name))]


def _targets(parts: Iterable[Part], workspace: str) -> Iterator[tuple[str, str]]:
    """Each folder and revision. With more operands, a checkout names files and stays on its branch."""
    has_moved = False
    for part in parts:
        commands = (from_subcommand(words, workspace) for words in part.readings if part.runs_git)
        if found := next((each for each in commands if each[0][:1] in (["switch"], ["checkout"])), None):
            arguments, folder = found
            is_new = [bool(_NAMES_A_NEW_BRANCH.fullmatch(word)) for word in arguments]
            words = (word for word, names_it in zip(arguments[1:], is_new, strict=False) if not names_it)
            operands = [word for word in words if word in ("-", "--") or not word.startswith("-")]
            match operands:
                case ["-"] if not has_moved:  # Or else it only goes back.
                    yield folder, "@{-1}"
                case [target] | [target, "--"] if not target.startswith("-"):
                    yield folder, target
            has_moved = has_moved or any(is_new) or arguments[0] == "switch"


def _differing(workspace: str, target: str) -> list[str]:
    """A name that only a remote has makes a local branch of it."""
    with contextlib.suppress(GitFailed):
        remote = ask_git(workspace, "for-each-ref", "--count=1", "--format=%(refname)", f"refs/remotes/*/{target}")
        for revision in filter(None, [target, os.fsdecode(remote).strip()]):
            with contextlib.suppress(GitFailed):
                names = ask_git(workspace, "diff-tree", "-r", "-z", "--name-only", "HEAD", revision, "--")
                return list(filter(None, os.fsdecode(names).split("\0")))
    return []
