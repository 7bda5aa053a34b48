from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sluice.core.errors import UsageError
from sluice.tui.keys import Keymap
from support.screen import ENTER, F1, SHIFT_TAB, TAB, ctrl, on_screen


def keymap(**chosen):
    return Keymap(chosen, Path("config.toml"), {})


def test_a_chosen_key_is_taken_from_the_action_that_had_it():
    keys = keymap(**{"Palette": " Control-O , F2", "/compact": "shift+ctrl+K", "allow": ""})
    assert [keys.action(key) for key in ("ctrl+o", "f2", "ctrl+shift+k", "ctrl+p", "ctrl+y")] == [
        *("palette", "palette", "compact", "", "")
    ]
    assert keys.hint("switch") == ""


@pytest.mark.parametrize(
    ("chosen", "words"),
    [
        ({"sned": "enter"}, "keys.sned: There is no such action"),
        ({"send": "ctrl+entre"}, "keys.send: 'ctrl+entre' is not a key"),
        ({"allow": "y"}, "keys.allow: y types text"),
        ({"help": "ctrl+m"}, "cannot tell Ctrl+M from Enter"),
        ({"help": "f2", "new": "f2"}, "keys.new: F2 is also given to help"),
        ({"newline": "enter"}, "keys.send: It is left without a key"),
    ],
)
def test_a_wrong_binding_names_the_file_and_the_key(chosen, words):
    with pytest.raises(UsageError, match=r"^config\.toml: ") as error:
        keymap(**chosen)
    assert words in str(error.value)


@given(st.text("ctrl+alt-f12, é\n"))
def test_any_text_is_a_binding_or_a_clear_error(written):
    try:
        keys = keymap(help=written)
    except UsageError as error:
        assert "keys." in str(error)
    else:
        assert all(keys.action(key) == "help" for key in keys.changed["help"])


async def test_rebound_keys_work_and_help_lists_them(chat, configure, server):
    configure('[keys]\nsend = "ctrl+s"\nnewline = "enter"\ntranscript_copy = "y"')
    chat.runtime.config.reload()
    async with on_screen(chat, size=(100, 100)) as screen:
        await screen.press("one", ENTER, "two", ctrl("s"))
        await screen.expect("Done.")
        assert server.requests[0]["messages"][-1]["content"].endswith("one\ntwo")
        await screen.press(TAB, TAB)
        await screen.expect("y copy")
        await screen.press(SHIFT_TAB, F1)
        await screen.expect("Ctrl+S")
