"""Programs that take a small language of their own. Only what is known to read is accepted."""

import re

from sluice.providers import lazy


def _regex(delimiter: str, also: str = "(?!)") -> str:
    """Matches the inside of a regular expression, up to its delimiter.

    Implementations disagree on a delimiter inside brackets, so that is only accepted where `also` matches.
    """
    bracket = rf"\[\^?+\]?+(?:\[:\w+:\]|\\[a-zA-Z.]|[^\]\[\\\n{delimiter}])*+\]"
    return rf"(?:\\.|{bracket}|{also}|[^\\\[\n{delimiter}])*+"


def _sed_regex(delimiter: str) -> str:
    """GNU's, BSD's and BusyBox's sed agree on the likes of `[^/]`."""
    return delimiter + _regex(delimiter, rf"\[\^?+[\w ./{delimiter}]++\]") + delimiter


def _substitution(delimiter: str) -> str:
    replacement = rf"(?:\\.|[^\\\n{delimiter}])*+{delimiter}"
    return rf"(?:s{_sed_regex(delimiter)}{replacement}[gpiImM\d]*+|y{delimiter}{replacement}{replacement})"


_SUBSTITUTION = "|".join(_substitution(re.escape(delimiter)) for delimiter in "/|#,@!~:%")
_ADDRESS = rf"(?:\d++(?:~\d++)?|\$|{_sed_regex('/')}I?)"
_RANGE = rf"{_ADDRESS} *+(?:, *+(?:{_ADDRESS}|[+~]\d++))?"
# Not among them: those that read or write a file (r, R, w, W), run a command (e) or take text (a, i, c).
_SED_COMMAND = rf"(?:[pPdDnNgGhHxz=}}]|[lqQ] ?\d*+|[:btT] ?\w*+|{_SUBSTITUTION}) *+(?=[;\n}}]|\Z)"
_SED = lazy.regex(rf"(?:[\s;]*+(?:{_RANGE})?[ !]*+(?:\{{|{_SED_COMMAND}))*+[\s;]*+")
_AWK_REACHES_OUT = lazy.regex(r"system|getline|ENVIRON|ARG[VC]|SYMTAB|FUNCTAB|PROCINFO|extension|textdomain|@|\\\n")
_AWK_PIECE = lazy.regex(
    r'(?P<text>"(?:[^"\\\n]|\\.)*+"|'
    # A slash starts a regular expression where no value can have come before it.
    rf"(?:\A|(?<=[(,~!{{}};&|=]))\s*+/{_regex('/')}/)"
    # It divides after a number, or where there is no second slash to end one.
    r"""|(?:\d|\]|\bN[RF]) *+/|/(?![^/]*+/)|[^"/#]"""
)
_JQ_REACHES_OUT = lazy.regex(
    r"(?<![\w.])(?:ENV|(?:str)?env|envsubst|import|include|modulemeta|load\w*|\w+_load|eval|system)\b"
)


def sed_only_reads(script: str) -> bool:
    return bool(_SED.fullmatch(script))


def awk_only_reads(program: str) -> bool:
    if not _AWK_REACHES_OUT.search(program) and not _may_redirect(program):
        return True  # Even if its strings were code.
    code = _awk_code(program)
    if code is None or _AWK_REACHES_OUT.search(code):
        return False
    return not any(map(_may_redirect, re.split("[;}]", code)))


def _may_redirect(awk: str) -> bool:
    """Output can only be redirected by a `>` or `|` that follows `print` or `printf`."""
    return bool(re.search("[>|]", awk.partition("print")[2]))


def _awk_code(program: str) -> str | None:
    """Without its strings and regular expressions. None if it is not certain where they are."""
    code, position = [], 0
    while position < len(program):
        if not (piece := _AWK_PIECE.match(program, position)):
            return None
        code.append('""' if piece["text"] else piece[0])
        position = piece.end()
    return "".join(code)


def jq_only_reads(program: str) -> bool:
    # A string with a backslash may hold code, and a comment may hold a quote.
    strings_are_plain = not re.search(r"[\\#]", program)
    code = re.sub('"[^"]*"', '""', program) if strings_are_plain else program
    return not _JQ_REACHES_OUT.search(code)


def yq_only_reads(program: str) -> bool:
    """Its keys can hold quotes, so strings count as code."""
    return not _JQ_REACHES_OUT.search(program)
