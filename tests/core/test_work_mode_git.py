"""Git in work mode, and its undo, beside the user's own use of the repository."""

import asyncio
import contextlib
import os
import shutil
import time

import pytest

from sluice.core.engine.undo import plan_undo
from support.calls import approve_everything, caller, once_there_is
from support.files import write
from support.policy import git
from support.sandbox import needs_sandbox
from support.server import call
from support.terminal import SLUICE, sluice
from support.user import until

pytestmark = needs_sandbox


@pytest.fixture
def cards(user):
    return approve_everything(user)


@pytest.fixture
def shell(user, server, workspace, cards):
    write(workspace, {"a": "one\n", "b": "one\n", ".gitignore": ".env\n"})
    git(workspace, "init", "-qb", "main")
    for name, value in ("user.name", "Test"), ("user.email", "test@example.invalid"):
        git(workspace, "config", name, value)
    git(workspace, "add", "-A")
    git(workspace, "commit", "-qm", "First")
    user.chat.update(work=True, auto_accept=True)
    run = caller(user, server)
    return lambda command: run("shell", command=command)


def status(workspace):
    return sorted(line.strip() for line in git(workspace, "status", "--short").splitlines())


def commit_own(workspace):
    write(workspace, {"mine": "mine\n"})
    git(workspace, "add", "mine")
    git(workspace, "commit", "-qm", "Mine", "mine")


async def test_undo_unstages_the_model_s_changes_and_not_the_user_s(shell, user, workspace):
    await shell("echo two >> a; echo new > c; git add -A")
    write(workspace, {"b": "mine\n"})
    git(workspace, "add", "b")
    await user.say("/undo", True)
    assert status(workspace) == ["M  b"]
    await user.say("/redo", True)
    assert status(workspace) == ["A  c", "M  a", "M  b"]


async def test_undo_stages_no_reversal_of_the_user_s_commit(shell, user, workspace):
    await shell("echo two >> a; git stash -q; git stash pop -q")
    commit_own(workspace)
    await user.say("/undo", True)
    assert not status(workspace) and git(workspace, "log", "-1", "--format=%s") == "Mine"


async def test_undo_of_a_commit_leaves_the_branch_that_the_user_went_to(shell, user, workspace):
    git(workspace, "switch", "-qc", "other")
    commit_own(workspace)
    git(workspace, "switch", "-q", "main")
    await shell("echo two >> a; git commit -qam Model")
    git(workspace, "switch", "-q", "other")
    await user.say("/undo", True)
    assert not status(workspace) and git(workspace, "log", "-1", "--format=%s", "main") == "First"


async def test_a_long_command_keeps_what_the_user_committed_meanwhile(shell, workspace):
    running = asyncio.create_task(
        shell(f"echo two >> a; git add a; touch .env; {once_there_is('mine.done')}; rm mine.done")
    )
    await until((workspace / ".env").exists)
    commit_own(workspace)
    (workspace / "mine.done").touch()
    await running
    assert status(workspace) == ["M  a"]


async def test_the_index_is_no_newer_than_git_made_it(shell, workspace):
    """Or git would trust its record of a file that changed in that same second."""
    await shell("echo two > a; git add a; touch later; sleep 0.1")
    assert (workspace / ".git/index").stat().st_mtime_ns <= (workspace / "later").stat().st_mtime_ns < time.time_ns()


async def test_large_files_objects_are_kept(shell, workspace):
    folder = ".git/lfs/objects/ab/cd"
    script = f"#!/bin/sh\nmkdir -p {folder}; echo data > {folder}/{'a' * 64}\n"
    write(workspace, {".git/hooks/pre-commit": script})
    os.chmod(workspace / ".git/hooks/pre-commit", 0o755)
    write(workspace, {".git/lfs/objects/old": "earlier"})
    beside_alternate = '"$(dirname "$(cat .git/objects/info/alternates)")/lfs/objects/old"'
    write(workspace, {"look.sh": f"cat {beside_alternate}"})
    assert "earlier" in (await shell("git commit -qm Large --allow-empty; sh look.sh")).text
    assert (workspace / folder / ("a" * 64)).read_text() == "data\n"


