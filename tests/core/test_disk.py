"""What a Sluice that is killed while it replaces a file leaves behind."""

import os
import subprocess
import sys

from support.calls import caller

KILLED_WHILE_WRITING = """
import os, pathlib
from sluice.core import disk
os.fsync = lambda _: os._exit(9)
disk.replace(pathlib.Path("killed.txt").absolute(), b"half", "")
"""


async def test_the_next_edit_in_that_folder_removes_it(user, server, runtime, workspace):
    runtime.allow = ("write_file",)
    run = caller(user, server)
    await run("write_file", path="a.txt", content="one\n")
    subprocess.run([sys.executable, "-c", KILLED_WHILE_WRITING], cwd=workspace)
    assert len(list(workspace.glob(".sluice-*"))) == 1
    kept = {f".sluice-{os.getpid()}-0123456789ab", ".sluice-notes"}  # One of a Sluice that runs, and one of the user's.
    for name in kept:
        (workspace / name).touch()
    await run("write_file", path="a.txt", content="two\n")
    assert set(os.listdir(workspace)) == kept | {"a.txt"}
