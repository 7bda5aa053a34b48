"""Secrets in what reaches a model and the log, through the real turn loop."""

import asyncio
import json
import random
import re

import pytest

from sluice.core.entries import Result, TurnEnd
from sluice.core.secrets.filter import PLACEHOLDER
from sluice.core.store.partials import Partials
from support.calls import approve_everything, caller
from support.made_up import held_out, made_up, with_secrets
from support.policy import git
from support.server import call

TOKEN, PASSWORD = made_up("ghp_{a36}"), made_up("{a14}")
FILES = {
    "config.yml": "github: ⟦ghp_{a36}⟧\n",
    "compose.yml": "services:\n  db:\n    environment:\n      POSTGRES_PASSWORD: ⟦{password}⟧\n",
    "settings.py": 'URL = "postgres://app:⟦{a12}⟧@db/app"\n',
    "deploy.yml": "name: x\nkey: |\n  {begin RSA}\n  ⟦MII{b61}⟧\n  ⟦{b64}⟧\n  ⟦{b18}==⟧\n  {end RSA}\n",
    ".cursor/mcp.json": '{"mcpServers": {"a": {"env": {"SERVICE_API_KEY": "⟦{h32}⟧"}}}}',
}


@pytest.fixture
def run(user, server):
    user.chat.update(auto_accept=True)
    return caller(user, server)


@pytest.fixture
def everywhere(server, home):
    """All that was sent and stored."""

    def text():
        stored = (path.read_bytes().decode(errors="replace") for path in home.data.glob("sluice.db*"))
        return json.dumps(server.requests) + "".join(stored)

    return text


def write(workspace, name, text):
    (workspace / name).parent.mkdir(parents=True, exist_ok=True)
    (workspace / name).write_text(text)


@pytest.mark.parametrize("name", FILES)
async def test_a_secret_in_an_ordinary_file_is_neither_sent_nor_stored(run, user, workspace, everywhere, name):
    text, secrets = with_secrets(FILES[name])
    write(workspace, name, text)
    results = [await run("read_file", path=name), await run("grep", pattern=".", path=name)]
    results.append(await run("shell", command=f"cat {name}"))
    await user.say(f"!cat {name}")
    await user.say(f"See @{name}")
    assert all(PLACEHOLDER.search(result.text) for result in results)
    assert [secret for secret in secrets if secret in everywhere()] == []


async def test_nor_is_the_environment_that_a_failing_test_prints(run, user, monkeypatch, everywhere):
    monkeypatch.setenv("GITHUB_TOKEN", TOKEN)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", PASSWORD)
    approve_everything(user)
    names = "GITHUB_TOKEN AWS_SECRET_ACCESS_KEY"
    result = await run(
        "shell", command="python3 -c 'import os; assert 0, [os.environ[n] for n in os.sys.argv[1:]]' " + names
    )
    assert result.is_error and "[redacted:" in result.text
    assert TOKEN not in everywhere() and PASSWORD not in everywhere()


async def test_nor_output_that_is_split_within_a_token(run, user, workspace, everywhere, monkeypatch):
    streamed, add = [], Partials.add
    monkeypatch.setattr(Partials, "add", lambda *arguments: streamed.append(arguments[2]) or add(*arguments))
    write(workspace, "split.sh", f"printf {TOKEN[:20]}; sleep 0.7; echo {TOKEN[20:]}")
    approve_everything(user)
    await run("shell", command="sh split.sh")
    await user.say("!sh split.sh")
    await run("shell", command="sh split.sh", background=True)
    assert "[redacted:" in (await run("job", id=1, action="wait")).text
    assert not any(part in everywhere() + "".join(streamed) for part in (TOKEN[4:20], TOKEN[20:]))