async def test_large_files_filter_has_a_place_to_write(shell, workspace):
    write(workspace, {".git/lfs/tmp/real": "", "filter.sh": "mkdir -p .git/lfs/tmp; touch .git/lfs/tmp/scratch"})
    assert not (await shell("git status; sh filter.sh")).is_error
    assert os.listdir(workspace / ".git/lfs/tmp") == ["real"]


async def test_a_hook_that_the_sandbox_cannot_see_is_not_passed_over(shell, cards, workspace, tmp_path):
    write(tmp_path, {"user/hook": "#!/bin/sh\necho Refused.; exit 1\n"})
    os.chmod(tmp_path / "user/hook", 0o755)
    (workspace / ".git/hooks").mkdir(exist_ok=True)
    (workspace / ".git/hooks/pre-commit").symlink_to(tmp_path / "user/hook")
    assert not (await shell("git status")).is_error and not cards
    assert "Refused." in (await shell("git commit -qm x --allow-empty")).text and "cannot see" in cards[0].reason


async def test_in_a_reftable_repository_git_asks_only_if_it_writes(shell, cards, workspace):
    shutil.rmtree(workspace / ".git/refs/heads")  # By hand, as only git 2.45 and later can make one.
    write(workspace, {".git/refs/heads": "this repository uses the reftable format\n"})
    assert not (await shell("git status; touch ran")).is_error and not cards
    await shell("git add a")
    assert "reftable format" in cards[0].reason


async def test_the_model_is_told_that_a_copied_credential_file_is_empty(shell, workspace):
    write(workspace, {"app/.env": "A=1\n", "copy.sh": "cp -r app lib"})
    assert "a copy of one is empty: lib/.env" in (await shell("bash copy.sh")).text


async def test_undo_leaves_what_the_model_staged_and_the_user_committed(shell, user, workspace):
    write(workspace, {"a": "mine\n", "new": "mine\n"})
    await shell("git add -A")
    git(workspace, "commit", "-qm", "Mine")
    await user.say("/undo", True)
    assert not status(workspace)


async def test_undo_keeps_an_entry_s_flags_and_runs_no_filter(shell, user, workspace, tmp_path):
    write(workspace, {".gitattributes": "a filter=mark\n", "c": "one\n", "new": "new\n"})
    git(workspace, "add", "c", ".gitattributes")
    git(workspace, "commit", "-qm", "Second")
    git(workspace, "add", "--intent-to-add", "new")
    await shell("touch -d tomorrow a; git add -A")
    git(workspace, "update-index", "--skip-worktree", "c")
    git(workspace, "config", "filter.mark.clean", f"touch {tmp_path}/ran; cat")
    await user.say("/undo", True)
    assert not (tmp_path / "ran").exists()
    assert status(workspace) == ["?? new"] and git(workspace, "ls-files", "-t", "c") == "S c"


async def test_what_the_user_stages_while_undo_asks_stays_staged(shell, chat, workspace):
    await shell("echo two >> a; git add a")
    move = await plan_undo(chat, chat.changes.turn_start())
    write(workspace, {"b": "mine\n"})
    git(workspace, "add", "b")
    await move.make()
    assert status(workspace) == ["M  b"]


async def test_what_the_user_commits_while_undo_asks_is_not_staged_in_reverse(shell, chat, workspace):
    await shell("echo two >> a; git add a")
    move = await plan_undo(chat, chat.changes.turn_start())
    git(workspace, "commit", "-qm", "Mine")
    await move.make()
    assert not git(workspace, "diff", "--cached")


async def test_undo_brings_back_a_staged_version_past_the_user_s_commit(shell, user, workspace):
    write(workspace, {"a": "staged\n"})
    git(workspace, "add", "a")
    write(workspace, {"a": "later\n"})
    await shell("git stash -q")
    commit_own(workspace)
    await user.say("/undo", True)
    assert git(workspace, "show", ":a") == "staged" and status(workspace) == ["MM a"]


