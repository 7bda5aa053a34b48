import pytest

from sluice.core.entries import Attachment, Compaction, Decision, Result, User
from sluice.providers.messages import Text, ToolCall
from sluice.tui.theme import COLOURLESS
from sluice.tui.transcript.feed import MAX_LOADED
from support.transcript import reading, reply


@pytest.fixture
def long_chat(chat):
    with chat.log.writing():
        for n in range(300):
            chat.log.append(User(f"Question {n}?"))
            chat.log.append(reply(f"Answer **number** {n}."))
    return chat


async def drag(app, start, end):
    await app.pilot.mouse_down(offset=start)
    await app.pilot.hover(offset=end)
    await app.pilot.mouse_up(offset=end)


async def test_the_stream_is_followed_only_at_the_bottom(long_chat):
    async with reading(long_chat) as app:
        app.transcript.page(-1)
        before = app.text
        assert "more below" in before
        long_chat.emit(Text("News\n\n" * 5))
        app.transcript.repaint()
        assert app.text == before
        app.transcript.page(2)
        long_chat.emit(Text("Latest"))
        await app.shows("Latest")
        assert "more below" not in app.text


async def test_paging_passes_every_message_with_few_in_memory(long_chat):
    async with reading(long_chat) as app:
        feed, seen = app.transcript._view.feed, set(app.rows)
        assert len(feed._loaded) < 20
        while "Question 0?" not in app.text:
            app.transcript.page(-1)
            seen.update(app.rows)
            assert len(feed._loaded) <= MAX_LOADED
        assert seen >= {f"  Answer number {n}." for n in range(300)}


async def test_resizes_keep_the_reading_position(chat):
    chat.log.append(reply(" ".join(f"w{n}" for n in range(3000))))
    async with reading(chat, 100, 30) as app:
        app.transcript.page(-2)
        top = app.rows[0]
        for size in (60, 16), (133, 20), (71, 25), (100, 30):
            await app.pilot.resize_terminal(*size)
            assert top.split()[0] in app.rows[0].split()
        assert app.rows[0] == top


async def test_each_conversation_keeps_its_place(long_chat, runtime):
    async with reading(long_chat) as app:
        app.transcript.page(-3)
        before = app.text
        app.transcript.show(runtime.new())
        assert not app.text.strip()
        app.transcript.show(long_chat)
        assert app.text == before


async def test_keys_move_a_visible_focus_copy_and_edit(long_chat):
    async with reading(long_chat, 60, 16) as app:
        app.colours = COLOURLESS
        await app.press("tab", "c")
        assert "▌ Answer number 299." in app.rows
        assert app.said[-1].text == "Answer **number** 299."
        await app.press(*["up"] * 11, "e")
        assert app.rows[0] == "▌ ❯ Question 294?" and "e edit" in app.rows[-1]
        assert app.said[-1].message.entry.text == "Question 294?"
        await app.press("home", "down")
        assert "▌ Answer number 0." in app.rows
        await app.press("end", "escape")
        assert "▌ Answer number 299." in app.rows
        assert isinstance(app.said[-1], app.transcript.Leave)


async def test_code_blocks_are_copied_as_source(chat):
    command = "run " + "--flag " * 30 + "\n\tindented"
    chat.log.append(
        reply(f"1. Try\n   ```sh\n   {command.replace(chr(10), chr(10) + '   ')}\n   ```\n\n```\nsecond\n```")
    )
    async with reading(chat) as app:
        await app.press("tab", "b", "b")
        assert [(said.text, said.what) for said in app.said] == [
            (command, "code block 1 of 2"),
            ("second", "code block 2 of 2"),
        ]


async def test_what_is_folded_expands(chat):
    for entry in (
        User("pasted\n" * 20 + "HIDDEN paste", (Attachment("a.txt", "HIDDEN file"),)),
        reply("", "HIDDEN thought", [ToolCall("1", "grep", '{"path": "HIDDEN argument"}')]),
        Result("1", "grep", "cut", whole=chat.log.put_text("HIDDEN whole")),
        Result("2", "edit_file", "Edited", diff="@@ -7,40 +7 @@\n" + "-old\n" * 40 + "+HIDDEN line"),
        Compaction("summary", 9000, 800, summary="HIDDEN summary"),
    ):
        chat.log.append(entry)
    async with reading(chat, 90, 100) as app:
        assert "HIDDEN" not in app.text and "9,000 → 800 tokens" in app.text
        await app.press("tab", "enter")
        assert "HIDDEN summary" in app.text and "/uncompact" in app.text
        await app.pilot.click(offset=app.place("edit_file"))
        assert "7 + HIDDEN line" in app.text
        await app.press("a")
        assert app.text.count("HIDDEN") == 7
        await app.press("a")
        assert "HIDDEN" not in app.text


