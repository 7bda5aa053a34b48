import itertools
import re
import time

import pytest

from sluice.core.entries import Epoch, Result
from support.server import Fail, call
from support.user import entries
from support.window import extends, prose


def system(server):
    return server.requests[-1]["messages"][0]["content"]


async def test_news_is_appended_and_the_users_words_come_last(user, chat, server, workspace, monkeypatch):
    server.script("One.", Fail(400), call("result_read", id="r1"))
    await user.say("first")
    await user.say("/plan on")
    (workspace / "AGENTS.md").write_text("Use tabs.")
    await user.say("second")
    real = time.strftime
    monkeypatch.setattr(time, "strftime", lambda form, *when: real(form, *when or [time.gmtime(0)]))
    await user.say("third")
    await user.say("/plan off")
    await user.say("fourth")
    assert all(extends(later, earlier) for earlier, later in itertools.pairwise(server.requests))
    words = [message["content"] for message in server.requests[-1]["messages"] if message["role"] == "user"]
    expected = ["Today is.*first", "Plan mode is on.*second", "1970-01-01.*third", "Plan mode is off.*fourth"]
    assert all(re.search(f"(?s){pattern}$", text) for pattern, text in zip(expected, words, strict=True))
    assert len(entries(chat, Epoch)) == 1


async def test_agents_md_is_read_as_people_save_it(user, server, workspace):
    (workspace / "AGENTS.md").write_bytes("\ufeffUse tabs.\r\n日本語で。\r\n".encode())
    await user.say("hi")
    assert system(server).endswith("# AGENTS.md\nUse tabs.\n日本語で。")


@pytest.mark.parametrize("target", ["../outside.md", ".env", "binary.md"])
async def test_agents_md_is_left_out_if_it_is_outside_a_credential_or_unreadable(user, chat, server, workspace, target):
    (workspace / target).write_bytes(b"secret \0" if "binary" in target else b"secret")
    (workspace / "AGENTS.md").symlink_to(target)
    await user.say("hi")
    assert "secret" not in system(server)
    assert "AGENTS.md was left out" in chat.runtime.announcer.history[0].text


async def test_a_long_agents_md_gets_a_tenth_of_the_window_and_is_pageable(sized, user, chat, server, workspace):
    sized(8192)
    (workspace / "AGENTS.md").write_text(f"{prose(500)} Never push. {prose(2000)}")
    await user.say("hi")
    guide = system(server).partition("# AGENTS.md\n")[2]
    assert 750 < len(guide) / 4 <= 819 and "Never push." not in guide
    assert "AGENTS.md was cut" in chat.runtime.announcer.history[0].text
    handle, offset = re.search(r'id="(\w+)", offset=(\d+)', guide).groups()
    server.script(call("result_read", id=handle, offset=offset))
    await user.say("Read on.")
    assert "Never push." in entries(chat, Result)[0].text


@pytest.mark.parametrize(("history", "at_once"), [(100, True), (2500, False)])
async def test_a_promoted_tool_joins_at_the_next_turn_only_while_the_history_is_cheap(
    sized, user, server, history, at_once
):
    sized(8192)

    def is_advertised():
        return "memory_read" in [tool["function"]["name"] for tool in server.requests[-1]["tools"]]

    server.script(call("memory_read"))
    await user.say(prose(history))
    assert not is_advertised()
    await user.say("Again.")
    assert is_advertised() == at_once
    await user.say("/compact")
    await user.say("Again.")
    assert is_advertised()
