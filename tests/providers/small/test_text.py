"""Calls and thoughts in a reply's text, however it is cut into pieces."""

import itertools
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sluice.providers.dialect import PLAIN
from sluice.providers.messages import ModelInfo, Request, Text, ToolSpec
from sluice.providers.reply import Reply
from sluice.providers.small.literals import read_json
from sluice.providers.wire.chat import Chat

SCHEMA = {"properties": {"path": {"type": "string"}, "limit": {"type": "integer"}}}
REQUEST = Request("", (), (ToolSpec("read_file", "", SCHEMA),), other_tools=("mail.send", "clock__get_time"))
JSON = '{"name": "read_file", "arguments": {"path": "12"}}'
TAGGED = f"<tool_call>\n{JSON}\n</tool_call>"
XML = "<function=read_file>\n<parameter=path>\n12\n</parameter>\n</function>"
CALL = ("read_file", {"path": "12"})


def read(parts, *, last=True):
    wire = Chat(ModelInfo("m"), PLAIN)
    reply, deltas = Reply(wire, REQUEST), []
    for part in parts:
        wire.text.append(part)
        deltas += reply.take()
    deltas += reply.take(last=last)
    return reply.message("m", set()), "".join(delta.text for delta in deltas if isinstance(delta, Text))


def outcome(parts):
    message, _ = read(parts)
    return message.reasoning, message.text, [(call.name, call.arguments) for call in message.calls]


def cuttings(text):
    return [[text], list(text), *([text[:cut], text[cut:]] for cut in range(1, len(text)))]


@pytest.mark.parametrize(
    ("written", "text", "calls"),
    [
        (TAGGED, "", [CALL]),
        (f"Let me look.\n\n{TAGGED}\n{TAGGED}\n", "Let me look.", [CALL, CALL]),
        (f"I will read example.txt. {TAGGED}", "I will read example.txt.", [CALL]),
        (f"Let me see what the file says:\n{TAGGED}", "Let me see what the file says:", [CALL]),
        (f"It could be there, so I'll look:\n{TAGGED}", "It could be there, so I'll look:", [CALL]),
        (f"<think>I must read it.\n{TAGGED}\n</think>", "", [CALL]),
        (f"<think>Perhaps\n{TAGGED}\n</think>No need.", "No need.", []),
        (f"<think>Not\n{TAGGED}\nAfter all.</think>", "", []),
        (f"{TAGGED}\nOne moment.", "\nOne moment.", [CALL]),
        (f"<tool_call>{JSON}", "", [CALL]),
        (f"<tool_call>\n```json\n{JSON}\n```\n</tool_call>", "", [CALL]),
        (f"{TAGGED}\n<tool_response>made up</tool_response>\nIt says so.", "", [CALL]),
        (f"```\ncode\n```\nNow:\n{TAGGED}", "```\ncode\n```\nNow:", [CALL]),
        (f"Reading.\n{XML}\n</tool_call>", "Reading.", [CALL]),
        (f"<tool_call>\n{XML}\n</tool_call>", "", [CALL]),
        ("<function=read_file><parameter=limit>5</parameter></function>", "", [("read_file", {"limit": "5"})]),
        (
            "<function=mail.send><parameter=body>\n a\n<b>\n\n</parameter></function>",
            "",
            [("mail.send", {"body": " a\n<b>\n"})],
        ),
        ('<function=read_file>{"path": "12"}</function>', "", [CALL]),
        ("<tool_call>read_file\n<arg_key>path</arg_key>\n<arg_value>12</arg_value>\n</tool_call>", "", [CALL]),
        (f"[TOOL_REQUEST]{JSON}[END_TOOL_REQUEST]", "", [CALL]),
        (f"[TOOL_CALLS][{JSON}, {JSON}]", "", [CALL, CALL]),
        ('[TOOL_CALLS]read_file[ARGS]{"path": "12"}', "", [CALL]),
        (f"<|python_tag|>{JSON}", "", [CALL]),
        (JSON, "", [CALL]),
        (TAGGED.replace("read_file", "unknown"), "", [("unknown", CALL[1])]),
        (XML.replace("read_file", "unknown"), "", [("unknown", CALL[1])]),
        (JSON.replace("read_file", "get_time"), "", [("get_time", CALL[1])]),
        (JSON.replace("read_file", "functions.ReadFile:0"), "", [("functions.ReadFile:0", CALL[1])]),
        (TAGGED.replace('"', "'"), "", [CALL]),
        (JSON.replace('"', "'"), "", [CALL]),
        (TAGGED.replace("}}", "}"), "", [CALL]),
        (TAGGED.replace("}}", "}}}"), "", [CALL]),
        (TAGGED.replace("}}", ",},}"), "", [CALL]),
        (TAGGED.replace("12", r"\d\'\n"), "", [("read_file", {"path": "\\d'\n"})]),
        ("<tool_call>read_file(path='12', all=True)</tool_call>", "", [("read_file", {"path": "12", "all": True})]),
        ('<|tool_call_start|>[read_file(path="12")]<|tool_call_end|>', "", [CALL]),
        (f"<|tool_call|>[{JSON}]", "", [CALL]),
        (f"I'll read it:\n{JSON}\n", "I'll read it:", [CALL]),
        (f"[{JSON}]", "", [CALL]),
        (f"{JSON}; {JSON}", "", [CALL, CALL]),
        (f"```json\n{JSON}\n```", "", [CALL]),
        ('{\n  "name": "read_file",\n  "parameters": {"path": "12"}\n}', "", [CALL]),
        ('{"arguments": {"path": "12"}, "name": "read_file"}', "", [CALL]),
        (json.dumps({"type": "function", "function": {"name": CALL[0], "arguments": json.dumps(CALL[1])}}), "", [CALL]),
        (TAGGED.replace("12", "a\n</tool_call>"), "", [("read_file", {"path": "a\n</tool_call>"})]),
    ],
)
def test_calls_are_recovered_and_never_shown(written, text, calls):
    for parts in cuttings(written):
        message, shown = read(parts)
        assert [(call.name, json.loads(call.arguments)) for call in message.calls] == calls
        assert message.text == shown.rstrip() == text


