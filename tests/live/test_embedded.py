import os
import re
import signal
import subprocess
import time

import pytest

from support.terminal import SLUICE, Terminal, sluice

pytestmark = pytest.mark.live
QUESTION = "What is the capital of France?"


def processes_under(folder):
    listing = subprocess.run(["ps", "-A", "-ww", "-o", "args="], capture_output=True, text=True, check=True).stdout
    return [line for line in listing.splitlines() if str(folder) in line]


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


def test_from_an_empty_home_to_a_real_answer(home, monkeypatch):
    without_ollama = [folder for folder in os.get_exec_path() if not os.path.exists(f"{folder}/ollama")]
    monkeypatch.setenv("PATH", os.pathsep.join(without_ollama))
    unset = sluice("run", QUESTION)
    assert unset.returncode == 2 and "--model" in unset.stderr

    setup = [SLUICE, "models", "setup", "smollm2-360m"]
    with subprocess.Popen(setup, stderr=subprocess.PIPE, text=True) as interrupted:
        assert any("Preparing" in line for line in interrupted.stderr)
        wait_for(lambda: any(" create " in line for line in processes_under(home.cache)))
        interrupted.send_signal(signal.SIGINT)
        assert interrupted.wait() == 130
    wait_for(lambda: not processes_under(home.cache))  # One that is killed takes a moment to go.
    assert not home.settings_file.exists()

    for _ in range(2):
        done = subprocess.run(setup, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
    assert done.stderr == "smollm2-360m: for simple chat only; not measured.\n"  # Nothing was left to do.
    assert sum(path.stat().st_size for path in home.cache.glob("embedded/[md]*/**/*")) < 500e6

    with Terminal("--plain") as first:
        first.submit(QUESTION)
        wait_for(lambda: any("--model" in line for line in processes_under(home.cache)))
        second = subprocess.run([SLUICE, "run", QUESTION], input="", capture_output=True, text=True)
        assert second.returncode == 0 and re.search("Paris|France", second.stdout), second
        assert processes_under(home.cache)  # The first one's engine is still there.
        first.process.kill()
        wait_for(lambda: not processes_under(home.cache))
    assert not list(home.config.parent.glob("user/.ollama"))
