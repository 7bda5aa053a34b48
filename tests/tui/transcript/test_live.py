import asyncio
import random
import re

from hypothesis import given, settings
from hypothesis import strategies as st
from rich.cells import cell_len
from textual import events

from sluice.core.entries import (
    Attachment,
    Compaction,
    Decision,
    Result,
    Rewind,
    State,
    TurnEnd,
    User,
    UserShell,
)
from sluice.core.protocol import Allow, Answer, CallOutput, CallStarted, Card, FromAgent, Option, Spent, TurnStarted
from sluice.core.store.log import TEXT
from sluice.core.store.recovery import end_turn
from sluice.core.text import printable
from sluice.providers.messages import Reasoning, Retrying, Text, ToolCall, Usage
from support.calls import approve_everything
from support.server import Fail, Say, call
from support.transcript import reading, reply
from support.user import until


async def test_a_turn_looks_the_same_live_and_read_back(chat, user, server, workspace):
    (workspace / "a.txt").write_text("one\ntwo\n")
    approve_everything(user)
    server.script(call("read_file", path="a.txt"), Say("It has **two** lines.", reasoning="Count them.", piece=3))
    async with reading(chat) as live:
        assert not live.text.strip()
        chat.send(User("How long is it?"))
        await chat.wait()
        await live.shows("No files changed")  # The last row of the turn.
        assert "It has two lines." in live.text and "Reasoning · 2 words" in live.text
        assert "✓ read_file a.txt" in live.text and "Count" not in live.text
        assert not live.transcript._follower.timing
        seen = live.text
    async with reading(chat.log) as stored:
        assert stored.text == seen


async def test_reference_links_resolve_when_the_reply_ends_and_are_found(chat, server):
    server.script(Say("See [the guide][1].\n\n[1]: https://example.org/guide", piece=4))
    async with reading(chat) as app:
        chat.send(User("Go"))
        await app.shows("See the guide (https://example.org/guide).")
        assert "[1]" not in app.text
        app.transcript.find("example.org")
        await until(lambda: app.transcript._search.hit)


async def test_attaching_in_mid_stream_and_interrupting(chat, server):
    server.script(Say("Half a rep", hang=True))
    chat.send(User("Go"))
    await until(lambda: chat.log.partial("text") == "Half a rep")
    async with reading(chat) as app:
        assert "Half a rep" in app.text
        chat.interrupt()
        await app.shows("Stopped. Send a message")
        assert app.text.count("Half a rep") == 1 and "[interrupted]" in app.text


async def test_attaching_while_a_call_runs(chat):
    chat.log.append(reply(calls=[ToolCall("1", "tool_call", "{}")]))
    chat.log.append(Decision("1", "shell", "make", "run", "user", ""))
    chat.log.stream("1", "compiling\n")
    chat.activity.occupy(asyncio.Event().wait)
    async with reading(chat) as app:
        assert "shell make · running" in app.text and "compiling" in app.text


async def test_attaching_while_a_card_waits(chat):
    chat.log.append(reply(calls=[ToolCall("1", "shell", '{"command": "make", "timeout": 9}')]))
    chat.activity.occupy(lambda: chat.cards.ask(Card("shell make", "make", "It writes.", (), call_id="1")))
    while not chat.cards.waiting:
        await asyncio.sleep(0)
    async with reading(chat) as app:
        await app.press("tab", "enter")
        assert "shell make · waiting for you" in app.text and "timeout: 9" in app.text


async def test_an_error_is_put_in_words(chat, server):
    server.script(Fail(400))
    async with reading(chat, 200) as app:
        chat.send(User("Go"))
        await app.shows("/retry")
        assert "✗" in app.text and "400" in app.text


async def test_a_retry_voids_the_stream_and_the_reply_is_final(chat):
    async with reading(chat) as app:
        chat.emit(TurnStarted())
        chat.emit(Text("First try"))
        await app.shows("First try")
        chat.emit(Retrying("The server hung up", 1, 2, 5))
        await app.shows("First", gone=True)
        chat.emit(Text("Sure <tool_call>"))
        await app.shows("<tool_call>")
        chat.log.append(reply("Sure"))
        chat.log.append(TurnEnd("finished"))
        await app.shows("<tool_call>", gone=True)
        assert app.text.strip() == "Sure"


