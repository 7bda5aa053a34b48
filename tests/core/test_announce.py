import re
import threading
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sluice.core.engine.announcer import Announcer
from sluice.core.text import printable, revealed
from support.server import Say
from support.user import until


async def test_a_burst_is_merged_and_an_assertive_one_never_waits():
    announcer, heard = Announcer(pytest.fail), []
    announcer.subscribe(heard.append)
    for n in range(6):
        announcer.say(f"read {n}")
    announcer.say("failed", assertive=True)
    assert [said.text for said in heard] == [
        "read 0",
        "read 3 · read 4 · read 5 · and 2 more (/announcements)",
        "failed",
    ]
    assert len(announcer.history) == 7
    announcer.say("first")
    announcer.say("second")
    await until(lambda: heard[-1].text == "second")


async def test_a_stop_is_said_once_with_what_to_do_and_where(user, runtime, server):
    server.script(Say("Cut", finish="length", after=(left := threading.Event())))
    await user.enter("write a lot")
    first = user.chat
    await user.enter("/new")
    left.set()
    await first.wait()
    (said,) = runtime.announcer.history
    assert said.assertive and re.match("In “write a lot”: .*length limit.*continue", said.text)


@given(st.lists(st.sampled_from(["\x1b", "[", "]", "2J", "\x07", "\x9b", "\\", "\u202e", "\r"]) | st.text()))
def test_no_control_character_survives(pieces):
    text = "".join(pieces)
    assert not [char for char in printable(text) if unicodedata.category(char) == "Cc" and char not in "\t\n"]
    assert all(char.isprintable() or char == "\n" for char in revealed(text))
