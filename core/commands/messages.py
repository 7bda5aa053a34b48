"""Commands on single messages."""

import itertools
from collections.abc import Sequence

from markdown_it import MarkdownIt

from sluice.core.commands.frontend import Frontend
from sluice.core.commands.navigation import edit_from
from sluice.core.dialogs import Menu, Report, Row
from sluice.core.engine.conversation import Conversation
from sluice.core.entries import Compaction, Entry, Note, Reply, Result, Rewind, TurnEnd, User, UserShell, spoken
from sluice.core.errors import UsageError
from sluice.core.text import count, one_line
from sluice.core.wording import describe_stop

LISTED = 200
COPYABLE = 30
PREVIEW_CHARS = 2000


async def _pick(ui: Frontend, title: str, texts: Sequence[str], cells: Sequence[Sequence[str]] = ()) -> int | None:
    """Each text is previewed. Its row shows its `cells`, or else its own start."""
    if not texts:
        raise UsageError("There is no such message yet.")
    rows = []
    for index, text in enumerate(texts):
        label, *columns = (one_line(cell, 100) for cell in (cells[index] if cells else [text]))
        rows.append(Row(str(index), label, tuple(columns)))

    def search(query: str) -> list[Row]:
        words = query.casefold().split()
        pairs = zip(rows, map(str.casefold, texts), strict=True)
        return [row for row, text in pairs if row.matches(query) or all(word in text for word in words)]

    picked = await ui.choose(Menu(title, rows, search=search, preview=lambda row: texts[int(row.id)][:PREVIEW_CHARS]))
    return int(picked.row.id) if picked and picked.row else None


def _said_of_files(entry: Entry) -> str:
    """What the user has taken back since a reply stays so when the reply goes."""
    match entry:
        case Note(text, "files") | Rewind(summary=text):
            return text
    return ""


async def retry(chat: Conversation, ui: Frontend, argument: str) -> None:
    """Calls that were made stay in the history: their effects are still there, so the model must know of them."""
    chat.activity.require_idle()
    steps = chat.log.backwards(User, Result)
    if not (answered := next((item for item in steps if getattr(item.entry, "outcome", "") != "not run"), None)):
        raise UsageError("There is no reply to retry yet.")
    if chat.state.is_over_budget:  # Or the reply would go, and no other would come.
        raise UsageError(describe_stop(TurnEnd("cost_limit")))
    chat.agent.model()  # So would it with a wrong model.
    if reply := next(chat.log.forwards(Reply, after=answered.seq), None):
        later = [item.entry for item in chat.log.forwards(Note, Rewind, UserShell, after=reply.seq)]
        chat.log.append(Rewind(reply.seq, " ".join(filter(None, map(_said_of_files, later)))))
        for command in later:
            if isinstance(command, UserShell):
                chat.log.append(command)
    chat.note_move()
    chat.start_turn()


async def edit(chat: Conversation, ui: Frontend, argument: str) -> None:
    sent = list(itertools.islice(chat.log.backwards(User), LISTED))
    if (index := await _pick(ui, "Edit a message", [item.entry.as_typed for item in sent])) is not None:
        edit_from(chat, ui, sent[index].seq)


async def edit_queue(chat: Conversation, ui: Frontend, argument: str) -> None:
    if not (queued := chat.inbox.take()):
        raise UsageError("No message is queued.")
    ui.set_draft(queued)


async def history(chat: Conversation, ui: Frontend, argument: str) -> None:
    sent = chat.runtime.store.sent_messages(chat.runtime.workspace)
    if (index := await _pick(ui, "Earlier messages", sent)) is not None:
        ui.set_draft(sent[index])


async def copy(chat: Conversation, ui: Frontend, argument: str) -> None:
    parser = MarkdownIt().disable("inline")
    pieces: list[tuple[str, str]] = []  # Each a text, and what it is.
    for item in itertools.islice(chat.log.backwards(User, Reply), COPYABLE):
        if isinstance(item.entry, User):
            pieces.append((item.entry.text, "your message"))
        elif text := spoken(item.entry):
            blocks = [token.content.removesuffix("\n") for token in parser.parse(text) if token.tag == "code"]
            pieces += [(text, "reply"), *((code, "code, " + count(code.count("\n") + 1, "line")) for code in blocks)]
    texts = [text for text, _ in pieces]
    if (index := await _pick(ui, "Copy", texts, pieces)) is not None:
        chat.runtime.announcer.say(await ui.copy(texts[index]))


async def details(chat: Conversation, ui: Frontend, argument: str) -> None:
    """What the transcript folds."""
    folded: list[tuple[Report, str]] = []  # Each with the id of its whole text, if the entry has only a part.
    for item in itertools.islice(chat.log.backwards(Reply, Result, UserShell, Compaction), LISTED):
        match entry := item.entry:
            case Result():
                title = f"{entry.tool} {one_line(entry.subject)}"
                folded.append((Report(title, entry.diff or entry.text, "diff" if entry.diff else "text"), entry.whole))
            case UserShell():
                folded.append((Report(f"!{one_line(entry.command)}", entry.output), ""))
            case Reply() if entry.message.reasoning:
                folded.append((Report("Reasoning", entry.message.reasoning), ""))
            case Compaction() if entry.summary:
                folded.append((Report("Summary", entry.summary, "markdown"), ""))
    cells = [(report.title, report.body) for report, _ in folded]
    if (index := await _pick(ui, "Details", [body for _, body in cells], cells)) is not None:
        report, blob_id = folded[index]
        whole = chat.log.blob(blob_id)
        await ui.show(Report(report.title, whole.decode(errors="replace")) if whole else report)
