import threading

import pytest

from sluice.core.entries import Compaction, Epoch, TurnEnd
from sluice.core.tools.intent import read_intent
from support.calls import approve_everything
from support.server import Fail, Say
from support.small import allowed, written
from support.user import entries, until
from support.window import SUMMARY, prose

FILES = {
    "app.ini": "retries = 2\ntimeout = 20\n",
    "lib/area.py": "def sq_area(side):\n    return side + side\n",
    "lib/main.py": "from area import sq_area\nprint(sq_area(2))\n",
    "tests/test_area.py": "assert sq_area(3) == 9\n",
}


@pytest.fixture
async def user(small):
    user = await small(files=FILES)
    approve_everything(user)
    return user


@pytest.mark.parametrize(
    "message",
    [
        "What is the capital of Peru?",
        "Write a Python function that reverses a string",
        "What is JavaScript?",
        "Add 2 and 3",
        "Fix this code:\n\n```\nprint(total_cost\n```",
        "Mail ana@example.org",
        "What is Node.js?",
        "What is snake_case?",
        "Write a poem about node.js",
        "What is the best method for cooking rice?",
        "Which version of Python added match?",
        "Fix the grammar in this line: me and him goes",
        "Change the function to use recursion",
        "Translate 'retries' into French",
        "¿Cuál es la capital de Perú?",
    ],
)
async def test_chat_is_left_alone(user, server, message):
    await user.say(message)
    assert [allowed(request) for request in server.requests] == [{}]


@pytest.mark.parametrize(
    ("message", "changes"),
    [
        ("In app.ini, set retries to 3.", True),
        ("Could you fix area.py?", True),
        ("Raise retries in app.ini, and don't change anything else", True),
        ("How would I fix area.py?", False),
        ("In lib/area.py, write a function for circles", True),
        ("Write a summary of app.ini", False),
        ("Does main.py read and update anything?", False),
        ("Tell me how to open and change app.ini", False),
        ("Add up the numbers in app.ini", False),
        ("Update me on area.py", False),
        ("Correct me if I am wrong, but app.ini is unused", False),
        ("Review area.py, and don't go and fix it", False),
        ("Copy app.ini into your answer", False),
        ("Fix area.py in your head, without changing any file", False),
    ],
)
def test_only_an_order_counts_as_a_change(message, changes):
    assert read_intent(message, list(FILES)).changes == changes


@pytest.mark.parametrize(
    ("message", "moves"),
    [("Delete app.ini.", True), ("Remove app.ini from the ignore list", False), ("Delete app.ini's last line", False)],
)
def test_a_file_is_deleted_only_if_that_is_the_whole_order(message, moves):
    assert read_intent(message, list(FILES)).moves == moves


@pytest.mark.parametrize("message", ["Setze retries in app.ini auf 3", "请把app.ini里的retries改成3"])
async def test_in_another_language_a_file_is_read_and_the_rest_is_advice(user, server, message):
    server.script(written("read_file", path="app.ini"))
    await user.say(message)
    first, second = server.requests
    assert (allowed(first)["read_file"]["path"], allowed(second)) == ({"enum": ["app.ini"]}, {})
    assert "If the request asks for a change" in second["messages"][-1]["content"]


async def test_a_setting_is_found_by_its_words_but_no_change_is_forced(user, server, workspace):
    (workspace / "limits.py").write_text("WORD_COUNT = 5\n")
    server.script(written("grep", pattern="(?i)word[_-]?count.?.?[:=]"))
    await user.say("Reduce the word count to 100")
    assert [list(allowed(request)) for request in server.requests] == [["grep"], []]
    assert "limits.py:1:WORD_COUNT" in str(server.requests[1]["messages"])


async def test_a_long_file_is_searched_after_its_first_page(user, server, workspace):
    (workspace / "long.txt").write_text("filler\n" * 2000)
    server.script(written("read_file", path="long.txt"), written("grep", pattern="end", path="long.txt"))
    await user.say("How does long.txt end?")
    assert {name: call["path"] for name, call in allowed(server.requests[1]).items()} == {
        "grep": {"enum": ["long.txt"]}
    }


async def test_a_question_about_a_file_must_look_and_cannot_write(user, server):
    server.script(written("read_file", path="app.ini"), "20.")
    await user.say("What timeout does app.ini set?")
    first, second = map(allowed, server.requests)
    assert list(first) == ["read_file", "grep", "shell"]
    assert (first["read_file"]["path"], second) == ({"enum": ["app.ini"]}, {})


async def test_a_change_is_read_then_made_and_a_miss_must_choose_a_real_line(user, server, workspace):
    server.script(
        written("read_file", path="app.ini"),
        written("edit_file", path="app.ini", old="2", new="3"),
        written("edit_file", path="app.ini", old="retries = 2", new="retries = 3"),
    )
    await user.say("Set retries to 3 in app.ini")
    read, edit, again, answer = map(allowed, server.requests)
    assert (list(read), list(edit), answer) == (["read_file"], ["edit_file", "shell"], {})
    assert again["edit_file"]["old"] == {"enum": ["retries = 2", "timeout = 20"]}
    assert "Set retries to 3" in server.requests[1]["messages"][-1]["content"]
    assert (workspace / "app.ini").read_text() == "retries = 3\ntimeout = 20\n"


