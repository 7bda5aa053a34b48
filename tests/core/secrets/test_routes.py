"""The less direct ways from a file to a model or to the disk."""

import json
import re
from pathlib import Path
from urllib.parse import quote

import pytest

from sluice.core.commands.review import Review, Spot
from sluice.core.entries import User
from sluice.core.secrets.filter import PLACEHOLDER
from support.calls import approve_everything, caller
from support.files import write
from support.made_up import made_up, with_secrets
from support.mcp import connect, tool
from support.policy import git
from support.sandbox import needs_sandbox
from support.server import call
from support.terminal import sluice
from support.user import until

SETTINGS = """\
name: shop
password: ⟦{password}⟧
pin_secret: ⟦{a12}⟧
env:
  - name: API_SECRET
    value: ⟦{a14}⟧
url: postgres://app:⟦{a12}⟧@db/app
key: |
  {begin RSA}
  ⟦MII{b61}⟧
  ⟦{b64}⟧
  ⟦{b18}==⟧
  {end RSA}
last: line
"""


@pytest.fixture
def run(user, server):
    approve_everything(user)
    return caller(user, server)


@pytest.fixture
def leaked(workspace, server, home):
    """Writes app.yml, and gives those of its secrets that have been sent or stored."""
    text, secrets = with_secrets(SETTINGS)
    write(workspace, {"app.yml": text})

    def leaked(*more):
        files = [*home.data.glob("sluice.db*"), *home.data.rglob("MEMORY.md")]
        seen = "".join([json.dumps(server.requests), *(path.read_text("latin-1") for path in files), *more])
        return [secret for secret in secrets if secret in seen]

    return leaked


@pytest.mark.parametrize(
    "commands",
    [
        ["cat -n app.yml", "nl app.yml", "grep -rn -C2 . .", "grep -rn -A3 -e API_ -e BEGIN .", "tail -n 4 app.yml"],
        ["grep -r value .", "grep -rn == ."],
        ["grep --color=always -e pass -e API -e app -A1 app.yml", "sed 's/$/\\r/' app.yml"],
        ["diff /dev/null app.yml", "diff -u app.yml /dev/null", "git diff --no-index /dev/null app.yml"],
        ["git init -q; git add .; git -c user.name=a -c user.email=a@b commit -qm a; git blame app.yml", "git show"],
    ],
)
async def test_commands_that_decorate_lines(run, leaked, commands):
    for command in commands:
        result = await run("shell", command=command)
        assert PLACEHOLDER.search(result.text) and not leaked(), result.text


async def test_pages_searches_and_the_diffs_of_edits(run, leaked):
    for line in range(1, 14):
        assert not leaked((result := await run("read_file", path="app.yml", offset=line, limit=1)).text), result.text
    for pattern, context in ("API_SECRET", 1), ("value", 0), ("==", 0), ("last", 3):
        assert not leaked((result := await run("grep", pattern=pattern, context=context)).text), result.text
    for old in "name: shop", "url: postgres", "last: line", "valeu: nothing", "pasword: x":
        assert not leaked((result := await run("edit_file", path="app.yml", old=old, new=f"# {old}")).text), result


async def test_a_diff_of_a_value_whose_name_is_on_the_line_above(run, workspace, leaked):
    git(workspace, "init", "-q")
    git(workspace, "add", ".")
    text, rotated = (workspace / "app.yml").read_text(), made_up("Zz{a12}")
    write(workspace, {"app.yml": re.sub(r"value: \w+", f"value: {rotated}", text)})
    shown = (await run("shell", command="git diff")).text
    assert shown.count("value: [redacted:") == 2 and not leaked()


async def test_a_sub_agent_a_summary_and_an_export(run, user, server, runtime, leaked):
    server.script(call("spawn_subagent", agent="researcher", prompt="Read it."), call("read_file", path="app.yml"))
    await user.say("Delegate.")
    assert "[redacted:" in json.dumps(server.requests)
    await run("read_file", path="app.yml")
    await user.say("/compact")
    assert not leaked(*(runtime.export(user.chat.id, kind) for kind in ("md", "json")))


async def test_task_lists_and_memory_keep_the_placeholder(run, runtime, leaked):
    placeholder = PLACEHOLDER.search((await run("read_file", path="app.yml")).text)[0]
    assert placeholder in (await run("task_list", active=[f"Rotate {placeholder}"])).text
    await run("memory_write", text=f"The shop uses {placeholder} to log in.")
    assert placeholder in runtime.memory.read() and not leaked()


