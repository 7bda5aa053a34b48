"""A provider's own headers and query parameters, whose values may name variables and are kept as secrets.

A ValueError names the setting or the variable, and never quotes a value.
"""

import os
import re
from collections.abc import Iterator, Mapping
from urllib.parse import quote_plus

from sluice.providers import lazy
from sluice.providers.secrets import SHORTEST, guard

_VARIABLE = lazy.regex(r"\$\{(?:env:)?([A-Za-z_]\w*)(?::-([^}]*))?\}")  # ${NAME} or ${NAME:-default}
_HEADER_NAME = lazy.regex(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
# Their values are public words, such as an API's version, that the user's files may well contain too.
_PUBLIC = lazy.regex(r"accept.*|content-type|user-agent|(http-)?referer|.*-(version|beta|title)", re.IGNORECASE)
_SECRET_VARIABLE = lazy.regex(r"KEY|TOKEN|SECRET|PASS|AUTH|CREDENTIAL", re.IGNORECASE)
_EVERYDAY_VARIABLES = ("HOME", "HOSTNAME", "LANG", "LOGNAME", "PATH", "PWD", "SHELL", "USER")
_NOT_SETTABLE = ("content-length", "transfer-encoding")


def secret_values(values: Mapping[str, str]) -> Iterator[str]:
    """Each value as it may be quoted: whole, as in an address, or without its "Bearer"."""
    for name, value in values.items():
        if value and not _PUBLIC.fullmatch(name):
            yield from (value, quote_plus(value, errors="replace"), value.rpartition(" ")[2])


def secret_variables(table: Mapping[str, str]) -> set[str]:
    """The variables in the table that are named like a key, or are as long as one. Commands may need the others."""
    return {
        variable
        for name, value in table.items()
        for variable, _ in _VARIABLE.findall(value)
        if not (_PUBLIC.fullmatch(name) or variable in _EVERYDAY_VARIABLES)
        and (_SECRET_VARIABLE.search(f"{name} {variable}") or len(os.environ.get(variable, "")) >= SHORTEST)
    }


def _guarded(values: dict[str, str]) -> dict[str, str]:
    for secret in secret_values(values):
        guard(secret)
    return values


def expanded(table: Mapping[str, str], where: str) -> dict[str, str]:
    """The table with its variables filled in."""

    def value_of(found: re.Match[str]) -> str:
        name, default = found.groups()
        if not (value := os.environ.get(name, "").strip()) and default is None:
            raise ValueError(f"{where} uses ${{{name}}}, which is not set.")
        return value or default or ""

    _guarded({name: os.environ.get(name, "").strip() for name in secret_variables(table)})  # Each may be only a part.
    return _guarded({name.strip(): _VARIABLE.sub(value_of, value).strip() for name, value in table.items()})


def _checked(values: Mapping[str, str], where: str) -> dict[str, str]:
    """As headers. Empty ones are left out."""
    for name, value in values.items():
        if not _HEADER_NAME.fullmatch(name) or name.lower() in _NOT_SETTABLE:
            raise ValueError(f"{where}: One of the names is not a header that can be set.")
        if not (value.isascii() and value.isprintable()):
            raise ValueError(f"{where}: The value of {name} has a line break, or a character that no header has.")
    return {name.lower(): value for name, value in values.items() if value}


def headers(table: Mapping[str, str], where: str) -> dict[str, str]:
    """The headers of a `headers` table."""
    return _checked(expanded(table, where), where)


def headers_from_environment(lines_variable: str, variables: Mapping[str, str]) -> dict[str, str]:
    """The headers that the service's official client would take from the environment."""
    found: dict[str, str] = {}
    for name, variable in variables.items():
        found |= _checked({name: os.environ.get(variable, "").strip()}, variable)
    lines = (line.partition(":") for line in os.environ.get(lines_variable, "").splitlines())
    found |= _checked({name.strip(): value.strip() for name, colon, value in lines if colon}, lines_variable)
    return _guarded(found)
