"""Times `run`, `--plain` and the subcommands as whole processes, on an empty store and on a large one."""

import itertools
import os
import random
import statistics
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from sluice.core.entries import Reply, State, TurnEnd, User
from sluice.core.home import Home
from sluice.core.store.search import search_conversations
from sluice.core.store.store import Store
from sluice.providers.messages import AssistantMessage
from support.server import Say, ScriptedServer, call
from support.terminal import sluice

CONVERSATIONS, TURNS, LONG_TURNS = 5000, 10, 5000
chance = random.Random(0)
# Words occur as they do in prose: the n-th about 1/n as often as the first.
WORDS = ["".join(chance.choices("abcdefghijklmnopqrstuvwxyz", k=chance.randint(3, 9))) for _ in range(30_000)]
WEIGHTS = list(itertools.accumulate(1 / rank for rank in range(1, len(WORDS) + 1)))


def words(number):
    return " ".join(chance.choices(WORDS, cum_weights=WEIGHTS, k=number))


def conversation(store, turns):
    log = store.create(Path.cwd(), State(title=words(5), model="mock/model"))
    with store.db.transaction():
        for _ in range(turns):
            for entry in User(words(20)), Reply(AssistantMessage(words(150))), TurnEnd("finished"):
                log.append(entry)
    return log.id


def timed(label, work, runs=5):
    seconds = []
    for _ in range(runs):
        start = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - start)
    print(f"{label:58}{statistics.median(seconds) * 1000:8.0f} ms", flush=True)


def command(label, *args, stdin="", runs=5):
    timed(label, lambda: sluice(*args, stdin=stdin).check_returncode(), runs)


def main(server, home):
    provider = f'[providers.mock]\nbase_url = "{server.url}"\ncontext_window = 4_000_000\n'
    home.settings_file.write_text(f'model = "mock/model"\n[memory]\narchivist = false\n{provider}')
    for args in ["--help"], ["list"], ["run", "hi"], ["tools", "search", "read"], ["mcp", "list"]:
        command(" ".join(args), *args)
    command("policy check, one command", "policy", "check", stdin='{"tool":"shell","arguments":{"command":"ls"}}')
    command("--plain, one turn", "--plain", stdin="hi\n")
    command("run, 4 MB piped in", "run", stdin=words(600_000), runs=3)
    server.script(
        *(call("list_dir", path="./" * length) for length in range(1, 201))
    )  # The same call would be stopped.
    command("run, 200 tool calls", "run", "--auto-accept", "go", runs=1)
    long_reply = Say(words(60_000), piece=4)
    server.respond = lambda request: long_reply
    for args in ["run", "go"], ["run", "--json", "go"], ["--plain", "go"]:
        command(f"{' '.join(args[:-1])}, a 100,000-token reply", *args, runs=3)
    server.respond = lambda request: "Done."

    store = Store(home.data)
    for _ in range(CONVERSATIONS):
        conversation(store, TURNS)
    longest = conversation(store, LONG_TURNS)
    print(f"With {CONVERSATIONS:,} conversations of {2 * TURNS} messages, and one of {2 * LONG_TURNS:,}:")
    queries = {"a rare word": WORDS[20_000], "the commonest word": WORDS[0], "two common words": " ".join(WORDS[:2])}
    for label, query in (
        queries | {"one letter": "e", "a prefix": WORDS[1][:3], "a missing word": "zzzzzzzzzzzz"}
    ).items():
        timed(f"search in the switcher, {label}", lambda query=query: search_conversations(store.db, query))
    command("list", "list")
    command("list, a common word", "list", WORDS[0])
    command("run hi", "run", "hi")
    command("--plain --resume, the longest", "--plain", "--resume", longest)
    command("run --resume, the longest, all of it in the window", "run", "--resume", longest, "hi", runs=3)
    command("export md, the longest", "export", longest, runs=3)
    command("export json, the longest", "export", longest, "--format", "json", runs=3)
    Path("long.json").write_text(sluice("export", longest, "--format", "json").stdout)
    command("import, the longest", "import", "long.json", runs=3)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as project, ScriptedServer() as server:
        os.environ["SLUICE_HOME"] = folder
        os.chdir(project)
        main(server, Home.find())