async def test_a_selection_is_copied_without_the_screens_wrapping(chat):
    prose, code = "Some words that go on. " * 5 + "日本語 end", "\tcall(" + "argument, " * 12 + ")"
    chat.log.append(reply(f"- {prose}\n\n```python\n{code}\nlast\n```"))
    async with reading(chat, 60) as app:
        x, y = app.place("last")
        await drag(app, (x + 3, y), (0, 0))
        assert app.said[-1].text == f"• {prose}\n\n{code}\nlast"
        assert not app.transcript.has_focus
        await app.pilot.double_click(offset=app.place("rgument"))
        assert app.said[-1].text == "argument"


async def test_search_reaches_the_whole_log_as_it_is_shown(long_chat):
    async with reading(long_chat, 60, 16) as app:
        await app.press("tab", "slash", *"R NUMBER 7x")
        await app.shows("no match")
        await app.press("backspace")
        await app.shows("▌ Answer number 79.")
        await app.press("enter", *"n" * 10)
        await app.shows("▌ Answer number 7.")
        assert [part.text for strip in app.strips for part in strip if part.style.reverse] == ["r ", "number", " 7"]
        await app.press("n")
        await app.shows("from the end again")
        await app.press("N")
        await app.shows("▌ Answer number 7.")
        await app.press("escape")
        assert "Find" not in app.text and not app.said


async def test_search_opens_what_is_folded_and_spans_wrapped_rows(chat):
    chat.log.append(Result("1", "shell", "x\n" * 99 + "y" * 45 + " the needle in it\n" + "x\n" * 99))
    chat.log.append(reply("Other text"))
    async with reading(chat, 60, 16) as app:
        app.transcript.find("needle in")
        await app.shows("needle in it")
        app.transcript.find("absent")
        await app.shows("no match")


@pytest.mark.parametrize(
    ("query", "row"),
    [
        ("in an argument", "│ include: in an argument"),
        ("by the user", "│ command: by the user"),
        ("bridged", "│ title: bridged"),
        ("cut part", "│ the cut part"),
        ("error: red", "│ error: red"),
        ("AT&T", "AT&T"),
        ("_", "snake_case"),
        ("first " + "long " * 15 + "last", "first long"),
    ],
)
async def test_search_finds_all_that_can_be_shown(chat, query, row):
    calls = [
        ToolCall("1", "grep", '{"include": "in an argument"}'),
        ToolCall("2", "shell", '{"command": "by the model"}'),
        ToolCall("3", "tool_call", '{"name": "post", "arguments": {"title": "bridged"}}'),
    ]
    for entry in (
        reply(f"AT&amp;T snake_case\n\n|a|b|\n|-|-|\n|first {'long ' * 15}last|other|", calls=calls),
        Result("1", "grep", "cut", whole=chat.log.put_text("the cut part")),
        Decision("2", "shell", "", "run", "user", "", {"command": "by the user"}),
        Result("2", "shell", "\x1b[31merror\x1b[0m: red"),
        Result("3", "post", "Posted"),
        reply("More\n\n" * 30, calls=[ToolCall("1", "grep", "{}")]),
        Result("1", "grep", "Nothing"),
    ):
        chat.log.append(entry)
    async with reading(chat, 60, 16) as app:
        assert row not in app.text
        app.transcript.find(query)
        await app.shows(row)


async def test_search_folds_again_what_it_expanded_on_the_way(chat):
    chat.log.append(Result("1", "shell", "main.c", subject="make"))
    async with reading(chat) as app:
        await app.press("tab", "slash", *"ma")
        await app.shows("main.c")
        await app.press("k")
        await app.shows("main.c", gone=True)


async def test_a_result_is_copied_whole(chat):
    chat.log.append(Result("1", "shell", "head … tail", whole=chat.log.put_text("head, middle, tail")))
    async with reading(chat) as app:
        await app.press("tab", "c")
        assert app.said[-1].text == "head, middle, tail"


async def test_a_conversation_out_of_sight_keeps_few_entries(chat, runtime):
    async with reading(chat) as app:
        feed = app.transcript._view.feed
        app.transcript.show(runtime.new())
        with chat.log.writing():
            for n in range(2 * MAX_LOADED):
                chat.log.append(reply(f"Step {n}"))
        assert len(feed._loaded) <= MAX_LOADED
        app.transcript.show(chat)
        assert f"Step {2 * MAX_LOADED - 1}" in app.text
