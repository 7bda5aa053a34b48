"""Tool schemas, cut to what a service takes. Arguments are still checked against the original."""

import json
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

from sluice.providers.messages import Json

MAX_DEPTH = 24
MAX_REFERENCES = 200  # References within references could otherwise multiply without end.

_UNIONS = ("anyOf", "oneOf", "allOf")
_BASIC = {"type", "description", "enum", "items", "properties", "required", "anyOf"}
_IN_WORDS = ("default", "format", "pattern", "minimum", "maximum")  # Lost in a basic schema, but worth knowing.
_ENFORCEABLE = _BASIC | {"$ref", "$defs", "definitions", "const", "allOf", "additionalProperties"}
_TYPES = {str: "string", bool: "boolean", int: "integer", float: "number", list: "array", dict: "object"}


def _branches(node: Json, keyword: str) -> list[Json]:
    listed = node.get(keyword)
    return [branch for branch in listed if isinstance(branch, dict)] if isinstance(listed, list) else []


def _properties(node: Json) -> Json:
    named = node.get("properties")
    return named if isinstance(named, dict) else {}


def _required(node: Json) -> list[str]:
    listed = node.get("required")
    return [name for name in listed if isinstance(name, str)] if isinstance(listed, list) else []


def _all_of(parts: list[Json]) -> Json:
    merged = {keyword: value for part in parts for keyword, value in part.items()}
    if "properties" in merged:
        merged["properties"] = {name: value for part in parts for name, value in _properties(part).items()}
    if "required" in merged:
        merged["required"] = list(dict.fromkeys(name for part in parts for name in _required(part)))
    return merged


def _one_object(branches: list[Json]) -> Json:
    """An object that each of the branches fits."""
    choices: dict[str, list[Any]] = {}
    for branch in branches:
        for name, value in _properties(branch).items():
            if value not in choices.setdefault(name, []):
                choices[name].append(value)
    return {
        "properties": {name: values[0] if len(values) == 1 else {"anyOf": values} for name, values in choices.items()},
        "required": [name for name in _required(branches[0]) if all(name in _required(each) for each in branches)],
    }


def _likely_type(node: Json) -> str:
    if "properties" in node or "additionalProperties" in node:
        return "object"
    if "items" in node or "prefixItems" in node:
        return "array"
    choices = node.get("enum")
    sample = next(iter(choices), None) if isinstance(choices, list) else node.get("const", node.get("default"))
    if type(sample) in _TYPES:
        return _TYPES[type(sample)]
    return "number" if "minimum" in node or "maximum" in node else "string"


def _basic(node: Json) -> Json:
    hints = [f"{keyword}: {json.dumps(node[keyword])}" for keyword in _IN_WORDS if node.get(keyword) is not None]
    if "const" in node:
        node["enum"] = [node["const"]]
    if "oneOf" in node:
        node["anyOf"] = node["oneOf"]
    if "enum" in node and not (isinstance(node["enum"], list) and all(type(value) is str for value in node["enum"])):
        hints.append(f"one of {json.dumps(node.pop('enum'))}")
    if "anyOf" in node:
        branches = [branch for branch in _branches(node, "anyOf") if branch.get("type") != "null"]
        node["anyOf"] = branches
        if len(branches) < 2:
            del node["anyOf"]
            node = next(iter(branches), {"type": "string"}) | node
    if isinstance(node.get("type"), list):
        node["type"] = next((name for name in node["type"] if name != "null"), "string")
    if hints:
        node["description"] = f"{node.get('description', '')} ({'; '.join(hints)})".lstrip()
    if "required" in node:
        node["required"] = [name for name in _required(node) if name in _properties(node)]
    return {keyword: value for keyword, value in node.items() if keyword in _BASIC}


