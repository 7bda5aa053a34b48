"""What the wording of a request shows: the files and names that it speaks of, and whether it orders a change.

A request counts as being about the workspace only on evidence: it names a file that is there or a name that is in one,
or it says so. All that is in doubt shows nothing, which leaves the model to itself. Names are found in any language,
and orders only in English.
"""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import pairwise, takewhile

from msgspec import Struct

from sluice.core.patterns.paths import named_as_credential
from sluice.core.tools.search import QUERY_CHARS
from sluice.core.tools.vocabulary import (
    ADDING_VERBS,
    ASKING_VERBS,
    CHANGING_VERBS,
    CREATING_VERBS,
    STOP_WORDS,
    WORKSPACE_WORDS,
    singular,
)
from sluice.providers import lazy

MAX_NAMED = 6
_URL = lazy.regex(r"\bhttps?://\S+")
_PASTED = lazy.regex(r"\n\s*\n|```")
_TOKEN = lazy.regex(r"(?:[\w.~/-]|(?<=\w)@)*\w", re.ASCII)  # Some languages put no space before a name.
_FILE_NAME = lazy.regex(r"(?:[^@]*\w\w|[^@]*/\w?|)\.[A-Za-z]\w*")
_IDENTIFIER = lazy.regex(r"(?=\w*(?:[^\W_]_|[a-z][A-Z][a-z]))[^\W\d]\w*")
_BRAND = lazy.regex(r"[A-Z][^_]*")  # GitHub looks like a class, so that form is no evidence by itself.
_QUOTED = lazy.regex(r"(?<!\w)(['\"`])([^'\"`\n]{3,60})\1(?!\w)")
_SPECIAL = lazy.regex(r"[\\^$.|?*+()\[\]{}]")
_NOUN_PHRASE = lazy.regex(r"\b(?:the|our|a)(?=((?: [a-z]+\b(?![_/]|\.\w)){2,4}))")
_IS_SET = ".?.?[:=]"
_HERE = lazy.regex(
    r"\b(?:this|the|our) (?:project|repo|repository|codebase|workspace)\b(?! [a-z]{5,} (?:of|for)\b)"
    r"|\b(?:in|search|check) (?:the|our) (?:code|docs|sources?|tests)\b(?! (?:above|below|you|of|for [A-Z]))"
    r"|\bwh(?:ich|at) (?:\w+ )?files? (?:has|have|defines?|contains?|mentions?|imports?|calls?|uses?)\b"
    r"|\brun (?:the|our|all) (?:\w+ )?tests\b",
    re.IGNORECASE,
)
_OF_CODE = lazy.regex(r"\b(?:class|defined|declared|function|method|type)\b")
_DEFINITE = lazy.regex(r"\b(?:the|our)\s+(?=(\w+)\s*(\w*))")

