"""The secrets that Sluice can see for itself: the values in variables and in credential files."""

import re
from collections.abc import Iterator, Mapping

from sluice.core.secrets.assignments import Kind, is_place, is_secret, kind_of
from sluice.core.secrets.filter import secrets_in
from sluice.core.secrets.values import is_random, is_stand_in
from sluice.providers import lazy

MIN_CHARS = 8
MIN_UNNAMED_CHARS = 20
_SETTING = lazy.regex(
    r"""(?<![\w.-])([\w.-]{1,80}+)["']?[ \t]*+[=:][ \t]*+(?:"([^"\n]*+)"|'([^'\n]*+)'|([^\s"'{\[][^\s]*+))"""
)
_IDENTIFIER_NAME = lazy.regex(r"(?i)public|(?:id|sha|hash|version)\Z")
_PGPASS = lazy.regex(r"(?m)^[^:\s]+:(?:\d+|\*):[^:\s]+:[^:\s]+:(\S+)")
_ARMOR = lazy.regex(r"-----BEGIN ([A-Z0-9 ]+)-----")
_LABEL = lazy.regex(r"[A-Z][a-z]+|true|false|null|.*[^!-~].*")


def _settings(text: str) -> Iterator[tuple[str, str]]:
    return ((match[1], match[match.lastindex or 0]) for match in _SETTING.finditer(text))


def _is_named_secret(name: str, value: str) -> bool:
    """Here a name is believed, whatever the value looks like."""
    kind = kind_of(name)
    if not kind or is_stand_in(value) or is_place(value):
        return False
    is_believed = kind is not Kind.AMBIGUOUS or name.upper().endswith(("KEY", "TOKEN"))
    return is_secret(name, value) or (is_believed and len(value) >= MIN_CHARS)


def in_variables(environment: Mapping[str, str]) -> set[str]:
    named = {value.strip() for name, value in environment.items() if _is_named_secret(name, value.strip())}
    return named | secrets_in("\n".join(environment.values()))


def in_credential_file(text: str) -> set[str]:
    """Without the lines of private keys, which show by their shape."""
    if "PRIVATE KEY-----" in text and text.lstrip().startswith("-----"):
        return set()
    if len(words := text.split()) == 1 and not any(_settings(text.rstrip("=\r\n"))):
        return {words[0]} | secrets_in(text)
    values = secrets_in(text) | set(_PGPASS.findall(text))
    for name, value in _settings(text):
        is_generated = len(value) >= MIN_UNNAMED_CHARS and is_random(value) and not _IDENTIFIER_NAME.search(name)
        if _is_named_secret(name, value) or (is_generated and name.isupper() and not is_place(value)):
            values.add(value)
    return values


def may_hold_secrets(text: str) -> bool:
    """For a file whose name leaves that open, such as auth.json or a .pem file. In doubt, it may."""
    if labels := _ARMOR.findall(text):
        return not all(re.search("CERTIFICATE|PUBLIC|CRL|PARAMETERS", label) for label in labels)
    is_one_word = len(text.split()) == 1 and text.strip() != "{}" and not any(_settings(text))
    if is_one_word or "\0" in text or "\ufffd" in text:
        return True
    return any(_may_be_secret(*setting) for setting in _settings(text)) or bool(secrets_in(text))


def _may_be_secret(name: str, value: str) -> bool:
    """Any value under such a name, unless it is a translation's label or says where the secret is."""
    is_harmless = is_stand_in(value) or is_place(value) or _LABEL.fullmatch(value.rstrip(","))
    return bool(kind_of(name)) and not is_harmless and value.casefold() not in name.casefold()