@pytest.mark.parametrize(("old", "new"), [("20", "timeout = 30"), ("def sq_area", "def area(side: int): (side):")])
async def test_an_edit_that_would_double_the_rest_of_its_line_is_refused(user, server, workspace, old, new):
    (file := workspace / "both.txt").write_text(before := "timeout = 20\ndef sq_area (side):\n")
    server.script(written("edit_file", path="both.txt", old=old, new=new))
    await user.say("go")
    assert (file.read_text(), "there twice" in str(server.requests[1])) == (before, True)


async def test_a_second_search_is_for_one_word_of_the_request(user, server):
    server.script(written("grep", pattern="slow timeout", path="."))
    await user.say("How slow is a timeout in this project?")
    assert allowed(server.requests[1])["grep"]["pattern"] == {"enum": ["slow", "timeout"]}


@pytest.mark.parametrize(("message", "reads"), [("What does sq_area return?", True), ("Where is sq_area?", False)])
async def test_a_definition_that_is_found_is_read(user, server, message, reads):
    server.script(written("grep", pattern="sq_area"))
    await user.say(message)
    assert ("read_file" in allowed(server.requests[1])) == reads


async def test_a_loosely_quoted_edit_does_not_join_lines(user, server, workspace):
    server.script(written("edit_file", path="app.ini", old="retries=2\n", new="retries=3"))
    await user.say("go")
    assert (workspace / "app.ini").read_text() == "retries = 3\ntimeout = 20\n"


@pytest.mark.parametrize(
    ("message", "may"), [("Set retries to 3 in app.ini", False), ("Drop retries in app.ini", True)]
)
async def test_text_may_be_replaced_by_nothing_only_if_a_removal_is_asked_for(user, server, message, may):
    server.script(written("read_file", path="app.ini"))
    await user.say(message)
    assert ("minLength" not in allowed(server.requests[1])["edit_file"]["new"]) == may


async def test_an_addition_that_misses_is_appended(user, server):
    server.script(written("read_file", path="app.ini"), written("edit_file", path="app.ini", old="x=1", new="x=1\n"))
    await user.say("Add x=1 to app.ini")
    assert allowed(server.requests[2])["edit_file"]["old"] == {"enum": [""]}


async def test_a_line_is_taken_out_whole(user, server):
    server.script(written("read_file", path="app.ini"))
    await user.say("Remove the timeout line from app.ini")
    assert allowed(server.requests[1])["edit_file"]["old"] == {"enum": ["retries = 2\n", "timeout = 20\n"]}


async def test_each_of_several_values_must_be_set(user, server):
    edits = [written("edit_file", path="app.ini", old=f"= {old}\n", new=f"= {new}\n") for old, new in ((2, 3), (20, 9))]
    server.script(written("read_file", path="app.ini"), *edits)
    await user.say("In app.ini, set retries to 3 and timeout to 9.")
    assert ["edit_file" in allowed(request) for request in server.requests] == [False, True, True, False]


async def test_a_failing_test_leads_to_the_code_and_not_to_the_test(user, server):
    server.script(written("grep", pattern="sq_area"), written("read_file", path="lib/area.py"))
    await user.say("tests/test_area.py fails. Fix sq_area.")
    search, read, edit = map(allowed, server.requests[:3])
    assert search["grep"]["pattern"] == {"enum": ["sq_area"]}
    assert read["read_file"]["path"] == edit["edit_file"]["path"] == {"enum": ["lib/area.py", "lib/main.py"]}


async def test_a_rename_goes_on_until_no_use_is_left(user, server, workspace):
    swap = {"old": "sq_area", "new": "square", "all": True}
    edits = [written("edit_file", path=path, **swap) for path in list(FILES)[1:]]
    server.script(written("grep", pattern="sq_area"), *edits)
    await user.say("Rename sq_area to square")
    *_, second, third, answer = map(allowed, server.requests)
    assert [step["edit_file"]["path"]["enum"] for step in (second, third)] == [["lib/main.py"], ["tests/test_area.py"]]
    assert answer == {}
    assert not any("sq_area" in (workspace / name).read_text() for name in FILES)


async def test_a_whole_file_is_moved_by_a_command(user, server):
    await user.say("Rename app.ini to main.ini")
    assert list(allowed(server.requests[0])) == ["shell"]


async def test_a_claim_without_a_change_is_sent_back_once(user, server):
    server.respond = lambda _: "I have changed it."
    await user.say("Set retries to 3 in app.ini")
    assert len(server.requests) == 2
    assert "Nothing has been changed" in server.requests[1]["messages"][-1]["content"]
    assert entries(user.chat, TurnEnd)[0].stop_reason == "finished"


