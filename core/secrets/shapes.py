"""Secrets that show by their shape alone: services' tokens, private keys, and passwords in addresses and commands."""

import re
from collections.abc import Iterator

from sluice.core.secrets.values import Span, is_random, is_stand_in
from sluice.providers import lazy

MIN_TOKEN_CHARS = 20
MAX_KEY_CHARS = 16 * 1024
PEM_WIDTHS = 64, 70  # Of a line in a PEM block, and in OpenSSH's variant.

# Most long words are names and paths, and this spares them the search for tokens.
_PLAIN_NAME = lazy.regex(r"(?:[A-Z]?[a-z]{2,16}+|[A-Z]{1,12}+(?![a-z])|[_./=~+-]++|[a-z](?![a-zA-Z]))*+")
_TOKEN = lazy.regex(
    r"""(?:(?<![A-Za-z0-9])|(?<=\\[nt])|(?<=%3D)|(?<=%20))(?:
      (?P<exact> (?:AKIA|ASIA|ABIA|ACCA)[A-Z0-9]{16}\b | (?:gh[pousr]|npm|hf|gsk|r8)_[A-Za-z0-9]{30,} | AIza[\w-]{35}
        | eyJ[\w-]{8,2000}+\.eyJ[\w-]{8,}+\.[\w-]*+ | AGE-SECRET-KEY-1[A-Z0-9]{50,} | xox[a-z]-\d[\w-]{16,}
        | (?:key-|dapi|SK)[0-9a-f]{32}\b | [0-9a-f]{32}-us\d\d?\b | pat[A-Za-z0-9]{14}\.[0-9a-f]{64}
        | [MNO][\w-]{23,27}\.[\w-]{6}\.[\w-]{27,40}\b | (?<=\d{8}:)AA[\w-]{33}(?![\w-])
        | [\w~.-]{3}\dQ~[\w~.-]{31,34}
        # The header of a private key, in base64:
        | LS0tLS1CRUdJTiB(?:QUklWQVRF|SU0EgUFJJVkFURS|FQyBQUklWQVRF|PUEVOU1NIIFBSSVZBVEU)[\w+/]++=*
      )
    | (?: sk|rk|whsec|github_pat|gl(?:pat|ptt|rt|dt|cbt|soat|sa|c)|shp(?:at|ca|pa|ss)|do[opr]_v1|dckr_[po]at|pypi
        | xapp|xai|pplx|nvapi|csk|pcsk|tvly|lsv2|lin_api|ntn|secret|figd|sbp|sb_secret|sq[apu]|sq0(?:atp|csp)|sntry[su]
        | pscale|tskey|rubygems|pul|PMAK|NRAK|HRKU|GOCSPX|SWMTKN|CCIPAT|bkua|xkeysib|phx|rnd|re|fm2|waka|wandb_v1|nfp
      )[_-] (?P<body> [\w-]{17,}+=* )
    | (?: SG\.|ya29\.|hv[sbr]\.|dp\.(?:pt|st|ct)\.|1//0|ATATT|ABSK|LTAI|(?<![/+])EAA[A-Z]|sha256~ )
      (?P<dotted> [\w.=+/-]{20,}+ )
    | (?!sha\d|md5) [a-z][a-z0-9]{1,11}_ (?:[a-z]{1,10}_)? (?P<other> (?=[a-z0-9]*[A-Z])[A-Za-z0-9]{36,}+ )(?![\w+/=-])
    )""",
    re.VERBOSE | re.ASCII,
)
# A token in the path of an address, and a password that a well-known command takes without naming it. Each pattern
# starts with plain text, which makes its search fast.
_ARGUMENT = r"""(?:"([^"\n]{1,200})"|'([^'\n]{1,200})'|([^\s"']{1,200}))"""
_IN_CONTEXT = [
    lazy.regex(pattern)
    for pattern in (
        r"""://[^\s/:@"'<>]{0,100}+:([^\s/"'<>]{1,300})@[\w\[$%{]""",
        r"://([\w-]{20,200}+)(?::|:x-oauth-basic)?@\w",
        r"hooks(?:\.slack\.com/\w+/[A-Z0-9]++/[A-Z0-9]++|/\d{15,20})/([\w-]{20,})",
        r":([^\s:@/]{1,100}+)@(?:tcp|unix)\(",
        r"""curl [^\n|;]{0,300}?(?<= )(?:-u|--user)[ =]?["']?[^\s:]{0,100}+:([^\s"']{1,200})""",
        rf"mysql\w*+ [^\n|;]{{0,200}}?(?<= )-p{_ARGUMENT}",
        rf"sshpass -p ?{_ARGUMENT}",
        rf"login [^\n|;]{{0,200}}?(?<= )-p {_ARGUMENT}",
        rf"echo (?:-n )?{_ARGUMENT} ?\|[^\n|;]{{1,200}}?--password-stdin",
        r"sonar\.login=(\w{20,200})",
        rf"redis-cli [^\n|;]{{0,200}}?(?<=\s)-a {_ARGUMENT}",
        r"IDENTIFIED (?:WITH \w+ )?BY '([^'\n]{1,200})'",
    )
]
_DOCUMENTED = lazy.regex(r"(?i)(?:my|the|some|user)?[_-]?(?:pass(?:word|wd)?|pwd?|secret|token|key)|.{1,3}|host|port")
_ARMOR = lazy.regex(r"-----(BEGIN|END) ([A-Z0-9 ]{1,40})-----")
# A line of a key block: as it is, indented, in a diff or a search, in a string, or with spaces for line breaks.
_KEY_LINE = lazy.regex(
    r"""(?: (?<=\\n) | (?<=^[+-]) | (?<![^\s"':>,-]) ) (?!^\+|\+\s)
    ([A-Za-z0-9+/]{2,}+=*+)
    (?= \\[rn] | ["'\ \r,+]{0,9}$ | \ [A-Za-z0-9+/]{16} | \ ?----- | \ [A-Za-z0-9+/=]{1,15}\ ----- )""",
    re.MULTILINE | re.VERBOSE,
)
_STARTS_LINE = lazy.regex(r"(?:^[+-]?|\d[:\t-])[ \t]*\Z", re.MULTILINE)
_OPENS_BLOCK = lazy.regex(r"(?s:.){0,200}?[A-Za-z0-9+/]{40}")