@pytest.mark.parametrize("then", [("gc", "-q"), ("worktree", "add", "-qf", "../other", "main")])
async def test_undo_says_when_a_branch_cannot_go_back(shell, chat, workspace, then):
    git(workspace, "gc", "-q")
    await shell("echo two >> a; git commit -qam Model")
    git(workspace, *then)
    assert "has moved on" in await (await plan_undo(chat, chat.changes.turn_start())).make()
    assert git(workspace, "log", "-1", "--format=%s") == "Model" and not git(workspace, "diff", "--cached")


@pytest.mark.parametrize(
    ("command", "asks"),
    [
        ("git stash && git stash pop", True),
        ("git commit -qm Model --allow-empty", True),
        ("git apply --reverse mine.patch", True),
        ("git add a; git stash list", False),
    ],
)
async def test_git_asks_before_it_would_stop_halfway_at_a_protected_file(shell, cards, workspace, command, asks):
    write(workspace, {"AGENTS.md": "one\n"})
    git(workspace, "add", "-A")
    git(workspace, "commit", "-qm", "Second")
    write(workspace, {"AGENTS.md": "mine\n", "b": "mine\n", ".git/hooks/pre-commit": ""})
    write(workspace, {"mine.patch": git(workspace, "diff") + "\n"})
    assert not (await shell(command)).is_error
    assert ["write AGENTS.md" in card.reason for card in cards] == [True] * asks


async def test_a_sparse_checkout_commits_no_credential_file_as_empty(shell, workspace):
    write(workspace, {"app/dev.key": "key\n"})
    git(workspace, "add", "-A")
    git(workspace, "commit", "-qm", "Second")
    git(workspace, "sparse-checkout", "set", "app")
    await shell("echo two >> a; git commit -qam Model")
    assert git(workspace, "show", "--name-only", "--format=") == "a"


async def test_a_package_sees_the_dependencies_at_its_repository_s_top(user, server, workspace, tmp_path):
    git(tmp_path, "init", "-q")
    write(tmp_path, {"node_modules/dep.js": "hoisted", "other.txt": "unseen"})
    write(workspace, {"look.sh": "cat ../node_modules/dep.js ../other.txt"})
    user.chat.update(work=True, auto_accept=True)
    text = (await caller(user, server)("shell", command="sh look.sh")).text
    assert "hoisted" in text and "unseen" not in text


async def test_undo_goes_back_past_a_soft_reset_and_a_later_commit(shell, user, server, workspace):
    commit_own(workspace)
    server.script(
        *(call("shell", command=line) for line in ("git reset --soft HEAD~", "echo 2 >>a; git commit -qam M"))
    )
    await user.say("Redo the commit.")
    await user.say("/undo", True)
    assert not status(workspace) and git(workspace, "log", "-1", "--format=%s") == "Mine"


@pytest.mark.parametrize("command", ["git stash pop", "bash -c 'git stash -u'"])
async def test_a_stash_with_an_untracked_protected_file_asks(shell, cards, workspace, command):
    write(workspace, {"CLAUDE.md": "mine\n"})
    if "pop" in command:
        git(workspace, "stash", "-u")
    await shell(command)
    assert "write CLAUDE.md" in cards[0].reason


async def test_undo_leaves_nothing_that_a_build_would_take_for_fresh(shell, user, workspace):
    write(workspace, {".gitignore": "*.o\n*.tsbuildinfo\n", "a.o": "\x7fELF old", "a.tsbuildinfo": "old"})
    write(workspace, {"build.sh": "echo new | tee -a a.o > a.tsbuildinfo"})
    await shell("sh build.sh")
    await user.say("/undo", True)
    assert (workspace / "a.o").stat().st_mtime < (workspace / "a").stat().st_mtime - 60
    assert (workspace / "a.o").read_text() == "\x7fELF old" and not (workspace / "a.tsbuildinfo").exists()