async def test_text_that_could_not_be_stored_stays_on_the_screen(chat):
    async with reading(chat) as app:
        chat.runtime.store.db.execute("PRAGMA query_only = 1")
        chat.log.stream(TEXT, "Precious words")
        chat.emit(Text("Precious words"))
        end_turn(chat.log, TurnEnd("error", "The disk is full."))
        await app.shows("The disk is full.")
        assert "Precious words" in app.text


async def test_a_call_waits_runs_and_folds(chat):
    async with reading(chat) as app:
        chat.emit(CallStarted("1", "shell", {"command": "make"}, "make"))
        card = Card("shell", "make", "It writes.", (Option("y", "allow once", Allow()),), call_id="1")
        asked = asyncio.create_task(chat.cards.ask(card))
        await app.shows("waiting for you")
        assert not app.transcript._follower.timing
        chat.apply(Answer(chat.cards.waiting[0].id, Allow()))
        await asked
        chat.emit(CallOutput("1", "".join(f"step {n}\n" for n in range(50_000)) + "10%\r90%"))
        await app.shows("│ 90%")
        assert "step 49999" in app.text and "step 49990" not in app.text
        await until(lambda: re.search("running [1-9]", app.text))
        chat.log.append(Result("1", "shell", "boom", "failed", "make", "exit status 2"))
        await app.shows("✗ shell make · failed · exit status 2")
        assert len(app.text.strip().splitlines()) == 1


async def test_the_users_command_shows_its_output(chat):
    async with reading(chat) as app:
        chat.emit(CallStarted("c", "!", {}, "ls"))
        chat.emit(CallOutput("c", "a.py\n"))
        await app.shows("a.py")
        chat.log.append(UserShell("ls", "a.py\nb.py\n", 3))
        await app.shows("b.py")
        assert app.rows[:4] == ["  ! ls", "  │ a.py", "  │ b.py", "  ✗ exit status 3"]


async def test_a_sub_agent_has_a_live_row_that_opens_its_live_transcript(chat, runtime, workspace):
    chat.log.append(User("Delegate"))
    child = runtime.store.create(workspace, State(), chat.id)

    def emit(event):
        chat.emit(FromAgent("scout", "mock/small", child.id, "1", event))

    child.on_append = emit
    chat.activity.occupy(asyncio.Event().wait)
    async with reading(chat) as app:
        chat.emit(CallStarted("1", "spawn_subagent", {}, "look around"))
        child.append(User("Look around"))
        emit(Spent("mock/small", Usage(1000, 0, 200)))
        emit(CallStarted("2", "grep", {}, "needle"))
        await app.shows("scout · mock/small · 1,200 tokens · grep needle")
        await app.press("tab", "enter")
        assert app.said[-1].log_id == child.id
        app.transcript.show(runtime.store.open(child.id), within=chat)
        emit(Text("Found it"))
        chat.emit(Text("The parent"))
        await app.shows("Found it")
        assert "Look around" in app.text and "parent" not in app.text


async def test_a_rewind_removes_what_it_covers(chat):
    for entry in User("Kept"), User("Gone"), reply("Also gone\n\n" * 50):
        chat.log.append(entry)
    async with reading(chat) as app:
        app.transcript.page(-1)
        chat.log.append(Rewind(2))
        await app.shows("Kept")
        assert "one" not in app.text


PIECES = ["[/", "[b x", "[a=B,", "\x1b[2J", "\x1b]52;c;eA==\x07", "\x1b", "\x9b", "\r", "\n", "\t", "\u202e", "\u2028"]
outside = st.lists(
    st.sampled_from([*PIECES, "&#27;", "&#13;", "```", "|a|\n|-|\n", "[a](%1b%07)", "日"]) | st.text(max_size=4)
)


