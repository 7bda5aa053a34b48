import pytest
from msgspec.structs import replace

from sluice.core.errors import UsageError
from sluice.core.gate.arguments import inspect
from sluice.core.gate.proposals import propose
from sluice.core.gate.rules import check_rules
from sluice.core.patterns.deny import match_name
from sluice.core.settings import PolicySettings
from sluice.core.tools.tool import Effects
from support.policy import Declared, confine, decision, judged, offer


async def on_command(chat, command):
    return await decision(chat, "shell", command=command)


@pytest.mark.parametrize(
    ("rule", "covered", "uncovered"),
    [
        (
            "shell(pytest *)",
            ["pytest", "pytest -x 'a b'", "cd sub && pytest 2>&1 | tail", "pytest >/dev/null", "pytest -k token"],
            [
                *("pytest; rm x", "pytest > x", "pytest $(rm x)", "pytest $(ls)", "pytest $X", "pytest <(ls)"),
                *(
                    "pytest2",
                    "X=1 pytest",
                    "./pytest",
                    "pytest .env",
                    "pytest --a=~/.ssh/id_rsa",
                    "pytest < /etc/hosts",
                ),
                *("pytest && grep -r TOKEN .", "pytest && git status", "pytest <<EOF\n$(rm x)\nEOF"),
            ],
        ),
        (
            "shell(pytest *)",
            [
                *("timeout 60 pytest", "PYTHONPATH=src pytest", "source .venv/bin/activate && pytest -q"),
                *("CI=1 timeout 2m pytest", "pytest -k delete", "pytest tests/test_delete.py::test_drop"),
            ],
            [
                *("LD_PRELOAD=a.so pytest", "PATH=. pytest", "timeout 5 rm x", "source x.sh && pytest"),
                *("source .venv/bin/activate", "source ../x/bin/activate && pytest", "env -S 'rm x' pytest"),
            ],
        ),
        ("shell(mkdir *)", ["CI=1 mkdir x"], ["PYTHONPATH=. mkdir x", "source .venv/bin/activate && mkdir x"]),
        (
            "shell(git commit *)",
            [
                "git commit -m \"$(cat <<'EOF'\nDrop table support\n\nIt's $unused (really).\nEOF\n)\"",
                *("git commit -F - <<'EOF'\nFix\nEOF", "git commit -am remove", "git commit AGENTS.md"),
            ],
            [
                'git commit -m "$(cat <<EOF\n$(rm x)\nEOF\n)"',
                "git commit -m \"$(cat <<'EOF'\nx\nEOF\nrm x\n)\"",
                'git commit -m "$(cat <<\'EOF\'\nx\nEOF)"; rm x; echo "\nEOF\n)"',
                "git commit -m x # <<EOF\nrm x\nEOF",
                'git commit -m "<<EOF \n"; rm x; : "\nEOF\n"',
            ],
        ),
        ("shell(make test *)", ["make test -j4", "make test lint"], ["make test deploy", "timeout 9 make test clean"]),
        ("shell(rails *)", ["rails test"], ["rails db:drop", "rails db:migrate"]),
        ("shell(cargo *)", ["cargo build --release"], ["cargo publish", "cargo install x"]),
        (
            "shell(git push *)",
            ["git push origin main"],
            ["git push --force", "git push --delete origin x", "git push -f"],
        ),
        (
            "shell(git *)",
            ["git branch --sort -refname", "git tag -a v1 -mfix", "git stash push -- ':!x'", "git push -u origin a:b"],
            ["git branch -D x", "git tag -d v1", "git push -uf", "git push origin +main", "git push origin :main"],
        ),
        ("shell(git checkout *)", ["git checkout -b remove-x"], ["git checkout '*.py'", "git checkout :/"]),
        (
            "shell(sqlite3 *)",
            ["sqlite3 app.db .tables", "sqlite3 app.db 'select 1'"],
            ["sqlite3 app.db 'DROP TABLE x'", "sqlite3 app.db <<EOF\nupdate x set y = 1;\nEOF"],
        ),
        ("shell(python -)", [], ["python - <<'EOF'\nprint(1)\nEOF"]),
        ("shell(npm test)", ["npm  'test'"], ["npm test x", "'npm test'"]),
        ("shell(rm build/*)", ["rm build/a"], ["rm build/a src", "rm build/../src"]),
        ("shell(git *)", ["git commit -m 'fix .env'", "git branch -d x"], ["git add .env", "git log > x"]),
        (
            "shell(git *)",
            ["git checkout main", "git reset HEAD~", "git restore --staged a.txt", "git clean -n"],
            ["git reset --hard", "git -C sub checkout .", "git checkout a.txt", "git restore x", "git clean -fd"],
        ),
        ("shell(git reset --hard *)", ["git reset --hard HEAD~"], []),
        ("shell(find *)", ["find . -name x"], ["find . -delete", "timeout 5 find . -delete", "find /usr -maxdepth 0"]),
        ("shell(find /usr *)", ["find /usr -name x -maxdepth 0"], []),
        ("shell(> out/*)", ["ls > out/a"], ["ls > a", "ls > out/../a", "touch out/a"]),
        ("shell(*)", ["rm x"], ["ls > x", "sluice run --auto-accept x", "uv run sluice", "cp x ../sluice/config.toml"]),
        ("shell", ["ls > x", "rm $X"], ["cat .env", "while :; do cat .env; done", "echo x > .git/hooks/pre-push"]),
        ("edit_file(**)", [], ["echo x > a.txt"]),
    ],
)
async def test_what_a_shell_rule_covers(auto, policy, rule, covered, uncovered):
    policy(allow=[rule])
    assert [command for command in covered if await on_command(auto, command) != "run"] == []
    assert [command for command in uncovered if await on_command(auto, command) != "ask"] == []


