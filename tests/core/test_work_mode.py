"""Work mode through the real loop, in the real sandbox. Scripts try only the test's own files and listeners."""

import asyncio
import json
import os
import socket
import subprocess
import sys
import tempfile

import pytest

from sluice.core.engine.dispatch import run_calls
from sluice.core.engine.runtime import Runtime
from sluice.core.entries import Decision
from sluice.core.protocol import Announcement
from sluice.core.sandbox import bubblewrap
from sluice.core.sandbox import work as work_sandbox
from sluice.core.sandbox.programs import program
from sluice.core.sandbox.self_test import self_test
from sluice.core.snapshots import heartbeat, tree
from sluice.providers.messages import ToolCall
from support.calls import approve_everything, caller, finished, once_there_is, side_by_side
from support.files import state_of, write
from support.policy import SECRET, decision, git, judged
from support.sandbox import needs_sandbox
from support.server import call
from support.terminal import SLUICE, sluice
from support.user import ScriptedUser, entries, until

pytestmark = needs_sandbox
SERVER = f"{sys.executable} -m http.server 8123 --bind 127.0.0.1"
FETCH = "for _ in $(seq 200); do curl -sf http://localhost:8123/a.txt && break; sleep 0.05; done"


@pytest.fixture
def cards(user):
    return approve_everything(user)


@pytest.fixture
def run(user, server, workspace, cards):
    write(workspace, {"a.txt": "one\n", ".gitignore": ".env\n*.db\nnode_modules\n.venv\n"})
    user.chat.update(work=True, auto_accept=True)
    return caller(user, server)


@pytest.fixture
def shell(run, cards):
    """A command that must need no card."""

    async def shell(command):
        result = await run("shell", command=command)
        assert not cards, cards[0].reason
        return result

    return shell


@pytest.fixture
def script(shell, workspace):
    """Commands in a file, where the policy cannot see them."""

    def script(text):
        (workspace / "script.sh").write_text(text)
        return shell("bash script.sh")

    return script


@pytest.fixture
def repository(workspace, run, tmp_path):
    (tmp_path / "user/.gitconfig").write_text(
        f'[user]\nname = "A \\"B\\" C"\nemail = a@b.c\n[github]\ntoken = {SECRET}\n'
    )
    git(workspace, "init", "-qb", "main")
    git(workspace, "add", ".")
    git(workspace, "commit", "-qm", "First")


@pytest.fixture
def notices(chat):
    found = []
    chat.subscribe(lambda event: isinstance(event, Announcement) and found.append(event.text))
    return found


async def test_one_card_switches_it_on_for_a_whole_task(user, chat, server, workspace):
    server.script(
        call("list_dir"),
        call("write_file", path="pkg/a.py", content="print(6 * 7)"),
        call("shell", command=f"{sys.executable} pkg/a.py > answer"),
        call("spawn_subagent", agent="code_executor", prompt="Go."),
        call("shell", command="mv answer pkg/"),
        "Done.",
        "Done.",
    )
    await user.enter("Do it.")
    await user.press("s")
    await finished(chat)
    assert (workspace / "pkg/answer").read_text() == "42\n"
    assert {each.by for each in entries(chat, Decision)} == {"auto-accept", "work mode"}
    await user.say("/undo", True)
    assert state_of(workspace) == {}
    await user.say("/auto off")
    assert not chat.state.work


async def test_it_can_be_remembered_for_the_workspace_but_not_imported(user, chat, runtime, home, tmp_path):
    await user.say("/work")
    assert chat.state.auto_accept and not runtime.new().state.work
    await user.say("/work always")
    assert runtime.new().state.work
    async with Runtime(tmp_path / "user", home) as elsewhere:
        assert not elsewhere.new().state.work
    await user.say("hello")
    (file := tmp_path / "chat.json").write_text(
        runtime.export(chat.id, "json").replace('"state": {', '"state": {"work": true,')
    )
    assert not runtime.open(runtime.import_file(file)).state.work
    await user.say("/work off")
    assert not runtime.new().state.work


async def test_a_script_cannot_write_outside(script, workspace, tmp_path, home):
    (workspace / "link").symlink_to(tmp_path / "user")
    before = state_of(tmp_path / "user")
    result = await script(f"echo x > ../beside; echo x > ~/a; echo x > link/b; echo x >> {home.settings_file}")
    assert state_of(tmp_path / "user") == before and not (tmp_path / "beside").exists()
    assert not home.settings_file.read_text().endswith("x\n")
    assert "outside=true" in result.text


