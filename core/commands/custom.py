"""The user's own slash commands: Markdown files in `commands/`, and skills."""

import re
from collections.abc import Iterator

from sluice.core.commands.compose import attachments_in
from sluice.core.commands.frontend import Frontend
from sluice.core.commands.table import ALIASES, BUILT_IN_NAMES, Command
from sluice.core.engine.conversation import Conversation
from sluice.core.engine.runtime import Runtime
from sluice.core.entries import User
from sluice.core.instructions.skills import Skill, find_skills
from sluice.providers import lazy
from sluice.providers.messages import Json

_AWK_PROGRAM = lazy.regex(r"\bg?awk\b[^\n|]*?\s('[^'\n]*\{[^'\n]*')")  # Its `$2` is a column.
_PLACEHOLDER = lazy.regex(r"\$ARGUMENTS(?:\[(\d)\])?|\$(\d)(?![\d]|[.,]\d)")
# An apostrophe within a word is no quote. A terminal writes a space in a dropped file's name with a backslash.
_WORD = lazy.regex(r"""(?s)(@|[\w-]{1,64}=)?(["'])(.{0,4096}?)\2([,.;:!?]?)(?!\S)|(?:\\ |\S)+""")


def custom_commands(runtime: Runtime) -> Iterator[Command]:
    skills = find_skills(runtime.sources, BUILT_IN_NAMES, ALIASES)
    return (_command(skill) for skill in skills.found.values() if skill.for_user)


def split_arguments(text: str) -> list[str]:
    """Words, of which quotes can join several."""
    return list(map(_unquoted, _WORD.finditer(text)))


def _unquoted(word: re.Match[str]) -> str:
    return (word[1] or "") + word[3] + word[4] if word[2] else word[0].replace("\\ ", " ")


def _filled(skill: Skill, text: str, argument: str) -> str:
    """Numbered placeholders are Claude Code's. Its files count from `$0` now, and counted from `$1` before."""
    words = split_arguments(argument)
    takes_numbers = ".claude" in skill.path.parts
    in_awk = {at for program in _AWK_PROGRAM.finditer(text) for at in range(*program.span(1))}
    first = 0 if any(match[0] == "$0" and match.start() not in in_awk for match in _PLACEHOLDER.finditer(text)) else 1
    unused, ends = set(range(len(words))), [0, *(word.end() for word in _WORD.finditer(argument))]

    def value(match: re.Match[str]) -> str:
        if match[0] == "$ARGUMENTS":
            unused.clear()
            return argument
        index = int(match[1]) if match[1] else int(match[2]) - first
        if not (match[1] or (takes_numbers and match.start() not in in_awk)) or index >= len(words):
            return match[0]
        unused.discard(index)
        return words[index]

    filled = _PLACEHOLDER.sub(value, text)
    rest = "".join(argument[ends[index] : ends[index + 1]] for index in sorted(unused)).lstrip()  # As it was typed.
    return f"{filled}\n\n{rest}".strip() if unused else filled


async def _message(
    chat: Conversation, skill: Skill, argument: str, piped: str = "", schema: Json | None = None
) -> User:
    # Only what the user typed attaches files: a workspace's prompt must not pull in files unasked.
    chat.runtime.known_secrets.refresh()
    filled = _filled(skill, chat.log.secrets.hide_in_prompt(skill.instructions()), argument)
    text = "\n\n".join(filter(None, [filled, piped]))
    typed = f"/{skill.name} {argument}".strip()
    return User(text, await attachments_in(argument, chat, typed), skill.topic, schema, typed)


async def send_custom(chat: Conversation, name: str, argument: str, piped: str, schema: Json | None) -> bool:
    """False if the user has none of that name."""
    skill = find_skills(chat.runtime.sources, BUILT_IN_NAMES, ALIASES).found.get(name.lower())
    if not (skill and skill.for_user):
        return False
    chat.send(await _message(chat, skill, argument, piped, schema))
    return True


def _command(skill: Skill) -> Command:
    async def send(chat: Conversation, ui: Frontend, argument: str) -> User:
        return await _message(chat, skill, argument)

    return Command(skill.name, skill.usage or "[TEXT]", skill.description, send)