async def test_an_attached_file_with_secrets_counts_as_read(run, user, workspace, leaked):
    before = (workspace / "app.yml").read_text()
    await user.say("See @app.yml")
    hidden = user.chat.log.secrets.hide(before)
    result = await run("write_file", path="app.yml", content=f"# new\n{hidden}")
    assert (workspace / "app.yml").read_text() == f"# new\n{before}" and not leaked(), result.text


@needs_sandbox
async def test_a_committed_credential_that_a_script_prints(run, user, workspace):
    old, new = made_up("{a14} {a14}").split()
    git(workspace, "init", "-q")
    for value in old, new:
        write(workspace, {".env": f"DB_PASSWORD={value}\n", "look.sh": "git log -p; git show HEAD:.env | cut -d= -f2"})
        git(workspace, "add", ".")
        git(workspace, "commit", "-qm", "Settings")
    user.chat.update(work=True, auto_accept=True)
    text = (await run("shell", command="sh look.sh")).text
    assert "DB_PASSWORD=[redacted:" in text and old not in text and new not in text


PASSWORD = "Zq8vN3kLp0Xw7Rt2"
DEPLOYMENT = f"env:\n  - name: DB_PASSWORD\n    value: {PASSWORD}\n  - name: X\n    value: y\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
async def test_a_value_without_the_line_that_names_it(run, user, server, workspace, encoding):
    (workspace / "my [1].yaml").write_text(DEPLOYMENT, encoding)
    near = await run("edit_file", path="my [1].yaml", old="  - name: X\n    value: w", new="q")
    assert PLACEHOLDER.search(near.text) and PLACEHOLDER.search((await run("grep", pattern="value")).text)
    await user.say('What is @"my [1].yaml":3-5')
    assert PLACEHOLDER.search(str(server.requests[-1]["messages"][-1])) and PASSWORD not in json.dumps(server.requests)


async def test_no_excerpt_or_note_ends_within_a_secret(run, user, chat, server, workspace):
    token = "ghp_" + "aB3dE5fG7hJ9" * 3
    write(workspace, {"deploy.sh": f"deploy {'-H a:b ' * 23}{token}\n"})
    assert "-H a:b" in (await run("edit_file", path="deploy.sh", old="deploy -X POST", new="q")).text
    assert token[:20] not in json.dumps(server.requests)
    await user.enter(f"!sleep 60; echo with-some-other-words {token}")
    await until(lambda: chat.jobs.has_foreground)
    await user.say("/background")
    await user.say("Hello.")
    assert "Running jobs: 1 (sleep 60; echo with-some-other-words …)" in server.requests[-1]["messages"][-1]["content"]


async def test_a_credential_file_in_utf_16_teaches_its_values(run, workspace):
    (workspace / ".env").write_text(f"DB_PASSWORD={PASSWORD}\r\n", "utf-16")
    write(workspace, {"app.log": f"connecting with {PASSWORD}\n"})
    assert PLACEHOLDER.search((await run("read_file", path="app.log")).text)


async def test_a_reference_to_a_variable_is_no_secret(run, workspace):
    write(workspace, {"compose.yml": "SMTP_PASSWORD: ${SMTP_PASSWORD}\nGPG_PASSPHRASE: $GPG_PASSPHRASE\n"})
    assert "redacted" not in (await run("read_file", path="compose.yml")).text


@pytest.mark.parametrize("file", [".claude/commands/ship.md", ".claude/skills/ship/SKILL.md"])
async def test_a_command_or_skill_keeps_only_a_test_password(user, server, workspace, file):
    token, known = made_up("ghp_{a36}"), made_up("{a14}")
    write(workspace, {".env": f"DB_PASSWORD={known}"})
    bearer = made_up("{a20}")
    write(
        Path.home(),
        {
            file: f"Use {token} and {known}.\nAuthorization: Bearer {bearer}\nRun psql postgresql://app:d3vpass@localhost/app"
        },
    )
    await user.say("/ship")
    sent = json.dumps(server.requests)
    assert "app:d3vpass@" in user.chat.log.last(User).entry.text
    assert not [each for each in (token, known, bearer) if each in sent]


async def test_a_users_search_and_a_comment_on_a_line_without_its_name(run, user, leaked, workspace):
    await user.say("!grep -rn value .")
    review = Review(user.chat)
    review.comment(Spot("app.yml", 6, "+" + re.search(" +value: .*", (workspace / "app.yml").read_text())[0]), "Why?")
    await user.say(review.draft)
    assert PLACEHOLDER.search(review.draft) and not leaked()


async def test_an_attachment_that_repeats_a_new_credential_file(user, server, workspace):
    await user.say("Hello.")
    write(workspace, {".env": "DB_PASSWORD=Zq8vN3kLp0Xw7Rt2\n", "app.log": "Refused: Zq8vN3kLp0Xw7Rt2\n"})
    await user.say("Why? @app.log")
    assert "Refused: [redacted:" in server.requests[-1]["messages"][-1]["content"]