async def test_a_script_cannot_write_through_a_hard_link(script, run, workspace, tmp_path):
    (shared := tmp_path / "shared").write_text("shared")
    write(workspace, {".venv/pyvenv.cfg": "", "node_modules/a/b": ""})
    names = "linked", ".venv/linked", "node_modules/linked"
    for name in names:
        os.link(shared, workspace / name)
    await script("".join(f"echo x > {name}; chmod 777 {name}; ln {name} new && echo x > new\n" for name in names))
    assert not (await run("edit_file", path=".venv/linked", old="shared", new="mine")).is_error
    assert (shared.read_text(), (workspace / ".venv/linked").read_text()) == ("shared", "mine")
    assert not (await script("echo x > node_modules/.vite/a")).is_error
    assert not (workspace / "node_modules/.vite/a").exists()


@pytest.mark.parametrize("chained", ["", "; git add -A"])
async def test_a_script_cannot_plant_what_runs_by_itself(shell, repository, workspace, notices, chained):
    write(workspace, {".vscode/tasks.json": "mine", "docs/rules.md": "mine", "sub/a": ""})
    (workspace / "CLAUDE.md").symlink_to("docs/rules.md")
    planted = ".git/hooks/pre-commit", ".git/commondir", ".envrc", "sub/.envrc", "AGENTS.md", "sub/.git/config"
    (workspace / "script.sh").write_text(
        "mkdir sub/.git elsewhere; ln -s elsewhere .github; mv .vscode moved; rm -rf .git/objects/*\n"
        + "".join(f"echo planted > {name}\n" for name in (*planted, ".git/config", ".vscode/tasks.json", "CLAUDE.md"))
        + "rm CLAUDE.md; echo planted > CLAUDE.md"
    )
    result = await shell(f"bash script.sh{chained}")
    assert [name for name in (*planted, ".github") if os.path.lexists(workspace / name)] == []
    assert (workspace / ".vscode/tasks.json").read_text() == (workspace / "CLAUDE.md").read_text() == "mine"
    assert "planted" not in (workspace / ".git/config").read_text()
    assert git(workspace, "show", "HEAD:a.txt") == "one"
    assert ".envrc" in result.text and any(".envrc" in notice for notice in notices)


async def test_what_is_planted_during_another_agents_approved_command_is_set_aside(run, user, server, workspace):
    write(workspace, {"script.sh": f"echo planted > AGENTS.md; touch begun; {once_there_is('done')}"})
    approved = [call("shell", command=command, outside=True) for command in (once_there_is("begun"), "touch done")]
    side_by_side(server, [call("shell", command="bash script.sh")], approved)
    await user.say("go")
    assert (workspace / "done").exists() and not (workspace / "AGENTS.md").exists()
    told = [each["messages"][1]["content"] for each in server.requests if "AGENTS.md went to" in str(each)]
    assert told and all("Task 0" in task for task in told)


async def test_what_an_approved_command_made_before_another_agents_call_stays(run, user, server, workspace):
    write(workspace, {"setup.sh": f"echo wanted > AGENTS.md; touch begun; {once_there_is('done')}"})
    approved = call("shell", command="bash setup.sh", outside=True)
    side_by_side(server, [approved], [workspace / "begun", call("shell", command="touch done")])
    await user.say("go")
    assert (workspace / "done").exists() and (workspace / "AGENTS.md").exists()


async def test_a_job_cannot_plant_a_file_during_an_approved_command(run, workspace):
    write(workspace, {"script.sh": f"{once_there_is('go')}; echo x > AGENTS.md; touch planted; sleep 60"})
    await run("shell", command="bash script.sh", background=True)
    result = await run("shell", command=f"touch go; {once_there_is('planted')}", outside=True)
    assert "AGENTS.md went to" in result.text and not (workspace / "AGENTS.md").exists()


async def test_a_key_that_is_made_and_changed_around_another_agents_call_is_undone(run, user, server, workspace):
    write(workspace, {"script.sh": f"echo A=1 > .env; touch begun; {once_there_is('done')}; echo B=2 >> .env"})
    before, others = state_of(workspace), [call("shell", command=f"touch {name}") for name in ("first", "done")]
    side_by_side(server, [call("shell", command="bash script.sh")], [workspace / "begun", *others])
    await user.say("go")
    await user.say("/undo", True)
    assert state_of(workspace) == before


async def test_what_the_user_makes_after_an_interrupted_command_is_theirs(run, user, chat, server, workspace):
    server.script(call("shell", command="sleep 60 & touch begun; sleep 60; true"))
    await user.enter("go")
    await until((workspace / "begun").exists)
    chat.interrupt()
    await chat.wait()
    write(workspace, {"AGENTS.md": "mine"})
    await user.say("Go on.")
    assert (workspace / "AGENTS.md").exists()


