import asyncio

import pytest

from sluice.core.connections.validation import validated
from sluice.core.errors import InvalidArguments

NAMED = {"patternProperties": {"^x-": {"type": "integer"}}, "additionalProperties": False}


@pytest.mark.parametrize(
    ("schema", "arguments", "problem"),
    [
        ({"required": ["a"]}, {}, "'a' is a required"),
        ({"properties": {"a": {"pattern": r"^\p{Lu}"}}}, {"a": "b"}, "a: 'b' does not match"),
        (NAMED, {"x-a": "b"}, "x-a: 'b' is not of type"),
        (NAMED, {"x-a": 1, "y": 1}, r"\('y' was unexpected"),
    ],
)
async def test_arguments_are_checked_off_the_main_thread(schema, arguments, problem):
    with pytest.raises(InvalidArguments, match=problem):
        await asyncio.to_thread(validated, schema, "", arguments)


async def test_references_that_branch_without_end_are_left_to_the_server():
    levels = {f"d{n}": {"anyOf": [{"$ref": f"#/$defs/d{n + 1}"}] * 2} for n in range(40)}
    schema = {"$ref": "#/$defs/d0", "$defs": levels | {"d40": {"type": "null"}}}
    assert await asyncio.to_thread(validated, schema, "", {"a": 1}) == {"a": 1}
