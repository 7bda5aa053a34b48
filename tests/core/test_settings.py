from concurrent.futures import ThreadPoolExecutor

import pytest

from sluice.core.errors import UsageError
from sluice.core.settings import load_settings
from sluice.core.settings_file import save_setting

CLEAN = """# Café 日本語
model = "office/m"
[tools]
disclosure = "bridged"
[providers.office]
api = "anthropic"
base_url = "http://127.0.0.1:1/v1"
"""


def load(home, data):
    home.settings_file.write_bytes(data.encode() if isinstance(data, str) else data)
    return load_settings(home.settings_file)


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "  \n\t"),
        CLEAN.replace('"bridged"', '" Bridged "').replace('"anthropic"', '"Anthropic"'),
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(home, saved):
    assert load(home, saved) == load(home, CLEAN)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("model = \n", "line 1"),
        ("Model = 'a/b'", "`Model`"),
        ("auto_accept = 'yes'", "auto_accept: Expected `bool`"),
        ("[providers.office]\ncontext_window = '8k'", "providers.office.context_window"),
        ("[providers.office]\nbase_url = 'ftp://host'", "providers.office.base_url"),
        ("[providers.office]\napi = 'grpc'", "providers.office.api"),
        ("[tools]\ndisclosure = 'on'", "auto, bridged, off"),
        ("[mcp.github]\nargs = []", "mcp.github"),
        ("[policy]\nallow = 'shell'", "policy.allow"),
        ("providers = 3", "providers"),
        ("# one\r\nmodel =\u00a0'a/b'", "no-break space"),
        ("model = “a/b”", "left double quotation mark"),
        ("max_steps = " + "9" * 5000, "digits"),
        ("model = " + "[" * 5000, "nested"),
        ("model = 'a/é'".encode("cp1252"), "UTF-8"),
    ],
)
def test_an_error_names_the_file_and_the_key(home, text, words):
    with pytest.raises(UsageError) as raised:
        load(home, text)
    assert str(home.settings_file) in str(raised.value) and words in str(raised.value)


def test_the_environment_outranks_the_file(home, monkeypatch):
    monkeypatch.setenv("SLUICE_MODEL", "ollama/x")
    monkeypatch.setenv("SLUICE_TOOL_DISCLOSURE", " OFF ")
    settings = load(home, CLEAN)
    assert (settings.model, settings.tools.disclosure) == ("ollama/x", "off")


def test_a_file_that_was_broken_meanwhile_is_not_saved_over(home):
    home.settings_file.write_text("model = ")
    with pytest.raises(UsageError, match="not valid TOML"):
        save_setting(home.settings_file, ["theme"], "ansi")
    assert home.settings_file.read_text() == "model = "


def test_an_endless_file_is_refused(home):
    home.settings_file.symlink_to("/dev/zero")
    with pytest.raises(UsageError, match="larger than 16 MiB"):
        load_settings(home.settings_file)


def test_saving_a_setting_keeps_the_rest_of_the_file(home):
    load(home, CLEAN)
    save_setting(home.settings_file, ["theme"], "sluice-light")
    save_setting(home.settings_file, ["mcp", "git"], {"command": "git-server"})
    settings = load_settings(home.settings_file)
    assert (settings.theme, settings.mcp["git"].command, settings.model) == ("sluice-light", "git-server", "office/m")
    assert home.settings_file.read_text().startswith("# Café")


@pytest.mark.parametrize("keys", [["mcp", "b"], ["mcp", "a", "env"]])
def test_a_table_is_saved_among_dotted_keys(home, keys):
    home.settings_file.write_bytes(b'mcp.a.command = "x"\r\npolicy.block = ["shell"]\r\n')
    save_setting(home.settings_file, keys, {"command": "y"})
    settings = load_settings(home.settings_file)
    assert settings.policy.block == ("shell",) and b'command = "y"}\r\n' in home.settings_file.read_bytes()


def test_removing_a_rule_or_a_server_leaves_the_other_comments(home):
    rules = '# Agreed.\n[policy]\nblock = [\n  "shell", # Never.\n%s]\n'
    home.settings_file.write_text('[mcp.a]\ncommand = "x"\n\n' + rules % '  "grep",\n')
    save_setting(home.settings_file, ["policy", "block"], ["shell"])
    save_setting(home.settings_file, ["mcp", "a"], None)
    assert home.settings_file.read_text() == rules % ""


def test_saves_at_the_same_time_are_all_kept(home):
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda name: save_setting(home.settings_file, ["mcp", name], {"command": "x"}), "abcdef"))
    assert sorted(load_settings(home.settings_file).mcp) == list("abcdef")


def test_a_link_to_nothing_is_not_taken_for_no_settings(home):
    home.settings_file.symlink_to("gone.toml")
    with pytest.raises(UsageError, match="cannot be read"):
        load_settings(home.settings_file)


async def test_a_new_conversation_has_the_settings_as_they_are_now(user, configure):
    configure("max_cost = 1")
    await user.say("/new")
    assert user.chat.state.max_cost == 1
