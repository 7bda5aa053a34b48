import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sluice.core.commands.completion import Files, Word, _chunked, _fuzzy, suggest_commands, word_before
from sluice.core.commands.compose import compose


@pytest.mark.parametrize(
    ("text", "word"),
    [
        ("/mo", Word(0, "mo", True)),
        ("/model x", None),
        ("see /tmp", None),
        ("see @src/a", Word(4, "src/a", False)),
        ('see @"my d', Word(4, "my d", False)),
        ("me@example.org", None),
        ("@done ", None),
    ],
)
def test_the_word_under_the_cursor(text, word):
    assert word_before(text, len(text)) == word


async def test_commands_that_start_with_the_word_come_first(runtime):
    assert [each.text for each in suggest_commands(runtime, "COMPACT")] == ["/compact ", "/uncompact "]


@pytest.fixture
def suggest(runtime, workspace):
    names = "src/deep/parser.py src/sparse.py parse/notes.md p_a_r_s_e.txt build/out.bin .git/config .env.example"
    for name in (*names.split(), "my docs/Ünï.md"):
        (workspace / name).parent.mkdir(parents=True, exist_ok=True)
        (workspace / name).write_text("text")
    (workspace / ".gitignore").write_text("build/\n")
    return Files(runtime).suggest


@pytest.mark.parametrize(
    ("query", "paths"),
    [
        ("PARSE", ["parse/", "src/deep/parser.py", "src/sparse.py", "parse/notes.md", "p_a_r_s_e.txt"]),
        ("sdp", ["src/deep/", "src/deep/parser.py"]),
        ("src/deep/", ["src/deep/parser.py"]),
        ("out.bin", []),
        ("config", []),
        ("build/", ["build/out.bin"]),
        ("../project/src/sp", ["../project/src/sparse.py"]),
    ],
)
async def test_files(suggest, query, paths):
    assert [each.label for each in await suggest(query)] == paths


async def test_a_completed_name_attaches_its_file(suggest, runtime):
    [found] = await suggest("ünï")
    assert [attachment.name for attachment in (await compose(found.text, runtime)).attachments] == ["my docs/Ünï.md"]


@given(st.lists(st.text("ab[]^\\-./", min_size=1), max_size=5), st.text("ab[]^\\-./", max_size=3))
async def test_a_path_matches_if_it_has_the_characters_in_order(paths, query):
    found = await _fuzzy(_chunked([path.encode() for path in paths]), query)
    pattern = ".*".join(map(re.escape, query))
    assert all(re.search(pattern, path) for path in found)
    assert len(found) >= 50 or {path for path in paths if re.search(pattern, path)} <= set(found)
