"""The lines that may name a value which is shown without them, from files that are too large or too many to filter."""

import contextlib
import io
import re
from collections import Counter, deque
from collections.abc import Iterator
from pathlib import Path

from sluice.core import disk
from sluice.core.decoding import encoding_of, errors_for, shown
from sluice.core.errors import ToolError
from sluice.core.secrets.assignments import is_secret
from sluice.providers import lazy

MAX_SEARCHED_BYTES = 64 * 2**20  # In all, for one text.
MAX_OCCURRENCES = 20  # Of one line in one file.
CONTEXT_LINES = 8
CONTEXT_CHARS = 400
# The forms in which `assigned_secrets` finds a value on a later line than its name.
_VALUE_LINE = lazy.regex(
    r"""^(?: [\w./@+-]{1,200}+: | [^\n:]{1,200}+:(?=\d+:) | [^\n:]{1,200}?-(?=\d+-) )?  # The file, in a search.
    (?: \d++[:\t-] | [+-] )? [ \t]++  # The line's number, or its sign in a diff.
    (?P<line> (?:"?value"?:\ |(?:default|value)\ *+=\ *+)(?P<field>.+) | \S++(?=[ \t\r]*+$) )""",
    re.MULTILINE | re.VERBOSE,
)


def excerpts(text: str, sizes: dict[str, int]) -> Iterator[str]:
    """Each line of the text that may be a secret without its name, with the lines before it in these files."""
    values = {found["line"].strip(): found["field"] or found["line"] for found in _VALUE_LINE.finditer(text)}
    lines = {line for line, value in values.items() if _may_be_secret(value)}
    if not lines:
        return
    room = MAX_SEARCHED_BYTES
    for path in sorted(sizes, key=sizes.__getitem__):
        if (room := room - sizes[path]) < 0:
            return
        with contextlib.suppress(OSError, ToolError):
            yield from _in_context(lines, Path(path))


def _may_be_secret(value: str) -> bool:
    """Under the most telling of names. A quote, a comma or a comment may follow the value."""
    quoted = value[1:].partition(value[0])[0] if value[0] in "\"'" else ""
    return is_secret("PASSWORD", quoted or value.partition(" ")[0].rstrip(",\r"))


def _in_context(lines: set[str], path: Path) -> Iterator[str]:
    before: deque[str] = deque(maxlen=CONTEXT_LINES)
    seen: Counter[str] = Counter()
    with disk.open_regular(path) as data:
        _, codec = encoding_of(data.peek(4))
        with io.TextIOWrapper(data, codec, errors_for(codec)) as file:
            for line in file:
                if (bare := line.strip()) in lines and seen[bare] < MAX_OCCURRENCES:
                    seen[bare] += 1
                    yield shown("".join(before)[-CONTEXT_CHARS:] + line)
                before.append(line)
