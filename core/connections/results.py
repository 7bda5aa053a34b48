"""What a server answers, as text and images for a model."""

import contextlib
import json
from collections.abc import Iterator

from sluice.core.connections.large_results import LARGE_BYTES, packed_text, repeats
from sluice.core.connections.secrets import conceal
from sluice.core.text import count
from sluice.core.tools.schemas import compact
from sluice.core.tools.tool import Output
from sluice.providers.messages import Image, Json

IMAGE_TYPES = "image/png", "image/jpeg", "image/gif", "image/webp"  # What every service that takes images takes.
IMAGE_CHARS = 5 * 1024 * 1024  # Of base64. Anthropic refuses more.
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
    if kind in IMAGE_TYPES and 0 < len(data) <= IMAGE_CHARS and len(images) < MAX_IMAGES:
        images.append(Image(kind, data))
        return f"[Image {len(images)}, {kind}]"
    return f"[{item.get('uri', block['type'])} left out: {kind}, {len(data) * 3 // 4:,} bytes]"


def as_output(result: Json) -> Output:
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
