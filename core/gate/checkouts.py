"""The protected files that git would have to write. The sandbox refuses that, and git would stop halfway."""

import contextlib
import hashlib
import itertools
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
_UNTRACKED_TOO = lazy.regex("-[a-z]*u[a-z]*|--include-untracked")
_IGNORED_TOO = lazy.regex("-[a-z]*a[a-z]*|--all")
_SPARES_FILES = "list", "show", "pop", "apply", "drop", "clear", "create", "store"  # Of `git stash`.
_Command = tuple[list[str], str]  # The words from git's subcommand on, and its folder.


def protected_by_git(
    parts: Iterable[Part], line: str, workspace: str, protected: Sequence[str], locate: Callable[[str], str]
) -> list[str]:
    """`protected` are those that exist. `locate` gives the real place of a path in the sandbox."""
    readings = (words for part in parts if part.runs_git for words in part.readings)
    found = (from_subcommand(words, workspace) for words in readings)
    commands = [command for command, _ in itertools.groupby(found) if command[0]]
    names = [*_on_other_branches(commands), *_in_patches(commands, line, locate), *_in_stash(commands)]
    names = [name for name in names if is_protected(os.path.join(workspace, name))]
    for arguments, folder in commands if protected else ():
        with contextlib.suppress(GitFailed):
            names += _put_aside(arguments, folder, workspace, protected)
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


def _in_stash(commands: Sequence[_Command]) -> list[str]:
    """If the line begins by bringing back an earlier one."""
    stashes = (each for each in commands if each[0][0] == "stash")
    arguments, folder = next((each for each in stashes if each[0][1:2] not in (["list"], ["show"])), (["stash"], ""))
    if arguments[1:2] not in (["pop"], ["apply"]):
        return []
    named = next((word for word in arguments[2:] if not word.startswith("-")), "0")
    stash, names = f"stash@{{{named}}}" if named.isdecimal() else named, []
    with contextlib.suppress(GitFailed):  # Only a stash with untracked files has a third parent.
        names += _names(ask_git(folder, "diff-tree", "-r", "-z", "--name-only", f"{stash}^", stash, "--"))
        names += _names(ask_git(folder, "ls-tree", "-r", "-z", "--name-only", "--full-tree", f"{stash}^3"))
    return names


def _put_aside(arguments: Sequence[str], folder: str, workspace: str, protected: Sequence[str]) -> list[str]:
    """A stash does that with uncommitted changes, and so do hooks such as pre-commit's around their checks."""

    def listed(*command: str) -> list[str]:
        return _names(ask_git(workspace, "--literal-pathspecs", *command, "-z", "--", *protected))

    is_stash = arguments[0] == "stash" and not (arguments[1:] and arguments[1] in _SPARES_FILES)
    if not (is_stash or (arguments[0] == "commit" and _has_hook(workspace))):
        return []
    entries = (each.partition("\t") for each in listed("ls-files", "--stage") if each.startswith("100"))  # No links.
    names = [name for about, _, name in entries if not _holds(os.path.join(workspace, name), about.split()[1])]
    if not is_stash:
        return names
    names += listed("diff-index", "--cached", "--name-only", "HEAD")
    if any(map(_IGNORED_TOO.fullmatch, arguments)):
        names += listed("ls-files", "--others")
    elif any(map(_UNTRACKED_TOO.fullmatch, arguments)):
        names += listed("ls-files", "--others", "--exclude-standard")
    if not names or "--" not in arguments:
        return names
    pathspecs = arguments[arguments.index("--") :]
    chosen = set(_names(ask_git(folder, "ls-files", "--cached", "--others", "--full-name", "-z", *pathspecs)))
    return [name for name in names if name in chosen]


def _has_hook(workspace: str) -> bool:
    is_set = b"hookspath" in contents(f"{workspace}/.git/config").lower()
    return is_set or os.path.exists(f"{workspace}/.git/hooks/pre-commit")


def _holds(file: str, blob: str) -> bool:
    """Git is not asked, as it might run a filter that the sandbox has changed. It may store other line endings."""
    if not os.path.isfile(file):  # As in a sparse checkout.
        return True
    digest, data = hashlib.sha1 if len(blob) == 40 else hashlib.sha256, contents(file)
    versions = data, data.replace(b"\r\n", b"\n")
    return any(digest(b"blob %d\0%s" % (len(each), each)).hexdigest() == blob for each in versions)


def _names(listing: bytes) -> list[str]:
    return os.fsdecode(listing).split("\0")[:-1]
