"""What enters the history, and the way back to the rest."""

import base64
import hashlib
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sluice.core.context.cutting import cut, cut_to_tokens, latest_batches, page
from sluice.core.context.tokens import MAX_TOKENS_PER_CHARACTER, Gauge, estimate
from sluice.core.entries import Attachment, Compaction, Decision, Reply, Result, TurnEnd, User, UserShell
from sluice.providers.messages import AssistantMessage, Image, ToolCall
from sluice.providers.secrets import guard
from support.calls import approve_everything
from support.server import Say, call
from support.user import entries
from support.window import prose, text_of

long_texts = st.builds(lambda text, times: text * times, st.text(max_size=30), st.integers(1, 300))


@given(long_texts, st.integers(200, 3000))
def test_a_cut_keeps_whole_characters_of_both_ends_and_says_where_to_read_on(text, size):
    shown = cut(text, size, "r1")
    assert len(shown.encode()) <= size
    if shown != text:
        head, missing, offset, tail = re.fullmatch(
            r"(?s)(.*)\n\[… (\d+) bytes.*?offset=(\d+).*?\]\n(.*)", shown
        ).groups()
        assert head + text.encode()[int(offset) :][: int(missing)].decode() + tail == text


@given(long_texts, st.integers(50, 1000))
def test_a_cut_to_tokens_fits_and_leaves_alone_what_does(text, tokens):
    shown = cut_to_tokens(text, tokens, "r1")
    assert estimate(shown) <= tokens
    assert shown == text or estimate(text) > tokens


@given(long_texts, st.integers(4, 500))
def test_pages_are_contiguous(text, size):
    data, offset, pages = text.encode(), 0, []
    while offset < len(data):
        shown, offset = page(data, offset, size)
        pages.append(shown)
    assert "".join(pages) == text


@given(st.lists(st.text(max_size=30)), st.integers(100, 300), st.integers(1, 4))
def test_batches_hold_the_latest_texts_in_order(texts, tokens, most):
    batches = latest_batches(reversed(texts), tokens, most)
    held = [text for batch in batches for text in batch]
    assert held == texts[len(texts) - len(held) :]
    assert len(batches) == most or (len(batches) < most and held == texts)
    assert all(estimate("\n\n".join(batch)) <= tokens for batch in batches)


@given(st.text() | st.text("aA0 .🎉"))
def test_no_character_is_dearer_than_short_texts_are_assumed_to_be(text):
    assert estimate(text) <= len(text) * MAX_TOKENS_PER_CHARACTER


def test_dense_text_is_estimated_as_dense():
    noise = hashlib.shake_128(b"").digest(3000)
    assert estimate(prose(1000)) == pytest.approx(1000, rel=0.02)
    assert estimate("迁移" * 500) >= 1000
    assert estimate(base64.b64encode(noise).decode()) > 2500


def test_the_gauge_follows_the_server_but_not_into_nonsense():
    gauge = Gauge()
    assert gauge.observe(1000, 1000) and gauge.observe(1100, 1200)
    assert gauge.count(1200) == 1400
    assert not gauge.observe(2000, 10) and not gauge.observe(2000, 1200)
    assert gauge.count(1100) == 1200


async def read_all(user, server, handle, offset=0):
    pages = []
    while offset is not None:
        server.script(call("result_read", id=handle, offset=offset))
        await user.say("Read on.")
        result = entries(user.chat, Result)[-1]
        assert not result.whole
        found = re.search(r"\n\[\d+ more bytes; next: .*offset=(\d+)\)\]$", result.text)
        pages.append(result.text[: found.start()] if found else result.text)
        offset = int(found[1]) if found else None
    return "".join(pages)


@pytest.mark.parametrize(("size", "most"), [(4096, 2048), (131_072, 64 * 1024), (1_000_000, 128 * 1024)])
async def test_a_5_mb_result_is_cut_for_the_window_and_stored_whole(sized, user, chat, server, size, most):
    sized(size)
    await user.say("Hello.")
    whole = f"first {'é日' * 1_000_000} last"
    result = chat.log.append(chat.agent.context.admit(Result("c", "shell", whole))).entry
    assert most - 20 < len(result.text.encode()) <= most
    assert result.text.startswith("first") and result.text.endswith("last")
    handle, offset = re.search(r'id="(\w+)"', result.text)[1], len(whole.encode()) - 5000
    rest = await read_all(user, server, handle, offset)
    assert whole.endswith(rest) and len(rest.encode()) > 4995
    assert await read_all(user, server, "c", offset) == rest


async def test_a_key_is_not_cut_in_two(chat):
    guard(key := "sk-" + "q" * 4000)
    assert "qqq" not in chat.agent.context.admit(Result("c", "shell", "x" * 1000 + key + "x" * 9000)).text


@pytest.mark.parametrize("arguments", [{"id": "r999"}, {"id": 7}, {"id": "r1", "offset": 99}, {"id": "", "offset": -1}])
async def test_a_wrong_handle_or_offset_is_an_error_for_the_model(user, chat, server, arguments):
    server.script(call("result_read", **arguments))
    await user.say("Hello.")
    assert entries(chat, Result)[0].outcome == "failed"
    assert entries(chat, TurnEnd) == [TurnEnd("finished", changes=())]


async def test_many_results_of_one_reply_fit_together(sized, user, chat, server, workspace):
    window = sized(8192)
    (workspace / "a").write_text(f"{prose(10)}\n" * 900)
    server.script(Say(calls=[("read_file", {"path": "a", "offset": number}) for number in range(1, 21)]))
    await user.say("Read.")
    results = [message["content"] for message in server.requests[-1]["messages"] if message["role"] == "tool"]
    assert len(results) == 20 and all("river" in result for result in results)
    assert window.overflows == 0


