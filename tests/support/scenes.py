"""The main screens, staged for the snapshot tests and for the README's picture."""

import contextlib

from sluice.core.commands.review import Review
from sluice.core.dialogs import Action, Menu, Report, Row
from sluice.core.entries import DiffStat, FileVersion, Reply, Result, TurnEnd, User
from sluice.core.protocol import Card, Deny, Option
from sluice.core.snapshots.diffs import file_diff
from sluice.providers.messages import AssistantMessage, ToolCall, Usage
from support.screen import DOWN, ENTER, TAB, on_screen

ANSWER = """The parser splits on every comma, even inside quotes. `csv` already handles that:

```python
def fields(line: str) -> list[str]:
    return next(csv.reader([line]))
```"""
DIFF = """--- ledger/parse.py
+++ ledger/parse.py
@@ -11,3 +11,3 @@
 def fields(line: str) -> list[str]:
-    return line.split(",")
+    return next(csv.reader([line]))
 
"""  # noqa: W293


def card(title="edit_file ledger/parse.py", body=DIFF, reason="It changes a file.", syntax="diff", extra=(), **more):
    """Its answer is a `Deny`, with the key that was pressed as the reason."""
    labels = {"y": "allow once", "a": "allow by a rule", "n": "deny", "r": "deny with a reason", "e": "edit"}
    options = tuple(Option(key, label, Deny(key)) for key, label in (labels | dict(extra)).items())
    return Card(title, body, reason, options, syntax, **more)


def converse(chat):
    calls = (
        ToolCall("1", "shell", '{"command": "pytest -q"}'),
        ToolCall("2", "read_file", '{"path": "ledger/parse.py"}'),
    )
    for entry in (
        User("Why does the import test fail?"),
        Reply(AssistantMessage(calls=calls)),
        Result("1", "shell", "1 failed, 41 passed", subject="pytest -q", summary="1 failed, 41 passed"),
        Result("2", "read_file", "…", subject="ledger/parse.py", summary="48 lines"),
        Reply(AssistantMessage(ANSWER)),
        TurnEnd("finished"),
    ):
        chat.log.append(entry)
    chat.update(model="llamacpp/qwen3-8b", context_tokens=5900, window=32000, spent=Usage(12000, 10400, 300))


async def empty(screen, chat):
    await screen.expect("find any command")


async def conversation(screen, chat):
    converse(chat)
    await screen.press("Good. Make that change,", "\n", "and add a test with 日本語 in quotes.")


async def work(screen, chat):
    failed = (
        "FAILED tests/test_parse.py::test_quoted - assert ['\"Doe', ' J\"'] == ['Doe, J']\n1 failed, 41 passed in 0.31s"
    )
    results = (
        Result("1", "shell", failed, "failed", "pytest -q", "exit status 1", kind="execute"),
        Result("2", "grep", "…", subject="def fields", kind="search"),
        Result("3", "read_file", "…", subject="ledger/parse.py", kind="read"),
        Result("4", "edit_file", "", subject="ledger/parse.py", summary="+1 -1", diff=DIFF, kind="edit"),
        Result("5", "shell", "42 passed in 0.29s", subject="pytest -q", summary="1 line", kind="execute"),
    )
    calls = tuple(ToolCall(result.call_id, result.tool, "{}") for result in results)
    answer = AssistantMessage(
        "`fields` split on every comma, even inside quotes. It now uses `csv`, and the tests pass."
    )
    for entry in User("Fix the failing import test"), Reply(AssistantMessage(calls=calls)), *results, Reply(answer):
        chat.log.append(entry)
    chat.log.append(TurnEnd("finished", changes=(DiffStat("ledger/parse.py", 1, 1),)))
    chat.update(context_tokens=5900, window=32000, auto_accept=True, work=True)


async def review(screen, chat):
    before = 'import csv\n\n\ndef fields(line: str) -> list[str]:\n    return line.split(",")\n'
    after = before.replace('line.split(",")', "next(csv.reader([line]))")
    test = 'def test_quoted():\n    assert fields(\'"Doe, J"\') == ["Doe, J"]\n'
    chat.runtime.workspace.mkdir(exist_ok=True)
    shown = Review(chat)
    with chat.runtime.snapshots.copies() as copies:
        old, new, added = (FileVersion(0o100644, copies.put(text.encode())) for text in (before, after, test))
        shown.files = [file_diff(copies, "ledger/parse.py", old, new), file_diff(copies, "test_csv.py", None, added)]
    chat.runtime.background(screen.app.ui.review(shown))
    await screen.expect("revert hunk")
    await screen.press(DOWN, "c", "What about an empty line?", ENTER)


async def approval(screen, chat):
    converse(chat)
    chat.set_auto_accept(True)
    chat.runtime.background(chat.cards.ask(card()))
    await screen.expect("Waiting for you")


async def long_approval(screen, chat):
    converse(chat)
    script = "\n".join(f"convert scan-{page:02}.png page-{page:02}.pdf &&" for page in range(1, 60)) + "\nrm scan-*.png"
    for asked in card("shell convert scan-01.png …", script, "It deletes files.", "shell", agent="coder"), card():
        chat.runtime.background(chat.cards.ask(asked))
    await screen.expect("coder asks")
    await screen.press(TAB, DOWN)


async def completion(screen, chat):
    converse(chat)
    await screen.press("/compa")


async def error(screen, chat):
    chat.runtime.announcer.say("Nothing answers at 127.0.0.1:8080. Start llama-server, or try /model.", assertive=True)
    await screen.press("Summarise ", "\x1b[200~" + "a line of a log\n" * 300 + "\x1b[201~")


async def menu(screen, chat):
    converse(chat)
    rows = [
        Row("1", "Why does the import test fail?", ("", "ledger", "today"), current=True),
        Row("2", "Draft the release notes", ("needs approval", "ledger", "today")),
        Row("3", "Tidy the photo folder", ("", "Pictures", "Monday")),
    ]
    actions = Action("new", "New", "ctrl+n"), Action("rename", "Rename", "f2"), Action("delete", "Delete", "ctrl+x")
    shown = Menu("Conversations", rows, actions=actions, preview=lambda row: f"You: {row.label}\nSluice: On it.")
    chat.runtime.background(screen.app.ui.choose(shown))
    await screen.expect("Conversations")
    await screen.press(DOWN)


async def report(screen, chat):
    converse(chat)
    bar = [("instructions", 400), ("tools", 1100), ("history", 4400), ("free", 26100)]
    body = "\n".join(f"{name:14}{size:7,}" for name, size in bar)
    chat.runtime.background(screen.app.ui.show(Report("Context: 5,900 of 32,000 tokens", body, bar=bar)))
    await screen.expect("Esc close")


_SCENES = empty, conversation, work, review, approval, long_approval, completion, error, menu, report
SCENES = {scene.__name__: scene for scene in _SCENES}


@contextlib.asynccontextmanager
async def staged(name, chat, size):
    async with on_screen(chat, size=size, greeted=False) as screen:
        await SCENES[name](screen, chat)
        yield screen
