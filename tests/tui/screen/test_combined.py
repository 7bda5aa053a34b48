"""Messages, dialogs and cards when hooks, attachments, commands or another conversation come between."""

import asyncio
import threading

import pytest

from sluice.core.commands import compose
from sluice.core.engine.runtime import Runtime
from sluice.core.entries import TurnEnd, User, UserShell
from support.calls import once_there_is
from support.clock import PATIENCE
from support.formats import picture
from support.screen import ENTER, UP, ctrl, on_screen, pasted
from support.server import Say, call
from support.user import entries, until


@pytest.fixture
def hook(configure, runtime):
    def hook(then):
        configure(f'[[hooks]]\nevent = "before_prompt"\ncommand = "touch ../begun; {once_there_is("../go")}; {then}"\n')
        runtime.config.reload()

    return hook


@pytest.fixture
def slow_file(workspace, monkeypatch):
    """`@slow` is read until the event is set."""
    (workspace / "slow").write_text("text")
    done = threading.Event()
    monkeypatch.setattr(compose, "converted", lambda *_: done.wait(PATIENCE) and None)
    yield done
    done.set()


async def test_a_message_that_is_taken_back_during_a_hook_asks_no_model(chat, hook, server, workspace):
    hook("true")
    async with on_screen(chat) as screen:
        await screen.submit("oops")
        await until((workspace / "../begun").exists)
        await screen.press(UP)
        await until(lambda: screen.draft == "oops")
        (workspace / "../go").touch()
        await until(lambda: entries(chat, TurnEnd))
    assert not server.requests


async def test_a_message_that_is_blocked_off_screen_is_the_draft_on_return(chat, hook, runtime, workspace):
    hook("exit 2")
    async with on_screen(chat) as screen:
        await screen.submit("precious")
        await until((workspace / "../begun").exists)
        await screen.press(ctrl("n"))
        await until(lambda: runtime.current is not chat)
        (workspace / "../go").touch()
        await until(lambda: chat.id not in runtime.conversations)
        assert runtime.open(chat.id).state.draft == "precious"


async def test_a_message_with_a_slow_attachment_is_neither_overtaken_nor_left_behind(chat, runtime, slow_file):
    async with on_screen(chat) as screen:
        await screen.submit("see @slow")
        await screen.submit("then fix it")
        await screen.press(ctrl("n"))
        await until(lambda: runtime.current is not chat)
        slow_file.set()
        await until(lambda: chat.id not in runtime.conversations)
    assert [each.text for each in entries(chat, User)] == ["see @slow", "then fix it"]


async def test_escape_gives_back_a_message_whose_attachment_is_read(chat, slow_file):
    async with on_screen(chat) as screen:
        await screen.submit("see @slow")
        await until(chat.inbox.composing.locked)
        await screen.press("\x1b")
        await until(lambda: not chat.inbox.composing.locked())
        slow_file.set()
        await until(lambda: chat.state.draft == "see @slow")
    assert not entries(chat, User)


async def test_quitting_while_an_attachment_is_read_keeps_the_message(configure, workspace, home, slow_file):
    async with Runtime(workspace, home) as runtime, on_screen(chat := runtime.new()) as screen:
        await screen.submit("/later see @slow")
        await screen.submit("then this")
        await until(chat.inbox.composing.locked)
    slow_file.set()
    async with Runtime(workspace, home) as runtime:
        assert runtime.open(chat.id).state.draft == "see @slow\n\nthen this"


async def test_a_command_of_the_user_s_can_wait_for_the_turn_s_end(chat, server, home):
    (home.config / "commands").mkdir()
    (home.config / "commands/ship.md").write_text("Push everything.")
    server.script(Say(hang=True))
    async with on_screen(chat) as screen:
        await screen.submit("go")
        await until(lambda: server.requests)
        await screen.press("/ship now", ctrl("q"))
        assert (await until(lambda: chat.inbox.follow_ups))[0].text.startswith("Push everything.")


async def test_a_plan_s_card_comes_back_after_a_command(user, chat):
    await user.say("/plan do it")
    first = await user.card()
    await user.say("!echo hi")
    assert entries(chat, UserShell) and (await user.card()).title == first.title


async def test_a_plan_s_card_is_on_screen_after_a_restart(user, chat, runtime):
    await user.say("/plan do it")
    await user.card()
    await runtime.close()
    async with Runtime(runtime.workspace, runtime.home) as again, on_screen(again.open(chat.id)) as screen:
        await screen.expect("Carry out this plan?")


async def test_a_waiting_review_stays_with_its_conversation(user, chat, server, runtime):
    chat.rules.add("conversation", ["edits(**)"])
    server.script(call("write_file", path="a", content="x\n"))
    await user.say("write")
    async with on_screen(chat) as screen:
        await screen.press(ctrl("x"))
        await screen.expect("Changes in")
        await screen.press("c", "fix this", ENTER, pasted("more"))
        await screen.expect("no field here")
        screen.app.main.dialogs.typing = True  # As when it opens while the user types.
        screen.app.main.give_keys(screen.app.main.composer)
        await screen.press(ctrl("n"))
        await until(lambda: chat.id not in runtime.conversations)
        assert not screen.app.main.dialogs.stack and not screen.draft
        assert "fix this" in runtime.open(chat.id).state.draft


async def test_a_conversation_that_was_left_is_freed_when_its_job_ends(user, chat, runtime, workspace):
    await user.enter(f"!{once_there_is('../go')}")
    await until(lambda: chat.jobs.has_foreground)
    await user.say("/background")
    await user.say("/new")
    await asyncio.sleep(0.05)
    assert chat.id in runtime.conversations
    (workspace / "../go").touch()
    await until(lambda: chat.id not in runtime.conversations)


async def test_a_message_is_stored_while_its_attachment_is_read(user, chat, runtime, slow_file):
    await user.say("hello")
    sending = asyncio.create_task(user.say("see @slow"))
    assert await until(lambda: runtime.store.fact(chat.id, "queue", list[str])) == ["see @slow"]
    slow_file.set()
    await sending
    assert not runtime.store.fact(chat.id, "queue", list[str])


@pytest.mark.parametrize(("command", "answer"), [("/undo", True), ("/edit", "Look at")])
async def test_a_message_that_comes_back_keeps_an_image_whose_file_is_gone(user, tmp_path, command, answer):
    (shot := tmp_path / "shot.png").write_bytes(picture())
    await user.say(text := f"Look at {shot}")
    shot.unlink()
    await user.say(command, answer)
    await user.say(text)
    assert [bool(each.image) for each in entries(user.chat, User)[-1].attachments] == [True]


async def test_a_deleted_conversation_s_message_is_not_recalled(chat, runtime):
    async with on_screen(chat) as screen:
        await screen.submit("private words")
        await screen.expect("Done.")
        await screen.press(ctrl("n"))
        await until(lambda: runtime.current is not chat)
        await runtime.delete(chat.id)
        await screen.press(UP, "x")
        assert screen.draft == "x"
