"""A server's prompts, resources and instructions, and the user's default arguments."""

import json

import pytest

from sluice.core.entries import User
from sluice.core.errors import ToolError
from support.mcp import TOOLS, advertised, connect, received, tool
from support.user import entries
from support.window import prose, text_of

ARGUMENTS = [{"name": "file", "required": True}, {"name": "focus"}]
PROMPTS = [{"name": "Review code", "description": "Reviews a file", "arguments": ARGUMENTS}]
PAGES = {"wiki://plan.md": "Ship on Friday.", "file:///app/.env": "KEY=1"}


@pytest.mark.parametrize(
    ("typed", "answers", "values"),
    [
        ("a.py it's slow", [], {"file": "a.py", "focus": "it's slow"}),
        ("focus=speed 'a b.py'", [], {"file": "a b.py", "focus": "speed"}),
        ("a.py", [], {"file": "a.py"}),
        ("", ["asked.py"], {"file": "asked.py"}),
    ],
)
async def test_a_prompt_is_a_slash_command(setup, user, chat, typed, answers, values):
    await setup(connect("wiki", TOOLS, prompts=PROMPTS))
    await user.say(f"/wiki:review-code {typed}", *answers)
    assert json.loads(entries(chat, User)[0].text) == values
    await user.say("/help")
    assert "/wiki:review-code FILE [FOCUS]  Reviews a file" in user.shown[-1].body


async def test_the_model_lists_and_reads_resources_through_the_gate(setup, run, cards):
    await setup(connect("wiki", TOOLS, resources=PAGES))
    assert "wiki://plan.md" in (await run("wiki__read_resource")).text
    assert "Ship on Friday." in (await run("wiki__read_resource", uri="wiki://plan.md")).text
    assert len(cards) == 2
    await setup(connect("wiki", TOOLS, resources=PAGES, scopes=["write"]))
    assert "read scope" in (await run("wiki__read_resource", uri="wiki://plan.md")).text


async def test_the_user_attaches_a_resource_but_no_credential(setup, user, chat, server):
    await setup(connect("wiki", TOOLS, resources=PAGES))
    await user.say("Is @wiki:wiki://plan.md, as @bob:said, late?")
    assert "Ship on Friday." in text_of(server.requests[0]) and not chat.runtime.announcer.history
    with pytest.raises(ToolError, match="credentials"):
        await user.say("@wiki:file:///app/.env")


async def test_a_resource_after_the_user_s_own_command_is_attached(setup, user, server, home):
    await setup(connect("wiki", TOOLS, resources=PAGES))
    (home.config / "commands").mkdir()
    (home.config / "commands/check.md").write_text("Check $ARGUMENTS.")
    await user.say("/check @wiki:wiki://plan.md")
    assert "Ship on Friday." in text_of(server.requests[0])


async def test_instructions_reach_the_model_once_and_within_a_budget(setup, user, server):
    await setup(connect("a", TOOLS, instructions="Search first."), connect("b", TOOLS, instructions=prose(20_000)))
    await user.say("one")
    await user.say("two")
    text = text_of(server.requests[-1])
    assert text.count("Search first.") == 1 and "result_read" in text and len(text) < 16_000


async def test_default_arguments_fill_what_a_call_leaves_out(setup, run, cards, server):
    tools = [tool("list_issues", required=["owner", "repo"], owner="string", repo="string"), tool("echo")]
    await setup(connect("hub", tools, defaults={"owner": "acme"}))
    await run("list_issues", repo="site")
    await run("list_issues", repo="site", owner="other")
    await run("echo")
    sent = [each["arguments"] for each in received("hub")]
    assert sent == [{"owner": "acme", "repo": "site"}, {"owner": "other", "repo": "site"}, {}]
    assert "acme" in cards[0].body
    assert advertised(server.requests[0])["hub__list_issues"]["parameters"]["required"] == ["repo"]
