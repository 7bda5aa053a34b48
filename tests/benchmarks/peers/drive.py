#!/usr/bin/env python3
"""Drive a terminal program in a private 120x40 tmux server and measure it (Linux only).

Use `Tui` as a library, or run the standard measurements against mock_server.py:

    drive.py --log requests.jsonl --stream md:n=4000:rate=200 --stream md:n=20000 -- COMMAND...

CPU and memory cover the program's whole process tree, daemonised children included,
and leave out tmux, the mock and this driver.
"""

from __future__ import annotations

import argparse
import contextlib
import ctypes
import json
import os
import random
import shlex
import signal
import statistics
import subprocess
import sys
import tempfile
import termios
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

Json = dict[str, Any]
PROBE = "zj"  # Typed to find the input box; must not otherwise be on screen.
KEY_POLL = 0.0005  # Seconds between looks for a key's echo, none of which can seem quicker than that.
LETTERS = "abcdefgh"
PR_SET_CHILD_SUBREAPER = 36
TMUX_CONF = """set -g status off
set -g escape-time 0
set -g history-limit 50000
set -g default-terminal tmux-256color
set -g window-style 'fg=#ffffff,bg=#000000'
"""  # The explicit colours make tmux answer OSC 10/11 queries, as a real terminal does.


def hold(spec_path: Path) -> None:
    """Run in the pane: start the program, then adopt and reap all its descendants."""
    spec = json.loads(spec_path.read_text())
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    mode = termios.tcgetattr(0)
    mode[3] &= ~termios.ECHO  # The kernel's echo must not pass for the program's.
    termios.tcsetattr(0, termios.TCSANOW, mode)
    signal.signal(signal.SIGINT, lambda *_: None)
    spec_path.with_name("started").write_text(str(time.monotonic()))
    env = spec["env"] | {"TERM": os.environ["TERM"], "PWD": spec["cwd"]}
    subprocess.Popen(spec["argv"], cwd=spec["cwd"], env=env)
    with contextlib.suppress(ChildProcessError):
        while True:
            os.wait()
    signal.pause()  # Keep the last screen readable.


def proc_stat(pid: int) -> list[str]:
    """The fields of /proc/PID/stat from the third on; empty if the process is gone."""
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    except OSError:
        return []


def descendants(pid: int) -> list[int]:
    found: list[int] = []
    with contextlib.suppress(OSError):
        for task in os.listdir(f"/proc/{pid}/task"):
            with contextlib.suppress(OSError):
                for child in map(int, Path(f"/proc/{pid}/task/{task}/children").read_text().split()):
                    found += [child, *descendants(child)]
    return found


def summarise_ms(seconds: Sequence[float]) -> Json:
    if not seconds:
        return {"n": 0}
    ms = sorted(round(s * 1000, 1) for s in seconds)
    return {"n": len(ms), "p50": statistics.median(ms), "p95": ms[int(0.95 * (len(ms) - 1))], "max": ms[-1]}


def read_log(path: Path, since: float = 0) -> list[Json]:
    """The mock server's complete records from a time.monotonic() instant on."""
    lines = path.read_text().split("\n")[:-1] if path.exists() else []
    return [record for record in map(json.loads, lines) if record["t"] >= since]


