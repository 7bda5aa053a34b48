"""The keys of an approval card, /rules and /audit, in the real program on a pseudo-terminal."""

import pytest

from support.screen import TAB
from support.server import Say, call
from support.terminal import Terminal

ENTER, ESCAPE = "\r", "\x1b"


@pytest.fixture
def terminal(configure, workspace):
    for name in "a.txt", "b.txt":
        (workspace / name).write_text("foo\n")
    with Terminal(columns=80, rows=24) as terminal:
        terminal.expect("auto-accept OFF")
        yield terminal


def answer(terminal, card, key):
    terminal.expect(card)
    terminal.expect("Tab to answer")
    terminal.read(0.6)  # A card ignores answers for its first half second.
    terminal.type(TAB)
    terminal.expect("to answer", gone=True)
    terminal.type(key)


def after(terminal, text, keys):
    terminal.expect(text)
    terminal.read(0.3)
    terminal.type(keys)


def test_a_rule_is_made_used_and_removed(terminal, server):
    server.script(*(call("shell", command=f"grep {word} a.txt") for word in ("foo", "bar")), "Searched.")
    terminal.submit("Search")
    answer(terminal, "grep foo", "a")
    after(terminal, "shell(grep *)", ENTER)
    after(terminal, "Keep it for", ENTER)
    terminal.expect("Searched.")
    terminal.submit("/rules")
    after(terminal, "Approval rules", ENTER)
    after(terminal, "Remove the allow rule", "y")
    after(terminal, "There are no rules", ESCAPE)
    terminal.expect("Approval rules", gone=True)
    terminal.submit("/audit")
    after(terminal, "ran by rule", ESCAPE)


def test_edit_and_deny_with_a_reason(terminal, server, workspace):
    server.script(call("shell", command="touch made"), call("shell", command="touch other"), "Understood.")
    terminal.submit("Make files")
    answer(terminal, "touch made", "e")
    after(terminal, "Edit the command", "\x1b[F-by-me")
    after(terminal, "made-by-me", ENTER)
    terminal.expect("Edit the command", gone=True)
    answer(terminal, "touch made-by-me", "y")
    answer(terminal, "touch other", "r")
    terminal.expect("What should the model be told?")
    terminal.submit("one is enough")
    terminal.expect("Understood.")
    assert [(workspace / name).exists() for name in ("made", "made-by-me", "other")] == [False, True, False]
    assert "one is enough" in str(server.requests[-1])


def test_one_key_allows_reads_or_edits(terminal, server, workspace):
    server.script(call("read_file", path="a.txt"), call("shell", command="cat b.txt"))
    server.script(*(call("write_file", path=name, content="x") for name in ("one", "src/two")), "Written.")
    terminal.submit("Work")
    answer(terminal, "read_file a.txt", "w")
    answer(terminal, "write_file one", "f")
    terminal.expect("Written.")
    assert (workspace / "src/two").read_text() == "x"


def test_like_calls_are_answered_together(terminal, server, workspace):
    server.script(Say(calls=[("write_file", {"path": name, "content": "x"}) for name in "abc"]), "Written.")
    terminal.submit("Work")
    answer(terminal, "write_file a", "t")
    terminal.expect("3 write_file calls")
    terminal.read(0.6)
    terminal.type("y")
    terminal.expect("Written.")
    assert all((workspace / name).exists() for name in "abc")
