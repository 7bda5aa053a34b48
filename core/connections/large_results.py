"""Keeping a large result as text. As Python objects its rows take ten times their size, and the SDK copies them."""

import itertools
import json
from typing import Any

import msgspec

from sluice.providers.messages import Json

LARGE_BYTES = 256 * 1024
_AS_TEXT = "sluice/json"  # The only key of a `structuredContent` that is kept as text.
_fields = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode
_items = msgspec.json.Decoder(list[msgspec.Raw]).decode


def decode_message(line: bytes) -> Any:
    """A JSON-RPC message, in which the bulk of a tool's result is a few strings. Raises `ValueError` unless it is one."""
    message = _fields(line)
    result = _fields(message.pop("result", b"null"))
    bulk: Json = {}
    if structured := result.pop("structuredContent", None):
        bulk["structuredContent"] = {_AS_TEXT: _compact(structured)} if len(structured) > LARGE_BYTES else _decode(structured)
    if content := result.pop("content", None):
        bulk["content"] = joined(map(_decode, _items(content)))
    return _decoded(message) | {"result": _decoded(result) | bulk}


def _decode(raw: msgspec.Raw) -> Any:
    return msgspec.json.decode(raw)


def _decoded(fields: dict[str, msgspec.Raw]) -> Json:
    return {name: _decode(raw) for name, raw in fields.items()}


def _compact(data: msgspec.Raw | str) -> str:
    compact = msgspec.json.format(data, indent=-1)
    return compact if isinstance(compact, str) else compact.decode(errors="replace")


def joined(blocks: Any) -> list[Any]:
    """With each run of text blocks as one. Many servers send a block for each row."""
    content: list[Any] = []
    for is_text, run in itertools.groupby(blocks, _is_text):
        content += [{"type": "text", "text": "\n".join(block["text"] for block in run)}] if is_text else run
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


def unpacked(structured: object) -> object:
    return json.loads(text) if (text := packed_text(structured)) else structured
