"""What a server answers, as text and images for a model."""

import base64
import contextlib
import json
from collections.abc import Iterator

from sluice.core import decoding
from sluice.core.connections.large_results import LARGE_BYTES, packed_text, repeats
from sluice.core.connections.secrets import conceal
from sluice.core.errors import ToolError
from sluice.core.text import count
from sluice.core.tools.formats.content import Content, converted
from sluice.core.tools.schemas import compact
from sluice.core.tools.tool import Output
from sluice.providers.messages import Image, Json

MAX_IMAGES = 8


def _values(data: object) -> Iterator[object]:
    if isinstance(data, dict | list):
        for inner in data.values() if isinstance(data, dict) else data:
            yield from _values(inner)
    elif data is not None:
        yield data


def _is_repeated(structured: object, content: list[Json]) -> bool:
    """Servers repeat a structured result as JSON text, and SDKs wrap the content itself as a structured result."""
    said = set(_values(content))
    for block in content:
        with contextlib.suppress(ValueError, RecursionError):
            said.update(_values(json.loads(block.get("text", "")[: LARGE_BYTES * 4])))
    return bool(content) and said.issuperset(_values(structured))


def decoded(encoded: str, name: str) -> Content | None:
    """What some base64 holds, whatever the server calls it. None if no model can take that. Raises `ToolError`."""
    try:  # Some servers send a `data:` URL, or leave out the padding.
        data = base64.b64decode(encoded.rpartition(",")[2] + "==")
    except ValueError:
        return None
    if content := converted(data, name):
        return content
    text = decoding.decoded(data)
    is_text = text and "\0" not in text and decoding.UNDECODED.subn("", text)[1] < len(text) / 8
    return Content("text", decoding.shown(text)) if is_text else None


def _as_text(block: Json, images: list[Image]) -> str:
    """An image that a model can take is added to `images`."""
    item = block.get("resource") or block
    kind = item.get("mimeType", "unknown type")
    data = item.get("data") or item.get("blob") or ""
    if "text" in block:
        return str(block["text"])
    if "text" in item:
        return f"[{item.get('uri')}]\n{item['text']}"
    if block["type"] == "resource_link":
        return f"[Link to {item['uri']}] {item.get('name', '')} {item.get('description', '')}".strip()
    name = item.get("uri", block["type"])
    try:
        content = decoded(data, f"from the server ({name})")
    except ToolError as error:
        return f"[{error}]"
    if content and not content.image:
        return f"[{name}]\n{content.text}"
    if content and content.image and len(images) < MAX_IMAGES:
        images.append(content.image)
        return f"[Image {len(images)}. {content.text}]"
    return f"[{name} left out: {kind}, {len(data) * 3 // 4:,} bytes]"


def as_output(result: Json) -> Output:
    """Images and PDFs take time, so call it in a thread."""
    content = result.get("content") or []
    images: list[Image] = []
    text = "\n".join([_as_text(block, images) for block in content])
    structured = result.get("structuredContent")
    if rows := packed_text(structured):
        text = text if repeats(text, rows) else f"{text}\n{rows}".lstrip("\n")
    elif structured not in (None, {}) and not _is_repeated(structured, content):
        text = f"{text}\n{compact(structured)}".lstrip("\n")
    if result.get("isError"):
        return Output(conceal(text) or "The tool failed and gave no reason.", is_error=True, images=tuple(images))
    if not text:
        return Output("Done. The tool returned nothing.", count(0, "line"))
    summary = count(len(images), "image") if images else count(text.count("\n") + 1, "line")
    return Output(text, summary, images=tuple(images))
