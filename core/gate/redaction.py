"""Secrets on their way out of a call, and placeholders on their way into one."""

import asyncio
import contextlib
import itertools
import json
import os
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from msgspec.structs import replace

from sluice.core import disk
from sluice.core.decoding import text_of
from sluice.core.entries import Result
from sluice.core.errors import ToolError
from sluice.core.gate.known_secrets import KnownSecrets
from sluice.core.gate.parts import Part, ResolvedAccess
from sluice.core.gate.path_inspector import CREDENTIALS
from sluice.core.patterns.paths import JUDGED_BYTES, small_text, within
from sluice.core.secrets.filter import PLACEHOLDER, SecretFilter, merged, parts_of
from sluice.core.secrets.stream import StreamFilter
from sluice.core.tools.tool import Effects
from sluice.providers import lazy
from sluice.providers import secrets as own_keys
from sluice.providers.messages import Json

MAX_INLINE_CHARS = 256 * 1024  # More is filtered in a thread.
# So many files are filtered whole. In the others, and in large ones, only the lines that need it are looked up.
MAX_SOURCE_FILES = 4
MAX_QUOTED_FILES = 100
# How a search or a diff says which file a line is from.
_QUOTED_FILE = lazy.regex(r"^(?:\+\+\+ b/(.{1,200})$|([\w./@+-]{1,200}+(?=:)|[^\n:]{1,200}+(?=:\d+:)))", re.MULTILINE)
# One that was miscopied must not reach a file either.
_ANY_PLACEHOLDER = lazy.regex(
    rf"{PLACEHOLDER.pattern}|\[redacted:[\w.… ]{{0,20}}\]|(?i:redacted(?::|%3A)[0-9a-f]{{10}})"
)


class Restored(NamedTuple):
    """A call's arguments, with the real values in them."""

    arguments: Json
    must_ask: str = ""  # Set if a value would go to somewhere other than where it came from.


def _read_by(parts: Sequence[Part]) -> list[ResolvedAccess]:
    """An edit reads its file too, and may quote it."""
    return [touch for part in parts for touch in part.touches if touch.reach == "read" or part.is_edit]


