"""Modules that libraries import at the start, and that Sluice seldom or never uses. Each loads on its first use.

Python has no lazy `from module import name`, so each name that is imported that way gets a stand-in. A stand-in can be
called, asked for attributes and given to `isinstance`. It cannot be caught, subclassed or compared, so only names that
need none of that are listed. Any other name loads the real module, which makes a mistake here slow rather than wrong.
"""

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from types import ModuleType

from sluice.providers import lazy

POSTPONED = {
    "asyncio.sslproto": "",
    "bz2": "",
    "difflib": "SequenceMatcher get_close_matches",
    "hashlib": "",
    "html": "",
    "lzma": "",
    "mimetypes": "",
    "msgspec._json_schema": "schema schema_components",
    "msgspec.inspect": "",
    "pickle": "dumps loads",
    "pkgutil": "",
    "pycurl.async_multi": "AsyncCurlMulti",
    "rich.align": "Align AlignMethod",
    "rich.markup": "render",
    "rich.padding": "Padding",
    "rich.panel": "Panel",
    "rich.table": "Table",
    "rich.text": "Span Text TextType",
    "rich.tree": "Tree",
    "secrets": "",
    "sysconfig": "",
    "tempfile": "TemporaryFile gettempdir",
    "textual.canvas": "Canvas Rectangle",
    "textual.command": "CommandListItem CommandPalette DiscoveryHit Hit Hits Provider SimpleProvider",
    "textual.css._help_renderables": "Bullet Example HelpText",
    "textual.css.parse": "is_id_selector parse parse_declarations parse_selectors",
    "textual.design": "ColorSystem",
    "textual.markup": "parse_style",
    "textual.suggestions": "get_suggestion",
    "textual.widgets._toast": "ToastRack",
    "textual.widgets._tooltip": "Tooltip",
    "textwrap": "",
    "tokenize": "",
}


class _StandIn(type):
    """For a class or a function."""

    def __call__(cls, *args: object, **kwargs: object) -> object:
        return getattr(_real(cls.__module__), cls.__name__)(*args, **kwargs)

    def __getattr__(cls, name: str) -> object:
        if name.startswith("__"):  # `typing` looks for some in everything that an annotation names.
            raise AttributeError(name)
        return getattr(getattr(_real(cls.__module__), cls.__name__), name)

    def __instancecheck__(cls, instance: object) -> bool:
        is_loaded = type(sys.modules.get(cls.__module__)) is ModuleType
        return is_loaded and isinstance(instance, getattr(_real(cls.__module__), cls.__name__))


class _Postponed(ModuleType):
    def __getattr__(self, name: str) -> object:
        if name == "__path__":  # Each `from` import asks whether it is a package. None of them is.
            raise AttributeError(name)
        return getattr(_real(self.__name__), name)


def _real(name: str) -> ModuleType:
    _withdraw(name)
    return import_module(name)


def _withdraw(name: str) -> None:
    if type(sys.modules.get(name)) is _Postponed:
        sys.modules.pop(name, None)


@contextmanager
def imports() -> Iterator[None]:
    """For a block that only imports, while no other thread runs. What is imported after it gets the real things."""
    for module, names in POSTPONED.items():
        postponed = _Postponed(module)
        vars(postponed).update({name: _StandIn(name, (), {"__module__": module}) for name in names.split()})
        sys.modules.setdefault(module, postponed)
    compile, re.compile = re.compile, lazy.regex  # type: ignore[assignment]
    try:
        yield
    finally:
        re.compile = compile
        for module in POSTPONED:
            _withdraw(module)
