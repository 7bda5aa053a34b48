"""Files that an editor holds with unsaved changes. Tools see those, and an edit builds on them."""

import asyncio
import contextlib
import io
import os
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Protocol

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


def _on_newest(text: str, versions: Sequence[str]) -> str | None:
    """The user's changes, made in the first of `versions`. None if they overlap what has changed there."""
    base = min(versions, key=partial(_distance, text))  # An editor does not say which one it loaded.
    if base == versions[0]:
        return text
    merged = merge(*(each.encode(errors="surrogatepass") for each in (base, text, versions[0])))
    return None if merged is None else merged.decode(errors="surrogatepass")


class Buffers:
    """Until an editor is connected, every file is as it is on disk."""

    def __init__(self) -> None:
        self._editor: Editor | None = None
        self._unsaved: dict[Path, bytes] = {}
        self._shown: dict[Path, str] = {}  # The editor's own text of those.
        self._saved: set[Path] = set()
        self._clashing: set[Path] = set()  # The disk has changed in the same lines as the user has.
        self._versions: dict[Path, list[str]] = {}  # The texts that each file has had on disk, newest first.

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
            self._clashing.discard(target)
            if (data := await self._differing(self._editor, path, target)) is None:
                self._unsaved.pop(target, None)
            else:
                self._unsaved[target] = data

    def _note(self, target: Path, text: str) -> None:
        earlier = (each for each in self._versions.get(target, ()) if each != text)
        self._versions[target] = [text, *earlier][:MAX_VERSIONS]

    async def _differing(self, editor: Editor, path: Path, target: Path) -> bytes | None:
        """The file with the user's unsaved changes, if there are any, in its own encoding and line endings."""
        try:
            saved = await asyncio.to_thread(disk.contents, path)
        except ToolError:  # A folder, or a file that no tool can edit.
            return None
        if saved is None or "\0" in (on_disk := text_of(saved)) or UNDECODED.search(decoded(saved)):
            return None  # It is not text that an editor would decode as we do.
        self._note(target, on_disk)
        if (text := await editor.read(path)) is None:
            return None
        text, versions = shown(text).removeprefix("\ufeff"), self._versions[target]
        if on_disk.endswith("\n") and text and not text.endswith("\n"):  # Some editors keep none in a buffer.
            text += "\n"
        # Text that was once saved holds nothing of the user's: the file has changed, and the editor has not reloaded.
        if text.removesuffix("\n") in (each.removesuffix("\n") for each in versions):
            return None
        merged = await asyncio.to_thread(_on_newest, text, versions) if versions[1:] else text
        if merged is None:
            self._clashing.add(target)
        self._shown[target] = text
        return Document(saved).changed_to(text if merged is None else merged)

    async def to_save(self, paths: Sequence[Path]) -> list[Path]:
        """Those of a call's files that must be saved before it writes them. Raises `ToolError` if one cannot be."""
        await self.refresh(paths)
        unsaved = [path for path in paths if self.unsaved(path) is not None]
        for path in unsaved:
            if not (self._editor and self._editor.can_write):
                raise ToolError(f"{path.name} has unsaved changes in the editor. Ask the user to save it first.")
            if Path(os.path.realpath(path)) in self._clashing:
                raise ToolError(
                    f"{path.name} has unsaved changes in the editor, and the same lines have changed on disk. "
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
                self._note(target, self._shown[target])
                self._note(target, text_of(data))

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
            if Path(os.path.realpath(path)) not in self._clashing and (data := self.version(path)[0]) is not None:
                await editor.write(path, text_of(data))
