import asyncio
from itertools import pairwise

import pytest

from sluice.core.dialogs import Action, Menu, Picked, Report, Row
from sluice.core.entries import User
from sluice.core.errors import UsageError
from sluice.tui.screens import dialog
from support.clock import PATIENCE
from support.screen import BACKSPACE, DOWN, END, ENTER, ESC, LEFT, TAB, ctrl, on_screen, pasted

ROWS = [Row("a", "apple", ("red",)), Row("b", "banana", ("yellow",), current=True), Row("c", "cherry", ("red",))]


@pytest.fixture
async def opened(chat):
    """Runs `steps(screen)`'s dialog as a command would, after a key of the user's."""

    async def run(start, *keys, shows, size=(80, 24)):
        async with on_screen(chat, size=size, greeted=False) as screen:
            await screen.press(ENTER)
            asking = asyncio.create_task(start(screen.app.ui))
            await screen.expect(shows)
            await screen.press(*keys)
            return await asyncio.wait_for(asking, PATIENCE)

    return run


@pytest.mark.parametrize(
    ("keys", "picked"),
    [
        ([ENTER], Picked(ROWS[1])),
        (["red", DOWN, ENTER], Picked(ROWS[2])),
        ([DOWN, DOWN, ctrl("x")], Picked(ROWS[0], "drop")),
        (["zz", ENTER, ctrl("x"), ctrl("n")], Picked(None, "add")),
        ([ESC], None),
    ],
)
async def test_menu(opened, keys, picked):
    menu = Menu("Fruit", ROWS, actions=[Action("drop", "Drop", "ctrl+x"), Action("add", "Add", "ctrl+n", False)])
    assert await opened(lambda ui: ui.choose(menu), *keys, shows="banana") == picked


async def test_late_rows_arrive_without_moving_the_cursor_and_a_failure_is_announced(chat):
    good, bad = asyncio.Future(), asyncio.Future()
    menu = Menu("Fruit", ROWS, preview=lambda row: f"about {row.label}", updates=[good, bad])
    async with on_screen(chat, greeted=False) as screen:
        asking = asyncio.create_task(screen.app.ui.choose(menu))
        await screen.expect("looking for more")
        await screen.press(DOWN)
        good.set_result([Row("d", "date")])
        bad.set_exception(UsageError("The orchard is closed."))
        for text in "date", "about cherry", "The orchard is closed.":
            await screen.expect(text)
        await screen.press(ENTER)
        assert await asking == Picked(ROWS[2])


async def test_a_live_menu_is_renewed_without_moving_the_cursor(chat):
    done = Menu("Fruit, all picked", [Row("d", "date"), *ROWS])
    menu = Menu("Fruit", ROWS, live=lambda: Menu("Fruit, half picked", ROWS, live=lambda: done))
    async with on_screen(chat, greeted=False) as screen:
        asking = asyncio.create_task(screen.app.ui.choose(menu))
        await screen.expect("Fruit")
        await screen.press(DOWN)
        await screen.expect("all picked")
        await screen.expect("date")
        await screen.press(ENTER)
        assert await asking == Picked(ROWS[2])


async def test_editing_keys_only_edit_a_question(opened):
    keys = "xy", LEFT, BACKSPACE, END, pasted("z\n"), ENTER
    assert await opened(lambda ui: ui.ask("Why?", "w"), *keys, shows="Why?") == "wyz"


async def test_a_secret_is_never_drawn(chat):
    async with on_screen(chat, greeted=False) as screen:
        await screen.press(ENTER)
        asking = asyncio.create_task(screen.app.ui.ask("Key", secret=True))
        await screen.expect("Key")
        await screen.press(pasted("sk-12345\n"))
        await screen.expect("•" * 8)
        assert "12345" not in screen.text
        await screen.press(ENTER)
        assert (await asking, screen.draft) == ("sk-12345", "")


async def test_editor(opened):
    assert await opened(lambda ui: ui.edit("Memory", "a\nb"), "\n", "c", ENTER, shows="Memory") == "a\nb\nc"


