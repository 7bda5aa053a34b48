"""Text that comes in pieces, or is cut short, where a secret may be split in two."""

from sluice.core.secrets.assignments import KEYWORDS
from sluice.core.secrets.filter import SecretFilter
from sluice.core.secrets.values import is_random
from sluice.providers import lazy

CONTEXT_CHARS = 300  # Of what was passed on: a secret's name, or a key's last line, may stand there.
MIN_SUSPECT_CHARS = 12
MAX_HELD_CHARS = 16 * 1024
# From here to the end of its line, anything may turn out to be a secret.
_OPENING = lazy.regex("|".join((*KEYWORDS, "://", "-----", "curl ", "mysql", "login ", "redis-cli ", "identified ")))
_LAST_WORD = lazy.regex(r"\S*")
_KEY_HEADER = lazy.regex(r"-----(BEGIN|END) [A-Z0-9 ]{1,40}-----")


def _unfinished(line: str, known: frozenset[str]) -> int:
    """Where the part of an unfinished line starts that may be the beginning of a secret."""
    backwards = _LAST_WORD.match(line[::-1])
    word = backwards[0] if backwards else ""
    starts = [len(line) - len(word) if any(map(str.isalnum, word)) else len(line)]
    if opening := _OPENING.search(line.encode("ascii", "replace").lower().decode()):
        starts.append(line.rfind(" ", 0, opening.start()) + 1)
    for value in known:
        first, space, _ = value.partition(" ")
        if space and (start := line.rfind(first + space)) >= 0 and value.startswith(line[start:]):
            starts.append(start)
    return min(starts)


class StreamFilter:
    """Hides secrets in output as it comes. It holds back only what may be the beginning of one."""

    def __init__(self, secrets: SecretFilter) -> None:
        self._secrets = secrets
        self._header = ""  # Of the PEM block that the output is in.
        self._context = ""
        self._held = ""

    def feed(self, text: str) -> str:
        """What can be shown now."""
        text = self._held + text
        line_start = max(text.rfind("\n"), text.rfind("\r")) + 1
        end = line_start + _unfinished(text[line_start:], self._secrets.known)
        return self._pass_on(text, max(end, len(text) - MAX_HELD_CHARS))

    def flush(self) -> str:
        """The rest, once no more is to be shown. A command that goes on as a job may be amid a secret."""
        rest = self._pass_on(self._held, len(self._held))
        word = (rest.split() or [""])[-1]
        is_suspect = len(word) >= MIN_SUSPECT_CHARS and rest.endswith(word) and is_random(word)
        return self._secrets.replace(rest, [(len(rest) - len(word), len(rest))] if is_suspect else [])

    def _pass_on(self, text: str, end: int) -> str:
        before = self._header + self._context
        whole, start, end = before + text, len(before), len(before) + end
        spans = self._secrets.spans(whole) if end > start else []
        end = next((last for first, last in spans if first < end < last), end)
        shown = whole[start:end]
        spans = [(max(first, start) - start, last - start) for first, last in spans if start < last <= end]
        self._held = whole[end:]
        recent = self._context + shown
        for header in _KEY_HEADER.finditer(recent):
            self._header = f"{header[0]}\n" if header[1] == "BEGIN" else ""
        self._context = recent[-CONTEXT_CHARS:]
        return self._secrets.replace(shown, spans)
