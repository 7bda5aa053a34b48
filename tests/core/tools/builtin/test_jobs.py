import sys
from pathlib import Path

import pytest

from sluice.core.entries import Result
from support.calls import finished
from support.clock import PATIENCE
from support.mcp import is_running
from support.server import call
from support.user import entries, until
from support.window import said, text_of

HELD = "echo $$ >pid; echo one; until [ -e go ]; do sleep 0.02; done; echo two; exit 3"


async def test_a_job_is_started_read_and_waited_for(run, chat, workspace):
    started = await run("shell", command=HELD, background=True)
    assert "Job 1" in started.text and [job.id for job in chat.jobs.running] == [1]
    await until(lambda: "one" in chat.jobs.get(1).output.latest())
    assert (started.text + (await run("job", id=1)).text).count("one\n") == 1
    assert (await run("job", id=1, action="wait", timeout=0.05)).summary == "is running"
    (workspace / "go").touch()
    ended = await run("job", id=1, action="wait")
    assert ended.text.startswith("two\n[Job 1") and ended.summary == "ended with status 3"
    assert "no job 2" in (await run("job", id=2)).text


async def test_a_command_that_fails_at_once_is_no_job(run, chat, monkeypatch):
    monkeypatch.setattr("sluice.core.tools.builtin.shell.START_SECONDS", PATIENCE)
    await run("shell", command="true")
    assert (await run("shell", command="exit 4", background=True)).text == "[Exit status 4]"
    assert not chat.jobs.all


async def test_the_model_and_the_user_hear_once_that_a_job_ended(run, user, chat, server, workspace):
    await run("shell", command=HELD, background=True)
    (workspace / "go").touch()
    await until(lambda: "ended with status 3" in said(chat))
    await user.say("And?")
    await user.say("And?")
    assert text_of(server.requests[-1]).count("ended with status 3") == 1


async def test_running_jobs_are_named_after_a_summary_and_denied_after_their_end(run, user, chat, server):
    await run("Bash", command=HELD, run_in_background=True)
    await user.say("/compact")
    await user.say("And?")
    assert "Running jobs: 1 (echo" in text_of(server.requests[-1])
    assert (await run("job", job_id="1", action="kill")).summary == "was stopped"
    assert "No job is running." in text_of(server.requests[-1])


async def test_a_python_job_s_output_comes_while_it_runs(run, chat, monkeypatch):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    await run("shell", command=f"{sys.executable} -c 'import time; print(6 * 7); time.sleep(600)'", background=True)
    await until(lambda: "42" in chat.jobs.get(1).output.latest())


@pytest.mark.parametrize("stopper", ["model", "user", "close"])
async def test_stopping_a_job_ends_its_processes(run, user, chat, workspace, stopper):
    await run("shell", command=HELD, background=True)
    pid = await until(lambda: (workspace / "pid").exists() and (workspace / "pid").read_text().strip())
    if stopper == "model":
        assert (await run("job", id=1, action="stop")).summary == "was stopped"
    elif stopper == "user":
        await user.say("/jobs", ("echo", "stop"), None)
    else:
        await chat.close()
    assert not is_running(pid) and not chat.jobs.running


@pytest.mark.usefixtures("run")
async def test_the_user_sends_a_slow_command_to_the_background(user, chat, server):
    server.script(call("shell", command=HELD), call("job", id=1, action="wait"))
    await user.enter("go")
    await until(lambda: chat.jobs.has_foreground)
    await user.enter("/jobs", "Send")
    await until(lambda: len(server.requests) == 2 and chat.log.last(Result))
    assert "The user sent it to the background" in entries(chat, Result)[0].text
    chat.interrupt()
    await finished(chat)
    await until(lambda: "one" in chat.jobs.get(1).output.latest())
    await user.say("/jobs", "echo", None)
    assert user.shown[-2].body == "one\n" and chat.jobs.running


async def test_a_read_never_splits_a_word_or_a_character(run, chat, workspace):
    command = r"printf 'a caf\303'; until [ -e go ]; do sleep 0.02; done; printf '\251'"
    told = (await run("shell", command=command, background=True)).text
    (workspace / "go").touch()
    assert "\ufffd" not in told and "café\n" in (await run("job", id=1, action="wait")).text


async def test_no_command_waits_on_an_editor_or_a_pager(run, monkeypatch):
    for variable in "EDITOR", "VISUAL", "GIT_EDITOR", "GIT_PAGER":
        monkeypatch.setenv(variable, "sleep 600;")
    (Path.home() / ".gitconfig").write_text('[core]\neditor = "sleep 600;"\n[sequence]\neditor = "sleep 600;"\n')
    git = "git -c user.name=a -c user.email=a@b.c"
    steps = "init -q", "commit --allow-empty -m one", "commit --allow-empty --amend", "rebase -i --root", "-p log"
    result = await run("shell", command=" && ".join(f"{git} {step}" for step in steps), timeout=PATIENCE)
    assert result.outcome == "ok"
    own = await run("shell", command=f"{git} -c sequence.editor='echo own editor' rebase -i --root")
    assert "own editor" in own.text


@pytest.mark.usefixtures("run")
async def test_time_spent_suspended_does_not_count_against_a_command(user, chat, server, workspace, clock):
    server.script(call("shell", command=HELD, timeout=100))
    await user.enter("go")
    await until(lambda: chat.jobs.has_foreground)
    clock.jump(200)
    await clock.run(1)
    (workspace / "go").touch()
    assert (await finished(chat)).summary == "exit status 3"


async def test_waiting_for_a_quiet_job_is_no_repetition(run, user, chat, server):
    await run("shell", command="sleep 60 &", background=True)
    server.script(*[call("job", id=1, action="wait", timeout=0.01)] * 6, "Still running.")
    await user.say("Wait.")
    assert len(entries(chat, Result)) == 7 and "repeating" not in text_of(server.requests[-1])


async def test_a_command_does_not_find_itself_among_the_processes(run):
    assert (await run("shell", command="ps -o args= -p $$ | grep -c 'no-such-server'")).text.startswith("0")


async def test_only_the_last_frame_of_a_progress_bar_is_kept(run):
    result = await run("shell", command=r"echo start; for n in $(seq 100); do printf '\r%s%%' $n; done; echo; echo end")
    assert result.text.endswith("[99 frames of progress left out]\n100%\nend\n")
    assert (await run("shell", command=r"printf 'North 40%%\rSouth 55%%'")).text == "North 40%\nSouth 55%"


async def test_a_pipeline_that_times_out_can_tidy_up(run, workspace):
    (workspace / "work.sh").write_text("trap 'sleep 0.3; touch tidy; exit' TERM; touch began; sleep 60 & wait")
    await run("shell", command="sh work.sh | tail", timeout=1)
    assert (workspace / "tidy").exists() == (workspace / "began").exists()