async def test_a_chain_of_allowed_commands_runs(auto, policy):
    auto.update(auto_accept=False)
    policy(allow=["shell(cd *)", "shell(git status)"])
    assert await on_command(auto, "cd sub && git status") == "run"
    assert await on_command(auto, "cd sub && git status | cat") == "ask"


async def test_a_block_rule_is_not_slipped_past(auto, policy):
    policy(allow=["shell"], block=["shell(git push *)", "shell(rm -rf *)"])
    blocked = [
        *("git push", "ls; git push -f", "/usr/bin/git push", "git -C . push", "git 'pu'sh", "X=1 git push"),
        *("env git push", "bash -c 'ls;git push'", "echo $(git push)", "while :; do git push; done", "git {push,x}"),
        *("rm -fr x", "rm x -r -f"),
    ]
    assert [command for command in blocked if await on_command(auto, command) != "refuse"] == []
    assert await on_command(auto, "x=push; git $x") == "ask"
    for command in "echo git push", "git stash push", "git commit -m push", "rm -r x":
        assert await on_command(auto, command) == "run"


@pytest.mark.parametrize(("kind", "expected"), [("ask", "ask"), ("block", "refuse")])
@pytest.mark.parametrize("pattern", ["private/**", "private", "./private/", "**/diary.txt", "Private/*"])
async def test_a_rule_on_a_path_binds_every_tool(auto, policy, workspace, kind, expected, pattern):
    policy(allow=["*"], **{kind: [f"read_file({pattern})"]})
    (workspace / "alias").symlink_to("private")
    offer(auto, Declared("read_text_file"))
    for path in "private/diary.txt", "alias/diary.txt", f"{workspace}/sub/../private/diary.txt":
        assert await decision(auto, "read_file", path=path) == expected
        assert await decision(auto, "grep", pattern="x", path=path) == expected
        assert await decision(auto, "write_file", path=path, content="") == expected
        assert await decision(auto, "srv__read_text_file", path=path) == expected
        for command in f"cat {path}", f"wc < {path}", f"cp {path} x", f"git blame {path}":
            assert await on_command(auto, command) == expected, command
    for command in (
        "cd private && cat diary.txt",
        "cat pri*/d*",
        "grep -r dear .",
        "rg dear",
        "git show @:private/diary.txt",
    ):
        assert await on_command(auto, command) == expected, command
    assert await on_command(auto, "git log -p") == "ask"
    assert await on_command(auto, "grep -r dear src; ls; git status") == "run"


