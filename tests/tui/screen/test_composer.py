import pytest

from sluice.core.entries import User
from support.screen import BACKSPACE, DOWN, ENTER, ESC, TAB, UP, ctrl, on_screen, pasted
from support.server import Say
from support.user import entries, until


def sent(chat):
    return [message.text for message in entries(chat, User)]


@pytest.mark.parametrize("newline", ["\n", "\x1b[13;2u", "\x1b\r"])
async def test_enter_sends_and_the_other_keys_break_the_line(chat, newline):
    async with on_screen(chat) as screen:
        await screen.press(ENTER, "one", newline, "twoo", BACKSPACE, ENTER)
        await screen.expect("Done.")
        assert (sent(chat), screen.draft, chat.state.draft) == (["one\ntwo"], "", "")


@pytest.mark.parametrize("wrapped", [pasted, str])
async def test_a_paste_is_one_draft_and_sends_nothing(chat, wrapped):
    async with on_screen(chat) as screen:
        await screen.press(wrapped("one\r\n\ttwo\r\nthree\r\n"))
        assert (screen.draft, sent(chat)) == ("one\n\ttwo\nthree\n", [])


async def test_a_large_paste_folds_and_is_sent_whole(chat):
    log = "\n".join(f"line {n}" for n in range(500))
    async with on_screen(chat) as screen:
        await screen.press("see ", pasted(log))
        await screen.expect("see [Pasted 500 lines]")
        await screen.press(ENTER)
        assert await until(lambda: sent(chat)) == [f"see {log}"]


async def test_a_paste_past_the_limit_is_refused(chat):
    async with on_screen(chat) as screen:
        await screen.press("kept", pasted("x" * 16_000_001))
        await screen.expect("Put it in a file")
        assert screen.draft == "kept"


async def test_an_error_keeps_the_draft(chat):
    async with on_screen(chat) as screen:
        await screen.submit("/nonesuch thing")
        await screen.expect("There is no command /nonesuch")
        assert screen.draft == "/nonesuch thing"


async def test_up_recalls_and_never_replaces_what_was_typed(chat, user):
    await user.say("first")
    await user.say("second")
    async with on_screen(chat.runtime.new()) as screen:
        for key, draft in (
            (UP, "second"),
            (UP, "first"),
            (UP, "first"),
            (DOWN, "second"),
            (DOWN, ""),
            ("x", "x"),
            (UP, "x"),
        ):
            await screen.press(key)
            assert screen.draft == draft


async def test_the_queue_shows_can_be_edited_and_comes_back_after_an_interrupt(chat, server):
    server.script(Say("Thinking it over", hang=True))
    async with on_screen(chat) as screen:
        await screen.submit("go")
        await screen.expect("Thinking it over")
        await screen.submit("also this")
        await screen.expect("Queued: also this")
        await screen.press(UP)
        assert (screen.draft, chat.inbox.queue) == ("also this", [])
        await screen.press("!", ENTER, "half typed", ESC)
        await until(lambda: screen.draft == "also this!\n\nhalf typed")
        assert sent(chat) == ["go"]


async def test_slash_commands_complete(chat):
    async with on_screen(chat) as screen:
        await screen.press("/imp")
        await screen.expect("/import FILE")
        await screen.press(ENTER)
        assert screen.draft == "/import "
        await screen.press(ctrl("u"), "/aut", ENTER)
        await screen.expect("auto-accept ON")


async def test_files_complete_and_enter_sends_once_there_is_nothing_to_add(chat, workspace):
    (workspace / "my docs").mkdir()
    for name in "my docs/plan.md", "notes.txt", "notes.txt.bak":
        (workspace / name).write_text("text")
    async with on_screen(chat) as screen:
        await screen.press("read @pln")
        await screen.expect("my docs/plan.md")
        await screen.press(TAB, "and @notes.txt", ENTER)
        assert await until(lambda: sent(chat)) == ['read @"my docs/plan.md" and @notes.txt']


async def test_the_palette_runs_a_command_and_leaves_the_draft(chat):
    async with on_screen(chat) as screen:
        await screen.press("my words", ctrl("p"), "/plan", ENTER)
        await screen.expect("plan mode   auto")
        assert screen.draft == "my words"