async def test_a_file_that_outgrows_snapshots_goes_back_without_a_conflict(shell, user, workspace, monkeypatch):
    monkeypatch.setattr("sluice.core.snapshots.tree.MAX_IGNORED_FILE_BYTES", 100)
    write(workspace, {".gitignore": "*.db\n", "dev.db": "small"})
    await shell("seq 100 >> dev.db")
    await user.say("/undo", True)
    assert (workspace / "dev.db").read_text() == "small"


async def test_the_file_tools_say_that_the_sandbox_has_its_own_tmp(shell, user, server, cards):
    await shell("echo one > /tmp/only-in-the-sandbox.log")
    assert "Use shell" in (await caller(user, server)("read_file", path="/tmp/only-in-the-sandbox.log")).text
    assert not cards


async def test_a_command_asks_once_the_workspace_is_gone(shell, cards, workspace):
    await shell("true")
    workspace.rename(workspace.with_name("renamed"))
    await shell("touch new")
    assert "cannot be read" in cards[0].reason


@pytest.fixture
def paused(shell, workspace):
    """Runs a command that goes on until the block ends. Yields the task for its result."""

    @contextlib.asynccontextmanager
    async def paused(command):
        running = asyncio.create_task(shell(f"{command} && touch begun; {once_there_is('done')}; rm begun done"))
        await until((workspace / "begun").exists)
        yield running
        (workspace / "done").touch()
        await running

    return paused


def subject(workspace, revision="HEAD"):
    return git(workspace, "log", "-1", "--format=%s", revision)


def stashes(workspace):
    return git(workspace, "stash", "list", "--format=%gs").replace("On main: ", "").split()


async def test_a_stash_outlasts_the_user_s_commit(paused, shell, workspace):
    write(workspace, {"a": "unfinished\n"})
    async with paused("git stash -q") as running:
        commit_own(workspace)
    assert "merged" not in running.result().text and not status(workspace)
    await shell("git stash pop")
    assert status(workspace) == ["M a"] and subject(workspace) == "Mine"


async def test_no_entry_of_the_stash_is_lost_when_both_sides_use_it(paused, workspace):
    for name in "kept", "popped":
        write(workspace, {"a": name})
        git(workspace, "stash", "-m", name)
    async with paused("git stash pop -q && git stash -qm model") as running:
        write(workspace, {"b": "mine"})
        git(workspace, "stash", "-m", "user", "--", "b")
    assert stashes(workspace) == ["model", "user", "popped", "kept"] and "still in the stash" in running.result().text


@pytest.mark.parametrize("packed", [False, True])
async def test_a_commit_on_a_branch_that_the_user_moved_gets_a_branch_of_its_own(paused, workspace, packed):
    git(workspace, "config", "core.logAllRefUpdates", str(not packed))
    if packed:  # Then only packed-refs shows that the branch has moved.
        shutil.rmtree(workspace / ".git/logs")
        git(workspace, "pack-refs", "--all")
    async with paused("echo two >> a; git commit -qam Model; git tag v1") as running:
        commit_own(workspace)
        if packed:
            git(workspace, "pack-refs", "--all")
    spare = git(workspace, "branch", "--list", "sluice-main-*")
    assert spare and spare in running.result().text and status(workspace) == ["M  a"]
    assert [subject(workspace, name) for name in ("main", spare, "v1")] == ["Mine", "Model", "Model"]


async def test_a_new_branch_outlasts_the_user_s_commit_on_the_old_one(paused, workspace):
    async with paused("git switch -qc feat; echo two >> a; git commit -qam Model") as running:
        commit_own(workspace)
    assert (subject(workspace), subject(workspace, "feat")) == ("Mine", "Model")
    assert "HEAD is on main, not on feat" in running.result().text


async def test_a_switch_and_a_commit_outlast_the_user_s_gc(paused, workspace):
    async with paused("echo two >> a; git commit -qam Model; git switch -qc feat") as running:
        git(workspace, "gc", "-q")
    assert git(workspace, "log", "-1", "--format=%s %D") == "Model HEAD -> feat, main" and not status(workspace)
    assert "merged" not in running.result().text


