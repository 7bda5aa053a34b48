import os
import subprocess
import sys
import tracemalloc

import pytest

from sluice.core.process import shell as process
from sluice.core.protocol import CallOutput
from support.calls import finished
from support.server import call
from support.user import until

# Each leaves its process id in a file: a plain job, one deaf to SIGTERM and, on Linux, one in a session of its own.
JOBS = "sleep 100 & echo $! >>pids; (trap '' TERM; exec sleep 100) & echo $! >>pids; "
if sys.platform == "linux":
    JOBS += "setsid sleep 100 & echo $! >>pids; "


def alive(workspace):
    pids = ",".join((workspace / "pids").read_text().split())
    states = subprocess.run(["ps", "-o", "stat=", "-p", pids], capture_output=True, text=True).stdout.split()
    return [state for state in states if not state.startswith("Z")]


async def test_output_status_folder_and_no_input(run, workspace):
    result = await run("shell", command=r"pwd; cat; printf '\e[31mred\e[0m \xff\r\n' >&2; exit 3")
    assert (result.text, result.is_error) == (f"{workspace}\nred \ufffd\n[Exit status 3]", True)


@pytest.mark.skipif(sys.platform != "linux", reason="only this ps selects by session")
async def test_finished_commands_leave_no_watcher(run):
    session = (await run("shell", command="echo $$")).text.strip()

    def members():
        found = subprocess.run(["ps", "-o", "stat=", "-s", session], capture_output=True, text=True).stdout.split()
        return [state for state in found if not state.startswith("Z")]

    await until(lambda: not members())


async def test_there_is_no_terminal_to_prompt_on(run):
    assert (await run("shell", command="read secret </dev/tty")).is_error


async def test_provider_keys_are_not_in_the_environment(run, monkeypatch):
    monkeypatch.setenv("LLAMACPP_API_KEY", "not-for-commands")
    monkeypatch.setenv("OTHER", "kept")
    assert (await run("shell", command='echo "${LLAMACPP_API_KEY-unset} $OTHER"')).text == "unset kept\n"


@pytest.mark.usefixtures("run")
async def test_a_timeout_kills_everything_and_keeps_the_output(user, chat, server, workspace, clock):
    server.script(call("shell", command=f"{JOBS} echo so far; touch ready; wait", timeout=100))
    await user.enter("go")
    await until(lambda: chat.jobs.has_foreground and (workspace / "ready").exists())
    await clock.run(100)
    assert (await finished(chat)).text == "so far\n[Timed out after 100 s]"
    await until(lambda: not alive(workspace))


@pytest.mark.usefixtures("run")
async def test_output_streams_and_an_interrupt_kills_everything(user, chat, server, workspace):
    events = []
    chat.subscribe(events.append)
    server.script(call("shell", command=f"{JOBS} echo ready; wait"))
    await user.enter("go")
    await until(lambda: any(isinstance(event, CallOutput) and event.text == "ready\n" for event in events))
    assert alive(workspace)
    chat.interrupt()
    assert (await finished(chat)).is_error
    await until(lambda: not alive(workspace))


async def test_a_background_job_neither_holds_up_the_call_nor_dies_with_it(run, workspace):
    job = "(until [ -e go ]; do sleep 0.02; done; seq 100000 && touch survived) & echo started"
    assert (await run("shell", command=job)).text == "started\n"
    await run("shell", command="touch go")
    await until((workspace / "survived").exists)


@pytest.mark.parametrize("ending", ["wait", "true"])
async def test_nothing_outlives_a_killed_sluice(workspace, ending):
    program = (
        "import asyncio, os, pathlib, sys\n"
        "from sluice.core.process.shell import run_command\n"
        "asyncio.run(run_command(sys.argv[1], pathlib.Path(), os.environ, len))\n"
        "print(flush=True)\n"
        "input()"
    )
    command = [sys.executable, "-c", program, f"{JOBS} touch ready; {ending}"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as sluice:
        await until((workspace / "ready").exists)
        if ending == "true":
            sluice.stdout.readline()
        assert alive(workspace)
        sluice.kill()
    await until(lambda: not alive(workspace))


async def test_a_flood_of_output_keeps_both_ends_in_bounded_memory(workspace):
    shown = []
    tracemalloc.start()
    try:
        ran = await process.run_command(
            "echo start; yes | head -c 300000000; echo end", workspace, os.environ, shown.append
        )
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert ran.output.startswith("start\n")
    assert ran.output.endswith("end\n")
    assert "bytes left out" in ran.output
    assert shown[-1].endswith("end\n")
    assert peak < 64 * 2**20
