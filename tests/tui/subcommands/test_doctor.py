from support.hosts import as_llama
from support.terminal import Terminal, sluice

pytest_plugins = ["support.hosts"]
KEY = "sk-0123456789abcdefghij"
SECTIONS = ["Settings", "Servers", "Model", "Keys", "Sandbox", "Terminal", "Database"]


def test_it_says_what_was_found_and_asks_no_unchosen_service(host, home, monkeypatch):
    as_llama(host, 16384)
    home.settings_file.write_text(f'model = "llamacpp/default"\n[providers.openai]\nbase_url = "{host.root}/remote"')
    monkeypatch.setenv("LLAMACPP_BASE_URL", host.root)
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    done = sluice("doctor")
    assert done.returncode == 0
    for words in "one.gguf", "16,384 tokens", "a key in OPENAI_API_KEY", "ollama serve", "no keyring":
        assert words in done.stdout
    assert KEY not in done.stdout + done.stderr and not host.sent_to("/remote/models")


def test_it_goes_on_past_broken_settings_and_a_damaged_database(home):
    home.settings_file.write_text("model = ")
    home.data.mkdir()
    (home.data / "sluice.db").write_bytes(b"not a database" * 100)
    done = sluice("doctor")
    assert done.returncode == 2
    assert [line for line in done.stdout.splitlines() if not line.startswith(" ")] == SECTIONS
    assert "config.toml is not valid TOML" in done.stdout and "sluice.db is damaged" in done.stdout
    assert (home.data / "sluice.db").read_bytes() == b"not a database" * 100


def test_a_default_that_is_not_there_is_broken(home):
    home.settings_file.write_text('model = "embedded/qwen3-4b"')
    done = sluice("doctor")
    assert done.returncode == 1 and "broken default: embedded/qwen3-4b" in done.stdout


def test_on_a_terminal_long_lines_wrap_between_words_under_their_column():
    with Terminal("doctor", columns=60, rows=200, env={"COLUMNS": ""}) as terminal:
        assert terminal.wait() == 0
    keys = terminal.text.partition("\nKeys\n")[2].partition("\nSandbox\n")[0].splitlines()
    assert keys[:2] == [
        "  note   There is no keyring, or it is locked. Give keys in",
        "         environment variables.",
    ]
    assert all(line.startswith(("  note   ", "  none   ", " " * 9)) for line in keys)


def test_a_connection_that_cannot_start_is_named(configure):
    configure('[mcp.a]\ncommand = "no-such-program"\n[mcp.b]\nurl = "${NO_SUCH_VARIABLE}"')
    said = sluice("doctor").stdout
    assert "a: Its program no-such-program was not found." in said and "${NO_SUCH_VARIABLE}, which is not" in said
