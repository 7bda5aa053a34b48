#!/usr/bin/env python3
"""Measure Sluice and its peers on the same work, in one run (Linux, tmux, root for unshare).

    ./install-peers DIR
    ./compare.py --peers DIR --sluice PATH/.venv/bin/sluice sluice pi codex vibe3 vibe2
    ./compare.py ... --what turn sluice sluice+work pi codex codex+sandbox vibe3

Prints one JSON object per program. Everything runs in a network namespace that has only
loopback, with a throwaway home folder, against mock_server.py.
"""

from __future__ import annotations

import argparse
import json
import os
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import agent_turn
from drive import Json, Tui, read_log

URL = "http://127.0.0.1:8399/v1"
WINDOW = 1_000_000
TITLE_REQUEST = (
    r"(?i)You name coding-agent sessions|title generator"
    r"|generate a (very )?(short|concise|brief)[^.]{0,40}title|descriptive (session )?titles?"
)
SLUICE = f"""model = "mock/mock-model"
[providers.mock]
api = "openai-chat"
base_url = "{URL}"
context_window = {WINDOW}
"""
PI_MODELS = [{"id": "mock-model", "contextWindow": WINDOW}]
PI = {"providers": {"mock": {"baseUrl": URL, "api": "openai-completions", "apiKey": "x", "models": PI_MODELS}}}
VIBE = f"""active_model = "mock"
enable_telemetry = false
enable_update_checks = false
enable_auto_update = false
enable_connectors = false
enable_notifications = false
[[providers]]
name = "mock"
api_base = "{URL}"
api_key_env_var = "MOCK_KEY"
api_style = "openai"
backend = "generic"
[[models]]
name = "mock-model"
provider = "mock"
alias = "mock"
auto_compact_threshold = 900000
"""
CODEX = f"""model = "mock-model"
model_provider = "mock"
model_context_window = {WINDOW}
check_for_update_on_startup = false
[analytics]
enabled = false
[feedback]
enabled = false
[features]
plugins = false
apps = false
[model_providers.mock]
name = "mock"
base_url = "{URL}"
wire_api = "responses"
env_key = "MOCK_KEY"
[projects."HOME/project"]
trust_level = "trusted"
"""


@dataclass
class Program:
    argv: list[str]
    config_path: str
    config: str
    dialect: agent_turn.Dialect
    unasked: list[str]  # The flags with which its tools run without approval.
    headless: list[str]  # What follows the program's name to answer a prompt and exit.
    env: dict[str, str] = field(default_factory=dict)


def programs(peers: Path, sluice: Path) -> dict[str, Program]:
    npm = peers / "npm/node_modules/.bin"
    pi_env = {"PI_OFFLINE": "1", "PI_TELEMETRY": "0", "PI_SKIP_VERSION_CHECK": "1"}
    pi_argv = [f"{npm}/pi", "--provider", "mock", "--model", "mock-model"]
    rules = ["--auto-accept", "--allow", "edit_file(**)", "--allow", "shell(sh check.sh *)"]
    ours = Program([str(sluice)], "sluice/config.toml", SLUICE, agent_turn.SLUICE, rules, ["run"])
    no_sandbox = ["--dangerously-bypass-approvals-and-sandbox"]
    codex = Program(
        [f"{npm}/codex", "--no-daemon"], ".codex/config.toml", CODEX, agent_turn.CODEX, no_sandbox, ["exec"]
    )
    vibe = Program([], ".vibe/config.toml", VIBE, agent_turn.VIBE, ["--auto-approve"], ["--trust", "-p"])
    return {
        "sluice": ours,
        "sluice+work": replace(ours, unasked=["--work"]),
        "pi": Program(
            pi_argv, ".pi/agent/models.json", json.dumps(PI), agent_turn.PI, [], [*pi_argv[1:], "-p"], pi_env
        ),
        "codex": codex,
        "codex+sandbox": replace(codex, unasked=["--sandbox", "workspace-write", "--ask-for-approval", "never"]),
        "vibe2": replace(vibe, argv=[f"{peers}/vibe2/bin/vibe", "--trust"]),
        "vibe3": replace(vibe, argv=[f"{peers}/vibe3/bin/vibe", "--trust"]),
    }


def first_request_tokens(log: Path) -> int:
    """Characters / 4 of the messages and tool schemas sent for "hi"."""
    body = next(json.loads(r["body"]) for r in read_log(log) if r.get("kind") == "hi" and "body" in r)
    parts = [body.get(key) for key in ("instructions", "input", "messages", "tools")]
    return len(json.dumps([part for part in parts if part], separators=(",", ":"))) // 4


