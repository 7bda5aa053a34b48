"""A key that comes by any route reaches no file, in whole or in part."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sluice.core.entries import State, User
from sluice.core.store.log import TEXT
from sluice.core.store.store import Store
from sluice.providers.secrets import guard
from support.server import Fail, Say
from support.terminal import sluice

KEY = "sk-Zq81mXv3Lp0aT7cY5uRw9Kd2Hn6Bs4Ge"
KEYRING = """
from keyring.backend import KeyringBackend

class Keyring(KeyringBackend):
    priority = 1

    def get_password(self, service, name):
        return {key!r}

    def set_password(self, service, name, value):
        pass
"""


def has_part_of_key(text):
    return any(KEY[start : start + 10] in text for start in range(len(KEY) - 9))


def everything_in(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and path.name != "config.toml")
    return "".join(path.read_text("latin-1") for path in files)


@pytest.mark.parametrize("source", ["environment", "keyring", "header"])
def test_a_key_reaches_no_file_export_or_model(source, server, configure, home, workspace, dead_url, monkeypatch):
    if source == "environment":
        monkeypatch.setenv("OPENAI_API_KEY", KEY)
    elif source == "header":
        configure(f'[mcp.web]\nurl = "{dead_url}"\nheaders = {{ Authorization = "Bearer {KEY}" }}')
    else:
        (workspace / "ring.py").write_text(KEYRING.format(key=KEY))
        monkeypatch.setenv("PYTHONPATH", str(workspace))
        monkeypatch.setenv("PYTHON_KEYRING_BACKEND", "ring.Keyring")
        assert sluice("auth", "set", "anthropic", stdin=KEY).returncode == 0
    (workspace / "cut.txt").write_text(f"{'x' * 480}{KEY}\n")
    (workspace / "line.txt").write_text(KEY * 20_000)
    reads = [("read_file", {"path": "line.txt", "column": 1 + len(KEY) * n}) for n in range(2)]
    calls = [*reads, ("grep", {"pattern": "xxx"}), ("shell", {"command": "cat cut.txt"})]
    server.script(Say(KEY, calls, piece=3), Fail(400, f"{KEY} is wrong"))
    run = sluice("run", "--auto-accept", "--allow", "shell", f"The title is cut at sixty characters: {KEY}")
    assert "[redacted key] is wrong" in run.stderr
    exported = sluice("export", sluice("list").stdout[:12], "--format", "json").stdout
    for text in everything_in(home.config), exported, json.dumps(server.requests), run.stderr:
        assert not has_part_of_key(text)


def test_a_connections_key_in_the_very_first_message_is_not_stored(configure, home, dead_url):
    configure(f'[mcp.web]\nurl = "{dead_url}"\nheaders = {{ Authorization = "Bearer {KEY}" }}')
    assert "Done." in sluice("--plain", stdin=f"Is it {KEY}?\n").stdout
    assert not has_part_of_key(everything_in(home.config))


@given(st.lists(st.integers(1, len(KEY)), min_size=1))
async def test_a_key_that_streams_in_pieces_is_never_stored(home, sizes):
    guard(KEY)
    store = Store(home.data)
    log, text = store.create("/project", State()), f"It is {KEY}, and sk-Zq81mXv3 is not."
    for size in [*sizes, len(text)]:
        log.stream(TEXT, text[:size])
        text = text[size:]
        log._partials.flush()
        assert not has_part_of_key(store.open(log.id).partial(TEXT).partition(",")[0])
    assert store.open(log.id).partial(TEXT) == "It is [redacted key], and sk-Zq81mXv3 is not."
    store.close()


def test_a_key_that_json_spells_differently_is_redacted(home):
    guard(secret := 'pass"word\\with-quotes')
    assert Store(home.data).create("/project", State()).append(User(secret)).entry.text == "[redacted key]"


@pytest.mark.parametrize("kind", ["md", "json"])
def test_a_key_that_was_stored_before_it_was_known_is_not_exported(configure, monkeypatch, kind):
    sluice("run", f"Use\n{'-' * 60} {KEY}")
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    exported = sluice("export", sluice("list").stdout[:12], "--format", kind).stdout
    assert "[redacted key]" in exported and not has_part_of_key(exported)
