"""Files that an editor holds with unsaved changes. Tools see those, and an edit builds on them."""

import asyncio
import io
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Protocol

from sluice.core import disk
from sluice.core.decoding import UNDECODED, decoded, shown, text_of
from sluice.core.errors import ToolError
from sluice.core.tools.builtin.document import Document


class Editor(Protocol):
    """What a frontend in an editor offers."""

    can_write: bool

    async def read(self, path: Path) -> str | None:
        """The file as the user sees it. None if the editor cannot say."""

    async def write(self, path: Path, text: str) -> None:
        """Show this text, which is what the file now holds."""


def _hash(text: str) -> int:
    return hash(text.removesuffix("\n"))


class Buffers:
    """Until an editor is connected, every file is as it is on disk."""

    def __init__(self) -> None:
        self._editor: Editor | None = None
        self._unsaved: dict[Path, bytes] = {}
        self._saved: set[Path] = set()
        self._in_step: dict[Path, int] = {}  # The hash of each file's last text that the editor and the disk shared.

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
            if (data := await self._differing(self._editor, path)) is None:
                self._unsaved.pop(target, None)
            else:
                self._unsaved[target] = data

    async def _differing(self, editor: Editor, path: Path) -> bytes | None:
        """The editor's text in the file's own encoding and line endings, if it is not the file's text."""
        try:
            saved = await asyncio.to_thread(disk.contents, path)
        except ToolError:  # A folder, or a file that no tool can edit.
            return None
        if saved is None or "\0" in (on_disk := text_of(saved)) or UNDECODED.search(decoded(saved)):
            return None  # It is not text that an editor would decode as we do.
        if (text := await editor.read(path)) is None:
            return None
        text = shown(text).removeprefix("\ufeff")
        if on_disk.endswith("\n") and text and not text.endswith("\n"):  # Some editors keep none in a buffer.
            text += "\n"
        if _hash(text) == _hash(on_disk):
            self._in_step[path.resolve()] = _hash(text)
        # Text that was once saved holds nothing of the user's: the file has changed, and the editor has not reloaded.
        return None if _hash(text) == self._in_step.get(path.resolve()) else Document(saved).changed_to(text)

    async def save(self, paths: Sequence[Path]) -> None:
        """Before a call writes these files. The user's changes are then on disk, so undoing the call keeps them."""
        await self.refresh(paths)
        for path in paths:
            if (data := self.unsaved(path)) is None:
                continue
            if not (self._editor and self._editor.can_write):
                raise ToolError(f"{path.name} has unsaved changes in the editor. Ask the user to save it first.")
            target = Path(os.path.realpath(path))
            await asyncio.to_thread(disk.replace, target, data, disk.version(target)[1])
            del self._unsaved[target]
            self._saved.add(path)
            self._in_step[target] = _hash(text_of(data))

    async def show(self, paths: Sequence[Path]) -> None:
        """After the call. An editor reloads a changed file by itself, unless it holds changes that `save` took."""
        for path in self._saved.intersection(paths):
            self._saved.discard(path)
            assert self._editor
            if (data := disk.contents(path)) is not None:  # Showing a deleted file would bring it back.
                await self._editor.write(path, text_of(data))
                await self.refresh([path])
