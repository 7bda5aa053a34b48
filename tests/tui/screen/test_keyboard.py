import pytest
from hypothesis import given
from hypothesis import strategies as st
from textual.events import Key, Paste

from sluice.tui.keyboard import Keyboard
from sluice.tui.widgets.field import typed
from support.screen import pasted


def heard(*reads, gap=1.0):
    keyboard, events = Keyboard(), []
    for index, data in enumerate(reads):
        if keyboard.timeout is not None and gap > keyboard.timeout:
            events += keyboard.flush()
        events += keyboard.feed(data, index * gap)
    events += keyboard.flush()
    return [e.key if isinstance(e, Key) else [e.text] if isinstance(e, Paste) else type(e).__name__ for e in events]


@pytest.mark.parametrize(
    ("data", "events"),
    [
        ("\r", ["enter"]),
        ("\n", ["ctrl+j"]),
        ("\x1b", ["escape"]),
        ("\x1b\x1b", ["escape", "escape"]),
        ("\x1b\r", ["alt+enter"]),
        ("\x1b[13;2u", ["shift+enter"]),
        ("\x1b[27;2;13~", ["shift+enter"]),
        ("\x1b\x7f", ["alt+backspace"]),
        ("\x1be", ["alt+e"]),
        ("\x1b[B\r", ["down", "enter"]),
        ("\t\t", ["tab", "tab"]),
        ("\x1b[57441;2u", []),  # Shift alone.
        ("\x1b[?62;22ca", ["a"]),  # An answer to a question that nobody asked.
        ("\x1b[99999999999ua", ["a"]),
        ("\x1b[49;;20320:22909u", [["你好"]]),
        ("\x1b[32;;" + ":".join(str(ord(c)) for c in "今日は良い天気ですね") + "u", [["今日は良い天気ですね"]]),
        ("one\r\ntwo\r\n", [["one\r\ntwo\r\n"]]),
        ("\r\nfirst line was empty", [["\r\nfirst line was empty"]]),
        ("x\ty\r", [["x\ty\r"]]),
        ("typed early\n\x1b[I", [["typed early\n"], "AppFocus"]),
    ],
)
def test_one_read(data, events):
    assert heard(data) == events


@pytest.mark.parametrize(
    ("data", "key", "text"),
    [
        ("\x1b[1074::100;5u", "ctrl+d", ""),  # Russian.
        ("\x1b[968::99;5u", "ctrl+c", ""),  # Greek.
        ("\x1b[1091::101;3u", "alt+e", ""),
        ("\x1b[1079:1047:112;6u", "ctrl+shift+p", ""),
        ("\x1b[1085::121;;1085u", "y", "н"),
        ("\x1b[1090:1058:110;2;1058u", "N", "Т"),
        ("\x1b[252::91;;252u", "ü", "ü"),
        ("\x1b[97:65;2;65u", "A", "A"),
        ("\x1b[97::113;5u", "ctrl+a", ""),  # A Latin layout, here AZERTY, keeps its own letters.
        ("\x1b[49:33;2;33u", "exclamation_mark", "!"),
    ],
)
def test_shortcuts_follow_the_base_layout_and_text_does_not(data, key, text):
    [event] = Keyboard().feed(data, 0)
    assert (event.key, typed(event)) == (key, text)


def test_enter_after_a_pause_is_a_key_and_without_one_is_pasted():
    assert heard("h", "i", "\r", gap=0.08) == ["h", "i", "enter"]
    assert heard(*"hi\rthere\r", gap=0.002) == ["h", "i", ["\rthere\r"]]


def test_one_line_that_ends_in_enter_is_typed():
    assert heard("hi\r") == heard(*"hi\r", gap=0.002) == ["h", "i", "enter"]
    assert heard("a\r", "b\r") == ["a", "enter", "b", "enter"]
    assert heard("x" * 100 + "\r") == [["x" * 100], "enter"]
    assert heard("x" * 5000 + "\r") == [["x" * 5000 + "\r"]]


@given(
    st.lists(st.sampled_from(["one", "two words", "\x1b[31mred", "x" * 100]), min_size=2, max_size=5),
    st.sampled_from(["\r", "\n", "\r\n"]),
    st.sampled_from([0.001, 0.03, 0.15]),
    st.booleans(),
)
def test_lines_without_brackets_never_send_even_if_they_come_one_by_one(lines, end, gap, together):
    reads = [line + end for line in lines]
    assert "enter" not in heard(*["".join(reads)] if together else reads, gap=gap)


def test_a_paste_whose_end_never_comes_gives_the_keys_back():
    assert heard("\x1b[200~half", "a", gap=10) == [["half"], "a"]


@given(st.text("ab\r\n\t\x1b[0;m\x03é", min_size=1), st.integers(1, 9))
def test_a_bracketed_paste_is_whole_however_it_is_split(text, size):
    data = pasted(text)
    assert heard(*(data[at : at + size] for at in range(0, len(data), size)), gap=0.02) == [[text]]


@given(st.lists(st.text("\x1b[O<;:0129uM~m\r\x00日", max_size=40)))
def test_no_input_wedges_the_decoder(reads):
    assert heard(*reads, "z", gap=10)[-1] == "z"