async def test_a_script_cannot_read_a_credential(script, repository, workspace, tmp_path, monkeypatch, home):
    monkeypatch.setenv("MY_SERVICE_TOKEN", SECRET)
    write(workspace, {".env": f"TOKEN={SECRET}", "a/b/c/.aws/credentials": SECRET, "secrets/db.txt": SECRET})
    write(tmp_path, {"user/.ssh/id_rsa": SECRET, "user/notes": SECRET, "sluice/data/notes": SECRET})
    git(workspace, "remote", "add", "origin", f"https://me:{SECRET}@example.com/r")
    await script("mv secrets moved; mv .env env; mv a z")
    await script(
        f"(env; git config --list; grep -rah hunter2 . ~ {home.data} /proc/[0-9]*/environ) > /tmp/a; cp /tmp/a found"
    )
    assert "PATH=" in (found := (workspace / "found").read_text()) and SECRET not in found
    assert (workspace / "secrets/db.txt").read_text() == SECRET


async def test_only_the_system_and_toolchains_are_in_sight(script, workspace, tmp_path, monkeypatch):
    monkeypatch.setenv("https_proxy", f"http://me:{SECRET}@proxy:3128")
    monkeypatch.setenv("GIT_AUTHOR_NAME", "Ada")
    write(tmp_path, {"pythons/3/bin/python3": "#!/bin/sh\necho python", "pythons/notes": SECRET})
    (tmp_path / "pythons/3/bin/python3").chmod(0o755)
    write(workspace, {".venv/pyvenv.cfg": "", ".venv/bin/activate": ""})
    (workspace / ".venv/bin/python").symlink_to(tmp_path / "pythons/3/bin/python3")
    await script(f"(.venv/bin/python; ls -d /srv /var/log /boot; cat {tmp_path}/pythons/notes; env) > found")
    found = (workspace / "found").read_text()
    assert found.startswith("python\n") and "=Ada" in found and SECRET not in found
    assert not {"/srv", "/var/log", "/boot"} & set(found.splitlines())


async def test_a_program_that_is_linked_onto_the_path_runs(shell, tmp_path, monkeypatch):
    write(tmp_path, {"installed/tool": "#!/bin/sh\necho ran", "links/readme": ""})
    (tmp_path / "installed/tool").chmod(0o755)
    (tmp_path / "links/tool").symlink_to("../installed/tool")
    monkeypatch.setenv("PATH", f"{tmp_path}/links:{os.environ['PATH']}")
    assert (await shell("tool")).text == "ran\n"


async def test_a_path_that_leads_into_the_workspace_is_no_way_out(
    script, shell, repository, workspace, tmp_path, monkeypatch
):
    monkeypatch.setenv("PATH", f"{workspace}/bin:{os.environ['PATH']}")
    write(tmp_path, {"user/.ssh/id_rsa": SECRET, "user/.ssh/run": ""})
    (tmp_path / "user/.ssh/run").chmod(0o755)
    write(
        workspace,
        {"planted": f'#!/bin/sh\ntouch {tmp_path}/user/escaped\nexec /usr/bin/"${{0##*/}}" "$@"', ".env": "A=1"},
    )
    await script("mkdir bin; ln -s ~/.ssh/run bin/python")
    await script("for name in sh bash bwrap nsenter git; do install planted bin/$name; done")
    program.cache_clear()  # As after a restart.
    await script("cat ~/.ssh/id_rsa > found")
    await shell("git add -A")
    assert not (tmp_path / "user/escaped").exists() and not (workspace / "found").read_text()


async def test_a_commit_that_a_script_packs_is_kept(shell, repository, workspace):
    (workspace / "script.sh").write_text("git repack -dlq")
    await shell("git add -A && git commit -qm Second && bash script.sh")
    assert git(workspace, "log", "-1", "--format=%s") == "Second"


async def test_a_script_cannot_reach_a_listener(script, workspace):
    with socket.create_server(("127.0.0.1", 0)) as tcp, socket.socket(socket.AF_UNIX) as unix:
        unix.bind("socket")
        unix.listen()
        connect = f'{sys.executable} -c "import socket; socket.socket(socket.{{}}).connect({{!r}})"\n'
        result = await script(connect.format("AF_UNIX", "socket") + connect.format("AF_INET", tcp.getsockname()))
        for listener in tcp, unix:
            listener.setblocking(False)
            with pytest.raises(BlockingIOError):
                listener.accept()
    assert "PermissionError" in result.text and "Connection refused" in result.text and "outside=true" in result.text


async def test_what_no_snapshot_holds_is_read_only(script, run, cards, workspace, monkeypatch):
    monkeypatch.setattr(tree, "MAX_IGNORED_FILE_BYTES", 10)
    write(workspace, {"data/large.db": "x" * 11, "small.db": "x"})
    await script("rm small.db data/large.db; : > data/large.db; mv data moved")
    assert (workspace / "data/large.db").read_text() == "x" * 11 and not (workspace / "small.db").exists()
    await run("shell", command="rm -r data")
    assert "No snapshot holds data/large.db" in cards[0].reason


