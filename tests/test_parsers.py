"""Whatever is in a file that people write, it loads or gives an error that names the file."""

import asyncio
import contextlib
import json

import msgspec
import pytest
import tomlkit
from hypothesis import example, given, settings
from hypothesis import strategies as st

from sluice.core.entries import Attachment, Compaction, Decision, Reply, Result, Rewind, State, TurnEnd, User
from sluice.core.errors import UsageError
from sluice.core.gate.rules import check_rules
from sluice.core.instructions.definition import Definition, read_definition
from sluice.core.settings import PolicySettings, ServerSettings, Settings, load_settings
from sluice.core.store.exchange import from_json, to_json, to_markdown
from sluice.core.store.store import Store
from sluice.core.text import one_line, printable, revealed
from sluice.core.tools.builtin.pages import markdown
from sluice.providers.messages import AssistantMessage, ToolCall
from sluice.providers.services import ServiceSettings
from sluice.tui.theme import Theme, read_theme

WORDS = st.text(max_size=12) | st.sampled_from(
    ["", "a/b", " Auto ", "read", "#ffffff", "http://[", "http://h/v1", "a(b"]
)
SCALARS = WORDS | st.booleans() | st.integers() | st.floats()
VALUES = SCALARS | st.lists(WORDS, max_size=2) | st.dictionaries(st.just("file") | WORDS, SCALARS, max_size=2)


def tables(shape, values=VALUES):
    return st.dictionaries(st.sampled_from(shape.__struct_fields__), values, max_size=3)


def named(shape):
    return st.dictionaries(st.just("ollama") | WORDS, tables(shape) | SCALARS, max_size=2)


CONFIGS = tables(Settings) | st.fixed_dictionaries(
    {}, optional={"providers": named(ServiceSettings), "mcp": named(ServerSettings), "policy": tables(PolicySettings)}
)


@contextlib.contextmanager
def loaded_or_named(path):
    try:
        yield
    except UsageError as error:
        assert str(path) in str(error)


@pytest.mark.parametrize(
    ("contents", "load"),
    [
        (CONFIGS, lambda path: check_rules(load_settings(path).policy, (), path)),
        (tables(Definition), lambda path: read_definition(path, {}, lambda file: file == path)),
        (tables(Theme), read_theme),
    ],
    ids=["settings", "agent", "theme"],
)
@settings(max_examples=150)
@given(st.data())
def test_any_toml_file(tmp_path, contents, load, data):
    (path := tmp_path / "file.toml").write_bytes(data.draw(contents.map(tomlkit.dumps).map(str.encode) | st.binary()))
    with loaded_or_named(path):
        load(path)


def places(node):
    for key, child in node.items() if isinstance(node, dict) else enumerate(node):
        yield node, key
        if isinstance(child, dict | list):
            yield from places(child)


@pytest.fixture
def store(home):
    with contextlib.closing(Store(home.data)) as store:
        yield store


@pytest.fixture
def export(store):
    log = store.create("/project", State(title="title"))
    child = store.create("/project", State(), parent=log.id)
    log.append(User("question", (Attachment("a.txt", "text"),)))
    child.append(User("task"))
    log.append(Reply(AssistantMessage("answer", calls=(ToolCall("1", "shell", "{}"),))))
    log.append(Decision("1", "shell", "ls", "run", "user", ""))
    log.append(Result("1", "shell", "cut", whole=log.put_text("whole"), child=child.id))
    for entry in Compaction("summary", 9, 1, 2, "summary", (1,)), Rewind(5), TurnEnd("finished"):
        log.append(entry)
    return to_json(store, log)


@settings(max_examples=300)
@given(st.data())
def test_any_change_to_an_export_imports_whole_or_not_at_all(store, export, tmp_path, data):
    file = json.loads(export)
    node, key = data.draw(st.sampled_from(list(places(file))))
    node[key] = data.draw(VALUES | st.none() | st.sampled_from([2**70, -(2**70)]))
    (path := tmp_path / "export.json").write_bytes(msgspec.json.encode(file))
    before = len(store.headers())
    with loaded_or_named(path):
        log = store.resume(from_json(store, path))
        assert to_markdown(store, log) and to_json(store, log)
        asyncio.run(store.delete(log.id))
    assert len(store.headers()) == before


@given(st.text(st.characters() | st.sampled_from("\x1b[]\x07\\m0\r\n\u202e")))
def test_any_text_becomes_fit_for_a_terminal(text):
    for shown in printable(text), revealed(text), one_line(text, 10):
        assert printable(shown) == shown and not {"\x1b", "\r", "\u202e"} & set(shown)
    assert len(one_line(text, 10)) <= 10


TAGS = [
    "p",
    "li",
    "ol",
    "ul",
    "table",
    "tr",
    "td",
    "th",
    "dd",
    "a",
    "img",
    "base",
    "pre",
    "h1",
    "title",
    "script",
    "br",
]
ATTRIBUTES = st.sampled_from(
    ["", " href='http://['", " start=²", " colspan=²", " colspan=99999999999", " src", " href"]
)
HTML = st.builds("<{}{}{}>".format, st.sampled_from(["", "/"]), st.sampled_from(TAGS), ATTRIBUTES) | st.text(
    "<![]>&#x;-a ", max_size=6
)


@settings(max_examples=200)
@example(["<![ x]><![foo]>"])
@given(st.lists(HTML, max_size=30))
def test_any_page_keeps_its_first_words(parts):
    assert "first words" in markdown(f"<p>first words</p>{''.join(parts)}", "http://host/")