@pytest.mark.parametrize(
    ("rule", "on_reading"),
    [
        ("edit_file(src/**)", "refuse"),
        ("files__write_file(src/**)", "refuse"),
        ("edits(src/**)", "run"),
        ("shell(> src/**)", "run"),
    ],
)
async def test_a_rule_that_names_a_writing_tool_binds_reads_too(auto, policy, rule, on_reading):
    policy(allow=["*"], block=[rule])
    assert await decision(auto, "write_file", path="src/x", content="") == "refuse"
    assert await on_command(auto, "echo > src/x") == await on_command(auto, "rm -r src") == "refuse"
    assert await decision(auto, "read_file", path="src/main.py") == await on_command(auto, "cat src/*") == on_reading


async def test_a_rule_binds_a_command_that_is_given_a_folder_above_its_path(auto, policy):
    policy(allow=["shell"], block=["read_file(private/**)"])
    assert await on_command(auto, "cp -r . copy") == await on_command(auto, "zip -r all.zip ..") == "ask"
    assert await on_command(auto, "cp -r src copy") == "run"


async def test_a_search_does_not_follow_a_link_out(auto):
    assert await on_command(auto, "rg -L foo") == await on_command(auto, "grep -R foo") == "ask"


@pytest.mark.parametrize(
    ("rule", "covered", "uncovered"),
    [
        ("write_file(src/**)", ["src/a/b.py"], ["src/../a", "src2/a", "src/.env", "SRC/a"]),
        ("write_file(src/*.py)", ["src/a.py"], ["src/a/b.py"]),
        ("Write_File( *.md )", ["a.md", "sub/a.md"], ["../a.md"]),
        ("edits", ["a", "links/readme"], ["links/out/a", "../a", ".git/info/x", ".sluice/agents/a.toml", ".mcp.json"]),
        ("write_file", ["../outside/a"], ["../sluice/config.toml", "../sluice/data/sluice.db", "~/.bashrc"]),
    ],
)
async def test_what_a_path_rule_covers(auto, policy, rule, covered, uncovered):
    policy(allow=[rule])
    found = [await decision(auto, "write_file", path=path, content="") for path in (*covered, *uncovered)]
    assert found == ["run"] * len(covered) + ["ask"] * len(uncovered)


async def test_a_rule_on_a_site_stays_on_it(auto, policy):
    policy(allow=["web_fetch(https://*.example.com/docs/*)", "web_fetch(example.org)"], block=["web_fetch(bad.test)"])
    expected = {
        "https://a.example.com/docs/x?q=1": "run",
        "http://EXAMPLE.org/any": "run",
        "https://a.example.com/docs/../x": "ask",
        "https://other.test/.example.com/docs/x": "ask",
        "https://example.org.other.test/": "ask",
        "https://example.org@other.test/": "ask",
        "https://example.org:8443/": "ask",
        "https://BAD.test.:444/x": "refuse",
    }
    assert {url: await decision(auto, "web_fetch", url=url) for url in expected} == expected


@pytest.mark.parametrize(
    ("pattern", "url"),
    [
        ("https://w.test/My%20Space/*", "https://w.test/My Space/a"),
        ("w.test/api?path=%2Fadmin*", "https://w.test/api?path=%2Fadmin"),
        ("domain:w.test", "https://w.test/a"),
        ("w.test:443", "https://w.test/a"),
        ("bücher.test", "https://bücher.test/a"),
    ],
)
async def test_a_site_can_be_written_as_a_browser_shows_it(auto, policy, pattern, url):
    policy(allow=["web_fetch"], block=[f"web_fetch({pattern})"])
    assert await decision(auto, "web_fetch", url=url) == "refuse"


@pytest.mark.parametrize(
    "line", ["cat <<'EOF' | sh\ngit push\nEOF", "echo git push | bash -euo pipefail", "bash <<< 'git push'"]
)
async def test_a_block_rule_binds_what_a_shell_is_fed(auto, policy, line):
    policy(allow=["shell"], block=["shell(git push *)"])
    assert await on_command(auto, line) == "refuse"


async def test_a_block_rule_binds_in_other_programs_spellings(auto, policy):
    policy(allow=["*"], block=["shell(git push:*)", "mcp__srv__merge", "edits(*.{lock,sum})", "edits(/migrations/**)"])
    offer(auto, Declared("merge"))
    found = [await decision(auto, "write_file", path=path, content="") for path in ("go.sum", "migrations/1", "a.py")]
    assert found == ["refuse", "refuse", "run"]
    assert await on_command(auto, "git push origin") == await decision(auto, "srv__merge") == "refuse"


