"""CPU time of building requests: late in a long task, after a restart, and for very large input."""

import asyncio
import statistics
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from sluice.core.engine.runtime import Runtime
from sluice.core.entries import Compaction, Reply, Result, TurnEnd, User
from sluice.core.home import Home
from sluice.providers.messages import AssistantMessage, ToolCall
from support.server import ScriptedServer
from support.window import SUMMARY, prose


def start(folder, server, window):
    home = Home.under(Path(folder))
    provider = f'[providers.mock]\nbase_url = "{server.url}"\ncontext_window = {window}\n'
    home.settings_file.write_text(f'model = "mock/model"\n{provider}')
    return Runtime(Path(folder), home)


async def milliseconds(chat):
    started = time.thread_time()
    await chat.agent.context.request()
    return (time.thread_time() - started) * 1000


async def long_task(runtime, window):
    chat, costs = runtime.new(), []
    chat.log.append(User("Read every chapter."))
    for step in range(500):
        costs.append(await milliseconds(chat))
        chat.log.append(Reply(AssistantMessage(calls=(ToolCall(f"c{step}", "read_file", '{"path": "book"}'),))))
        chat.log.append(chat.agent.context.admit(Result(f"c{step}", "read_file", prose(400))))
    early, late = statistics.median(costs[1:51]), statistics.median(costs[-50:])
    markers = len(list(chat.log.forwards(Compaction)))
    print(
        f"window {window:>9,}: {early:.2f} ms at calls 1-50, {late:.2f} ms at 451-500, "
        f"worst {max(costs[5:]):.0f} ms, {markers} compactions"
    )


async def resumed(runtime, messages):
    chat = runtime.new()
    with chat.log.writing():
        for _ in range(messages // 2):
            for entry in User("And then?"), Reply(AssistantMessage(prose(100))), TurnEnd("finished"):
                chat.log.append(entry)
    chat.log.append(User("And now?"))
    never_compacted = await milliseconds(chat)
    del chat.agent
    vars(chat).pop("idle_tasks", None)
    print(
        f"{messages:>6,} messages: {await milliseconds(chat):.1f} ms on resuming, {never_compacted:.0f} ms if imported"
    )


async def large_input(runtime):
    chat, text = runtime.new(), prose(4_000_000)
    chat.log.append(User(text))
    paste, started = await milliseconds(chat), time.thread_time()
    chat.agent.context.admit(Result("c", "shell", text))
    print(f"16 MB: {paste:.0f} ms as a paste, {(time.thread_time() - started) * 1000:.0f} ms as a result")


async def main():
    jobs = [
        *((window, long_task, window) for window in (4096, 8192, 32_768, 200_000, 1_000_000)),
        *((32_768, resumed, messages) for messages in (0, 200, 10_000)),
        (32_768, large_input),
    ]
    with ScriptedServer() as server:
        server.respond = lambda _: SUMMARY
        for window, job, *arguments in jobs:
            with tempfile.TemporaryDirectory() as folder:
                async with start(folder, server, window) as runtime:
                    await job(runtime, *arguments)


asyncio.run(main())
