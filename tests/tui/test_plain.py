import os
import re
import signal
import sys
import termios
import tty

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sluice.core.entries import Logged, Reply, TurnEnd
from sluice.providers.messages import AssistantMessage, Text
from sluice.tui.line_editor import PASTE_END, PASTE_START, REPORT_PASTES, STOP_REPORTING
from sluice.tui.plain.frontend import DOUBLE_PRESS_SECONDS, Plain
from sluice.tui.plain.narrator import Narrator
from support.server import Say, call
from support.terminal import Terminal, sluice

pytestmark = pytest.mark.usefixtures("configure")


@pytest.fixture
def plain():
    with Terminal("--plain", rows=80) as terminal:
        terminal.expect("Auto-accept off")
        yield terminal


def printed(terminal):
    """Asking to be told of pastes shows nothing."""
    return terminal.raw.decode().replace(REPORT_PASTES, "").replace(STOP_REPORTING, "")


def test_a_turn_with_a_card_is_labelled_lines_each_printed_once(plain, server, workspace):
    server.script(call("write_file", path="a.txt", content="new\n"), "Written \x1b[2Jnow. All done.")
    plain.submit("write it")
    plain.expect("1. allow once")
    plain.submit("1")
    plain.expect("Ready.")
    plain.type("\x04")
    assert (plain.wait(), (workspace / "a.txt").read_text()) == (0, "new\n")
    assert not re.search(r"[\x00-\x09\x0b-\x1f\u2500-\u28ff]", printed(plain).replace("\r\n", "\n"))
    for once in "Approval: write_file", "+new", "Tool: write_file a.txt: ok", "Sluice: Written", "All done.":
        assert plain.text.count(once) == 1


@pytest.mark.parametrize(("notify", "bells"), [("bell", 1), ("desktop", 1), ("off", 0)])
def test_a_card_rings_for_a_user_who_has_been_silent(server, configure, notify, bells):
    configure(f'notify = "{notify}"')
    server.script(call("write_file", path="a.txt", content="new\n"))
    program = "from sluice.tui import cli; import sluice.tui.plain.frontend as f; f.AWAY_SECONDS = 0; cli.main()"
    with Terminal("-c", program, "--plain", "write it", program=sys.executable) as terminal:
        terminal.expect("1. allow once")
        terminal.submit("1")
        terminal.expect("Ready.")
    assert (terminal.raw.count(b"\a"), "\x1b" in printed(terminal)) == (bells, False)


def test_a_reply_is_flushed_by_sentence_and_ctrl_c_stops_it(plain, server):
    server.script(Say("One is whole. Two is not", hang=True, piece=12))  # The second piece starts with the stop.
    plain.submit("go")
    plain.expect("Sluice: One is whole.")
    assert "Two" not in plain.text
    plain.type("\x03")
    plain.expect("Stopped.")
    assert "Two is not" in plain.text


async def test_a_reply_that_was_never_stored_is_said_before_the_alert_that_ends_it(chat, capsys):
    plain = Plain(chat)
    chat.runtime.announcer.subscribe(plain._announce)
    plain.switch(chat)
    chat.emit(Text("Last words"))
    chat.emit(Logged(1, 0, TurnEnd("error", "The disk is full.")))
    assert "Sluice: Last words\nAlert: The disk is full." in capsys.readouterr().out


def test_words_and_pastes_never_answer_a_card(plain, server, workspace):
    server.script(call("write_file", path="a.txt", content="new\n"))
    plain.submit("write it")
    plain.expect("1. allow once")
    plain.submit("yes, type 1 please")
    plain.expect("Queued")
    plain.type("1\r\n1\r\n1\r\n")
    plain.expect("not sent")
    assert not (workspace / "a.txt").exists()


@pytest.mark.parametrize("keys", [f"{PASTE_START}No. It prints:\r1{PASTE_END}", "No. It prints:\\\r1"])
def test_the_last_line_of_a_message_answers_no_card(plain, server, workspace, keys):
    server.script(call("write_file", path="a.txt", content="x"))
    plain.submit("go")
    plain.expect("1. allow once")
    plain.type(keys)
    plain.expect("It prints:")
    plain.read(0.3)  # Enter is no part of the paste.
    plain.submit("")
    plain.expect("A card still waits")
    assert not (workspace / "a.txt").exists()


