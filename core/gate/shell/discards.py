"""Recognising the git commands that discard uncommitted work."""

import os
import re
from collections.abc import Sequence

from sluice.core.gate.parts import Discard

# By subcommand, the argument that makes it discard. The subcommand itself counts as the first.
_DISCARDING = {
    "reset": r"--ha(rd?)?|--merge",
    "checkout": r"--|-[a-z]*f[a-z]*|--force",
    "switch": r"-[a-z]*f[a-z]*|--force|--discard-changes",
    "restore": "restore",
    "clean": "clean",
}


def discard_in(words: Sequence[str], cwd: str) -> Discard | None:
    arguments, cwd = from_subcommand(words, cwd)
    if not arguments or arguments[0] not in _DISCARDING or _keeps_files(arguments):
        return None
    subcommand = arguments[0]
    for word in arguments:
        names_files = subcommand == "checkout" and "-b" not in arguments and _names_files(word, cwd)
        if names_files or re.fullmatch(_DISCARDING[subcommand], word):
            removes_ignored = subcommand == "clean" and any(
                re.fullmatch("-[a-z]*[xX][a-z]*", each) for each in arguments
            )
            return Discard(word, cwd, removes_ignored)
    return None


def _names_files(word: str, cwd: str) -> bool:
    """No branch's name has a wildcard or a colon in it."""
    return bool(re.search(r"[*?\[:\\]|\A--pathspec-from", word)) or os.path.lexists(os.path.join(cwd, word))


def from_subcommand(words: Sequence[str], cwd: str) -> tuple[list[str], str]:
    """The words from git's subcommand on, wherever git stands among them, and the folder that it works in."""
    start = next((index for index, word in enumerate(words) if os.path.basename(word) == "git"), len(words))
    rest = list(words[start + 1 :])
    while len(rest) > 1 and rest[0].startswith("-"):
        option = rest.pop(0)
        if option == "-C":
            cwd = os.path.join(cwd, rest.pop(0))
        elif option == "-c":
            rest.pop(0)
    return rest, cwd


def _keeps_files(arguments: Sequence[str]) -> bool:
    """It only unstages, or is a dry run."""
    if arguments[0] == "restore":
        return "--staged" in arguments and {"-W", "--worktree"}.isdisjoint(arguments)
    return arguments[0] == "clean" and any(re.fullmatch("-[dfxX]*n[dfxX]*|--dry-run", each) for each in arguments)
