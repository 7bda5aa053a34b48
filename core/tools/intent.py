"""What the wording of a request shows: the files and identifiers that it names, and whether it asks for a change.

It errs towards showing nothing, which leaves the model to itself.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

from sluice.core.tools.search import QUERY_CHARS
from sluice.core.tools.vocabulary import ADDING_VERBS, CHANGING_VERBS, WORKSPACE_WORDS, singular

MAX_NAMED = 6
_URL = re.compile(r"\bhttps?://\S+")
_PASTED = re.compile(r"\n\s*\n|```")
_TOKEN = re.compile(r"(?:[\w.~/-]|(?<=\w)@)*\w")
_FILE_NAME = re.compile(r"(?:[^@]*\w\w|[^@]*/\w?|)\.[A-Za-z]\w*")
_IDENTIFIER = re.compile(r"(?=\w*(?:[^\W_]_|[a-z][A-Z][a-z]))[^\W\d]\w*")
# A name such as GitHub looks like an identifier too, so that form is no evidence by itself.
_CODE = re.compile(r"[^\W_]_[^\W_]|\b[a-z]{2,}[A-Z][a-z]|\b(?:defined|declared)\b")
_STEM = re.compile(r"\bthe (\w+) file\b")
_DEFINITE = re.compile(r"\b(?:the|this|these|my|our|which|every|all|any)\s+(?=(\w+)\s*(\w*))")
_IMPERATIVE = re.compile(r"(?:^|[.,:;!?]\s|\b(?:please|and|then|now|also|(?:can|could|would) you)\s)\s*(?=(\w+))")
_MOVED = re.compile(
    rf"\b(?:move|rename|copy|delete|remove)\s+(?:the\s+(?:\w+\s+)?file\s+)?[`'\"]?({_TOKEN.pattern})(?!\w|'s)", re.I
)
_FAILING = re.compile(r"\b(?:fail|fails|failing|pass|passes)\b")
_EVERYWHERE = re.compile(r"\b(?:rename|every|everywhere|all|throughout)\b")
_FORBIDDING = re.compile(
    r"\b(?:do not|don.t|without)\s+(?:\w+ )?(?:chang|edit|modif|touch)\w* (?:any|it\b)(?!\w* else| other)"
)


class Intent(NamedTuple):
    request: str = ""  # Without what was pasted below it.
    files: tuple[str, ...] = ()  # Those of the workspace that it names.
    identifiers: tuple[str, ...] = ()  # Such as `parse_date` or `DateParser`.
    is_about_workspace: bool = False
    is_question: bool = False
    changes: bool = False  # It orders a change to the workspace.
    adds: bool = False  # That change is an addition.
    moves: bool = False  # It moves, copies or deletes a whole file.
    mends_test: bool = False  # It is to make a test pass, so it is not the test that should change.
    sweeps: bool = False  # It is to be made in every place.


def without_names(request: str) -> str:
    """The words within a file's name or an address say nothing of which tool is wanted."""
    text = _URL.sub("fetch web page url", request[:QUERY_CHARS])
    return _TOKEN.sub(lambda token: "file" if _FILE_NAME.fullmatch(token[0]) else token[0], text)


def _file_named(token: str, files: Sequence[str]) -> list[str]:
    """By its path, by the end of that, or as `readme` is README.md."""
    path, stem = token.removeprefix("./"), f"{token.upper()}."
    fits = [file for file in files if file == path]
    if not fits and ("." in path or not path.islower()):
        fits = [file for file in files if file.endswith(f"/{path}")]
    return fits or [file for file in files if f"{file}.".startswith(stem)]


def _with_stem(stem: str, files: Sequence[str]) -> list[str]:
    """As "the requirements file" is requirements.txt."""
    return [file for file in files if f"/{stem}." in f"/{file.lower()}."]


def read_intent(message: str, files: Sequence[str]) -> Intent:
    request, *pasted = _PASTED.split(message[:QUERY_CHARS].strip(), maxsplit=1)
    text = _URL.sub("", request)
    lower, tokens = text.lower(), list(dict.fromkeys(_TOKEN.findall(text)))
    found = [_file_named(token, files) for token in tokens] + [_with_stem(stem, files) for stem in _STEM.findall(lower)]
    named = tuple(dict.fromkeys(fits[0] for fits in found if len(fits) == 1))[:MAX_NAMED]
    identifiers = tuple(filter(_IDENTIFIER.fullmatch, tokens))[:MAX_NAMED]
    things = {singular(word) for words in _DEFINITE.findall(lower) for word in words}
    is_implied = things & WORKSPACE_WORDS or _CODE.search(text) or any(map(_FILE_NAME.fullmatch, tokens))
    if not (named or (is_implied and not pasted)):
        return Intent(request)
    verbs = set() if _FORBIDDING.search(lower) else set(_IMPERATIVE.findall(lower))
    changes = bool(verbs & (ADDING_VERBS | CHANGING_VERBS))
    return Intent(
        request,
        named,
        identifiers,
        is_about_workspace=True,
        is_question=lower.endswith("?") and not changes and not re.match(r"\w+ you\b", lower),
        changes=changes,
        adds=bool(verbs & ADDING_VERBS),
        moves=changes and any(_FILE_NAME.fullmatch(name) and _file_named(name, files) for name in _MOVED.findall(text)),
        mends_test=changes and bool(_FAILING.search(lower)),
        sweeps=changes and bool(_EVERYWHERE.search(lower)),
    )