class Tui:
    """One running program. Use as a context manager: leaving kills its process tree."""

    def __init__(self, argv: Sequence[str], env: Mapping[str, str], cwd: Path, submit_key: str = "Enter") -> None:
        self.submit_key = submit_key
        self.peak_rss_mb = 0.0
        self._tmp = tempfile.TemporaryDirectory(prefix="drive-")
        self._dir = Path(self._tmp.name)
        (self._dir / "conf").write_text(TMUX_CONF)
        (self._dir / "spec").write_text(json.dumps({"argv": list(argv), "env": dict(env), "cwd": str(cwd)}))
        holder = shlex.join([sys.executable, str(Path(__file__).resolve()), "--hold", str(self._dir / "spec")])
        tmux = ["tmux", "-u", "-S", str(self._dir / "socket"), "-f", str(self._dir / "conf")]
        subprocess.run([*tmux, "new-session", "-d", "-x120", "-y40", f"exec {holder}"], check=True)
        self._control = subprocess.Popen(
            [*tmux, "-C", "attach", "-f", "no-output,ignore-size"],
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, encoding="utf-8", errors="replace",
        )  # fmt: skip
        self._holder = int(self.tmux("display", "-p", "#{pane_pid}"))
        started = self._dir / "started"
        while not (started.exists() and started.read_text()):
            if not proc_stat(self._holder):
                raise RuntimeError("the pane ended before the program started")
            time.sleep(0.002)
        self.started = float(started.read_text())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()
        self._control.communicate("kill-server\n")
        self._tmp.cleanup()

    def kill(self) -> None:
        """kill -9 the program and everything it started."""
        for pid in descendants(self._holder):
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)

    def tmux(self, *words: str) -> str:
        """Run a command over the control connection, which costs no fork."""
        assert self._control.stdin and self._control.stdout
        print(" ".join("'" + w.replace("'", "'\\''") + "'" for w in words), file=self._control.stdin, flush=True)
        guard, lines = "", list[str]()
        for line in self._control.stdout:
            if not guard:
                if line.startswith("%begin ") and line.endswith(" 1\n"):
                    guard = line.removeprefix("%begin ")
            elif line == f"%end {guard}":
                return "".join(lines)
            elif line == f"%error {guard}":
                break
            else:
                lines.append(line)
        raise RuntimeError(f"tmux {words}: {''.join(lines) or 'connection closed'}")

    def screen(self, history: bool = False) -> str:
        return self.tmux("capture-pane", "-p", *(["-S", "-"] if history else []))

    def type(self, text: str) -> None:
        self.tmux("send-keys", "-l", "--", text)

    def press(self, key: str, times: int = 1) -> None:
        self.tmux("send-keys", *[key] * times)

    def shows(self, text: str, timeout: float, poll: float = 0.01) -> bool:
        deadline = time.monotonic() + timeout
        while text not in self.screen():
            if time.monotonic() > deadline:
                return False
            time.sleep(poll)
        return True

    def submit(self, text: str) -> None:
        self.type(text)
        self.shows(text[-20:], 10)
        time.sleep(0.2)  # A quicker Enter can be taken as part of a paste.
        self.press(self.submit_key)

    def erase(self, count: int) -> None:
        """Backspace over probe text and wait: some programs handle letters ahead of queued backspaces."""
        self.press("BSpace", count)
        deadline = time.monotonic() + 10
        while PROBE in self.screen() and time.monotonic() < deadline:
            time.sleep(0.05)
        self.settle()

    def cpu(self) -> float:
        """User + system seconds of the tree so far, ended children included."""
        ticks = sum(map(int, proc_stat(self._holder)[13:15]))
        ticks += sum(sum(map(int, proc_stat(pid)[11:15])) for pid in descendants(self._holder))
        return ticks / os.sysconf("SC_CLK_TCK")

    def rss_mb(self) -> float:
        """Summed resident MiB of the tree now; also feeds peak_rss_mb."""
        pages = sum(int(stat[21]) for pid in descendants(self._holder) if (stat := proc_stat(pid)))
        now = round(pages * os.sysconf("SC_PAGE_SIZE") / 2**20, 1)
        self.peak_rss_mb = max(self.peak_rss_mb, now)
        return now

    def settle(self, limit: float = 10) -> None:
        """Wait for a half second with under 10% CPU, or until the limit."""
        deadline, before = time.monotonic() + limit, -1.0
        while (now := self.cpu()) - before >= 0.05 and time.monotonic() < deadline:
            before = now
            time.sleep(0.5)

    def measure_startup(self, timeout: float = 60, erase: bool = True) -> Json:
        """Type every 50 ms until the program draws the text, then erase it."""
        typed = 0
        while time.monotonic() - self.started < timeout:
            self.type(PROBE)
            typed += len(PROBE)
            if self.shows(PROBE, 0.05, poll=0.005):
                result = {"wall_s": round(time.monotonic() - self.started, 3), "cpu_s": self.cpu()}
                result["load"] = round(os.getloadavg()[0], 1)
                if erase:
                    self.erase(typed)
                return result
        raise TimeoutError(f"no echo of typed text:\n{self.screen()}")

    def measure_idle(self, seconds: float = 10) -> Json:
        before = self.cpu()
        time.sleep(seconds)
        return {"cpu_s": round(self.cpu() - before, 2), "rss_mb": self.rss_mb(), "load": round(os.getloadavg()[0], 1)}

    def measure_keys(self, count: int = 20) -> Json:
        """Keystroke-to-echo milliseconds in a quiet program."""
        typed, echoes = PROBE, list[float]()
        self.type(typed)
        for _ in range(count):
            time.sleep(random.uniform(0.1, 0.2))
            typed += random.choice(LETTERS)
            start = time.monotonic()
            self.type(typed[-1])
            if self.shows(typed, 2, poll=KEY_POLL):
                echoes.append(time.monotonic() - start)
        self.erase(len(typed))
        return summarise_ms(echoes)

    def measure_stream(self, spec: str, log: Path, keys: int = 0, timeout: float = 90) -> Json:
        """Ask the mock for `spec` and wait for its sentinel, typing up to `keys` letters meanwhile.

        total_s runs from the request's arrival, and lag_s from the server's last byte, to the
        sentinel on screen. cpu_s runs until the program is quiet again and includes the typing.
        """
        tag = f"{random.randrange(16**4):04x}"
        self.peak_rss_mb = 0
        cpu, start = self.cpu(), time.monotonic()
        self.submit(f"mock:{spec}:tag={tag}")
        typed, echoes = "", list[float]()
        seen = pressed = next_rss = 0.0
        next_key = time.monotonic() + 1.5
        while not seen and time.monotonic() - start < timeout:
            screen, now = self.screen(), time.monotonic()
            if pressed and typed in screen:
                echoes.append(now - pressed)
                pressed, next_key = 0, now + random.uniform(0.3, 0.5)
            if f"END{tag}X" in screen:
                seen = now
            elif not pressed and len(echoes) < keys and now > next_key:
                text = random.choice(LETTERS) if typed else PROBE
                typed, pressed = typed + text, now
                self.type(text)
            elif now > next_rss + (1 if pressed else 0):  # Sample rarely while timing a key.
                self.rss_mb()
                next_rss = now + 0.1
            time.sleep(KEY_POLL if pressed else 0.01)
        if pressed and self.shows(typed, 5, poll=KEY_POLL):
            echoes.append(time.monotonic() - pressed)
            pressed = 0
        self.settle()
        self.rss_mb()
        result: Json = {"cpu_s": round(self.cpu() - cpu, 2), "peak_rss_mb": self.peak_rss_mb, "timed_out": not seen}
        records = [r for r in read_log(log, start) if r.get("kind") == spec.partition(":")[0]]
        if seen and len(records) > 1:
            result |= {"total_s": round(seen - records[0]["t"], 2), "lag_s": round(seen - records[-1]["t"], 2)}
        if typed:
            self.erase(len(typed))
            result |= {"key_ms": summarise_ms(echoes), "key_lost": bool(pressed)}
        return result | {
            "requests": sum(r["event"] == "request" for r in records),
            "load": round(os.getloadavg()[0], 1),
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--hold", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("--log", type=Path, help="the mock server's JSONL log")
    parser.add_argument("--stream", action="append", default=[], metavar="SPEC")
    parser.add_argument("--submit-key", default="Enter", help="a tmux key name")
    parser.add_argument("command", nargs="*")
    args = parser.parse_args()
    if args.hold:
        hold(args.hold)
        return
    if not args.command or (args.stream and not args.log):
        parser.error("give a command, and --log with --stream")
    with Tui(args.command, os.environ, Path.cwd(), args.submit_key) as tui:
        results = {"startup": tui.measure_startup()}
        results |= {"idle": tui.measure_idle(), "idle_key_ms": tui.measure_keys()}
        for spec in args.stream:
            results[spec] = tui.measure_stream(spec, args.log, keys=40 if "rate=" in spec else 0)
    print(json.dumps(results, indent=2))


if __name__ == "__main__":
    main()
