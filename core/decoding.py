"""Bytes as text. A byte-order mark names the encoding; else it is UTF-8, and any other byte is Windows-1252."""

import codecs
from io import IncrementalNewlineDecoder

from sluice.providers import lazy

_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
    codecs.BOM_UTF8: "utf-8",
    b"": "utf-8",
}
# What `surrogateescape` makes of a byte that is not UTF-8, and its character. As in a browser, every byte has one.
WINDOWS_1252 = {chr(0xDC00 + byte): bytes([byte]).decode("cp1252", "ignore") or chr(byte) for byte in range(128, 256)}
UNDECODED = lazy.regex("[\ud800-\udfff]")


def encoding_of(data: bytes) -> tuple[bytes, str]:
    """The byte-order mark, if any, and the codec for what follows it."""
    return next(pair for pair in _MARKS.items() if data.startswith(pair[0]))


def errors_for(codec: str) -> str:
    """The error handler with which any bytes can be read, and then `shown`."""
    return "surrogateescape" if codec == "utf-8" else "replace"


def decoded(data: bytes) -> str:
    mark, codec = encoding_of(data)
    return data[len(mark) :].decode(codec, errors_for(codec))


def shown(text: str) -> str:
    """With one kind of line ending, and one character for each byte that was not decoded."""
    text = IncrementalNewlineDecoder(None, translate=True).decode(text, final=True)
    return text if text.isascii() else UNDECODED.sub(lambda byte: WINDOWS_1252.get(byte[0], "\ufffd"), text)


def text_of(data: bytes | None) -> str:
    """Any file as text."""
    return shown(decoded(data or b""))
