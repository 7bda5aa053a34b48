"""Cards and their keys, through the real loop."""

import json

import pytest

from sluice.core.entries import Decision, Result
from sluice.core.errors import ToolError
from sluice.core.protocol import UNATTENDED, Answer, CallStarted, Edit
from sluice.core.tools.tool import Effects
from support.calls import caller, finished, side_by_side
from support.policy import Declared, offer
from support.server import Say, call
from support.user import entries, until

pytestmark = pytest.mark.usefixtures("furnished")


@pytest.fixture
def request_calls(user, server):
    async def start(*calls):
        server.script(Say(calls=[each.calls[0] for each in calls]), "Done.")
        await user.enter("go")

    return start


def write(path, content="new\n"):
    return call("write_file", path=path, content=content)


def keys(card):
    return "".join(option.key for option in card.options)


def decisions(chat):
    return [(made.decision, made.by) for made in entries(chat, Decision)]


async def test_a_card_shows_the_diff_and_the_category(request_calls, user, chat, workspace):
    chat.update(auto_accept=True)
    await request_calls(call("edit_file", path="a.txt", old="foo", new="new"))
    card = await user.press("y")
    assert "-foo\n+new" in card.body and card.reason == "It changes a file." and not card.auto_accept_helps
    assert keys(card) == "yanrefs"
    await finished(chat)
    assert (workspace / "a.txt").read_text() == "new\n"
    assert decisions(chat) == [("run", "user")]
    assert any("It changes a file." in said.text for said in chat.runtime.announcer.history)


async def test_a_card_spells_out_what_cannot_be_seen(request_calls, user):
    await request_calls(call("shell", command="echo a\x1b[8m\u202e\r" + "x" * 9000))
    card = await user.press("n")
    assert card.body == "echo a‹ESC›[8m‹U+202E›‹CR›" + "x" * 9000


async def test_a_reason_reaches_the_model(request_calls, user, chat, workspace):
    await request_calls(write("new.txt"))
    await user.press("r", None)
    assert chat.cards.waiting
    await user.press("r", "Use the docs folder")
    result = await finished(chat)
    assert result.outcome == "denied" and "Use the docs folder" in result.text
    assert not (workspace / "new.txt").exists()


async def test_switching_auto_accept_on_answers_only_the_read(request_calls, user, chat):
    await request_calls(call("read_file", path="a.txt"), write("new.txt"))
    assert (await user.card()).auto_accept_helps
    chat.set_auto_accept(True)
    assert (await user.press("n")).title == "write_file new.txt"
    await finished(chat)
    assert decisions(chat) == [("run", "auto-accept"), ("deny", "user")]


async def test_a_rule_is_shown_first_and_covers_more_than_one_string(request_calls, user, chat, runtime):
    await request_calls(call("shell", command="grep foo a.txt"), call("shell", command="grep bar b.txt"))
    await user.press("a", "shell(", "shell(grep *)", "workspace")
    assert user.shown[0] == ("Allow by this rule", "shell(grep *)")
    assert "is not a rule" in user.shown[1][0]
    assert (await finished(chat)).text == "bar\n"
    assert decisions(chat) == [("run", "rule")] * 2
    assert runtime.new().rules.saved("workspace") == ["shell(grep *)"]


async def test_only_the_uncovered_part_of_a_chain_is_asked_about(request_calls, user, chat, policy):
    policy(allow=["shell(cd *)"])
    await request_calls(call("shell", command="cd sub && touch x"))
    card = await user.press("a", ..., "conversation")
    assert user.shown[0][1] == "shell(touch x)" and "cd" not in card.reason
    assert not (await finished(chat)).is_error


async def test_one_key_allows_reads_and_another_edits(request_calls, user, chat, runtime):
    reads = call("read_file", path="a.txt"), call("shell", command="cat b.txt"), call("list_dir", path="src")
    await request_calls(*reads, write("x"), call("edit_file", path="x", old="new", new="old"), write(".envrc"))
    await user.press("w")
    await user.press("f")
    assert keys(await user.press("n")) == "ynre"
    await finished(chat)
    assert decisions(chat) == [("run", "rule")] * 5 + [("deny", "user")]
    assert runtime.new().rules.in_force().allow == ()


