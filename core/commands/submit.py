"""What a frontend does with the user's input, and when it starts and ends."""

import re
from collections.abc import Sequence

from msgspec.structs import replace

from sluice.core.commands.frontend import Frontend
from sluice.core.commands.table import ALIASES, BUILT_IN_NAMES, Command, commands
from sluice.core.engine.conversation import Conversation
from sluice.core.engine.runtime import Runtime
from sluice.core.entries import Attachment, User
from sluice.core.errors import UsageError
from sluice.core.protocol import StateChanged
from sluice.providers import lazy
from sluice.providers.messages import Json

_SLASH = lazy.regex(r"/([\w:-]+(?:\.[\w:-]+)*)(?:\s+(.*))?", re.DOTALL)


def is_command(runtime: Runtime, text: str) -> bool:
    """Whether it is meant as one, which need not exist. A word with a dot is a file's name, unless a command has it."""
    found = _SLASH.fullmatch(text.rstrip())
    return bool(found and ("." not in found[1] or found[1].lower() in commands(runtime)))


def shell_line(text: str) -> str:
    """What a `!command` would run. Empty if the text is none."""
    return text[1:].strip() if text.startswith("!") and not text.startswith("![") else ""


def command_in(runtime: Runtime, text: str) -> Command | None:
    """The slash command that the text would run. Raises `UsageError` if there is none of that name."""
    return _find_command(runtime, found[1]) if (found := _as_command(runtime, text)) else None


def _as_command(runtime: Runtime, text: str) -> re.Match[str] | None:
    found = _SLASH.fullmatch(text.rstrip())
    if found and not is_command(runtime, text):
        _refuse_if_left_out(runtime, found[1])
        return None
    return found


def _find_command(runtime: Runtime, name: str) -> Command:
    known = commands(runtime)
    if command := known.get(name.lower()) or known.get(ALIASES.get(name.lower(), "")):
        return command
    import difflib

    _refuse_if_left_out(runtime, name)
    close = difflib.get_close_matches(name.lower()[:100], known, n=1, cutoff=0.7)
    advice = f"Did you mean /{close[0]}?" if close else "/help lists them."
    raise UsageError(f"There is no command /{name}. {advice} A space in front sends it as text.")


def _refuse_if_left_out(runtime: Runtime, name: str) -> None:
    from sluice.core.instructions.skills import find_skills

    for path, reason, _ in find_skills(runtime.sources).left_out:
        if name.lower().rpartition(":")[2] in (path.stem.lower(), path.parent.name.lower()):
            raise UsageError(f"/{name} is left out. {reason}")


async def submit(
    chat: Conversation, ui: Frontend, text: str, *, attached: Sequence[Attachment] = (), after_turn: bool = False
) -> None:
    """A slash command, a `!command` or a message. If it raises, announce `crash.explain` and keep the draft."""
    chat.runtime.config.refresh()
    found = _as_command(chat.runtime, text)
    command = found and _find_command(chat.runtime, found[1])
    acts_at_once = command.name in BUILT_IN_NAMES and command.name != "init" if command else shell_line(text)
    if after_turn and chat.busy and acts_at_once:
        raise UsageError("Only a message can wait for the turn's end, and this would run at once. Send it then.")
    if found and command:
        if message := await command.run(chat, ui, found[2] or ""):
            chat.send(replace(message, typed=text), after_turn=after_turn)
    elif line := shell_line(text):
        from sluice.core.commands.user_shell import run_user_shell

        chat.activity.run_shell(lambda: run_user_shell(chat, line))
    elif text.strip() or attached:
        await send_message(chat, text, attached=attached, after_turn=after_turn)


async def send_message(
    chat: Conversation,
    typed: str,
    piped: str = "",
    *,
    attached: Sequence[Attachment] = (),
    after_turn: bool = False,
    output_schema: Json | None = None,
) -> None:
    """With the files, and the resources of connections, that `typed` names with `@`. Piped text attaches nothing."""
    from sluice.core.commands.compose import attachments_in

    named = await attachments_in(typed, chat)
    text = "\n\n".join(filter(None, [typed, piped]))
    chat.send(User(text, (*attached, *named), output_schema=output_schema), after_turn=after_turn)


async def send_prompt(chat: Conversation, typed: str, piped: str, output_schema: Json | None = None) -> None:
    """For a frontend without dialogs: a skill, a command or a connection's prompt by its name, or else a message."""
    piped = piped and chat.runtime.hide_secrets(piped)
    if found := _SLASH.fullmatch(typed.rstrip()):
        from sluice.core.commands.custom import send_custom

        if await send_custom(chat, found[1], found[2] or "", piped, output_schema):
            return
        _refuse_if_left_out(chat.runtime, found[1])
        if (name := found[1].lower()) in (*BUILT_IN_NAMES, *ALIASES):
            instead = f"Pass --{name} instead." if name in ("plan", "work") else "A space in front sends it as text."
            raise UsageError(f"/{name} works only in a chat. {instead}")
        if ":" in found[1]:
            from sluice.core.commands.server_content import prompt_named

            if prompt := await prompt_named(chat.runtime, found[1], found[2] or ""):
                text = "\n\n".join(filter(None, [prompt.text, piped]))
                chat.send(replace(prompt, text=text, output_schema=output_schema, typed=typed))
                return
    await send_message(chat, typed, piped, output_schema=output_schema)


async def later(chat: Conversation, ui: Frontend, argument: str) -> None:
    if not argument:
        raise UsageError("Write the message after it, as in /later run the tests.")
    await submit(chat, ui, argument, after_turn=True)
    if chat.inbox.follow_ups:
        chat.notify("Queued for after the turn.")


def before_draft(text: str, draft: str) -> str:
    """Text that comes back to the user never replaces what they have typed since."""
    return "\n\n".join(filter(None, [text, draft]))


async def welcome(chat: Conversation, ui: Frontend) -> None:
    """Run once the screen is up. It returns when the conversation has a model, or the user has declined to choose."""
    chat.offer_waiting_plan()
    chat.runtime.background(_warm_up(chat))
    if not chat.state.model:
        await commands(chat.runtime)["setup"].run(chat, ui, "")


def farewell(chat: Conversation, flags: str = "") -> str:
    """A line for the terminal, if there is anything to come back to."""
    kept = chat.log.last_seq or chat.state.draft
    return f"To go on with this conversation: sluice {flags}-r {chat.id}\n" if kept else ""


async def _warm_up(chat: Conversation) -> None:
    await chat.runtime.warm_up()
    chat.emit(StateChanged())  # The model's options are known now.
    from sluice.core.commands.import_setup import offer_import

    if chat.runtime.capabilities.is_attended:
        await chat.trust_check.offer()
        await offer_import(chat)
