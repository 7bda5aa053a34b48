"""Which search hits a request really asks for, which other tools those depend on, and what tools are about."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

from sluice.core.tools.names import bare
from sluice.core.tools.schemas import first_sentence, parameters, required
from sluice.core.tools.search import ABOUT_CHARS, QUERY_CHARS, query_words, words_of
from sluice.core.tools.vocabulary import WORKSPACE_WORDS, concept, is_subject, singular
from sluice.providers import lazy
from sluice.providers.messages import ToolSpec

MAX_CLAUSES = 4
MAX_PREREQUISITES = 2  # Of one tool.
_CLAUSE_BREAK = lazy.regex(r"[.?!;]\s+|\n|,?\s+(?:and then|then|and also|and)\s+", re.IGNORECASE)
_ORDERING = lazy.regex(r"\b(?:first|before|must|obtained|returned by)\b", re.IGNORECASE)
_FINDING = frozenset(map(concept, ("list", "search", "get")))


def clauses(request: str) -> list[str]:
    """The things that a request asks for, such as "read the issue" and "mail it to Ana"."""
    parts = [part for part in _CLAUSE_BREAK.split(request[:QUERY_CHARS]) if len(words_of(part)) > 1]
    return parts[:MAX_CLAUSES] or [request]


def _concepts(words: Iterable[str]) -> set[str]:
    return set(map(concept, words))


def _server_words(name: str) -> list[str]:
    return words_of(name.removesuffix(bare(name)))


def _subject_words(name: str) -> list[str]:
    return [word for word in words_of(bare(name)) if is_subject(word) and word not in _server_words(name)]


def _strength(words: Sequence[str], spec: ToolSpec) -> float:
    """How much of a tool's name these words say, or 0 if they do not seem to be about it."""
    said, own = _concepts(words), _concepts(words_of(bare(spec.name)))
    # The built-in tools serve requests about files and code, so such words are no sign that another tool is wanted.
    telling = [word for word in words if is_subject(word) and singular(word) not in WORKSPACE_WORDS]
    asked, subjects = _concepts(telling), _concepts(_subject_words(spec.name))
    about = own | _concepts(words_of(first_sentence(spec.description, ABOUT_CHARS)))
    names_server = not set(telling).isdisjoint(_server_words(spec.name))
    says_subject = bool(subjects) and subjects <= asked
    is_described = bool(asked & own) and 2 * len(asked & about) >= len(asked)
    if not (names_server or says_subject or is_described):
        return 0
    return len(own & said) + len(own & said) / max(len(own), 1) + 2 * names_server


def strongest(query: str, hits: Sequence[ToolSpec]) -> list[str]:
    """The names of the strong hits, best first. Among equals, the order of the search holds."""
    words = query_words(query) + (["get", "list"] if query.rstrip().endswith("?") else [])
    scores = {spec.name: _strength(words, spec) for spec in hits}
    least = max(scores.values(), default=0) * 2 / 3
    return sorted((name for name in scores if scores[name] > least), key=lambda name: -scores[name])


def prerequisites(spec: ToolSpec, siblings: Sequence[str]) -> list[str]:
    """Tools of the same server that its description says to call first, or that list an id that it requires."""
    fields, others = parameters(spec.schema), [name for name in siblings if name != spec.name]
    advice = [sentence for sentence in re.split(r"\.\s|\n", spec.description) if _ORDERING.search(sentence)]
    advice += [str(fields.get(name, {}).get("description", "")) for name in required(spec.schema)]
    mentioned = set(re.findall(r"\w+[_-][\w-]+", " ".join(advice)))
    needed = [name for name in others if bare(name) in mentioned]
    for *thing, last in filter(None, map(words_of, required(spec.schema))):
        if last == "id" and thing:
            needed += [name for name in others if _lists(name, thing[0])][:1]
    return list(dict.fromkeys(needed))[:MAX_PREREQUISITES]


def _lists(name: str, thing: str) -> bool:
    """Whether it is a tool such as `list_channels`, for the thing `channel`."""
    words = words_of(bare(name)) or [""]
    return words[-1] != thing == singular(words[-1]) and not _FINDING.isdisjoint(_concepts(words))


def subjects(names: Sequence[str]) -> list[str]:
    """Words such as `mail` and `calendar` that say what these tools are about: first those that cover the most."""
    each = [list(dict.fromkeys(map(singular, _subject_words(name)))) for name in names]
    counts = Counter(word for words in each for word in words)
    shared = [word for word in counts if counts[word] > len(names) * 2 / 3]  # They tell no tool from another.
    chosen = (max((word for word in words if word not in shared), key=counts.__getitem__, default="") for words in each)
    return shared + [word for word, _ in Counter(filter(None, chosen)).most_common()]
