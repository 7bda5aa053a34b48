"""/init and /instructions."""

import os

from sluice.core.commands.frontend import Frontend
from sluice.core.commands.table import ALIASES, BUILT_IN_NAMES
from sluice.core.context.tokens import estimate
from sluice.core.dialogs import Report
from sluice.core.engine.conversation import Conversation
from sluice.core.engine.guidance import NESTED_TOPIC, instruction_shares
from sluice.core.entries import Note, User
from sluice.core.instructions.files import NAME, standing_instructions
from sluice.core.instructions.skills import UNTRUSTED, Skill, find_skills
from sluice.core.instructions.sources import LeftOut, Sources
from sluice.core.process.hooks import WORKSPACE_FILE
from sluice.core.text import count, one_line, printable

_INIT = f"""Write {NAME} in the workspace, for an assistant that will work here and knows nothing of it yet.
Look first: the README, build and CI files, the layout, and any {NAME}, CLAUDE.md or other assistants' rules.
Then give, in under 60 lines: what the project is; the exact commands to build, test (all, and one test) and lint; \
where things are; and the conventions and traps that the code does not make plain.
Say only what you have seen. If {NAME} exists, improve it and keep what still holds. Keep what CLAUDE.md and its \
@imports say too, as {NAME} takes its place and imports nothing."""
_COPILOT = ".github/copilot-instructions.md"
_NOT_READ = {  # Other programs' files that a user might expect to count.
    ".claude/settings.json": "Its permissions and hooks are Claude Code's. Sluice has /rules and [[hooks]].",
    ".claude/agents": "Sluice's agents are defined in .sluice/agents.",
    **dict.fromkeys(
        ("AGENTS.override.md", "GEMINI.md", ".claude/rules", ".cursor/rules", ".cursorrules", _COPILOT),
        f"Sluice does not read it. /init can merge it into {NAME}.",
    ),
}


async def init(chat: Conversation, ui: Frontend, argument: str) -> User:
    return User(f"{_INIT}\n\n{argument}".strip())


def _skill_line(skill: Skill, sources: Sources) -> str:
    name = f"/{skill.name}" if skill.for_user else skill.name
    who = "" if skill.is_command or skill.for_model else " (only you can send it)"
    return f"{name}{who}  {sources.label(skill.path)}"


async def show(chat: Conversation, ui: Frontend, argument: str) -> None:
    runtime = chat.runtime
    sources = runtime.sources
    instructions, skills = standing_instructions(sources), find_skills(sources, BUILT_IN_NAMES, ALIASES)
    epoch = (await chat.agent.context.preview()).epoch.entry if chat.state.model else None

    files = []
    for file, share in zip(
        instructions.files, instruction_shares(instructions.files, epoch.window if epoch else 0), strict=True
    ):
        line = f"{file.label}  {count(size := estimate(file.text), 'token')}"
        if epoch and share < size:
            line += f", cut to {share:,} to fit the window"
        elif epoch and file.text not in epoch.system:
            line += ", changed since the model got it: /new or /compact brings it in"
        files.append(line)
    topics = dict.fromkeys(item.entry.topic for item in chat.log.forwards(Note))
    files += [
        f"{each.removeprefix(NESTED_TOPIC)}  given when the model came to its folder"
        for each in topics
        if each.startswith(NESTED_TOPIC)
    ]

    left_out = [*instructions.left_out, *skills.left_out]
    if (hooks_file := sources.workspace / WORKSPACE_FILE).exists() and not sources.is_trusted():
        left_out.append(LeftOut(hooks_file, UNTRUSTED))
    others = ((folder / name, why) for folder in sources.folders for name, why in _NOT_READ.items())
    left_out += [LeftOut(path, why) for path, why in others if os.path.lexists(path)]

    sections = {
        "Instructions": files or [f"None. /init drafts an {NAME}; your own goes in {sources.config / NAME}."],
        "Skills": [_skill_line(each, sources) for each in skills.found.values() if not each.is_command],
        "Commands": [_skill_line(each, sources) for each in skills.found.values() if each.is_command],
        "Hooks": [f"{hook.event} {hook.match}  {one_line(hook.command)}" for hook in runtime.hooks.configured()],
        "Left out": [f"{sources.label(each.path)}: {each.reason}" for each in left_out],
    }
    body = "\n\n".join("\n  ".join([title, *lines]) for title, lines in sections.items() if lines)
    await ui.show(Report("Instructions in force", printable(body)))
