"""What the transcript is a list of: messages, reasoning, markers."""

from collections.abc import Sequence
from functools import cached_property

from rich.cells import cell_len, set_cell_size

from sluice.core.entries import Attachment, Compaction, Logged, TurnEnd, User
from sluice.core.frontend import END, describe_changes, describe_compaction
from sluice.core.text import count, one_line
from sluice.providers import lazy
from sluice.providers.messages import Stop
from sluice.tui.drawing.figures import dollars, duration, extent
from sluice.tui.drawing.pen import flat, tail
from sluice.tui.drawing.rows import Span, Spans
from sluice.tui.results import Counted
from sluice.tui.transcript.blocks import Block, Headline, Plain, plain, signed
from sluice.tui.transcript.markdown import Markdown

DETAIL: Spans = (("│ ", "border"),)
RECENT_CHARS = 2000  # Of streaming reasoning, in which its last sentence is looked for.
FOLDED_LINES, FOLDED_CHARS = 12, 1500  # A longer message shows half of that until it is expanded.
MAX_LISTED_FILES, MAX_PATH_CHARS = 8, 44
_UNSPACED = lazy.regex("[\u3040-\u30ff\u3400-\u9fff][\u3000-\u303f\uff01-\uff1f]*")
_SENTENCE_END = lazy.regex(r"(?<=[.?!]) |(?<=[\u3002\uff01\uff1f])|\n")
_CUT_SHORT = {"interrupted": "interrupted", "error": "cut short by an error", "length": "cut at the length limit"}


def _words(text: str) -> int:
    """How many words a text has. Chinese and Japanese have no spaces, and are counted by the character."""
    spaced, characters = _UNSPACED.subn(" ", text)
    return len(spaced.split()) + characters


def facts(*words: str, look: str = "muted") -> Spans:
    """Short facts as spans, each after a dot. Empty ones are left out."""
    return tuple(span for word in words if word for span in ((" · ", "muted"), (word, look)))


def diff_stat(changes: Sequence[Counted]) -> Spans:
    """Lines added and removed in all, as " +3 -1". A zero is left out."""
    added, removed = sum(change.added for change in changes), sum(change.removed for change in changes)
    both = (f" +{added:,}", "success") if added else None, (f" -{removed:,}", "error") if removed else None
    return tuple(filter(None, both))


class Item:
    """One thing in the transcript that can be focused, folded and copied."""

    what = "message"  # What copying it is called.
    compact = False  # No blank row parts two compact items.
    foldable = False
    open = False
    key = END, 0  # Its entry, and its place among that entry's items. What is not logged yet is under END.
    source = ""

    @cached_property
    def blocks(self) -> list[Block]:
        return self.build()

    def build(self) -> list[Block]:
        raise NotImplementedError

    @property
    def searched(self) -> str:
        """All that it could show, folded or not."""
        return self.source

    @property
    def copied(self) -> str:
        return self.source

    def is_handle(self, block: int) -> bool:
        """Whether a click on this block folds or expands the item."""
        return self.foldable and (block == 0 or (block > 0 and not self.open))

    @property
    def arrow(self) -> Span:
        arrow = "▾ " if self.open else "▸ "
        return arrow if self.foldable else "  ", "muted"

    def changed(self) -> None:
        """Forget the cached `blocks`."""
        vars(self).pop("blocks", None)

    def set_open(self, open: bool) -> None:
        if self.foldable and open != self.open:
            self.open = open
            self.changed()


