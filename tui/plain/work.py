"""Calls, diffs and the end of a turn, in words."""

from collections.abc import Iterator, Sequence
from itertools import islice

from sluice.core.entries import Result, TurnEnd
from sluice.core.frontend import Log, describe_changes
from sluice.core.text import count, one_line
from sluice.tui.console import labelled
from sluice.tui.drawing.figures import dollars, duration
from sluice.tui.results import MAX_NAMED, Counted, as_left, describe_run, failures, shows_output, without_status

OUTPUT_LINES, OUTPUT_CHARS = 40, 8000  # Of the user's own command.
TAIL_LINES = 5  # Of the model's.
MAX_CHANGED_LINES, MAX_LINE_CHARS = 20, 300
MAX_FILES = 20
MIN_TOLD_SECONDS = 30  # The time of a shorter turn is not worth saying.
_SIGNS = {"+": "Added", "-": "Removed", " ": "Line"}


def last_lines(output: str, limit: int = OUTPUT_LINES) -> str:
    lines = as_left(output[-OUTPUT_CHARS:]).splitlines()
    if len(lines) > limit or len(output) > OUTPUT_CHARS:
        lines = ["(Only the end. /details has all of it.)", *lines[-limit:]]
    return "\n".join(lines)


def diff_lines(diff: str, signs: str = "+- ") -> Iterator[str]:
    """The lines that have one of the signs, each with a word for it and its number, as in "Added 12: text"."""
    from sluice.tui.transcript.diff import Hunk, parse

    for hunk in parse(diff):
        if isinstance(hunk, Hunk):
            for index, line in enumerate(hunk.lines):
                if line[0] in signs:
                    text = line[1:].removesuffix("\r") + ("‹CR›" if hunk.differs_by_return(index) else "")
                    yield f"{_SIGNS[line[0]]} {hunk.number(index)}: {text}"
                elif line[0] == "\\" and hunk.lines[index - 1][0] != " ":
                    yield "(No newline at the end.)"


def describe_stat(change: Counted) -> str:
    sizes = (change.added, "added"), (change.removed, "removed")
    return ", ".join(f"{count(lines, 'line')} {word}" for lines, word in sizes if lines)


def tell_result(result: Result, log: Log, label: str = "Tool") -> str:
    """A call's outcome, over the lines that it changed or the end of its output."""
    stopped = result.outcome == "unknown"
    summary = result.summary or (one_line(result.text, 160) if result.is_error else "")
    outcome = ["stopped", "" if result.whole else "outcome unknown"] if stopped else [result.outcome, summary]
    if result.outcome == "ok" and (failed := failures(result)):
        outcome = [failed, "exit status 0"]
    call = f"{result.tool} {one_line(result.subject)}".strip()
    lines = [f"{call}: {', '.join(filter(None, outcome))}"]
    if result.diff:
        changed = [line[:MAX_LINE_CHARS] for line in islice(diff_lines(result.diff, "+-"), MAX_CHANGED_LINES + 1)]
        if len(changed) > MAX_CHANGED_LINES:
            changed[-1] = "(Only the start. /details has all of it.)"
        lines += changed
    elif shows_output(result):
        output = (log.blob(result.whole) or b"")[-4 * OUTPUT_CHARS :].decode(errors="replace") if result.whole else ""
        end = last_lines(without_status(output or result.text, result.summary), TAIL_LINES)
        lines += [line[:MAX_LINE_CHARS] for line in end.split("\n") if line]
    return labelled(label, "\n".join(lines))


def tell_reads(run: Sequence[Result], log: Log) -> str:
    if len(run) == 1:
        return tell_result(run[0], log)
    files = dict.fromkeys(result.subject for result in run if result.kind == "read")
    searches = [result.subject for result in run if result.kind != "read"]
    named = ", ".join(one_line(subject) for subject in [*files, *searches][:MAX_NAMED])
    return labelled("Tool", f"{describe_run(len(files), len(searches))}: {named}")


def tell_turn(end: TurnEnd, seconds: float) -> str:
    """A turn's changed files, time and cost, or nothing if none is worth a line."""
    changes = end.changes or ()
    spent = [duration(seconds) if seconds >= MIN_TOLD_SECONDS else "", dollars(end.cost) if end.cost else ""]
    if not (said := ", ".join(filter(None, [describe_changes(end), *spent]))):
        return ""
    files = [f"{one_line(each.label, MAX_LINE_CHARS)}: {describe_stat(each) or 'changed'}" for each in changes]
    more = [f"And {len(files) - MAX_FILES:,} more."] if len(files) > MAX_FILES else []
    return labelled(
        "Turn", "\n".join([f"{said}. /diff reviews them." if changes else f"{said}.", *files[:MAX_FILES], *more])
    )
