"""Names that every wire accepts, and the real tool behind a name that a model wrote."""

import difflib
import hashlib
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable

from sluice.providers.small.names import folded, readings

LONGEST = 64
LONGEST_PREFIX = 40
DIGEST_CHARS = 8
SEPARATOR = "__"


def _wire_safe(name: str) -> str:
    plain = "".join(char for char in unicodedata.normalize("NFKD", name) if not unicodedata.combining(char))
    return re.sub(r"[^A-Za-z0-9_-]+", "_", plain)


def _unique(wanted: dict[str, str], room: int) -> dict[str, str]:
    """A name that had to change gets a digest where it would be too long, empty or taken. Order plays no part."""
    claims = Counter(wanted.values())
    given = {}
    for name, safe in wanted.items():
        if len(safe) > room or not safe.strip("_") or (claims[safe] > 1 and safe != name):
            digest = hashlib.sha256(name.encode(errors="replace")).hexdigest()[:DIGEST_CHARS]
            stem = safe[: room - len(f"_{digest}")].rstrip("_") or "x"
            safe = f"{stem}_{digest}"
        given[name] = safe
    return given


def prefixes(servers: Iterable[str]) -> dict[str, str]:
    """A prefix starts with a letter and holds no separator, so two servers can never make the same name."""
    safe = {server: re.sub("_+", "_", _wire_safe(server)).strip("_") for server in servers}
    return _unique({server: re.sub(r"^(?=[\d-])", "s", name) for server, name in safe.items()}, LONGEST_PREFIX)


def wire_names(prefix: str, tools: Iterable[str]) -> dict[str, str]:
    safe = _unique({tool: _wire_safe(tool) for tool in tools}, LONGEST - len(prefix + SEPARATOR))
    return {tool: prefix + SEPARATOR + name for tool, name in safe.items()}


def bare(name: str) -> str:
    """Without its server's prefix."""
    return name.partition(SEPARATOR)[2] or name


class Spellings:
    """Finds tools by their names with any separators, in any case, and with or without the server's."""

    def __init__(self, tools: Iterable[tuple[str, str, str]]) -> None:
        """Each tool is its wire name, its server and the server's own name for it."""
        self._exact: defaultdict[str, list[str]] = defaultdict(list)
        self._whole: defaultdict[str, list[str]] = defaultdict(list)
        self._bare: defaultdict[str, list[str]] = defaultdict(list)
        for name, server, own in tools:
            for spelling in {name, own, *(server + joint + own for joint in (SEPARATOR, ".") if server)}:
                self._exact[spelling].append(name)
            for spelling in {folded(name), folded(server + own)}:
                self._whole[spelling].append(name)
            for spelling in {folded(bare(name)), folded(own)}:
                self._bare[spelling].append(name)

    def meanings(self, written: str) -> list[list[str]]:
        """The tools that it may mean, in groups from the closest spelling to the loosest."""
        written = written.strip()
        groups = [self._exact.get(written)]
        for spelling in readings(written):
            groups += [self._whole.get(spelling), self._bare.get(spelling)]
        return [group for group in groups if group]


def nearest(written: str, names: Iterable[str], count: int) -> list[str]:
    """The names that are spelled most like it, however unlike that is."""
    wanted = folded(written[: 2 * LONGEST])
    pieces = {wanted[start : start + 3] for start in range(max(len(wanted) - 2, 1))}

    def shared(name: str) -> int:
        letters = name.lower().replace("_", "")
        return sum(piece in letters for piece in pieces)

    def likeness(name: str) -> float:
        return max(difflib.SequenceMatcher(None, wanted, folded(form)).ratio() for form in {name, bare(name)})

    # `likeness` is too slow for thousands of names, so shared pieces pick the candidates.
    likely = sorted(names, key=shared, reverse=True)[: 5 * count]
    return sorted(likely, key=likeness, reverse=True)[:count]