async def test_nor_what_hooks_and_instruction_files_say(configure, runtime, run, workspace, everywhere):
    write(workspace, "AGENTS.md", f"Deploy with {TOKEN}.")
    events = "before_prompt", "before_tool", "after_tool"
    configure("".join(f'[[hooks]]\nevent = "{event}"\ncommand = "cat AGENTS.md"\n' for event in events))
    runtime.config.reload()
    assert (await run("list_dir")).text.count("Deploy with [redacted:") == 2
    assert TOKEN not in everywhere()


async def test_nor_a_value_that_a_page_parts_from_its_name_or_cuts(run, workspace, everywhere):
    write(workspace, "pod.yml", f"- name: API_SECRET\n  value: {PASSWORD}\n")
    assert "[redacted:" in (await run("read_file", path="pod.yml", offset=2)).text
    write(workspace, "one-line.txt", f"{'word ' * 96}{TOKEN} and more\n")
    assert "word" in (await run("grep", pattern="word")).text
    assert "and more" in (await run("read_file", path="one-line.txt", column=96 * 5 + 10)).text
    assert not any(part in everywhere() for part in (PASSWORD, TOKEN[4:16], TOKEN[20:]))


async def test_a_credential_files_value_is_hidden_unless_the_user_lets_the_file_be_read(run, user, workspace):
    write(workspace, ".env", f"DB_PASSWORD={PASSWORD}\n")
    write(workspace, "app.log", f"connecting with {PASSWORD}\n")
    assert PASSWORD not in (await run("read_file", path="app.log")).text
    approve_everything(user)
    assert PASSWORD in (await run("read_file", path=".env")).text


async def test_a_credential_file_that_a_command_adds_to_a_settled_folder_is_learned(run, runtime, workspace):
    write(workspace, "app/make.sh", f"echo DB_PASSWORD={PASSWORD} > app/.env; echo connecting with {PASSWORD}\n")
    runtime.allow = ("shell(sh *)",)
    await asyncio.sleep(0.05)
    await run("shell", command="sh -c true")
    assert "connecting with [redacted:" in (await run("shell", command="sh app/make.sh")).text


async def test_no_read_and_then_edit_or_rewrite_puts_a_placeholder_on_disk(run, runtime, workspace):
    runtime.allow = ("write_file", "edit_file")
    chance = random.Random(0)
    for number, (text, _) in enumerate(held_out(chance) + held_out(chance)[1:]):
        write(workspace, name := f"file{number}.txt", text := f"# A sample\n{text.strip()}\n")
        lines = [line.partition("\t")[2] for line in (await run("read_file", path=name)).text.splitlines()]
        if chance.random() < 0.3:
            runtime.store.secrets._values.clear()  # As after a restart.
        first, last = sorted(chance.sample(range(len(lines) + 1), 2))
        if number % 2:
            result = await run("write_file", path=name, content="\n".join(["# new", *lines, ""]))
            assert (workspace / name).read_text() == f"# new\n{text}"
        else:
            old, real = ("\n".join(each[first:last]) for each in (lines, text.splitlines()))
            result = await run("edit_file", path=name, old=old, new=f"{old}\n# new", all=True)
            assert (workspace / name).read_text().replace("\n# new", "") == text or not real.strip()
        assert not result.is_error, result.text
        assert "redacted" not in (workspace / name).read_text()


async def test_pages_leave_room_for_their_placeholders(run, configure, runtime, workspace):
    configure(window=16_000)
    runtime.config.reload()
    write(workspace, "users.ini", "".join(f"password=p{number}x\n" for number in range(100, 900)))
    offset, shown = 1, ""
    while offset:
        shown += (page := (await run("read_file", path="users.ini", offset=offset)).text)
        offset = (more := re.search(r"Next: offset=(\d+)", page)) and int(more[1])
    assert len(set(PLACEHOLDER.findall(shown))) == 800 and "bytes cut" not in shown


