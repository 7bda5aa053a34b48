"""The real program where its streams, its locale or its folder are not as usual."""

import os
import stat
import subprocess

import pytest

from sluice.core.crash import explain
from sluice.core.home import Home
from support.clock import PATIENCE
from support.server import Say, call
from support.terminal import SLUICE, Terminal, sluice


def shell(line):
    run = subprocess.run(["bash", "-o", "pipefail", "-c", line, SLUICE], input=b"", capture_output=True, timeout=60)
    return run.returncode, run.stdout, run.stderr.decode()


@pytest.mark.parametrize("closed", ["<&-", ">&-", "2>&-"])
def test_a_closed_stream_is_no_fault(configure, closed):
    assert shell(f'"$0" run hi {closed}') == (0, b"" if closed == ">&-" else b"Done.\n", "")


def test_a_reader_that_leaves_ends_the_turn_quietly(configure, server, home):
    server.script(Say("word " * 2000, pause=0.01))
    status, _, complaint = shell('"$0" run --json hi | head -1')
    assert (status, complaint, (home.data / "crashes").exists()) == (1, "", False)
    assert "Stopped" in sluice("export", sluice("list").stdout[:12]).stdout


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="Linux only")
def test_output_to_a_full_disk_is_named(configure):
    assert shell('"$0" run hi >/dev/full') == (
        1,
        b"",
        "sluice: The output cannot be written: No space left on device.\n",
    )


@pytest.mark.parametrize("command", ["run hi", "--plain hi"])
def test_a_character_that_the_locale_lacks_is_a_question_mark(configure, server, command):
    server.script("café 日本")
    status, printed, _ = shell(f'PYTHONIOENCODING=latin-1 "$0" {command}')
    assert (status, b"caf\xe9 ??" in printed) == (0, True)


def test_a_deleted_folder_is_named(configure):
    status, _, complaint = shell('mkdir gone && cd gone && rmdir ../gone && "$0" run hi')
    assert (status, "folder has been deleted" in complaint) == (2, True)


@pytest.mark.parametrize("frontend", [(), ("--plain",), ("run",)])
def test_a_closed_terminal_ends_the_turn_and_keeps_the_reply(configure, server, home, frontend):
    server.script(Say("So far.\n\nAnd more", hang=True))
    with Terminal(*frontend, "hi") as terminal:
        terminal.expect("So far.")
        with open(os.devnull) as nothing:
            os.dup2(nothing.fileno(), terminal.fd)
        terminal.process.wait(PATIENCE)
    exported = sluice("export", sluice("list").stdout[:12]).stdout
    assert "So far." in exported and "Sluice stopped during" not in exported
    assert not (home.data / "crashes").exists()


def test_every_folder_on_the_way_to_a_crash_report_is_private(tmp_path):
    explain(ValueError("a fault"), Home.under(root := tmp_path / "new"))
    assert {stat.S_IMODE(path.stat().st_mode) for path in (root, *root.rglob("*"))} == {0o700, 0o600}


def test_a_run_under_nohup_outlasts_a_hang_up(configure, server):
    server.script(call("shell", command="kill -HUP $PPID; sleep 0.2"), "Still here.")
    with open(os.devnull, "w") as unreadable:  # As nohup leaves a terminal's input.
        command = ["nohup", SLUICE, "run", "--allow", "shell", "Go."]
        assert "Still here." in subprocess.run(command, stdin=unreadable, capture_output=True, text=True).stdout
