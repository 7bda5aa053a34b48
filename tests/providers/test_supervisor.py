import asyncio
import os
import subprocess
import sys
from types import SimpleNamespace

import pytest

from sluice.providers import watchdog
from sluice.providers.supervisor import supervised

FAMILY = "trap '' TERM; sleep 600 & echo started; wait"
DETACHED = "trap '' TERM; setsid sh -c 'echo started; exec sleep 600' & wait"
LINUX = pytest.mark.skipif(sys.platform != "linux", reason="The mark is read from /proc.")
each_family = pytest.mark.parametrize("family", [FAMILY, pytest.param(DETACHED, marks=LINUX)])
OWNER = """
import asyncio, os, sys
from sluice.providers.supervisor import supervised
async def main():
    async with supervised("sh", "-c", sys.argv[1]), supervised("env", "-i", "sleep", "600"):
        async with supervised("true"):
            pass
        os.write(1, b"supervised\\n")  # In one piece, as the child writes to the same pipe.
        await asyncio.Event().wait()
asyncio.run(main())
"""


@each_family
def test_a_killed_owner_takes_children_and_grandchildren_with_it(family):
    with subprocess.Popen([sys.executable, "-c", OWNER, family], stdout=subprocess.PIPE, text=True) as owner:
        said = {owner.stdout.readline(), owner.stdout.readline()}
        owner.kill()
        assert said == {"started\n", "supervised\n"}
        assert owner.communicate(timeout=30)[0] == ""  # The pipe closes only when all who hold it have ended.


@each_family
async def test_leaving_the_block_ends_the_whole_family_and_no_other(family):
    ours, theirs = os.pipe()
    async with supervised("cat", stdin=subprocess.PIPE, stdout=subprocess.PIPE) as other:
        with open(ours) as output:
            async with supervised("sh", "-c", family, stdout=theirs):
                os.close(theirs)
                assert output.readline() == "started\n"
            assert await asyncio.wait_for(asyncio.to_thread(output.read), 30) == ""
        assert (await other.communicate(b"alive"))[0] == b"alive"


def test_the_watchdog_forgets_a_group_that_is_empty_as_its_number_may_be_used_again():
    with (
        subprocess.Popen(["cat"], stdin=subprocess.PIPE, start_new_session=True) as alive,
        subprocess.Popen(["true"], start_new_session=True) as ended,
    ):
        ended.wait()
        reading, writing = os.pipe()
        with open(writing, "w") as pipe:
            pipe.write(f"{alive.pid}\n{ended.pid}\n")
        assert watchdog._watch(reading) == {alive.pid}
        os.close(reading)


@LINUX
def test_the_watchdog_ends_a_child_that_was_still_starting_when_its_owner_died(monkeypatch):
    mark, late = f"MARK_{os.urandom(8).hex()}", []
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}

    def start(_):
        if not late:
            late.append(subprocess.Popen(["sh", "-c", "echo; read _"], env={mark: "1"}, **pipes))
            late[0].stdout.readline()

    monkeypatch.setattr(watchdog, "_watch", lambda _: set())
    monkeypatch.setattr(watchdog, "time", SimpleNamespace(monotonic=lambda: 3600 * len(late), sleep=start))
    watchdog.main(mark)
    with late[0] as child:
        assert child.wait(30) == -9