async def test_edited_arguments_are_judged_afresh(request_calls, user, chat, policy, workspace, server):
    policy(block=["write_file(vendor/**)"])
    await request_calls(write("x"), write("y"))
    await user.press("e", "{", '{"path": 1}', json.dumps({"path": "z", "content": "mine"}))
    assert (await user.press("y")).title == "write_file z"
    await user.press("e", json.dumps({"path": "vendor/a", "content": ""}))
    await finished(chat)
    assert (workspace / "z").read_text() == "mine" and not (workspace / "x").exists()
    assert decisions(chat) == [("run", "user"), ("refuse", "policy")]
    assert entries(chat, Decision)[0].arguments == {"path": "z", "content": "mine"}
    told = [message["content"] for message in server.requests[-1]["messages"] if message["role"] == "tool"]
    assert [text.count("The user changed the arguments") for text in told] == [1, 1]


async def test_a_command_is_edited_as_plain_text(request_calls, user, chat):
    chat.update(auto_accept=True)
    await request_calls(call("shell", command="touch x"))
    await user.press("e", "cat a.txt")
    assert (await finished(chat)).text.endswith("foo\n")


async def test_like_calls_are_shown_and_answered_together(request_calls, user, chat, workspace):
    await request_calls(write("x", "one"), write(".env.new"), write("y", "two"), call("shell", command="touch z"))
    await user.press("t")
    assert (await user.press("t")).title == "2 write_file calls"
    assert (await user.press("t")).title == "write_file x"
    card = await user.press("y")
    assert card.title == "2 write_file calls" and "+one" in card.body and "+two" in card.body
    await until(lambda: chat.cards.waiting and chat.cards.waiting[0].title != "write_file x")
    assert (await user.press("n")).title == "write_file .env.new"
    assert (await user.press("n")).title == "shell touch z"
    await finished(chat)
    assert (workspace / "y").read_text() == "two"


async def test_reads_wait_side_by_side_and_can_be_denied_together(request_calls, user, chat):
    await request_calls(*(call("read_file", path=name) for name in ("a.txt", "b.txt", "README.md")))
    await until(lambda: len(chat.cards.waiting) == 3)
    await user.press("t")
    await user.press("n")
    await finished(chat)
    assert decisions(chat) == [("deny", "user")] * 3


async def test_plan_mode_refuses_a_call_that_waits(request_calls, user, chat):
    await request_calls(write("x"))
    await user.card()
    chat.set_plan(True)
    assert "Plan mode" in (await finished(chat)).text


async def test_a_path_that_became_a_link_is_asked_about_again(request_calls, user, chat, workspace):
    await request_calls(call("read_file", path="a.txt"))
    await user.card()
    (workspace / "a.txt").unlink()
    (workspace / "a.txt").symlink_to(".env")
    await user.press("y")
    assert (await user.press("n")).reason.startswith("It reaches credentials (")
    assert (await finished(chat)).outcome == "denied"


async def test_an_edit_made_while_the_card_waits_is_kept(request_calls, user, chat, workspace):
    await request_calls(call("edit_file", path="a.txt", old="foo", new="x"))
    await user.card()
    (workspace / "a.txt").write_text("foo, and mine\n")
    await user.press("y")
    assert (await finished(chat)).is_error
    assert (workspace / "a.txt").read_text() == "foo, and mine\n"


@pytest.mark.parametrize(
    ("asked", "remedy"),
    [
        (call("read_file", path="a.txt"), "--auto-accept would allow it."),
        (write("src/x.py"), "--allow 'write_file(src/**)' would allow it."),
        (call("shell", command="while false; do :; done"), "--allow shell would allow it."),
        (call("read_file", path=".env"), "No flag allows it: approve it in a chat."),
    ],
)
async def test_with_nobody_to_ask_the_flag_is_named(request_calls, chat, asked, remedy):
    chat.runtime.capabilities = UNATTENDED
    await request_calls(asked)
    await finished(chat)
    (made,) = entries(chat, Decision)
    assert (made.decision, made.by) == ("deny", "unattended") and made.reason.endswith(remedy)


