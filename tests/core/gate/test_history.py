"""Git's own copies of files. Most commands are only judged."""

import pytest

from sluice.core.process import git as own_git
from support.calls import caller
from support.policy import KEY, SECRET, Declared, decision, git, judged, offer

SEARCHES_NOW = ["grep x", "grep -c x", "grep -q -e x", "grep --cached x", "grep x HEAD", "grep x .", "diff -Sx"]
SEARCHES_PAST = [
    *("log -Sx", "log -G x --oneline", "log --pickaxe-regex -S x", "whatchanged -Sx", "show -s -Sx HEAD~", "log -Sx ."),
    *("grep x HEAD~", "grep x HEAD~ -- '*'", "grep -- x HEAD~", "grep -- x -- ':!a' HEAD~", "grep x HEAD~:"),
    *(r"grep \( -e x \) HEAD~", "diff --quiet -Sx HEAD~", "diff -Gx HEAD~..HEAD", "diff-tree -r -Sx HEAD"),
    *("-C src log -Sx", "log -Sx -- ':!src'", "log -Sx --full-diff -- src", "log -Sx --follow src/main.py"),
    *("log -Sx '*' src", "log -L1,2:a.txt", "--literal-pathspecs log -Sx -- . ':!old'", "grep x ':/First'"),
]
ELSEWHERE = ["grep x src", "-C src grep x", "log -Sx -- src", "log -Gx HEAD src", "log --stat"]


@pytest.fixture
def commit(auto, workspace):
    """An ordinary repository, whose credential files git ignores."""

    def commit(name, text=SECRET):
        (workspace / name).parent.mkdir(parents=True, exist_ok=True)
        (workspace / name).write_text(text)
        git(workspace, "add", "--force", name)
        git(workspace, "commit", "-qm", "First")

    git(workspace, "init", "-qb", "main")
    git(workspace, "add", "src", "a.txt", ".env.example", "links")
    commit(".gitignore", ".env\ncerts\n")
    commit("b.txt", "more\n")
    return commit


def remove(workspace, name):
    git(workspace, "rm", "-q", name)
    git(workspace, "commit", "-qm", "Remove")


async def those_that(expected, chat, commands):
    return [each for each in commands if await decision(chat, "shell", command=f"git {each}") == expected]


async def test_searches_run_in_an_ordinary_repository(auto, commit):
    assert await those_that("ask", auto, [*SEARCHES_NOW, *SEARCHES_PAST, *ELSEWHERE, "log --all -Sx"]) == []


@pytest.mark.parametrize(("name", "text"), [(".env", SECRET), ("é/.aws/x", SECRET), (".mcp.json", "{}"), ("k", KEY)])
async def test_they_ask_where_a_credential_is_tracked(auto, commit, name, text):
    commit(name, text)
    assert await those_that("run", auto, [*SEARCHES_NOW, "log -Sx", "log -p", "show", "diff"]) == []
    assert await those_that("ask", auto, [*ELSEWHERE, "status", "diff --stat", "show HEAD:a.txt"]) == []
    reason = (await judged(auto, "shell", command="git log -Sx")).judgement.verdict.reason
    assert reason == f"Held by policy: credentials committed to git ({name})."


async def test_and_where_one_is_in_the_history_that_they_search(auto, commit, workspace):
    commit("old/.env")
    remove(workspace, "old/.env")
    assert await those_that("run", auto, SEARCHES_PAST) == []
    assert await those_that("ask", auto, [*SEARCHES_NOW, *ELSEWHERE]) == []


async def test_another_branch_counts_too(auto, commit, workspace):
    git(workspace, "switch", "-qc", "sub")  # A folder has this name too.
    commit("old/.env")
    lost = git(workspace, "rev-parse", "HEAD")
    git(workspace, "switch", "-q", "main")
    assert await those_that("ask", auto, ["grep x", "log -Sx -- sub"]) == []
    assert (
        await those_that("run", auto, ["log -Sx", "log -Sx sub --", "log -Sx -F main..sub", "log --branches -Sx"]) == []
    )
    git(workspace, "branch", "-D", "sub")
    assert await those_that("run", auto, ["log -g -Sx", "reflog show -Sx", f"grep x {lost}", f"log -Sx {lost}"]) == []


@pytest.mark.parametrize("kind", ["ask", "block"])
async def test_a_path_under_a_rule_counts_after_it_is_deleted(auto, commit, workspace, policy, kind):
    commit("old/pay.csv")
    remove(workspace, "old/pay.csv")
    policy(**{kind: ["read_file(old/**)"]})
    assert await those_that("run", auto, [*SEARCHES_PAST, "log -p", "show", "diff HEAD~"]) == []
    assert await those_that("ask", auto, [*ELSEWHERE, "grep x", "diff", "log -p src"]) == []


async def test_a_diff_asks_when_it_is_chained_to_a_command_that_runs_unmasked(auto, commit, policy):
    policy(allow=["shell(pytest *)"])
    auto.runtime.trust.record(True)
    assert await decision(auto, "shell", command="pytest && git show") == "run"
    commit(".env")
    assert await decision(auto, "shell", command="pytest && git show") == "ask"


async def test_a_history_that_cannot_be_listed_in_time_asks(auto, commit, monkeypatch):
    monkeypatch.setattr(own_git, "SECONDS", 0)
    assert "could not be checked" in (await judged(auto, "shell", command="git log -Sx")).judgement.verdict.reason


async def test_listing_it_starts_nothing_that_the_repository_names(auto, commit, workspace):
    for key in "core.fsmonitor", "core.pager", "gpg.program", "diff.external", "diff.x.textconv":
        git(workspace, "config", key, "touch made; cat")
    (workspace / ".gitattributes").write_text("* diff=x\n")
    assert await those_that("ask", auto, ["log --all -Sx", "grep x HEAD"]) == []
    assert not (workspace / "made").exists()


async def test_a_servers_git_asks_where_it_could_show_one(auto, commit, workspace):
    showing = [
        (offer(auto, Declared("git_show")), {"repo_path": ".", "revision": "HEAD~"}),
        (offer(auto, Declared("git_diff_staged")), {}),
        (offer(auto, Declared("diff", server="git")), {"target": "HEAD~"}),
        (log := offer(auto, Declared("git_log")), {"includePatch": True}),
        (log, {"options": ["-Sx"]}),
    ]
    assert {await decision(auto, tool.spec.name, **arguments) for tool, arguments in showing} == {"run"}
    commit("old/.env")
    remove(workspace, "old/.env")
    assert {await decision(auto, tool.spec.name, **arguments) for tool, arguments in showing} == {"ask"}
    assert await decision(auto, log.spec.name, max_count=5, includePatch=False) == "run"


@pytest.mark.parametrize(
    "command", ["ps aux", "pgrep -fl node", "/bin/ps -ef | grep python", "lsof -i :8000", "top -b"]
)
async def test_a_look_at_other_processes_says_why_it_asks(auto, command):
    verdict = (await judged(auto, "shell", command=command)).judgement.verdict
    assert verdict.decision == "ask" and "shows other processes, whose arguments may hold keys" in verdict.reason


async def test_a_deleted_private_key_is_cut_from_a_diff(auto, commit, workspace, user, server, runtime):
    body = "MIIE" + "abcd0123" * 8
    commit("signing", f"-----BEGIN RSA PRIVATE KEY-----\n{body}\n{body}\n-----END RSA PRIVATE KEY-----\n")
    remove(workspace, "signing")
    runtime.trust.record(True)
    result = await caller(user, server)("shell", command="git log -p -n 3")
    assert body not in result.text and "[redacted:" in result.text and "+more" in result.text
