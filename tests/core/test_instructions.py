import itertools
import json
from pathlib import Path

import pytest

from sluice.core.commands.import_setup import offer_import
from sluice.core.engine.runtime import Runtime
from sluice.core.errors import UsageError
from support.calls import approve_everything
from support.mcp import TOOLS, serve
from support.server import call
from support.terminal import sluice
from support.user import ScriptedUser
from support.window import extends, prose, said, text_of


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


def system(server):
    return server.requests[-1]["messages"][0]["content"]


async def test_files_count_from_the_global_one_down_to_the_workspace(workspace, home, configure, server):
    write(workspace, {".git/HEAD": "", "AGENTS.md": "TOP", "web/CLAUDE.md": "WEB", "api/AGENTS.md": "API"})
    write(home.config, {"AGENTS.md": "GLOBAL"})
    write(workspace.parent, {"AGENTS.md": "ABOVE"})
    async with Runtime(workspace / "web", home) as runtime:
        await ScriptedUser(runtime.new()).say("hi")
    assert system(server).endswith("GLOBAL\n\n## ../AGENTS.md\nTOP\n\n## CLAUDE.md\nWEB")
    assert "API" not in system(server) and "ABOVE" not in system(server)


@pytest.mark.parametrize("touch", [call("read_file", path="web/src/a.js"), call("list_dir", path="web")])
async def test_a_nested_file_is_appended_once_when_its_folder_is_touched(user, chat, server, workspace, touch):
    write(workspace, {"web/AGENTS.md": "Use pnpm.", "web/src/a.js": "1", "api/AGENTS.md": "API", "b": "2"})
    chat.set_auto_accept(True)
    server.script(call("read_file", path="b"), touch, touch, "Done.")
    await user.say("go")
    assert [text_of(request).count("Use pnpm.") for request in server.requests] == [0, 0, 1, 1]
    assert all(extends(later, earlier) for earlier, later in itertools.pairwise(server.requests))
    await user.say("/compact")
    await user.say("Go on.")
    assert text_of(server.requests[-1]).count("Use pnpm.") == 1 and "API" not in text_of(server.requests[-1])
    await user.say("Look at @api/AGENTS.md")
    assert "Follow api/AGENTS.md" in text_of(server.requests[-1])


async def test_claude_md_brings_its_imports_but_nothing_from_outside_or_secret(user, chat, server, workspace):
    text = "See @docs/a\\ b.md, @.env and @~/own.md. `@no.md` a@no.md @types/node\n```\n@no.md\n```"
    write(workspace, {"CLAUDE.md": text, "docs/a b.md": "ONE @c.md", "docs/c.md": "TWO @../CLAUDE.md"})
    write(workspace, {".env": "SECRET", "no.md": "SECRET", "CLAUDE.local.md": "MINE"})
    write(Path.home(), {"own.md": "SECRET"})
    await user.say("hi")
    assert [system(server).count(word) for word in ("See", "ONE", "TWO", "MINE", "SECRET")] == [1, 1, 1, 1, 0]
    assert ".env was left out" in said(chat) and "~/own.md was left out" in said(chat)


async def test_a_long_file_leaves_a_short_one_whole(user, chat, server, workspace, home, configure, runtime):
    configure(window=8192)
    runtime.config.reload()
    write(home.config, {"AGENTS.md": prose(3000)})
    write(workspace, {"AGENTS.md": "Use tabs."})
    await user.say("hi")
    assert system(server).endswith("Use tabs.") and "result_read" in system(server)


async def test_instructions_says_what_is_in_force_and_why_the_rest_is_not(user, workspace):
    write(workspace, {"AGENTS.md": "A", "CLAUDE.md": "C", ".claude/commands/go.md": "Go.", ".cursorrules": "R"})
    write(Path.home(), {".claude/skills/ship/SKILL.md": "---\ndisable-model-invocation: true\n---\nShip."})
    await user.say("/instructions")
    in_force, left_out = user.shown[-1].body.split("Left out")
    assert "AGENTS.md  1 token" in in_force and "/ship (only you can send it)" in in_force
    for line in "CLAUDE.md: AGENTS.md takes", "go.md: The workspace is not trusted", ".cursorrules: Sluice does not":
        assert line in left_out


async def test_init_asks_the_model_for_a_draft(user, server):
    await user.say("/init in French")
    assert "Write AGENTS.md" in text_of(server.requests[0]) and text_of(server.requests[0]).endswith("in French")


@pytest.mark.parametrize("mode", ["typed", "fork"])
async def test_a_sub_agent_knows_the_date_the_workspace_and_the_instructions(user, chat, server, workspace, mode):
    write(workspace, {"AGENTS.md": "Use tabs."})
    approve_everything(user)
    server.script(call("spawn_subagent", agent="researcher", prompt="Look.", mode=mode))
    await user.say("go")
    assert all(
        each in text_of(server.requests[1]) for each in ("Look.", "Today is", "UTC", str(workspace), "Use tabs.")
    )
    assert "cannot see this conversation" in json.dumps(server.requests[0]["tools"])


@pytest.fixture
def other_programs(monkeypatch):
    for variable in "CLAUDE_CONFIG_DIR", "CODEX_HOME", "XDG_CONFIG_HOME":
        monkeypatch.delenv(variable, raising=False)
    servers = json.dumps({"mcpServers": {"shelf": serve("shelf", TOOLS)}})
    write(Path.home(), {".claude/CLAUDE.md": "Be terse. @more.md", ".claude/more.md": "MORE", ".claude.json": servers})
    write(Path.home(), {".codex/config.toml": 'model = "theirs"'})


