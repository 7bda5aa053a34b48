"""The ways in which models write a tool call as text."""

import json
import re
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from sluice.providers import lazy
from sluice.providers.small.literals import read_json

TAGS = {
    "<tool_call>": "</tool_call>",
    "<|tool_call|>": "",
    "<|tool_call_start|>": "<|tool_call_end|>",
    "[TOOL_REQUEST]": "[END_TOOL_REQUEST]",
    "[TOOL_CALLS]": "",
    "<|python_tag|>": "",
}
FUNCTION = "<function="
_VALUE_TAGS = (FUNCTION, "<parameter=", "</parameter>"), ("<tool_call>", "<arg_value>", "</arg_value>")
NAME_KEYS = ("name", "tool", "tool_name", "function")
ARGUMENT_KEYS = ("arguments", "parameters", "args", "input")

_SPACE = lazy.regex(r"\s*")
_FENCE = lazy.regex(r"```(?:json|tool_call)?\s*")
_FUNCTION = lazy.regex(r"<function=[\"']?([^<>\s\"']+)[\"']?>\s*")
_PARAMETER = lazy.regex(
    r"<parameter=([^<>\s]+)>\n?(.*?)\n?(?:</parameter>\s*|(?=<parameter=|</function>))"
    r"|<arg_key>([^<>]+)</arg_key>\s*<arg_value>(.*?)</arg_value>\s*",
    re.DOTALL,
)
_FUNCTION_END = lazy.regex(r"\s*</function>(?:\s*</tool_call>)?")
_NAME_FIRST = lazy.regex(r"(\[(?=[\w.-]+\())?([\w.-]+)\s*(?:\[ARGS\]\s*)?")
_BROKEN = lazy.regex(r"\{\s*[\"']name[\"']\s*:\s*[\"']([^\"']+)[\"']\s*,\s*[\"']\w+[\"']\s*:\s*(.*)", re.DOTALL)
_ARGUMENTS = lazy.regex(
    rf'(?<!\\)"(?:{"|".join(ARGUMENT_KEYS)})"\s*:|\[ARGS\]|<function=[^<>]+>(?=\s*\{{)|\[[\w.-]+(?=\()'
)
_STRING_OR_END = lazy.regex(r'"(?:[^"\\]++|\\.)*+("?)|[{}()]')


def ends_in_argument(text: str) -> bool:
    """Whether the text breaks off inside a value of a call."""
    if any(text.rfind(start) > text.rfind(end) and call in text for call, start, end in _VALUE_TAGS):
        return True
    starts = [found.end() for found in _ARGUMENTS.finditer(text)]
    depth = 0
    for token in _STRING_OR_END.finditer(text, starts[-1]) if starts else ():
        depth += {"{": 1, "(": 1, "}": -1, ")": -1}.get(token[0], 0)
        if token[1] == "" or depth <= 0:
            return token[1] == ""
    return False


class Written(Struct, frozen=True):
    calls: list[tuple[str, str]]  # Names, each with its arguments.
    end: int
    tagged: bool = True


class _Number(str):
    """A number with its digits as written: 3.10 may be meant as text."""


def _skip(text: str, at: int) -> int:
    space = _SPACE.match(text, at)
    assert space
    return space.end()


def _dumps(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_dumps(key)}: {_dumps(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_dumps, value)) + "]"
    return str(value) if isinstance(value, _Number) else json.dumps(value, ensure_ascii=False)


def _json_calls(text: str, at: int, *, tagged: bool) -> Written | None:
    if not (found := read_json(text, at)):
        return None
    value, calls = json.loads(found[0], parse_float=_Number), []
    for item in value if isinstance(value, list) else [value]:
        if isinstance(item, dict) and isinstance(item.get("function"), dict):
            item = item["function"]
        if not isinstance(item, dict) or "description" in item:  # That would be a tool's definition.
            return None
        name = next((item[key] for key in NAME_KEYS if key in item), None)
        given = [item[key] for key in ARGUMENT_KEYS if key in item]
        if not isinstance(name, str) or not (given or tagged):
            return None
        loose = {key: value for key, value in item.items() if key not in NAME_KEYS}
        arguments = (given[0] if given else loose) or {}
        try:
            calls.append((name, arguments if isinstance(arguments, str) else _dumps(arguments)))
        except RecursionError:
            return None
    return Written(calls, found[1], tagged) if calls else None


def _arguments(text: str, at: int, name: str) -> Written:
    """As an object, or else as a run of tags. A tag's value stays text: only the tool's schema can tell its type."""
    if text.startswith(("{", "("), at) and (found := read_json(text, at)):
        return Written([(name, found[0])], found[1])
    arguments = {}
    while parameter := _PARAMETER.match(text, at):
        key, value = parameter.group(1, 2) if parameter[1] else parameter.group(3, 4)
        arguments[key] = value
        at = parameter.end()
    return Written([(name, _dumps(arguments))], at)


def _function(text: str, at: int) -> Written | None:
    if not (head := _FUNCTION.match(text, at)):
        return None
    written = _arguments(text, head.end(), head[1])
    if close := _FUNCTION_END.match(text, written.end):
        return replace(written, end=close.end())
    return written if written.end > head.end() and _skip(text, written.end) == len(text) else None


def _name_first(text: str, at: int) -> Written | None:
    """`name{…}`, `name(key=value)` or `[name(key=value)]`, or the name and then tags."""
    if not (head := _NAME_FIRST.match(text, at)):
        return None
    written = _arguments(text, head.end(), head[2])
    if head[1]:
        return replace(written, end=written.end + 1) if text.startswith("]", written.end) else None
    return written


def _tagged(text: str, at: int, closer: str) -> Written | None:
    if text.startswith(FUNCTION, at):
        return _function(text, at)
    written = _fenced(text, at) or _json_calls(text, at, tagged=True) or _name_first(text, at)
    if written:
        end = _skip(text, written.end)
        if closer and text.startswith(closer, end):
            return Written(written.calls, end + len(closer))
        if not closer or end == len(text) or text.startswith(tuple(TAGS), end):
            return Written(written.calls, written.end)
    # Plainly meant as a call. If more than a brace is wrong, the error about its arguments lets the model mend them.
    if closer and (end := text.find(closer, at)) > 0 and (broken := _BROKEN.fullmatch(text[at:end].rstrip())):
        arguments = found[0] if (found := read_json(broken[2])) else broken[2].removesuffix("}")
        return Written(written.calls if written else [(broken[1], arguments)], end + len(closer))
    return None


def _fenced(text: str, at: int) -> Written | None:
    if not (fence := _FENCE.match(text, at)):
        return None
    written = _json_calls(text, fence.end(), tagged=False)
    if written and text.startswith("```", end := _skip(text, written.end)):
        return replace(written, end=end + len("```"))
    return None


def parse(text: str, at: int) -> Written | None:
    """The call or calls written from `at`, whatever tools they name."""
    for opener, closer in TAGS.items():
        if text.startswith(opener, at):
            return _tagged(text, _skip(text, at + len(opener)), closer)
    return _function(text, at) or _fenced(text, at) or _json_calls(text, at, tagged=False)