class Prompt(Item):
    """The user's message."""

    def __init__(self, logged: Logged[User]) -> None:
        self.logged, self.source = logged, logged.entry.text
        self.foldable = len(self.source) > FOLDED_CHARS or self.source.count("\n") >= FOLDED_LINES

    def build(self) -> list[Block]:
        text, folded = self.source.strip("\n"), self.foldable and not self.open
        if folded:
            text = "\n".join(text[: FOLDED_CHARS // 2].split("\n")[: FOLDED_LINES // 2])
        blocks = signed(("❯ ", "surface accent bold"), text, fill="surface")
        if folded:
            blocks += signed(("▸ ", "surface muted"), f"{extent(self.source)} in all", "muted", "surface")
        return blocks


class Attached(Item):
    """A file that came with a message."""

    what = "attachment"
    compact = True

    def __init__(self, attachment: Attachment) -> None:
        self._attachment = attachment
        self.source = attachment.text
        self.foldable = bool(attachment.text)

    @property
    def searched(self) -> str:
        return f"Attached {self._attachment.name}\n{self.source}"

    def build(self) -> list[Block]:
        about = facts("image" if self._attachment.image else extent(self.source))
        head = Headline((self.arrow,), (("Attached", "muted"),), one_line(self._attachment.name, 300), about)
        return [head, *plain(self.source.rstrip("\n"), lead=DETAIL)] if self.open else [head]


class Streamed(Item):
    """Markdown that may still be arriving. It is parsed when it is first shown, and then only what is new."""

    def __init__(self, text: str = "", *, streaming: bool = False) -> None:
        self.streaming = streaming
        self._parsed: list[str] = []
        self._unparsed = [text]
        self._markdown: Markdown | None = None

    @property
    def source(self) -> str:  # type: ignore[override]
        return "".join(self._parsed + self._unparsed)

    def add(self, text: str) -> None:
        self._unparsed.append(text)
        self.changed()

    def settle(self, text: str) -> None:
        """End the stream with its final text, which need not be what was streamed."""
        parsed = "".join(self._parsed)
        if not text.startswith(parsed):
            parsed, self._markdown = "", None
        self._parsed, self._unparsed = [parsed], [text.removeprefix(parsed)]
        self.streaming = False
        self.changed()

    def _blocks(self, lead: Spans = (), look: str = "") -> list[Block]:
        self._markdown = self._markdown or Markdown(lead, look)
        if self._unparsed:
            self._parsed.append("".join(self._unparsed))
            self._unparsed.clear()
            self._markdown.feed(self._parsed[-1], final=not self.streaming)
        return self._markdown.blocks


class AnswerItem(Streamed):
    """The text of a reply."""

    stop: Stop = "finished"

    def build(self) -> list[Block]:
        if words := _CUT_SHORT.get(self.stop):
            return [*self._blocks(), Plain(f"[{words}]", "warning italic")]
        return self._blocks()


class Thought(Streamed):
    """A reply's reasoning, folded to one row."""

    what = "reasoning"
    compact = foldable = True
    _latest = ""
    _thinking = False

    def set_thinking(self, thinking: bool) -> None:
        if thinking != self._thinking:
            self._thinking = thinking
            self.changed()

    def add(self, text: str) -> None:
        self._latest = (self._latest + text)[-RECENT_CHARS:]
        super().add(text)

    def build(self) -> list[Block]:
        if self.streaming and self._thinking:
            title, about = "Thinking…", facts("" if self.open else self._last_sentence(), look="muted italic")
        else:
            title, about = "Reasoning", facts(count(_words(self.source), "word"))
        head = Headline((self.arrow,), ((title, "muted"),), outcome=about)
        return [head, *self._blocks(DETAIL, "muted")] if self.open else [head]

    def _last_sentence(self) -> str:
        """The last whole sentence. It can be read, where the very last words would only race by."""
        sentences = [part for part in _SENTENCE_END.split(self._latest)[:-1] if part.strip()]
        return one_line(sentences[-1], 200) if sentences else ""


class Marker(Item):
    """A line across the conversation, over a summary of what came before."""

    what = "summary"

    def __init__(self, title: str, summary: str, advice: str = "") -> None:
        self._title = title
        self._advice = advice
        self.source = summary
        self.foldable = bool(summary or advice)

    @classmethod
    def of(cls, compaction: Compaction) -> "Marker":
        advice = "Only the model's view was shortened. /uncompact undoes the latest compaction."
        return cls(describe_compaction(compaction), compaction.summary, "" if compaction.kind == "undone" else advice)

    @property
    def searched(self) -> str:
        return f"{self._title}\n{self.source}"

    def build(self) -> list[Block]:
        blocks: list[Block] = [Headline((self.arrow,), ((self._title, "accent"),), ruled=True)]
        if self.open:
            blocks += Markdown(DETAIL).feed(self.source, final=True).blocks
            if self._advice:
                blocks += plain(f"\n{self._advice}" if self.source else self._advice, "muted", DETAIL)
        return blocks


class TurnSummary(Item):
    """The end of a turn: the files that it changed, its time and its cost."""

    what = "list of files"

    def __init__(self, end: TurnEnd, seconds: float) -> None:
        self._seconds = seconds
        self._end = end
        self.source = "\n".join(change.path for change in end.changes or ())
        self.foldable = len(end.changes or ()) > MAX_LISTED_FILES

    def build(self) -> list[Block]:
        end = self._end
        spent = facts(duration(self._seconds) if self._seconds >= 1 else "", dollars(end.cost) if end.cost else "")
        if not end.changes:
            return [Headline((), (*facts(describe_changes(end)), *spent)[1:])]
        listed = end.changes[: MAX_LISTED_FILES - 1] if self.foldable and not self.open else end.changes
        names = [tail(flat(change.label), MAX_PATH_CHARS) for change in listed]
        width = max(map(cell_len, names))
        title = ((describe_changes(end), "bold"), *diff_stat(end.changes))
        blocks: list[Block] = [Headline((self.arrow,) if self.foldable else (), (*title, *spent, *facts("/diff")))]
        for name, change in zip(names, listed, strict=True):
            blocks.append(Headline(DETAIL, ((set_cell_size(name, width), ""), *diff_stat([change]))))
        if hidden := len(end.changes) - len(listed):
            blocks.append(Plain(f"… {count(hidden, 'more file')}", "muted pad", DETAIL))
        return blocks


class Remark(Item):
    """Sluice's own words, such as why a turn stopped."""

    def __init__(self, text: str, *, is_error: bool = False) -> None:
        self.source = text
        self._sign, self._look = ("✗ ", "error") if is_error else ("■ ", "warning")

    def build(self) -> list[Block]:
        return signed((self._sign, self._look), self.source, self._look)
