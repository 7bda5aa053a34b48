"""Arguments are read as they were meant."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sluice.core.errors import InvalidArguments
from sluice.core.tools.repair import repaired

TEXT, NUMBER, FLAG = {"type": "string"}, {"type": "integer"}, {"type": "boolean"}
ROW = {"type": "object", "properties": {"rowId": NUMBER}}


def schema(required=(), **properties):
    return {"type": "object", "properties": properties, "required": list(required), "$defs": {"Row": ROW}}


@pytest.mark.parametrize(
    ("kind", "written", "meant"),
    [
        (TEXT, "42", "42"),
        (TEXT, "3.10", "3.10"),
        (TEXT, "1712345678.123450", "1712345678.123450"),
        (TEXT, "1e-5", "1e-5"),
        (TEXT, '{"a": 1.10}', '{\n  "a": 1.10\n}'),
        (TEXT, "true", "true"),
        (TEXT, '{"a": 1.5}', '{\n  "a": 1.5\n}'),
        (TEXT, '["a"]', "a"),
        (TEXT, '{"type": "string", "value": "a"}', "a"),
        (TEXT, '"null"', "null"),
        (NUMBER, '"42"', 42),
        (NUMBER, '"05"', 5),
        (TEXT, '"05"', "05"),
        (FLAG, '"Yes"', True),
        (NUMBER, "42.0", 42),
        (NUMBER, '"4.5"', "4.5"),
        (NUMBER, "true", True),
        ({"type": "number"}, '"4.5"', 4.5),
        (FLAG, '"False"', False),
        (FLAG, '"no way"', "no way"),
        ({"type": "array", "items": TEXT}, '"bug"', ["bug"]),
        ({"type": "array", "items": TEXT}, "\"['a', 2]\"", ["a", "2"]),
        ({"type": "array", "items": {"$ref": "#/$defs/Row"}}, '{"row_id": "7"}', [{"rowId": 7}]),
        ({"anyOf": [{"$ref": "#/$defs/Row"}, {"type": "null"}]}, '"{\\"row_id\\": 7}"', {"rowId": 7}),
        ({"type": "string", "enum": ["open", "in_review"]}, '"In Review"', "in_review"),
        ({"type": "string", "enum": ["date"]}, '"-date"', "-date"),
        ({"type": "string", "enum": ["C"]}, '"C++"', "C++"),
        ({"type": ["string", "integer"]}, '"7"', "7"),
        ({"type": ["string", "null"]}, "null", None),
        ({}, '{"a": [1.50, "2", null]}', {"a": [1.5, "2", None]}),
        ({"$ref": "#/properties/x"}, "1", 1),
        ({"type": "array", "items": {"$ref": "#/properties/x"}}, "1", [1]),
    ],
)
def test_values(kind, written, meant):
    assert json.dumps(repaired(f'{{"x": {written}}}', schema(x=kind))) == json.dumps({"x": meant})


EDIT = schema(["path", "old", "new"], path=TEXT, old=TEXT, new=TEXT, all=FLAG)


@pytest.mark.parametrize(
    ("shape", "written", "meant"),
    [
        (
            EDIT,
            {"file_path": "a", "old_string": "b", "newText": "c", "replace_all": True},
            {"path": "a", "old": "b", "new": "c", "all": True},
        ),
        (EDIT, {"arguments": {"filename": "a"}}, {"path": "a"}),
        (EDIT, {"path": "a", "all": None, "new": ""}, {"path": "a", "new": ""}),
        (EDIT, {"path": "a", "file_path": "b"}, None),
        (EDIT, {"file": "a", "file_path": "b"}, None),
        (EDIT, {"exclude_path": "a"}, None),
        (EDIT, {"path": ["a", "b"]}, None),
        (schema(allNamespaces=FLAG), {"all_namespaces": "true"}, {"allNamespaces": True}),
        (schema(channel_id=TEXT, text=TEXT), {"channel": "C1", "message": "a"}, {"channel_id": "C1", "text": "a"}),
        (schema(user_id=TEXT, user_name=TEXT), {"user": "a"}, None),
        (schema(command=TEXT), {"cmd": ["bash", "-c", "ls a"]}, {"command": "bash -c 'ls a'"}),
        (schema(path=TEXT) | {"additionalProperties": True}, {"file": "a"}, None),
        (EDIT, "{'path': 'a', all: True,}", {"path": "a", "all": True}),
    ],
)
def test_names(shape, written, meant):
    assert repaired(written, shape) == (meant or written)


@pytest.mark.parametrize("written", ['{"path": "cut of', '{"path": "a"', '{"a": NaN}', "[1]", "{} {}", "[" * 100_000])
def test_what_is_no_whole_object_is_refused(written):
    with pytest.raises(InvalidArguments):
        repaired(written, EDIT)


KEYS = st.sampled_from(["type", "properties", "items", "anyOf", "$ref", "enum", "required", "x", "value"])
ANY = st.recursive(
    st.sampled_from([None, True, 1, 1.5, "", "#", "1", "array", "object", "string"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=8,
)


@given(ANY, ANY)
def test_any_schema_gives_plain_json(kind, value):
    result = repaired(json.dumps({"x": value}), schema(x=kind))
    assert json.loads(json.dumps(result)) == result


def test_a_files_content_is_not_unwrapped():
    file = schema(["content"], content=TEXT)
    assert json.loads(repaired({"content": {"value": 3}}, file)["content"]) == {"value": 3}
    assert repaired({"content": ["a"]}, file) == {"content": ["a"]}