def measure_start(program: Program, env: dict[str, str], project: Path, log: Path, turns: int) -> Json:
    """Medians of nine, after one that fills the caches."""
    starts, runs = [], []
    for _ in range(10):
        with Tui(program.argv, env, project) as tui:
            starts.append(tui.measure_startup(erase=False)["wall_s"])
        began, command = time.monotonic(), [program.argv[0], *program.headless, "hi"]
        done = subprocess.run(command, env=env, cwd=project, stdin=subprocess.DEVNULL, capture_output=True, text=True)
        runs.append(round(time.monotonic() - began, 3))
        assert "ENDhiX" in done.stdout, done.stderr
    return {"start_s": statistics.median(starts[1:]), "run_s": statistics.median(runs[1:])}


def measure_turn(program: Program, env: dict[str, str], project: Path, log: Path, turns: int) -> Json:
    agent_turn.make_project(project)
    with Tui(program.argv + program.unasked, env, project) as tui:
        return agent_turn.measure(tui, project, log)


def measure_text(program: Program, env: dict[str, str], project: Path, log: Path, turns: int) -> Json:
    with Tui(program.argv, env, project) as tui:
        tui.measure_startup()
        time.sleep(1.5)
        tui.submit("hi")
        if not tui.shows("ENDhiX", 40):
            raise TimeoutError(f"no reply on screen:\n{tui.screen()}")
        tui.settle()
        result: Json = {"hi_tokens": first_request_tokens(log)}
        result["idle"] = tui.measure_idle(5)
        for turn in range(turns):
            tui.submit(f"mock:md:n=150:tag=t{turn}")
            tui.shows(f"ENDt{turn}X", 20)
        result["stream"] = tui.measure_stream("md:n=4000:rate=200", log, keys=40)
        result["fence"] = tui.measure_stream("code:n=4000:rate=200", log, keys=40)
        result["drain"] = tui.measure_stream("md:n=20000", log)
    return result


MEASURES = {"start": measure_start, "text": measure_text, "turn": measure_turn}


def run(what: str, program: Program, peers: Path, turns: int) -> Json:
    # Not under /tmp, as Codex cannot start its sandbox with its home there.
    with tempfile.TemporaryDirectory(dir=Path.home(), ignore_cleanup_errors=True) as folder:
        home = Path(folder)
        subprocess.run(["git", "init", "-q", home / "project"], check=True)
        config, log = home / program.config_path, home / "requests.jsonl"
        config.parent.mkdir(parents=True)
        config.write_text(program.config.replace("HOME/", f"{home}/"))
        env = program.env | {
            "HOME": folder, "SLUICE_HOME": f"{home}/sluice", "PATH": f"{peers}/runtime/bin:/usr/bin:/bin",
            "LANG": "C.UTF-8", "COLORTERM": "truecolor", "SHELL": "/bin/bash", "DO_NOT_TRACK": "1", "MOCK_KEY": "x",
        }  # fmt: skip
        server = [sys.executable, Path(__file__).with_name("mock_server.py"), "--log", log, "--side", TITLE_REQUEST]
        (calls := home / "calls.json").write_text(json.dumps({"script": agent_turn.script(program.dialect)}))
        with subprocess.Popen(
            [*server, "--tool-calls", calls], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
        ) as mock:
            assert mock.stdout and mock.stdout.readline(), "the mock server did not start"
            try:
                return MEASURES[what](program, env, home / "project", log, turns)
            finally:
                mock.kill()


def medians(rounds: list[Any]) -> Any:
    """Of each figure. A flag, such as `timed_out`, is set if it is in any round."""
    if isinstance(rounds[0], dict):
        return {key: medians([each[key] for each in rounds if key in each]) for key in rounds[0]}
    return any(rounds) if isinstance(rounds[0], bool) else round(statistics.median(rounds), 3)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--peers", type=Path, default=Path("peers"), help="the folder given to install-peers")
    parser.add_argument("--sluice", type=Path, default=Path(".venv/bin/sluice"))
    parser.add_argument(
        "--what", choices=list(MEASURES), default="text", help="start-up, streamed text or a turn of calls"
    )
    parser.add_argument("--turns", type=int, default=0, help="short turns to play before measuring")
    parser.add_argument("--rounds", type=int, default=1, help="the programs take turns so often, for medians")
    parser.add_argument("names", nargs="+", choices=list(programs(Path(), Path())))
    args = parser.parse_args()
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        script = 'ip link set lo up && exec "$@"'
        os.execvp("unshare", ["unshare", "-n", "sh", "-c", script, "sh", sys.executable, *sys.argv])
    known = programs(args.peers.absolute(), args.sluice.absolute())
    rounds = [
        {name: run(args.what, known[name], args.peers.absolute(), args.turns) for name in args.names}
        for _ in range(args.rounds)
    ]
    for name, figures in medians(rounds).items():
        print(json.dumps({"program": name} | figures))


if __name__ == "__main__":
    main()