_SENTENCE_END = lazy.regex(r"(?<=[.!?])\s+|\n")
_POLITE = r"(?:please|(?:can|could|would|will) you|I(?: would|.d)? (?:want|need|like) you to|let.s|go ahead and)"
_ASKING = lazy.regex(
    rf"^(?!{_POLITE})(?:is|are|do|does|did|can|could|should|would|will|wh\w+(?<!when)|how)\b.*"
    r"|\b(?:how (?:to|I|we|you|do|can|would|should)|whether|if (?:I|we)|what (?:would|happens)|explain|suggest)\b.*"
    r"|^(?:please )?(?:do not|don.t|never(?! mind))\b(?:(?!;|, (?:but|just|only|then|instead)\b).)*"
    r"|\b(?:do not|don.t|never)\b[^,;]*"
    rf"|^(?!.*\b(?!go ahead){_POLITE}).*\?$"  # Any other question.
    rf"|^(?!{_POLITE})(?:I|we)\b(?:(?!{_POLITE})[^,;:])*",  # What the user has done.
    re.IGNORECASE,
)
_BELOW_A_QUESTION = lazy.regex(r"(?s)(?<=\?)[ \t]*\n(?!\w+ (?:it|that|this|them)\b(?! \w+ \w)|Fix the \w+\W*$).*")
_ASKS_FOR_WORDS = lazy.regex(r"(?i)\b(?:explain|tell|summari[sz]e|describe|check|review|read|look|why|what)\b")
_INDENTED = lazy.regex(r"(?m)^[ \t]+.*")
_CITED = lazy.regex(r"""(?<!\w)(['"`])[^'"`\n]*\1(?!\w)""")
_LEAVING_OUT = (
    r"(?i:(?<!\S)(?<!\b(?:an|we|to|it) )(?:except|but not|apart from|other than|leave|keep|do not|don.t|never) )"
    r"(?:(?![.!?]\s)[^,;\n])*?"
)
_ASIDE = lazy.regex(r"(?i)\b(?:leave|keep|since|because) (?:(?![.!?]\s)[^,;\n])*")
_REFERRING = r"(?:as (?:described|shown|specified|explained) in|according to) "
_IMPERATIVE = lazy.regex(
    rf"(?:^|[,:;]\s|\b(?:{_POLITE}|and|then|now|also|just)\s)\s*(?=(\w+)\s(?!(?:me|us|up|out|your)\b))", re.IGNORECASE
)
_ONLY_TALK = lazy.regex(
    r"\b(?:do not|don.t|without)\s+(?:\w+ )?(?:chang|edit|modif|touch|writ|sav)\w* (?:any|it\b|the files?\b)"
    r"(?!\w* else| other)|\b(?:in(?:to)? your (?:answer|reply|head)|(?:just|only) (?:show|tell)|dry.run|here\W*$)"
)
_NO_CHANGES = lazy.regex(
    r"(?i)\b(?:do not|don.t) (?:change|edit|modify) (?:anything|any files|the files?)(?: yet)?(?:[.,]|$)"
    r"|\b(?:just|only) (?:show|tell) me|\bdry.run\b|\b(?:do not|don.t) apply"
)
_WHOLE_FILE = rf"(?:the\s+(?:\w+\s+)?(?:file\s+)?)?[`'\"]?({_TOKEN.pattern})[`'\"]?(?:\s+file)?"
_MOVED = lazy.regex(
    rf"\b(?:move|rename|copy)\s+{_WHOLE_FILE}\s+(?:to|into|as)\s"
    rf"|\b(?:delete|remove)\s+{_WHOLE_FILE}(?:[.,;!?]?$|[.,;]\s|\s+(?:and\b|from the \S+ (?:folder|directory)))",
    re.IGNORECASE,
)
_DROPPED_LINE = lazy.regex(
    r"\b(?:remove|delete|drop) (?:the|that) (?:(?!from|in|on|of|at)\S+ ){0,3}(?:line|statement)\b(?! break| number)"
)
_REMOVING = lazy.regex(r"\b(?:remov|delet|drop|strip|uncomment|disabl|mov|nothing|empty|rid\b)")
_VALUE = lazy.regex(r"\bto (\d+(?:\.\d+)*)\b(?!%| percent)")
_WHERE = lazy.regex(r"\b(?:where|wh(?:ich|at) (?:files?|modules?)|how many (?:files|times))\b")
_RUNNING = lazy.regex(r"\b(?:when (?:you run|it is run|run)|output of)\b")
_NOT_RUNNING = lazy.regex(r"\b(?:do not|don.t|never|without) (?:run|execut)")
_BEFORE_CODE = r"(?:with|using|uses?|matches|calls?|like|imports?|from|for|about|replace|via|through)"
_FAILING = lazy.regex(r"\b(?:fail|fails|failing|pass|passes)\b")
_EVERYWHERE = lazy.regex(r"\b(?:rename|every|everywhere|all|throughout)\b")


class Intent(Struct, frozen=True):
    request: str = ""  # Without what was pasted below it.
    files: tuple[str, ...] = ()  # Those of the workspace that it names.
    terms: tuple[str, ...] = ()  # Those of its `terms_in` that some file holds.
    is_about_workspace: bool = False
    is_question: bool = False
    asks_where: bool = False  # A search is answer enough.
    runs: bool = False  # It orders something to be run.
    creates: bool = False  # It orders a new file.
    changes: bool = False  # It orders a change to what is there.
    adds: bool = False  # That change is an addition.
    removes: bool = False  # It may be met by taking text out.
    drops_line: bool = False  # It takes a line out.
    values: tuple[str, ...] = ()  # The numbers that it sets things to.
    moves: bool = False  # It moves, copies or deletes a whole file.
    mends_test: bool = False  # It is to make a test pass, so it is not the test that should change.
    sweeps: bool = False  # It is to be made in every place.


