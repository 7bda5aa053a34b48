"""What the word under the cursor may become: a slash command, or a file after `@`."""

import asyncio
import contextlib
import os
import re
import time
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from msgspec import Struct

from sluice.core.commands.table import commands
from sluice.core.engine.runtime import Runtime
from sluice.providers import lazy

LISTED = 50
MAX_FILES = 1_000_000
LISTING_SECONDS = 10  # A listing that takes longer is used as far as it got.
FRESH_SECONDS = 5
CHUNK = 2000  # Paths searched between two chances for the screen to answer a key.
LONGEST_MENTION = 258  # Characters, with its `@` and quote.
_BY_LINE = re.MULTILINE | re.IGNORECASE
_COMMAND = lazy.regex(r"/([\w:.-]*)")
_MENTION = lazy.regex(r'(?<!\S)@(?:"([^"\n]*)|([^\s"]*))\Z')


class Suggestion(Struct, frozen=True):
    text: str  # Replaces the word.
    label: str
    help: str = ""
    ready: bool = False  # With it, the draft is a command that can run.


class Word(Struct, frozen=True):
    start: int
    query: str
    is_command: bool


def word_before(text: str, cursor: int) -> Word | None:
    if cursor == len(text) and (found := _COMMAND.fullmatch(text)):
        return Word(0, found[1], is_command=True)
    at_end_of_word = not text[cursor : cursor + 1].strip()
    if at_end_of_word and (found := _MENTION.search(text, max(0, cursor - LONGEST_MENTION), cursor)):
        return Word(found.start(), found[1] or found[2] or "", is_command=False)
    return None


def suggest_commands(runtime: Runtime, query: str) -> list[Suggestion]:
    query = query.lower()
    matching = [command for command in commands(runtime).values() if query in command.name]
    matching.sort(key=lambda command: (command.name != query, not command.name.startswith(query)))
    return [
        Suggestion(f"/{c.name} ", f"/{c.name} {c.argument}".strip(), c.help, ready=c.argument[:1] in ("", "["))
        for c in matching
    ]


class Files:
    """The workspace's files and folders but for ignored ones. Listed on first use, and again when stale."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._listing: asyncio.Task[list[str]] | None = None
        self._chunks: list[str] | None = None
        self._listed_at = 0.0

    def refresh(self) -> None:
        """Call as a mention begins. Until the new listing is there, the last one serves."""
        if not self._listing or (self._listing.done() and time.monotonic() - self._listed_at > FRESH_SECONDS):
            self._listing = self._runtime.background(self._list())

    async def _list(self) -> list[str]:
        self._chunks = await asyncio.to_thread(_chunked, await _file_names(self._runtime.workspace))
        self._listed_at = time.monotonic()
        return self._chunks

    async def suggest(self, query: str) -> list[Suggestion]:
        paths = _beside(self._runtime.workspace, query)
        if not query.startswith(("/", "~", "../")):
            if not self._listing:
                self.refresh()
            assert self._listing
            chunks = await asyncio.shield(self._listing) if self._chunks is None else self._chunks
            found = await _fuzzy(chunks, query.removeprefix("./"))
            # A file that is named in full comes first, and an ignored one is offered only if nothing else is.
            paths = [path for path in paths if path == query or not found] + found
        return [_mention(path) for path in dict.fromkeys(paths) if path != query or not query.endswith("/")][:LISTED]


def _mention(path: str) -> Suggestion:
    """A folder is left open, so that completion goes on inside it."""
    quote = '"' if re.search(r"\s", path) else ""
    return Suggestion(f"@{quote}{path}" if path.endswith("/") else f"@{quote}{path}{quote} ", path)


def _beside(workspace: Path, query: str) -> list[str]:
    """Completion as a shell does it."""
    start = os.path.basename(query)
    folder = query.removesuffix(start)
    try:
        with os.scandir(workspace / os.path.expanduser(folder)) as entries:
            named = (entry for entry in islice(entries, CHUNK) if entry.name.startswith(start))
            return sorted(folder + entry.name + ("/" if entry.is_dir() else "") for entry in named)
    except (OSError, ValueError):
        return []


async def _file_names(workspace: Path) -> list[bytes]:
    from sluice.core.tools.builtin.ripgrep import WALK, ripgrep

    names: list[bytes] = []
    with contextlib.suppress(TimeoutError):
        batches = ripgrep(workspace, b"\0", *WALK, "--files")
        async with contextlib.aclosing(batches), asyncio.timeout(LISTING_SECONDS):
            async for batch in batches:
                names += batch
                if len(names) >= MAX_FILES:
                    break
    return names


def _chunked(names: list[bytes]) -> list[str]:
    """Shortest first, so that the first matches are the best. A few long strings take little memory."""
    files = [os.fsdecode(name) for name in names if b"\n" not in name]
    folders = {file[: file.rfind("/") + 1] for file in files}
    folders = {folder[: slash.end()] for folder in folders for slash in re.finditer("/", folder)}
    by_length: dict[int, list[str]] = {}
    for path in (*files, *folders):
        by_length.setdefault(len(path), []).append(path)
    paths = [path for length in sorted(by_length) for path in sorted(by_length[length])]
    return ["\n".join(paths[start : start + CHUNK]) for start in range(0, len(paths), CHUNK)]


def _in_order(query: str, never_between: str) -> str:
    """A pattern for the query's characters with others among them. It never backtracks."""
    return "".join(f"[^{never_between}{char}]*+{char}" for char in map(re.escape, query))


def _ranks(query: str) -> list[re.Pattern[str]]:
    """From the best kind of match to the worst."""
    whole, rest_of_name = re.escape(query), r"[^/\n]*+/?$"
    patterns = [
        rf"(?<![^/\n]){whole}{rest_of_name}",  # The path's last name starts with the query,
        whole + rest_of_name,  # or holds it.
        whole,  # A folder on the way holds it.
        "/" + _in_order(query, r"/\n") + rest_of_name,  # Its characters are all in the last name,
        "^",  # or anywhere.
    ]
    return [re.compile(pattern, _BY_LINE) for pattern in patterns]


async def _fuzzy(chunks: list[str], query: str) -> list[str]:
    """Paths that have the query's characters in order, best first. A path may come more than once."""
    candidate = re.compile("^" + _in_order(query, r"\n") + ".*", _BY_LINE)
    ranks = _ranks(query)
    found: list[list[str]] = [[] for _ in ranks]
    for chunk in chunks:
        candidates = "\n".join(candidate.findall(chunk))
        for place, rank in enumerate(ranks):
            room = LISTED - max(map(len, found[: place + 1]))  # Once a rank is full, no worse one is needed.
            found[place] += islice(_lines(rank, candidates), room)
        if len(found[0]) == LISTED:
            break
        await asyncio.sleep(0)
    return [path for paths in found for path in paths]


def _lines(pattern: re.Pattern[str], text: str) -> Iterator[str]:
    at = 0
    while at < len(text) and (found := pattern.search(text, at)):
        start, end = text.rfind("\n", 0, found.start()) + 1, text.find("\n", found.end())
        at = len(text) if end < 0 else end + 1
        yield text[start:at].removesuffix("\n")