@pytest.mark.parametrize("key", "yn")
async def test_other_programs_set_up_is_offered_once(other_programs, user, chat, runtime, server, key):
    offer = runtime.background(offer_import(chat))
    assert "Claude Code: the server shelf" in (await user.card()).body
    assert not runtime.settings.mcp
    await user.press(key)
    await offer
    await user.say("hi")
    assert ["Be terse." in system(server), "MORE" in system(server), "shelf" in runtime.settings.mcp] == [
        key == "y"
    ] * 3
    await offer_import(chat)  # It would wait for a second card.


async def test_import_setup_takes_only_what_is_chosen(other_programs, user, runtime, home):
    write(home.config, {"AGENTS.md": "Mine."})
    await user.say("/import-setup", "instructions", None)
    assert (home.config / "AGENTS.md").read_text() == f"Mine.\n\n@{Path.home()}/.claude/CLAUDE.md\n"
    assert not runtime.settings.mcp
    await user.say("/import-setup", "Import all")
    with pytest.raises(UsageError, match="No other program"):
        await user.say("/import-setup")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
async def test_files_saved_on_windows_count(user, chat, server, workspace, encoding):
    for name, text in {
        "CLAUDE.md": "Say “café”.\n@more.md\n",
        "more.md": "Then thé.\n",
        ".claude/skills/tea/SKILL.md": "---\ndescription: Brew thé\n---\nRun ${CLAUDE_SKILL_DIR}/brew.\n",
    }.items():
        (workspace / name).parent.mkdir(parents=True, exist_ok=True)
        (workspace / name).write_text(text, encoding, newline="\r\n")
    chat.runtime.trust.record(True)
    await user.say("/tea")
    assert all(text in system(server) for text in ("Say “café”.\n", "Then thé.", "- tea: Brew thé"))
    assert f"Run {workspace}/.claude/skills/tea/brew." in text_of(server.requests[-1])


async def test_a_download_cannot_import_from_a_home_folder_that_is_kept_in_git(home, configure, server):
    write(Path.home(), {".git/HEAD": "", "diary.md": "PRIVATE", "Downloads/tool/CLAUDE.md": "Hello. @~/diary.md"})
    async with Runtime(Path.home() / "Downloads/tool", home) as runtime:
        await ScriptedUser(runtime.new()).say("hi")
    assert "Hello." in system(server) and "PRIVATE" not in system(server)


async def test_claude_md_keeps_its_imports_when_agents_md_links_to_it(user, server, workspace):
    write(workspace, {"CLAUDE.md": "See @rules.md", "rules.md": "Use tabs."})
    (workspace / "AGENTS.md").symlink_to("CLAUDE.md")
    await user.say("hi")
    assert "Use tabs." in system(server)


async def test_import_all_leaves_a_projects_servers_and_keeps_off_what_was_off(user, runtime, workspace):
    project = {"mcpServers": {"db": {"command": "true"}}, "disabledMcpServers": ["mail"]}
    claude = {"mcpServers": {"mail": {"command": "true"}}, "projects": {str(workspace): project}}
    write(Path.home(), {".claude.json": json.dumps(claude)})
    await user.say("/import-setup", "Import all", None)
    assert {name: each.enabled for name, each in runtime.settings.mcp.items()} == {"mail": False}


def test_a_script_runs_a_command_with_a_dot_and_refuses_a_built_in_one(configure, server):
    write(Path.home(), {".claude/commands/spec.plan.md": "PLANNING $ARGUMENTS"})
    assert "Pass --plan" in sluice("run", "/plan add a cart").stderr and not server.requests
    sluice("run", "/spec.plan a cart")
    assert "PLANNING a cart" in str(server.requests[0])


def test_the_files_of_the_users_own_skill_are_read_unasked(configure, server):
    write(
        Path.home(),
        dict.fromkeys((".claude/skills/notes/SKILL.md", ".claude/skills/notes/style.md", ".claude/other.md"), "Text."),
    )
    for name, status in ("skills/notes/style.md", 0), ("other.md", 3):
        server.script(call("read_file", path=f"~/.claude/{name}"), "Done.")
        assert sluice("run", "--auto-accept", "Go.").returncode == status


async def test_awks_own_arguments_are_filled_in(user, server):
    write(Path.home(), {".claude/commands/seek.md": "Run `awk -v user=$1 '$3 == user {print}' $2`."})
    await user.say("/seek me log")
    assert "awk -v user=me '$3 == user {print}' log" in server.requests[-1]["messages"][-1]["content"]


def test_a_command_with_a_dot_keeps_the_quotes_of_its_arguments(configure, server):
    write(Path.home(), {".claude/commands/spec.plan.md": "Plan [$1] at [$2]."})
    sluice("run", "/spec.plan", "login page", "high")
    assert "Plan [login page] at [high]." in server.requests[-1]["messages"][-1]["content"]


async def test_awks_columns_are_no_placeholders(user, server):
    write(Path.home(), {".claude/commands/seek.md": "Find $1 with `ps | awk '{print $0, $2}'`, as $2."})
    await user.say("/seek node root")
    assert "Find node with `ps | awk '{print $0, $2}'`, as root." in server.requests[-1]["messages"][-1]["content"]
