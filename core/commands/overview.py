"""Where a conversation works, and what holds in it: the facts of a status line and of an empty conversation."""

import contextlib
from pathlib import Path
from typing import NamedTuple

from sluice.core.engine.conversation import Conversation

SHORT_COMMIT_CHARS = 7


class Standing(NamedTuple):
    folder: str
    branch: str  # Empty outside a repository.
    modes: tuple[str, ...]  # Those that are on, apart from auto-accept.
    grants: tuple[str, ...]  # The allow rules in force.


def standing(chat: Conversation) -> Standing:
    workspace = chat.runtime.workspace
    modes = tuple(name for name, on in (("work", chat.state.work), ("plan", chat.state.plan)) if on)
    grants = dict.fromkeys(rule.text for rule in chat.rules.in_force().allow)
    return Standing(home_relative(workspace), _branch(workspace), modes, tuple(grants))


def home_relative(folder: Path) -> str:
    return str("~" / folder.relative_to(Path.home()) if folder.is_relative_to(Path.home()) else folder)


def _branch(folder: Path) -> str:
    """The branch or commit that is checked out. git is not run, as that is slow and obeys an untrusted config."""
    with contextlib.suppress(OSError, ValueError):
        git = next((each / ".git" for each in (folder, *folder.parents) if (each / ".git").exists()), None)
        if git and git.is_file():  # A worktree or a submodule.
            git = git.parent / _first_line(git).removeprefix("gitdir: ")
        if git and (git / "HEAD").is_file():
            head = _first_line(git / "HEAD")
            name = head.removeprefix("ref: refs/heads/")
            return head[:SHORT_COMMIT_CHARS] if name == head else "" if name == ".invalid" else name  # Of a reftable.
    return ""


def _first_line(file: Path) -> str:
    with file.open(encoding="utf-8") as lines:
        return lines.readline(4096).strip()