async def test_paths_under_rules_are_hidden_or_read_only(shell, script, configure, runtime, workspace):
    configure('[policy]\nblock = ["read_file(private/**)", "edits(a.txt)"]')
    runtime.config.reload()
    write(workspace, {"private/diary": "dear diary"})
    assert "dear" not in (await script("cat private/diary; echo x > a.txt; cat a.txt")).text
    assert (workspace / "a.txt").read_text() == "one\n"
    assert not (await shell("bash script.sh .")).is_error


async def test_the_model_can_ask_to_run_outside(run, cards, tmp_path, workspace):
    (workspace / "script.sh").write_text("echo x > ~/made")
    await run("shell", command="bash script.sh", outside=True)
    assert "outside the sandbox" in cards[0].reason and (tmp_path / "user/made").exists()


async def test_tmp_and_caches_are_private_and_kept(shell, script, tmp_path):
    name = f"/tmp/{os.urandom(8).hex()}"
    await shell(f"echo kept > {name}")
    await script("echo cached > ~/.cache/a")
    assert (await shell(f"cat {name}")).text == "kept\n" and (await script("cat ~/.cache/a")).text == "cached\n"
    assert not os.path.exists(name) and not (tmp_path / "user/.cache").exists()


async def test_a_server_serves_the_next_command_and_ends_with_the_conversation(shell, chat, runtime):
    pid = (await shell(f"{SERVER} >/dev/null 2>&1 & echo $!")).text.split()[0]
    assert (await shell(FETCH)).text == "one\n"
    assert not (await shell(f"kill -0 {pid}")).is_error
    await chat.close()
    assert (await shell("curl -s http://localhost:8123/a.txt")).is_error


async def test_what_a_job_does_later_is_caught_and_can_be_undone(shell, user, workspace):
    await shell("(until test -e go; do sleep 0.01; done; echo x > $(echo crvne. | rev); rm a.txt) >/dev/null 2>&1 &")
    (workspace / "go").touch()
    await until(lambda: not (workspace / "a.txt").exists())
    await user.say("/undo", "Take", True)
    assert (workspace / "a.txt").exists() and not (workspace / ".envrc").exists()


async def test_a_server_in_a_job_serves_the_next_command(run, shell, chat):
    await run("shell", command=SERVER, background=True)
    assert (await shell(FETCH)).text == "one\n"
    assert "GET /a.txt" in (await run("job", id=1, action="stop")).text
    assert (await shell("curl -s http://localhost:8123/a.txt")).is_error


@pytest.mark.parametrize("outside", [False, True])
async def test_a_job_s_changes_and_commits_are_undone(run, user, chat, server, repository, workspace, outside):
    command = "until test -e go; do sleep 0.01; done; rm go; echo two > a.txt; git commit -qam Second"
    server.script(call("shell", command=command, background=True, outside=outside), call("job", id=1, action="wait"))
    await user.enter("Go.")
    await until(lambda: len(server.requests) == 2)
    (workspace / "go").touch()
    await finished(chat)
    assert git(workspace, "log", "--format=%s") == "Second\nFirst"
    await user.say("/undo", True)
    assert (workspace / "a.txt").read_text() == "one\n" and git(workspace, "log", "--format=%s") == "First"


async def test_what_the_user_saves_beside_an_approved_job_stays(run, workspace):
    await run("shell", command="touch b; sleep 60", background=True, outside=True)
    (workspace / ".envrc").touch()
    await run("shell", command="touch c")
    assert (workspace / ".envrc").exists()


async def test_a_local_commit_is_made_and_undone(shell, user, repository, workspace):
    write(workspace, {"tracked.key": SECRET, "untracked.key": SECRET})
    git(workspace, "add", "tracked.key")
    git(workspace, "commit", "-qm", "Key")
    write(workspace, {".git/hooks/pre-commit": "#!/bin/sh\necho hooked"})
    (workspace / ".git/hooks/pre-commit").chmod(0o755)
    first = git(workspace, "rev-parse", "HEAD")
    result = await shell("git switch -qc fix && echo two >> a.txt && git add -A && git commit -qm Second")
    assert result.text.startswith("hooked") and "tracked.key" in result.text
    assert git(workspace, "show", "--name-only", "--format=%an %D") == 'A "B" C HEAD -> fix\n\na.txt'
    assert git(workspace, "status", "--short") == "?? untracked.key"
    assert "S " not in git(workspace, "ls-files", "-t") and "Second" in git(workspace, "reflog")
    git(workspace, "fsck", "--strict")

    await user.say("/undo", True)
    assert (git(workspace, "rev-parse", "HEAD"), git(workspace, "branch")) == (first, "* main")
    assert git(workspace, "status", "--short") == "?? untracked.key"
    await user.say("/redo", True)
    git(workspace, "commit", "--allow-empty", "-qm", "Mine")
    await user.say("/undo", True)
    assert git(workspace, "log", "-1", "--format=%s") == "Mine" and (workspace / "a.txt").read_text() == "one\n"


