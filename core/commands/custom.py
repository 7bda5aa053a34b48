"""The user's own slash commands: Markdown files in `commands/`, and skills."""

from collections.abc import Callable, Iterator
from pathlib import Path

from sluice.core.commands.compose import compose
from sluice.core.commands.frontend import Frontend
from sluice.core.commands.table import Command
from sluice.core.engine.conversation import Conversation
from sluice.core.engine.runtime import Runtime
from sluice.core.entries import User
from sluice.core.errors import UsageError
from sluice.core.files import read_text
from sluice.core.instructions.skills import FILE_BYTES, parse_skill
from sluice.core.patterns.paths import loadable

PLACEHOLDER = "$ARGUMENTS"


def custom_commands(runtime: Runtime) -> Iterator[Command]:
    """A later one replaces an earlier one of the same name."""
    for skill in runtime.skills().values():
        yield _sender(skill.name, skill.description, skill.instructions)
    # The user may link a command from anywhere. A workspace must hold its own.
    for folder, tree in (runtime.workspace / ".sluice", runtime.workspace), (runtime.home.config, Path("/")):
        for path in sorted(folder.glob("commands/*.[mM][dD]")):
            if loadable(path, tree, runtime.settings.policy.credentials):
                yield _from_file(path)


def _from_file(path: Path) -> Command:
    """A broken file is still listed, with its fault as its description."""
    try:
        description, _ = _read(path)
    except UsageError as error:
        description = str(error)
    return _sender("-".join(path.stem.lower().split()), description, lambda: _read(path)[1])


def _read(path: Path) -> tuple[str, str]:
    """The description and the prompt. The format is a skill's."""
    parsed = parse_skill(path, read_text(path, FILE_BYTES))
    return parsed.description, parsed.body


def _sender(name: str, description: str, prompt: Callable[[], str]) -> Command:
    async def send(chat: Conversation, ui: Frontend, argument: str) -> None:
        text = prompt()
        text = text.replace(PLACEHOLDER, argument) if PLACEHOLDER in text else f"{text}\n\n{argument}".strip()
        # Only what the user typed attaches files: a workspace's prompt must not pull in files unasked.
        chat.send(User(text, compose(argument, chat.runtime).attachments))

    return Command(name, "[TEXT]", description, send)
