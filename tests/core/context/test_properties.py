"""Random conversations on random windows, through the real loop."""

import asyncio
import itertools
import random
import tempfile
from pathlib import Path

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from sluice.core.engine.runtime import Runtime
from sluice.core.entries import Compaction, Epoch, Reply, Result, TurnEnd, User
from sluice.core.home import Home
from support.server import Fail, Say, call
from support.user import ScriptedUser, entries
from support.window import SUMMARY, Window, at_rest, extends, is_paired, is_summary, prose, text_of

SAMPLES = {
    "prose": "The river runs on, and nobody minds it much. ",
    "code": "if (a[i] != b->x) { return f(0x1F, y); }\n",
    "chinese": "我们需要在周五之前完成数据库迁移。\n",
}
texts = st.builds(
    lambda kind, size: (SAMPLES[kind] * size)[:size], st.sampled_from(list(SAMPLES)), st.sampled_from([9, 400, 3000])
)
turns = st.fixed_dictionaries(
    {
        "text": texts | st.builds(prose, st.just(40_000)),
        "steps": st.lists(st.lists(st.sampled_from([*SAMPLES, "missing"]), min_size=1, max_size=5), max_size=5),
        "answer": texts | st.sampled_from([Fail(400), Say(reasoning="Hm."), Say("Half", finish="length")]),
        "then": st.sampled_from(["", "", "rest", "restart", "restart", "/compact", "/uncompact", "/plan", "!pwd"]),
    }
)


@settings(max_examples=25, phases=[Phase.generate])  # Shrinking whole conversations takes minutes.
@given(
    size=st.sampled_from([4096, 4096, 5000, 8192, 20_000]),
    density=st.sampled_from([0.8, 1, 1.25]),
    script=st.lists(turns, min_size=3, max_size=8),
    seed=st.integers(0, 99),
)
def test_every_request_fits_pairs_keeps_the_task_and_extends_the_last(server, workspace, size, density, script, seed):
    for name, line in SAMPLES.items():
        (workspace / name).write_text(line * 600, "utf-8")
    with tempfile.TemporaryDirectory() as folder:
        home = Home.under(Path(folder))
        home.settings_file.write_text(
            f'model = "mock/model"\nauto_accept = true\n[memory]\narchivist = false\n'
            f'[providers.mock]\nbase_url = "{server.url}"\ncontext_window = {size}\n'
        )
        window, chance = Window(server, size, density), random.Random(seed)
        window.summarise = lambda _: chance.choice([SUMMARY, SUMMARY, prose(size // 4), Fail(400), "?"])
        asyncio.run(converse(home, workspace, window, script))
    assert window.overflows == 0


async def converse(home, workspace, window, script):
    runtime = Runtime(workspace, home)
    user = ScriptedUser(runtime.new())
    sent, replies, epochs = [], [], []
    user.chat.subscribe(lambda event: note_epoch(event))

    def note_epoch(event):
        if isinstance(getattr(event, "entry", None), Epoch):
            epochs.append(event.seq)

    def answer(request):
        sent.append((len(epochs), live, request))
        return replies.pop(0)

    window.answer = answer
    try:
        for number, turn in enumerate(script):
            live = f"Task {number}: {turn['text']} (end of task {number})"
            for step, names in enumerate(turn["steps"]):
                replies.append(Say(calls=[("read_file", {"path": name, "offset": step + 1}) for name in names]))
            replies.append(last := turn["answer"])
            await user.say(live)
            stop = "error" if isinstance(last, Fail) else getattr(last, "finish", None) or "finished"
            assert entries(user.chat, TurnEnd)[-1].stop_reason == stop and not replies
            if turn["then"] == "restart":
                await runtime.close()
                runtime = Runtime(workspace, home)
                user = ScriptedUser(runtime.latest())
                user.chat.subscribe(note_epoch)
            elif turn["then"] == "rest":
                await at_rest(user.chat)
            elif turn["then"] == "/uncompact":
                markers = [marker.kind for marker in entries(user.chat, Compaction)]
                if len(markers) > 2 * markers.count("undone"):
                    await user.say("/uncompact")
            elif turn["then"]:
                await user.say(turn["then"])

        for _, task, request in sent:
            assert is_paired(request)
            is_small = len(task.encode()) < window.size // 2
            assert all(part in text_of(request) for part in ([task] if is_small else [task[:40], task[-40:]]))
        for (epoch, _, request), (next_epoch, _, following) in itertools.pairwise(sent):
            assert epoch != next_epoch or extends(following, request)
        assert all(turn["text"] in said.text for turn, said in zip(script, entries(user.chat, User), strict=True))
        assert len(entries(user.chat, Reply)) == len(sent) - sum(isinstance(turn["answer"], Fail) for turn in script)
        assert len(entries(user.chat, Result)) == sum(len(names) for turn in script for names in turn["steps"])
        assert {epoch.reason for epoch in entries(user.chat, Epoch)} <= {"start", "compaction", "fit", "tools"}
    finally:
        await runtime.close()


@pytest.mark.parametrize("size", [4096, 8192, 32_768, 200_000])
async def test_a_task_of_500_calls_finishes_without_overflow(sized, user, chat, server, workspace, size):
    window, task, steps = sized(size), "Read every chapter, then say how the river ends.", itertools.count(1)
    (workspace / "book").write_text(f"{prose(300)}\n" * 501)

    def answer(request):
        server.requests.clear()
        assert not is_summary(request)
        if task not in text_of(request) or not is_paired(request):
            return "Lost."
        step = next(steps)
        return call("read_file", path="book", offset=step, limit=1) if step <= 500 else "In the sea."

    window.answer = answer
    await user.say(task)
    assert entries(chat, Reply)[-1].message.text == "In the sea."
    assert [result.outcome for result in entries(chat, Result)] == ["ok"] * 500
    assert window.overflows == 0
    # Each compaction must win back a good part of the window, or the task would drown in them.
    assert 0 < len(entries(chat, Compaction)) < 500 * 400 // (size // 4)
    assert window.summaries < 500 * 400 // (size // 2)