def _run_table(characters: bytes) -> bytes:
    return bytes(ord("x" if bytes([byte]).isalnum() or byte in characters else " ") for byte in range(256))


_TOKEN_CHARS, _BASE64_CHARS = _run_table(b"_-.~/+="), _run_table(b"+/")


def _runs(data: bytes, table: bytes, length: int) -> Iterator[Span]:
    """The stretches of at least `length` of the table's characters. It is many times faster than a pattern."""
    marks, run, end = data.translate(table) + b" ", b"x" * length, 0
    while (start := marks.find(run, end)) >= 0:
        yield start, (end := marks.find(b" ", start))


def tokens(text: str, data: bytes) -> Iterator[Span]:
    """`data` is the text with one byte for each character."""
    for start, end in _runs(data, _TOKEN_CHARS, MIN_TOKEN_CHARS):
        if _PLAIN_NAME.fullmatch(text, start, end):
            continue
        for match in _TOKEN.finditer(text, start, end):
            body = match[match.lastgroup or 0]
            if not is_stand_in(body) and (match.lastgroup == "exact" or is_random(body)):
                yield match.span()


def passwords_in_context(text: str) -> Iterator[Span]:
    for pattern in _IN_CONTEXT:
        for match in pattern.finditer(text):
            value = match[match.lastindex or 0]
            if not (is_stand_in(value) or _DOCUMENTED.fullmatch(value)):
                yield match.span(match.lastindex or 0)


def private_keys(text: str, data: bytes) -> Iterator[Span]:
    """Each line of a key, so that line numbers stay true. A search or a page may show lines without their header."""
    start, opened = 0, ""
    for armor in (*_ARMOR.finditer(text), None):
        end = armor.start() if armor else len(text)
        closed = armor[2] if armor and armor[1] == "END" else ""
        if "PRIVATE" in opened:
            yield from _key_lines(text, start, end)
        elif "PRIVATE" in closed:
            yield from _key_lines(text, max(start, end - MAX_KEY_CHARS), end)
        elif not (opened and _OPENS_BLOCK.match(text, start, end)):  # Which is a certificate, or the like.
            yield from _stray_lines(text, data, start, end)
        if armor:
            start, opened = armor.end(), armor[2] if armor[1] == "BEGIN" else ""


def _key_lines(text: str, start: int, end: int) -> Iterator[Span]:
    """The long lines, and the short one that follows them."""
    last_end = -1
    for line in _KEY_LINE.finditer(text, start, end + len("-----")):
        follows = 0 <= last_end > line.start() - 200 and text.count("\n", last_end, line.start()) <= 1
        is_long = len(line[1]) >= 40 and (follows or line[1].lower() != line[1] != line[1].upper())
        if is_long or follows:
            yield line.span(1)
        last_end = line.end() if is_long else -1


def _stray_lines(text: str, data: bytes, start: int, end: int) -> Iterator[Span]:
    """Lines that look just like those of a key, with no header to say what they are."""
    for first, last in _runs(data[start:end], _BASE64_CHARS, PEM_WIDTHS[0]):
        first, last = start + first, start + last
        if last - first - 1 in PEM_WIDTHS and text[first] == "+":  # A diff adds it.
            first += 1
        if last - first not in PEM_WIDTHS or text[last : last + 1] not in "\r\n":
            continue
        line = text[first:last]
        is_base64 = line.lower() != line != line.upper() and is_random(line)
        if is_base64 and _STARTS_LINE.search(text, max(0, first - 40), first):
            yield first, last