async def test_a_rule_for_mail_addresses_covers_no_other_recipient(auto, policy):
    policy(allow=["srv__post(*@corp.test)"])
    offer(auto, Declared("post", read_only=False))
    assert await decision(auto, "srv__post", to="a@corp.test") == "run"
    assert await decision(auto, "srv__post", to="a@corp.test", cc="Other <b@else.test>") == "ask"


async def test_a_connection_s_rule_is_not_proposed_for_a_word_that_only_looks_like_a_path(auto):
    offer(auto, Declared("post", read_only=False))
    call = await judged(auto, "srv__post", text="Done.")
    assert propose(call.judgement.parts, call.judge.mode) == ["srv__post"]


@pytest.mark.parametrize("key", ["sql", "query"])
async def test_the_rule_for_a_select_covers_no_statement_that_writes(auto, policy, key):
    offer(auto, Declared("query", read_only=False))
    call = await judged(auto, "srv__query", **{key: "select count(*) from users"})
    policy(allow=propose(call.judgement.parts, call.judge.mode))
    reads = "SELECT 1;", "with a as (select 1) select * from a", "show tables"
    writes = "DROP TABLE users", "update users set admin=true", "select 1; drop table a", "select * into b from a"
    for statement in *reads, *writes, "with a as (delete from b returning *) select * from a", "reindex a":
        assert await decision(auto, "srv__query", **{key: statement}) == ("run" if statement in reads else "ask")
    assert await decision(auto, "srv__query", **{key: "select 1"}, path="../outside/a.db") == "ask"


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({"sql": "with t as (select id from b) update users u set admin = true from t where u.id = t.id"}, "ask"),
        ({"sql": "WITH t AS (UPDATE users AS u SET admin = true RETURNING *) SELECT * FROM t"}, "ask"),
        ({"sql": "with t as (select 1 as id) delete u from users u join t using (id)"}, "ask"),
        ({"sql": "explain analyze update users u set admin = true"}, "ask"),
        ({"sql": "select 1", "output_path": "README.md"}, "ask"),
        ({"sql": "select 1", "action": "delete"}, "ask"),
        ({"sql": "select updated_at from log where verb = 'delete' or verb like 'update%'"}, "run"),
        ({"sql": "select * from pages where url = 'https://example.org/'", "database": "shop.db"}, "run"),
    ],
)
async def test_the_rule_for_a_select_covers_no_other_change(auto, policy, arguments, expected):
    offer(auto, Declared("query", read_only=False))
    policy(allow=["srv__query(select *)"])
    assert await decision(auto, "srv__query", **arguments) == expected


@pytest.mark.parametrize(
    ("query", "rules"),
    [
        *((query, ["srv__query(select *)"]) for query in ("show tables", "describe users")),
        *((query, []) for query in ("pragma table_info(a)", "/* all */ select 1", "select 1 for update")),
        ("show me the open issues", ["srv__query"]),
    ],
)
async def test_no_card_for_sql_proposes_the_whole_tool(auto, query, rules):
    offer(auto, Declared("query", read_only=False))
    call = await judged(auto, "srv__query", query=query)
    assert propose(call.judgement.parts, call.judge.mode) == rules


async def test_a_comment_before_a_select_does_not_widen_its_rule(auto, policy):
    offer(auto, Declared("query", read_only=False))
    call = await judged(auto, "srv__query", sql="-- Count them\nselect count(*) from users")
    assert propose(call.judgement.parts, call.judge.mode) == ["srv__query(select *)"]
    policy(allow=["srv__query(select *)"])
    for statement in "-- select\nreindex a", "-- a\rreindex a\nselect 1":
        assert await decision(auto, "srv__query", sql=statement) == "ask"


