"""Modules that are imported at the start, but used only later or never. Each loads on its first use.

Before 3.15, Python has no lazy `from module import name`, so each name that is listed gets a stand-in. Any other name
loads the real module. A stand-in can be called, asked for attributes and given to `isinstance`. It cannot be caught or
compared, and a subclass inherits nothing from it. tests/test_startup.py looks for `except` clauses and subclasses; the
only one is Textual's list of themes for its palette, which is switched off.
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
    "compression.zstd": "",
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


def _compile_later(pattern: str, flags: int = 0) -> re.Pattern[str]:
    """A module that keeps this in place of `re.compile` gets the real one after the imports."""
    return lazy.regex(pattern, flags) if re.compile is _compile_later else re.compile(pattern, flags)


@contextmanager
def imports() -> Iterator[None]:
    """For a block that only imports, while no other thread runs. What is imported after it gets the real things."""
    for module, names in POSTPONED.items():
        postponed = _Postponed(module)
        vars(postponed).update({name: _StandIn(name, (), {"__module__": module}) for name in names.split()})
        sys.modules.setdefault(module, postponed)
    compile, re.compile = re.compile, _compile_later  # type: ignore[assignment]
    try:
        yield
    finally:
        re.compile = compile
        for module in POSTPONED:
            _withdraw(module)
