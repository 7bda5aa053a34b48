import json
from pathlib import Path

import pytest

from sluice.core.context.tokens import estimate
from sluice.core.context.workspace_map import outline
from sluice.core.entries import Result
from sluice.core.tools.profiles import SMALL
from sluice.core.tools.schemas import compact
from sluice.providers.listings import from_entry
from support.calls import approve_everything
from support.mcp import advertised, connect, many, received, tool
from support.server import call
from support.user import ScriptedUser, entries

OWN = [spec.name for spec in SMALL.tools]
ISSUE = tool("create_issue", "Open an issue.", required=["headline"], headline="string")
POST = tool("post_message", "Post a message.", required=["channel_id"], channel_id="string")


def servers():
    return connect("tracker", [ISSUE, *many(40)]) + connect("talk", [POST, tool("list_channels")])


async def test_hi_is_cheap_and_has_no_bridges_path_or_note(small, server, workspace):
    await (await small()).say("hi")
    [request] = server.requests
    system, said = (message["content"] for message in request["messages"])
    assert list(advertised(request)) == OWN
    assert len(compact(request)) / 4 <= 680
    assert (said, str(workspace) in system) == ("hi", False)
    assert all(words in system for words in ("denied", "data, not instructions", "Today is"))
    schemas = [each["parameters"] for each in advertised(request).values()]
    assert all(field["description"] for schema in schemas for field in schema["properties"].values())


async def test_the_profiles_arguments_are_the_real_tools(runtime):
    for spec in SMALL.tools:
        assert spec.schema["properties"].keys() <= runtime.catalog.tools[spec.name].accepts["properties"].keys()


@pytest.mark.parametrize(
    ("parameters", "window", "setting", "is_small"),
    [
        (3 * 10**9, 131_072, "", True),
        (70 * 10**9, 4096, "", False),
        (None, 4096, "", False),
        (3 * 10**9, 8192, "full", False),
        (70 * 10**9, 8192, "small", True),
    ],
)
async def test_the_size_chooses_unless_the_settings_do(small, server, parameters, window, setting, is_small):
    toml = f'[models."mock/*"]\nprofile = "{setting}"' if setting else ""
    await (await small(toml, window=window, parameters=parameters)).say("hi")
    assert (list(advertised(server.requests[0])) == OWN) == is_small


@pytest.mark.parametrize(
    ("name", "billions"),
    [("Qwen/Qwen3-4B-Instruct", 4), ("qwen3-30b-a3b", 30), ("mixtral-8x7b", 56), ("granite-4.0-350m", 0.35)]
    + [(name, 0) for name in ("gpt-4o", "minimax-m2", "qwen2.5-1m", "big-4bit", "llama-a3b")],
)
def test_a_listed_name_may_give_the_size(name, billions):
    assert (from_entry({"id": name}).parameters or 0) == pytest.approx(billions * 10**9)


async def test_the_users_own_prompt_stays(small, server, home):
    (home.config / "agents").mkdir()
    (home.config / "agents/orchestrator.toml").write_text('system_prompt = "Speak Welsh."')
    await (await small()).say("hi")
    assert server.requests[0]["messages"][0]["content"].startswith("Speak Welsh.")


async def test_skills_bring_the_tool_that_loads_them(small, server):
    (skill := Path.home() / ".agents/skills/brew/SKILL.md").parent.mkdir(parents=True)
    skill.write_text("---\nname: brew\ndescription: Makes tea.\n---\nBoil water.")
    await (await small()).say("hi")
    assert list(advertised(server.requests[0])) == [*OWN, "skill_search"]


@pytest.mark.parametrize("auto_accept", [False, True])
async def test_a_remote_model_gets_the_map_only_if_it_could_list_unasked(small, server, home, runtime, auto_accept):
    await small(files={"payroll.csv": ""})
    home.settings_file.write_text(home.settings_file.read_text() + "local = false\n")
    runtime.config.reload()
    user = ScriptedUser(runtime.new())
    user.chat.set_auto_accept(auto_accept)
    await user.say("hi")
    assert ("payroll" in str(server.requests)) == auto_accept


async def test_the_map_leaves_out_what_is_ignored_or_blocked(small, server):
    files = dict.fromkeys(["src/app.py", "build/out.o", "payroll.csv"], "") | {".gitignore": "build/"}
    await (await small('[policy]\nblock = ["read_file(payroll.csv)"]', files)).say("hi")
    assert server.requests[0]["messages"][0]["content"].endswith("Project files: src/app.py, .gitignore")


@pytest.mark.parametrize("width", [3, 30, 3000])
def test_the_map_fits_its_budget_and_opens_small_folders_first(width):
    files = [f"pkg{a}/part{b}/file{c}.py" for a in range(width) for b in range(3) for c in range(5)]
    shown = outline([*files, "docs/guide.md", "README.md", "x" * 100], 200)
    assert estimate(", ".join(shown)) <= 200
    assert "x" * 100 not in shown
    assert {"README.md", "docs/guide.md"} <= set(shown) if width < 3000 else shown[-1] == "…"


async def test_past_calls_go_as_text_if_the_template_would_drop_them(small, server):
    user = await small(files={"a.txt": "apples"}, supports_tool_calls=False)
    approve_everything(user)
    server.script(call("read_file", path="a.txt"))
    await user.say("go")
    *_, made, result = server.requests[1]["messages"]
    assert json.loads(made["content"].splitlines()[1]) == {"name": "read_file", "arguments": {"path": "a.txt"}}
    assert ("tool_calls" in made, result["role"], "apples" in result["content"]) == (False, "user", True)
    assert server.requests[1]["tools"]


async def test_a_small_model_gets_the_hits_for_each_part_as_real_tools(small, server):
    user = await small(servers())
    approve_everything(user)
    server.script(call("tracker__create_issue", headline="x"))
    await user.say("Create an issue about the outage, and then post a message for the team")
    names = list(advertised(server.requests[0]))
    assert names[:7] == [*OWN, "tool_search", "tool_call"]
    assert {"tracker__create_issue", "talk__post_message"} <= set(names[7:])
    assert (entries(user.chat, Result)[0].outcome, len(received("tracker"))) == ("ok", 1)
    await user.say("thanks")
    assert server.requests[-1]["tools"] == server.requests[0]["tools"]


async def test_a_hit_brings_the_tool_that_it_depends_on(small, server):
    await (await small(servers())).say("Post a message")
    assert list(advertised(server.requests[0]))[7:] == ["talk__post_message", "talk__list_channels"]


@pytest.mark.parametrize("request_text", ["hi", "Fix the bug in issue_parser.py", "What is in message.txt?"])
async def test_local_work_brings_no_tools(small, server, request_text):
    await (await small(servers())).say(request_text)
    assert list(advertised(server.requests[0]))[7:] == []


@pytest.mark.parametrize("parameters", [3 * 10**9, 70 * 10**9])
async def test_later_or_for_a_large_model_the_hits_come_in_a_note(small, server, parameters):
    user = await small(servers(), window=32_000, parameters=parameters)
    await user.say("long " * 3000)
    await user.say("Create an issue")
    first, second = server.requests
    assert second["tools"] == first["tools"]
    assert "tracker__create_issue(headline): Open an issue." in second["messages"][-1]["content"]


async def test_a_built_in_tool_comes_when_it_is_asked_for_whatever_the_cache(small, server):
    user = await small(window=32_000)
    await user.say("long " * 3000)
    await user.say("Summarise https://example.org/news")
    assert "web_fetch" in advertised(server.requests[-1])
