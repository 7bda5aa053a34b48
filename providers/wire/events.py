"""From a response's bytes to JSON objects, whether they come as server-sent events, as lines, or as one document."""

import codecs
import json
from collections.abc import Iterator
from typing import Any

import msgspec

from sluice.providers import lazy
from sluice.providers.messages import Json

MAX_EVENT_BYTES = 16 * 1024 * 1024
DONE: Json = {"done": True}  # Stands for `data: [DONE]`.

_OTHER_FIELD = lazy.regex(rb"[a-z-]*:")  # Comments too.
_decode = msgspec.json.Decoder().decode


class Unreadable(Exception):
    """What came is no event. The message completes "The server sent"."""

    def __init__(self, what: str, data: bytes = b"") -> None:
        super().__init__(what)
        self.data = data


def _parsed(data: bytes) -> Any:
    if data.strip() == b"[DONE]":
        return DONE
    try:  # Unlike msgspec, json takes half a surrogate pair.
        return json.loads(data.decode(errors="replace"), strict=False)
    except (ValueError, RecursionError):
        return None


class EventParser:
    """Splits a stream into events. Lines end only at CR and LF, so U+2028 in a reply is just text."""

    def __init__(self) -> None:
        self._line = bytearray()
        self._data = bytearray()  # An event that goes on over several lines.
        self._is_error = False
        self._after_cr = False
        self._begun = False

    def feed(self, data: bytes) -> Iterator[Json]:
        """The events that `data` completes. No data means the end."""
        ended = not data
        if self._after_cr:
            data = data.removeprefix(b"\n")
        self._after_cr = data.endswith(b"\r")
        cut = max(data.rfind(b"\n"), data.rfind(b"\r")) + 1
        lines = []
        if cut or ended:
            lines = (bytes(self._line) + data[:cut]).splitlines()
            self._line.clear()
        self._line += data[cut:]
        if lines and not self._begun:
            lines[0], self._begun = lines[0].removeprefix(codecs.BOM_UTF8), True
        for line in lines:
            if event := self._read(line):
                yield event
        if len(self._line) + len(self._data) > MAX_EVENT_BYTES:
            raise Unreadable(
                f"a line that is too long (over {MAX_EVENT_BYTES >> 20} MiB)", bytes(self._data or self._line)
            )
        if ended and (event := self._close(cut_off=self._data.lstrip().startswith(b"{"))):
            yield event

    def _read(self, line: bytes) -> Json | None:
        if line.startswith(b"data:"):
            return self._add(line[5:])
        if not line:
            return self._close()
        if line.startswith(b"event:"):
            self._is_error = line[6:].strip() == b"error"
        elif line.startswith(b"error:"):
            return {"error": _parsed(line[6:]) or line[6:].decode(errors="replace")}
        elif not _OTHER_FIELD.match(line):
            return self._add(line)
        return None

    def _add(self, data: bytes) -> Json | None:
        """An event that is whole on its first line does not wait for a blank one, which some servers leave out."""
        if not self._data:
            try:
                event = _decode(data)
            except (ValueError, RecursionError, msgspec.DecodeError):
                event = _parsed(data)
            if type(event) is dict and not self._is_error:
                return event
            if data.lstrip().startswith(b"<"):
                raise Unreadable("markup", data)
        if self._data or data.strip():
            self._data += data + b"\n"
        return None

    def _close(self, cut_off: bool = False) -> Json | None:
        is_error, self._is_error = self._is_error, False
        if not self._data:
            return None
        data, self._data = bytes(self._data), bytearray()
        event = _parsed(data)
        if isinstance(event, list) and len(event) == 1:  # Gemini wraps its errors so.
            event = event[0]
        if is_error:
            return {"error": event or data.decode(errors="replace")}
        if isinstance(event, dict):
            return event
        if cut_off or data.strip().lower() in (b"ping", b"keep-alive", b"null"):
            return None
        raise Unreadable("something that is not a JSON event", data)
