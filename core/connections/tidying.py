"""The SDK refuses a whole answer over one sloppy part, such as a tool whose schema is `{}`. So it is tidied first."""

from typing import Any

import mcp_types as types
from pydantic import TypeAdapter, ValidationError

from sluice.core.connections.large_results import joined, packed
from sluice.core.text import one_line
from sluice.core.tools.schemas import compact
from sluice.providers.messages import Json

MAX_BLOCKS = 1000  # Of more, the texts are joined.
_BLOCK: TypeAdapter[types.ContentBlock] = TypeAdapter(types.ContentBlock)


def _tool(tool: Json) -> Json:
    schema, hints = tool.get("inputSchema"), tool.get("annotations")
    schema = {key: value for key, value in schema.items() if value is not None} if isinstance(schema, dict) else {}
    for key, kind in ("properties", dict), ("required", list):
        if not isinstance(schema.get(key), kind):
            schema.pop(key, None)
    return {
        "name": tool["name"],
        "description": str(tool.get("description") or tool.get("title") or "").strip(),
        "inputSchema": schema | {"type": "object"},
        "annotations": {"readOnlyHint": isinstance(hints, dict) and hints.get("readOnlyHint") is True},
    }


def _block(block: object) -> object:
    try:
        _BLOCK.validate_python(block)
    except ValidationError:
        text = block if isinstance(block, str) else f"[Content of no known kind] {one_line(compact(block), 2000)}"
        return {"type": "text", "text": text}
    return block


async def tidy(message: Any, call_next: Any) -> Any:
    """A middleware for the SDK's client."""
    result = await call_next(message)
    if message.method == "tools/list" and isinstance(tools := result.get("tools"), list):
        named = [tool for tool in tools if isinstance(tool, dict) and isinstance(tool.get("name"), str)]
        return result | {"tools": list(map(_tool, named))}
    if message.method == "tools/call" and result.get("resultType", "complete") == "complete":
        content = result.get("content") or []
        content = content if isinstance(content, list) else [content]
        structured = {"structuredContent": packed(result["structuredContent"])} if "structuredContent" in result else {}
        return (
            result
            | structured
            | {"content": list(map(_block, joined(content) if len(content) > MAX_BLOCKS else content))}
        )
    return result
