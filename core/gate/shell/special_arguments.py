"""Programs whose arguments are not flags and operands. Each function gives the paths, or raises `NotReadOnly`."""

import re
from collections.abc import Callable, Sequence

from sluice.core.gate.parts import Access
from sluice.core.gate.shell.flags import NotReadOnly
from sluice.providers import lazy

_FIND_ALONE = lazy.regex(
    r"[!(),]|-(not|a|and|o|or|print0?|ls|prune|quit|depth|empty|true|false|readable|writable|executable|xdev|mount"
    r"|nouser|nogroup|daystart|noleaf|ignore_readdir_race)"
)
_FIND_WITH_VALUE = lazy.regex(
    r"-(i?(name|path|regex|wholename|lname)|x?type|(max|min)depth|size|[acm](time|min)|newer[acm]t|perm|user|group"
    r"|[ug]id|links|inum|regextype|printf|fstype)"
)
_FIND_WITH_FILE = lazy.regex(r"-([ac]?newer|samefile)")


def _find(texts: Sequence[str]) -> list[Access]:
    rest, follows = list(texts[1:]), False
    while rest and rest[0] in ("-H", "-L", "-P", "-E", "-s", "-x"):
        follows |= rest.pop(0) == "-L"
    count = next((index for index, text in enumerate(rest) if re.match(r"-|[!(]\Z", text)), len(rest))
    accesses = [Access(path, "walk", follows) for path in rest[:count] or ["."]]
    expression = iter(rest[count:])
    for text in expression:
        if _FIND_WITH_FILE.fullmatch(text):
            accesses.append(Access(next(expression, "."), "list"))
        elif _FIND_WITH_VALUE.fullmatch(text):
            next(expression, None)
        elif text.startswith("-") and not _FIND_ALONE.fullmatch(text):
            raise NotReadOnly(text)
        elif not _FIND_ALONE.fullmatch(text):  # The further matches of an unquoted wildcard, at which find stops.
            accesses.append(Access(text, "glimpse"))
    return accesses


def _test(texts: Sequence[str]) -> list[Access]:
    """`-v`, and numbers between double brackets, are evaluated, and that can run a command."""
    numeric = "" if texts[0] == "[[" else "|eq|ne|lt|le|gt|ge"
    for text in texts[1:]:
        if text.startswith("-") and not re.fullmatch(f"-([abcdefhLnoprsSwxz]|nt|ot|ef{numeric})", text):
            raise NotReadOnly(text)
    return [Access(text, "list") for text in texts[1:] if not text.startswith("-")]


def _printf(texts: Sequence[str]) -> list[Access]:
    """`-v` and `%n` assign to variables."""
    form = texts[2:3] if texts[1:2] == ["--"] else texts[1:2]
    if form and (re.match("-[^-]", form[0]) or re.search(r"%[^a-zA-Z%]*[hjlLtz]*n|\$\(|`", form[0])):
        raise NotReadOnly(form[0])
    return []


def _set(texts: Sequence[str]) -> list[Access]:
    if not re.fullmatch(r"set( -[eux]+| -[eux]*o pipefail)+", " ".join(texts)):
        raise NotReadOnly(" ".join(texts[1:]))
    return []


IRREGULAR: dict[str, Callable[[Sequence[str]], list[Access]]] = {
    "find": _find,
    "echo": lambda _: [],
    "printf": _printf,
    "set": _set,
    **dict.fromkeys(("test", "[", "[["), _test),
}
