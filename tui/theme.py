"""Themes: named colours from TOML files, which every widget turns into styles of its own."""

import functools
import os
from pathlib import Path

from msgspec import Struct
from rich.color import ANSI_COLOR_NAMES
from rich.style import Style
from textual.dom import DOMNode

import sluice.themes
from sluice.core.api import Home
from sluice.core.errors import UsageError
from sluice.core.files import convert, read_toml
from sluice.providers import lazy

DEFAULT = "sluice-dark"
BUILT_IN = Path(sluice.themes.__file__).parent
_RGB = lazy.regex(r"#[0-9a-f]{6}")


class Theme(Struct, frozen=True, forbid_unknown_fields=True, cache_hash=True):
    """A set of named colours. Each is "#rrggbb", the name of one of the terminal's colours, or "default"."""

    name: str
    dark: bool = True
    background: str = "default"
    surface: str = "default"
    selection: str = "default"
    added_background: str = "default"
    removed_background: str = "default"
    added_word: str = "default"
    removed_word: str = "default"
    text: str = "default"
    muted: str = "default"
    accent: str = "default"
    success: str = "default"
    warning: str = "default"
    error: str = "default"
    border: str = "default"
    keyword: str = "default"
    string: str = "default"
    number: str = "default"
    comment: str = "default"
    function: str = "default"
    type: str = "default"

    @property
    def selected(self) -> Style:
        return Style(reverse=True) if self.selection == "default" else Style(color=self.text, bgcolor=self.selection)


COLOURS = Theme.__struct_fields__[2:]
COLOURLESS = Theme("no-color")


def theme_files(home: Home) -> dict[str, Path]:
    """Every theme's file, by name. The user's own replace the built-in ones of the same name."""
    files = [*sorted(BUILT_IN.glob("*")), *sorted((home.config / "themes").glob("*"))]
    return {file.stem.lower(): file for file in files if file.suffix.lower() == ".toml"}


def read_theme(path: Path) -> Theme:
    """Load a theme. Colours that it leaves out are those of sluice-dark, or of sluice-light with `dark = false`."""
    data = {key.lower(): value for key, value in read_toml(path).items()}
    for key in data.keys() & COLOURS:
        colour = str(data[key]).strip().lower()
        if not (_RGB.fullmatch(colour) or colour in ANSI_COLOR_NAMES or colour == "default"):
            raise UsageError(f'{path}: {key}: {data[key]!r} is not a colour. Write "#rrggbb" or a name such as "red".')
        data[key] = colour
    if not data.keys() >= set(COLOURS):
        data = read_toml(BUILT_IN / f"{DEFAULT if data.get('dark', True) else 'sluice-light'}.toml") | data
    return convert(data | {"name": path.stem.lower()}, Theme, path)


def load_theme(name: str, home: Home) -> Theme:
    files = theme_files(home)
    if not (path := files.get(name.strip().lower())):
        raise UsageError(f"There is no theme {name!r}. The themes are {', '.join(files)}.")
    return read_theme(path)


@functools.cache
def default_theme() -> Theme:
    return read_theme(BUILT_IN / f"{DEFAULT}.toml")


def as_shown(theme: Theme) -> Theme:
    return COLOURLESS if os.environ.get("NO_COLOR") else theme


def theme_of(node: DOMNode) -> Theme:
    return getattr(node.app, "colours", None) or default_theme()