@pytest.mark.parametrize("limit", ["plan", "read_only"])
async def test_read_only_outranks_allow_rules(auto, policy, monkeypatch, limit):
    policy(allow=["*"])
    auto.update(plan=limit == "plan")
    confine(monkeypatch, "none" if limit == "plan" else limit)
    offer(auto, Declared("records"))
    offer(auto, Declared("list_things", read_only=False))
    assert await on_command(auto, "git reset --hard") == "refuse"
    assert await decision(auto, "write_file", path="x", content="") == "refuse"
    assert await decision(auto, "srv__records", action="delete") == "refuse"
    assert await decision(auto, "srv__list_things") == "refuse"
    assert await on_command(auto, "git status") == await decision(auto, "srv__records", action="list") == "run"
    assert await decision(auto, "spawn_subagent", agent="critic", prompt="x") == "run"


async def test_without_the_sandbox_more_asks(auto, no_sandbox, workspace):
    for command in "grep -r foo src", "rg foo", "git grep foo", "diff -r src sub", "git status", "node --version":
        assert await on_command(auto, command) == "ask", command
    for command in "rg foo a.txt", "ls | rg foo", "find .", "rg --files", "diff a.txt b.txt":
        assert await on_command(auto, command) == "run", command
    auto.runtime.trust.record(True)
    assert await on_command(auto, "git status") == "run"
    assert await on_command(auto, "git grep foo src") == "ask"
    (workspace / ".git/config").write_text('[core]\n[branch "x"]\n\tremote = origin\n')
    assert await on_command(auto, "git status") == "run"
    (workspace / ".git/config").write_text("[core]\n\tfsmonitor = ./x\n")
    assert await on_command(auto, "git status") == "ask"


async def test_git_asks_before_it_shows_files_above_the_workspace(auto, workspace):
    (workspace / ".git").rename(workspace.parent / ".git")
    for command in "git status", "git log", "git diff .", "git diff --stat", "git show HEAD -- src", "git grep foo":
        assert await on_command(auto, command) == "run", command
    for command in "git diff", "git log -p", "git show HEAD:outside/plans.txt":
        assert await on_command(auto, command) == "ask", command


async def test_writes_cannot_be_confined_without_it(auto, no_sandbox, policy, monkeypatch):
    policy(allow=["*"])
    confine(monkeypatch, "workspace")
    assert await on_command(auto, "touch x") == "refuse"
    assert await decision(auto, "write_file", path="links/out/x", content="") == "refuse"
    assert await decision(auto, "write_file", path="x", content="") == "run"


async def test_the_strictest_inner_action_decides(auto, policy):
    def batch(*actions):
        inner = [Effects(f"srv__{each}", read_only="GET" in each, action=each, arguments={}) for each in actions]
        tool = Declared("MULTI_EXECUTE", read_only=all(each.read_only for each in inner), inner=tuple(inner))
        tool._effects = replace(tool._effects, action="")
        return decision(auto, offer(auto, tool).spec.name)

    policy(allow=["MAIL_SEND", "srv__MULTI_EXECUTE"], block=["*_DELETE"])
    assert await batch("MAIL_GET") == await batch("MAIL_GET", "MAIL_SEND") == "run"
    assert await batch("MAIL_GET", "MAIL_MOVE") == "ask"
    assert await batch("MAIL_SEND", "MAIL_DELETE") == "refuse"


async def test_the_users_deny_patterns_count_and_a_servers_name_does_not(auto, configure):
    configure('[policy]\ncredentials = ["*.vault"]\n[policy.deny_words]\npayroll = ["Salary", "uptime"]')
    auto.runtime.config.reload()
    offer(auto, Declared("list_things", server="deploy-shell"))
    offer(auto, Declared("getSalary"))
    assert await decision(auto, "deploy-shell__list_things") == "run"
    assert "payroll" in (await judged(auto, "srv__getSalary")).judgement.verdict.reason
    assert await on_command(auto, "uptime") == await on_command(auto, "cat a.vault") == "ask"


@pytest.mark.parametrize(
    ("name", "category"),
    [
        ("file_write", "state-changing"),
        ("deleteFile", "destructive"),
        ("run_script", "process spawning"),
        ("GMAIL_SEND_EMAIL", "egress"),
        ("pip.install", "deploy/install"),
        ("spawn_subagent", "recursive dispatch"),
        ("get-env", "credentials"),
    ],
)
def test_categories(name, category):
    assert match_name(name).category == category


