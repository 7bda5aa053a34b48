"""Which of a server's settings are secrets, so that what it prints or answers cannot give them away."""

import itertools
import re
from collections.abc import Iterator, Sequence
from urllib.parse import parse_qsl, unquote

from sluice.core.settings import ServerSettings
from sluice.providers import lazy
from sluice.providers.secrets import REDACTED, guard, redact

SHORTEST = 6  # Hiding anything shorter would garble ordinary text.
_SECRET_NAME = lazy.regex(
    r"key|token|secret|passw|credential|auth(?!or(?!i[sz]))|header|cookie|(?<![a-z])(pat|pwd|pass)(?![a-z])",
    re.IGNORECASE,
)
_SECRET_URL_NAME = lazy.regex(r"hook|dsn", re.IGNORECASE)
_PLAIN_NAME = lazy.regex(r".*[_-](mode|type|method|limit|enabled|name)", re.IGNORECASE)
_PLAIN_KEY = lazy.regex(r"keyword|(project|issue|space|team|board|repo|sort|partition|object)[_-]?key", re.IGNORECASE)
_PLAIN_HEADER = lazy.regex(r"accept.*|content-type|user-agent|origin|referer|host|.*-version", re.IGNORECASE)
_PASSWORD_IN_URL = lazy.regex(r"://[^/:@\s]*:([^/@\s]+)@")
_KNOWN_KEY = lazy.regex(r"\b(?:gh[pousr]_|github_pat_|glpat-|xox[a-z]-|sk[-_]|ntn_|hf_|AKIA|AIza|eyJ)[\w.-]{16,}")
_LONG_WORD = lazy.regex(r"[\w+~-]{16,}")
_RANDOM = lazy.regex(r"\d[a-z]+\d+[a-z]+\d|(?=[a-z]*\d)[a-z\d]{16}|[a-f\d]{8}-[a-f\d]{4}-", re.IGNORECASE)

_secrets: set[str] = set()


def conceal(text: str) -> str:
    """For a server's log and errors. Unlike `redact`, it also hides secrets so short that they may be plain words."""
    for secret in sorted(_secrets, key=len, reverse=True):
        text = text.replace(secret, REDACTED)
    from sluice.core.secrets.filter import secrets_in

    for secret in sorted(secrets_in(text := redact(text)), key=len, reverse=True):
        text = text.replace(secret, REDACTED)
    return text


def _guard(secret: str) -> None:
    guard(secret)
    if len(secret) >= SHORTEST:
        _secrets.add(secret)


def _guard_keys_within(text: str) -> None:
    for word in _LONG_WORD.findall(text):
        if _RANDOM.search(word):  # Not a name such as `acme-handbook-2026`.
            _guard(word)


def _guard_value(value: str) -> None:
    """It may be quoted in part: without its `Bearer`, or as one field of some JSON."""
    _guard(value.strip())
    _guard(value.strip().rpartition(" ")[2])
    _guard_keys_within(value)


def _is_secret_setting(name: str, value: object) -> bool:
    """A path or an address only says where a secret is, and is needed in messages."""
    if not isinstance(value, str) or value.startswith(("/", "~", "-", "http://", "https://")):
        return False
    return bool(_SECRET_NAME.search(name) and not _PLAIN_NAME.fullmatch(name))


def is_secret_default(name: str, value: object) -> bool:
    """For a name such as `project_key`, the value decides."""
    return _is_secret_setting(_PLAIN_KEY.sub("", name), value) or conceal(line := f"{name}: {value}") != line


def guard_setting(name: str, value: str) -> None:
    if _is_secret_setting(name, value):
        _guard_value(value)
    elif _SECRET_URL_NAME.search(name):
        _guard_keys_within(value)


def _guard_url(url: str) -> None:
    """Many hosted servers have the key in their path."""
    _guard_keys_within(url.partition("://")[2].partition("/")[2])
    for name, value in parse_qsl(url.partition("?")[2]):
        guard_setting(name, value)


def _options(args: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Each `--name value` and `name=value`."""
    for name, value in itertools.pairwise(args):
        if name.startswith("-"):
            yield name, value
    for arg in args:
        name, _, value = arg.partition("=")
        yield name, value


def guard_secrets(settings: ServerSettings) -> None:
    for name, default in settings.defaults.items():
        if _is_secret_setting(name, default):  # Not all of it: a `project_key` is only a name.
            _guard_keys_within(str(default))
    for name, value in settings.headers.items():
        if not _PLAIN_HEADER.fullmatch(name):
            guard(value)
            guard(value.rpartition(" ")[2])
    for name, value in *settings.headers.items(), *settings.env.items(), *_options(settings.args):
        guard_setting(name, value)
    for text in settings.url, *settings.args:
        if text.lower().startswith(("http://", "https://")):
            _guard_url(text)
    for text in settings.url, *settings.args, *settings.env.values():
        for secret in _PASSWORD_IN_URL.findall(text) + _KNOWN_KEY.findall(text):
            _guard(secret)
            _guard(unquote(secret))
