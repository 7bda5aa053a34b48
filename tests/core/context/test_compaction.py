import json
import re
import threading

import pytest

from sluice.core.context.compactor import SUMMARISING
from sluice.core.context.tokens import FRAME_TOKENS, estimate
from sluice.core.engine.runtime import Runtime
from sluice.core.entries import Compaction, Epoch, Note, Reply, Result, Rewind, TurnEnd, User
from sluice.core.protocol import Spent
from sluice.core.store import log as log_module
from sluice.providers.messages import AssistantMessage, ModelInfo, Replay, ToolCall, Waiting
from support.server import Fail, Say, call
from support.user import ScriptedUser, entries, until
from support.window import SUMMARY, at_rest, extends, is_summary, prose, said, text_of
from support.wires import RawServer, encoded


def kinds(chat):
    return [marker.kind for marker in entries(chat, Compaction)]


def fill(chat, turns, tokens=200):
    """History that was made on a larger window, or imported."""
    with chat.log.writing():
        for number in range(turns):
            chat.log.append(User(f"Question {number}."))
            chat.log.append(Reply(AssistantMessage(f"Answer {number}. {prose(tokens)}")))
            chat.log.append(TurnEnd("finished"))


async def cross_the_threshold(user, window):
    window.answer = lambda _: prose(300)
    await user.say("The code word is heron.")
    while (context := user.chat.agent.context).view.tokens <= context.budget.threshold:
        await user.say("Go on.")


async def test_a_turn_that_ends_above_the_threshold_is_summarised_on_the_cached_prompt_and_not_continued(
    sized, user, chat, server
):
    window, events = sized(8192), []
    may_end = threading.Event()
    window.summarise = lambda _: Say(SUMMARY, after=may_end)
    chat.subscribe(events.append)
    await cross_the_threshold(user, window)
    turns = len(server.requests)
    assert not chat.busy
    may_end.set()
    await at_rest(chat)
    *_, last, summary = server.requests
    assert is_summary(summary) and extends(summary, last)
    assert len(server.requests) == len(entries(chat, Reply)) + 1 <= turns + 1
    assert sum(isinstance(event, Spent) for event in events) == len(server.requests)
    (marker,) = entries(chat, Compaction)
    assert (marker.kind, marker.summary, marker.kept) == ("summary", SUMMARY, ())
    assert marker.tokens_before > 2 * marker.tokens_after
    assert (chat.state.context_tokens, chat.state.window) == (marker.tokens_after, 8192)
    assert "Earlier messages summarised" in said(chat)
    await user.say("Next.")
    assert SUMMARY in text_of(server.requests[-1]) and "> The code word is heron.\n> Go on." in text_of(
        server.requests[-1]
    )
    assert "Today is" in text_of(server.requests[-1])


async def test_a_slow_background_summary_gives_way_to_the_next_message(sized, user, chat):
    window = sized(8192)
    window.summarise = lambda _: Say(hang=True)
    await cross_the_threshold(user, window)
    await until(lambda: window.summaries)
    await user.say("Quick.")
    assert entries(chat, TurnEnd)[-1] == TurnEnd("finished", changes=())
    assert kinds(chat) == []


async def test_a_request_that_needs_the_background_summary_waits_for_it(sized, user, chat):
    window, may_end = sized(8192), threading.Event()
    window.summarise = lambda _: Say(SUMMARY, after=may_end)
    await cross_the_threshold(user, window)
    await until(lambda: window.summaries)
    chat.subscribe(lambda event: event == SUMMARISING and may_end.set())
    await user.say(prose(2200))
    assert (kinds(chat), window.summaries, window.overflows) == (["summary"], 1, 0)


async def test_a_summary_of_what_was_rewound_meanwhile_is_dropped(sized, user, chat):
    window, may_end = sized(8192), threading.Event()
    window.summarise = lambda _: Say(SUMMARY, after=may_end)
    await cross_the_threshold(user, window)
    await until(lambda: window.summaries)
    chat.log.append(Rewind(1))
    may_end.set()
    await at_rest(chat)
    assert kinds(chat) == []


