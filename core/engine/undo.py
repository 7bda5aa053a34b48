"""Going back in a conversation, in its files or both, and forward again."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Literal, NamedTuple

from sluice.core.entries import FilesChanged, Logged, Note, Reply, Rewind, TurnEnd, User
from sluice.core.errors import UsageError
from sluice.core.snapshots.git_state import INDEX, STASH
from sluice.core.snapshots.history import UNSURE, is_file_change
from sluice.core.snapshots.plan import Plan, Restore
from sluice.core.snapshots.tree import is_git_state
from sluice.core.store.recovery import is_in_turn
from sluice.core.text import count, one_line, some

if TYPE_CHECKING:
    from sluice.core.engine.conversation import Conversation

MAX_LISTED = 200  # Files in a preview.
MAX_NAMED = 10  # Branches and tags, and files that stay changed, in what is said afterwards.
Extent = Literal["both", "files", "conversation"]
OnConflict = Literal["keep", "overwrite"]


class Move(NamedTuple):
    """An undo or a redo that has been worked out, and not yet made."""

    chat: Conversation
    title: str  # Such as "Go back to before “fix it”".
    done: str  # The same, once it is made.
    files: Plan
    rewind_to: int  # 0 if the conversation stays as it is.
    last_message: Logged[User] | None  # When it was worked out.
    since: int = 0  # The message that an undo goes back to.
    redoes: Logged[FilesChanged] | None = None

    @property
    def conflicts(self) -> list[str]:
        return [f"Conflict in {one_line(path)}: {why}" for path, why in self.files.conflicts.items()]

    @property
    def _left(self) -> list[str]:
        return [f"Cannot restore {one_line(path)}: {why}" for path, why in self.files.left.items()]

    async def _about_git(self, restores: Sequence[Restore], *, done: bool) -> list[str]:
        """What these restores do to the repository. It must be asked before they are made."""
        paths, refs = {each.path for each in restores if is_git_state(each.path)}, self.files.refs
        lines = [each.describe(done=done) for each in refs or ()] if paths else []
        if len(lines) > MAX_NAMED:
            lines[MAX_NAMED:] = [f"And {len(lines) - MAX_NAMED:,} more branches or tags."]
        others = [name for name, path in (("index", INDEX), ("stash", STASH)) if path in paths]
        if paths and (refs is None or not (lines or others)):
            others.insert(0, "branches" if refs is None else "state")
        if others:
            lines.append(f"{'Restored' if done else 'Will restore'} git's {' and '.join(others)}.")
        if self.since and (committed := await self.chat.changes.committed(self.since, restores)):
            lines.append(f"Commits made since then stay, so git will show changes in {some(committed, MAX_NAMED)}.")
        return lines

    async def preview(self) -> str:
        """What it would do, in words and then as a diff."""
        restores = [each for each in self.files.forced if _is_file(each)]
        outline = [
            f"Will {'restore' if each.then else 'remove'} {one_line(each.path)}."
            for each in restores
            if each.path not in self.files.conflicts
        ]
        outline = [*await self._about_git(self.files.forced, done=False), *outline]
        outline = outline or (["Will restore folders."] if self.files.restores and not restores else [])
        lines = [*self.conflicts, *self._left, *outline] or ["No file will change."]
        if len(lines) > MAX_LISTED:
            lines[MAX_LISTED:] = [f"And {len(lines) - MAX_LISTED:,} more."]
        diffs = await self.chat.changes.preview(restores[:MAX_LISTED])
        return "\n".join([*lines, "", *(diff.text for diff in diffs)]).strip()

    async def make(self, on_conflict: OnConflict | None = None) -> str:
        """Returns what was done, in words. Raises `SluiceError`, and then nothing has changed."""
        chat = self.chat
        restores = self.files.forced if on_conflict == "overwrite" else self.files.restores
        about_git = await self._about_git(restores, done=True)
        await chat.runtime.buffers.note_versions()
        if self.rewind_to:  # Or it might yet save what is taken back.
            await chat.runtime.archivist.stop(chat.log)
        chat.activity.require_idle()
        if chat.log.last(User) != self.last_message:
            raise UsageError("The conversation went on meanwhile, so nothing was changed. Ask again.")
        if self.conflicts and not on_conflict:
            raise UsageError(" ".join(["Nothing was changed.", *self.conflicts]))
        undo = self.redoes
        cause: Literal["undo", "revert"] = "revert" if undo and undo.entry.cause == "revert" else "undo"
        kept = [*self._left, *(self.conflicts if on_conflict == "keep" else [])]
        if len(kept) > MAX_NAMED:
            kept[MAX_NAMED:] = [f"{count(len(kept) - MAX_NAMED, 'more file')} stayed as well."]
        rewind = Rewind(self.rewind_to, await self._summary(kept)) if self.rewind_to else None
        await chat.changes.restore(restores, cause, rewind=rewind, redoes=undo.seq if undo else 0, head=self.files.head)

        names = [each.path for each in restores if _is_file(each)]
        if rewind:
            if is_in_turn(chat.log):  # The message was sent during a turn, whose own end is hidden now.
                chat.log.append_quietly(TurnEnd("interrupted"))
            chat.agent.files.forget_from(self.rewind_to)
            chat.agent.context.publish()
        elif names:
            chat.log.append(
                Note(f"The user {'redid' if undo else 'took back'} the changes to {some(names, 20)}.", "files")
            )
        return " ".join([f"{self.done}, and restored {count(len(names), 'file')}.", *about_git, *kept])

    async def _summary(self, kept: list[str]) -> str:
        """The model needs one only where files are not as its history has them."""
        leaves_files = not (self.redoes or kept or self.files.forced)
        still = [diff.path for diff in await self.chat.changes.diffs(self.rewind_to)] if leaves_files else []
        facts = [*kept, *([f"Their changes to {some(still, 20)} are still there."] if still else [])]
        if not self.redoes and (reverted := await self.chat.changes.earlier_reverts(self.rewind_to)):
            facts.append(f"They also took back earlier changes to {some(reverted, 20)}.")
        return " ".join([f"The user {'redid' if self.redoes else 'took back'} some turns.", *facts]) if facts else ""


def _is_file(restore: Restore) -> bool:
    return is_file_change(restore.path, restore.now, restore.then)


_DOUBTS = {
    "job": "changed between turns while a job ran, while you ran a command or used git, or after Sluice was killed "
    "during a command. That may have been the model, or you.",
    "brought": "may be your only copy: a command moved it in, unpacked it, or made it of something that is now lost.",
}


async def unsure_changes(chat: Conversation, since: int, extent: Extent, causes: Iterable[str] = UNSURE) -> str:
    """Says which changes may be the user's own, so that the user can choose `with_unsure`. Empty if there are none."""
    if not since or extent == "conversation":
        return ""
    found = {cause: await chat.changes.unsure(since, [cause]) for cause in causes}
    return " ".join(f"{some([*map(one_line, paths)], 10)} {_DOUBTS[cause]}" for cause, paths in found.items() if paths)


