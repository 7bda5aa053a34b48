"""Long and busy conversations."""

import gc
import random
import tracemalloc

from PIL import Image

from sluice.core.commands.navigation import let_go
from sluice.core.entries import TurnEnd
from sluice.core.store.store import Store
from sluice.core.tools.seen_files import SeenFiles
from sluice.providers.messages import Text
from support.server import Say, call
from support.user import until


async def test_a_request_is_let_go_without_the_garbage_collector(user, server, configure, runtime):
    configure(window=2_000_000)
    runtime.config.reload()
    await user.say("word " * 2**18)
    gc.disable()
    tracemalloc.start()
    try:
        for number in range(8):
            await user.say(f"Look again, time {number}.")
            assert len(str(server.requests.pop())) > 2**20
        held = tracemalloc.take_snapshot().statistics("lineno")
    finally:
        tracemalloc.stop()
        gc.enable()
    assert sum(each.size for each in held if "support" not in str(each.traceback)) < 5 * 2**20


async def test_forty_large_images_take_a_few_times_their_size(user, chat, server, configure, runtime, workspace):
    configure(window=2_000_000)
    runtime.config.reload()
    chat.update(auto_accept=True)
    for number in range(40):
        noise = random.Random(number).randbytes(590 * 590 * 3)
        Image.frombytes("RGB", (590, 590), noise).save(workspace / f"{number}.png", compress_level=0)
    reads, sent = iter([call("read_file", path=f"{number}.png") for number in range(40)]), []

    def respond(request):
        sent.append(sum(isinstance(message["content"], list) for message in request["messages"]))
        server.requests.clear()
        return next(reads, "Done.")

    server.respond = respond
    gc.disable()
    tracemalloc.start()
    try:
        await user.enter("Look at them.")
        await chat.wait()
        held = tracemalloc.take_snapshot().statistics("lineno")
    finally:
        tracemalloc.stop()
        gc.enable()
    assert len(sent) == 41 and sent[-1] > 0
    assert sum(each.size for each in held if "support" not in str(each.traceback)) < 3 * 40 * 2**20


def test_noting_a_file_writes_no_more_for_the_files_before_it(home, workspace):
    store = Store(home.data)
    files = SeenFiles(store, "log")
    for number in range(4000):
        files.note(workspace / str(number), "digest", number)
    assert store.db.execute("SELECT count(*), max(length(value)) < 100 FROM facts") == [(4000, True)]
    assert SeenFiles(store, "log").digest(workspace / "7") == "digest"


def test_noting_a_version_writes_no_more_for_those_before_it(home, workspace):
    store = Store(home.data)
    files = SeenFiles(store, "log")
    for number in range(200):
        files.note(workspace, f"digest {number}", number)
    assert store.db.execute("SELECT max(length(value)) < 100 FROM facts") == [(True,)]
    assert SeenFiles(store, "log").digest(workspace) == "digest 199"
    files.forget_from(12)
    assert SeenFiles(store, "log").digest(workspace) == "digest 11"
    files.note(workspace, "another", 12)
    files.copy_to("fork", before=11)
    assert [SeenFiles(store, log).digest(workspace) for log in ("log", "fork")] == ["another", "digest 10"]


async def test_quitting_while_a_conversation_streams_off_screen(user, chat, runtime, server, home):
    server.script(Say("Half a reply", hang=True))
    streamed = []
    chat.subscribe(lambda event: isinstance(event, Text) and streamed.append(event))
    await user.enter("Go.")
    await until(lambda: streamed)
    await user.say("/new")
    runtime.background(let_go(chat))
    await runtime.close()
    assert Store(home.data).open(chat.id).last(TurnEnd).entry.stop_reason == "interrupted"
