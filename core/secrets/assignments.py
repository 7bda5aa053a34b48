"""Secrets that show by their name: `password: value` in the syntax of any configuration file, program or log."""

import re
from collections.abc import Iterator
from enum import Enum, auto
from functools import cache, lru_cache

from sluice.core.secrets.values import Span, is_generated, is_random, is_stand_in, is_word
from sluice.providers import lazy

NAME_CHARS = 60
MIN_PASSWORD_CHARS = 4
MIN_KEY_CHARS = 8
MIN_RANDOM_CHARS = 16
LONG_KEY_CHARS = 40
MAX_LISTED_KEYS = 1000


class Kind(Enum):
    """What a name promises, and so how much its value must look like a secret."""

    PASSWORD = auto()  # People choose these, so any literal value is one.
    KEY = auto()  # Any value but plain words.
    AMBIGUOUS = auto()  # A parser has tokens and a dictionary has keys, so only a random value.


# Every name of a secret contains one of these.
KEYWORDS = "pass", "pw", "psk", "secret", "token", "key", "auth", "cred", "cookie", "sess", "salt", "sig", "bearer"
_WORD = lazy.regex(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
# These are matched against the words of a name, in lower case with spaces between them.
_PASSWORD = lazy.regex(r"(?:pass(?:word|wd|phrase|code)?|secret|\bpwd?|\bpsk|masterauth)\Z(?<!bypass)(?<!compass)")
_KEY = lazy.regex(
    r"""(?: (?:api|app|secret|access|private|priv|auth|master|signing|encryption|license|account|admin|shared)\ ?key
        | (?:api|access|auth|refresh|bearer|bot|private|session|secret|admin)\ ?token | \bauthorization
        | secret\ key\ fallbacks )\Z""",
    re.VERBOSE,
)
_AMBIGUOUS = lazy.regex(
    r"""(?: key|token|secret|password|cookie|salt|bearer|amz\ signature
        | \b(?:auth|cred|credential|sig|session|sess(?:ion)?\ ?id) )s?
    (?:\ (?:data|value|string|hex|base|prod|production|staging|dev|test|live|old|new|fallbacks?|[a-z]))?\Z
    | \b(?:(?:api|secret)\ key|(?:api|access|auth)\ token|client\ secret)  # And then whose it is.
    \ (?!.*\b(?:u?u?ids?|hash|name|sha|digest|version|prefix|arn|ref|header|env|var)\b)""",
    re.VERBOSE,
)
# A word that makes it the name of something else: a public key, a cursor, a label on a form.
_HARMLESS = lazy.regex(
    r"""\b(?: public|pub|pubkey|publishable|gpg\ key|site\ ?key|host\ key|idempotency|next|page|pagination|continuation
        | cursor\ token|sync\ token|(?:cache|primary|foreign|sort|partition|row|object)\ key
        | forgot|reset|change|invalid|wrong|incorrect|missing|show|hide|enter|has|is|use|existing|render|depth )\b
    (?!.*\b(?:api|secret|auth|db|access|encryption)\ ?(?:key|token|password)?\Z(?<!existing\ secret))""",
    re.VERBOSE,
)

MAX_VALUE_CHARS = 400  # A longer value is judged by its start.
_QUOTE = r"""\\?["'`]"""
_VALUE = rf"""(?: [bru@]? (?P<quote>{_QUOTE}) (?P<quoted> (?:\\[^"'\n]|(?!(?P=quote)).){{1,{MAX_VALUE_CHARS}}}+ )
    | (?P<bare> [^\s"'`]{{1,{MAX_VALUE_CHARS}}}+ ) )"""
_AFTER_KEYWORD = rf"""
    [\w.-]{{0,24}}+ (?P<name_end>) (?:\ \d(?=:))?
    (?: (?:{_QUOTE}\]?|\*\*)? [ \t]*+
        (?: (?::\ ?&?[\w.\[\]]{{1,20}}\ (?:\|\ none\ )?)?=>? | :[=-]?(?!:) ) (?:\*\*(?=\ ))? [ \t]*+ (?!=)
        (?: [>|][-+]?\r?\n (?:\d+\t)? [ \t]++ (?=\S++[ \t]*+(?:\r?\n|\Z))  # On the next line, in YAML.
          | (?: field\((?:default=)? | (?P<in_list> \[\s{{0,20}}+ ) ) (?={_QUOTE}) )?
      | (?: {_QUOTE}[)\]] )? \ (?:\|\||\?\?|or)\ (?={_QUOTE}) | {_QUOTE},\ default= (?={_QUOTE})  # A default.
      | ["']? (?: \ value= | ,?\s{{1,40}}+"?value"?:\  | \ \{{[^{{}}]{{0,200}}?default\ *+=\ *+ )  # In a field.
      | ["']?,?\r?\n [^\n]{{0,200}}? [ \t]"?value"?:\   # Likewise, behind what a search or a diff puts before a line.
      | "\r?\n (?: [^\n]{{0,80}}? [ \t]type\ ++=[^\n]{{0,40}}\n )? [^\n]{{0,200}}? [ \t]value\ ++=\ (?=")  # Terraform.
      | (?P<element> "?> ) (?=[^<\n]{{1,{MAX_VALUE_CHARS}}}+</)
      | (?P<listed> {_QUOTE},\s{{0,40}}+ ) (?={_QUOTE})
      | (?P<spaced> [ \t]++(?:is\ )? ) (?=["'`]|[^\s\d]{{0,40}}+\d|\S{{16}})
    )
    (?: (?P<scheme> (?:{_QUOTE})?(?:bearer|basic|token|bot|apikey)\  ) (?=[\w+/]) )?
    (?={_VALUE})
"""
# A name is read backwards from its end. In prose it may have two words, as in "API key".
_NAME_BACKWARDS = lazy.regex(r"[\w.-]*(?: (?:ipa|terces|ssecca|etavirp|cilbup|gpg)\b)?", re.ASCII | re.IGNORECASE)
# After a comment, and behind a line number, too.
_NEXT_ITEM = lazy.regex(r"""["'],(?:[ \t]*+#.{0,200}+)?\s{0,40}+(?:\d+\t\s{0,40}+)?["']([^\s"']{1,400}+)(?=["'])""")
_REST_OF_VALUE = lazy.regex(r"[\w+/=.~%-]*", re.ASCII)
# Where a value without quotes ends: at the next field of a query or connection string, or at closing punctuation.
_END_OF_BARE = lazy.regex(r"[&;,][A-Za-z_][\w.-]*=|;[A-Z][a-z]+\Z|</|\\[nr]|[,;)\]}\\]+\Z")
_ENDS_SETTING = lazy.regex(r"""[ \t]*(?:[\r\n#"'`&<\\]|\Z)|[ ;,]+[\w.-]+(?: \w+)?=(?!=)| +--?\w|;["']""")
_CODE = lazy.regex(
    r"""[!*&@-]{0,2}[A-Za-z_$][\w$]* (?: [(\[<,;)}=] | [?!]?\.[A-Za-z_$] | -> | :: | \?\? | \|\| | && ) [^@#%^]*
    | (?:self|this)\..* | [!*&][\w-]+ | !\d,.* | [(\[{<|>/~.)][^@#%]*""",
    re.VERBOSE,
)
_PLACE = lazy.regex(r"[~.]{0,2}/[\w./-]+\Z|\w+://|[A-Z]:\\|arn:|[\w/-]+\.(?:pem|key|json|txt|ya?ml|crt|py|js)\Z")
_NO_SECRET = lazy.regex(
    r"[~^v]?\d+\.\d+[\w.-]*|0x[\dA-Fa-f]{1,8}|(?:\\x..)+|\d{1,5}|\w+[A-Z][a-z]+(?:Key|Types?|Password)"
    r"|(?:required|nullable|sometimes)\|[\w:,.|]+"  # Laravel's rules for a field.
)
_WORDS = lazy.regex(r"[^\W\d](?:[^\W\d]|[ .,:/'’-])*+[.!?:…]?")
_CHOSEN_WORDS = lazy.regex(r"[a-z]{6,}|[a-z]+(?:[ -][a-z]+){2,}")
_IN_VARIABLE = lazy.regex(r"(?=.*[a-z])[A-Za-z_-]{6,}")  # The value of a name in capitals is seldom a label or code.
_INNER_CAPITAL = lazy.regex(r"[a-z][A-Z]|[A-Z]{2}[a-z]")
_PHRASE = lazy.regex(r"(?=.*\d)[\w!?@#$*-]+(?: [\w!?@#$*-]+){1,4}")
_ORDINARY = lazy.regex(
    r"""\b(?: string|boolean|number|object|unknown|undefined|function|lambda|required|optional|default|disabled|enabled
        | hidden|inherit|password|passwd|passphrase|secrets?|credentials?|token|the|an?|is|to|of|for|not|or|be|in|if
    )\b""",
    re.VERBOSE,
)


@lru_cache(maxsize=4096)
def kind_of(name: str) -> Kind | None:
    words = " ".join(_WORD.findall(name)).lower()
    if name == "PWD" or _HARMLESS.search(words):
        return None
    if _PASSWORD.search(words):
        return Kind.PASSWORD
    if _KEY.search(words) or (name.isupper() and words.endswith(" token")):
        return Kind.KEY
    return Kind.AMBIGUOUS if _AMBIGUOUS.search(words) else None


def is_secret(name: str, value: str) -> bool:
    """Whether a setting with this name and this literal value is a secret."""
    kind = kind_of(name)
    if not kind or len(value) < MIN_PASSWORD_CHARS or is_stand_in(value) or is_place(value):
        return False
    if _is_long_and_random(value):
        return True
    if kind is Kind.AMBIGUOUS:
        return False
    if _WORDS.fullmatch(value):
        return _is_chosen_words(name, value, kind)
    if " " in value:
        return kind is Kind.PASSWORD and bool(_PHRASE.fullmatch(value)) and not _ORDINARY.search(value.lower())
    if _NO_SECRET.fullmatch(value):
        return False
    return kind is Kind.PASSWORD or (len(value) >= MIN_KEY_CHARS and any(map(str.isdigit, value)))


def is_place(value: str) -> bool:
    """Whether it is a path or an address, which only says where a secret is. Base64 may start with a slash too."""
    return bool(_PLACE.match(value)) and not (value.replace("/", "").isalnum() and _is_long_and_random(value))


def _is_long_and_random(value: str) -> bool:
    return len(value) >= MIN_RANDOM_CHARS and is_random(value)


def _is_chosen_words(name: str, value: str, kind: Kind) -> bool:
    """Whether a value without digits is a weak password, and not a label, a type or a variable."""
    if "".join(_WORD.findall(value)).lower() in "".join(_WORD.findall(name)).lower():
        return False
    if len(value) >= MIN_KEY_CHARS and (is_random(value) or (kind is Kind.PASSWORD and _has_random_case(value))):
        return True
    is_chosen = _CHOSEN_WORDS.fullmatch(value) or (name.isupper() and _IN_VARIABLE.fullmatch(value))
    return kind is Kind.PASSWORD and bool(is_chosen) and not _ORDINARY.search(value)


def _has_random_case(value: str) -> bool:
    """Whether capitals stand among its letters as in a generated password, and not as in a label or a variable."""
    if " " in value or not value.isascii() or any(keyword in value.lower() for keyword in KEYWORDS):
        return False
    return bool(_INNER_CAPITAL.search(value)) and not all(map(is_word, _WORD.findall(value)))


@cache
def _assignment(keyword: str) -> re.Pattern[str]:
    """One pattern for each keyword, because a search for plain text is several times faster than one for alternatives.

    Compiling them all would slow a short run down.
    """
    return re.compile(keyword + _AFTER_KEYWORD, re.VERBOSE)


def assigned_secrets(text: str, data: bytes) -> Iterator[Span]:
    """`data` is the text with one byte for each character."""
    lowered = data.lower().decode()
    for keyword in KEYWORDS:
        if (first := lowered.find(keyword)) < 0:
            continue
        done = 0
        for match in _assignment(keyword).finditer(lowered, first):
            if match.start() >= done and (span := _secret_in(match, text)):
                done = span[1]
                yield span
            if match["in_list"] and kind_of(_name_ending_at(text, match.start("name_end"))) is Kind.KEY:
                yield from _later_keys(text, match.end("quoted"))
            elif match["in_list"] and match.start() < done:
                yield from _later_keys(text, done)


def _later_keys(text: str, at: int) -> Iterator[Span]:
    """In a list of keys, after the item that ends there."""
    for _ in range(MAX_LISTED_KEYS):
        if not (item := _NEXT_ITEM.match(text, at)):
            return
        at = item.end(1)
        if _is_long_and_random(item[1]) or (len(item[1]) >= LONG_KEY_CHARS and not is_place(item[1])):
            yield item.span(1)


def _secret_in(match: re.Match[str], text: str) -> Span | None:
    name = _name_ending_at(text, match.start("name_end"))
    if not kind_of(name):
        return None
    is_bare = match["bare"] is not None
    start, end = match.span("bare" if is_bare else "quoted")
    if is_bare and (stop := _END_OF_BARE.search(text, start, end)):
        end = stop.start()
    value = text[start:end]
    if not is_secret(name, value):
        return None
    if len(value) >= MAX_VALUE_CHARS:
        rest = (is_random(value) or not _CODE.fullmatch(value)) and _REST_OF_VALUE.match(text, end)
        return (start, rest.end()) if rest else None
    if _is_long_and_random(value) and not _NO_SECRET.fullmatch(value) and not value.endswith("Key"):
        return start, end
    if match["in_list"] and len(value) < LONG_KEY_CHARS and not is_generated(value):  # A field's rules or errors.
        return None
    is_last = bool(_ENDS_SETTING.match(text, end))
    if (match["listed"] or match["spaced"]) and not name.startswith("-"):  # Most of these are lists and prose.
        is_setting = name.isupper() if match["listed"] else is_last or not is_bare
        if not is_setting or _WORDS.fullmatch(value) or name.lower() == "pass":
            return None
    if name in ("PASS", "Pass") and text[start - 1] == " ":  # A test's outcome.
        return None
    if is_bare and not (match["element"] or match["scheme"]) and _is_code(name, value, is_last):
        return None
    return start, end


def _name_ending_at(text: str, end: int) -> str:
    found = _NAME_BACKWARDS.match(text[max(0, end - NAME_CHARS) : end][::-1])
    return found[0][::-1] if found else ""


def _is_code(name: str, value: str, is_last: bool) -> bool:
    """Whether a value without quotes is a variable or an expression."""
    if value.isidentifier():
        goes_on = not is_last and not name.isupper() and not re.search(r"\d\d|\d[A-Za-z]", value)
        return goes_on or name.startswith(("self.", "this.", "cls."))
    return bool(_CODE.fullmatch(value)) and not (value[0] in "!*&" and is_generated(value))