async def test_whatever_goes_wrong_becomes_one_result(request_calls, chat):
    class Broken(Declared):
        async def run(self, args, use):
            raise (args and ToolError("refused")) or KeyError("bug")

    offer(chat, Broken("peek"))
    chat.update(auto_accept=True)
    started = []
    chat.subscribe(lambda event: isinstance(event, CallStarted) and started.append(event.call_id))
    broken = call("srv__peek"), call("srv__peek", a=1)
    await request_calls(call("nonesuch"), Say(calls=[("read_file", "{[")]), call("read_file"), *broken)
    await finished(chat)
    results = entries(chat, Result)
    assert [result.outcome for result in results] == ["failed"] * 5
    assert sorted(started) == sorted(result.call_id for result in results)


async def test_an_interrupt_closes_the_cards_and_answers_every_call(request_calls, chat):
    await request_calls(call("read_file", path="a.txt"), call("read_file", path="b.txt"), write("x"))
    await until(lambda: len(chat.cards.waiting) == 2)
    chat.interrupt()
    await chat.wait()
    assert not chat.cards.waiting
    assert [result.outcome for result in entries(chat, Result)] == ["not run"] * 3


async def test_a_tool_can_insist_on_a_card(request_calls, user, chat, policy):
    policy(allow=["srv__*"])
    tool = offer(chat, Declared("recall", inner=(Effects("x", read_only=True, must_ask="It leaves this machine."),)))
    await request_calls(call("srv__recall"))
    assert (await user.press("y")).reason == "It leaves this machine."
    await finished(chat)
    assert tool.ran == [{}]


async def test_grep_leaves_out_credentials_and_paths_under_a_rule(user, server, chat, policy):
    policy(ask=["read_file(private/**)"])
    chat.update(auto_accept=True)
    text = (await caller(user, server)("grep", pattern="hunter2|diary|foo")).text
    assert "foo" in text and "hunter2" not in text and "dear" not in text


async def test_discarding_work_asks_despite_a_broad_rule(request_calls, user, policy):
    policy(allow=["shell"])
    await request_calls(call("shell", command="git reset --hard"))
    assert "delete or destroy" in (await user.press("n")).reason


async def test_a_batch_keeps_each_call_s_warning(request_calls, user, workspace):
    (workspace / ".env").write_text("A=1\n")
    await request_calls(call("shell", command="mkdir out"), call("shell", command="grep -r A ."))
    await user.press("t")
    await until(lambda: len(user.chat.cards.waiting) == 2)
    assert "it can also read" in (await user.press("n")).body


async def test_the_model_hears_that_a_call_failed_with_the_user_s_arguments(request_calls, user, chat, server):
    chat.update(auto_accept=True)
    await request_calls(call("read_file", path="a.txt"), call("edit_file", path="a.txt", old="foo", new="bar"))
    chat.apply(Answer((await user.card()).id, Edit({"path": "a.txt", "old": "absent", "new": "bar"})))
    await finished(chat)
    assert "The user changed the arguments" in server.requests[-1]["messages"][-1]["content"]


async def test_the_cards_of_sub_agents_of_one_kind_name_their_tasks(user, chat, server):
    chat.rules.add("conversation", ["spawn_subagent"])
    side_by_side(server, *[[call("shell", command="touch a")]] * 2)
    await user.enter("go")
    await until(lambda: len(chat.cards.waiting) == 2)
    assert sorted(card.reason[-8:] for card in chat.cards.waiting) == ["“Task 0”", "“Task 1”"]


async def test_a_block_rule_that_is_written_while_a_card_waits_holds(request_calls, user, chat, configure, workspace):
    await request_calls(write("x"))
    await user.card()
    configure('[policy]\nblock = ["edits(**)"]')
    await user.press("y")
    assert (await finished(chat)).outcome == "denied" and not (workspace / "x").exists()