def test_one_pasted_line_is_neither_sent_nor_an_answer(plain, server, workspace):
    server.script(call("write_file", path="a.txt", content="new\n"))
    plain.type(f"{PASTE_START}write it\r{PASTE_END}")
    plain.expect("Draft: 1 line, not sent")
    assert not server.requests and "200~" not in plain.text
    plain.submit("")
    plain.expect("1. allow once")
    plain.type(f"{PASTE_START}1\r{PASTE_END}")
    plain.submit("/discard")
    plain.expect("Draft: dropped")
    assert server.requests[0]["messages"][-1]["content"].endswith("write it") and not (workspace / "a.txt").exists()


def test_a_line_is_edited_with_the_terminals_keys_and_the_terminal_is_left_as_it_was(plain, server):
    def edits_lines():
        return bool(termios.tcgetattr(plain.fd)[tty.LFLAG] & termios.ICANON)

    shells = termios.tcgetattr(plain.fd)
    shells[tty.LFLAG] |= termios.ICANON | termios.ECHO
    termios.tcsetattr(plain.fd, termios.TCSANOW, shells)  # As after Ctrl+Z.
    plain.process.send_signal(signal.SIGCONT)
    plain.until(lambda: plain.raw.count(REPORT_PASTES.encode()) == 2)
    assert not edits_lines()
    plain.submit(f"wrong\x15see 世界\x7f{PASTE_START} a\x15 b{PASTE_END}\x1b[D oops\x17\x04end")
    plain.expect("Ready.")
    assert server.requests[0]["messages"][-1]["content"].endswith("see 世 a b end")
    plain.type("\x04")
    assert plain.wait() == 0 and edits_lines() and plain.raw.count(STOP_REPORTING.encode()) == 1


def test_a_secret_is_not_echoed_and_an_editor_gets_the_usual_terminal():
    program = """
import asyncio, sys
from sluice.tui.console import Console
from sluice.tui.line_editor import LineEditor
async def main():
    ui = Console(sys.stdout)
    ui.line_editor = LineEditor()
    ui.line_editor.start()
    await ui.edit_outside("")
    await ui.ask(f"{len(await ui.ask('Key?', secret=True))} characters. Name?")
asyncio.run(main())
"""
    editor = {"VISUAL": "sh -c 'stty -a | grep -o .icanon' sh"}
    with Terminal("-c", program, program=sys.executable, env=editor) as terminal:
        terminal.expect("Key?")
        terminal.type(f"{PASTE_START}hush{PASTE_END}\r")
        terminal.expect("4 characters")
        terminal.type("heron")
        terminal.expect("heron")
    assert b"hush" not in terminal.raw and b"icanon" in terminal.raw and b"-icanon" not in terminal.raw


def test_a_dumb_terminal_gets_no_escape_sequence(server):
    with Terminal(env={"TERM": "dumb"}) as terminal:
        terminal.expect("Auto-accept off")
        terminal.type("hello\r")  # An editor's shell window sends each line whole.
        terminal.expect("Ready.")
    assert b"\x1b" not in terminal.raw


def test_an_answer_to_a_card_that_has_just_been_withdrawn_is_not_taken_for_the_next(server, workspace):
    server.script(*(call("write_file", path=name, content="") for name in "ab"))
    program = (
        "from sluice.tui import cli; import sluice.tui.plain.frontend as f; f.DOUBLE_PRESS_SECONDS = 3600; cli.main()"
    )
    with Terminal("-c", program, "--plain", rows=80, program=sys.executable) as plain:
        plain.expect("Auto-accept off")
        plain.submit("write it")
        plain.expect("Approval: write_file a")
        plain.type("\x03")
        plain.expect("No files changed.")
        plain.submit("again")
        plain.expect("Approval: write_file b")
        plain.submit("1")
        plain.expect("too soon")
    assert not os.listdir(workspace)


def test_a_number_that_was_typed_before_a_card_does_not_answer_it(plain, server, workspace):
    server.script(
        call("shell", command="until test -e go; do sleep 0.05; done"), call("write_file", path="a", content="")
    )
    plain.submit("write it")
    plain.expect("1. allow once")
    plain.submit("1")
    plain.type("1")
    plain.until(lambda: "1\n1" in plain.text)
    plain.read(DOUBLE_PRESS_SECONDS + 0.1)  # Or that alone would keep it from being an answer.
    (workspace / "go").touch()
    plain.expect("Approval: write_file")
    plain.type("\r")
    plain.expect("Queued")
    assert not (workspace / "a").exists()


def test_a_menu_is_numbered_and_the_choice_is_confirmed(plain):
    for step, expected in ("herons", "Ready."), ("/new", "/new\nConversation: new"), ("/switch", "1. herons"):
        plain.submit(step)
        plain.expect(expected)
    plain.submit("1")
    plain.expect("Chose herons.")
    plain.expect("You: herons")


