"""/diff, /undo, /rewind and /redo."""

import asyncio
import itertools
from typing import Literal, cast

from sluice.core.commands.frontend import Frontend
from sluice.core.commands.review import Review
from sluice.core.commands.submit import before_draft
from sluice.core.dialogs import Menu, Report, Row
from sluice.core.engine.conversation import Conversation
from sluice.core.engine.undo import Extent, Move, OnConflict, plan_redo, plan_undo, unsure_changes
from sluice.core.entries import Checkpoint, FilesChanged, User
from sluice.core.errors import UsageError
from sluice.core.settings import choice
from sluice.core.snapshots.history import is_file_change
from sluice.core.text import count, one_line

MAX_LISTED = 500
NOT_COVERED = "What shell commands and connections did beyond the workspace is not undone."
_ON_CONFLICT = (
    Row("cancel", "Change nothing"),
    Row("keep", "Keep those changes, and restore all else"),
    Row("overwrite", "Overwrite them too; /redo brings back what snapshots hold"),
)
_ON_JOBS = Row("stop", "Stop, so that nothing more is changed"), Row("leave", "Leave running")
_ON_UNSURE = Row("leave", "Leave those changes"), Row("take", "Take those back too")


async def diff(chat: Conversation, ui: Frontend, argument: str) -> None:
    review = Review(chat)
    await chat.work.catch_up()
    await review.load(only_turn=bool(argument and choice(argument, Literal["turn"], "/diff")))
    unsure = await unsure_changes(chat, chat.changes.turn_start() if review.only_turn else 1, "files", ["job"])
    if not review.files:
        raise UsageError(f"No file has changes from {review.scope}{f' for certain. {unsure}' if unsure else '.'}")
    if unsure:
        chat.notify(f"Not in the review: {unsure}")
    try:
        await ui.review(review)
    finally:
        if review.comments and chat.runtime.current is not chat:
            chat.update(draft=before_draft(review.draft, chat.state.draft))
        elif review.comments:
            ui.set_draft(review.draft)


def _extent(argument: str, command: str) -> Extent:
    return cast(Extent, choice(argument, Literal["files", "conversation"], command) if argument else "both")


async def undo(chat: Conversation, ui: Frontend, argument: str) -> None:
    extent, since = _extent(argument, "/undo"), chat.changes.turn_start()
    draft = "\n\n".join(item.entry.as_typed for item in chat.log.forwards(User, after=since - 1))
    await _go_back(chat, ui, since, extent, draft)


async def rewind(chat: Conversation, ui: Frontend, argument: str) -> None:
    chat.activity.require_idle()
    extent, sent = _extent(argument, "/rewind"), dict[str, str]()
    rows, files = list[Row](), set[str]()
    entries = chat.log.backwards(User, Checkpoint, FilesChanged)
    for item in itertools.takewhile(lambda _: len(rows) < MAX_LISTED, entries):
        match entry := item.entry:
            case Checkpoint():
                files.add(entry.path)
            case FilesChanged():
                files.update(each.path for each in entry.changes if is_file_change(each.path, each.before, each.after))
            case User():
                sent[str(item.seq)] = entry.as_typed
                rows.append(
                    Row(str(item.seq), one_line(entry.as_typed, 100), (f"{count(len(files), 'file')} edited since",))
                )
    if not rows:
        raise UsageError("There is no message to go back to yet.")
    menu = Menu("Go back to before which message?", rows, preview=lambda row: sent[row.id][:2000])
    if (picked := await ui.choose(menu)) and picked.row:
        await _go_back(chat, ui, int(picked.row.id), extent, sent[picked.row.id])


async def _go_back(chat: Conversation, ui: Frontend, since: int, extent: Extent, draft: str) -> None:
    chat.activity.require_idle()
    if since and extent != "conversation" and not await _settle_jobs(chat, ui, since):
        return
    with_unsure = False
    if intro := await unsure_changes(chat, since, extent):
        if not ((picked := await ui.choose(Menu("Changes that may be yours", _ON_UNSURE, intro))) and picked.row):
            return
        with_unsure = picked.row.id == "take"
    move = await plan_undo(chat, since, extent, with_unsure=with_unsure)
    chat.inbox.keep_images(item.entry for item in chat.log.forwards(User, after=since - 1))
    others = "With `files` or `conversation`, the command takes back only that." if extent == "both" else ""
    if await _confirm_and_make(move, ui, f"{NOT_COVERED} {others}".strip()) and move.rewind_to:
        ui.set_draft(draft)


async def _settle_jobs(chat: Conversation, ui: Frontend, since: int) -> bool:
    """A job that outlived its turn's undo would go on changing files. False if the user backs out."""
    if jobs := chat.work.jobs_since(next(chat.log.forwards(after=since - 1)).at):
        menu = Menu(f"{count(len(jobs), 'job')} from then still running", _ON_JOBS, "\n".join(map(str, jobs)))
        if not ((picked := await ui.choose(menu)) and picked.row):
            return False
        if picked.row.id == "stop":
            await asyncio.gather(*(job.stop() for job in jobs))
    return True


async def redo(chat: Conversation, ui: Frontend, argument: str) -> None:
    await _confirm_and_make(await plan_redo(chat), ui)


async def _confirm_and_make(move: Move, ui: Frontend, footnote: str = "") -> bool:
    body = f"{await move.preview()}\n\n{footnote}".strip()
    if not await ui.confirm(f"{move.title}?", Report("What this changes", body, "diff")):
        return False
    on_conflict: OnConflict | None = None
    if conflicts := move.conflicts:
        picked = await ui.choose(
            Menu(f"{count(len(conflicts), 'conflict')} with later changes", _ON_CONFLICT, "\n".join(conflicts[:5]))
        )
        if not (picked and picked.row) or picked.row.id == "cancel":
            return False
        on_conflict = "keep" if picked.row.id == "keep" else "overwrite"
    done = await move.make(on_conflict)
    move.chat.notify(done, assertive=on_conflict == "keep" or bool(move.files.left))
    return True
