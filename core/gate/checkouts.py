"""The protected files that git would have to write. The sandbox refuses that, and git would stop halfway."""

import contextlib
import os
from collections.abc import Callable, Iterable, Iterator, Sequence

from sluice.core.gate.parts import Part
from sluice.core.gate.repositories import contents
from sluice.core.gate.shell.discards import from_subcommand
from sluice.core.process.git import GitFailed, ask_git
from sluice.core.snapshots.tree import is_protected
from sluice.providers import lazy

_NAMES_A_NEW_BRANCH = lazy.regex("-[a-z]*[bBcC]|--create|--force-create|--orphan")
_PATCHED = lazy.regex(r"(?m)^(?:(?:---|\+\+\+) [ab]/|rename (?:from|to) )([^\t\r\n]+)")
_SPARES_FILES = "list", "show", "pop", "apply", "drop", "clear", "create", "store"  # Of `git stash`.
_Command = tuple[list[str], str]  # The words from git's subcommand on, and its folder.


def protected_by_git(
    parts: Iterable[Part], line: str, workspace: str, protected: Sequence[str], locate: Callable[[str], str]
) -> list[str]:
    """`protected` are those that exist. `locate` gives the real place of a path in the sandbox."""
    commands = [from_subcommand(part.readings[0], workspace) for part in parts if part.runs_git and part.readings]
    commands = [command for command in commands if command[0]]
    names = [*_on_other_branches(commands), *_in_patches(commands, line, locate)]
    names = [name for name in names if is_protected(os.path.join(workspace, name))]
    if protected and any(_puts_changes_aside(words, workspace) for words, _ in commands):
        with contextlib.suppress(GitFailed):
            names += _uncommitted(workspace, protected, is_stash=any(words[0] == "stash" for words, _ in commands))
    return list(dict.fromkeys(names))


def _on_other_branches(commands: Iterable[_Command]) -> Iterator[str]:
    """Git would move to the branch without them, and the next commit would take the branch's own versions back."""
    has_moved = False
    for arguments, folder in commands:
        if arguments[0] not in ("switch", "checkout"):
            continue
        is_new = [bool(_NAMES_A_NEW_BRANCH.fullmatch(word)) for word in arguments]
        words = (word for word, names_it in zip(arguments[1:], is_new, strict=False) if not names_it)
        names = None
        match [word for word in words if word in ("-", "--") or not word.startswith("-")]:
            case ["-"] if not has_moved:  # Or else it only goes back.
                names = _differing(folder, "@{-1}")
            case [target] | [target, "--"] if not target.startswith("-"):  # With more, it stays on its branch.
                names = _differing(folder, target)
        yield from names or ()
        has_moved = has_moved or any(is_new) or names is not None


def _differing(workspace: str, target: str) -> list[str] | None:
    """None if it is no revision. A name that only a remote has makes a local branch of it."""
    with contextlib.suppress(GitFailed):
        remote = ask_git(workspace, "for-each-ref", "--count=1", "--format=%(refname)", f"refs/remotes/*/{target}")
        for revision in filter(None, [target, os.fsdecode(remote).strip()]):
            with contextlib.suppress(GitFailed):
                return _names(ask_git(workspace, "diff-tree", "-r", "-z", "--name-only", "HEAD", revision, "--"))
    return None


def _in_patches(commands: Iterable[_Command], line: str, locate: Callable[[str], str]) -> Iterator[str]:
    """`git apply` removes every file of a patch before it writes any."""
    for arguments, folder in commands:
        if arguments[0] == "apply" and {"--check", "--stat", "--numstat", "--cached"}.isdisjoint(arguments):
            files = (locate(os.path.join(folder, word.strip("<'\""))) for word in {*arguments, *line.split()})
            for text in line, *(os.fsdecode(contents(file)) for file in files):
                yield from _PATCHED.findall(text)


def _puts_changes_aside(arguments: Sequence[str], workspace: str) -> bool:
    """Hooks such as pre-commit's do that around their checks, and would not get as far as bringing them back."""
    if arguments[0] == "stash":
        return not (arguments[1:] and arguments[1] in _SPARES_FILES) and "--" not in arguments
    has_hook = os.path.exists(f"{workspace}/.git/hooks/pre-commit")
    return arguments[0] == "commit" and (has_hook or b"hookspath" in contents(f"{workspace}/.git/config").lower())


def _uncommitted(workspace: str, paths: Sequence[str], *, is_stash: bool) -> list[str]:
    """By their bytes, as `git diff` might run a filter that the sandbox has changed. A commit keeps what is staged."""
    listing = _names(ask_git(workspace, "--literal-pathspecs", "ls-files", "--stage", "-z", "--", *paths))
    entries = (each.partition("\t") for each in listing if each.startswith("100"))  # Regular files.
    staged = {name: about.split()[1] for about, _, name in entries if os.path.isfile(os.path.join(workspace, name))}
    digests = ask_git(workspace, "hash-object", "--no-filters", "--", *staged).decode().split()
    names = [name for name, digest in zip(staged, digests, strict=True) if digest != staged[name]]
    if is_stash:
        options = "--cached", "-z", "--name-only", "HEAD", "--"
        names += _names(ask_git(workspace, "--literal-pathspecs", "diff-index", *options, *paths))
    return names


def _names(listing: bytes) -> list[str]:
    return os.fsdecode(listing).split("\0")[:-1]