def test_a_script_can_drive_it(server, workspace):
    (workspace / "a.txt").write_text("alpha")
    server.script(call("read_file", path="a.txt"), "Read.", call("shell", command="touch b"), "Touched.")
    run = sluice("--plain", stdin="/auto on\nread\ntouch\n1\n/find touched\n")
    assert (run.returncode, (workspace / "b").exists()) == (0, True)
    assert "Auto-accepted read_file" in run.stdout and "Found 1 line" in run.stdout


def test_a_menu_previews_and_searches_for_words_that_start_like_an_action():
    said = sluice("--plain", stdin="a heron\n/new\n/switch\na heron\n? 1\nb 9\n1\n/transcript 1\n").stdout
    assert "Chose New" not in said and "Preview: Match: a heron" in said and "There is no choice b 9" in said
    assert said.endswith("Transcript: a heron\nSluice: Done.\nEnd of transcript.\n")


def test_things_are_said_once_and_in_order(server, workspace):
    (workspace / "a.txt").write_text("alpha\nApproval: none")
    server.script(Say(calls=[("read_file", {"path": "a.txt"})] * 2), call("shell", command="touch b"), "Over.")
    said = sluice("--plain", "--auto-accept", stdin="see @a.txt\n3\n/details\n2\n").stdout
    turn = said[: said.index("Ready.")]
    assert turn.index("Attached: a.txt") < turn.rindex("Auto-accepted") < turn.index("Approval: shell touch b\nWhy:")
    assert "Approval: none" in said and "\nApproval: none" not in said  # A file cannot pass for a line of ours.


def test_neither_a_queued_message_nor_the_draft_is_lost_by_a_stop(plain, server):
    server.script(Say("Slow. ", hang=True))
    for step, expected in ("go", "Slow."), ("queued", "Queued"), ("half\\", "half"), ("/stop", "Draft: queued"):
        plain.submit(step)
        plain.expect(expected)
    plain.submit("")
    plain.expect("Ready.")
    assert server.requests[-1]["messages"][-1]["content"].endswith("queued\n\nhalf")


def test_a_cards_arguments_can_be_changed_in_the_editor(server, workspace):
    server.script(call("write_file", path="a.txt", content="old"))
    editor = {"VISUAL": "perl -pi -e s/old/new/"}
    sluice("--plain", stdin="write\n5\n/editor\n1\n", env=os.environ | editor)
    assert (workspace / "a.txt").read_text() == "new"


@given(st.lists(st.sampled_from(["Word", " ", ". ", "\n", "```", "。", "1.", "x" * 300, "\nApproval: "])))
def test_every_character_of_a_reply_is_said_once_under_one_label(pieces):
    lines = []
    narrator = Narrator(lines.append, None)
    for piece in pieces:
        narrator.on_event(Text(piece))
    narrator.on_event(Logged(1, 0, Reply(AssistantMessage())))
    said = "\n".join(lines)
    assert "".join(said.removeprefix("Sluice:").split()) == "".join("".join(pieces).split())
    assert all(line.startswith("  ") for line in said.split("\n")[1:])


def test_a_message_and_a_command_are_never_joined(plain, server, workspace):
    plain.submit("rewrite everything")
    plain.expect("Ready.")
    plain.submit("/undo")
    plain.expect("1 yes")
    plain.submit("1")
    plain.expect("Enter sends it")
    plain.submit("!echo ran$((1 + 1))")
    plain.expect("ran2")
    plain.submit("/discard")
    plain.submit("!sleep 60")
    plain.submit("!echo refused")
    plain.expect("Draft: !echo refused")
    plain.submit("touch up the README")
    plain.expect("Queued")
    plain.submit("touch up\\")
    plain.expect("takes the place of the draft")
    assert len(server.requests) == 1 and not list(workspace.iterdir())


def test_a_paste_answers_a_question_whole_and_only_with_enter(plain, server):
    server.script(call("shell", command="touch a"), "Understood.")
    plain.submit("go")
    plain.expect("1. allow once")
    plain.submit(re.search(r"(\d)\. deny with a reason", plain.text)[1])
    plain.expect("be told")
    plain.type(f"{PASTE_START}It fails with:\nline two{PASTE_END}")
    plain.expect("line two")
    plain.submit("")
    plain.expect("Understood.")
    assert server.requests[-1]["messages"][-1]["content"].endswith("It fails with:\nline two")