@pytest.mark.parametrize(("keys", "answer"), [(["y"], True), ([ENTER, "n"], False), ([ESC], False)])
async def test_confirmation(opened, keys, answer):
    details = Report("Changes", "a line\n" * 99)
    assert await opened(lambda ui: ui.confirm("Sure?", details), *keys, shows="y yes", size=(60, 16)) is answer


async def test_a_dialog_waits_while_the_user_types(chat):
    async with on_screen(chat, greeted=False) as screen:
        await screen.press("I sa")
        asking = asyncio.create_task(screen.app.ui.confirm("Trust this folder?"))
        await screen.expect("A question waits: Tab")
        await screen.press("y no")
        assert (screen.draft, asking.done()) == ("I say no", False)
        await screen.press(TAB)
        await screen.expect("Trust this folder?")
        await screen.press("n")
        assert (await asking, screen.draft) == (False, "I say no")


async def test_a_dialog_that_has_only_just_appeared_steps_back(chat, monkeypatch):
    monkeypatch.setattr(dialog, "SURPRISE_SECONDS", 60)
    async with on_screen(chat, greeted=False) as screen:
        asking = asyncio.create_task(screen.app.ui.confirm("Trust this folder?"))
        await screen.expect("Trust this folder?")
        await screen.press("you there")
        assert (screen.draft, asking.done()) == ("you there", False)
        asking.cancel()


async def test_escape_cancels_a_command_that_shows_progress(chat):
    async def download(ui):
        with ui.progress("Downloading") as advance:
            advance(1, 4)
            await asyncio.Future()

    async with on_screen(chat, greeted=False) as screen:
        task = asyncio.create_task(download(screen.app.ui))
        await screen.expect("25%")
        await screen.press(ESC)
        await screen.expect("Downloading", gone=True)
        assert task.cancelled()


async def test_another_log_is_shown_until_escape(chat):
    chat.log.append(User("the parent's words"))
    other = chat.runtime.new()
    other.log.append(User("the child's words"))
    async with on_screen(chat, greeted=False) as screen:
        showing = asyncio.create_task(screen.app.ui.show_log("Researcher", other.id))
        await screen.expect("the child's words")
        await screen.press(ESC)
        await screen.expect("the parent's words")
        await showing
        await screen.press("x")
        assert screen.draft == "x"


async def test_one_escape_does_not_drop_an_edit(opened):
    assert await opened(lambda ui: ui.edit("Memory", "a"), "b", ESC, "c", ESC, ENTER, shows="Memory") == "abc"
    assert await opened(lambda ui: ui.edit("Memory", "a"), "b", ESC, ESC, shows="Memory") is None


async def test_a_menu_that_comes_back_keeps_its_place(opened):
    async def twice(ui):
        return [(await ui.choose(Menu("Fruit", ROWS))).row.id for _ in range(2)]

    assert await opened(twice, DOWN, ENTER, ENTER, shows="banana") == ["c", "c"]


async def test_a_narrow_menu_keeps_labels_and_first_columns_whole(chat):
    rows = [Row("1", "tracker", ("connected", "250 tools", "41,000 tokens", "read, write", "synced today"))]
    async with on_screen(chat, size=(60, 16), greeted=False) as screen:
        chat.runtime.background(screen.app.ui.choose(Menu("Menu", [*rows, Row("2", "Import mcpServers JSON")])))
        await screen.expect("tracker  connected  250 tools  41,000 tokens  read, write")
        assert "Import mcpServers JSON" in screen.text and "synced today" in screen.text


async def test_a_narrow_report_wraps_under_its_second_column(chat):
    async with on_screen(chat, size=(60, 16), greeted=False) as screen:
        await screen.submit("/help")
        await screen.expect("Interrupt the turn")
        first, second = next(pair for pair in pairwise(screen.text.splitlines()) if "Interrupt the turn" in pair[0])
        assert first.index("Interrupt") == len(second) - len(second.lstrip())