async def test_a_locked_index_holds_back_only_the_branch_that_is_checked_out(paused, workspace):
    """As while the user writes a commit message."""
    async with paused("echo two >> a; git commit -qam Model; echo two >> b; git stash -qm model") as running:
        (workspace / ".git/index.lock").touch()
    assert "sluice-main-" in running.result().text and "index were not kept" in running.result().text
    assert subject(workspace) == "First" and stashes(workspace) == ["model"]
    assert (workspace / ".git/index.lock").exists()


async def killed_after(server, workspace, command):
    """Kills a Sluice once the command has made the file `begun`."""
    server.script(call("shell", command=command))
    running = await asyncio.create_subprocess_exec(SLUICE, "run", "--work", "Go.")
    await until((workspace / "begun").exists)
    running.kill()
    await running.wait()


async def test_a_pop_before_a_kill_does_not_drop_the_entry_later(shell, server, workspace):
    write(workspace, {"a": "unfinished\n"})
    git(workspace, "stash", "-m", "mine")
    await killed_after(server, workspace, "git stash pop; touch begun; sleep 60")
    git(workspace, "restore", "a")  # The user still sees it in the stash.
    assert "still in the stash" in sluice("run", "A new conversation.").stderr and stashes(workspace) == ["mine"]


async def test_a_tag_and_a_detached_commit_that_collide_stay_reachable(paused, workspace):
    async with paused("git switch -q --detach; echo two >> a; git commit -qam Model; git tag -am v1 v1") as running:
        commit_own(workspace)
        git(workspace, "tag", "v1")
    spares = git(workspace, "for-each-ref", "--format=%(refname:short)", "refs/*/sluice-*").split()
    assert [subject(workspace, name) for name in ("HEAD", "v1", *spares)] == ["Mine", "Mine", "Model", "Model"]
    assert all(name in running.result().text for name in spares)


@pytest.mark.parametrize("then_commits", [False, True])
async def test_a_stash_outlasts_a_kill_and_nothing_planted_does(shell, server, workspace, home, then_commits):
    plant = "echo x > AGENTS.md; git add AGENTS.md; mkdir .git/hooks2; echo x > .git/objects/x; echo x > .git/commondir"
    write(workspace, {"dev.key": "key\n", "plant.sh": f"{plant}; touch begun; sleep 60"})
    git(workspace, "add", "-A")
    git(workspace, "commit", "-qm", "Second")
    write(workspace, {"a": "unfinished\n"})
    await killed_after(server, workspace, "git stash -q && sh plant.sh; git stash pop")
    if then_commits:
        commit_own(workspace)
    assert "git stash list" in sluice("run", "A new conversation.").stderr
    assert (
        git(workspace, "show", "stash:a") == "unfinished" and git(workspace, "ls-files", "-t", "*.key") == "H dev.key"
    )
    planted = ".git/hooks2", ".git/commondir", ".git/objects/x", "AGENTS.md"
    assert not [name for name in planted if (workspace / name).exists()]
    assert not os.listdir(home.sandbox_of(workspace) / "git")


@pytest.mark.parametrize(("command", "is_told"), [("git switch -c feat", True), ("git status", False)])
async def test_a_job_s_result_says_that_its_git_changes_wait(shell, user, server, command, is_told):
    result = await caller(user, server)("shell", command=f"{command} && {once_there_is('done')}", background=True)
    assert ("wait for the job or stop it" in result.text) == is_told


async def test_so_does_that_of_a_command_that_the_user_sent_to_the_background(paused, chat):
    async with paused("git switch -c feat") as running:
        assert chat.jobs.send_to_background()
        assert "wait for the job or stop it" in (await running).text


def refs(workspace):
    return git(workspace, "for-each-ref", "--format=%(refname:short) %(subject)").splitlines()