@pytest.mark.parametrize("summary", [SUMMARY, Fail(400)])
async def test_mid_turn_the_live_request_stays_verbatim_and_finished_work_is_marked(
    sized, user, chat, server, workspace, summary
):
    window, events = sized(4096), []
    chat.subscribe(events.append)
    await user.say("Rename the module.")
    window.summarise = lambda _: summary
    paths = ("./" * depth for depth in range(1, 100))  # The same call would be stopped as a repeat.
    window.answer = lambda _: "Listed." if kinds_seen else Say(prose(500), calls=[("list_dir", {"path": next(paths)})])
    kinds_seen = []
    chat.subscribe(lambda event: isinstance(getattr(event, "entry", None), Compaction) and kinds_seen.append(event))
    await user.say("Now list  the files,\n  exactly so.")
    final = text_of(server.requests[-1])
    assert final.count("Now list  the files,\n  exactly so.") == 1
    assert "must not be redone" in final
    assert ("(finished)." if summary == SUMMARY else "Request (finished): Rename the module.") in final
    assert server.requests[-1]["messages"][-1]["role"] == "tool"
    assert Waiting("Summarising earlier messages") in events


async def test_a_three_step_task_on_16k_needs_no_compaction(sized, user, chat, server, workspace):
    sized(16_384)
    (workspace / "a").write_text(f"{prose(20)}\n" * 2000)
    server.script(*(call("read_file", path="a", offset=step) for step in (1, 200, 400)))
    await user.say("Read it.")
    await at_rest(chat)
    assert kinds(chat) == []


async def test_old_results_are_cleared_in_one_batch_and_each_keeps_a_handle(sized, user, chat, server, workspace):
    window, steps = sized(8192), iter(range(14))
    for number in range(14):
        (workspace / f"f{number}").write_text(f"file {number} {prose(400)}")
    window.answer = lambda _: "Done." if (step := next(steps, None)) is None else call("read_file", path=f"f{step}")
    await user.say("Read them all.")
    assert (kinds(chat), window.summaries) == (["microcompact"], 0)
    results = [message["content"] for message in server.requests[-1]["messages"] if message["role"] == "tool"]
    assert len(results) == 14 and "file 13" in results[-1] and "Cleared" in results[0]
    server.script(call("result_read", id=re.search(r'id="(\w+)"', results[0])[1]))
    await user.say("The first again?")
    assert entries(chat, Result)[-1].text == entries(chat, Result)[0].text


async def test_history_too_large_for_one_request_is_summarised_in_pieces(sized, user, chat, server):
    window = sized(4096)
    fill(chat, 40)
    await user.say("And now?")
    pieces = [text_of(request) for request in server.requests if is_summary(request)]
    assert (kinds(chat), window.overflows) == (["summary"], 0)
    assert len(pieces) > 3 and "Question 0." in pieces[0] and all(SUMMARY in piece for piece in pieces[1:])


async def test_the_pieces_shrink_when_the_server_refuses_them(sized, user, chat, server):
    window = sized(32_768)
    window.summarise = lambda request: Fail(400, "context_length_exceeded") if window.count(request) > 7000 else SUMMARY
    fill(chat, 160)
    await user.say("And now?")
    assert kinds(chat) == ["summary"]


@pytest.mark.parametrize("bad", [Fail(400, "no"), Say("Goal", finish="length"), prose(3000), Say(reasoning="Hm.")])
async def test_after_three_failed_summaries_only_digests_are_made_until_one_works(sized, user, chat, bad):
    window = sized(4096)
    window.answer, window.summarise = lambda _: prose(700), lambda _: bad
    await user.say("The code word is heron.")
    while len(kinds(chat)) < 5:
        await user.say("Go on.")
        await at_rest(chat)
    assert (set(kinds(chat)), said(chat).count("The summary failed"), window.overflows) == ({"digest"}, 3, 0)
    assert "heron" in entries(chat, Compaction)[-1].summary
    window.summarise = lambda _: SUMMARY
    await user.say("Go on.")
    await user.say("/compact")
    while kinds(chat).count("summary") < 2 and len(kinds(chat)) < 9:
        await user.say("Go on.")
        await at_rest(chat)
    assert kinds(chat)[-2:] == ["summary", "summary"]


async def test_a_model_that_calls_a_tool_instead_of_summarising_is_asked_without_tools(sized, user, chat):
    window = sized(8192)
    window.summarise = lambda request: call("list_dir", path=".") if request.get("tools") else SUMMARY
    await user.say("Hello.")
    await user.say("/compact")
    assert (kinds(chat), entries(chat, Result)) == (["summary"], [])