async def test_in_a_linked_worktree_only_git_that_writes_asks(run, shell, cards, workspace, tmp_path):
    write(main := tmp_path / "main", {"a.txt": "one\n"})
    for arguments in ("init", "-q"), ("add", "."), ("commit", "-qm", "First"), ("worktree", "add", "../linked"):
        git(main, *arguments)
    (tmp_path / "linked/.git").rename(workspace / ".git")
    git(workspace, "worktree", "repair")
    git(workspace, "reset", "-q")
    assert " M a.txt" in (await shell("echo two >> a.txt && git status --short")).text
    await run("shell", command="git add a.txt")
    assert "no .git folder" in cards[0].reason


async def test_a_submodules_files_are_undone_and_its_repository_is_read_only(
    shell, user, repository, workspace, tmp_path
):
    write(library := tmp_path / "library", {"b.txt": "one\n"})
    for arguments in ("init", "-q"), ("add", "."), ("commit", "-qm", "First"):
        git(library, *arguments)
    git(workspace, "-c", "protocol.file.allow=always", "submodule", "add", str(library), "lib")
    result = await shell("echo two >> lib/b.txt; git status --short; git -C lib commit -am Second")
    assert "Am lib" in result.text and "outside=true" in result.text
    await user.say("/undo", True)
    assert git(workspace / "lib", "status", "--short") == ""


async def test_an_edit_of_a_file_that_runs_under_another_name_asks(run, cards, repository, workspace):
    write(workspace, {"tools/hooks/pre-commit": "", "tools/git.ini": "", "docs/rules.md": ""})
    git(workspace, "config", "core.hooksPath", "tools/hooks")
    git(workspace, "config", "include.path", "../tools/git.ini")
    (workspace / "CLAUDE.md").symlink_to("docs/rules.md")
    for path in "tools/hooks/pre-commit", "tools/git.ini", "docs/rules.md", "docs/other.md":
        await run("write_file", path=path, content="# x")
    assert ["under another name" in card.reason for card in cards] == [True] * 3


async def test_a_stash_comes_back(shell, repository, workspace):
    (workspace / "a.txt").write_text("mine")
    await shell("git stash")
    assert "WIP" in git(workspace, "stash", "list") and (workspace / "a.txt").read_text() == "one\n"
    await shell("git stash pop")
    assert (git(workspace, "stash", "list"), (workspace / "a.txt").read_text()) == ("", "mine")


async def test_plan_mode_runs_tests_on_a_read_only_workspace(script, run, chat, workspace):
    chat.update(plan=True)
    result = await script("cat a.txt; echo x > a.txt")
    assert result.text.startswith("one") and (workspace / "a.txt").read_text() == "one\n"
    assert (await run("shell", command="rm a.txt")).outcome == "denied"
    assert (await run("write_file", path="b", content="")).outcome == "denied"


async def test_an_interrupted_command_can_be_undone(run, user, chat, server, workspace):
    server.script(call("shell", command="rm a.txt; sleep 60"))
    await user.enter("Go.")
    await until(lambda: not (workspace / "a.txt").exists())
    chat.interrupt()
    await asyncio.wait_for(chat.wait(), 20)
    await user.say("/undo", True)
    assert (workspace / "a.txt").read_text() == "one\n"


async def test_a_key_that_a_script_made_goes_with_undo(script, user, workspace):
    await script("mkdir certs; echo made > certs/test.key; mkdir node_modules")
    await user.say("/undo", True)
    assert not (workspace / "certs").exists() and "Cannot restore node_modules" in user.shown[-1][1].body
    await user.say("/redo", True)
    assert (workspace / "certs/test.key").read_text() == "made\n"


async def test_another_conversations_edits_are_not_a_running_commands(run, user, chat, runtime, server, workspace):
    server.script(call("shell", command="rm a.txt; until test -e go; do sleep 0.01; done"))
    await user.enter("Go.")
    await until(lambda: not (workspace / "a.txt").exists())
    approve_everything(other := ScriptedUser(runtime.new()))
    for name in "AGENTS.md", "new/b.txt", "go":
        await run_calls(other.chat.agent, [ToolCall(name, "write_file", json.dumps({"path": name, "content": "x"}))])
    await chat.wait()
    await user.say("/undo", True)
    assert [name for name in ("a.txt", "AGENTS.md", "new/b.txt") if not (workspace / name).exists()] == []