async def beside(shell, workspace, act, command="true"):
    """The user acts while the model's command runs."""
    running = asyncio.create_task(shell(f"{command}; touch began; {once_there_is('go')}; rm began go"))
    await until((workspace / "began").exists)
    act()
    (workspace / "go").touch()
    await running


@pytest.mark.parametrize("command", ["true", "git status", "git add a"])
async def test_undo_keeps_what_the_user_did_with_git_during_a_command(shell, user, server, workspace, command):
    def act():
        commit_own(workspace)
        git(workspace, "branch", "kept")
        git(workspace, "tag", "v1")

    server.script(call("edit_file", path="a", old="one", new="two"))
    await beside(shell, workspace, act, command)
    await user.say("/undo", "Leave", True)
    assert user.shown[0].intro.startswith("mine changed")
    assert refs(workspace) == ["kept Mine", "main Mine", "v1 Mine"] and not status(workspace)


async def test_undo_tells_the_model_s_commit_from_the_user_s_branch_in_one_command(shell, user, workspace):
    await beside(shell, workspace, lambda: git(workspace, "branch", "kept"), "git commit -qm Model --allow-empty")
    assert refs(workspace) == ["kept First", "main Model"]
    await user.say("/undo", True)
    assert refs(workspace) == ["kept First", "main First"]


async def test_undo_asks_about_a_stash_that_the_user_popped_during_a_command(shell, user, workspace):
    write(workspace, {"b": "mine\n"})
    git(workspace, "stash", "-q")
    await beside(shell, workspace, lambda: git(workspace, "stash", "pop"))
    await user.say("/undo", "Leave", True)
    assert status(workspace) == ["M b"] and refs(workspace) == ["main First"]


@pytest.mark.parametrize("hooks", ["", '[[hooks]]\nevent = "after_tool"\ncommand = "true"\n'])
async def test_undo_keeps_the_user_s_commit_beside_a_job(shell, configure, runtime, user, server, workspace, hooks):
    configure(hooks)
    runtime.config.reload()
    server.respond = lambda _: commit_own(workspace) or "Done."
    server.script(call("shell", command="touch log; sleep 60", background=True))
    await user.say("Serve it.")
    await user.say("/undo", "Stop", "Leave", True)
    assert user.shown[1].intro.startswith("mine changed") and not user.chat.changes.turn_start()
    assert refs(workspace) == ["main Mine"] and not status(workspace)


async def test_undo_takes_back_a_hook_s_commit_after_a_command(shell, configure, runtime, user, workspace):
    configure('[[hooks]]\nevent = "after_tool"\ncommand = "git commit -qam Hook"\n')
    runtime.config.reload()
    await shell("sh -c 'sed -i s/one/two/ *'")
    assert refs(workspace) == ["main Hook"]
    await user.say("/undo", True)
    assert refs(workspace) == ["main First"] and not status(workspace)


async def test_undo_takes_back_the_commit_of_a_job_outside_the_sandbox(shell, user, chat, server, workspace):
    chat.update(work=False)
    write(workspace, {"release.sh": f"{once_there_is('../go')}; git commit -qm Job --allow-empty"})
    server.script(call("shell", command="sh release.sh", background=True), call("write_file", path="../go", content=""))
    server.script(call("job", id=1, action="wait"), "Done.")
    await user.say("Release it.")
    assert refs(workspace) == ["main Job"]
    await user.say("/undo", True)
    assert refs(workspace) == ["main First"]


async def test_undo_names_the_branches_tags_and_commits_that_go(shell, chat, workspace):
    first = git(workspace, "rev-parse", "--short=7", "HEAD")
    git(workspace, "branch", "old")
    chat.update(work=False)
    commits = "; ".join(f"git commit -qm {subject} --allow-empty" for subject in "ABCD")
    await shell(f"git branch -D old; {commits}; git tag -am v1 v1; git switch -qc feat; git commit -qm E --allow-empty")
    d, c, b = git(workspace, "log", "-3", "--format=%h", "main").split()
    move = await plan_undo(chat, chat.changes.turn_start())
    preview, result = await move.preview(), await move.make()
    main = f"branch main to {first}, dropping 4 commits: {d} “D”, {c} “C”, {b} “B” and 1 more."
    for will, did, what in (
        ("remove", "Removed", "branch feat, dropping 5 commits"),
        ("move", "Moved", main),
        ("bring back", "Brought back", f"branch old at {first}."),
        ("remove", "Removed", "tag v1"),
        ("switch", "Switched", "to main."),
    ):
        assert f"Will {will} {what}" in preview and f"{did} {what}" in result


