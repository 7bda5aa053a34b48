"""CPU time from a socket's bytes to deltas, and to build a request from a long history."""

import asyncio
import multiprocessing
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent))

from sluice.providers.attempt import Attempt
from sluice.providers.dialect import PLAIN
from sluice.providers.messages import AssistantMessage, ModelInfo, Request, ToolCall, ToolMessage, UserMessage
from sluice.providers.registry import Providers
from sluice.providers.services import Service, ServiceSettings
from sluice.providers.wire import encoding
from support.wires import APIS, HI, READ, Raw, RawServer, encoded

LINE = "A line of **Markdown**, with `items[0]`, a {brace} and a <tag>.\n"
STREAMS = {"4,000 tokens at 2,000 a second": (4000, 0.0005), "20,000 tokens at once": (20_000, 0)}


def serve(pipe):
    async def run():
        async with RawServer() as server:
            for api in APIS:
                for tokens, pause in STREAMS.values():
                    end = b"\n" if api == "ollama" else b"\n\n"
                    events = encoded(api, LINE * (3 * tokens // len(LINE))).split(end)
                    server.replies.append(Raw([part for event in events for part in (event + end, pause or b"")]))
            pipe.send(server.url)
            await asyncio.Event().wait()

    asyncio.run(run())


async def streams(url, cache):
    providers = Providers({api: ServiceSettings(api, url) for api in APIS}, cache)
    for api in APIS:
        model = providers.model(f"{api}/m")
        await model.info()
        for label in STREAMS:
            started = time.process_time()
            deltas = [delta async for delta in model.stream(HI)]
            print(f"{api}, {label}: {time.process_time() - started:.3f} s, {len(deltas)} deltas")
    await providers.close()


def requests():
    for steps in 500, 5000:
        history = [UserMessage("Go.")]
        for step in range(steps):
            call = ToolCall(f"call{step}", "read_file", '{"path": "a.txt"}')
            history += [AssistantMessage("Next.", calls=(call,)), ToolMessage(call.id, LINE * 8)]
        for api in APIS:
            started = time.process_time()
            encoding.encoded(
                Attempt(Service("s", api=api), ModelInfo("m"), PLAIN, Request("", tuple(history), (READ,))).body
            )
            print(f"{api}, a request with {steps:,} calls: {time.process_time() - started:.3f} s")


if __name__ == "__main__":
    ours, theirs = multiprocessing.Pipe()
    multiprocessing.Process(target=serve, args=(theirs,), daemon=True).start()
    with tempfile.TemporaryDirectory() as cache:
        asyncio.run(streams(ours.recv(), Path(cache)))
    requests()
