import asyncio

import pytest

from sluice.core.protocol import Allow, Card, Option
from sluice.tui.widgets import card as card_module
from support.clock import PATIENCE
from support.scenes import card
from support.screen import END, ENTER, ESC, SHIFT_TAB, TAB, ctrl, on_screen, pasted
from support.server import call
from support.user import until


@pytest.fixture
def patient(monkeypatch):
    """The half second has passed."""
    monkeypatch.setattr(card_module, "DEAF_SECONDS", 0)


def ask(chat, title="shell make", **more):
    async def key_pressed():
        return (await chat.cards.ask(card(title, **more))).reason

    return chat.runtime.background(key_pressed())


async def test_typing_and_pasting_never_answer(chat, patient):
    async with on_screen(chat, greeted=False) as screen:
        asked = ask(chat)
        await screen.expect("Waiting for you: shell make")
        await screen.press(*"yes, type 1", "x\ty\ty", TAB, pasted("y"), "y")
        assert (asked.done(), screen.draft) == (False, "yes, type 1x\ty\tyyy")


@pytest.mark.parametrize("keys", [(TAB, "y"), (ctrl("y"),)])
async def test_a_card_is_deaf_at_first_and_so_is_the_next(chat, monkeypatch, keys):
    monkeypatch.setattr(card_module, "DEAF_SECONDS", 60)
    async with on_screen(chat, greeted=False) as screen:
        first, second = ask(chat), ask(chat, "shell make install")
        await screen.expect("1 of 2")
        await screen.press(*keys)
        assert not first.done()
        screen.app.main.cards._shown_at -= 60
        await screen.press(keys[-1], keys[-1])
        await screen.expect("make install")
        await screen.press(keys[-1])
        assert (await first, second.done()) == ("y", False)


async def test_the_focus_goes_to_the_next_card_and_then_to_the_draft(chat, patient):
    async with on_screen(chat, greeted=False) as screen:
        first, second = ask(chat), ask(chat, "shell make install")
        await screen.expect("1 of 2")
        await screen.press(TAB, "n")
        await screen.expect("make install")
        await screen.press("a")
        await screen.expect("Waiting for you", gone=True)
        await screen.press("y")
        assert (await first, await second, screen.draft) == ("n", "a", "y")


async def test_other_letters_lead_from_the_card_back_to_the_draft(chat, patient):
    async with on_screen(chat, greeted=False) as screen:
        asked = ask(chat)
        await screen.expect("Waiting for you")
        await screen.press(TAB, ENTER, "hey")
        assert (asked.done(), screen.draft) == (False, "hey")


async def test_tab_goes_to_a_new_card_first_from_anywhere(chat, patient):
    async with on_screen(chat, greeted=False) as screen:
        await screen.press(TAB)
        asked = ask(chat)
        await screen.expect("Waiting for you")
        await screen.press(TAB, "n")
        assert await asyncio.wait_for(asked, PATIENCE) == "n"


@pytest.mark.parametrize("size", [(60, 16), (80, 24), (120, 40)])
async def test_all_of_a_long_card_can_be_read(chat, size):
    async with on_screen(chat, size=size, greeted=False) as screen:
        title, body = "shell " + "x" * 900 + " TITLE_END", "echo ok\n" * 200 + "BODY_END"
        extra = {"w": "allow reads inside the workspace", "t": "allow these 12 calls of the same kind together"}
        ask(chat, title, body=body, reason="It is long. " * 20, syntax="shell", extra=extra)
        chat.runtime.announcer.say("A fault in many words. " * 20, assertive=True)
        await screen.press("a\nb\nc")
        await screen.expect("More lines")
        await screen.press(TAB)
        await screen.expect("allow once")
        for _ in range(30):
            await screen.press("\x1b[B")
            if "TITLE_END" in screen.text:
                break
        else:
            pytest.fail(screen.text)
        await screen.press(END)
        await screen.expect("BODY_END")
        assert "auto-accept OFF" in screen.text


async def test_turning_auto_accept_on_answers_a_waiting_read(chat, server, workspace):
    (workspace / "a.txt").write_text("hello")
    server.script(call("read_file", path="a.txt"))
    async with on_screen(chat) as screen:
        await screen.submit("read it")
        await screen.expect("Waiting for you")
        await screen.press(SHIFT_TAB)
        await screen.expect("Done.")
        assert "auto-accept ON" in screen.text


async def test_escape_stops_the_turn_and_the_card_goes(chat, server, workspace):
    server.script(call("write_file", path="a.txt", content="hello"))
    async with on_screen(chat) as screen:
        await screen.submit("write it")
        await screen.expect("Waiting for you")
        await screen.press(TAB, ESC)
        await until(lambda: not chat.busy)
        await screen.expect("Waiting for you", gone=True)
        assert not (workspace / "a.txt").exists()


async def test_a_one_line_edit_fits_with_its_reason_once_and_one_row_of_keys(chat, server, workspace):
    (workspace / "a.py").write_text("".join(f"line_{n} = {n}\n" for n in range(1, 20)))
    server.script(call("read_file", path="a.py"), call("edit_file", path="a.py", old="= 9\n", new="= 90\n"))

    def keys():
        return [row[2:] for row in screen.text.split("a file.\n")[1].split("\n") if row[:1] in "▎▌" and row]

    async with on_screen(chat) as screen:
        await screen.press(SHIFT_TAB)
        await screen.submit("go")
        await screen.expect("12   line_12")
        assert "6   line_6" in screen.text and "More lines" not in screen.text
        assert screen.text.count("It changes a file.") == 1 and "policy" not in screen.text
        assert keys() == ["Tab to answer   Ctrl+Y allow once"]
        await screen.press(TAB)
        assert keys() == ["y allow once  a rule  n deny  r say why  e edit  f all edits  s work mode"]


async def test_the_allow_key_is_named_for_what_it_does(chat):
    card = Card("Trust this workspace?", "", "It has settings of its own.", [Option("y", "trust", Allow())])
    async with on_screen(chat, greeted=False) as screen:
        chat.activity.occupy(lambda: chat.cards.ask(card))
        await screen.expect("Ctrl+Y trust")


@pytest.mark.parametrize("draft", ["!cat main.p", "see @zzq"])
async def test_a_tab_that_was_meant_to_complete_does_not_reach_the_card(chat, patient, draft):
    async with on_screen(chat, greeted=False) as screen:
        asked = ask(chat)
        await screen.expect("Waiting for you")
        await screen.press(draft, TAB, TAB, "y")
        assert (asked.done(), screen.draft) == (False, f"{draft}y")
        await screen.press(" ", TAB, "y")
        assert await asked == "y"


async def test_a_card_of_which_only_the_title_shows_takes_no_answer(chat, patient):
    async with on_screen(chat, greeted=False, size=(80, 8)) as screen:
        asked = ask(chat)
        await screen.expect("Too little room")
        await screen.press(ctrl("y"))
        assert not asked.done()