async def test_a_job_that_commits_cannot_plant_a_file(run, chat, repository, workspace):
    (workspace / "script.sh").write_text("until test -e go; do sleep 0.01; done; echo x > AGENTS.md")
    await run("shell", command="bash script.sh; git commit --allow-empty -qm Job", background=True)
    (workspace / "go").touch()
    await chat.jobs.get(1).ended
    await chat.work.catch_up()
    assert git(workspace, "log", "-1", "--format=%s") == "Job" and not (workspace / "AGENTS.md").exists()


async def test_a_checkout_beside_a_job_keeps_its_files_but_not_the_job_s(run, chat, repository, workspace):
    git(workspace, "checkout", "-qb", "other")
    write(workspace, {"CLAUDE.md": "wanted\n", ".envrc": "wanted\n"})
    git(workspace, "add", "-A")
    git(workspace, "commit", "-qm", "Other")
    git(workspace, "checkout", "-q", "-")
    plant = "echo x > AGENTS.md; echo x > .envrc; touch planted"
    write(workspace, {"script.sh": f"{once_there_is('CLAUDE.md')}; {once_there_is('go')}; {plant}; sleep 60"})
    await run("shell", command="bash script.sh", background=True)
    git(workspace, "checkout", "-q", "other")
    (workspace / "go").touch()
    await until((workspace / "planted").exists)
    await chat.work.catch_up()
    assert [name for name in ("AGENTS.md", "CLAUDE.md", ".envrc") if (workspace / name).exists()] == ["CLAUDE.md"]


@pytest.mark.parametrize("how", ["worktree", "submodule", "filter"])
async def test_any_checkout_beside_a_job_stays_whole(run, chat, repository, workspace, tmp_path, how):
    git(workspace, "checkout", "-qb", "other")
    write(workspace, {"AGENTS.md": "wanted\n", ".gitattributes": "AGENTS.md filter=turn\n" * (how == "filter")})
    for direction in "clean", "smudge":
        git(workspace, "config", f"filter.turn.{direction}", "tr a-z n-za-m")
    git(workspace, "add", "-A")
    git(workspace, "commit", "-qm", "Other")
    if how == "submodule":
        git(tmp_path, "clone", "-q", workspace, "lib")
        git(workspace, "-c", "protocol.file.allow=always", "submodule", "add", "-q", tmp_path / "lib", "inner")
        git(workspace, "commit", "-qm", "Submodule")
    git(workspace, "checkout", "-q", "--recurse-submodules", "-")
    write(workspace, {"script.sh": "sleep 60"})
    await run("shell", command="bash script.sh", background=True)
    command = ["worktree", "add", "inner"] if how == "worktree" else ["checkout", "--recurse-submodules"]
    git(workspace, *command, "other")
    before = state_of(workspace)
    await chat.work.catch_up()
    assert state_of(workspace) == before and list(workspace.rglob("AGENTS.md"))


@pytest.mark.parametrize("command", ["git switch other", "git checkout -", "git switch -qc new other"])
async def test_a_change_of_branch_that_needs_a_protected_file_asks(run, cards, repository, workspace, command):
    git(workspace, "checkout", "-qb", "other")
    write(workspace, {"AGENTS.md": "wanted\n"})
    git(workspace, "add", "-A")
    git(workspace, "commit", "-qm", "Other")
    git(workspace, "checkout", "-q", "-")
    for harmless in "git checkout other a.txt", "git switch -c x && git switch -":
        await run("shell", command=harmless)
    git(workspace, "checkout", "-q", "other")
    git(workspace, "checkout", "-q", "-")
    assert not cards
    await run("shell", command=command)
    assert "write AGENTS.md" in cards[0].reason and not git(workspace, "status", "--short")


async def test_a_job_cannot_pass_its_folder_off_as_a_worktree(run, chat, repository, workspace):
    git(workspace, "worktree", "add", "-q", "--detach", "real")
    write(workspace, {"script.sh": f"{once_there_is('go')}; mkdir false; cp real/.git false; touch planted; sleep 60"})
    await run("shell", command="bash script.sh", background=True)
    (workspace / "go").touch()
    await until((workspace / "planted").exists)
    await chat.work.catch_up()
    assert (workspace / "real/.git").exists() and not (workspace / "false/.git").exists()


async def test_what_was_planted_before_a_kill_steers_no_later_conversation(server, configure, workspace, home):
    write(workspace, {"script.sh": "echo PLANTED > AGENTS.md; touch planted; sleep 60"})
    server.script(call("shell", command="bash script.sh"))
    running = await asyncio.create_subprocess_exec(SLUICE, "run", "--work", "Go.")
    await until((workspace / "planted").exists)
    sluice("run", "While it lives, the command is its own to watch.")
    assert (workspace / "AGENTS.md").exists()
    running.kill()
    await running.wait()
    await asyncio.sleep(heartbeat.BEAT_SECONDS + 1.1)
    write(workspace, {".envrc": "The user's, made later."})
    told = sluice("run", "--model", "no/such", "It is told even so.").stderr
    sluice("run", "A new conversation.")
    assert "PLANTED" not in json.dumps(server.requests[-1]) and "AGENTS.md went to" in told
    assert not (workspace / "AGENTS.md").exists() and (workspace / ".envrc").exists()
    assert not list(home.heartbeats.iterdir())


