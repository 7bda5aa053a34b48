import contextlib
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sluice.core.connections.mcp_json import parse_servers, read_servers
from sluice.core.connections.variables import expand
from sluice.core.errors import UsageError
from sluice.core.settings import ServerSettings

ENTRY = '{"command": "npx", "args": ["-y", "files", "8"], "env": {"A": "http://x/*,}"}}'
FILES = ServerSettings("npx", ("-y", "files", "8"), {"A": "http://x/*,}"})


@pytest.mark.parametrize(
    "text",
    [
        '{"mcpServers": {"files": ENTRY}}',
        '{"theme": "dark", " MCPServers ": {" files ": ENTRY}}',
        '// Mine\r\n{"mcpServers": /* all */ {\u00a0"files": ENTRY,},}',
        '```json\n"mcpServers": {"files": ENTRY},\n```',
        '{"servers": {"files": ENTRY}, "inputs": []}',
        '{"mcp": {"servers": {"files": ENTRY}}}',
        '{"files": ENTRY}',
        '{"projects": {"/here": {"mcpServers": {"files": ENTRY}}, "/there": {"mcpServers": {"other": ENTRY}}}}',
        '{"servers": {"files": {"Command": " npx -y files ", "ARGS": [8], "Env": {"A": "http://x/*,}"}, "url": null}}}',
        '{"mcp": {"files": {"command": ["npx", "-y", "files", "8"], "environment": {"A": "http://x/*,}"}}}}',
        '{"context_servers": {"files": {"command": {"path":"npx","args":"-y files 8", "env": {"A": "http://x/*,}"}}}}}',
    ],
)
def test_it_reads_what_people_save(text):
    assert parse_servers(text.replace("ENTRY", ENTRY), "f", "/here")[:3] == ({"files": FILES}, [], {"files": []})


def test_a_bad_entry_is_named_and_the_others_load():
    entries = {
        "web": {"type": "http", "serverUrl": " https://x/mcp ", "headers": {"K": 1.50}, "disabled": True},
        "spaced": {"command": "/opt/My Tools/run", "args": ["x"], "disabledTools": ["a"], "autoApprove": []},
        "empty": {},
        "odd": {"command": "x", "env": ["A"]},
    }
    servers, problems, ignored, _ = parse_servers(json.dumps({"mcpServers": entries}), "f")
    assert servers["web"] == ServerSettings(url="https://x/mcp", headers={"K": "1.5"}, enabled=False)
    assert ignored == {"web": [], "spaced": ["disabledTools"]}
    assert servers["spaced"].command == "/opt/My Tools/run"
    assert [problem.split(":")[1] for problem in problems] == [" empty", " odd.env"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('// one\n{"mcpServers": {\n"a" {}}}', "line 3 column 5"),
        ('{"name": "package"}', "names no servers"),
        ('{"mcpServers": "none"}', "names no servers"),
        ('{"mcpServers": {"a": {"command": "x"}, "a": {"command": "y"}}}', "given twice"),
        ("[" * 100_000, "not valid JSON"),
    ],
    ids=range(5),
)
def test_a_bad_file_names_the_cause(text, cause):
    with pytest.raises(UsageError, match=cause):
        parse_servers(text, "f")


KEYS = st.sampled_from(["mcpServers", "mcp", "command", "args", "env", "url", "path", "transport", "name", "projects"])
DATA = st.recursive(st.none() | st.integers() | st.text(), lambda inner: st.lists(inner) | st.dictionaries(KEYS, inner))


@given(
    DATA.map(json.dumps) | DATA.map(lambda entry: json.dumps({"mcpServers": {"a": entry}})) | st.text('{}[]",:/*\\ a')
)
def test_any_text_gives_usable_servers_or_an_error(text):
    with contextlib.suppress(UsageError):
        assert all(bool(each.command) != bool(each.url) for each in parse_servers(text, "f")[0].values())


@given(st.lists(st.text()))
def test_no_string_is_taken_for_a_comment(args):
    text = json.dumps({"mcpServers": {"a": {"command": "x", "args": args}}}, ensure_ascii=False)
    assert parse_servers(text, "f")[0]["a"].args == tuple(args)


@pytest.mark.parametrize(
    ("written", "value"),
    [
        *((each, "oak") for each in ("{env:SHELF}", "$SHELF", "${SHELF}", "${env:SHELF}", "{file:./key}")),
        ("Bearer $SHELF", "Bearer oak"),
        ("$SHELF/x${/}{env:SHELF}", "oak/x/oak"),
        *((each, each) for each in ("pa$SHELF", "$2b$10$SHELF", "$ecret", '{"env": 1}')),
    ],
)
def test_each_program_s_placeholders_are_understood(written, value, tmp_path, workspace, monkeypatch):
    monkeypatch.setenv("SHELF", "oak")
    (tmp_path / "key").write_text("oak\n")
    entry = {"command": "sh", "args": ["-c", "echo $SHELF", "--on=$SHELF"], "env": {"A": written}}
    (tmp_path / "their.json").write_text(json.dumps({"mcp": {"a": entry}}))
    settings, missing = expand(read_servers(tmp_path / "their.json").servers["a"], workspace)
    assert (settings.env, settings.args, missing) == ({"A": value}, ("-c", "echo $SHELF", "--on=oak"), [])


def test_it_reads_codex_s_settings(tmp_path):
    (tmp_path / "config.toml").write_text(
        'model = "m"\n[projects."/here"]\ntrust_level = "trusted"\n'
        '[mcp_servers.local]\ncommand = "x"\nenv_vars = ["A"]\ntool_timeout_sec = 5\n'
        '[mcp_servers.web]\nurl = "https://x/mcp"\nbearer_token_env_var = "T"\n'
        'http_headers = { B = "b" }\nenv_http_headers = { C = "SEE" }\n'
    )
    servers, problems, ignored, _ = read_servers(tmp_path / "config.toml", "/here")
    assert servers["local"] == ServerSettings("x", env={"A": "${A:-}"}, timeout=5)
    assert servers["web"].headers == {"B": "b", "C": "${SEE}", "Authorization": "Bearer ${T}"}
    assert (problems, ignored) == ([], {"local": [], "web": []})


def test_a_registered_client_carries_over():
    entry = {"url": "https://x/mcp", "oauth": {"clientId": "a", "clientSecret": "{env:S}", "callbackPort": 3118}}
    oauth = parse_servers(json.dumps({"mcpServers": {"a": entry}}), "f").servers["a"].oauth
    assert (oauth.client_id, oauth.client_secret, oauth.redirect_uri) == ("a", "${S}", "http://localhost:3118/callback")
