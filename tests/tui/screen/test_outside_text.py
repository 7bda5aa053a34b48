"""Markup, control sequences and odd Unicode, in every place that shows text from outside."""

import asyncio
import re

from hypothesis import example, given, settings
from hypothesis import strategies as st

from sluice.core.dialogs import Action, Menu, Report, Row
from sluice.core.engine.runtime import Runtime
from sluice.core.entries import Reply, Result, TurnEnd, User
from sluice.providers.messages import AssistantMessage, ToolCall, Waiting
from support.scenes import card
from support.screen import ENTER, ESC, FOCUS_OUT, ctrl, on_screen, pasted

MARKUP = ["[/", "[b x", "[a=B,", "[/]", "[@click=app.quit]x", "[link=http://x]", "$accent", "{0}", "%s", "\\"]
CONTROL = [
    "\x1b[2J",
    "\x1b]52;c;eA==\x07",
    "\x1b]0;x",
    "\x1bP",
    "\x1b\\",
    "\x9b31m",
    "\x9c",
    "\r",
    "\x00",
    "\x08",
    "\x7f",
]
UNICODE = [
    "\u202e",
    "\u2028",
    "\u200d",
    "e\u0301",
    "\ufe0f",
    "👩\u200d💻",
    "日本語",
    "\udcff",
    "\n",
    "\t",
    " ",
    "x" * 90,
]
OUTSIDE = st.lists(st.sampled_from(MARKUP + CONTROL + UNICODE) | st.text(max_size=3), max_size=12).map("".join)
UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


async def show_everywhere(text, workspace, home):
    (folder := workspace / text.replace("\0", "")[:20].replace("/", "")).mkdir(exist_ok=True)
    async with Runtime(folder, home) as runtime:
        chat = runtime.new()
        async with on_screen(chat, size=(60, 40), greeted=False) as screen:

            async def check():
                await screen.settle()
                await screen.pilot.pause(0)
                assert not [strip.text for strip in screen.strips if UNSAFE.search(strip.text)]

            await check()
            chat.update(title=text, model=text)
            message = AssistantMessage(text, text, (ToolCall("1", text, text),))
            for entry in (
                User(text),
                Reply(message),
                Result("1", text, text, "failed", text, text),
                TurnEnd("error", text),
            ):
                chat.log.append(entry)
            runtime.announcer.say(text)
            chat.activity.occupy(lambda: asyncio.sleep(60))
            chat.emit(Waiting(text))
            chat.inbox.queue.append(User(text))
            await screen.press(pasted(text), ctrl("t"), FOCUS_OUT)
            await check()
            runtime.background(chat.cards.ask(card(text, text, text, "shell", agent=text)))
            ui, report = screen.app.ui, Report(text, text, "markdown", [(text, 1), (text, 2)])
            rows = [Row("1", text, (text, text))]
            menu = Menu(text, rows, text, [Action("1", text, "f2")], preview=lambda _: text)
            for dialog in (
                ui.choose(menu),
                ui.ask(text, text),
                ui.edit(text, text),
                ui.confirm(text, report),
                ui.show(report),
            ):
                asking = asyncio.create_task(dialog)
                await check()
                await screen.press(ESC)
                await asking
            with ui.progress(text):
                await screen.press(ctrl("u"), ENTER)
                await check()
            assert screen.written
            for sequence in screen.written:
                assert not UNSAFE.search(re.fullmatch(r"\x1b\][29];(.*)\x1b\\", sequence, re.DOTALL)[1])
            assert not list((home.data / "crashes").glob("*"))


@settings(max_examples=12)
@given(OUTSIDE)
@example("".join(MARKUP + CONTROL + UNICODE))
def test_nothing_crashes_and_no_sequence_reaches_the_terminal(workspace, home, text):
    home.settings_file.write_text('notify = "desktop"')
    asyncio.run(show_everywhere(text, workspace, home))