def test_a_number_keeps_its_digits():
    assert outcome([TAGGED.replace('"12"', "3.10")]) == ("", "", [("read_file", '{"path": 3.10}')])


@given(st.recursive(st.none() | st.booleans() | st.integers() | st.text(), st.lists, max_leaves=5), st.booleans())
def test_proper_json_means_the_same(value, ensure_ascii):
    text = json.dumps({"key": value}, ensure_ascii=ensure_ascii, indent=1)
    strict, end = read_json(f"{text} and more")
    assert (json.loads(strict), end) == ({"key": value}, len(text))


def test_a_call_with_broken_arguments_is_passed_on_to_be_refused():
    broken = '<tool_call>{"name": "read_file", "arguments": {"path": a.txt}}</tool_call>'
    assert outcome([broken]) == ("", "", [("read_file", '{"path": a.txt}')])


@pytest.mark.parametrize(
    "text",
    [
        JSON.replace("read_file", "unknown"),
        f"Calls are written so:\n```xml\n{TAGGED}\n```\n",
        f"```\n{TAGGED}\n```",
        f"````md\n```\n{TAGGED}\n```\n````",
        f"~~~\n{XML}\n~~~",
        f"The JSON:\n```json\n{JSON}\n```",
        f"```json\n{JSON}\n```\nThat is the shape.",
        f"Write `<tool_call>{JSON}</tool_call>`",
        f'It printed "<tool_call>{JSON}</tool_call>".',
        f"> <tool_call>{JSON}</tool_call>",
        f"Models write <tool_call>{JSON}</tool_call> to read a file.",
        f"For example:\n\n{TAGGED}",
        f"The file says:\n{TAGGED}",
        f"Let me show you what the page says:\n{TAGGED}",
        f"I will give an example:\n{TAGGED}",
        f"To call a tool, write:\n{TAGGED}\nand the result comes back.",
        f"A call looks like this: {JSON}",
        f"{JSON}\nis how a call is made.",
        f"Indented:\n\n    {JSON}",
        '{"name": "read_file", "description": "Reads", "parameters": {"type": "object"}}',
        '{"name": "read_file"}',
        '{"name": "Alice", "arguments": {}}',
        TAGGED[:40],
        "<function=read_file>\n<parameter=path>\n12",
        "a < b, [1] {x} <",
        "Reasoning goes between <think> and </think> tags.",
        "Like `<think>x</think>`, or:\n```\n<think>\nx\n</think>\n```",
        "It ends with </think>.",
    ],
)
def test_what_is_only_quoted_stays_text(text):
    for parts in cuttings(text):
        message, shown = read(parts)
        assert (message.text, shown, message.calls, message.reasoning) == (text, text, (), "")


@pytest.mark.parametrize("text", ['{"name": "Alice", "age"', "```python\nx = {", f"```\n{TAGGED}\n``` so", "a <b> c"])
def test_ordinary_text_is_not_held_back(text):
    assert read(list(text + " and on"), last=False)[1] == text + " and on"


@pytest.mark.parametrize(
    ("written", "reasoning", "text"),
    [
        ("<think>\nHm <b>.</think>\n\nYes.", "Hm <b>.", "Yes."),
        ("\n<thinking>Hm.</thinking>Yes.", "Hm.", "Yes."),
        ("[THINK]Hm.[/THINK]Yes.", "Hm.", "Yes."),
        ("<think>\n\n</think>\n\nYes.", "", "Yes."),
        ("<think>Never closed <", "Never closed <", ""),
        ("Hm.\n</think>\n\nYes.", "Hm.\n", "Yes."),
        ("So <think>Hm.</think>yes.", "Hm.", "So yes."),
        (f"<think>{TAGGED}</think>No.", TAGGED, "No."),
        (f"Maybe.\n{TAGGED}</think>No.", f"Maybe.\n{TAGGED}", "No."),
    ],
)
def test_thoughts(written, reasoning, text):
    for parts in cuttings(written):
        thought, said, calls = outcome(parts)
        assert (thought, said.strip(), calls) == (reasoning, text, [])


fragments = [TAGGED, XML, JSON, "<tool_call>", "<think>", "</think>", "```", "`", "\n", " ", "word", "{", "[", '"', ">"]


@given(st.lists(st.sampled_from(fragments), max_size=10).map("".join), st.sets(st.integers(0, 200)))
def test_the_outcome_does_not_depend_on_the_cuts(text, cuts):
    parts = [text[start:end] for start, end in itertools.pairwise([0, *sorted(cuts), None])]
    assert outcome(parts) == outcome([text])


@pytest.mark.parametrize("value", ["a <think>b</think> c", 'split("x")[0]</think>'])
def test_think_tags_in_a_call_s_value_are_text(value):
    for text in TAGGED.replace('"12"', json.dumps(value)), XML.replace("12", value):
        for parts in cuttings(text):
            assert [json.loads(arguments) for _, arguments in outcome(parts)[2]] == [{"path": value}]