@pytest.mark.parametrize("place", [0, 7])
async def test_small_results_of_a_reply_leave_their_room_to_a_large_one(sized, user, chat, server, workspace, place):
    sized(8192)
    chat.set_auto_accept(True)
    (workspace / "large").write_text("twenty-nine characters a line\n" * 100 + "The end.")
    (workspace / "small").write_text("1\n" * 9)
    calls = [("read_file", {"path": "small", "offset": number}) for number in range(1, 8)]
    calls[2:6] = [("grep", {"pattern": f"^{number}$", "path": "small"}) for number in range(4)]
    calls.insert(place, ("read_file", {"path": "large"}))
    server.script(Say(calls=calls))
    await user.say("Read.")
    assert "The end." in text_of(server.requests[-1])


@pytest.mark.parametrize("size", [4096, 32_768])
async def test_a_paste_stays_whole_up_to_half_the_window(sized, user, chat, server, size):
    sized(size)
    await user.say(paste := prose(size * 48 // 100))
    assert paste in text_of(server.requests[0])
    assert not chat.runtime.announcer.history


async def test_a_larger_paste_is_cut_announced_and_pageable(sized, user, chat, server):
    window = sized(8192)
    await user.say(paste := f"First. {prose(6000)} Last?")
    sent = server.requests[0]["messages"][-1]["content"]
    assert "First." in sent and sent.endswith("Last?") and 4000 < window.largest < 5500
    assert "Your message was cut" in chat.runtime.announcer.history[0].text
    assert await read_all(user, server, re.search(r'id="(\w+)"', sent)[1]) == entries(chat, User)[0].text == paste


async def test_the_users_words_outlast_their_attachments(sized, chat):
    sized(4096)
    picture = Attachment("p.png", image=Image("image/png", "AA=="))
    chat.log.append(User(words := prose(600, "brook"), (Attachment("a.txt", prose(9000)), picture, picture)))
    message = (await chat.agent.context.request()).messages[-1]
    assert message.text.endswith(words) and '<file name="a.txt">' in message.text
    assert len(message.images) == 1 and "Images left out for lack of room: 1" in message.text


async def test_a_paste_of_a_larger_window_is_cut_again_on_a_smaller_one(sized, user, chat):
    sized(100_000).answer = lambda _: Say("Half", finish="length")
    await user.say(prose(20_000))
    window = sized(4096)
    await user.say("continue")
    assert (window.overflows, entries(chat, TurnEnd)[-1]) == (0, TurnEnd("finished", changes=()))


async def test_the_view_pairs_results_in_call_order_and_tells_of_edits_and_commands(chat):
    calls = tuple(ToolCall(name, "shell", "{}") for name in "abc")
    for entry in (
        User("Go."),
        Reply(AssistantMessage(calls=calls)),
        Decision("b", "shell", "", "run", "user", "", {"command": "ls"}),
        Result("b", "shell", "second"),
        Result("a", "shell", "first"),
        Result("stray", "shell", "nobody's"),
        UserShell("make", "failed", 2),
    ):
        chat.log.append(entry)
    first, second, third, command = (await chat.agent.context.request()).messages[2:6]
    assert (first.text, second.call_id, third.call_id, third.is_error) == ("first", "b", "c", True)
    assert second.text == '[The user changed the arguments to: {"command": "ls"}]\nsecond'
    assert "status 2" in command.text and command.text.endswith("$ make\nfailed")


async def test_a_repeated_failure_is_named_from_the_third_and_then_stops_the_turn(sized, user, chat, server):
    sized(8192).answer = lambda _: call("read_file", path="missing.txt")
    await user.say("Read it.")
    first, second, *later = (result.text for result in entries(chat, Result))
    assert first == second and len(later) == 3
    assert all("repeating yourself" in text and text.endswith(first) for text in later)
    assert entries(chat, TurnEnd) == [TurnEnd("repeating", changes=())]
    assert chat.log.blob(entries(chat, Result)[-1].whole).decode() == first
    server.script(call("read_file", path="missing.txt"), "It is missing.")
    await user.say("Once more.")
    assert entries(chat, Result)[-1].text == first


@pytest.mark.parametrize(("between", "ending"), [("write_file", "finished"), ("list_dir", "repeating")])
async def test_only_a_change_counts_as_progress(sized, user, chat, server, between, ending):
    sized(32_768)
    approve_everything(user)
    for number in range(6):
        other = {"path": f"f{number}", "content": "x"} if between == "write_file" else {"path": "."}
        server.script(call("read_file", path="missing.txt"), call(between, **other))
    await user.say("Go.")
    assert [end.stop_reason for end in entries(chat, TurnEnd)] == [ending]
    assert any("repeating" in result.text for result in entries(chat, Result)) == (ending == "repeating")


async def test_a_model_is_warned_before_it_is_stopped(sized, user, chat, server):
    sized(8192)
    server.script(Say(calls=[("read_file", {"path": "missing.txt"})] * 6))
    await user.say("Go.")
    assert (entries(chat, TurnEnd), entries(chat, Compaction)) == ([TurnEnd("finished", changes=())], [])


async def test_a_cleared_result_still_says_that_the_user_changed_its_call(chat):
    for entry in (
        User("Go."),
        Reply(AssistantMessage(calls=(ToolCall("a", "shell", '{"command": "deploy production"}'),))),
        Decision("a", "shell", "", "run", "user", "", {"command": "deploy staging"}),
        Result("a", "shell", "line\n" * 100),
        Compaction("microcompact", 2, 1, through=4),
    ):
        chat.log.append(entry)
    text = (await chat.agent.context.request()).messages[2].text
    assert "deploy staging" in text and "[Cleared" in text
