"""Tools for a model whose server or template has none: described in the prompt, and called in text.

A small model imitates earlier turns far more than it follows instructions, so the examples are turns. The plain
exchanges keep it from answering every question with a call. tests/benchmarks/small_models.py measures both.
"""

import json
from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import Any

from msgspec.structs import replace

from sluice.providers.messages import AssistantMessage, Json, Message, ToolCall, ToolMessage, ToolSpec, UserMessage

_INSTRUCTION = (
    "Answer questions from your own knowledge, in plain words. "
    "Only to use the user's files, commands or the web, call one of these tools:"
)
_CAVEAT = "The first {count} exchanges are made-up examples."
_PLAIN = (
    ("What is the capital of Japan?", "The capital of Japan is Tokyo."),
    ("What is 3 times 5?", "3 times 5 is 15."),
    ("How do you say 'cat' in French?", "Chat."),
    ("Write a line of Python that prints a number.", "```python\nprint(1)\n```"),
    ("Who painted the Mona Lisa?", "Leonardo da Vinci painted it."),
    ("Suggest a title for a story.", "The Last Lighthouse."),
    ("Give me a word that rhymes with day.", "Play."),
    ("List two colours.", "Red and blue."),
)
_EXAMPLE_CALLS = 2
# By tool: a request, the call's arguments, its result, and the answer.
_CALLS: dict[str, tuple[str, Json, str, str]] = {
    "list_dir": (
        "What is in the folder examples?",
        {"path": "examples"},
        "example.txt",
        "It has one file, example.txt.",
    ),
    "read_file": (
        "Show me the file docs/example.txt",
        {"path": "docs/example.txt"},
        "Back at noon.",
        "It says: Back at noon.",
    ),
    "shell": (
        "What is in the folder examples?",
        {"command": "ls examples"},
        "example.txt",
        "It has one file, example.txt.",
    ),
}
_SAMPLES: Json = {"integer": 1, "number": 1, "boolean": True, "array": [], "object": {}}


def _shape(schema: Json) -> str:
    if choices := schema.get("enum"):
        return "|".join(json.dumps(choice, ensure_ascii=False) for choice in choices)
    if "anyOf" in schema:
        return "|".join(map(_shape, schema["anyOf"]))
    if schema.get("properties"):
        return f"{{{_parameters(schema)}}}"
    return f"[{_shape(schema['items'])}]" if "items" in schema else str(schema.get("type"))


def _parameters(schema: Json) -> str:
    required = schema.get("required", ())
    return ", ".join(_parameter(name, value, name in required) for name, value in schema["properties"].items())


def _parameter(name: str, schema: Json, required: bool) -> str:
    text = name if required else f"{name}?"
    if (shape := _shape(schema)) != "string":
        text += f": {shape}"
    if description := schema.get("description"):
        text += f" /* {description} */"
    return text


def _sample(schema: Json) -> Any:
    return next(iter(schema.get("enum", ())), _SAMPLES.get(str(schema.get("type")), "example"))


def _example_call(tool: ToolSpec) -> list[Message]:
    required = {name: _sample(tool.schema["properties"][name]) for name in tool.schema.get("required", ())}
    asked, arguments, result, answer = _CALLS.get(
        tool.name, (f"Try {tool.name}.", required, "It worked.", "It worked.")
    )
    call = ToolCall("", tool.name, json.dumps(arguments))
    return [UserMessage(asked), AssistantMessage(calls=(call,)), ToolMessage("", result), AssistantMessage(answer)]


def in_text(message: Message) -> Message:
    """With its calls, or its result, written out as plain text."""
    if isinstance(message, ToolMessage):
        return UserMessage(f"<tool_response>\n{message.text}\n</tool_response>", message.images)
    if isinstance(message, AssistantMessage) and message.calls:
        calls = (
            f'<tool_call>\n{{"name": "{call.name}", "arguments": {call.arguments}}}\n</tool_call>'
            for call in message.calls
        )
        return replace(message, text="\n".join([message.text, *calls]).lstrip(), calls=())
    return message


def _opening_notes(messages: Sequence[Message]) -> list[str]:
    """Such as "[Note: Today is …]". Beside the first request, they make a small model call worse, or copy them."""
    opening = list(takewhile(lambda message: isinstance(message, UserMessage), messages))[:-1]
    return list(takewhile(lambda text: text.startswith("[Note: "), (message.text for message in opening)))


def without_tools(system: str, messages: Sequence[Message], tools: Sequence[ToolSpec]) -> tuple[str, Iterator[Message]]:
    """The system prompt and the history. The tools' schemas are in the "basic" style."""
    if not tools:
        return system, map(in_text, messages)
    by_name = {tool.name: tool for tool in tools}
    shown = [by_name[name] for name in dict.fromkeys([*_CALLS, *by_name]) if name in by_name][:_EXAMPLE_CALLS]
    examples: list[Message] = []
    for asked, answer in _PLAIN:
        examples += UserMessage(asked), AssistantMessage(answer)
    for tool in shown:
        examples += _example_call(tool)
    notes = _opening_notes(messages)
    listing = "\n".join(f"- {tool.name}({_parameters(tool.schema)}): {tool.description}" for tool in tools)
    caveat = _CAVEAT.format(count=len(_PLAIN) + len(shown))
    system = "\n".join([system, *notes, "", _INSTRUCTION, listing, "", caveat]).lstrip()
    return system, map(in_text, [*examples, *messages[len(notes) :]])
