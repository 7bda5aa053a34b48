"""LaTeX formulas as Unicode. pylatexenc parses them and knows the symbols.

A formula is converted only if all of it is understood. Any other is shown as written, so no character is ever lost.
"""

import re
import unicodedata
from collections.abc import Iterator
from functools import cache, lru_cache
from typing import Any

from sluice.providers import lazy

CACHED = 512  # Formulas.

# `$` follows Pandoc's rule, by which "$5 and $10" is no formula. `\[1\]` is Markdown's way to write brackets.
FORMULA = lazy.regex(
    r"\$\$(?P<display>[^`]{1,2000}?)\$\$"
    r"|\\\((?P<round>[^`]{1,2000}?)\\\)"
    r"|\\\[(?P<square>(?=\s|[^\]]{0,200}[=^_]|[^\]]{0,200}\\[a-zA-Z])[^`]{1,2000}?)\\\]"
    r"|\$(?<![\\$a-zA-Z0-9]\$)(?P<inline>(?![\s$])(?:[^$`\"\n\\]|\\.){1,500}?)(?<!\s)\$(?![a-zA-Z0-9({_])"
)
_SCRIPTS = {
    "^": dict(
        zip("0123456789+-=()abcdefghijklmnoprstuvwxyzT", "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻⁼⁽⁾ᵃᵇᶜᵈᵉᶠᵍʰⁱʲᵏˡᵐⁿᵒᵖʳˢᵗᵘᵛʷˣʸᶻᵀ", strict=True)
    ),
    "_": dict(zip("0123456789+-=()aehijklmnoprstuvx", "₀₁₂₃₄₅₆₇₈₉₊₋₌₍₎ₐₑₕᵢⱼₖₗₘₙₒₚᵣₛₜᵤᵥₓ", strict=True)),
}
_SCRIPTS["^"] |= {"∘": "°", "′": "′", "'": "′"}
_FRACTIONS = "frac", "dfrac", "tfrac"
_WORDS = "text", "textrm", "textbf", "textit", "mathrm", "operatorname"  # Their argument is shown as it is.
_SIZES = "left", "right", "big", "Big", "bigl", "bigr", "displaystyle", "limits", "!"  # They only size or space.
_MARKS = "mathbb", "mathbf", "mathcal", "mathfrak", "hat", "bar", "overline", "vec", "dot", "ddot", "tilde"
_SYMBOLS = {"|": "‖", "implies": "⟹", "iff": "⟺", "neg": "¬", "land": "∧", "lor": "∨", "det": "det", "gcd": "gcd"}
_ATOM = lazy.regex(r"[\d.]+|[^\W\d_][⁰-₟²³¹ʰ-ˣᴬ-ᶿⱼ]*|\\?.|\([^()]*\)")
_TERM = lazy.regex(r"[\w√^/!⁺⁻⁽]")  # What would read as part of a fraction beside it.
_DANGLING = lazy.regex(r"[^^][-+/:=]\Z|\\(?:left|right)\.")  # Such as the path in "$HOME/$.x".
_PRICES = lazy.regex(r"\d[^\\^_=]*[ (][^\W\d_]{2,} [^\\^_=]*")  # Words after a number, as in "$3.50 or 4$".


class _UnknownError(Exception):
    """Part of a formula has no faithful form in Unicode."""


@cache
def _library() -> tuple[Any, Any, Any]:
    """The parser's module, its table of macros' arguments, and the converter of symbols."""
    from pylatexenc import latex2text, latexwalker, macrospec

    arguments = latexwalker.get_default_latex_context_db()
    more = [macrospec.MacroSpec(name, "{{") for name in _FRACTIONS]
    more += [macrospec.MacroSpec(name, "{") for name in (*_WORDS, *_MARKS, "boxed")]
    arguments.add_context_category("maths", macros=more, prepend=True)
    return latexwalker, arguments, latex2text.LatexNodes2Text()


def _grouped(text: str) -> str:
    text = text.strip()
    return text if _ATOM.fullmatch(text) else f"({text})"


def _script(sign: str, text: str) -> str:
    small = [_SCRIPTS[sign].get(char) for char in text.replace(" ", "")]
    return "".join(filter(None, small)) if small and all(small) else sign + _grouped(text)