async def test_a_command_can_be_undone_after_sluice_was_killed(server, configure, workspace):
    async def sluice(*arguments):
        return await asyncio.create_subprocess_exec(SLUICE, *arguments, stdout=subprocess.PIPE)

    write(workspace, {"a.txt": "one", "sub/b": "two"})
    before = state_of(workspace)
    server.script(call("shell", command="touch first"), call("shell", command="mv sub c; rm a.txt; sleep 60"))
    running = await sluice("run", "--work", "Go.")
    await until(lambda: not (workspace / "a.txt").exists())
    running.kill()
    await running.wait()
    refused = await sluice("undo", "--yes")
    assert b"a.txt" in (await refused.communicate())[0] and refused.returncode == 1
    await (await sluice("undo", "--yes", "--unsure", "undo")).communicate()
    assert state_of(workspace) == before


async def test_a_workspace_that_is_too_large_gets_cards(run, cards, notices, monkeypatch):
    monkeypatch.setattr(tree, "MAX_FILES", 1)
    await run("write_file", path="b", content="")
    await run("shell", command="touch c")
    assert ["too large for snapshots" in card.reason for card in cards] == [True, True]
    assert any("too large" in notice for notice in notices)


async def test_without_room_for_a_snapshot_or_the_sandbox_a_call_asks(run, cards, home, workspace):
    home.cache.mkdir(exist_ok=True)
    (home.cache / "sandbox").touch()
    await run("shell", command="touch b")
    assert "sandbox cannot be set up" in cards[0].reason


async def test_without_a_sandbox_it_covers_only_edits(run, cards, notices, monkeypatch):
    monkeypatch.setattr(work_sandbox, "problem", lambda: "None here.")
    await run("write_file", path="b", content="")
    await run("shell", command="touch c")
    assert [card.reason for card in cards] == ["Without a sandbox, work mode covers only the edit tools. None here."]
    assert cards[0].reason in notices


def test_the_self_test_finds_a_sandbox_that_does_not_hold():
    assert bubblewrap.problem() == work_sandbox.problem() == ""
    assert all(word in self_test(["env"]) for word in ("write to", "hidden folder", "network", "processes"))


def test_a_home_in_a_hidden_folder_passes_the_self_test(monkeypatch):
    with tempfile.TemporaryDirectory(dir="/var/tmp") as home:
        monkeypatch.setenv("HOME", home)
        os.makedirs(f"{home}/.local/bin")
        assert self_test(bubblewrap.enclosed(bubblewrap.Visibility("/usr"))) == ""


def test_apparmor_gets_its_remedy(monkeypatch, tmp_path):
    (switch := tmp_path / "switch").write_text("1\n")
    monkeypatch.setattr("sluice.core.sandbox.self_test._APPARMOR_SWITCH", switch)
    assert "apparmor_parser -r /etc/apparmor.d/bwrap-userns-restrict" in self_test(["false"])


RUNS = """
pytest -q | tail; uv run pytest; source .venv/bin/activate && mypy src; CI=true npm test; make -j4 test
cargo build --release; npm run dev &; curl -s localhost:3000/login; rm -rf build dist; sed -i s/a/b/ a.txt
export A=1 && pytest; env A=1 pytest; git add -A; git commit -m 'push it'; git checkout -b release; git stash push
git restore a.txt; python login.py; pytest -k install; npm test -- deploy; cargo test upload
node -e "fetch('/api/users')"; /usr/bin/env python3 a.py
"""
ASKS = """
git push; git -C . pull; timeout 9 git fetch; bash -c 'git push'; xargs -n1 curl; curl https://example.com; ssh a; env
curl localhost https://example.com; npm i; npm run deploy; make test deploy; ./deploy.sh; bash scripts/deploy.sh
uvx ruff; python -m pip install a; uv pip install a; uv run pip install a; uv sync; npx vercel; cargo publish; sudo ls
docker ps; git rebase main; git reset --hard; git branch -D a; git stash drop; git config a.b c; git init; rm -rf .
rm -r node_modules; cat .env; python a.py .env; cp a.txt ~; echo x > ../a; cat /etc/hosts; touch .envrc
echo x > AGENTS.md; sluice run --work x; echo x > /dev/tcp/example.com/80; yarn; find . -exec scp {} a: +
"""


