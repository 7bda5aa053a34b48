"""Calls that are slightly wrong, through the real turn loop and gate."""

import json

import pytest

from sluice.core.entries import Compaction
from sluice.core.tools.builtin.shell import Shell
from support.calls import approve_everything, caller, finished
from support.server import Say, call


@pytest.fixture
def write(workspace):
    def write(name, text):
        (workspace / name).parent.mkdir(parents=True, exist_ok=True)
        (workspace / name).write_text(text)
        return workspace / name

    return write


async def test_another_agents_call_is_judged_and_run_as_ours(user, server, write):
    file, cards = write("a.ini", "n = 4\nm = 4\n"), approve_everything(user)
    await caller(user, server)("Edit", file_path="a.ini", old_string=4, new_string=8, replace_all="true")
    assert "+m = 8" in cards[0].body
    assert file.read_text() == "n = 8\nm = 8\n"


async def test_a_repair_gets_nothing_past_the_gate(user, server, write):
    write(".env", "TOKEN=hunter2\n")
    await user.enter("/auto on")
    server.script(call("functions.Read<|channel|>commentary", file_path=[".env"]))
    await user.enter("read")
    assert ".env" in str(await user.card())
    await user.press("n")
    assert (await finished(user.chat)).outcome == "denied"


async def test_a_call_in_text_is_repaired_too(user, server, write):
    write("a.txt", "one\ntwo\n")
    approve_everything(user)
    server.script(
        "<function=ReadFile><parameter=file>a.txt</parameter><parameter=offset>2</parameter></function>", "Ok"
    )
    await user.enter("read")
    assert (await finished(user.chat)).text.endswith("two\n")


async def test_an_object_is_written_as_json(run, workspace):
    await run("write_file", path="a.json", content={"a": [1]})
    assert json.loads((workspace / "a.json").read_text()) == {"a": [1]}


@pytest.mark.parametrize(("before", "after"), [("a\n", "a\nb\n"), ("a", "a\nb"), ("a\r\n", "a\r\nb\r\n"), ("", "b")])
async def test_appending(run, write, before, after):
    first, second = write("1", before), write("2", before)
    await run("edit_file", path="1", old="", new="b")
    await run("write_file", path="2", content="b", append=True)
    assert first.read_bytes() == second.read_bytes() == after.encode()


async def test_what_was_not_read_is_not_overwritten(user, server, write):
    file, cards = write("a.txt", text := "".join(f"{n}\n" for n in range(500))), approve_everything(user)
    run = caller(user, server)

    async def is_refused():
        result = await run("write_file", path="a.txt", content="x\n")
        return result.is_error and "edit_file" in result.text

    assert await is_refused() and not cards
    await run("edit_file", path="a.txt", old="499", new="end")
    assert await is_refused()
    await run("read_file", path="a.txt", limit=5)
    await run("read_file", path="a.txt", offset=7)
    assert await is_refused() and file.read_text() == text.replace("499", "end")
    await run("read_file", path="a.txt", offset=6, limit=1)
    await run("edit_file", path="a.txt", old="end", new="499")
    assert not await is_refused() and file.read_text() == "x\n"


async def test_a_read_in_the_same_reply_is_not_yet_seen(user, server, write):
    file = write("a.txt", "precious\n")
    approve_everything(user)
    server.script(
        Say(calls=[("read_file", {"path": "a.txt"}), ("write_file", {"path": "a.txt", "content": "x"})]), "Ok"
    )
    await user.enter("go")
    assert (await finished(user.chat)).is_error and file.read_text() == "precious\n"


async def test_a_rewrite_never_changes_the_encoding(run, workspace):
    (file := workspace / "a.txt").write_bytes(b"caf\xe9\n")
    await run("read_file", path="a.txt")
    await run("write_file", path="a.txt", content="café\nthé\n")
    assert "not UTF-8" in (await run("write_file", path="a.txt", content="茶\r\n")).text
    assert file.read_bytes() == b"caf\xe9\nth\xe9\n"
    await run("write_file", path="a.txt", content="thé\r\n")
    assert file.read_bytes() == b"th\xe9\r\n"


@pytest.mark.parametrize("kind", ["microcompact", "summary"])
async def test_a_read_that_compaction_took_away_no_longer_allows_a_rewrite(run, user, write, kind):
    file = write("a.txt", "precious\n" * 50 + "end\n")
    await run("read_file", path="a.txt")
    read = user.chat.log.last_seq
    await run("edit_file", path="a.txt", old="end", new="END")
    user.chat.log.append(Compaction(kind, 0, 0, read, "It read a.txt."))
    assert (await run("write_file", path="a.txt", content="x")).is_error
    await run("read_file", path="a.txt", offset=30)
    assert (await run("write_file", path="a.txt", content="x")).is_error
    await run("read_file", path="a.txt", limit=30)
    await run("write_file", path="a.txt", content="x")
    assert file.read_text() == "x"


@pytest.mark.parametrize("key", ["workdir", "cwd"])
async def test_all_of_a_command_runs_in_its_workdir_as_the_card_shows(user, server, write, workspace, key):
    write("-my web/a.txt", "")
    run, cards = caller(user, server), approve_everything(user)
    await run("shell", command="touch one & touch two; wait # both", **{key: "-my web"})
    assert sorted(path.name for path in (workspace / "-my web").iterdir()) == ["a.txt", "one", "two"]
    assert "cd './-my web'" in cards[0].body
    assert (await run("shell", command="pwd", **{key: str(workspace)})).subject == "pwd"
    assert "not a folder" in (await run("shell", command="touch three", **{key: "nowhere"})).text


