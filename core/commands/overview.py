"""Where a conversation works, and what holds in it: the facts of a status line and of an empty conversation."""

import asyncio
import contextlib
import importlib
from pathlib import Path

from msgspec import Struct

from sluice.core.engine.conversation import Conversation
from sluice.core.engine.runtime import Runtime
from sluice.core.text import count, one_line, some

SHORT_COMMIT_CHARS = 7


class Standing(Struct, frozen=True):
    folder: str
    branch: str  # Empty outside a repository.
    modes: tuple[str, ...]  # Those that are on, apart from auto-accept.
    grants: tuple[str, ...]  # The allow rules in force.


def standing(chat: Conversation) -> Standing:
    workspace = chat.runtime.workspace
    modes = tuple(name for name, on in (("work", chat.state.work), ("plan", chat.state.plan)) if on)
    grants = dict.fromkeys(rule.text for rule in chat.rules.in_force().allow)
    return Standing(home_relative(workspace), _branch(workspace), modes, tuple(grants))


async def loaded(runtime: Runtime) -> list[str]:
    """What a new conversation is given: a line each for instruction files, skills and connections, if there are any."""
    for module in "files", "skills":
        await asyncio.to_thread(importlib.import_module, f"sluice.core.instructions.{module}")
    from sluice.core.instructions.files import standing_instructions
    from sluice.core.instructions.skills import find_skills

    files = [file.label for file in standing_instructions(runtime.sources).files]
    skills = [skill.name for skill in find_skills(runtime.sources).found.values() if skill.for_model]
    servers = [name for name, server in runtime.settings.mcp.items() if server.enabled]
    if (runtime.workspace / ".mcp.json").is_file() and runtime.trust.granted:
        servers.append("those of .mcp.json")
    kinds = ("", files), (f"{count(len(skills), 'skill')}: ", skills), ("connections: ", servers)
    return [one_line(kind + some(names), 200) for kind, names in kinds if names]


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
