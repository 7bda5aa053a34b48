"""/undo and /rewind."""

import asyncio
import itertools
from pathlib import Path

from sluice.core import disk
from sluice.core.commands.frontend import Frontend
from sluice.core.dialogs import Menu, Report, Row
from sluice.core.engine.conversation import Conversation
from sluice.core.entries import Checkpoint, Logged, Rewind, TurnEnd, User
from sluice.core.errors import UsageError
from sluice.core.snapshots import checkpoints
from sluice.core.snapshots.checkpoints import Restore
from sluice.core.text import count, one_line
from sluice.core.tools.builtin.diff import unified_diff
from sluice.core.tools.builtin.document import text_of

LISTED = 500
NOT_COVERED = "What shell commands and connections did is not undone."


async def undo(chat: Conversation, ui: Frontend, argument: str) -> None:
    chat.require_idle()
    if not (last := chat.log.last(User)):
        raise UsageError("There is nothing to undo yet.")
    # Messages that were sent while the turn ran are part of it.
    earlier_end = next(chat.log.backwards(TurnEnd, before=last.seq), None)
    sent = list(chat.log.forwards(User, after=earlier_end.seq if earlier_end else 0))
    await _go_back(chat, ui, sent[0], "\n\n".join(item.entry.text for item in sent))


async def rewind(chat: Conversation, ui: Frontend, argument: str) -> None:
    chat.require_idle()
    sent: dict[str, Logged[User]] = {}
    rows, files = list[Row](), set[str]()
    for item in itertools.takewhile(lambda _: len(rows) < LISTED, chat.log.backwards(User, Checkpoint)):
        if isinstance(entry := item.entry, Checkpoint):
            files.add(entry.path)
        elif isinstance(entry, User):
            sent[str(item.seq)] = Logged(item.seq, item.at, entry)
            rows.append(Row(str(item.seq), one_line(entry.text, 100), (f"{count(len(files), 'file')} edited since",)))
    if not rows:
        raise UsageError("There is no message to go back to yet.")
    menu = Menu("Go back to before which message?", rows, preview=lambda row: sent[row.id].entry.text[:2000])
    if (picked := await ui.choose(menu)) and picked.row:
        await _go_back(chat, ui, sent[picked.row.id], sent[picked.row.id].entry.text)


async def _go_back(chat: Conversation, ui: Frontend, message: Logged[User], draft: str) -> None:
    log, workspace, title = chat.log, chat.runtime.workspace, one_line(message.entry.text, 50)
    planned, planned_at = checkpoints.plan(log, message.seq), log.last(User)
    outline = [_describe(workspace, restore) for restore in planned]
    diffs = [await asyncio.to_thread(_diff, workspace, restore) for restore in planned if restore.changes]
    body = "\n".join([*(outline or ["No file will change."]), NOT_COVERED, "", *diffs]).strip()
    if not await ui.confirm(f"Go back to before “{title}”?", Report("What this undoes", body, "diff")):
        return
    chat.require_idle()
    if log.last(User) != planned_at:
        raise UsageError("The conversation went on meanwhile, so nothing was undone. Ask again.")
    done = [checkpoints.apply(restore) for restore in planned]
    conflicts = [_describe(workspace, restore) for restore in done if restore.conflict]
    # The model is told the summary, and needs it only where files are not as its history has them.
    log.append(Rewind(message.seq, " ".join(["The user took back some turns.", *conflicts]) if conflicts else ""))
    chat.agent.files.forget_from(message.seq)
    chat.agent.context.publish()
    ui.set_draft(draft)
    restored = count(sum(restore.changes for restore in done), "file")
    words = [f"Went back to before “{title}”, and restored {restored}.", *conflicts, NOT_COVERED]
    chat.runtime.announcer.say(" ".join(words), assertive=bool(conflicts))


def _describe(workspace: Path, restore: Restore) -> str:
    name = disk.label(workspace, restore.path)
    if restore.conflict:
        left = "goes back only as far as that change" if restore.changes else "stays as it is"
        return f"Conflict in {name}: {restore.conflict} The file {left}."
    return f"Will {'remove' if restore.then is None else 'restore'} {name}."


def _diff(workspace: Path, restore: Restore) -> str:
    return unified_diff(disk.label(workspace, restore.path), text_of(restore.now), text_of(restore.then))