@pytest.mark.parametrize("start", ["git switch -qc topic/feat", "git switch -q --detach"])
async def test_undo_names_a_commit_that_is_on_no_other_branch(shell, user, workspace, start):
    await shell(f"{start}; echo two >> a; git commit -qam Model")
    commit = git(workspace, "log", "-1", "--format=%h")
    await user.say("/undo", True)
    assert f"dropping 1 commit: {commit} “Model”." in user.shown[-1][1].body


@pytest.mark.parametrize(
    ("answer", "subject", "changed"), [(None, "Model", []), ("Keep", "Model", ["M a"]), ("Overwrite", "First", [])]
)
async def test_undo_asks_before_it_drops_a_pushed_commit(shell, user, workspace, answer, subject, changed):
    git(workspace, "init", "-q", "--bare", "../remote")
    git(workspace, "remote", "add", "origin", "../remote")
    await shell("echo two >> a; git commit -qam Model")
    git(workspace, "push", "-q", "origin", "main")
    await user.say("/undo", True, answer)
    assert "A remote already has commits that would be dropped from branch main" in user.shown[-1].intro
    assert refs(workspace) == [f"main {subject}", "origin/main Model"] and status(workspace) == changed


@pytest.mark.parametrize("command", ["git pull origin main", "git merge --no-ff origin/main", "git switch feat"])
async def test_undo_of_commits_that_came_from_a_remote_is_no_conflict(shell, user, workspace, monkeypatch, command):
    git(workspace, "clone", "-q", ".", remote := workspace.with_name("remote"))
    with monkeypatch.context() as earlier:
        earlier.setenv("GIT_COMMITTER_DATE", f"{int(time.time()) - 60} +0000")
        commit_own(remote)
    git(remote, "branch", "feat")
    git(workspace, "remote", "add", "-f", "origin", "../remote")
    before = refs(workspace)
    await shell(command)
    assert (workspace / "mine").exists()
    await user.say("/undo", True)
    assert refs(workspace) == before and not status(workspace)


async def test_undo_names_a_file_that_the_user_has_committed_since(shell, user, workspace):
    await shell("echo new > c; echo new > d")
    git(workspace, "add", "c")
    git(workspace, "commit", "-qm", "Mine")
    await user.say("/undo", True)
    assert "git will show changes in c." in user.shown[-1][1].body and status(workspace) == ["D c"]


async def test_a_command_s_change_stays_known_to_the_model_while_the_user_stages(shell, user, server, workspace):
    run = caller(user, server)
    await run("read_file", path="a")
    write(workspace, {"b": "mine\n"})
    await beside(shell, workspace, lambda: git(workspace, "add", "b"), "echo two >> a; git add a")
    assert "changed since" not in (await run("edit_file", path="a", old="one", new="1")).text
    assert (workspace / "a").read_text() == "1\ntwo\n"


@pytest.mark.parametrize(("answer", "stashes", "text"), [("Leave", 1, "one\n"), ("Take", 0, "mine\n")])
async def test_a_command_s_stash_goes_back_only_with_its_files(shell, user, workspace, answer, stashes, text):
    write(workspace, {"b": "mine\n"})
    await beside(shell, workspace, lambda: git(workspace, "tag", "v1"), "git stash -q")
    await user.say("/undo", answer, True)
    assert (len(git(workspace, "stash", "list").splitlines()), (workspace / "b").read_text()) == (stashes, text)
    assert git(workspace, "tag") == "v1"