@pytest.mark.parametrize("refusal", [None, "context_length_exceeded"])
async def test_an_overflow_teaches_the_real_window_and_is_retried(sized, user, chat, refusal):
    window = sized(4096, claimed=100_000)
    window.refusal = refusal or window.refusal
    window.answer = lambda _: prose(400)
    for _ in range(20):
        await user.say("Go on.")
    assert set(entries(chat, TurnEnd)) == {TurnEnd("finished", changes=())}
    assert window.overflows == 1
    assert 3500 < chat.state.window <= 4096


async def test_a_learned_window_outlasts_a_restart(sized, user, chat, runtime, server, workspace, home):
    window = sized(4096, claimed=100_000)
    await user.say(prose(6000))
    runtime.store.release(chat.id)
    async with Runtime(workspace, home) as again:
        await ScriptedUser(again.latest()).say("More.")
    assert window.overflows == 1
    assert extends(server.requests[-1], server.requests[1])


async def test_a_second_overflow_ends_the_turn(user, chat, server):
    server.respond = lambda _: Fail(400, "context_length_exceeded")
    await user.say("Hello.")
    assert (len(server.requests), entries(chat, TurnEnd)[0].stop_reason) == (2, "error")


async def test_a_fixed_part_that_is_too_large_is_named_and_nothing_is_sent(sized, user, chat, server):
    sized(600)
    await user.say("Hello.")
    assert re.search(r"600 tokens \(System \d+; Tools: built-in \d+\)", entries(chat, TurnEnd)[0].error)
    assert (server.requests, kinds(chat)) == ([], [])
    sized(4096)
    await user.say("Hello.")
    assert entries(chat, TurnEnd)[-1] == TurnEnd("finished", changes=())


async def test_an_unknown_window_is_guarded(user, chat, runtime, server, home):
    home.settings_file.write_text(f'[providers.mock]\nbase_url = "{server.url}"\n')
    runtime.config.reload()
    fill(chat, 60)
    await user.say("And now?")
    assert (chat.state.window, kinds(chat)) == (8192, ["summary"])
    assert "window is unknown" in said(chat)


