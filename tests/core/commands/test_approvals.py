import asyncio

from sluice.core.gate import rules
from sluice.core.protocol import UNATTENDED
from support.calls import caller
from support.server import call


async def test_rules_are_listed_added_and_removed_wherever_they_are_kept(user, chat, runtime, configure, home):
    configure('[policy]\nblock = ["shell(git push *)"] # Mine.')
    runtime.config.reload()
    runtime.allow = ("glob",)
    chat.rules.save("conversation", ["reads(**)"])
    await user.enter("/rules", (None, "add"), "shell(make *)")
    assert [(row.label, *row.columns) for row in user.shown[-1].rows] == [
        ("shell(git push *)", "block", "config.toml"),
        ("glob", "allow", "--allow"),
        ("reads(**)", "allow", "this conversation"),
        ("shell(make *)", "allow", "this workspace"),
    ]
    await user.enter("/rules", "push", True, "glob", True, "reads", True, "make", False, "make", True)
    assert chat.rules.in_force() == rules.Rules()
    assert "push" not in home.settings_file.read_text()


async def test_the_audit_says_who_decided_and_why_for_sub_agents_too(user, chat, server, runtime):
    runtime.capabilities, runtime.allow = UNATTENDED, ("spawn_subagent(critic)",)
    chat.update(auto_accept=True)
    await caller(user, server)("write_file", path="x", content="")
    server.script(call("spawn_subagent", agent="critic", prompt="look"), call("list_dir", path="."))
    await user.say("go")
    await user.enter("/audit")
    body = user.shown[-1].body
    assert "(sub-agent) list_dir .\n    ran by auto-accept" in body
    assert "ran by rule: The rule spawn_subagent(critic) (--allow)" in body
    assert "write_file x\n    denied by unattended: Held by policy: state-changing" in body


async def test_the_audit_lists_a_decision_once_though_a_forked_sub_agent_has_a_copy(user, server, runtime):
    runtime.allow = "spawn_subagent", "list_dir"
    server.script(call("list_dir", path="."), call("spawn_subagent", agent="fork", prompt="look", mode="fork"))
    await user.say("go")
    await user.enter("/audit list_dir .")
    assert user.shown[-1].body.count("list_dir .") == 1 and "sub-agent" not in user.shown[-1].body


async def test_trust_is_asked_once_and_again_after_a_change(user, chat, runtime, workspace):
    await chat.trust_check.offer()  # There is nothing to ask about.
    (workspace / ".mcp.json").write_text('{"mcpServers": {}}')
    offered = asyncio.create_task(chat.trust_check.offer())
    assert "mcpServers" in (await user.press("y")).body
    await offered
    await chat.trust_check.offer()
    assert runtime.trust.granted

    (workspace / ".sluice/agents").mkdir(parents=True)
    (workspace / ".sluice/agents/prompt.md").write_text("one")
    assert not runtime.trust.granted
    offered = asyncio.create_task(chat.trust_check.offer())
    await user.card()
    (workspace / ".sluice/agents/prompt.md").write_text("two")
    await user.press("y")
    assert "two" in (await user.press("n")).body
    await offered
    await chat.trust_check.offer()
    assert not runtime.trust.granted

    await user.enter("/trust", True)
    assert runtime.trust.granted
    await user.enter("/trust", True)
    assert not runtime.trust.granted