async def plan_undo(chat: Conversation, since: int, extent: Extent = "both", *, with_unsure: bool = False) -> Move:
    """`since` is the place of one of the user's messages."""
    chat.activity.require_idle()
    if not since:
        raise UsageError("There is nothing to undo yet.")
    title = one_line(next(chat.log.forwards(User, after=since - 1)).entry.as_typed, 50)
    files = Plan.empty()
    if extent != "conversation":
        files = await chat.changes.plan(since, with_unsure=with_unsure)
        if elsewhere := sorted(chat.changes.other_workspaces(since)):
            if not (files.forced or files.left):
                is_there = all(os.path.realpath(each) == each and os.path.isdir(each) for each in elsewhere)
                how = "Resume the conversation there to undo them" if is_there else "Put that folder back to undo them"
                raise UsageError(f"The changes were made in {some(elsewhere)}. {how}, or undo only the `conversation`.")
            files.left.update(dict.fromkeys(elsewhere, "Resume the conversation there for that."))
            extent = "files"  # The messages stay, so that the rest can be undone there.
    what = {"both": "", "files": " in the files", "conversation": " in the conversation"}[extent]
    where = f"back{what} to before “{title}”"
    rewind_to = 0 if extent == "files" else since
    return Move(chat, f"Go {where}", f"Went {where}", files, rewind_to, chat.log.last(User), since)


async def plan_redo(chat: Conversation) -> Move:
    """Once another message has been sent, only the files can come back."""
    chat.activity.require_idle()
    if not (undo := chat.changes.last_undo()):
        raise UsageError("There is nothing to redo.")
    rewind = next(chat.log.forwards(Rewind, after=undo.seq, rewound=True), None) if undo.entry.rewinds else None
    went_on = next(chat.log.forwards(User, Reply, after=undo.seq), None)
    rewind_to = rewind.seq if rewind and not went_on else 0
    what = "what was undone" if rewind_to else "the files that were undone"
    files = await chat.changes.plan_redo(undo.entry)
    return Move(chat, f"Bring back {what}", f"Brought back {what}", files, rewind_to, chat.log.last(User), redoes=undo)