def _macro(node: Any) -> str:
    name, given = node.macroname, node.nodeargd.argnlist if node.nodeargd else []
    arguments = list(map(_argument, given))
    if name in _FRACTIONS:
        return "/".join(map(_grouped, arguments))
    if name == "sqrt":
        return f"{_script('^', arguments[0]) if arguments[0] else ''}√{_grouped(arguments[1])}"
    if name in _WORDS and not re.search(r"[_^]", given[0].latex_verbatim()):
        return arguments[0]
    if name == "boxed":
        return f"[{arguments[0]}]"
    if name in _SIZES:
        return ""
    if name == "overline" and arguments[0].isalnum():  # The library would drop the line.
        return "".join(f"{char}\u0305" for char in arguments[0])
    if name in _MARKS and arguments[0].isalnum() and (marked := _library()[2].node_to_text(node)) != arguments[0]:
        return unicodedata.normalize("NFC", marked)
    if not given and (symbol := _SYMBOLS.get(name) or _library()[2].node_to_text(node)):
        return str(symbol)
    raise _UnknownError


def _atoms(nodes: list[Any]) -> Iterator[tuple[str, str]]:
    """Each character, group and macro as text, with its kind: "char", "group", "fraction", "name" or none."""
    parser = _library()[0]
    for node in nodes:
        if isinstance(node, parser.LatexCharsNode):
            yield from ((char, "char") for char in node.chars)
        elif isinstance(node, parser.LatexSpecialsNode) and node.specials_chars != "&":
            yield node.specials_chars, ""
        elif isinstance(node, parser.LatexGroupNode):
            yield _text(node.nodelist), "group"
        elif isinstance(node, parser.LatexMacroNode):
            text = _macro(node)
            is_name = node.macroname == text and text.isalpha()
            yield text, "fraction" if node.macroname in _FRACTIONS else "name" if is_name else ""
            if node.macro_post_space and not (node.nodeargd and node.nodeargd.argnlist):
                yield " ", "char"
        else:
            raise _UnknownError


def _argument(node: Any) -> str:
    """A macro's argument, without its braces."""
    return _text(getattr(node, "nodelist", [node])) if node else ""


def _text(nodes: list[Any]) -> str:
    parts: list[tuple[str, str]] = []
    atoms = _atoms(nodes)
    for text, kind in atoms:
        if kind == "char" and text in _SCRIPTS:
            operand = next((each for each, _ in atoms if each.strip()), None)
            if operand is None:
                raise _UnknownError
            text = _script(text, operand)
            kind = "open script" if text[0] in _SCRIPTS else "script"
        elif kind == "group" and text != ",":  # `1{,}000` is a number.
            text = f"{{{text}}}"  # Braces that belong to no macro may be meant, as in a set.
        parts.append((text, kind))
    parts = [part for part in parts if part[0]]
    return "".join(_apart(parts, at) for at in range(len(parts)))


def _apart(parts: list[tuple[str, str]], at: int) -> str:
    """A part, with the brackets or the space that keep it from running into its neighbours."""
    text, kind = parts[at]
    before, after = parts[max(at - 2, 0) : at][::-1], parts[at + 1 : at + 3]
    if kind == "fraction":
        left, right = ("".join(each.strip() for each, _ in side)[:1] for side in (before, after))
        return f"({text})" if _TERM.search(left + right) or right == "(" or left == ")" else text
    is_open = kind in ("name", "open script") or "√" in text[:2]
    return f"{text} " if is_open and after and after[0][0][0].isalnum() and "script" not in after[0][1] else text


def with_unicode(text: str) -> str:
    """Markdown with its formulas converted, outside its code spans."""

    def convert(formula: re.Match[str]) -> str:
        return as_unicode(formula[formula.lastindex or 0]) or formula[0]

    return "`".join(part if at % 2 else FORMULA.sub(convert, part) for at, part in enumerate(text.split("`")))


@lru_cache(CACHED)
def as_unicode(latex: str) -> str | None:
    """A formula without its delimiters as text, or None if it cannot be converted whole."""
    if _DANGLING.search(latex) or _PRICES.fullmatch(latex):
        return None
    parser, arguments, _ = _library()
    try:
        nodes = parser.LatexWalker(latex, arguments, tolerant_parsing=False).get_latex_nodes()[0]
        lines = _text(nodes).split("\n")
    except (parser.LatexWalkerError, _UnknownError, RecursionError, IndexError):
        return None
    return "\n".join(" ".join(line.split()) for line in lines if line.strip()) or None
