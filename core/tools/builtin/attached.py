"""Files that the user attaches: the lines that a name asks for, and how much of each the model has seen."""

import contextlib
import operator
import os
from collections.abc import Callable, Container, Iterable
from pathlib import Path

from sluice.core import disk
from sluice.core.decoding import shown, text_of
from sluice.core.diff import lines_of
from sluice.core.entries import Attachment
from sluice.core.errors import ToolError
from sluice.core.tools.buffers import Buffers
from sluice.core.tools.formats.content import kind_of
from sluice.core.tools.seen_files import SeenFiles
from sluice.providers import lazy

Lines = tuple[int, int]  # The first and the last, from 1.
# As editors, compilers and GitHub write them: `:10-20`, `:10`, `:10:5` and `#L10-L20`.
_LINES = lazy.regex(r"(.+?)(?::|#L)(\d{1,9})(?:[-–]L?(\d{1,9})|:\d+)?")


def split_lines(workspace: Path, name: str) -> tuple[str, Lines | None]:
    """A file's name, and the lines that follow it, unless they are part of the name."""
    if not (found := _LINES.fullmatch(name)) or os.path.exists(disk.locate(workspace, name)):
        return name, None
    first, last = sorted((int(found[2]), int(found[3] or found[2])))
    return found[1], (max(first, 1), max(last, 1))


def excerpt(text: str, lines: Lines | None) -> str:
    return "".join(lines_of(text)[lines[0] - 1 : lines[1]]) if lines else text


class AttachedFiles:
    """An attached file counts as read, though it may have changed while the message was queued."""

    def __init__(self, files: SeenFiles, buffers: Buffers, workspace: Path, hide: Callable[[str], str]) -> None:
        """`hide` is the secret filter, which attachments have been through."""
        self._hide = hide
        self._files = files
        self._buffers = buffers
        self._workspace = workspace
        self._unsent: list[tuple[Path, str, int]] = []

    def add(self, attachments: Iterable[Attachment], seq: int) -> None:
        for attachment in attachments:
            name, lines = split_lines(self._workspace, attachment.name)
            path = disk.real(self._workspace, name)
            with contextlib.suppress(ToolError):
                data, digest = self._buffers.version(path)
                now, attached = excerpt(text_of(data), lines), shown(attachment.text)
                agrees = operator.contains if lines else operator.eq  # A selection may start or end within a line.
                if not (agrees(now, attached) or agrees(self._hide(now), attached)):
                    self._files.note(path, digest if kind_of(data or b"") else "an earlier version", seq, None)
                    continue
                self._files.note(path, digest, seq, None)
                if not lines:
                    self._unsent.append((path, digest, seq))

    def forget_from(self, seq: int) -> None:
        self._unsent = [each for each in self._unsent if each[2] < seq]

    def sent(self, cut: Container[int]) -> None:
        """The model has answered. It has seen the whole files, but for those in the messages that had to be cut."""
        for path, digest, seq in self._unsent:
            if seq not in cut:
                self._files.note(path, digest, seq)
        self._unsent.clear()