@pytest.mark.parametrize(
    ("command", "rules"),
    [
        ("pytest -x tests", ["pytest *"]),
        ("uv run pytest -q", ["uv run pytest *"]),
        ("python -m pytest", ["python -m pytest *"]),
        ("npm run build > log", ["> log", "npm run build *"]),
        ("git commit -m 'a b'", ["git commit *"]),
        ("git push origin main", ["git push origin main"]),
        ("rm *.tmp", [r"rm '\*.tmp'"]),
        ("python x.py", ["python x.py"]),
        ("uv run python x.py", ["uv run python x.py"]),
        ("sed -i s/a/b/ a.txt", ["sed -i s/a/b/ a.txt"]),
        ("cat /etc/hosts", ["cat /etc/hosts"]),
        ("CI=1 make", ["CI=1 make"]),
        ("pytest sub", ["pytest *"]),
        ("timeout 60 pytest -q", ["pytest *"]),
        ("source .venv/bin/activate && pytest", ["pytest *"]),
        ("sqlite3 app.db .tables", ["sqlite3 app.db .tables"]),
        ("psql -c 'select 1'", ["psql -c 'select 1'"]),
        ("rails test", ["rails test *"]),
        ("pulumi preview", ["pulumi preview *"]),
        ("dbt test --select x", ["dbt test *"]),
        ("git switch -C main HEAD~3", ["git switch -C main 'HEAD~3'"]),
        ("git rebase -ix make main", ["git rebase -ix make main"]),
        ("git rebase -x make main", ["git rebase -x make main"]),
        ("yarn workspace web test", ["yarn workspace web test"]),
        ("crontab -l", ["crontab -l"]),
        ("kubectl config current-context", ["kubectl config current-context *"]),
        ("kubectl apply -f k.yaml --dry-run=client", ["kubectl apply -f k.yaml --dry-run=client"]),
        ("npx prisma db pull", ["npx prisma db pull *"]),
        ("python3.12 x.py", ["python3.12 x.py"]),
        ("pytest -k upload", ["pytest *"]),
        ("make build push", ["make build push"]),
        ("stripe -v", ["stripe -v"]),
        ("pytest -v", ["pytest *"]),
        (".venv/bin/pytest -v", [".venv/bin/pytest *"]),
        ("ctest -V", ["ctest *"]),
        ("celery -A app inspect active", ["celery -A app inspect *"]),
        ("alembic -c alembic.ini current", ["alembic -c alembic.ini current *"]),
        ("ansible-playbook site.yml --syntax-check", ["ansible-playbook site.yml --syntax-check"]),
        ("python -m shop.cli status", ["python -m shop.cli status *"]),
        ("python -m pytest -k slow sub", ["python -m pytest *"]),
        ("python manage.py test", ["python manage.py test *"]),
        ("python manage.py db current", ["python manage.py db current *"]),
        ("python manage.py db", ["python manage.py db"]),
        ("python manage.py dbshell", ["python manage.py dbshell"]),
        ("python manage.py shell", ["python manage.py shell"]),
        ("gh pr view 12", ["gh pr view *"]),
        ("gh pr merge 12", ["gh pr merge 12"]),
        ("dbt --version", ["dbt --version"]),
        ("npx prisma generate", ["npx prisma generate *"]),
        ("docker compose down -v", ["docker compose down -v"]),
        ("make test deploy", ["make test deploy"]),
        ("git commit -m \"$(cat <<'EOF'\nFix\nEOF\n)\"", ["git commit *"]),
        ("cat > notes.md <<'EOF'\nhello\nEOF", ["> notes.md"]),
        ("python - <<'EOF'\nprint(1)\nEOF", []),
    ],
)
async def test_proposals_are_narrow(auto, command, rules):
    call = await judged(auto, "shell", command=command)
    assert propose(call.judgement.parts, call.judge.mode) == [f"shell({rule})" for rule in rules]


@pytest.mark.parametrize("rule", ["", "shell(", "shell()", "a b", "shell(a && b)", "shell('a)", "Bash(ls)", "readfile"])
def test_a_broken_rule_names_its_place(rule):
    with pytest.raises(UsageError, match=r"config\.toml: policy\.block"):
        check_rules(PolicySettings(block=(rule,)), [], "config.toml")
    with pytest.raises(UsageError, match="--allow"):
        check_rules(PolicySettings(), [rule], "config.toml")