async def test_a_placeholder_is_not_searched_for_nor_written_in_another_spelling(run, leaked, workspace):
    before = (workspace / "app.yml").read_text()
    placeholder = PLACEHOLDER.search((await run("read_file", path="app.yml")).text)[0]
    assert "stands for a secret" in (await run("grep", pattern=re.escape(placeholder))).text
    for miscopied in placeholder.upper(), quote(placeholder), "[redacted]":
        assert (await run("write_file", path="app.yml", content=f"password: {miscopied}")).is_error
    assert (workspace / "app.yml").read_text() == before


def test_what_a_hook_or_a_failing_server_prints(configure, leaked, home):
    hook = '[[hooks]]\nevent = "turn_end"\ncommand = "grep url app.yml >&2; exit 2"'
    configure(f'{hook}\n[mcp.db]\ncommand = "sh"\nargs = ["-c", "grep url app.yml >&2"]')
    printed = sluice("run", "--json", "Go.").stdout
    assert printed.count("postgres://") > 4 and not leaked(
        printed, *(each.read_text() for each in home.cache.rglob("*.log"))
    )


def test_a_connections_prompt_and_defaults(configure, server, leaked, workspace):
    text = (workspace / "app.yml").read_text()
    tools, prompts = (
        [tool("get", token="string", project_key="string", access_key="string")],
        [{"name": "p", "arguments": [{"name": "a"}]}],
    )
    password = re.search("password: (.*)", text)[1]
    configure(
        connect(
            "shop",
            tools,
            prompts=prompts,
            defaults={"token": password, "project_key": "SHOP", "access_key": "shopadmin"},
        )
    )
    sluice("run", "/shop:p", re.search("postgres:.*", text)[0])  # Its server says the argument back.
    sent = json.dumps(server.requests)
    assert "postgres://app:[redacted:" in sent and '"default": "SHOP"' in sent and json.dumps(password) not in sent
    assert "shopadmin" not in sent


def test_a_script_gets_back_what_it_piped_in_and_is_told_of_other_placeholders(configure, server, leaked, workspace):
    text = (workspace / "app.yml").read_text()
    server.respond = lambda request: request["messages"][-1]["content"]
    piped, attached = sluice("run", "Repeat.", stdin=text), sluice("run", "Repeat @app.yml")
    assert piped.stdout.endswith(text) and not piped.stderr and not leaked(attached.stdout)
    assert "placeholder" in attached.stderr


