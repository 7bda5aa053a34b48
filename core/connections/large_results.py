"""Keeping a large result as text. As Python objects its rows take ten times their size, and the SDK copies them."""

import itertools
import json
from collections.abc import Iterable
from typing import Any

import msgspec

from sluice.providers.messages import Json

LARGE_BYTES = 256 * 1024
_AS_TEXT = "sluice/json"  # The only key of a `structuredContent` that is kept as text.
_LAYOUT = b" \t\r\n,[]{}"
_fields = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode
_items = msgspec.json.Decoder(list[msgspec.Raw]).decode


def decode_message(line: bytes) -> Json:
    """A JSON-RPC result, whose bulk is a few strings. Raises `ValueError` for any other message."""
    message = _fields(line)
    result = _fields(message.pop("result", b"null"))
    bulk: Json = {}
    if len(result.get("structuredContent", b"")) > LARGE_BYTES:
        bulk["structuredContent"] = {_AS_TEXT: msgspec.json.format(result.pop("structuredContent"), indent=-1).decode()}
    if content := result.pop("content", None):
        bulk["content"] = joined(map(_decode, _items(content)))
    return _decoded(message) | {"result": _decoded(result) | bulk}


def _decode(raw: msgspec.Raw) -> Any:
    return msgspec.json.decode(raw)


def _decoded(fields: dict[str, msgspec.Raw]) -> Json:
    return {name: _decode(raw) for name, raw in fields.items()}


def joined(blocks: Iterable[Any]) -> list[Any]:
    """With each run of text blocks as one. Many servers send a block for each row."""
    content: list[Any] = []
    for is_text, run in itertools.groupby(blocks, _is_text):
        if is_text:
            content.append({"type": "text", "text": "\n".join(block["text"] for block in run)})
        else:
            content += run
    return content


def _is_text(block: object) -> bool:
    return isinstance(block, dict) and block.get("type") == "text" and isinstance(block.get("text"), str)


def packed(structured: object) -> object:
    """A `structuredContent`, kept as text if it is large."""
    if packed_text(structured):
        return structured
    text = json.dumps(structured, ensure_ascii=False, separators=(",", ":"))
    return {_AS_TEXT: text} if len(text) > LARGE_BYTES else structured


def packed_text(structured: object) -> str:
    """Its JSON, if it is kept as text."""
    text = structured.get(_AS_TEXT) if isinstance(structured, dict) else None
    return text if isinstance(text, str) else ""


def repeats(text: str, rows: str) -> bool:
    """Whether the text says what the JSON does, in whatever layout. SDKs wrap a list as `{"result": …}`."""
    bare = rows.removeprefix('{"result":').encode(errors="replace").translate(None, _LAYOUT)
    return len(text) > len(bare) and text.encode(errors="replace").translate(None, _LAYOUT) == bare