def without_names(request: str) -> str:
    """The words within a file's name or an address say nothing of which tool is wanted."""
    text = _URL.sub("fetch web page url", request[:QUERY_CHARS])
    return _TOKEN.sub(lambda token: "file" if _FILE_NAME.fullmatch(token[0]) else token[0], text)


def _split(message: str) -> tuple[str, bool]:
    """The request, and whether something was pasted below it."""
    request, *pasted = _PASTED.split(message[:QUERY_CHARS].strip(), maxsplit=1)
    return request, bool(pasted)


def terms_in(message: str) -> list[str]:
    """Patterns worth looking for in the files: identifiers, quotations, and `pool_size =` for "the pool size"."""
    text = _URL.sub("", _split(message)[0])
    terms = list(filter(_IDENTIFIER.fullmatch, _TOKEN.findall(text)))
    terms += [_SPECIAL.sub(r"\\\g<0>", words) for _, words in _QUOTED.findall(text) if not _FILE_NAME.fullmatch(words)]
    for phrase in _NOUN_PHRASE.findall(text.lower()):
        words = takewhile(lambda word: word not in STOP_WORDS, phrase.split())
        terms += [f"(?i){first}[_-]?{second}{_IS_SET}" for first, second in pairwise(words)]
    return list(dict.fromkeys(terms))[:MAX_NAMED]


def telling_words(request: str) -> list[str]:
    """Those that a search might be for."""
    words = re.findall(r"\w{3,}", without_names(request))
    return [word for word in words if word.lower() not in STOP_WORDS and singular(word.lower()) not in WORKSPACE_WORDS]


def _file_named(token: str, files: Sequence[str]) -> list[str]:
    """By its path, by the end of that, or as README is README.md."""
    path = token.removeprefix("./")
    if path.isalpha() and path.islower():  # A script named `test` or `build` is not meant by the plain word.
        return []
    fits = [file for file in files if file == path] or [file for file in files if file.endswith(f"/{path}")]
    return fits or [file for file in files if path.isupper() and file.startswith(f"{path}.")]


def _files_described(lower: str, files: Sequence[str]) -> Iterator[list[str]]:
    """As "the requirements file" is requirements.txt, and "the changelog" is CHANGELOG.md."""
    for first, second in _DEFINITE.findall(lower):
        for word, is_file in (first, second == "file"), (second, False):
            stem = f"/{word}."
            if word and (is_file or singular(word) in ("config", "setting")):
                yield [file for file in files if stem in f"/{file.lower()}."]
        yield [file for file in files if f"{file}.".startswith(f"{first.upper()}.") and second != "of"]


def _orders(text: str) -> set[str]:
    """The verbs that stand as orders. Questions, and what the user only wonders about or forbids, have none.

    Nor has what is quoted, or pasted below a question.
    """
    first = text.partition("\n")[0]
    is_order = re.match(rf"(?i){_POLITE}", first) and not _ASKS_FOR_WORDS.search(first)
    if not (is_order or re.fullmatch(r"(?i)in \S+:", first)):  # Or else the lines below spell the order out.
        text = _INDENTED.sub("", _BELOW_A_QUESTION.sub("", text))
    text = _CITED.sub("it", text)
    sentences = (_ASKING.sub("", sentence) for sentence in _SENTENCE_END.split(text))
    return {verb.lower() for sentence in sentences for verb in _IMPERATIVE.findall(sentence)}


def _after(words: str, files: Iterable[str], text: str) -> set[str]:
    """The files whose names follow a pattern."""
    return {file for file in files if re.search(rf"{words}(?:\S*/)?{re.escape(file.rpartition('/')[2])}", text)}


def _targets(named: Sequence[str], text: str) -> tuple[str, ...]:
    """Of a change: not the files that it leaves out. And "Add .env to .gitignore" is no reason to read the first."""
    left_out = _after(_LEAVING_OUT, named, text)
    meant = tuple(file for file in named if file not in left_out)
    return tuple(file for file in meant if not named_as_credential(file, ())) or meant


def _is_confined(text: str, named: Sequence[str], files: Sequence[str]) -> bool:
    """Whether a change keeps to some files or to a folder, or leaves some out."""
    folders = {f"{folder}/" for file in files for folder in file.split("/")[:-1]}
    written = folders.intersection(word.strip(".,`'\"") for word in text.split())
    keeps_to_folder = len(written) == 1 and "including" not in text
    return keeps_to_folder or bool(
        _after(_LEAVING_OUT, [*named, *written], text) or (named and "only" in text.lower().split())
    )


