"""What a long conversation and huge inputs cost the full screen, through the real program on a pty (Linux).

.venv/bin/python tests/benchmarks/growth.py [growth] [huge] [--only WORDS] [--runs N]
"""

import argparse
import contextlib
import itertools
import json
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from sluice.core.entries import Compaction, Decision, Reply, Result, State, TurnEnd, User
from sluice.core.home import Home
from sluice.core.store.store import Store
from sluice.providers.messages import AssistantMessage, ToolCall
from support.server import Say, ScriptedServer, call
from support.terminal import Terminal

READY = "auto-accept OFF"
PAGE_UP, BACKSPACE, FIND = "\x1b[5~", "\x7f", "\x06"
KEYS = itertools.cycle("¤§")  # The same key again, in the frame that deletes it, would show no change.
SECTION = """### Finding {n}

The **cache** in `module_{n}.py` is read before it is filled, so the *first* request sees stale data.

1. Move the call to `warm({n})` above the loop.
2. Add a test for an empty cache.

```python
def warm(size: int = {n}) -> dict[str, int]:
    return {{str(key): key for key in range(size)}}  # eager
```

"""


def sections(characters):
    return "".join(SECTION.format(n=n) for n in range(characters // len(SECTION) + 1))


def numbered(pattern, times):
    """No two parts are the same, so that no cache flatters the figures."""
    return "".join(pattern.format(n=n) for n in range(times))


def streamed(text="", reasoning=""):
    return Say(f"{text}\n\nTHE END", reasoning=reasoning, piece=400, pause=0.002)


# How many messages there are, and whether they were compacted.
GROWN = {
    "empty": (0, False),
    "100 messages": (100, False),  # An empty one has nothing to scroll or to wrap again. These just fill nine pages.
    "10,000, compacted": (10_000, True),
    "10,000, never compacted": (10_000, False),
}
LINE = numbered("lorem **ipsum** dolor {n} amet, ", 32_000)
READS = [("read_file", {"path": "lines.txt", "offset": n + 1, "limit": 1}) for n in range(2000)]
# What the server says, in order.
HUGE = {
    "100,000-token reply": [streamed(sections(400_000))],
    "100,000-token code block": [
        streamed("```js\n" + numbered("const v{n} = call(`a${{b}}`, {n}); // note\n", 10_000))
    ],
    "5,000-row table": [
        streamed(
            "| Id | Name | Note |\n|--:|---|---|\n" + numbered("| {n} | **name {n}** | 行 `{n}` of a table |\n", 5000)
        )
    ],
    "20,000-line paragraph": [streamed(numbered("line *{n}* goes on\n", 20_000))],
    "20,000-item list": [streamed(numbered("- item **{n}** of many\n", 20_000))],
    "20,000-line quotation": [streamed(numbered("> quoted `{n}` words\n", 20_000))],
    "Lists 60 deep": [streamed("".join(f"{'  ' * (n % 60)}- level {n}\n" for n in range(5000)))],
    "Unclosed emphasis and links": [streamed(numbered("*a{n} **b [c]( `", 25_000))],
    "1 MB of CJK and emoji": [streamed(numbered("第{n}个句子没有空格，🎉👍🏽。", 24_000))],
    "1 MB word": [streamed(numbered("x{n:07}", 2**17))],
    "1 MB line": [streamed(LINE)],
    "1 MB line of reasoning": [streamed(reasoning=LINE)],
    "1 MB line from a tool": [call("shell", command="cat line.txt"), streamed()],
    "1 MB line, pasted": [streamed()],
    "2,000 calls in a turn": [*(Say(calls=READS[n : n + 250]) for n in range(0, 2000, 250)), streamed()],
}


class Program(Terminal):
    def cpu_ms(self):
        tasks = Path(f"/proc/{self.process.pid}/task").glob("*/schedstat")
        return sum(int(task.read_text().split()[0]) for task in tasks) / 1e6

    def peak_mib(self):
        return int(Path(f"/proc/{self.process.pid}/status").read_text().split("VmHWM:")[1].split()[0]) / 1024

    def settle(self):
        before = -1
        while (now := self.cpu_ms()) - before > 0.2:
            before = now
            self.read(0.08)
        return now

    def cost(self, act, times=9):
        """The median CPU time of `act(n)` and all that follows from it."""
        costs = []
        for n in range(times):
            before = self.settle()
            act(n)
            costs.append(self.settle() - before)
        return statistics.median(costs)

    def echo_ms(self):
        started, key = time.monotonic(), next(KEYS)
        self.type(key)
        while key.encode() not in self.raw:
            self.read(0.001)
        took, self.raw = time.monotonic() - started, b""
        self.type(BACKSPACE)
        self.read(0.05)
        self.raw = b""
        return took * 1000

    def paste(self, text):
        for start in range(0, len(keys := f"\x1b[200~{text}\x1b[201~"), 2048):
            self.type(keys[start : start + 2048])
        self.settle()

    def scroll_and_resize(self):
        return {
            "page, CPU ms": self.cost(lambda _: self.type(PAGE_UP)),
            "resize, CPU ms": self.cost(lambda n: self.resize(119 - n, 40)),
        }


@contextlib.contextmanager
def scratch(server):
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        os.environ.update(SLUICE_HOME=f"{folder}/sluice", HOME=folder, SLUICE_MODEL="mock/model")
        home = Home.find()
        home.settings_file.parent.mkdir(parents=True, exist_ok=True)
        provider = f'[providers.mock]\nbase_url = "{server.url}"\ncontext_window = 4000000\n'
        home.settings_file.write_text(f"[memory]\narchivist = false\n{provider}")
        yield home


def stored(home, messages, compacted):
    store = Store(home.data)
    log = store.create(Path.cwd(), State(model="mock/model"))
    with log.writing():
        for n in range(messages // 4):
            if compacted and n == messages // 4 - 5:
                log.append(Compaction("summary", 500_000, 1000, log.last_seq, "Many findings were discussed."))
            log.append(User(f"What about finding {n}?"))
            request = ToolCall(f"call{n}", "read_file", json.dumps({"path": f"module_{n}.py"}))
            log.append(Reply(AssistantMessage("", "The file will tell.", (request,)), "mock/model"))
            log.append(Decision(request.id, request.name, f"module_{n}.py", "run", "user", ""))
            log.append(Result(request.id, request.name, numbered("x{n} = 1\n", 60), "ok", f"module_{n}.py", "60 lines"))
            log.append(Reply(AssistantMessage(SECTION.format(n=n)), "mock/model"))
            log.append(TurnEnd("finished"))
    store.close()
    return log.id


def resumed(log_id):
    program = Program("--resume", log_id, "--allow", "read_file", "--allow", "shell(cat *)", columns=120, rows=40)
    program.expect(READY)
    return program


def growth(server, messages, compacted):
    with scratch(server) as home, resumed(stored(home, messages, compacted)) as program:
        figures = {
            "resume, CPU ms": program.settle(),
            "keystroke, CPU ms": program.cost(lambda n: program.type(BACKSPACE if n % 2 else "a"), 10),
            "focus change, CPU ms": program.cost(lambda _: program.type("\x1b[O\x1b[I")),
            **program.scroll_and_resize(),
        }
        server.script(Say(sections(8000) + "THE END", piece=4, pause=0.005))
        before = program.settle()
        program.submit("Go on")
        program.expect("THE END")
        figures["10 s stream, CPU ms"] = program.settle() - before
        program.type(FIND)
        program.expect("Find:")
        figures["fruitless search, CPU ms"] = program.cost(lambda _: program.type("ж"), 3)
        return figures | {"peak MiB": program.peak_mib()}


def median_growth(server, names, runs):
    """The conversations take turns, so that a busy spell of the machine does not fall on one of them alone."""
    rounds = [{name: growth(server, *GROWN[name]) for name in names} for _ in range(runs)]
    for name, figures in rounds[0].items():
        yield name, {column: statistics.median(run[name][column] for run in rounds) for column in figures}


def huge(server, replies, paste=""):
    with scratch(server) as home:
        Path("line.txt").write_text(LINE)
        Path("lines.txt").write_text(numbered("line {n}\n", 2000))
        log_id = stored(home, 0, False)
        with resumed(log_id) as program:
            server.script(*replies)
            before, echoes, deadline = program.settle(), [], time.monotonic() + 120
            if paste:
                program.paste(paste)
            asked = len(server.requests)
            program.submit("Go")
            while len(server.requests) == asked:  # A key that follows Enter at once makes it part of a paste.
                assert time.monotonic() < deadline, program.text
                program.read()
            while not echoes or "THE END" not in program.text:
                assert time.monotonic() < deadline, program.text
                echoes.append(program.echo_ms())
            figures = {
                "stream, CPU ms": program.settle() - before,
                "median echo, ms": statistics.median(echoes),
                "slowest echo, ms": max(echoes),
            }
            program.type(FIND)
            program.expect("Find:")
            program.type("\r")
            figures["expand all, CPU ms"] = program.cost(lambda _: program.type("a"), 1)
            figures |= program.scroll_and_resize() | {"peak MiB": program.peak_mib()}
        with resumed(log_id) as program:
            program.expect("THE END")
            return figures | {"resume, CPU ms": program.settle()}


def flood(server):
    with scratch(server) as home, resumed(stored(home, 0, False)) as program:
        before, echoes = program.settle(), []
        program.submit("!yes a line of output | head -c 1000000000; exit 7")
        program.expect("running")
        while "exit status 7" not in program.text:
            echoes.append(program.echo_ms())
        return {"CPU ms": program.settle() - before, "slowest echo, ms": max(echoes), "peak MiB": program.peak_mib()}


def report(cases):
    for index, (name, figures) in enumerate(cases):
        if not index:
            print(f"\n| | {' | '.join(figures)} |\n|---|{'--:|' * len(figures)}")
        print(f"| {name} | {' | '.join(f'{figure:.1f}' for figure in figures.values())} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["growth", "huge"])
    parser.add_argument("--only", default="", help="the cases with these words in their name")
    parser.add_argument("--runs", type=int, default=3, help="each figure of growth is the median of so many")
    args = parser.parse_args()
    with ScriptedServer() as server:
        if "growth" in args.parts:
            names = [name for name in GROWN if name == "empty" or args.only in name]
            report(median_growth(server, names, args.runs))
        if "huge" in args.parts:
            names = (name for name in HUGE if args.only in name)
            report((name, huge(server, HUGE[name], LINE if "pasted" in name else "")) for name in names)
            report((name, flood(server)) for name in ["A command that prints 1 GB"] if args.only in name)


if __name__ == "__main__":
    main()