async def test_outside_text_stays_text(runtime):
    texts = []
    settings(max_examples=40)(given(outside.map("".join))(lambda text: texts.append(text)))()
    async with reading(runtime.new(), 60, 200) as app:
        for text in texts:
            chat = runtime.new()
            app.transcript.show(chat)
            for entry in (
                User(text, (Attachment(text, text),)),
                UserShell(text, text, 1),
                reply(text, text, [ToolCall("1", text, text)]),
                Result("1", text, text, "failed", text, text),
                Result("2", text, text, diff=text),
                Compaction("summary", 2, 1, summary=text),
                TurnEnd("error", text),
            ):
                chat.log.append(entry)
            started = CallStarted("3", text, {text: text}, text)
            for event in Reasoning(text), Text(text), started, FromAgent(text, text, "x", "3", started):
                chat.emit(event)
            chat.emit(CallOutput("3", text))
            app.transcript.find(text)
            for _ in range(2):
                app.transcript.action_toggle_all()
                for strip in app.strips:
                    assert printable(strip.text) == strip.text and not {"\n", "\t"} & set(strip.text)
                    assert sum(cell_len(segment.text) for segment in strip) == 60
                    assert not any(segment.control or segment.style.link for segment in strip)


async def test_reasoning_in_chinese_has_sentences_and_a_length(chat):
    async with reading(chat) as app:
        chat.emit(Reasoning("先读文件。然后"))
        await app.shows("Thinking… · 先读文件。")
        chat.log.append(reply("好", "先读文件。然后"))
        await app.shows("Reasoning · 6 words")


async def test_escape_is_not_said_to_leave_while_it_would_stop_the_turn(chat, server):
    server.script(Say("Half", hang=True))
    chat.send(User("Go"))
    async with reading(chat) as app:
        await app.press("tab")
        await app.shows("/ find")
        assert "back" not in app.text
        chat.interrupt()
        await app.shows("esc back")


async def test_an_empty_reply_is_said_to_be_one(chat):
    chat.log.append(reply())
    async with reading(chat) as app:
        assert "no answer" in app.text


async def test_any_mix_of_events_and_reading_ends_as_the_log_reads(chat):
    chance, log = random.Random(1), chat.log

    def words():
        return "".join(
            chance.choices(["word ", "\n", "\n\n", "- ", "```\n", "日本", "|a|\n|-|\n"], k=chance.choice([0, 3, 60]))
        )

    def mouse(kind):
        x, y = chance.randrange(-2, 70), chance.randrange(-2, 20)
        return kind(view, x, y, 0, -1, 1, False, False, False)

    async with reading(chat, 60, 16) as app:
        view = app.transcript
        acts = [
            lambda: log.append(User(words())),
            lambda: log.append(reply(words(), words())),
            lambda: log.append(Result("1", "shell", words())),
            lambda: log.append(UserShell("ls", words(), 0)),
            lambda: log.append(Rewind(max(log.last_seq - 3, 1))),
            lambda: chat.emit(chance.choice([Text, Reasoning])(words())),
            lambda: chat.emit(Retrying("", 0, 1, 2)),
            lambda: chat.emit(CallStarted("1", "shell", {}, "ls")),
            lambda: chat.emit(CallOutput("1", words())),
            lambda: view.action_rows(chance.randrange(-30, 20)),
            lambda: view.action_step(chance.choice([-1, 1])),
            lambda: view.find(chance.choice(["word", "本", "absent"])),
            lambda: view.action_seek(chance.random() < 0.5),
            lambda: view.on_mouse_down(mouse(events.MouseDown)),
            lambda: view.on_mouse_move(mouse(events.MouseMove)),
            lambda: view.on_mouse_up(mouse(events.MouseUp)),
            lambda: view.draw(chance.randrange(2, 90), chance.randrange(30)),
            *(view.action_fold, view.action_toggle_all, view.action_copy, view.action_copy_code, view.action_home),
            *(view.follow, view.action_leave, view.repaint),
        ]
        for _ in range(3000):
            chance.choice(acts)()
            if chance.random() < 0.3:
                await asyncio.sleep(0)
        log.append(TurnEnd("interrupted"))
        view._view.feed.open_all(False)
        view.show(chat)
        view.follow()
        live = [row[1:] for row in app.rows[:-1]]
        view.show(log)
        assert [row[1:] for row in app.rows[:-1]] == live