class Redactor:
    """For all the conversations of a workspace."""

    def __init__(self, secrets: SecretFilter, known: KnownSecrets) -> None:
        self.secrets = secrets
        self.known = known
        self._from_connection: dict[str, set[str]] = {}  # The digests of the placeholders in each one's results.
        self._redirects: set[str] = set()  # The addresses that servers sent a fetch on to. Some are signed.

    async def prepare(self, parts: Sequence[Part]) -> None:
        """Before a call runs, as it may print a secret and then remove its file."""
        if self.known.is_stale:
            await asyncio.to_thread(self.known.refresh)
        self.known.read(touch.real for part in parts for touch in part.touches if touch.protected == CREDENTIALS)

    @contextlib.contextmanager
    def streaming(self, show: Callable[[str], None]) -> Iterator[Callable[[str], None]]:
        """Gives a function that passes output on to `show`, without its secrets."""
        stream = StreamFilter(self.secrets)

        def pass_on(text: str) -> None:
            if text:
                show(text)

        try:
            yield lambda text: pass_on(stream.feed(text))
        finally:
            pass_on(stream.flush())

    async def redact(
        self, result: Result, parts: Sequence[Part] = (), *, approved: bool = False, connection: str = ""
    ) -> Result:
        """The result as it is logged. A credential file that the user let the call read is shown as it is."""
        if any(part.not_read_only_reason and not part.is_edit for part in parts):
            self.known.refresh()
        self.known.read(touch.real for part in parts for touch in part.touches if touch.protected == CREDENTIALS)
        read = _read_by(parts)
        files = {touch: small_text(touch.real) or "" for touch in read[:MAX_SOURCE_FILES]}
        allowed = (touch for touch in files if approved and touch.reach == "read" and touch.protected == CREDENTIALS)
        shown = "\n".join(map(files.__getitem__, allowed))
        # A page or a match may lack the name that shows a value to be a secret, or hold only part of the value.
        sources = [text for text in files.values() if text not in result.text]
        may_quote = result.kind == "search" or any(part.is_shell for part in parts)
        paths = self._quoted_in(result.text, parts) if may_quote else []
        sizes = _sizes(paths[:MAX_QUOTED_FILES])
        quoted = {path: size for path, size in sizes.items() if size <= JUDGED_BYTES}
        others = [touch.real for touch in read if not files.get(touch) and os.path.isfile(touch.real)]
        others += [*(sizes.keys() - quoted.keys()), *paths[MAX_QUOTED_FILES:]]

        def hide(text: str, values: set[str]) -> str:
            spans = merged([*self.secrets.spans(text), *parts_of(values, text)])
            text = self.secrets.replace(text, [(start, end) for start, end in spans if text[start:end] not in shown])
            return self.secrets.hide_only(text, set(own_keys.known())) if shown else text

        def hidden() -> Result:
            wholes = itertools.chain(sources, (small_text(path) or "" for path in quoted), _excerpts(result, others))
            values = {value for text in wholes for value in self.secrets.values_in(text)}
            fields = {name: getattr(result, name) for name in ("text", "diff", "summary")}
            texts = {name: hide(text, values) for name, text in fields.items() if text}
            return replace(result, **texts, colours=result.colours if texts.get("text") == result.text else "")

        is_large = sum(map(len, (result.text, result.diff, *sources))) > MAX_INLINE_CHARS
        said = result.text
        is_slow = is_large or others or sum(quoted.values()) > disk.SMALL_BYTES
        result = await asyncio.to_thread(hidden) if is_slow else hidden()
        if connection and "[redacted:" in result.text:
            echoed = {each[1] for each in PLACEHOLDER.finditer(said)}  # It does not know what those stand for.
            found = {each[1] for each in PLACEHOLDER.finditer(result.text)} - echoed
            self._from_connection.setdefault(connection, set()).update(found)
        if (result.kind, result.summary) == ("fetch", "redirected") and said != result.text:
            self._redirects.add(said.rpartition(" ")[2])
        return result

    def _quoted_in(self, output: str, parts: Sequence[Part]) -> list[str]:
        """The paths in the workspace that it may show lines of. After `cd`, names start from that folder."""
        workspace = str(self.known.workspace)
        entered = (touch.real for part in parts if part.program == ("cd",) for touch in part.touches)
        folders = dict.fromkeys([*entered, workspace])
        names = dict.fromkeys(found[1] or found[2] for found in _QUOTED_FILE.finditer(output))
        paths = (os.path.normpath(os.path.join(folder, name)) for name in names for folder in folders)
        return [path for path in paths if within(path, workspace)]

    def restore(self, arguments: Json, effects: Effects, connection: str) -> Restored | None:
        """None if there is nothing to put back. Raises `ToolError` for a placeholder that must not be passed on."""
        if effects.tool == "grep" and (found := _placeholders_in(arguments)):
            raise ToolError(f"{found[0][0]} stands for a secret, which cannot be searched for. Search for its name.")
        leaves_a_mark = effects.url or connection or not (effects.read_only or effects.internal)
        if not leaves_a_mark or not (found := _placeholders_in(arguments)):
            return None
        if effects.command:
            raise ToolError(
                f"{found[0][0]} stands for a secret that you are not shown, so a command cannot use it. "
                "Refer to the variable or file that holds it. edit_file and write_file put the real value back."
            )
        in_place = "\n".join(map(_text_of, effects.writes))
        if not all(map(self.secrets.value_of, found)):  # As after a restart.
            self.secrets.hide(in_place)
        moved = []

        def real_value(placeholder: re.Match[str]) -> str:
            value = self.secrets.value_of(placeholder)
            if placeholder[0] in in_place and not (value and value in in_place):  # It is the file's own text.
                return placeholder[0]
            if not value:
                raise ToolError(
                    f"{placeholder[0]} stands for a secret whose value is not known here, so nothing was done. "
                    "Read the file again and copy the placeholder exactly, or edit only the text around it."
                )
            if value not in in_place and placeholder[1] not in self._from_connection.get(connection, ()):
                moved.append(placeholder[0])
            self.secrets.learn([value])  # In its new place, no name may show it to be a secret.
            return value

        restored = _map_strings(arguments, lambda text: _ANY_PLACEHOLDER.sub(real_value, text))
        if effects.url and restored.get("url") in self._redirects:
            return Restored(restored)
        must_ask = f"It would pass on the secret itself, though the model wrote only {moved[0]}." if moved else ""
        return Restored(restored, must_ask)


def _sizes(paths: Sequence[str]) -> dict[str, int]:
    """Of those that exist."""
    sizes = {}
    for path in paths:
        with contextlib.suppress(OSError, ValueError):
            sizes[path] = os.path.getsize(path)
    return sizes


def _excerpts(result: Result, paths: Sequence[str]) -> Iterator[str]:
    if paths:
        from sluice.core.secrets.excerpts import excerpts

        yield "\n".join(excerpts(f"{result.text}\n{result.diff}", _sizes(paths)))


def _placeholders_in(arguments: Json) -> list[re.Match[str]]:
    found: list[re.Match[str]] = []

    def collect(text: str) -> str:
        found.extend(_ANY_PLACEHOLDER.finditer(text))
        return text

    if "redacted" in json.dumps(arguments).lower():
        _map_strings(arguments, collect)
    return found


def _text_of(path: Path) -> str:
    try:
        return text_of(disk.version(path)[0])
    except ToolError:  # The tool reports it.
        return ""


def _map_strings(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return {change(key): _map_strings(inner, change) for key, inner in value.items()}
    if isinstance(value, list):
        return [_map_strings(inner, change) for inner in value]
    return change(value) if isinstance(value, str) else value
