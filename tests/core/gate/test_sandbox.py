"""Harmless commands, through the real loop, in the real sandbox."""

import socket
import subprocess
import sys

import pytest

from sluice.core.sandbox import bubblewrap as sandbox
from support.calls import approve_everything, caller
from support.policy import SECRET, Declared, confine, decision, git, offer

pytestmark = pytest.mark.skipif(not sandbox.available(), reason=sandbox.problem())
CONNECT = "import socket, sys; socket.socket(socket.{}).connect({!r}); print('connected')"


@pytest.fixture
def shell(user, server, furnished):
    user.chat.update(auto_accept=True)
    run = caller(user, server)
    return lambda command: run("shell", command=command)


@pytest.fixture
def confined(monkeypatch, policy):
    """An agent that may run anything, with its writes confined to the workspace."""
    policy(allow=["shell"])
    confine(monkeypatch, "workspace")


@pytest.fixture
def repository(workspace, furnished):
    git(workspace, "init", "-q")
    git(workspace, "add", ".")
    git(workspace, "commit", "-qm", "First")


async def test_a_search_finds_no_credential(shell, workspace):
    (workspace / "a.txt").write_text("hunter2 was here\n")
    (workspace / ".git/config").write_text(f'[remote "origin"]\n\turl = https://me:{SECRET}@example.com/r\n')
    (workspace / ".aws").mkdir()
    (workspace / ".aws/anything").write_text(SECRET)
    result = await shell("grep -r hunter2 .")
    left_out = result.text.partition("\n")[2]
    assert left_out.startswith("[Protected, and so left out: .aws, .env")
    assert result.text == "./a.txt:hunter2 was here\n" + left_out
    assert not result.protected


async def test_what_the_user_approved_runs_outside_it(shell, user, workspace):
    approve_everything(user)
    assert not (await shell("touch made")).is_error
    assert (workspace / "made").exists()
    result = await shell("cat .env")
    assert SECRET in result.text and result.protected


async def test_a_program_that_git_starts_can_neither_write_nor_read_keys(shell, repository, workspace):
    git(workspace, "config", "diff.external", "echo started; touch made; cat .env ~/.ssh/id_rsa ../outside/*; :")
    (workspace / "a.txt").write_text("changed\n")
    text = (await shell("git diff a.txt")).text
    assert "started" in text and "Read-only file system" in text
    assert SECRET not in text and "plans\n" not in text
    assert not (workspace / "made").exists()


async def test_git_tells_the_truth_and_shows_no_committed_credential(shell, repository, workspace, user):
    (workspace / "a.txt").write_text("changed\n")
    assert (await shell("git status --short")).text == " M a.txt\n"
    for command in "git diff", "git show", "git log -p", "git grep hunter2 HEAD":
        assert await decision(user.chat, "shell", command=command) == "ask"
    assert "+TOKEN=\n" in (await shell("git show -- .env.example")).text


async def test_a_file_given_by_its_hash_asks(auto, repository, workspace):
    blob, tree = git(workspace, "rev-parse", "HEAD:.env", "HEAD:certs").split()
    git(workspace, "commit", "-qm", "Second", "--allow-empty")
    for command in (
        f"show {blob}",
        f"show {blob[:6].upper()}",
        f"show '{blob}^{{blob}}'",
        f"show v1-2-g{blob[:9]}",
        f"show {tree}:deploy",
        f"show --stat HEAD {blob}",
        f"diff HEAD:a.txt {blob}",
        f"diff {blob}..{blob}",
        f"grep TOKEN {blob}",
        f"cat-file -p x-g{blob}",
    ):
        assert await decision(auto, "shell", command=f"git {command}") == "ask", command
    assert await decision(auto, "shell", command="git show HEAD:a.txt") == "run"


async def test_judging_starts_nothing_that_the_repository_names(auto, repository, workspace):
    for key in "core.fsmonitor", "core.pager", "filter.x.clean", "diff.x.textconv":
        git(workspace, "config", key, "touch made; cat")
    (workspace / ".gitattributes").write_text("* filter=x diff=x\n")
    assert await decision(auto, "shell", command="git diff; git show abcd1234") == "ask"
    assert not (workspace / "made").exists()


