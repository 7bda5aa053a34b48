"""A Jupyter notebook as its cells and their outputs, and changes to cells that leave the rest of the file alone."""

import codecs
import itertools
import json
import os
import re
from collections.abc import Sequence
from typing import Any, Self

import msgspec

from sluice.core.errors import ToolError
from sluice.core.text import printable
from sluice.providers import lazy

_Text = str | list[str]
_REDRAWN = lazy.regex(r"^.*\r(?=.)", re.MULTILINE)  # All of a progress bar but its last state.


class _Output(msgspec.Struct):
    text: _Text = ""
    data: dict[str, Any] = {}
    ename: str = ""
    evalue: str = ""
    traceback: list[str] = []


class _Cell(msgspec.Struct):
    cell_type: str
    source: _Text
    outputs: list[_Output] = []


class _File(msgspec.Struct):
    nbformat: int
    cells: list[msgspec.Raw]
    nbformat_minor: int = 0


def _joined(text: object) -> str:
    return "".join(map(str, text)) if isinstance(text, list) else str(text)


def _ended(text: str) -> str:
    return text if text.endswith("\n") or not text else f"{text}\n"


def _shown(output: _Output) -> str:
    error = "\n".join(output.traceback) or (output.ename and f"{output.ename}: {output.evalue}")
    forms = (output.data[kind] for kind in ("text/markdown", "text/plain", "text/html") if kind in output.data)
    text = _joined(output.text) or error or _joined(next(forms, ""))
    images = "".join(f"[{kind} left out]\n" for kind in output.data if kind.startswith("image/"))
    return _ended(printable(_REDRAWN.sub("", text.replace("\r\n", "\n")))) + images


class Notebook:
    def __init__(self, data: bytes) -> None:
        self._data = data
        self._file = msgspec.json.decode(data.removeprefix(codecs.BOM_UTF8), type=_File)
        self._cells = [msgspec.json.decode(raw, type=_Cell) for raw in self._file.cells]
        self._sources = [_joined(cell.source).replace("\r\n", "\n") for cell in self._cells]

    @classmethod
    def parse(cls, data: bytes) -> Self | None:
        """None for other JSON, and for a notebook that is broken, as by a merge. Those are plain text."""
        try:
            return cls(data)
        except (ValueError, RecursionError):
            return None

    def _heading(self, index: int) -> str:
        return f"[Cell {index + 1}: {self._cells[index].cell_type}]\n"

    def text(self, *, outputs: bool = True) -> str:
        pieces: list[str] = []
        for index, cell in enumerate(self._cells):
            pieces += self._heading(index), self._sources[index], "\n"
            if outputs and (said := "".join(map(_shown, cell.outputs))):
                pieces += "[Output]\n", said
        return "".join(pieces) or "[The notebook has no cells.]\n"

    def edited(self, replacements: Sequence[tuple[int, int, str]]) -> bytes:
        """The file with each (start, end, new) applied to `text(outputs=False)`. They are in order."""
        pieces: list[bytes] = []
        pending, done, at, cell_end = list(reversed(replacements)), 0, 0, 0
        for index, source in enumerate(self._sources):
            raw = bytes(self._file.cells[index])
            cell_start = self._data.index(raw, cell_end)
            cell_end, at = cell_start + len(raw), at + len(self._heading(index))
            parts: list[str] = []
            kept = 0
            while pending and at <= pending[-1][0] and pending[-1][1] <= at + len(source) + 1:
                start, end, new = pending.pop()
                # The line break after a cell is not the cell's own.
                parts += source[kept : start - at], new.removesuffix("\n") if end > at + len(source) else new
                kept = end - at
            if parts:
                pieces += self._data[done:cell_start], _with_source(raw, "".join(parts) + source[kept:])
                done = cell_end
            at += len(source) + 1
        if pending:
            raise ToolError("Nothing was changed: in a notebook, `old` must lie within one cell, without its heading.")
        return b"".join([*pieces, self._data[done:]])

    def with_cell(self, source: str) -> bytes:
        """The file with one more code cell at its end, laid out as Jupyter does."""
        name = {"id": os.urandom(4).hex()} if self._file.nbformat_minor >= 5 else {}  # Required since 4.5.
        cell: dict[str, object] = {"cell_type": "code", "execution_count": None, **name, "metadata": {}, "outputs": []}
        ending = b"\r\n" if b"\r\n" in self._data else b"\n"
        text = json.dumps(cell | {"source": _lines(source.strip("\n"))}, indent=1, ensure_ascii=False)
        added = f"\n{text}".encode(errors="replace").replace(b"\n", ending + b"  ")
        end = _value_span(self._data, "cells")[1]
        end = len(self._data[: end - 1].rstrip())  # Before the closing bracket.
        return self._data[:end] + b"," * bool(self._cells) + added + self._data[end:]


def _lines(source: str) -> list[str]:
    return re.findall(r"[^\n]*\n|[^\n]+", source)


def _value_span(data: bytes, key: str) -> tuple[int, int]:
    """Where the value of one of this JSON object's own keys is. Earlier ones are stepped over: they may hold it."""
    fields = msgspec.json.decode(data.removeprefix(codecs.BOM_UTF8), type=dict[str, msgspec.Raw])
    at = 0
    for name in [*itertools.takewhile(key.__ne__, fields), key]:
        value = bytes(fields[name])
        at = data.index(value, data.index(b":", at)) + len(value)
    return at - len(fields[key]), at


def _with_source(cell: bytes, source: str) -> bytes:
    """A cell's JSON with this source, in the layout of the one that it had."""
    start, end = _value_span(cell, "source")
    old = cell[start:end]
    escapes = old.isascii() and b"\\u" in old

    def quoted(text: str) -> bytes:
        return json.dumps(text, ensure_ascii=escapes).encode(errors="replace")

    if old.startswith(b'"'):
        return cell[:start] + quoted(source) + cell[end:]
    inner = old[1:-1]
    lead, trail = inner[: len(inner) - len(inner.lstrip())], inner[len(inner.rstrip()) :]
    lines = lead + (b"," + lead).join(map(quoted, _lines(source))) + trail if source else b""
    return cell[:start] + b"[" + lines + b"]" + cell[end:]
