"""A connection's prompts, as slash commands."""

import asyncio
import re
from collections.abc import Iterator

from sluice.core.commands.custom import split_arguments
from sluice.core.commands.frontend import Frontend
from sluice.core.commands.table import Command
from sluice.core.connections.cache import ListedPrompt
from sluice.core.connections.connection import Connection
from sluice.core.connections.results import as_output
from sluice.core.engine.conversation import Conversation
from sluice.core.engine.runtime import Runtime
from sluice.core.entries import Attachment, User
from sluice.core.errors import UsageError
from sluice.core.text import one_line


def prompt_commands(runtime: Runtime) -> Iterator[Command]:
    for connection in runtime.connections.by_name.values():
        yield from (_command(connection, prompt) for prompt in connection.extras.prompts)


def _values(prompt: ListedPrompt, typed: str) -> dict[str, str]:
    """`name=value`, or values in order, of which the last takes the rest."""
    if len(prompt.arguments) == 1 and not typed.startswith(f"{(only := next(iter(prompt.arguments)))}="):
        return {only: typed} if typed else {}
    values, words = {}, []
    for word in split_arguments(typed):
        name, is_named, value = word.partition("=")
        if is_named and name in prompt.arguments:
            values[name] = value
        else:
            words.append(word)
    names = [name for name in prompt.arguments if name not in values]
    if words and not names:
        raise UsageError(f"It has no argument left for {one_line(' '.join(words))}.")
    words[len(names) - 1 :] = [" ".join(words[len(names) - 1 :])] if len(words) >= len(names) else []
    return values | dict(zip(names, words, strict=False))


def _name(connection: Connection, prompt: ListedPrompt) -> str:
    return re.sub(r"[^\w:-]+", "-", f"{connection.prefix}:{prompt.name}").lower()


def _missing(prompt: ListedPrompt, values: dict[str, str]) -> list[str]:
    return [each for each, is_required in prompt.arguments.items() if is_required and each not in values]


async def _message(runtime: Runtime, connection: Connection, prompt: ListedPrompt, values: dict[str, str]) -> User:
    if not (messages := await connection.request(lambda session: session.prompt(prompt.name, values))):
        raise UsageError(f"{connection.name} sent an empty prompt.")
    output = await asyncio.to_thread(as_output, {"content": [message["content"] for message in messages]})
    text = runtime.hide_secrets(output.text)
    return User(text, tuple(Attachment(_name(connection, prompt), image=image) for image in output.images))


async def prompt_named(runtime: Runtime, name: str, argument: str) -> User | None:
    """For a frontend without dialogs. None if no connection has it."""
    await runtime.connections.load()
    for connection in runtime.connections.by_name.values():
        for prompt in connection.extras.prompts:
            if _name(connection, prompt) == name.lower():
                if missing := _missing(prompt, values := _values(prompt, argument)):
                    raise UsageError(f"/{name} needs {one_line(', '.join(missing))}.")
                return await _message(runtime, connection, prompt, values)
    return None


def _command(connection: Connection, prompt: ListedPrompt) -> Command:
    name = _name(connection, prompt)

    async def send(chat: Conversation, ui: Frontend, argument: str) -> User | None:
        values = _values(prompt, argument)
        for missing in _missing(prompt, values):
            if (answer := await ui.ask(one_line(missing))) is None:
                return None
            values[missing] = answer
        with ui.progress(f"Getting /{name}"):
            return await _message(chat.runtime, connection, prompt, values)

    usage = " ".join(
        each.upper() if is_required else f"[{each.upper()}]" for each, is_required in prompt.arguments.items()
    )
    return Command(name, one_line(usage, 40), one_line(prompt.description, 200), send)