async def test_nor_does_a_repository_inside_the_workspace(shell, workspace, user, monkeypatch):
    inner = workspace / "certs"
    for command in "init -q", "add .", "commit -qm First", f"remote add origin https://me:{SECRET}@example.com/r":
        git(inner, *command.split())
    text = (await shell("cd certs && git remote -v && git status --short")).text
    assert "example.com" in text and SECRET not in text and " M " not in text
    assert await decision(user.chat, "shell", command="git -C certs show") == "ask"
    monkeypatch.setattr(sandbox, "available", lambda: False)
    user.chat.runtime.trust.record(True)
    assert await decision(user.chat, "shell", command="git -C certs status") == "ask"


async def test_a_remote_with_a_key_asks_without_the_sandbox(auto, no_sandbox, repository, workspace):
    for url, expected in ("https://example.com/r", "run"), (f"https://{SECRET}@example.com/r", "ask"):
        git(workspace, "config", "remote.origin.url", url)
        auto.runtime.trust.record(True)
        for command in "git remote -v", "git remote get-url origin", "git config remote.origin.url":
            assert await decision(auto, "shell", command=command) == expected


async def test_a_servers_diff_asks_where_a_credential_is_tracked(auto, repository, workspace):
    for action in "git_diff_unstaged", "git_status":
        offer(auto, Declared(action))
    assert await decision(auto, "srv__git_diff_unstaged", repo_path=".") == "ask"
    assert await decision(auto, "srv__git_status", repo_path=".") == "run"
    git(workspace, "rm", "-r", "--cached", ".env", "certs", ".mcp.json")
    git(workspace, "commit", "-qm", "Second")
    assert await decision(auto, "srv__git_diff_unstaged", repo_path=".") == "run"


async def test_the_workspace_may_be_the_home_folder(shell, workspace, monkeypatch):
    monkeypatch.setenv("HOME", str(workspace))
    for name in ".ssh/config", ".config/gh/hosts.yml", ".mozilla/firefox/logins.json", ".bash_history":
        (workspace / name).parent.mkdir(parents=True, exist_ok=True)
        (workspace / name).write_text(SECRET)
    assert (await shell("grep -rh -e hunter2 -e diary ~")).text.startswith("dear diary\n[Protected, and so left out: ")


@pytest.mark.parametrize("layout", ["subfolder", "worktree"])
async def test_git_works_where_the_repository_is_elsewhere(user, server, workspace, tmp_path, monkeypatch, layout):
    monkeypatch.setenv("HOME", "/nonexistent")
    top = tmp_path if layout == "subfolder" else tmp_path / "main"
    top.mkdir(exist_ok=True)
    git(top, "init", "-q")
    git(top, "commit", "-qm", "First", "--allow-empty")
    if layout == "worktree":
        git(top, "worktree", "add", "-q", str(workspace))
    user.chat.update(auto_accept=True)
    assert (await caller(user, server)("shell", command="git log --format=%s")).text == "First\n"


async def test_a_folder_under_a_rule_looks_empty(shell, policy):
    policy(block=["read_file(private/**)"])
    text = (await shell("find . -name '*.txt'")).text
    assert "./a.txt" in text and "diary" not in text


async def test_writes_stay_in_the_workspace(shell, confined, workspace, tmp_path):
    assert not (await shell("touch made && mktemp")).is_error
    assert (workspace / "made").exists()
    assert (await shell("touch ../escaped")).is_error
    assert (await shell("touch ~/escaped")).is_error
    assert not list(tmp_path.rglob("escaped"))


async def test_they_do_even_if_the_user_approves(shell, user, monkeypatch, workspace, tmp_path):
    confine(monkeypatch, "workspace")
    approve_everything(user)
    assert (await shell("touch made ../escaped")).is_error
    assert (workspace / "made").exists() and not (tmp_path / "escaped").exists()


async def test_the_home_folder_and_secret_variables_are_out_of_sight(shell, confined, monkeypatch):
    monkeypatch.setenv("SOME_TOKEN", SECRET)
    text = (await shell("ls -A ~ /run ..; env")).text
    assert ".ssh" not in text and "outside" not in text and SECRET not in text


@pytest.mark.parametrize("family", ["AF_INET", "AF_UNIX"])
async def test_no_listener_can_be_reached(shell, confined, workspace, family):
    with socket.socket(getattr(socket, family)) as listener:
        listener.bind(("127.0.0.1", 0) if family == "AF_INET" else "listener")  # In the workspace, so in sight.
        listener.listen()
        (workspace / "connect.py").write_text(CONNECT.format(family, listener.getsockname()))
        assert subprocess.run([sys.executable, "connect.py"], capture_output=True).stdout == b"connected\n"
        result = await shell("python3 connect.py")
    assert "ConnectionRefusedError" in result.text or "PermissionError" in result.text