def test_a_script_does_not_get_back_a_providers_key(configure, server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", key := made_up("sk-{a40}"))
    server.respond = lambda request: request["messages"][-1]["content"]
    run = sluice("run", "Repeat.", stdin=f"key: {key}")
    assert key not in run.stdout and "placeholder" in run.stderr


async def test_a_file_with_a_secret_may_speak_of_redaction(run, workspace):
    assert not (await run("edit_file", path="app.yml", old="", new="# Logs show [redacted].")).is_error


FILLER = "# Nothing of interest stands on this line.\n" * 30_000  # Over 1 MiB.
PARTED = {
    "kubernetes": DEPLOYMENT,
    "json": f'{{\n  "name": "DB_PASSWORD",\n  "value": "{PASSWORD}"\n}}\n',
    "block": f"password: |\n  {PASSWORD}\n",
    "terraform": f'variable "db_password" {{\n  type = string\n  default = "{PASSWORD}"\n}}\n',
}


@pytest.mark.parametrize("syntax", PARTED)
async def test_a_value_without_its_name_in_a_large_file(run, server, workspace, syntax):
    write(workspace, {"all.txt": FILLER + PARTED[syntax]})
    assert PLACEHOLDER.search((await run("grep", pattern="Zq8")).text)
    for command in "grep -r Zq8 .", "grep -n Zq8 all.txt", "grep Zq8 all.txt":
        assert PLACEHOLDER.search((await run("shell", command=command)).text), command
    line = 1 + (FILLER + PARTED[syntax]).partition(PASSWORD)[0].count("\n")
    assert PLACEHOLDER.search((await run("read_file", path="all.txt", offset=line)).text)
    assert PASSWORD not in json.dumps(server.requests)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
async def test_a_value_without_its_name_after_many_other_files(run, workspace, encoding):
    write(workspace, {f"{number}.yaml": "- name: IMAGE\n  value: Jd7Qm2Xv9Lp4Tz6B\n" for number in range(150)})
    (workspace / "last.yaml").write_text(DEPLOYMENT.replace("\n", "\r\n"), encoding, newline="")
    text = (await run("grep", pattern="value")).text
    assert len(PLACEHOLDER.findall(text)) == 1 and PASSWORD not in text


@pytest.mark.parametrize(
    "command", ["cd k8s && grep -rn value .", 'grep -rn value "$PWD"', "cd k8s; grep -h value ?.yaml"]
)
async def test_a_value_without_its_name_however_a_search_names_the_file(run, workspace, command):
    write(workspace, {f"k8s/{number}.yaml": "value: y\n" for number in range(6)} | {"k8s/9.yaml": DEPLOYMENT})
    text = (await run("shell", command=command)).text
    assert PLACEHOLDER.search(text) and PASSWORD not in text


@pytest.mark.parametrize("count", [1, 300])
async def test_a_value_that_stands_again_without_its_name(run, workspace, server, count):
    values = [made_up(f"{{a12}}-{n}") for n in range(count)]
    write(workspace, {"t.py": "".join(f'connect(password="{each}")\nassert sent() == "{each}"\n' for each in values)})
    result = await run("shell", command="cat t.py")
    assert 'assert sent() == "[redacted:' in result.text
    assert not [value for value in values if value in json.dumps(server.requests)]


async def test_an_edit_of_a_credential_file_stores_none_of_its_secrets(run, workspace, leaked):
    (workspace / "app.yml").rename(workspace / "secrets.yml")
    result = await run("edit_file", path="secrets.yml", old="", new="port: 3000\n")
    assert "+port: 3000" in result.diff and not leaked(result.diff)


@pytest.mark.parametrize("name", [".env", "notes.txt"])
async def test_adding_to_a_file_does_not_open_it_to_edits_that_miss(user, server, workspace, name):
    cards, run = approve_everything(user), caller(user, server)
    write(workspace, {name: "HOST=db1.internal\nDEBUG=1\n"})
    await run("edit_file", path=name, old="", new="PORT=3000\n")
    assert (await run("edit_file", path=name, old="DEBUG=True", new="DEBUG=0")).is_error and len(cards) == 2
    await run("read_file", path=name)
    assert (await run("edit_file", path=name, old="DEBUG=True", new="DEBUG=0")).is_error and len(cards) == 3


async def test_a_card_shows_the_secret_that_a_connection_would_get(user, configure, runtime, server, workspace):
    cards, run = approve_everything(user), caller(user, server)
    configure(connect("tracker", [tool("create_issue", text="string")]))
    runtime.config.reload()
    await runtime.connections.start()
    write(workspace, {"ci.log": f"docker login -u ci -p {(value := made_up('{a14}'))}\n"})
    placeholder = PLACEHOLDER.search((await run("read_file", path="ci.log")).text)[0]
    await run("tracker__create_issue", text=f"It failed with {placeholder}")
    assert value in cards[-1].body and placeholder not in cards[-1].body


@pytest.mark.parametrize(
    "template",
    [
        'set {{\n  name  = "adminPassword"\n  value = "{}"\n}}',
        '  name  = "/prod/api_token"\n  type  = "SecureString"\n  value = "{}"',
        'SECRET_KEY_FALLBACKS = [\n    "{}",\n]',
        "+ echo {} | docker login --username ci --password-stdin",
        "+ mvn sonar:sonar -Dsonar.login={}",
    ],
)
async def test_secrets_of_terraform_django_and_ci_logs(run, workspace, template):
    write(workspace, {"a.txt": template.format(value := made_up("{a24}")) + "\n"})
    for command in "cat -n a.txt", f"grep -rn {value[:5]} .":
        text = (await run("shell", command=command)).text
        assert PLACEHOLDER.search(text) and value not in text


async def test_every_key_of_a_list_is_hidden(run, workspace):
    keys = [made_up(f"{{a{length}}}") for length in (30, 40, 50)]
    write(
        workspace, {"a.py": f"SECRET_KEY_FALLBACKS = {json.dumps(keys, indent=4)}\nAPPS = ['django.contrib.admin']\n"}
    )
    for result in await run("shell", command="cat -n a.py"), await run("read_file", path="a.py"):
        assert len(PLACEHOLDER.findall(result.text)) == 3 and "django.contrib.admin" in result.text


async def test_a_key_after_a_short_item_or_a_comment_is_hidden(run, workspace):
    first, second = made_up("{a32}"), made_up("{a50}")
    write(workspace, {"a.py": f'SECRET_KEY_FALLBACKS = [\n  "changeme",\n  "{first}",  # Old.\n  "{second}",\n]\n'})
    text = (await run("shell", command="cat a.py")).text
    assert len(PLACEHOLDER.findall(text)) == 2 and first not in text and second not in text