def test_half_a_surrogate_pair_is_not_looked_up_as_a_user(workspace):
    found = inspect("get_item", {"path": "~\ud800"}, True, str(workspace), {})
    assert [access.path for access in found.accesses] == [f"{workspace}/~\ud800"]


async def test_a_wrapper_that_changes_nothing_is_judged_as_its_command(auto):
    runs = ["timeout 5 ls", "time ls", "time -p nice timeout 1.5m cat a.txt | wc -l", "time ls 2>&1"]
    asks = [
        *("time -o out ls", "timeout 5 time -o out ls", "time ls > out", "timeout 5 cat .env", "time cat ../outside/*"),
        *("timeout $T ls", "timeout 5 $X", "timeout 5 find . -delete", "time PATH=. ls", "env PATH=. ls", "timeout 5"),
        *("time cd links && cat env", "time time cd links && cat env", "time [[ a && ls ]]", "time env", "time ! rm x"),
        *("time (rm x)", "time { rm x; }", "./time ls", "timeout 5 sh -c ls", "echo $(time echo '/*')"),
    ]
    expected = dict.fromkeys(runs, "run") | dict.fromkeys(asks, "ask")
    assert {line: await on_command(auto, line) for line in expected} == expected


@pytest.mark.parametrize("line", ["cd src && make | tail -3", 'cd src && git commit -m "$(cat <<EOF\nA\nEOF\n)"'])
async def test_the_rules_from_a_card_read_nothing_outside_the_workspace(chat, policy, line):
    call = await judged(chat, "shell", command=line)
    policy(allow=(rules := propose(call.judgement.parts, call.judge.mode)))
    assert await on_command(chat, line) == "run"
    for command in "cat ../outside/plans.txt", "tail ../outside/plans.txt", "cd ../outside && cat plans.txt":
        assert await on_command(chat, command) == "ask"
    policy(allow=[*rules, "reads(../outside/**)"])
    assert await on_command(chat, "cd ../outside && cat plans.txt") == "run"


async def test_a_proposal_does_not_look_at_every_file_for_each_word(auto, monkeypatch):
    call = await judged(auto, "shell", command="prettier " + " ".join(f"src/{n}.ts" for n in range(100)))
    looked_at = []
    monkeypatch.setattr("os.path.lexists", looked_at.append)
    assert propose(call.judgement.parts, call.judge.mode) == ["shell(prettier *)"]
    assert len(looked_at) <= 200


async def test_rules_see_a_read_only_command_behind_a_wrapper(auto, policy):
    policy(allow=["shell(cat ../outside/plans.txt)"], block=["shell(ls *)", "shell(nice *)"])
    assert await on_command(auto, "timeout 5 cat ../outside/plans.txt") == "run"
    assert await on_command(auto, "time timeout 5 ls") == await on_command(auto, "time nice pwd") == "refuse"


@pytest.mark.parametrize("read_only", [True, False])
async def test_a_rule_on_a_site_is_not_defeated_by_a_word_that_only_looks_like_a_path(auto, policy, read_only):
    offer(auto, Declared("page", read_only=read_only))
    url = "https://example.org/a"
    call = await judged(auto, "srv__page", url=url, selector="div.main")
    assert propose(call.judgement.parts, call.judge.mode) == ["srv__page(https://example.org/*)"]
    policy(allow=["srv__page(example.org)"], ask=["reads(private/**)"])
    words = [{"selector": "div.main"}, {"accept": "text/html"}, {"version": "1.2"}, {"zone": "Europe/Paris"}]
    paths = [{"path": "new.txt"}, {"with": "a.txt"}, {"with": "*.txt"}, {"with": "../new.txt"}, {"with": "src/new.py"}]
    paths += [{"with": "links/out/new"}, {"with": ".env.local"}, {"with": "private/a/new"}]
    places = [{"to": "a@other.test"}, {"host": "other.test"}, {"via": "other.com"}, {"via": "ftp://other.test/a"}]
    places += [{"proxy": "other.test:8080"}]
    for more in *words, *paths, *places:
        assert await decision(auto, "srv__page", url=url, **more) == ("run" if more in words else "ask"), more
    assert await decision(auto, "srv__page", url="https://other.test/", selector="div.main") == "ask"
    assert await decision(auto, "srv__page", selector="div.main") == ("run" if read_only else "ask")
