import asyncio
import re

import pytest

from sluice.providers.messages import Retrying, Waiting
from sluice.tui.widgets import notices
from sluice.tui.widgets.activity import SPINNER
from support.scenes import card, converse
from support.screen import ENTER, ESC, FOCUS_IN, FOCUS_OUT, SHIFT_TAB, TAB, ctrl, on_screen
from support.server import Say, call
from support.user import until


async def test_the_first_prompt_is_sent(chat):
    async with on_screen(chat, "hello there") as screen:
        await screen.expect("Done.")
        assert "hello there" in screen.text


async def test_the_switch_takes_the_focus_and_works_mid_turn(chat, server):
    server.script(Say("Working on it", hang=True))
    async with on_screen(chat, "go") as screen:
        await screen.expect("Working on it")
        await screen.press(TAB)
        await screen.expect("▸ auto-accept OFF ◂")
        await screen.press(" ")
        await screen.expect("▸ auto-accept ON ◂")
        await screen.press(SHIFT_TAB)  # Here it moves the focus back.
        await screen.expect("◂", gone=True)
        assert chat.runtime.store.open(chat.id).state.auto_accept


async def test_assertive_announcements_outlast_polite_ones_and_typing(chat, monkeypatch):
    monkeypatch.setattr(notices, "SEEN_SECONDS", 0)
    say = chat.runtime.announcer.say
    async with on_screen(chat, greeted=False) as screen:
        for number in range(5):
            say(f"Fault {number}", assertive=True)
        say("All is well")
        await screen.press("typing on")
        for text in "All is well", "Fault 4", "Fault 2", "2 earlier: /announcements":
            await screen.expect(text)
        await screen.press(ctrl("u"), ENTER)
        await screen.expect("Fault", gone=True)


async def test_the_transcript_does_not_jump_with_the_length_of_a_turns_announcements(chat):
    chat.activity.occupy(asyncio.Event().wait)
    async with on_screen(chat, greeted=False) as screen:
        for text, end in ("word " * 20 + "long", "long"), ("Short", "Short"):
            chat.notify(text)
            await screen.expect(end)
            assert len(screen.app.main.notices.lines) == 2
        chat.interrupt()
        await until(lambda: len(screen.app.main.notices.lines) == 1)


@pytest.mark.parametrize("still", [False, True])
async def test_the_activity_line(chat, configure, still):
    configure(f"reduced_motion = {str(still).lower()}")
    chat.runtime.config.reload()
    async with on_screen(chat, greeted=False) as screen:
        chat.activity.occupy(lambda: asyncio.sleep(60))
        chat.emit(Waiting("Reading the prompt, 40%"))
        await screen.expect("Reading the prompt, 40% · ")
        assert any(frame in screen.text for frame in SPINNER) != still
        chat.emit(Retrying("Busy", 50, 2, 5))
        await screen.expect("Retrying (attempt 2 of 5) in ")


async def test_conversations_keep_their_own_draft_and_one_that_waits_shows_a_badge(chat, server):
    server.script(call("write_file", path="a.txt", content="x"))
    async with on_screen(chat, "write it", size=(100, 24)) as screen:
        await screen.expect("Waiting for you")
        await screen.press("first draft", SHIFT_TAB, ctrl("n"))
        await screen.expect("1 waits for approval: Ctrl+O")
        assert "auto-accept OFF" in screen.text
        await screen.press("second draft", ctrl("y"), ctrl("o"))
        await screen.expect("needs approval")
        await screen.press("write", ENTER)
        await screen.expect("first draft")
        assert (chat.runtime.current, len(chat.cards.waiting)) == (chat, 1)
        assert {header.state.draft for header in chat.runtime.store.headers()} == {"first draft", "second draft"}


