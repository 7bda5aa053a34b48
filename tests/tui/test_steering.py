"""Jobs, questions, the plan card and the user's own commands, in each frontend."""

import pytest

from sluice.core.entries import Result, UserShell
from sluice.tui.widgets import card as card_module
from support.files import write
from support.screen import ENTER, ctrl, on_screen
from support.server import call
from support.terminal import Terminal, sluice
from support.user import entries, until
from support.window import text_of

pytestmark = pytest.mark.usefixtures("configure")
QUESTION = call("ask_user", question="Which store?", choices=["Postgres", "SQLite"])


async def test_ctrl_b_sends_a_command_to_the_background_and_otherwise_moves_the_cursor(chat):
    async with on_screen(chat, greeted=False) as screen:
        await screen.press(*"!sleep 60", ctrl("b"), "0")
        assert screen.draft == "!sleep 600"
        await screen.press(ENTER)
        await until(lambda: chat.jobs.has_foreground)
        await screen.press(ctrl("b"))
        await screen.expect("job 1")
        await until(lambda: not chat.busy)
        assert entries(chat, UserShell)[0].job == 1 and chat.jobs.running


async def test_the_allow_key_does_not_answer_a_question(chat, server, monkeypatch):
    monkeypatch.setattr(card_module, "DEAF_SECONDS", 0)
    server.script(QUESTION, "Noted.")
    async with on_screen(chat, greeted=False) as screen:
        await screen.press(*"go", ENTER)
        await screen.expect("2. SQLite")
        await screen.press(ctrl("y"), "2")
        await screen.expect("Noted.")
        assert entries(chat, Result)[0].text == "The user chose: SQLite"


def test_plain_sends_the_model_s_command_to_the_background(server, workspace):
    server.script(call("shell", command="touch started; sleep 600"), "It runs.")
    with Terminal("--plain", "go", rows=80) as terminal:
        terminal.expect("1. allow once")
        terminal.submit("1")
        terminal.until((workspace / "started").exists)
        terminal.submit("/background")
        terminal.expect("It runs.")
        assert "job 1" in terminal.text


def test_a_script_approves_a_plan_and_answers_a_question_in_plain(server):
    server.script("The plan.", QUESTION, "Noted.")
    said = sluice("--plain", stdin="/plan add a store\n1\n2\n").stdout
    assert "I approve the plan" in text_of(server.requests[1]) and "chose: SQLite" in text_of(server.requests[2])
    assert said.count("2. SQLite") == 1


def test_a_plan_that_a_run_made_is_approved_in_a_later_chat(server):
    server.script("The plan.", "Done.")
    sluice("run", "--plan", "add a store")
    assert "Carry out this plan?" in sluice("--plain", "-c", stdin="1\n").stdout
    assert "I approve the plan" in text_of(server.requests[1])


def test_run_sends_a_command_of_the_user_s_and_other_slashes_as_text(server, home):
    write(home.config, {"commands/review.md": "List the faults of $ARGUMENTS."})
    sluice("run", "/review", "the diff", stdin="+a")
    sluice("run", "/etc", "is what?")
    assert text_of(server.requests[0]).endswith("List the faults of the diff.\n\n+a")
    assert text_of(server.requests[1]).endswith("/etc is what?")


def test_run_says_that_a_hook_blocked_its_message(server, configure):
    configure('[[hooks]]\nevent = "before_prompt"\ncommand = "echo Private. >&2; exit 2"')
    run = sluice("run", "the payroll")
    assert (run.returncode, run.stderr) == (1, "The before_prompt hook blocked your message: Private.\n")
    assert not server.requests
