"""The keys in force: the defaults, changed by `[keys]` in config.toml."""

import re
from collections.abc import Mapping
from pathlib import Path

from msgspec import Struct

from sluice.core.errors import UsageError
from sluice.core.frontend import BUILT_IN
from sluice.providers import lazy


class Shortcut(Struct, frozen=True):
    """An action's default keys and its line in the help."""

    keys: str  # Separated by commas. Hints name the first, so it is one that every terminal can send.
    help: str


SHORTCUTS = {
    "send": Shortcut("enter", "Send, or queue for the next step of a running turn"),
    "later": Shortcut("ctrl+q", "Queue the message for after the turn"),
    "newline": Shortcut("ctrl+j, shift+enter, alt+enter", "New line"),
    "interrupt": Shortcut("escape", "Interrupt the turn, or close what is open"),
    "auto_accept": Shortcut("shift+tab", "In the composer: auto-accept on or off"),
    "focus": Shortcut("tab", "Move the focus, to a waiting card first"),
    "allow": Shortcut("ctrl+y", "Allow the waiting card once"),
    "palette": Shortcut("ctrl+p", "Command palette"),
    "editor": Shortcut("ctrl+g", "Write the draft in $EDITOR"),
    "unfold": Shortcut("alt+e", "Unfold the pastes in the draft"),
    "expand": Shortcut("ctrl+t", "Expand or fold all reasoning and tool rows"),
    "page_up": Shortcut("pageup", "Scroll up"),
    "page_down": Shortcut("pagedown", "Scroll down"),
    "top": Shortcut("ctrl+home", "Go to the first message"),
    "bottom": Shortcut("ctrl+end", "Go to the end, and follow the reply"),
    "messages": Shortcut("ctrl+up, alt+up", "Move between messages"),
    "suspend": Shortcut("ctrl+z", "Suspend to the shell"),
    "quit": Shortcut("ctrl+c", "Twice: quit. Once: interrupt"),
    "exit": Shortcut("ctrl+d", "Quit, on an empty draft"),
}
_COMMAND_KEYS = {
    "help": "f1",
    "switch": "ctrl+o",
    "new": "ctrl+n",
    "model": "ctrl+l",
    "find": "ctrl+f",
    "history": "ctrl+r",
    "background": "ctrl+b",
    "diff": "ctrl+x",
}
SHORTCUTS |= {c.name: Shortcut(_COMMAND_KEYS.get(c.name, ""), c.help) for c in BUILT_IN if c.name not in SHORTCUTS}
FIXED = (
    ("y, a, n, r, e", "Card: allow, by rule, deny, with reason, edit"),
    ("↑, ↓", "Recall queued and earlier messages"),
    ("Ctrl+W, Ctrl+U, Ctrl+K", "Delete a word, to line start, to line end"),
    ("Alt+Z, Alt+Y", "Undo and redo in the draft"),
)

_NAMED = (
    "enter|escape|tab|space|backspace|delete|insert|home|end|pageup|pagedown|up|down|left|right|f[1-9]|f1\\d|f2[0-4]"
)
_KEY = lazy.regex(rf"((?:(?:alt|ctrl|shift|super)\+)*)({_NAMED}|[a-z0-9])")
_SPELLINGS = {"esc": "escape", "return": "enter", "del": "delete", "pgup": "pageup", "pgdn": "pagedown"}
_SPELLINGS |= {"control": "ctrl", "option": "alt", "meta": "alt", "cmd": "super"}
_SAME_BYTE = {"ctrl+i": "Tab", "ctrl+m": "Enter", "ctrl+h": "Backspace"}
_LABELS = {"escape": "Esc", "pageup": "PgUp", "pagedown": "PgDn", "up": "↑", "down": "↓", "left": "←", "right": "→"}
_LABELS |= {"slash": "/"}


def label(key: str) -> str:
    return key if len(key) == 1 else "+".join(_LABELS.get(part, part.title()) for part in key.split("+"))


def parse_key(written: str) -> str:
    """Textual's name for a key. Raises ValueError."""
    parts = [_SPELLINGS.get(part.strip(), part.strip()) for part in re.split("[+-]", written.lower())]
    key = "+".join([*sorted(set(parts[:-1])), parts[-1]])
    if not _KEY.fullmatch(key):
        raise ValueError(f'{written.strip()!r} is not a key. Write, for example, "ctrl+k", "alt+enter" or "f2".')
    if key in _SAME_BYTE:
        raise ValueError(f"Most terminals cannot tell {label(key)} from {_SAME_BYTE[key]}. Choose another key.")
    return key


def _types_text(key: str) -> bool:
    return len(key.removeprefix("shift+")) == 1 or key == "space"


class Keymap:
    """Which key performs which action."""

    def __init__(self, chosen: Mapping[str, str], source: Path, local: Mapping[str, Shortcut]) -> None:
        """A chosen key is taken from the action that had it. `local` ones work only where nothing is typed."""
        self._shortcuts = SHORTCUTS | dict(local)
        self.changed: dict[str, list[str]] = {}
        self._taken: dict[str, str] = {}  # The action of each chosen key.
        for written, keys in chosen.items():
            try:
                self._choose(written.strip().lower().replace("-", "_").removeprefix("/"), keys)
            except ValueError as error:
                raise UsageError(f"{source}: keys.{written}: {error}") from None
        self._keys = {
            name: [key for key in re.findall(r"[^, ]+", shortcut.keys) if name in local or key not in self._taken]
            for name, shortcut in self._shortcuts.items()
        } | self.changed
        for needed in "send", "interrupt", "focus":
            if not self._keys[needed]:
                raise UsageError(f"{source}: keys.{needed}: It is left without a key. Give it one.")
        self._actions = {key: name for name, keys in self._keys.items() if name not in local for key in keys}

    def _choose(self, action: str, keys: str) -> None:
        if action not in self._shortcuts:
            raise ValueError(f"There is no such action. They are {', '.join(self._shortcuts)}.")
        self.changed[action] = [parse_key(key) for key in keys.split(",") if key.strip()]
        if action not in SHORTCUTS:
            return
        for key in self.changed[action]:
            if _types_text(key):
                raise ValueError(f"{label(key)} types text. Add ctrl+ or alt+.")
            if self._taken.setdefault(key, action) != action:
                raise ValueError(f"{label(key)} is also given to {self._taken[key]}.")

    def action(self, key: str) -> str:
        return self._actions.get(key, "")

    def hint(self, action: str) -> str:
        """The label of an action's first key, or nothing if it has none."""
        return label(self._keys[action][0]) if self._keys.get(action) else ""

    def described(self) -> list[tuple[str, str]]:
        rows = {name: (", ".join(map(label, keys)), self._shortcuts[name].help) for name, keys in self._keys.items()}
        local = [rows.pop(name) for name in list(rows) if name not in SHORTCUTS]
        return [row for row in (*rows.values(), *FIXED, *local) if row[0]]