async def test_a_page_that_is_cut_after_all_does_not_count_as_read(run, configure, runtime, workspace):
    configure(window=16_000)
    runtime.config.reload()
    runtime.allow = ("write_file",)
    write(workspace, "list.txt", "a line of the list\n" * 5000)
    fitting = int(re.search(r"Next: offset=(\d+)", (await run("read_file", path="list.txt")).text)[1])
    configure('[[hooks]]\nevent = "after_tool"\ncommand = "seq 500"', window=16_000)
    runtime.config.reload()
    write(workspace, "list.txt", text := "a line of the list\n" * (fitting - 2))
    assert "bytes cut" in (await run("read_file", path="list.txt")).text
    assert (await run("write_file", path="list.txt", content="Only this.\n")).is_error
    assert (workspace / "list.txt").read_text() == text


async def test_a_placeholder_goes_nowhere_else_unasked(run, user, chat, runtime, server, workspace):
    runtime.allow = ("write_file", "shell")
    write(workspace, "config.yml", text := f"github: {TOKEN}\n")
    placeholder = PLACEHOLDER.search((await run("read_file", path="config.yml")).text)[0]
    assert "cannot use it" in (await run("shell", command=f"echo '{placeholder}' > config.yml")).text
    for miscopied in "[redacted:0123456789]", f"{placeholder[:-3]}]", "[redacted:...]":
        assert "not known here" in (await run("write_file", path="config.yml", content=miscopied)).text
    assert "part of a path" in (await run("write_file", path=placeholder, content="")).text
    assert (workspace / "config.yml").read_text() == text
    server.script(call("write_file", path="copy.txt", content=placeholder), "Done.")
    await user.enter("Copy it.")
    assert "pass on the secret" in (await user.press("y")).reason
    await chat.wait()
    assert (workspace / "copy.txt").read_text() == TOKEN and TOKEN not in chat.log.last(Result).entry.diff


async def test_git_status_tells_the_truth_about_every_file(run, runtime, workspace):
    names = ".env", ".npmrc", ".yarnrc.yml", "dev.tfvars", "locales/en/auth.json"
    for name in names:
        write(workspace, name, '{"password": "Password"}\n' if "json" in name else f"token={TOKEN}\n")
    for command in "init -q", "add .", "commit -qm First":
        git(workspace, *command.split())
    runtime.trust.record(True)
    assert (await run("shell", command="git status --short")).summary == "no output"
    for name in names:
        write(workspace, name, (workspace / name).read_text() + "\n")
    assert (await run("shell", command="git status --short")).text == "".join(f" M {name}\n" for name in names)
    assert '"Password"' in (await run("read_file", path="locales/en/auth.json")).text


async def test_a_search_names_what_it_left_out_whether_or_not_that_matches(run, workspace):
    write(workspace, ".npmrc", f"_authToken={TOKEN}\n")
    for word in "authToken", "absent":
        assert (await run("grep", pattern=word)).text == "No matches.\n[Protected, and so left out: .npmrc]"
    assert (await run("glob", pattern="*")).text == ".npmrc"
    assert (await run("shell", command="ls -l .")).outcome == "ok"


async def test_many_public_certificates_are_no_credentials(run, workspace):
    for number in range(1600):
        write(workspace, f"certs/{number}.pem", "-----BEGIN CERTIFICATE-----\nMIIB\n-----END CERTIFICATE-----\n")
    write(workspace, "README.md", "Hello\n")
    assert (await run("shell", command="cat README.md")).text == "Hello\n"
    assert (await run("shell", command="grep -rl CERTIFICATE certs | wc -l")).text.strip() == "1600"


@pytest.mark.parametrize("name", ["ſecrets.yml", "SECRETS.yml", "\u212aubeconfig", ".e\u200cnv"])
async def test_a_name_that_a_file_system_reads_as_a_credentials_asks(user, chat, server, workspace, name):
    chat.update(auto_accept=True)
    write(workspace, name, "text")
    server.script(call("read_file", path=name), "Done.")
    await user.enter("Read it.")
    assert "credential" in (await user.press("n")).reason
    await chat.wait()
    assert chat.log.last(TurnEnd).entry.stop_reason == "finished"
