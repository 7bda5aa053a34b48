"""/memory."""

from sluice.core.commands.frontend import Frontend
from sluice.core.engine.conversation import Conversation
from sluice.core.errors import UsageError
from sluice.core.memory.file import Memory, lines_added

TAKES_EFFECT = "The model sees it in a new conversation, or after the next compaction."


async def memory(chat: Conversation, ui: Frontend, argument: str) -> None:
    if (word := argument.strip().lower()) not in ("", "undo"):
        raise UsageError("Use /memory to read or edit memory, or /memory undo to take back its last change.")
    await chat.runtime.archivist.stop()
    saved = chat.runtime.memory
    if word == "undo":
        saved.undo()
        chat.runtime.announcer.say("The last change to memory is undone.")
    elif await _edit(saved, ui):
        chat.runtime.announcer.say(f"Memory is saved. {TAKES_EFFECT}")


async def _edit(saved: Memory, ui: Frontend) -> bool:
    """Whether a change was saved. Text that cannot be saved goes back to the editor."""
    before = text = saved.read()
    title = f"Memory of this workspace ({saved.path})"
    while (edited := await ui.edit(title, text)) is not None and edited.strip() != before:
        try:
            saved.save(_with_other_changes(edited, before, saved.read()))
        except UsageError as error:
            title, text = f"Not saved. {error}", edited
        else:
            return True
    return False


def _with_other_changes(edited: str, before: str, now: str) -> str:
    """A turn, or another Sluice, may have written while the editor was open."""
    gone = lines_added(now, before)
    return "\n".join(
        [*(line for line in edited.strip().splitlines() if line.strip() not in gone), *lines_added(before, now)]
    )
