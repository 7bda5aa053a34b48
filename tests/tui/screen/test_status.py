"""The status line, the empty conversation, and the keys for what waits on a turn."""

import asyncio
from pathlib import Path

import pytest

from sluice.core.entries import User
from sluice.providers.messages import Usage
from sluice.tui.plain.narrator import introduce
from support.screen import ESC, FOCUS_IN, TAB, ctrl, on_screen
from support.server import Say, call
from support.terminal import Terminal, sluice


def status(screen):
    return " ".join(screen.text.split("\n")[-1].split())


@pytest.fixture
def head(workspace):
    (workspace / ".git").mkdir()
    (workspace / ".git/HEAD").write_text("ref: refs/heads/fix/quotes\n")
    return workspace / ".git/HEAD"


@pytest.mark.parametrize(
    ("width", "ending"),
    [
        (
            220,
            "fix/quotes · mock/model · context 25% of 32k · $0.12 · cache 50% allows shell(make *) plan mode",
        ),
        (95, "project · fix/quotes · mock/model · context 25% · $0.12 1 rule plan mode"),
        (60, "project · model · 25% 1 rule plan"),
        (40, "model · 25% plan"),
    ],
)
async def test_the_status_line_gives_way_as_it_narrows(chat, head, width, ending):
    chat.update(plan=True, context_tokens=8000, window=32000, spent=Usage(100, 50, 10, 0.12))
    async with on_screen(chat, size=(width, 24), greeted=False) as screen:
        chat.rules.add("conversation", ["shell(make *)"])
        await screen.still()
        assert status(screen).endswith(f"{ending} auto-accept OFF") and "…" not in status(screen)


@pytest.mark.parametrize("keys", [FOCUS_IN, "a"])
async def test_the_branch_is_read_again_when_the_user_comes_back(chat, head, keys):
    async with on_screen(chat, greeted=False) as screen:
        await screen.expect("fix/quotes")
        head.write_text("0123456789abcdef\n")
        await screen.press(keys)
        await screen.expect("· 0123456 ·")


async def test_a_message_is_queued_for_after_the_turn_and_comes_back_when_it_is_stopped(chat, server):
    server.script(Say("Half", hang=True))
    async with on_screen(chat) as screen:
        await screen.submit("Go")
        await screen.expect("Ctrl+Q after the turn")
        await screen.press("Then test", ctrl("q"))
        await screen.expect("After the turn: Then test")
        assert (chat.inbox.queue, chat.inbox.follow_ups) == ([], [User("Then test")])
        await screen.press(ESC)
        await screen.expect("❯ Then test")


@pytest.mark.parametrize(("flags", "choice"), [((), "\r"), (("--plain",), "1\r")])
def test_a_bare_resume_opens_the_picker_and_flags_apply_to_the_choice(configure, server, flags, choice):
    server.script("An earlier answer.")
    sluice("run", "An earlier question")
    with Terminal(*flags, "-r", "--plan") as terminal:
        terminal.expect("An earlier question")
        terminal.read(0.6)
        terminal.type(choice)
        terminal.expect("Sluice: An earlier answer." if flags else "❯ An earlier question")
        terminal.submit("/plan")
        terminal.expect("Plan mode is off")


def test_a_bare_resume_is_refused_without_a_screen(configure):
    done = sluice("run", "hello", "-r")
    assert done.returncode == 2 and "needs an ID" in done.stderr


async def test_an_empty_conversation_lists_what_was_loaded(chat, workspace):
    (workspace / "AGENTS.md").write_text("Run the tests.")
    (skill := Path.home() / ".agents/skills/release").mkdir(parents=True)
    (skill / "SKILL.md").write_text("---\nname: release\ndescription: Cut a release.\n---\nTag it.")
    async with on_screen(chat) as screen:
        await screen.expect("Loaded      AGENTS.md")
        await screen.expect("1 skill: release")
    with Terminal("--plain") as terminal:
        terminal.expect("Loaded: AGENTS.md; 1 skill: release")


async def test_tasks_jobs_and_a_question_each_have_their_place(chat, server, user, monkeypatch):
    monkeypatch.setattr("sluice.tui.widgets.activity.SLOW_SECONDS", 0)
    question = call("ask_user", question="Which?", choices=["This one", "That one"])
    server.script(call("task_list", done=["Read"], active=["Test"], pending=["Fix"]), call("shell", command="sleep 60"))
    server.script(question, "Done.")
    async with on_screen(chat) as screen:
        await screen.submit("Go")
        await user.press("y")
        await screen.expect("to the background")
        await screen.expect("▶ Test\n  ○ Fix")
        chat.jobs.send_to_background()
        await screen.expect("2. That one")
        await screen.press(TAB)
        await screen.expect("1–2 choose   o other answer   n do not answer")
        assert "tasks 1/3 · 1 job" in status(screen) and "The user sent it" not in screen.text


async def test_effort_and_the_spending_limit_are_shown(chat):
    async with on_screen(chat, size=(160, 24), greeted=False) as screen:
        chat.update(effort="high", max_cost=2.5)
        await screen.expect("effort high · context 0% · $0 of $2.5")
    assert "Effort high. Spending limit $2.5." in introduce(chat)


@pytest.mark.parametrize("line", ["/plan add codes", "!touch ran"])
async def test_a_command_that_was_to_wait_does_not_run_at_once(chat, server, workspace, line):
    server.script(Say("Half", hang=True))
    async with on_screen(chat) as screen:
        await screen.submit("Go")
        await screen.expect("Half")
        await screen.press(line, ctrl("q"))
        await screen.expect("Only a message can wait")
        await screen.expect(f"❯ {line}" if line[0] == "/" else line[1:])
        assert not chat.state.plan and not (workspace / "ran").exists()


async def test_a_command_typed_straight_after_an_undo_does_not_join_its_message(chat, server):
    async with on_screen(chat) as screen:
        await screen.submit("Go")
        await screen.expect("Done.")
        await chat.wait()
        await screen.submit("/undo conversation")
        await screen.expect("Go back")
        await asyncio.sleep(0.6)
        await screen.press("y")
        await screen.expect("Went back")
        await screen.submit("/redo")
        await screen.expect("Bring back")
        assert len(server.requests) == 1


async def test_a_call_that_was_stopped_at_its_card_keeps_its_command(chat, server):
    server.script(call("shell", command="touch ran"))
    async with on_screen(chat) as screen:
        await screen.submit("Go")
        await screen.expect("touch ran")
        await screen.press(ESC)
        await chat.wait()
    async with on_screen(chat) as screen:
        await screen.expect("shell touch ran · not run")
