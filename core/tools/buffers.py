"""Files that an editor holds with unsaved changes. Tools see those, and an edit builds on them."""

import asyncio
import contextlib
import io
import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Protocol

from msgspec import Struct

from sluice.core import disk
from sluice.core.cancellation import uninterrupted
from sluice.core.decoding import UNDECODED, decoded, shown, text_of
from sluice.core.diff import changes, lines_of, shared
from sluice.core.errors import ToolError
from sluice.core.snapshots.merge import merge
from sluice.core.tools.builtin.document import Document

MAX_VERSIONS = 8
SHOW_SECONDS = 5


class Editor(Protocol):
    """What a frontend in an editor offers."""

    can_write: bool

    async def read(self, path: Path) -> str | None:
        """The file as the user sees it. None if the editor cannot say."""

    async def write(self, path: Path, text: str) -> None:
        """Show this text, which is what the file now holds."""


def _distance(one: str, other: str) -> int:
    """In characters, between the lines that differ."""
    old, new = lines_of(one), lines_of(other)
    pairs = (("".join(old[start:end]), "".join(new[first:last])) for start, end, first, last in changes(old, new))
    return sum(len(was) + len(now) - 2 * sum(shared(was, now)) for was, now in pairs)


class _Buffer(Struct):
    """What is known of one file in the editor, which says neither whether it is changed nor what it has loaded."""

    versions: list[str] = []  # The texts that it has had on disk and that the editor may still have, newest first.
    text: str = ""  # In the editor.
    changed_from: str | None = None  # The version that the user was seen to have changed, and that is not reloaded.
    clashes: bool = False  # The user's changes cannot be told from, or joined with, those on disk.

    def note(self, on_disk: str) -> None:
        self.versions = [on_disk, *(each for each in self.versions if each != on_disk)][:MAX_VERSIONS]

    def with_changes(self, text: str) -> str | None:
        """The newest version with the user's changes, given the editor's text. None if there are none."""
        self.text, self.clashes, newest = text, False, self.versions[0]
        for place, version in enumerate(self.versions, 1):
            if version.removesuffix("\n") == text.removesuffix("\n"):  # If it is old, the editor has not reloaded.
                self.versions = self.versions[:place]
                self.changed_from = self.changed_from if self.changed_from == version else None
                return None
        base = min(self.versions, key=partial(_distance, text)) if self.versions[1:] else newest
        if base == newest:
            self.versions, self.changed_from = [newest], newest
            return text
        sides = (each.encode(errors="surrogatepass") for each in (base, text, newest))
        merged = merge(*sides) if base == self.changed_from else None
        self.clashes = merged is None
        return text if merged is None else merged.decode(errors="surrogatepass")


class Buffers:
    """Until an editor is connected, every file is as it is on disk."""

    def __init__(self) -> None:
        self._editor: Editor | None = None
        self._unsaved: dict[Path, bytes] = {}
        self._saved: set[Path] = set()
        self._known: defaultdict[Path, _Buffer] = defaultdict(_Buffer)

    def connect(self, editor: Editor) -> None:
        self._editor = editor

    def unsaved(self, path: Path) -> bytes | None:
        """What the file would hold if it were saved, as of the last `refresh`. None if the same as now."""
        return self._unsaved.get(Path(os.path.realpath(path))) if self._unsaved else None

    def open(self, path: Path) -> io.BufferedReader | io.BytesIO:
        data = self.unsaved(path)
        return disk.open_regular(path) if data is None else io.BytesIO(data)

    def version(self, path: Path) -> tuple[bytes | None, str]:
        """The contents and their digest."""
        data = self.unsaved(path)
        return disk.version(path) if data is None else (data, disk.digest(data))

    async def refresh(self, paths: Iterable[Path]) -> None:
        """Ask the editor about these files."""
        if not self._editor:
            return
        for path in paths:
            target = Path(os.path.realpath(path))
            if (data := await self._differing(self._editor, path, target)) is None:
                self._unsaved.pop(target, None)
            else:
                self._unsaved[target] = data

    async def note_versions(self) -> None:
        """Before something may change files without naming them. The editor may still have what they hold now."""
        for path, buffer in list(self._known.items()):
            with contextlib.suppress(ToolError):
                if (saved := await asyncio.to_thread(disk.contents, path)) is not None:
                    buffer.note(text_of(saved))

    async def _differing(self, editor: Editor, path: Path, target: Path) -> bytes | None:
        """The file with the user's unsaved changes, if there are any, in its own encoding and line endings."""
        try:
            saved = await asyncio.to_thread(disk.contents, path)
        except ToolError:  # A folder, or a file that no tool can edit.
            return None
        if saved is None or "\0" in (on_disk := text_of(saved)) or UNDECODED.search(decoded(saved)):
            return None  # It is not text that an editor would decode as we do.
        (buffer := self._known[target]).note(on_disk)
        if (text := await editor.read(path)) is None:
            return None
        text = shown(text).removeprefix("\ufeff")
        if on_disk.endswith("\n") and text and not text.endswith("\n"):  # Some editors keep none in a buffer.
            text += "\n"
        changed = await asyncio.to_thread(buffer.with_changes, text)
        return None if changed is None else Document(saved).changed_to(changed)

    def _clashes(self, path: Path) -> bool:
        return self.unsaved(path) is not None and self._known[Path(os.path.realpath(path))].clashes

    async def to_save(self, paths: Sequence[Path]) -> list[Path]:
        """Those of a call's files that must be saved before it writes them. Raises `ToolError` if one cannot be."""
        await self.refresh(paths)
        unsaved = [path for path in paths if self.unsaved(path) is not None]
        for path in unsaved:
            if not (self._editor and self._editor.can_write):
                raise ToolError(f"{path.name} has unsaved changes in the editor. Ask the user to save it first.")
            if self._clashes(path):
                raise ToolError(
                    f"{path.name} has unsaved changes in the editor, and has changed on disk too. "
                    "Ask the user to save or reload it first."
                )
        return unsaved

    def save(self, paths: Sequence[Path]) -> None:
        """The user's changes are then on disk, so undoing the call keeps them. It blocks."""
        for path in paths:
            target = Path(os.path.realpath(path))
            if (data := self._unsaved.pop(target, None)) is not None:
                disk.replace(target, data, disk.version(target)[1])
                self._saved.add(path)
                buffer = self._known[target]
                buffer.versions, buffer.changed_from = [buffer.text], buffer.text
                buffer.note(text_of(data))

    async def show(self, paths: Sequence[Path]) -> None:
        """After the call. An editor reloads a changed file by itself, unless it holds changes that `save` took."""
        if editor := self._editor:
            with contextlib.suppress(TimeoutError):  # The editor will find that the file has changed.
                await uninterrupted(asyncio.wait_for(self._show(editor, paths), SHOW_SECONDS))

    async def _show(self, editor: Editor, paths: Sequence[Path]) -> None:
        await self.refresh(paths)  # The user may have typed on.
        for path in self._saved.intersection(paths):
            self._saved.discard(path)
            # Showing a deleted file would bring it back.
            if not self._clashes(path) and (data := self.version(path)[0]) is not None:
                await editor.write(path, text_of(data))
                await self.refresh([path])