async def test_silent_truncation_is_noticed_and_an_unknown_window_learned_from_it(user, chat, runtime, server, home):
    home.settings_file.write_text(f'[providers.mock]\nbase_url = "{server.url}"\n')
    runtime.config.reload()
    server.respond = lambda request: Say(
        prose(400), usage={"prompt_tokens": min(4096, 800 + len(text_of(request)) // 4), "completion_tokens": 1}
    )
    for _ in range(12):
        await user.say("Go on.")
    assert "may be truncating" in said(chat)
    assert chat.state.window == 4096


async def test_compact_takes_a_focus_and_uncompact_brings_everything_back(sized, user, chat, server):
    sized(8192).answer = lambda _: prose(300)
    await user.say("/compact")
    assert "nothing to compact" in said(chat)
    await user.say("The code word is heron.")
    full = chat.state.context_tokens
    await user.say("/compact the birds")
    assert "the birds" in server.requests[-1]["messages"][-1]["content"]
    await user.say("Which word?")
    assert "river" not in text_of(server.requests[-1])
    await user.say("/uncompact")
    assert kinds(chat) == ["summary", "undone"] and chat.state.context_tokens > full
    await user.say("And now?")
    assert extends(server.requests[-1], server.requests[0]) and SUMMARY not in text_of(server.requests[-1])
    with pytest.raises(Exception, match="no compaction to undo"):
        await user.say("/uncompact")


async def test_an_interrupted_compact_changes_nothing(sized, user, chat):
    window = sized(8192)
    window.summarise = lambda _: Say(hang=True)
    await user.say("Hello.")
    await user.enter("/compact")
    await until(lambda: window.summaries)
    chat.interrupt()
    await chat.wait()
    assert kinds(chat) == []


async def test_signed_thinking_is_dropped_when_the_prefix_changes(user, chat):
    await user.say("Hello.")
    chat.log.append(Reply(AssistantMessage("Hi.", "Hm.", replay=Replay("mock/model", ({"signature": "s"},)))))
    assert (await chat.agent.context.request()).messages[-1].replay
    chat.set_model("mock/other")
    assert (await chat.agent.context.request()).messages[-1] == AssistantMessage("Hi.", "Hm.")
    assert [epoch.reason for epoch in entries(chat, Epoch)] == ["start", "model"]


async def test_only_the_view_is_read_from_a_long_log_and_then_only_what_is_new(
    sized, user, chat, runtime, workspace, home, monkeypatch
):
    window = sized(8192)
    fill(chat, 2000, tokens=10)
    await user.say("And now?")
    assert window.summaries <= 12
    runtime.store.release(chat.id)
    read, decode = [], log_module._decode
    monkeypatch.setattr(log_module, "_decode", lambda body: read.append(body) or decode(body))
    async with Runtime(workspace, home) as again:
        resumed = ScriptedUser(again.latest())
        await resumed.say("More.")
        assert len(read) < 300
        read.clear()
        await resumed.say("More.")
        assert len(read) < 15


async def test_context_shows_what_fills_the_window(sized, user, chat, server, workspace):
    sized(8192)
    (workspace / "AGENTS.md").write_text(prose(100))
    await user.say("/context")
    assert not chat.log.stored
    server.script(
        Say(
            "Hi.",
            usage={"prompt_tokens": 1000, "completion_tokens": 2, "prompt_tokens_details": {"cached_tokens": 800}},
        )
    )
    await user.say("Hello.")
    await user.say("/context")
    report = user.shown[-1]
    assert [name for name, _ in report.bar] == [
        "System",
        "Instructions",
        "Memory",
        "Tools: built-in",
        "History",
        "Free",
    ]
    assert sum(tokens for _, tokens in report.bar) == 8192
    assert f"{chat.state.context_tokens:,} of 8,192" in report.body
    assert "Cache hits: 80%" in report.body and "disclosure saves" in report.body


async def test_silent_truncation_lowers_a_stated_window_too(sized, user, chat, server):
    window, sizes = sized(32_768), []

    def truncating(request):
        sizes.append(window.count(request))
        usage = {"prompt_tokens": min(4096, sizes[-1]), "completion_tokens": 1}
        return Say(SUMMARY if is_summary(request) else prose(400), piece=4000, usage=usage)

    server.respond = truncating
    for _ in range(20):
        await user.say("Go on.")
    assert chat.state.window == 4096 and "taken to be 4,096" in said(chat)
    assert sum(size > 4096 for size in sizes) <= 3


async def test_a_count_that_never_changes_does_not_lower_a_stated_window(user, chat, server):
    server.respond = lambda _: Say(prose(900), piece=4000, usage={"prompt_tokens": 2000, "completion_tokens": 1})
    for _ in range(6):
        await user.say("Go on.")
    assert chat.state.window == 100_000


@pytest.mark.parametrize(("turns", "stop"), [(10, "finished"), (0, "length")])
async def test_a_reply_that_meets_the_end_of_the_window_is_made_again_if_room_can_be_made(
    sized, user, chat, server, turns, stop
):
    window = sized(4096)
    fill(chat, turns)

    def reply(request):
        usage = {"prompt_tokens": (tokens := window.count(request)), "completion_tokens": 4096 - tokens}
        if is_summary(request):
            return SUMMARY
        return "Whole." if SUMMARY in text_of(request) else Say("Cut", finish="length", usage=usage)

    server.respond = reply
    await user.say("Write a long file.")
    assert entries(chat, TurnEnd)[-1].stop_reason == stop
    assert [reply.message.text for reply in entries(chat, Reply)[turns:]] == ["Whole." if turns else "Cut"]


@pytest.mark.parametrize("bad", [Fail(400), Say(reasoning="Hm."), Say("Half", finish="length"), Say(hang=True)])
@pytest.mark.parametrize("then", [["Again."], ["/plan", "Again."], ["/plan", "/retry"], ["!true", "Again."]])
async def test_the_prompt_only_grows_after_a_turn_without_an_answer(user, chat, server, bad, then):
    server.script(bad)
    await user.enter("Hello.")
    await until(lambda: server.requests)
    if getattr(bad, "hang", False):
        chat.interrupt()
    await chat.wait()
    for text in then:
        await user.say(text)
    assert extends(server.requests[1], server.requests[0]) or list(chat.log.forwards(Rewind, rewound=True))


async def test_tools_that_are_described_in_the_prompt_are_counted_as_such(user, chat, runtime, server, monkeypatch):
    async def without_tools(name):
        return ModelInfo(name, window=4096, tools=False)

    monkeypatch.setattr(chat.agent.model()._host, "describe", without_tools)
    server.script(Fail(400))
    await user.say("Hello.")
    sent = sum(FRAME_TOKENS + estimate(message["content"]) for message in server.requests[0]["messages"])
    assert "tools" not in server.requests[0]
    assert chat.state.context_tokens == pytest.approx(sent, rel=0.08)
    assert chat.state.context_tokens >= sent


async def test_clearing_goes_oldest_first_takes_long_arguments_and_stops_at_its_target(sized, user, chat):
    sized(8192)
    await user.say("Hello.")
    context = chat.agent.context

    def step(tool, arguments, text, outcome="ok"):
        made = ToolCall(f"c{chat.log.last_seq}", tool, json.dumps(arguments))
        chat.log.append(Reply(AssistantMessage(calls=(made,))))
        chat.log.append(Result(made.id, tool, text, outcome))

    chat.log.append(User("Work."))
    step("shell", {"command": "make"}, f"No rule. {prose(100)} Error 2\n{'=' * 99}", "failed")
    step("write_file", {"path": "a.py", "content": prose(1500, "written")}, "Created a.py.")
    while context.view.tokens <= context.budget.threshold:
        step("read_file", {"path": "b.py"}, prose(300, "read"))
    messages = (await context.request()).messages
    assert kinds(chat) == ["microcompact"]
    assert [made.arguments for each in messages for made in getattr(each, "calls", ())][1] == '{"path": "a.py"}'
    cleared = [each.text for each in messages if "Cleared" in each.text]
    assert len(cleared) <= 2 and cleared[0].startswith("The call failed: No rule.") and "Error 2" in cleared[0]


async def test_clearing_can_stop_within_a_step(sized, user, chat):
    sized(8192)
    await user.say("Hello.")
    chat.log.append(User("Work."))
    for step, number in ("a", 12), ("b", 1), ("c", 1), ("d", 1), ("e", 1):
        calls = tuple(ToolCall(f"{step}{each}", "read_file", "{}") for each in range(number))
        chat.log.append(Reply(AssistantMessage(calls=calls)))
        for made in calls:
            chat.log.append(Result(made.id, made.name, prose(300, made.id)))
    texts = [each.text for each in (await chat.agent.context.request()).messages if hasattr(each, "call_id")]
    assert kinds(chat) == ["microcompact"] and "Cleared" in texts[0] and "Cleared" not in texts[11]


async def test_clearing_spares_the_step_before_once_its_target_is_met(sized, user, chat):
    sized(8192)
    await user.say("Hello.")
    chat.log.append(User("Work."))
    context = chat.agent.context

    def step(name, *sizes):
        calls = tuple(ToolCall(f"{name}{each}", "read_file", "{}") for each in range(len(sizes)))
        chat.log.append(Reply(AssistantMessage(calls=calls)))
        for made, size in zip(calls, sizes, strict=True):
            chat.log.append(Result(made.id, made.name, prose(size, name)))

    step("old", 700, 700)
    step("used", 700, 700)
    step("new", 600, 600)
    while context.view.tokens <= context.budget.threshold:
        chat.log.append(Note(prose(50)))
    texts = [each.text for each in (await context.request()).messages if hasattr(each, "call_id")]
    assert ["Cleared" in text for text in texts] == [True, True, False, False, False, False]
    assert context.view.tokens > context.budget.after_clearing


async def test_the_first_and_latest_short_messages_outlast_many_summaries_in_bounded_room(sized, user, chat, server):
    window = sized(8192)
    await user.say("Never  touch vendor/.")
    for _ in range(3):
        fill(chat, 200, tokens=5)
        await user.say("/compact")
    await user.say("Next.")
    text = text_of(server.requests[-1])
    assert "> Never  touch vendor/." in text and "> Question 199." in text and "Question 20." not in text
    assert window.overflows == 0


async def test_an_approved_plan_outlasts_a_summary(sized, user, chat, server):
    sized(100_000)
    server.script(Say(f"{prose(500)} STEP7", piece=4000))
    await user.say("/plan add discount codes")
    await user.say("Does it need a migration?")
    await user.say("/compact")
    await user.say("Leave the tests alone.")
    await user.press("y")
    await chat.settle()
    [talk] = entries(chat, User)[-1].attachments
    assert kinds(chat) == ["summary"] and "STEP7" in text_of(server.requests[-1])
    assert talk.text.startswith("User: add discount codes\n\nYou: ") and "User: Leave the tests alone." in talk.text


async def test_a_stopped_request_is_still_stopped_after_a_summary(sized, user, chat, server):
    sized(100_000)
    server.script(Say(prose(500), piece=4000), Say("I will", hang=True))
    await user.say("Explain.")
    await user.enter("Delete every old migration.")
    await until(lambda: len(server.requests) == 2)
    chat.interrupt()
    await chat.wait()
    await user.say("/compact")
    await user.say("What does cart.py do?")
    assert "Delete every" in text_of(server.requests[-1])
    assert "Delete every" not in server.requests[-1]["messages"][-1]["content"]


async def test_a_refused_key_costs_no_history(sized, user, chat, server):
    sized(100_000)
    for _ in range(10):
        server.script(Say(prose(1100), piece=9000))
        await user.say("Explain.")
    sized(8192).summarise = lambda request: Fail(401, "Bad key.")
    await user.say("Go on.")
    assert not kinds(chat) and "401" in chat.log.last(TurnEnd).entry.error
    await user.say("/compact")
    assert kinds(chat) == ["digest"]


async def test_a_request_that_a_retry_completed_is_finished(sized, user, chat, server):
    window = sized(100_000)
    server.script(Fail(400, "Not now."), Say(prose(500), piece=4000))
    await user.say("Send the invoice.")
    await user.say("/retry")
    window.summarise = lambda request: Fail(400, "No summary.")
    await user.say("/compact")
    assert "Request (finished): Send the invoice." in entries(chat, Compaction)[-1].summary


STEPS = [f"Step {number}: {prose(20)}".strip() for number in range(30)]


async def cut_the_task_list(sized, user, server):
    sized(100_000)
    server.script(call("task_list", pending=STEPS), "Done.")
    await user.say("List the steps.")
    sized(4096)
    fill(user.chat, 3)
    await user.say("/compact")
    await user.say("Next.")
    assert STEPS[0] in text_of(server.requests[-1]) and STEPS[15] not in text_of(server.requests[-1])


async def test_a_task_list_that_a_long_request_crowded_out_is_whole_after_the_next_summary(sized, user, chat, server):
    sized(12_000)
    server.script(call("task_list", pending=STEPS), "Done.")
    await user.say("List the steps.")
    fill(chat, 30)
    await user.say(prose(5500))
    assert "summary" in kinds(chat) and STEPS[15] not in text_of(server.requests[-1])
    await user.say("/compact")
    await user.say("Go on.")
    assert all(step in text_of(server.requests[-1]) for step in STEPS)


async def test_a_task_list_that_was_cut_is_whole_in_a_larger_window(sized, user, server):
    await cut_the_task_list(sized, user, server)
    sized(100_000)
    await user.say("Go on.")
    await user.say("And on.")
    assert all(step in text_of(server.requests[-1]) for step in STEPS)
    assert extends(server.requests[-1], server.requests[-2])


async def test_a_task_list_that_was_cut_grows_only_with_the_window(sized, user, server):
    await cut_the_task_list(sized, user, server)
    window = sized(4608)
    await user.say("Go on.")
    assert STEPS[15] not in text_of(server.requests[-1]) and window.overflows == 0


@pytest.mark.parametrize(("effort", "budget"), [("medium", 8192), ("", 16_000), ("max", 32_000)])
async def test_a_summary_keeps_the_thinking_budget_that_the_cache_holds(configure, runtime, user, chat, effort, budget):
    async with RawServer() as server:
        thinking = {"types": {"enabled": {"supported": True}}}
        server.pages["/v1/models/m"] = {"id": "m", "max_tokens": 64_000, "capabilities": {"thinking": thinking}}
        server.script(encoded("anthropic", prose(500)), encoded("anthropic", SUMMARY))
        configure(f'[providers.office]\napi = "anthropic"\nbase_url = "{server.url}"\ncontext_window = 200000')
        runtime.config.reload()
        chat.update(model="office/m", effort=effort)
        await user.say("Explain.")
        await user.say("/compact")
    assert kinds(chat) == ["summary"]
    assert [body["thinking"]["budget_tokens"] for body in server.bodies] == [budget, budget]
