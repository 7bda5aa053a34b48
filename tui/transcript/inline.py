"""Markdown within a paragraph: emphasis, code, links."""

from __future__ import annotations

import re
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any

from sluice.providers import lazy
from sluice.tui.drawing.rows import CACHED, Span, Spans, StandIn, text_of
from sluice.tui.transcript.maths import FORMULA, as_unicode

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.rules_inline import StateInline
    from markdown_it.token import Token

References = dict[str, dict[str, Any]]  # By label: markdown-it's `href`, `title` and `map` (its lines).
DEFINITIONS_FOLLOW = "\n\n"  # No paragraph has a blank line, so one can part its text from its links' definitions.
_MARKUP = lazy.regex(r"[*`\\]|\$[^$]*\$|(?<![^\W_])_|~~|\]\(|<\S+>|&#?\w+;")
_LOOKS = {"strong": "bold", "em": "italic", "s": "strike", "a": "underline"}
_BREAK = lazy.regex(r"<br ?/?>", re.IGNORECASE)

# What CommonMark would take characters out of: names such as __init__.py, LaTeX's braces and line ends, globs and
# Windows paths.
_VERBATIM = lazy.regex(
    r"__\w{1,40}__(?=\.\w|\()|(?<=\w[./])__\w{1,40}__|__(?:init|name|main|pycache|all|file|tests|future|dict)__"
    r"|\\[{}]|\\\\(?=\s|$)|(?<=/)\*\*(?=/)|(?<=/)\*(?=\.\w)|(?<=[A-Za-z])\\(?=\.\w)"
)
_PRODUCT = lazy.regex(r"(?<=[\w)\]])\*+(?=-?[\w(\[\\])")
_CJK = lazy.regex("[\u3000-\u9fff\uac00-\ud7a3\uff00-\uffef]")


def _verbatim(state: StateInline, silent: bool) -> bool:
    if match := _VERBATIM.match(state.src, state.pos, state.posMax):
        state.pending += "" if silent else match[0]
        state.pos = match.end()
    return bool(match)


def _formula(state: StateInline, silent: bool) -> bool:
    if match := FORMULA.match(state.src, state.pos, state.posMax):
        if not silent:
            token = state.push("formula", "", 0)
            token.markup, token.content = match[0], match[match.lastindex or 0]
        state.pos = match.end()
    return bool(match)


def _formula_span(token: Token, look: str) -> Span:
    if not (shown := as_unicode(token.content)):
        return token.markup, look
    stand_in = StandIn(f"{look} type")
    stand_in.source = token.markup
    return shown, stand_in


def _emphasis(state: StateInline, silent: bool) -> bool:
    """CommonMark's rule, but stars inside `2*k*m` are text, and scripts without spaces need none beside stars."""
    from markdown_it.rules_inline import emphasis

    start, known = state.pos, len(state.delimiters)
    if not emphasis.tokenize(state, silent):
        return False
    before, after = state.src[start - 1 : start], state.src[state.pos : state.pos + 1]
    if state.src[start] == "*" and _CJK.search(before + after):
        for star in state.delimiters[known:]:
            star.open, star.close = bool(after.strip()), bool(before.strip())
    elif _PRODUCT.match(state.src, start):
        for star in state.delimiters[known:]:
            star.open, star.close = False, star.close and star.length > 1  # As in `**model**s`.
    return True


@cache
def _parser() -> MarkdownIt:
    from markdown_it import MarkdownIt

    parser = MarkdownIt("commonmark", {"html": False, "store_labels": True}).enable("strikethrough")
    parser.inline.ruler.before("escape", "verbatim", _verbatim)
    parser.inline.ruler.before("verbatim", "formula", _formula)
    parser.inline.ruler.at("emphasis", _emphasis)
    # An address stays as it was written: decoded, it could not be copied, and might pass for another.
    parser.normalizeLink = parser.normalizeLinkText = str  # type: ignore[method-assign, assignment]
    return parser


def read_references(text: str) -> References:
    references: References = {}
    _parser().block.parse(text, _parser(), {"references": references}, [])
    return references


def _tokens(text: str, references: References) -> list[Token]:
    return _parser().parseInline(text, {"references": references})[0].children or []


def labels_used(text: str, references: References) -> list[str]:
    tokens = _tokens(text, references) if "]" in text else []
    return list(dict.fromkeys(token.meta["label"] for token in tokens if "label" in token.meta))


def _destination(token: Token, shown: str = "") -> Spans:
    """A link's or an image's address, unless that is its text, and its title."""
    address = str(token.attrs.get("href") or token.attrs.get("src", ""))
    words = "" if address.removeprefix("mailto:") == shown else address
    if title := token.attrs.get("title"):
        words = f'{words} "{title}"'.lstrip()
    return ((f" ({words})", "muted"),) if words else ()


@lru_cache(CACHED)
def inline(text: str, look: str = "", in_table: bool = False) -> Spans:
    """A paragraph's spans. Line breaks are kept, HTML is shown as written, and a link's address follows its text."""
    text, _, definitions = text.partition(DEFINITIONS_FOLLOW)
    if not (definitions or _MARKUP.search(text) or (in_table and _BREAK.search(text))):
        return ((text, look),)
    spans: list[Span] = []
    looks, link_start = [look], 0
    for token in _tokens(text, read_references(definitions) if definitions else {}):
        if token.nesting == 1:
            looks.append(f"{looks[-1]} {_LOOKS[token.tag]}")
            if token.tag == "a":
                link, link_start = token, len(spans)
        elif token.nesting == -1:
            looks.pop()
            if token.tag == "a":
                spans += _destination(link, text_of(spans[link_start:]))
        elif token.type == "code_inline":
            spans.append((token.content, f"{looks[-1]} accent"))
        elif token.type == "formula":
            spans.append(_formula_span(token, looks[-1]))
        elif token.type == "image":
            spans += (f"Image: {token.content}", f"{looks[-1]} italic"), *_destination(token)
        elif token.tag == "br":
            spans.append(("\n", ""))
        else:
            spans.append((_BREAK.sub("\n", token.content) if in_table else token.content, looks[-1]))
    return tuple(spans)
