"""The stand-in for a summary that needs no model."""

from collections.abc import Iterator, Sequence

from msgspec import Struct

from sluice.core.context.cutting import cut, cut_to_tokens, entry_handle
from sluice.core.context.tokens import estimate
from sluice.core.context.view import PromptPart
from sluice.core.entries import Compaction, Reply, Result, User, UserShell
from sluice.core.text import brief_command, one_line

MIN_REQUEST_BYTES = 160
DETAIL_CHARS = 60  # For the subject of a call, and for its error.


class _Section(Struct, frozen=True):
    text: str
    share: int  # Of the room, where that is short.


def digest(parts: Sequence[PromptPart], tokens: int, *, has_tools: bool = True) -> str:
    """What was asked, done and last said. Where room is short, the first request and the latest of each stay."""
    entries = [part.entry for part in parts]
    earlier = [entry.summary for entry in entries if isinstance(entry, Compaction)]
    changed = dict.fromkeys(one_line(entry.subject) for entry in entries if isinstance(entry, Result) and entry.diff)
    answers = [entry.message.text for entry in entries if isinstance(entry, Reply) and entry.message.text]
    sections = [
        _Section("\n".join(earlier), share=3),
        _Section("\n".join(_requests(parts, tokens, has_tools)), share=3),
        _Section(f"Files changed: {', '.join(changed)}" if changed else "", share=1),
        _Section("\n".join(_actions(parts)), share=2),
        _Section(f"Last answer: {answers[-1]}" if answers else "", share=1),
    ]
    return "\n".join(_fitted([section for section in sections if section.text], tokens))


def _requests(parts: Sequence[PromptPart], tokens: int, has_tools: bool) -> Iterator[str]:
    """Together they get two bytes for each token, which is about half of the digest."""
    requests = [(part, part.entry.text) for part in parts if isinstance(part.entry, User)]
    for part, text in requests:
        handle = entry_handle(part.seq) if has_tools else ""
        words = cut(text, max(MIN_REQUEST_BYTES, tokens * 2 // len(requests)), handle)
        yield f"Request ({part.progress}): {' '.join(words.split())}"


def _actions(parts: Sequence[PromptPart]) -> Iterator[str]:
    for part in parts:
        match entry := part.entry:
            case UserShell():
                yield f"The user ran: {brief_command(entry.command, 80)}"
            case Result():
                action = (
                    f"{'Failed' if entry.is_error else 'Done'}: {entry.tool} {one_line(entry.subject, DETAIL_CHARS)}"
                )
                outcome = (
                    one_line(entry.text, DETAIL_CHARS)
                    if entry.is_error and not entry.shows_protected
                    else entry.summary
                )
                yield f"{action} ({outcome})" if outcome else action


def _fitted(sections: list[_Section], tokens: int) -> list[str]:
    """Each text cut to its share of the tokens. The shortest go first, so that what they leave goes to the others."""
    shown = [""] * len(sections)
    shares = sum(section.share for section in sections)
    for index, section in sorted(enumerate(sections), key=lambda pair: len(pair[1].text) / pair[1].share):
        shown[index] = cut_to_tokens(section.text, tokens * section.share // shares)
        tokens -= estimate(shown[index]) + 1  # One for the line break.
        shares -= section.share
    return shown