@pytest.mark.parametrize(
    ("notify", "focus", "calls"),
    [
        ("bell", FOCUS_OUT, ["\a"]),
        ("bell", FOCUS_IN, []),
        ("off", FOCUS_OUT, []),
        ("desktop", FOCUS_OUT, ["\x1b]9;Sluice. Finished: hi\x1b\\"]),
    ],
)
async def test_a_finished_turn_calls_a_user_who_is_away(chat, user, configure, monkeypatch, notify, focus, calls):
    monkeypatch.setenv("TERM", "xterm")
    configure(f'notify = "{notify}"')
    chat.runtime.config.reload()
    async with on_screen(chat, greeted=False) as screen:
        await screen.press(focus)
        await user.say("hi")
        await until(lambda: screen.written[-1:] == ["\x1b]2;hi · Sluice\x1b\\"])
        assert [data for data in screen.written if not data.startswith("\x1b]2;")] == calls
        assert "\x1b]2;Working · hi · Sluice\x1b\\" in screen.written


async def test_a_key_repaints_only_the_draft_and_a_change_of_focus_nothing(chat):
    converse(chat)
    async with on_screen(chat, greeted=False) as screen:
        await screen.press("a")
        await screen.still()
        updates = []
        screen.app._display = lambda _, update: update and updates.append(update)
        await screen.press(FOCUS_OUT, FOCUS_IN)
        await screen.still()
        assert updates == []
        await screen.press("b")
        await screen.still()
        assert [re.findall(r"\[(\d+);1H", update.render_segments(screen.app.console)) for update in updates] == [["23"]]


async def test_no_timer_runs_while_idle_or_while_a_card_waits(chat, server):
    def quiet():
        return sum(not timer.cancelled() for timer in asyncio.get_running_loop()._scheduled) == 1  # That of `until`.

    server.script(call("write_file", path="a.txt", content="x"))
    async with on_screen(chat, "write it") as screen:
        await screen.expect("Waiting for you")
        await until(quiet)
        chat.interrupt()
        await chat.wait()
        await until(quiet)


async def test_any_size_can_be_drawn(chat):
    converse(chat)
    async with on_screen(chat, greeted=False) as screen:
        chat.runtime.background(chat.cards.ask(card()))
        for size, key in ((1, 1), "x"), ((9, 4), ctrl("p")), ((30, 8), "a"), ((60, 16), "\x1b"):
            await screen.pilot.resize_terminal(*size)
            await screen.press(key)
            await screen.still()
        await screen.expect("Ctrl+Y allow once")
        assert "auto-accept OFF" in screen.text


async def test_the_mouse_flips_the_switch_and_places_the_cursor(chat):
    async with on_screen(chat, greeted=False) as screen:
        await screen.press("ac")
        await screen.still()
        await screen.press("\x1b[<0;75;24M\x1b[<0;75;24m", "\x1b[<0;4;23M\x1b[<0;4;23m")
        await screen.expect("auto-accept ON")
        await screen.still()
        await screen.press("b")
        assert screen.draft == "abc"


async def test_esc_stops_a_turn_from_the_transcript_but_closes_its_search_first(chat, server):
    server.script(Say("Working on it", hang=True))
    async with on_screen(chat) as screen:
        await screen.submit("go")
        await screen.expect("Working on it")
        await screen.press(ctrl("f"))
        await screen.expect("Find:")
        await screen.press(ESC)
        await screen.expect("Find:", gone=True)
        assert chat.busy and screen.app.main.keyed is screen.app.main.transcript
        await screen.press(ESC)
        await screen.expect("Stopped.")


async def test_a_line_that_comes_with_its_enter_is_sent(chat):
    async with on_screen(chat) as screen:
        await screen.press("hello\r")
        await screen.expect("Done.")
        await screen.press("one\rtwo\r")
        assert screen.draft == "one\ntwo\n"


async def test_a_conversation_that_is_opened_again_is_live(chat, runtime, server):
    server.script("First.", call("shell", command="touch a"))
    async with on_screen(chat) as screen:
        await screen.submit("herons")
        await screen.expect("First.")
        await screen.press("half a thought", ctrl("n"))
        await until(lambda: chat.id not in runtime.conversations)
        await screen.press(ctrl("o"))
        await screen.expect("Conversations")
        await screen.press(ENTER)
        await screen.expect("half a thought")
        await screen.press(ENTER)
        await screen.expect("Waiting for you")