async def test_a_timeout_in_milliseconds_is_read_as_meant(run):
    assert (await run("shell", cmd="sleep 30", timeout_ms=50, yield_time_ms=9)).summary == "timed out after 0.05 s"
    for written, meant in (120_000, 120), (5000, 5), (7200, 7200), (600, 600):
        assert Shell().validate({"command": "make", "timeout": written, "description": "Build"}).timeout == meant


@pytest.mark.parametrize(
    ("name", "text", "old", "new", "language"),
    [
        ("a.py", "x = 1\ny = '\\d'\n", "y =", "y y =", "Python"),
        ("a.json", '{"a": 1,\n"b": 2}', "2", "two", "JSON"),
        ("a.toml", "a = 1\nb = 2\n", "2", "two", "TOML"),
        ("a.yml", "a: !Ref x\nb: 2\n", "2", "c: d", "YAML"),
    ],
)
async def test_a_new_syntax_error_is_reported_once(run, write, name, text, old, new, language):
    write(name, text)
    assert "valid" not in (await run("edit_file", path=name, old="", new=" ")).text
    result = await run("edit_file", path=name, old=old, new=new)
    assert f"not valid {language}" in result.text and "line 2" in result.text and new in result.text
    assert "valid" not in (await run("edit_file", path=name, old="", new=" ")).text


async def test_so_is_one_in_code_that_parses_by_itself_but_stands_in_a_string(run, write):
    quotes = 'QUOTES = \'"""\'\n'
    write("a.py", f'{quotes}TEMPLATE = """\ndef f():\n    pass\ndef g(): pass\n"""\n{quotes}')
    result = await run("edit_file", path="a.py", old="    pass", new='    """Does nothing."""')
    assert "not valid Python" in result.text


@pytest.mark.parametrize("path", ["tax.py", "SRC/Tax.py", "src/tax", "/path/to/src/tax.py", "project/src/tax.py"])
async def test_a_path_that_can_mean_one_file_does(user, server, write, path):
    file, cards = write("src/tax.py", "RATE = 1\n"), approve_everything(user)
    result = await caller(user, server)("edit_file", path=path, old="1", new="2")
    assert "src/tax.py" in cards[0].body and result.subject == "src/tax.py" and "Corrected" in result.text
    assert file.read_text() == "RATE = 2\n"
    assert "RATE = 2" in (await caller(user, server)("read_file", path=path)).text
    assert "1 matching line" in (await caller(user, server)("grep", pattern="RATE", path=path)).text


async def test_any_other_miss_names_the_nearest(run, write):
    for name in "dev/app.yml", "prod/app.yml", "config.toml", "tests/a.py", ".env":
        write(name, "x\n")
    for path, nearest in (
        ("app.yml", "dev/app.yml"),
        ("confg.toml", "config.toml"),
        ("tests/config.toml", "config.toml"),
    ):
        result = await run("edit_file", path=path, old="x", new="y")
        assert result.is_error and nearest in result.text.partition("Did you mean")[2]
    assert "Did you mean" not in (await run("read_file", path="nowhere/.env")).text
    assert "Created a.py" in (await run("write_file", path="a.py", content="")).text


async def test_a_folder_that_is_read_is_listed(run, write, workspace):
    write("src/a.py", "")
    assert (await run("read_file", path="src")).text.endswith("\na.py")
    assert (await run("read_file", path=str(workspace))).text.endswith("\nsrc/")


async def test_advice_on_an_unknown_tool_names_only_what_is_offered(run, server):
    result = await run("teleport")
    offered = {tool["function"]["name"] for tool in server.requests[-1]["tools"]}
    assert "no tool named teleport" in result.text
    assert ("tool_search" in result.text) == ("tool_search" in offered)


async def test_line_numbers_in_an_edit_are_dropped_but_a_rows_first_column_is_not(run, write):
    file = write("a.tsv", "id\tname\n2\tAda\n")
    assert (await run("edit_file", path="a.tsv", old="3\tAda", new="3\tEve")).is_error
    await run("edit_file", path="a.tsv", old="1\tid\tname\n2\t2\tAda", new="1\tid\tname\n2\t2\tBo")
    assert file.read_text() == "id\tname\n2\tBo\n"


async def test_dots_that_an_edit_adds_do_not_become_an_ellipsis(run, write):
    file = write("a.js", 'f({label: "Wait…"})\n')
    await run("edit_file", path="a.js", old='"Wait..."}', new='"Wait...", ...rest}')
    assert file.read_text() == 'f({label: "Wait…", ...rest})\n'


async def test_grep_takes_the_options_of_other_agents(run, write):
    write("a.py", "one\nTwo.\nthree\nfour\n")
    write("b.txt", "Two.\n")
    habits = {"-n": True, "-i": True, "-A": 1, "type": "py", "output_mode": "content", "head_limit": 9}
    assert (await run("Grep", pattern="two", **habits)).text.startswith("a.py:2:Two.\na.py-3-three\n[Found 1 ")
    assert (await run("grep", pattern=r"three\nfour", multiline=True)).text.startswith("a.py:3:three\na.py:4:four\n")
    assert "No matches" in (await run("grep", pattern="on.", literal=True)).text
    assert "Stopped after 1 line" in (await run("grep", pattern="Two", limit=1)).text


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("read_file", {"path": "a\udc80"}),
        ("write_file", {"path": "a\udc80", "content": "text"}),
        ("result_read", {"id": "a\ud83d"}),
    ],
)
async def test_half_a_surrogate_pair_in_a_name_is_refused(run, workspace, tool, arguments):
    result = await run(tool, **arguments)
    assert result.outcome == "failed" and "half a surrogate pair" in result.text
    assert not list(workspace.iterdir())