def _new_names(text: str, tokens: Iterable[str], files: Sequence[str]) -> list[str]:
    """Of files that are not there. `json.load` looks like one, but does not stand where a file's name would."""
    names = (token for token in tokens if _FILE_NAME.fullmatch(token) or re.fullmatch("[A-Z][a-z]+file", token))
    placed = (name for name in names if not re.search(rf"\b{_BEFORE_CODE} [`'\"]?{re.escape(name)}", text))
    placed = (
        name for name in placed if not re.search(rf"\bin (?=[A-Z][a-z]+\.js\b){re.escape(name)}", text)
    )  # Node.js.
    return [name for name in placed if name not in files and not _file_named(name, files)]


def read_intent(message: str, files: Sequence[str], found: Collection[str] = ()) -> Intent:
    """`found` are those of its `terms_in` that some file holds."""
    request, has_pasted = _split(message)
    text = _URL.sub("", request)
    lower, tokens = text.lower(), list(dict.fromkeys(_TOKEN.findall(text)))
    fits = [_file_named(token, files) for token in tokens]
    if not any(fits) and not has_pasted:
        fits = list(_files_described(lower, files))
    named = tuple(dict.fromkeys(each[0] for each in fits if len(each) == 1))[:MAX_NAMED]
    terms = tuple(term for term in terms_in(message) if term in found)
    verbs = set() if _ONLY_TALK.search(lower) or _NO_CHANGES.search(message[:QUERY_CHARS]) else _orders(text)

    asks = "?" in text or not ASKING_VERBS.isdisjoint(lower.split())

    new_names = _new_names(text, tokens, files)
    says_file = "file" in lower or "/" in "".join(new_names) or bool(verbs & {"create", "save"})
    adds_to_named = _after(r"(?i:\b(?:in|into|to)) \S*", named, text) or not all(file in text for file in named)
    adds_file = "add" in verbs and not adds_to_named
    creates = bool(new_names and (verbs & CREATING_VERBS or adds_file) and says_file)
    identifiers = [term for term in terms if _IDENTIFIER.fullmatch(term)]
    names_code = any(not _BRAND.fullmatch(term) or _OF_CODE.search(lower) for term in identifiers)
    if not (any(fits) or creates or (not has_pasted and (names_code or _HERE.search(text)))):
        # "The word count" may be a setting, or be of an essay. That is reason to look, but not to change anything.
        settings = tuple(term for term in terms if term.endswith(_IS_SET) and not has_pasted)
        return Intent(request, (), settings, is_about_workspace=bool(settings), is_question=asks)

    is_written_into = "write" in verbs and any(re.search(rf"\b(?:in|to) \S*{re.escape(f)}", lower) for f in named)
    adds = bool(verbs & ADDING_VERBS) or is_written_into
    # If it names no other file, the one to change is not known.
    cited = [
        file for file in named if re.search(rf"{_REFERRING}(?:the )?{re.escape(file.partition('.')[0] or file)}", text)
    ]
    changes = not (creates or (cited and len(cited) == len(named))) and (adds or bool(verbs & CHANGING_VERBS))
    changes_test = bool(_after(r"\bto \S*", named, text) or ("fix" not in verbs and _after(r"^In \S*", named, text)))
    moved = [name for names in _MOVED.findall(text) for name in names if _FILE_NAME.fullmatch(name)]
    return Intent(
        request,
        _targets(named, text) if changes else named,
        terms,
        is_about_workspace=True,
        is_question=asks and not (changes or creates),
        asks_where=bool(_WHERE.search(lower)),
        runs=bool(verbs & {"run", "execute"} or (named and _RUNNING.search(lower) and not _NOT_RUNNING.search(lower))),
        creates=creates,
        changes=changes,
        adds=changes and adds,
        removes=changes and bool(_REMOVING.search(lower)),
        drops_line=changes and not adds and bool(_DROPPED_LINE.search(lower)),
        values=tuple(_VALUE.findall(_ASIDE.sub("", text))) if changes else (),
        moves=changes and any(_file_named(name, files) for name in moved),
        mends_test=changes and not changes_test and bool(_FAILING.search(lower)),
        sweeps=changes and bool(_EVERYWHERE.search(lower)) and not _is_confined(text, named, files),
    )