class _Rewriter:
    def __init__(self, root: Json, style: str) -> None:
        self._root = root
        self._style = style
        self._references = MAX_REFERENCES

    def _target(self, reference: str) -> Json:
        node: Any = self._root if reference.startswith("#") else {}
        for step in reference.split("/")[1:]:
            step = unquote(step).replace("~1", "/").replace("~0", "~")
            places = {str(n): item for n, item in enumerate(node)} if isinstance(node, list) else node
            node = places.get(step) if isinstance(places, dict) else None
        return node if isinstance(node, dict) else {}

    def _parts(self, node: Json, within: list[str]) -> Iterator[Json]:
        """The node, and all that it takes in through `$ref` and `allOf`."""
        if isinstance(reference := node.get("$ref"), str):
            self._references -= 1
            target = self._target(reference)
            if reference in within or self._references < 0:
                yield {"type": target.get("type", "object")}
            else:
                within.append(reference)
                yield from self._parts(target, within)
        for branch in _branches(node, "allOf"):
            yield from self._parts(branch, within)
        yield {keyword: value for keyword, value in node.items() if keyword not in ("$ref", "allOf")}

    def _flat(self, node: Json, within: list[str], depth: int = 0) -> Json:
        node = _all_of(list(self._parts(node, within)))
        for keyword in "anyOf", "oneOf":
            if (branches := _branches(node, keyword)) and depth < MAX_DEPTH:
                node = _all_of([_one_object([self._flat(each, [*within], depth + 1) for each in branches]), node])
        return {keyword: value for keyword, value in node.items() if keyword not in (*_UNIONS, "enum", "const", "not")}

    def root(self) -> Json:
        """Every service wants a plain object at the root."""
        within = ["#"]
        root = self._flat(self._root, within)
        root.pop("$schema", None)
        return self._rewritten(root | {"type": "object", "properties": _properties(root)}, within, 0)

    def _rewritten(self, node: Any, within: list[str], depth: int) -> Json:
        node = dict(node) if isinstance(node, dict) and depth < MAX_DEPTH else {}
        if self._style != "any":
            within = [*within]
            node = _all_of(list(self._parts(node, within)))
            node = {keyword: value for keyword, value in node.items() if keyword not in ("$defs", "definitions")}
            if not any(keyword in node for keyword in ("type", *_UNIONS)):
                node["type"] = _likely_type(node)
        if "items" in node or node.get("type") == "array":  # An array must say what it holds.
            node["items"] = self._rewritten(node.get("items"), within, depth + 1)
        if isinstance(node.get("additionalProperties"), dict):
            node["additionalProperties"] = self._rewritten(node["additionalProperties"], within, depth + 1)
        for keyword in node.keys() & {"properties", "$defs"}:
            named = node[keyword] if isinstance(node[keyword], dict) else {}
            node[keyword] = {name: self._rewritten(value, within, depth + 1) for name, value in named.items()}
        for keyword in _UNIONS:
            if keyword in node:
                node[keyword] = [self._rewritten(branch, within, depth + 1) for branch in _branches(node, keyword)]
        return _basic(node) if self._style == "basic" else node


def _is_closed(node: object) -> bool:
    """Whether every object in it requires all its properties and allows no other."""
    if isinstance(node, list):
        return all(map(_is_closed, node))
    if not isinstance(node, dict):
        return True
    is_object = node.get("type") == "object" or "properties" in node
    if is_object and (node.get("additionalProperties") is not False or set(_required(node)) != set(_properties(node))):
        return False
    return all(_is_closed(list(value.values()) if value is _properties(node) else value) for value in node.values())


def enforceable(node: Any) -> Any:
    """An output schema as Anthropic takes it: with closed objects, and no bounds. The reply is checked against the
    whole. An object that needs other properties than its own stays open, so that no answer is made impossible."""
    if not isinstance(node, dict):
        return node
    kept = {keyword: value for keyword, value in node.items() if keyword in _ENFORCEABLE}
    if branches := _branches(node, "anyOf") or _branches(node, "oneOf"):
        kept["anyOf"] = list(map(enforceable, branches))
    if "items" in kept:
        kept["items"] = enforceable(kept["items"])
    for keyword in "properties", "$defs", "definitions":
        if isinstance(kept.get(keyword), dict):
            kept[keyword] = {name: enforceable(value) for name, value in kept[keyword].items()}
    is_whole = node.keys().isdisjoint((*_UNIONS, "$ref", "patternProperties"))
    if is_whole and _properties(node) and _properties(node).keys() >= set(_required(node)):
        kept.setdefault("additionalProperties", False)
    return kept


def output_format(schema: Json) -> Json:
    """An output schema as OpenAI's formats take it. It can be `strict`, and so enforced, only if it is closed."""
    return {"name": "reply", "schema": schema, "strict": schema.get("type") == "object" and _is_closed(schema)}


def adapted(schema: Json, style: str) -> Json:
    """A tool's schema in a style that the service takes.

    Style "any" mends the root. "typed" also inlines references and gives everything a type. "basic" also keeps to
    the few keywords that Ollama and Gemini know."""
    try:
        return _Rewriter(schema, style).root()
    except RecursionError:
        return {"type": "object", "properties": {}}
