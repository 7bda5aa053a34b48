import contextlib
import json
import os
import select
import signal
import subprocess
import time

import pytest

from support.clock import PATIENCE
from support.server import Fail, Say, call
from support.terminal import SLUICE, sluice

pytestmark = pytest.mark.usefixtures("configure")


def events(run):
    return [json.loads(line) for line in run.stdout.splitlines()]


def wait_for(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_the_answer_goes_to_stdout_and_piped_input_joins_the_prompt(server, workspace):
    (workspace / "a.txt").write_text("alpha\n")
    server.script(call("read_file", path="a.txt"), "It says \x1b[31malpha.")
    run = sluice("run", "--auto-accept", "summarise", "this", stdin="piped text")
    assert (run.returncode, run.stdout) == (0, "It says alpha.\n")
    assert "read_file a.txt" in run.stderr
    assert "summarise this\n\npiped text" in server.requests[0]["messages"][-1]["content"]


def test_json_events(server, workspace):
    server.script(Say("Writing.", [("write_file", {"path": "a", "content": "x"})], reasoning="Hmm."), "Done.")
    run = sluice("run", "--json", "--allow", "write_file", "go")
    seen = events(run)
    kinds = list(dict.fromkeys(event["type"] for event in seen if event["type"] != "announcement"))
    assert kinds == ["conversation", "reasoning", "text", "usage", "tool_call", "approval", "tool_result", "turn_end"]
    changes = [{"path": "a", "added": 1, "removed": 0}]
    assert seen[-1] == {"type": "turn_end", "stop_reason": "finished", "error": None, "changes": changes}
    assert (run.returncode, (workspace / "a").read_text()) == (0, "x")


def test_a_denied_call_exits_3_and_names_the_flag(server, workspace):
    server.script(call("write_file", path="a", content="x"))
    run = sluice("run", "--auto-accept", "go")
    assert (run.returncode, "--allow" in run.stderr, (workspace / "a").exists()) == (3, True, False)


@pytest.mark.parametrize(
    ("reply", "words"), [(Fail(400, "bad input"), "bad input"), (Say("A", finish="length"), "length")]
)
def test_a_turn_that_stops_short_exits_1_and_says_why(server, reply, words):
    server.script(reply)
    run = sluice("run", "go")
    assert (run.returncode, words in run.stderr, "Traceback" in run.stderr) == (1, True, False)


@pytest.mark.parametrize(
    ("args", "words"),
    [
        (["run"], "nothing to send"),
        (["run", "-m", "nowhere/x", "hi"], "nowhere"),
        (["run", "-r", "ffff", "hi"], "sluice list"),
        (["run", "-c", "hi"], "no conversation"),
        (["run", "--allow", "shell(", "hi"], "shell("),
        (["export", "ffff"], "sluice list"),
        (["hi"], "sluice run"),
    ],
)
def test_bad_usage_exits_2_with_one_line(args, words):
    run = sluice(*args)
    assert (run.returncode, words in run.stderr, run.stderr.count("\n")) == (2, True, 1)


def test_with_no_model_it_names_the_flag(home):
    home.settings_file.unlink()
    run = sluice("run", "hi")
    assert (run.returncode, "--model" in run.stderr) == (2, True)


def test_no_server_is_one_clear_message(home, dead_url):
    home.settings_file.write_text(f'model = "gone/x"\n[providers.gone]\nbase_url = "{dead_url}/v1"')
    run = sluice("run", "hi")
    assert (run.returncode, dead_url.removeprefix("http://") in run.stderr, run.stderr.count("\n")) == (1, True, 1)


def test_continue_resume_and_list(server):
    first = events(sluice("run", "--json", "about herons"))[0]["id"]
    sluice("run", "about eagles")
    sluice("run", "-c", "and?")
    assert "eagles" in str(server.requests[-1]) and "herons" not in str(server.requests[-1])
    sluice("run", "-r", first, "and?")
    assert [row["title"] for row in events(sluice("list", "--json"))] == ["about herons", "about eagles"]
    assert [row["id"] for row in events(sluice("list", "--json", "heron"))] == [first]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_the_turn_once_and_exits_130(server, number):
    server.script(Say("Half", hang=True))
    with subprocess.Popen([SLUICE, "run", "--json", "go"], stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as run:
        next(line for line in run.stdout if b"Half" in line)
        run.send_signal(number)
        ends = [event for event in map(json.loads, run.stdout) if event["type"] == "turn_end"]
    assert (run.returncode, [end["stop_reason"] for end in ends]) == (130, ["interrupted"])


def test_after_kill_9_the_partial_reply_is_there_and_marked(server, runtime):
    server.script(Say("Half a reply", hang=True))
    with subprocess.Popen([SLUICE, "run", "go"], stdin=subprocess.DEVNULL) as run:
        wait_for(lambda: runtime.store.db.execute("SELECT * FROM partials"))
        run.kill()
    assert "(interrupted)\n\nHalf a reply" in sluice("export", runtime.store.headers()[0].id).stdout
    sluice("run", "-c", "go on")
    assert "Half a reply" in str(server.requests[-1])


def test_after_kill_9_a_running_call_is_unknown_and_not_run_again(server, workspace):
    server.script(call("shell", command="echo ran >> runs; touch ready; sleep 600"))
    with subprocess.Popen([SLUICE, "run", "--allow", "shell", "go"], stdin=subprocess.DEVNULL) as run:
        wait_for((workspace / "ready").exists)
        run.kill()
    assert sluice("run", "-c", "--allow", "shell", "go on").returncode == 0
    assert "outcome unknown" in str(server.requests[-1])
    assert (workspace / "runs").read_text() == "ran\n"


@pytest.mark.parametrize("reply", [Fail(400), Say("Cut", finish="length"), Say("No", finish="content_filter")])
def test_a_stop_names_what_to_do_in_a_shell(server, reply):
    server.script(reply)
    run = sluice("run", "go")
    assert run.returncode == 1 and ("sluice run -c" in run.stderr or "--model" in run.stderr)
    assert " /" not in run.stderr


def test_the_id_comes_before_any_announcement(workspace):
    (workspace / ".sluice").mkdir()
    (workspace / ".sluice/hooks.toml").write_text('[[hooks]]\nevent = "turn_end"\ncommand = "true"\n')
    first, second, *_ = events(sluice("run", "--json", "go"))
    assert first["type"] == "conversation" and "until you trust it" in second["text"]


def test_a_run_with_a_wrong_model_leaves_no_mode_on_and_no_plan_ends_plan_mode(configure, server, workspace):
    sluice("run", "--plan", "Plan it.")
    assert sluice("run", "-c", "--work", "-m", "typo/x", "Go.").returncode == 2
    server.script(call("write_file", path="a", content="x"))
    assert "would allow it" in sluice("run", "-c", "--no-plan", "Go.").stderr and not (workspace / "a").exists()


def test_a_blocked_prompt_leaves_no_conversation(configure, server):
    configure('[[hooks]]\nevent = "before_prompt"\ncommand = "! grep -q payroll || exit 2"')
    for arguments in ["herons"], ["payroll"], ["-c", "more"]:
        sluice("run", *arguments)
    assert "herons" in json.dumps(server.requests[-1])


def test_a_run_s_own_log_is_not_among_its_changes(configure, server, workspace):
    server.script(call("shell", command="echo a > a; sleep 0.2"))
    with (workspace / "log").open("w") as log:
        subprocess.run([SLUICE, "run", "--allow", "shell", "--json", "Go."], stdin=subprocess.DEVNULL, stdout=log)
    assert sluice("undo", "--yes").returncode == 0 and os.listdir(workspace) == ["log"]


@pytest.mark.parametrize("match", ["^(Bash|Edit)$", "(?i)ba(sh|t)", "shell(touch *)"])
def test_a_guard_that_is_written_in_another_syntax_still_guards(configure, server, workspace, match):
    configure(f'[[hooks]]\nevent = "before_tool"\nmatch = "{match}"\ncommand = "exit 2"')
    server.script(call("shell", command="touch a"))
    assert sluice("run", "--allow", "shell", "Go.").returncode == 3 and not (workspace / "a").exists()


def test_a_secret_that_is_piped_in_is_hidden(server, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", "q7Lm2Xv9Rt4Kp8Zw")
    sluice("run", "Describe this", stdin="+password: Zk39dkq0PzzL1x\n+q7Lm2Xv9Rt4Kp8Zw\n")
    sent = server.requests[0]["messages"][-1]["content"]
    assert sent.count("[redacted:") == 2 and "Zk39" not in sent and "q7Lm" not in sent


def test_an_empty_id_is_not_the_latest(server, workspace):
    server.script(call("write_file", path="a", content="x"))
    sluice("run", "--allow", "write_file", "go")
    assert [sluice(*args).returncode for args in (("undo", "", "--yes"), ("diff", ""))] == [2, 2]
    assert (workspace / "a").exists()


def test_diff_names_a_file_that_the_user_has_moved_since(server, workspace):
    (workspace / "a").write_text("one\n")
    server.script(call("edit_file", path="a", old="one", new="two"))
    sluice("run", "--allow", "edit_file", "go")
    assert not sluice("diff").stderr
    (workspace / "a").rename(workspace / "b")
    diff = sluice("diff")
    assert "with your edits" in diff.stderr and diff.stdout.startswith("--- a/a\n")


def test_a_full_pipe_that_does_not_block_gets_the_whole_reply(server):
    server.script(Say(reply := " ".join(map(str, range(40_000))), piece=50_000))
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    with subprocess.Popen([SLUICE, "run", "go"], stdin=subprocess.DEVNULL, stdout=writer) as run, open(reader) as pipe:
        wait_for(lambda: not select.select([], [writer], [], 0)[1])
        os.close(writer)
        assert (pipe.read(), run.wait()) == (f"{reply}\n", 0)


def test_a_hook_that_never_passes_fails_the_run(configure):
    configure('[[hooks]]\nevent = "turn_end"\ncommand = "echo Tests fail. >&2; exit 2"')
    run = sluice("run", "go")
    assert run.returncode == 1 and "still objects: Tests fail." in run.stderr


@contextlib.contextmanager
def during_a_command(server, workspace):
    server.script(call("shell", command="touch made; sleep 60"))
    command = [SLUICE, "run", "--json", "--allow", "shell", "go"]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as run:
        wait_for((workspace / "made").exists)
        yield run


def test_two_interrupts_at_once_are_one(server, workspace):
    with during_a_command(server, workspace) as run:
        for _ in range(2):
            run.send_signal(signal.SIGINT)
            time.sleep(0.002)
        assert json.loads(run.stdout.readlines()[-1])["stop_reason"] == "interrupted"


def test_diff_works_during_a_turn_and_names_what_a_killed_one_changed(server, workspace):
    with during_a_command(server, workspace) as run:
        assert sluice("diff").returncode == 0
        run.kill()
    assert "may be yours: made" in sluice("diff").stderr


@pytest.mark.parametrize("flags", [[], ["--final"]])
def test_a_reply_keeps_its_windows_line_endings(server, flags):
    server.script("@echo off\r\nset \rPORT=2\r\n")
    run = subprocess.run([SLUICE, "run", *flags, "Change it"], input=b"set PORT=1\r\n", capture_output=True)
    assert run.stdout == b"@echo off\r\nset PORT=2\r\n"