async def test_giving_up_brings_one_more_try_at_reading(user, server):
    server.script("I don't have access to that.", written("grep", pattern="retries"), "Two.")
    await user.say("How often does it retry?")
    assert [list(allowed(request)) for request in server.requests] == [[], ["read_file", "grep"], []]


async def test_a_denial_ends_the_steering(small, server):
    user = await small(files=FILES)
    server.script(written("read_file", path="app.ini"))
    await user.enter("Set retries to 3 in app.ini")
    await user.press("n")
    await user.chat.wait()
    assert [bool(allowed(request)) for request in server.requests] == [True, False]


@pytest.mark.parametrize("message", ["Set retries to 3 in app.ini", "Create a file new.ini like app.ini"])
async def test_plan_mode_is_never_led_to_a_change(user, server, message):
    user.chat.set_plan(True)
    server.script(written("read_file", path="app.ini"))
    await user.say(message)
    assert allowed(server.requests[1]) == {}


async def test_a_large_model_is_not_steered(small, server):
    await (await small(files=FILES, parameters=70 * 10**9)).say("Set retries to 3 in app.ini")
    assert [allowed(request) for request in server.requests] == [{}]


async def test_a_change_that_a_summary_has_swallowed_is_not_asked_for_again(user, server):
    edit = written("edit_file", path="app.ini", old="", new="x=1\n")
    server.script(written("read_file", path="app.ini"), edit, Say(prose(900), [("grep", {"pattern": "x"})]), Fail(400))
    await user.say("Add x=1 to app.ini")
    server.script(SUMMARY)
    await user.say("/compact")
    await user.say("/retry")
    assert entries(user.chat, Compaction) and not allowed(server.requests[-1])


async def test_a_page_comes_with_the_way_to_read_on(user, server):
    await user.say("Fetch https://example.invalid/page")
    assert {"web_fetch", "result_read"} <= {each.name for each in user.chat.log.last(Epoch).entry.tools}


@pytest.mark.parametrize(
    "message",
    [
        "So can I just delete app.ini?",
        "Can you explain this output from lib/main.py?\nwarning: remove unused import os",
        "Never copy, move or delete app.ini.",
        "I tried to open app.ini and set retries to 3 but it had no effect. Why?",
        "What does this mean?\nlib/main.py:1: F401\nhelp: Remove unused import",
        'Commit app.ini with the message "fix: raise retries"',
        "Fix the typo in app.ini.\n\nDon't change any files yet.",
        "What would the output of lib/main.py be? Don't run it.",
        "Write a function that reads a file with json.load",
        "Create a hello world example in Node.js",
        "Fix app.ini.\n\nJust show me the diff.",
        "Don't add comments, remove code or rename things in app.ini.",
        "Is this a good commit message for app.ini?\nFix crash on empty input",
        "Summarize this list from app.ini:\n  remove the cache",
    ],
)
def test_what_is_asked_quoted_or_forbidden_orders_nothing(message):
    intent = read_intent(message, list(FILES))
    assert not (intent.changes or intent.creates or intent.runs)


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("Rename sq_area everywhere except in tests/test_area.py", {"files": (), "sweeps": False}),
        ("Rename sq_area in all files except app.ini and lib/main.py", {"files": (), "sweeps": False}),
        ("Rename sq_area to square in lib/ only", {"sweeps": False}),
        ("Set retries to 3 in app.ini, since we upgraded to 2.4", {"values": ("3",)}),
        ("Add a test to tests/test_area.py that fails", {"mends_test": False}),
        ("Add a Dockerfile that runs lib/main.py", {"creates": True}),
        ("Add .env to app.ini", {"files": ("app.ini",)}),
    ],
)
def test_a_change_is_led_no_further_than_the_request_goes(message, expected):
    intent = read_intent(message, [*FILES, ".env"], ["sq_area"])
    assert {name: getattr(intent, name) for name in expected} == expected


async def test_a_message_that_is_queued_behind_an_edit_forces_no_other(user, server):
    edit = written("edit_file", path="app.ini", old="retries = 2", new="retries = 3")
    server.script(written("read_file", path="app.ini"), Say(edit, after=(go := threading.Event())))
    await user.enter("Set retries to 3 in app.ini")
    await until(lambda: len(server.requests) == 2)
    await user.enter("just change that one line in app.ini")
    go.set()
    await user.chat.wait()
    assert [allowed(request) for request in server.requests[2:]] == [{}]


@pytest.mark.parametrize(
    "message",
    [
        "Add a link to docs/install.md in app.ini",
        "The tests don't pass, please fix app.ini",
        "Why is app.ini wrong?\nFix it",
        "Fix app.ini according to PEP 8",
        "Fix app.ini.\n\nDon't change any tests.",
        "I broke app.ini - can you fix it?",
        "Remove the keep-alive setting from app.ini",
    ],
)
def test_a_plain_order_is_led_to_its_file(message):
    intent = read_intent(message, list(FILES))
    assert intent.changes and intent.files == ("app.ini",)
