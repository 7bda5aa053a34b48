"""A schema as a model is shown it: slimmed, counted, and shortened where it must be."""

import itertools
import json
import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any
from urllib.parse import unquote

import msgspec

from sluice.core.text import one_line
from sluice.providers import lazy
from sluice.providers.messages import Json, ToolSpec

_DEFINITIONS = "$defs", "definitions"
_BY_NAME = "properties", "patternProperties", "dependentSchemas", *_DEFINITIONS  # Tables of subschemas.
_DATA = "default", "const", "enum", "examples", "dependentRequired"  # They hold no subschemas.
_REFERENCE = lazy.regex(r'"\$ref":"#/(\$defs|definitions)/([^"/]+)')
_SENTENCE_END = lazy.regex(r"(?<=\w\w[.!?])\s+(?=[A-Z])|\n")
MAX_CHOICES = 6  # Of an enum, in a signature.
_NAMED_REFERENCE = lazy.regex(r'"\$(?:ref|dynamicRef)":"(?!#/|#")')


def compact(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def as_text(value: object) -> str:
    return value if isinstance(value, str) else compact(value)


def tokens(spec: ToolSpec) -> int:
    """A quarter of the size of its entry in a Chat Completions `tools` array."""
    function = {"name": spec.name, "description": spec.description, "parameters": spec.schema}
    entry = msgspec.json.encode({"type": "function", "function": function}) + b","
    return math.ceil(len(entry) / 4)


def total_tokens(specs: Iterable[ToolSpec]) -> int:
    return sum(map(tokens, specs))


def _rewrite(node: Any, change: Callable[[Json], Json]) -> Any:
    """Apply `change` to every subschema, but not to data or property names that only look like keywords."""
    if isinstance(node, list):
        return [_rewrite(item, change) for item in node]
    if not isinstance(node, dict):
        return node
    changed = change(dict(node))
    for key, value in changed.items():
        if key in _BY_NAME and isinstance(value, dict):
            changed[key] = {name: _rewrite(inner, change) for name, inner in value.items()}
        elif key not in _DATA:
            changed[key] = _rewrite(value, change)
    return changed


def _without_noise(node: Json) -> Json:
    for key in "$schema", "$comment", "title":
        node.pop(key, None)
    if "default" in node and node["default"] is None:
        del node["default"]
    return node


def _without_openapi(node: Json) -> Json:
    """Servers that are made from OpenAPI 3.0 keep its own keywords, which JSON Schema lacks or reads otherwise."""
    if node.pop("nullable", None) is True and isinstance(node.get("type"), str):
        node["type"] = [node["type"], "null"]
        if isinstance(node.get("enum"), list) and None not in node["enum"]:
            node["enum"] = [*node["enum"], None]
    for exclusive, limit in ("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum"):
        if isinstance(node.get(exclusive), bool) and node.pop(exclusive) and limit in node:
            node[exclusive] = node.pop(limit)
    return node


def _without_unused_definitions(schema: Json) -> Json:
    if _NAMED_REFERENCE.search(compact(schema)):  # One by anchor or id may lead into any of them.
        return schema
    root = {key: value for key, value in schema.items() if key not in _DEFINITIONS}
    used: dict[str, Json] = {}
    unread = [root]
    while unread:
        for table, pointer in _REFERENCE.findall(compact(unread.pop())):
            name = unquote(pointer).replace("~1", "/").replace("~0", "~")
            if isinstance(defined := schema.get(table), dict) and name in defined and name not in used.get(table, ()):
                used.setdefault(table, {})[name] = defined[name]
                unread.append(defined[name])
    return root | used


def slim(schema: Json) -> Json:
    """Accepts the same arguments, without unused definitions and what tells a model nothing."""
    slimmed: Json = _rewrite(_without_unused_definitions(schema), _without_noise)
    if "draft-04" not in str(schema.get("$schema")):
        slimmed = _rewrite(slimmed, _without_openapi)
    return {"type": "object", "properties": {}} | slimmed


def _with_less_prose(schema: Json, limit: int) -> Any:
    def shorten(node: Json) -> Json:
        if isinstance(description := node.pop("description", None), str) and limit:
            node["description"] = one_line(description, limit)
        return node

    return _rewrite(schema, shorten)


def _outline(schema: Json) -> Json:
    """Every parameter, but nothing of what is inside one."""
    kept = "type", "enum", "required"
    fields = {name: field if isinstance(field, dict) else {} for name, field in schema["properties"].items()}
    outline = {name: {key: field[key] for key in kept if key in field} for name, field in fields.items()}
    return {key: schema[key] for key in kept if key in schema} | {"properties": outline}


def _ever_shorter(spec: ToolSpec) -> Iterator[str]:
    """Prose gives way first, and then the parameters' inner structure."""

    def shortened(about_chars: int, schema: Json) -> str:
        about = one_line(spec.description, about_chars)
        return f"{spec.name}: {about}\nSchema (shortened; tool_describe has all of it): {compact(schema)}"

    yield f"{spec.name}: {spec.description}\nSchema: {compact(spec.schema)}"
    for about_chars, parameter_chars in (1200, 400), (360, 120), (120, 40), (120, 0):
        yield shortened(about_chars, _with_less_prose(spec.schema, parameter_chars))
    yield shortened(120, _outline(spec.schema))


def describe(spec: ToolSpec, budget: int | None = None) -> str:
    """The tool with its schema, in the fullest form that fits `budget` bytes, or else the shortest."""
    for text in _ever_shorter(spec):
        if budget is None or len(text.encode()) <= budget:
            break
    return text


def first_sentence(text: str, chars: int) -> str:
    return one_line(_SENTENCE_END.split(text.strip(), maxsplit=1)[0], chars)


def parameters(schema: Json) -> dict[str, Json]:
    """An object's properties, the required ones first."""
    fields = schema.get("properties")
    names = sorted(fields, key=lambda name: name not in required(schema)) if isinstance(fields, dict) else []
    return {name: field if isinstance(field := schema["properties"][name], dict) else {} for name in names}


def required(schema: Json) -> list[str]:
    names = schema.get("required")
    return [name for name in names if isinstance(name, str)] if isinstance(names, list) else []


def _type(field: object, depth: int) -> str:
    if not isinstance(field, dict) or depth < 0:
        return "any"
    if isinstance(choices := field.get("enum"), list):
        return "|".join(map(compact, choices[:MAX_CHOICES])) + "|…" * (len(choices) > MAX_CHOICES)
    if isinstance(options := field.get("anyOf") or field.get("oneOf"), list):
        return "|".join(dict.fromkeys(kind for each in options if (kind := _type(each, depth - 1)) != "null"))
    if field.get("properties") and depth:
        return f"{{{', '.join(_typed_parameters(field, depth - 1))}}}"
    if "items" in field and depth:
        return f"[{_type(field['items'], depth - 1)}]"
    kind = field.get("type", "object" if "$ref" in field else "any")
    return "|".join(map(str, kind)) if isinstance(kind, list) else str(kind)


def _typed_parameters(schema: Json, depth: int) -> Iterator[str]:
    for name, field in parameters(schema).items():
        kind = _type(field, depth)
        yield name + "?" * (name not in required(schema)) + ("" if kind == "string" else f": {kind}")


def signature(spec: ToolSpec, chars: int) -> str:
    """One line, such as `find(query, limit?: integer): Finds notes.` A parameter without a type takes text.

    To come near `chars`, it gives up inner structure and then the last optional parameters.
    """
    about = first_sentence(spec.description, chars // 3)
    room = chars - len(f"{spec.name}(): {about}")
    shown = list(_typed_parameters(spec.schema, 2))
    if len(", ".join(shown)) > room:
        shown = list(_typed_parameters(spec.schema, 0))
    ends = itertools.accumulate(len(f"{each}, ") for each in shown)
    kept = max(sum(end <= room for end in ends), len(required(spec.schema)))
    listed = ", ".join(shown[:kept] + ["…"] * (kept < len(shown)))
    return " ".join(f"{spec.name}({listed}): {about}".removesuffix(": ").split())


def abridged(spec: ToolSpec, max_tokens: int) -> ToolSpec:
    """With a sentence for the tool and for each parameter, and as many of the optional parameters as fit."""

    def shorten(node: Json) -> Json:
        if isinstance(description := node.get("description"), str):
            node["description"] = first_sentence(description, 100)
        return node

    about, schema = first_sentence(spec.description, 200), _rewrite(spec.schema, shorten)
    kept: Json = {}

    def with_only(fields: Json) -> ToolSpec:
        return ToolSpec(spec.name, about, _without_unused_definitions(schema | {"properties": fields}))

    for name, field in parameters(schema).items():
        if name not in required(schema) and tokens(with_only(kept | {name: field})) > max_tokens:
            break
        kept[name] = field
    return with_only(kept)
