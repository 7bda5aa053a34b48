"""`sluice run --final` and `--schema`."""

import json

import pytest

from sluice.core.errors import UsageError
from sluice.core.output_schema import as_output, mismatch, read_schema
from support.server import Fail, Say
from support.terminal import sluice

SCHEMA = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
LOOKING = Say("Let me look.", [("list_dir", {"path": "."})])


@pytest.fixture
def schema(workspace, configure):
    (workspace / "schema.json").write_text(json.dumps(SCHEMA, indent=1), "utf-8-sig", newline="\r\n")
    return workspace / "schema.json"


def test_final_prints_only_the_last_reply_of_a_finished_turn(configure, server):
    server.script(LOOKING, "It is empty.", LOOKING, Say("It is em", finish="length"))
    assert sluice("run", "--final", "--auto-accept", "Look").stdout == "It is empty.\n"
    done = sluice("run", "--final", "--auto-accept", "Look")
    assert (done.returncode, done.stdout) == (1, "")


def test_a_reply_that_fits_is_printed_as_json(schema, server):
    server.script(LOOKING, 'Here:\n```json\n{"n": 3,\n "s": "a\\u001bb"}\n```', "Plain again.")
    done = sluice("run", "--schema", schema, "--auto-accept", "Count")
    assert (done.returncode, json.loads(done.stdout)) == (0, {"n": 3, "s": "a\x1bb"})
    first = server.requests[0]
    assert first["response_format"]["json_schema"]["schema"] == SCHEMA and "integer" in first["messages"][-1]["content"]
    assert sluice("run", "-c", "And?").stdout == "Plain again.\n" and "response_format" not in server.requests[-1]


def test_one_retry_says_what_was_wrong(schema, server):
    server.script('{"n": "three"}', '{"n": 3}')
    assert sluice("run", "--schema", schema, "Count").stdout == '{"n": 3}\n'
    assert "$.n: 'three' is not of type 'integer'" in server.requests[1]["messages"][-1]["content"]
    assert "tools" not in server.requests[1]


@pytest.mark.parametrize("reply", ["Three.", '{"n": NaN}', "{}"])
def test_a_second_miss_is_a_failure(schema, server, reply):
    server.respond = lambda _: reply
    done = sluice("run", "--schema", schema, "Count")
    assert (done.returncode, done.stdout, len(server.requests)) == (1, "", 2) and "fit the schema" in done.stderr


def test_a_service_without_structured_output_is_still_checked(schema, server):
    server.script(Fail(400, "response_format is not supported"), "No.", '{"n": 1}')
    done = sluice("run", "--schema", schema, "--json", "Count")
    events = [json.loads(line) for line in done.stdout.splitlines()]
    assert events[-2:] == [{"type": "answer", "value": {"n": 1}}, events[-1] | {"stop_reason": "finished"}]
    assert "structured output" in done.stdout


@pytest.mark.parametrize(
    "text", ["{", "[]", '{"type": "integr"}', '{"$ref": "#"}', '{"properties": {"a": {"$ref": "other.json"}}}']
)
def test_a_bad_schema_costs_no_request(schema, server, text):
    schema.write_text(text)
    done = sluice("run", "--schema", schema, "Count")
    assert (done.returncode, server.requests) == (2, []) and "schema.json" in done.stderr


@pytest.mark.parametrize("reference", ["#/$defs/node", "#node"])
def test_a_schema_may_refer_to_its_own_parts(schema, server, reference):
    node = {"$anchor": "node", "type": "array", "items": {"anyOf": [{"type": "number"}, {"$ref": reference}]}}
    schema.write_text(json.dumps({"$id": "urn:tree", "$defs": {"node": node}, "$ref": reference}))
    server.script('[["a"]]', "[1.10, [123456789012345678901234567890]]")
    assert sluice("run", "--schema", schema, "Count").stdout == "[1.10, [123456789012345678901234567890]]\n"


def test_an_empty_schema_asks_for_any_json(schema, server):
    schema.write_text("{}")
    server.script("Three.", "null")
    assert sluice("run", "--schema", schema, "Count").stdout == "null\n"


def test_a_command_of_the_users_is_held_to_the_schema_too(schema, server, home):
    (home.config / "commands").mkdir()
    (home.config / "commands/count.md").write_text("Count the files.")
    server.script("Three.", '{"n": 3}')
    assert sluice("run", "--schema", schema, "/count").stdout == '{"n": 3}\n'


def test_a_commands_arguments_stay_as_the_shell_split_them(configure, server, home):
    (home.config / "commands").mkdir()
    (home.config / "commands/swap.md").write_text("Replace <$ARGUMENTS[0]> with <$ARGUMENTS[1]>.")
    server.script("Done.")
    sluice("run", "/swap", "old words", "new")
    assert "Replace <old words> with <new>." in str(server.requests[0])


def test_strings_come_whole_and_harmless_to_a_terminal(schema, server):
    server.script('{"n": 1, "s": "é\\ud83d\\ude00\u202e\u009b"}')
    done = sluice("run", "--schema", schema, "Count")
    assert done.stdout.isascii() and json.loads(done.stdout)["s"] == "é😀\u202e\u009b"


@pytest.mark.parametrize(
    "wrong",
    [
        {"$schema": 5},
        {"title": "a", "$ref": "#/title"},
        {"required": ["a"], "$ref": "#/required/x"},
        {"properties": {"default": {"$ref": "#/nothing"}}},
        {"items": {"$ref": "#/items"}},
        {"items": {"$dynamicRef": "#nothing"}},
        {"$ref": "#/components/a", "components": {"a": {"items": {"$ref": "#/components/b"}}}},
        {"name": "reply", "strict": True, "schema": SCHEMA},
    ],
)
def test_every_fault_of_a_schema_is_found_as_it_is_read(schema, wrong):
    schema.write_text(json.dumps(wrong))
    with pytest.raises(UsageError, match=r"schema\.json"):
        read_schema(schema)


@pytest.mark.parametrize(
    ("right", "fits", "misses"),
    [
        ({"enum": [{"$ref": "data"}]}, '{"$ref": "data"}', "1"),
        ({"items": {"$id": "urn:a", "$defs": {"b": {"type": "null"}}, "$ref": "#/$defs/b"}}, "[null]", "[1]"),
        ({"$schema": "http://json-schema.org/draft-07/schema#", "type": "array", "items": {"$ref": "#"}}, "[[]]", "1"),
        ({"multipleOf": 0.01}, "19.99", "19.991"),
    ],
)
def test_a_right_schema_is_taken_and_applied(schema, right, fits, misses):
    schema.write_text(json.dumps(right))
    assert not mismatch(fits, read_schema(schema)) and mismatch(misses, right)


@pytest.mark.parametrize(
    "form", ["%s", "```json\n%s```", "```json %s```", "So: ```\n  %s\n  ``` Bye.", "```JSON\r\n%s\r\n```"]
)
def test_a_code_block_is_read_however_it_is_laid_out(form):
    value = '{"n": 1, "s": "```a```"}'
    assert not mismatch(form % value, SCHEMA) and as_output(form % value) == value
    assert mismatch(f"{form % value}\n```json\n{value}\n```\n```\n1\n```", SCHEMA)
