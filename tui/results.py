"""What both frontends make of a call's result. It imports nothing that draws, so that `--plain` starts quickly."""

import re
from typing import Protocol

from sluice.core.entries import Result
from sluice.core.text import count

USER_SHELL = "!"  # The tool of a `!command` while it runs.
FAILURES = r"\b[1-9]\d* (?:failed|failing|failures?|errors?)\b"
MAX_NAMED = 40  # Subjects in the line for a run of reads. More would fit on no screen.


class Counted(Protocol):
    """A change to a file, with how many lines it adds and removes."""

    @property
    def added(self) -> int: ...

    @property
    def removed(self) -> int: ...


def as_left(output: str) -> str:
    """Output as a terminal would leave it: of a line that was redrawn, such as a progress bar, only its last state."""
    if "\r" in output:
        output = "\n".join(line.rstrip("\r").rpartition("\r")[2] for line in output.split("\n"))
    return output.rstrip()


def shows_output(result: Result) -> bool:
    """Whether it is a command that printed something, or any call that was stopped after it had."""
    if result.outcome == "unknown":
        return bool(result.whole)
    return result.kind == "execute" and result.outcome in ("ok", "failed") and result.summary != "no output"


def without_status(output: str, summary: str) -> str:
    """A command's output without the last line, if that only tells the model what the summary says."""
    rest, _, last = output.rpartition("\n")
    is_note = last.startswith("[") and last.endswith("]")
    return rest if is_note and summary and summary.lower() in last.lower() else output


def failures(result: Result) -> str:
    """A count of failures in a command's last lines, such as "2 failed", or nothing."""
    if result.kind != "execute":
        return ""
    found = re.search(FAILURES, "\n".join(result.text[-1000:].rstrip().split("\n")[-5:]))
    return found[0] if found else ""


def joins_run(result: Result) -> bool:
    """Whether it is a read or a search that succeeded. One that failed keeps a row of its own."""
    return result.kind in ("read", "search") and result.outcome == "ok"


def describe_run(files: int, searches: int) -> str:
    done = [f"read {count(files, 'file')}"] if files else []
    done += [f"searched {'once' if searches == 1 else count(searches, 'time')}"] if searches else []
    return ", ".join(done).capitalize()