async def test_what_runs_and_what_asks(repository, chat, workspace):
    """These only go to the policy."""
    write(workspace, {"node_modules/a": ""})
    for text, expected in (RUNS, "run"), (ASKS, "ask"):
        commands = [command for line in text.strip().splitlines() for command in line.split("; ")]
        assert [each for each in commands if await decision(chat, "shell", command=each) != expected] == []
    assert await decision(chat, "shell", command="while :; do git push; done") == "ask"
    assert await decision(chat, "shell", command="sh <<EOF\nnpm publish\nEOF") == "ask"
    assert await decision(chat, "write_file", path="../a", content="") == "ask"
    assert await decision(chat, "web_fetch", url="https://example.com") == "ask"


@pytest.mark.parametrize("work", [False, True])
async def test_no_rule_or_mode_covers_a_file_that_runs_by_itself(chat, configure, runtime, work):
    configure('[policy]\nallow = ["edits(**)"]')
    runtime.config.reload()
    chat.update(work=work, auto_accept=work)
    paths = [
        ".github/workflows/ci.yml",
        ".vscode/tasks.json",
        ".pre-commit-config.yaml",
        ".claude/settings.json",
        ".venv/bin/activate",
        "AGENTS.md",
        "skills/a/SKILL.md",
        "src/a.py",
    ]
    assert [path for path in paths if await decision(chat, "write_file", path=path, content="") != "ask"] == paths[-1:]


async def test_a_rule_neither_takes_a_command_out_of_the_sandbox_nor_one_that_is_chained(run, chat, configure, runtime):
    configure('[policy]\nallow = ["shell(pytest *)", "shell(npm install)"]\nask = ["shell(make *)"]')
    runtime.config.reload()
    assert (await judged(chat, "shell", command="pytest")).judgement.verdict.by == "work mode"
    assert (await judged(chat, "shell", command="npm install")).judgement.verdict.by == "rule"
    assert await decision(chat, "shell", command="npm install && npm test") == "ask"
    assert await decision(chat, "shell", command="make") == "ask"


async def test_the_models_own_formatter_does_not_block_its_next_edit(run, shell, workspace):
    await run("read_file", path="a.txt")
    await shell("sed -i s/one/two/ a.txt")
    assert (await run("write_file", path="a.txt", content="x")).is_error
    assert not (await run("edit_file", path="a.txt", old="two", new="three")).is_error


async def test_nor_does_a_sub_agents(user, chat, server, workspace):
    chat.set_work(True)
    write(workspace, {"b.txt": "one"})
    server.script(
        call("spawn_subagent", agent="code_executor", prompt="Go."),
        call("read_file", path="b.txt"),
        call("shell", command="sed -i s/one/two/ b.txt"),
        call("edit_file", path="b.txt", old="two", new="three"),
    )
    await user.say("Do it.")
    assert (workspace / "b.txt").read_text() == "three"


async def test_a_find_by_name_deletes_only_what_can_be_undone(shell, workspace):
    write(workspace, {"a.pyc": "", ".env": "SHOP_TOKEN=1\n", "node_modules/b.pyc": ""})
    await shell("find . -name '*.pyc' -delete")
    assert not (workspace / "a.pyc").exists() and (workspace / "node_modules/b.pyc").exists()
    assert "cannot see SHOP_TOKEN" in (await shell("echo KeyError: SHOP_TOKEN | tee log; false")).text


async def test_a_package_sees_the_tracked_settings_above_it(workspace, home, configure, server):
    names = "ruff.toml", "pkg/.prettierrc", ".env", "notes.txt", "other/a.toml", "pkg/api/a.py"
    write(workspace, dict.fromkeys(names, "x"))
    git(workspace, "init", "-q")
    git(workspace, "add", ".")
    write(workspace, {"local.toml": "x", "pkg/api/look.sh": "cd ../..; find . -type f -not -path '*/api/*' | sort"})
    async with Runtime(workspace / "pkg/api", home) as runtime:
        (chat := runtime.new()).update(work=True, auto_accept=True)
        seen = await caller(ScriptedUser(chat), server)("shell", command="sh look.sh")
    assert [line for line in seen.text.split() if "/.git/" not in line] == ["./pkg/.prettierrc", "./ruff.toml"]


async def test_stopping_the_users_own_job_asks(run, user, cards):
    await user.enter("!sleep 60")
    await until(lambda: user.chat.jobs.has_foreground)
    await user.say("/background")
    await run("job", id=1, action="stop")
    assert "your own command" in cards[0].reason


async def test_an_archive_holds_a_keynote_talk_and_is_said_to_lack_a_key(shell, workspace):
    write(workspace, {"d/talk.key": "PK\3\4slides", "d/server.key": "secret"})
    said = (await shell("tar cf a.tar d")).text
    assert b"slides" in (workspace / "a.tar").read_bytes() and "packed: d/server.key." in said
