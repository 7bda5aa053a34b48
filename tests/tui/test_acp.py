import asyncio
import json
import os
import signal
import subprocess

import pytest
from acp import RequestError, schema

from support.clock import PATIENCE
from support.editor import started
from support.made_up import with_secrets
from support.mcp import serve, tool
from support.server import Fail, Say, call
from support.terminal import SLUICE, sluice
from support.user import until
from support.window import prose, text_of

pytestmark = pytest.mark.usefixtures("configure")


@pytest.fixture
async def editor(workspace):
    async with started() as editor:
        await editor.open(workspace)
        yield editor


def is_running(pid):
    return bool(subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True).stdout.strip(b" \nZ"))


async def test_an_edit_is_shown_asked_about_made_and_loaded_again(editor, server, workspace):
    (file := workspace / "a.txt").write_text("one\n++ two\nthree\n")
    edit = Say("Editing.", reasoning="Hm.", calls=[("edit_file", {"path": "a.txt", "old": "one", "new": "1"})])
    server.script(edit, call("shell", command="touch b"), "Done, in several pieces of text.")
    assert await editor.prompt("Change it", picks="yn") == "end_turn"
    assert file.read_text() == "1\n++ two\nthree\n" and not (workspace / "b").exists()

    (asked, options), _ = editor.requests
    first, second = editor.of("tool_call")
    diff = asked.content[0]
    assert (asked.tool_call_id, first.kind, first.locations[0].path) == (first.tool_call_id, "edit", str(file))
    assert (diff.path, diff.old_text, diff.new_text) == (str(file), "one\n++ two\nthree\n", "1\n++ two\nthree\n")
    assert [option.kind for option in options[:3]] == ["allow_once", "allow_always", "reject_once"]
    ends = {update.tool_call_id: update for update in editor.of("tool_call_update")}
    assert (ends[first.tool_call_id].status, ends[first.tool_call_id].content) == ("completed", [diff])
    assert ends[second.tool_call_id].status == "failed"
    assert editor.said().endswith("Done, in several pieces of text.") and "Hm." in editor.said("agent_thought_chunk")

    await editor.agent.close_session(session_id=editor.session)
    async with started() as later:
        [listed] = (await later.agent.list_sessions(cwd=str(workspace))).sessions
        assert (listed.session_id, listed.title) == (editor.session, "Change it")
        await later.agent.load_session(cwd=str(workspace), session_id=editor.session, mcp_servers=[])
        assert (later.said("user_message_chunk"), later.of("tool_call_update")[0].content) == ("Change it", [diff])
        await later.prompt("And now?", session=editor.session)
    assert "Change it" in text_of(server.requests[-1])


async def test_modes_rules_and_a_made_up_answer(editor, server, workspace):
    async def set_mode(mode):
        await editor.agent.set_session_mode(session_id=editor.session, mode_id=mode)

    def write(name):
        return call("write_file", path=f"notes/{name}", content="")

    await set_mode("plan")
    server.script(write("planned"))
    await editor.prompt("Go", picks="n")
    await set_mode("auto-accept")
    server.script(call("list_dir"), write("made up"), write("a"), write("b"))
    await editor.prompt("Go", picks="ea")
    assert sorted(os.listdir(workspace / "notes")) == ["a", "b"] and len(editor.requests) == 3
    await set_mode("work")
    server.script(call("write_file", path="c", content=""))
    await editor.prompt("Go")
    assert (workspace / "c").exists()
    await set_mode("ask")
    await editor.prompt("/auto on")
    modes = [update.current_mode_id for update in editor.of("current_mode_update")]
    assert modes[-2:] == ["ask", "auto-accept"]
    with pytest.raises(RequestError, match="no mode"):
        await set_mode("anything")


async def test_a_plan_is_approved_within_its_prompt_and_the_task_list_is_shown(editor, server, workspace):
    await editor.agent.set_session_mode(session_id=editor.session, mode_id="plan")
    tasks = call("task_list", active=["Write a"])
    server.script("I would write a.", tasks, call("write_file", path="a", content="x"))
    assert await editor.prompt("Plan it", picks="w") == "end_turn" and (workspace / "a").exists()
    assert [(each.content, each.status) for each in editor.of("plan")[-1].entries] == [("Write a", "in_progress")]
    assert editor.of("current_mode_update")[-1].current_mode_id == "work"
    await editor.prompt("/diff")
    assert "+x" in editor.said()


@pytest.mark.parametrize("reply", [Say("Half", hang=True), call("shell", command="touch x")])
async def test_cancelling_stops_a_reply_or_a_card(editor, server, workspace, reply):
    server.script(reply)
    prompt = asyncio.create_task(editor.prompt("Go"))
    await until(lambda: editor.said() or editor.requests)
    with pytest.raises(RequestError, match="still working"):
        await editor.prompt("More")
    await editor.agent.cancel(session_id=editor.session)
    assert await prompt == "cancelled"
    assert await editor.prompt("Go on") == "end_turn" and not (workspace / "x").exists()


async def test_commands_report_ask_and_confirm(editor, server, workspace):
    [offered] = await until(lambda: editor.of("available_commands_update"))
    names = {command.name for command in offered.available_commands}
    assert {"undo", "compact", "model"} <= names and not names & {"new", "quit"}
    with pytest.raises(RequestError, match="not offered"):
        await editor.prompt("/clear")
    server.script(call("write_file", path="a", content="x"), "The first reply.")
    await editor.prompt("Write", picks="y")
    await editor.prompt("/details")
    assert "1. " in editor.said()
    await editor.prompt("1")
    assert "+x" in editor.said()
    await editor.prompt("/details")
    await editor.prompt("Not a number")
    assert "Not a number" in text_of(server.requests[-1])
    await editor.prompt("/rename")
    await editor.prompt("Herons")
    assert editor.of("session_info_update")[-1].title == "Herons"
    await editor.prompt("/undo", picks="y")
    await editor.prompt("/undo", picks="y")
    assert not (workspace / "a").exists()
    await editor.prompt("!echo mine")
    assert "mine" in editor.of("tool_call_update")[-1].content[0].content.text


async def test_each_session_has_its_own_folder_and_servers(editor, server, workspace, tmp_path):
    (other := tmp_path / "other").mkdir()
    entry = serve("wiki", [tool("get_page", read_only=True)])
    first = editor.session
    await editor.open(other, [schema.McpServerStdio(name="wiki", env=[], **entry)])
    server.script(call("wiki__get_page"), call("shell", command="touch here"))
    await editor.prompt("Go", picks="yy")
    assert [update.status for update in editor.of("tool_call_update")].count("completed") == 2
    assert (other / "here").exists() and not (workspace / "here").exists()
    await editor.prompt("Go", session=first)
    assert "get_page" not in json.dumps(server.requests[-1])


async def test_files_in_a_prompt_are_attached_but_for_credentials(editor, server, workspace):
    def embedded(name, text):
        resource = schema.TextResourceContents(uri=(workspace / name).as_uri(), text=text)
        return schema.EmbeddedResourceContentBlock(type="resource", resource=resource)

    (linked := workspace / "my notes.txt").write_text("On disk.")
    link = schema.ResourceContentBlock(type="resource_link", name="notes", uri=linked.as_uri())
    await editor.prompt("Compare", link, embedded("b.txt", "In the editor."))
    assert "On disk." in text_of(server.requests[-1]) and "In the editor." in text_of(server.requests[-1])
    with pytest.raises(RequestError, match="credentials"):
        await editor.prompt("See", embedded(".env", "PASSWORD=1"))
    assert len(server.requests) == 1


@pytest.mark.parametrize("can_write", [True, False])
async def test_unsaved_changes_are_read_built_on_and_kept_by_undo(server, workspace, can_write):
    (file := workspace / "a.txt").write_bytes(b"saved\r\n")
    async with started(read_text_file=True, write_text_file=can_write) as editor:
        editor.buffers[str(file)] = "saved\nunsaved\n"
        await editor.open(workspace)
        server.script(call("read_file", path="a.txt"), call("edit_file", path="a.txt", old="unsaved", new="edited"))
        await editor.prompt("Go", picks="yy")
        assert "unsaved" in server.requests[1]["messages"][-1]["content"]
        if not can_write:
            assert file.read_bytes() == b"saved\r\n" and "save it first" in text_of(server.requests[-1])
            return
        assert (file.read_bytes(), editor.buffers[str(file)]) == (b"saved\r\nedited\r\n", "saved\nedited\n")
        await editor.prompt("/undo", picks="y")
        assert file.read_bytes() == b"saved\r\nunsaved\r\n"


async def test_a_failed_turn_is_an_error_and_can_be_retried(editor, server):
    server.script(Fail(400, "No such thing"))
    with pytest.raises(RequestError, match="No such thing"):
        await editor.prompt("Go")
    assert await editor.prompt("/retry") == "end_turn" and editor.said().endswith("Done.")


def test_a_malformed_message_gets_an_error_and_the_next_one_an_answer(workspace):
    def request(method, **params):
        return json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})

    codes = {
        "{not json": -32700,
        "[" * 10**6 + "]" * 10**6: -32700,
        "9" * 5000: -32700,
        "42": -32600,
        "[42]": -32600,
        request("session/new", cwd="NESTED").replace('"NESTED"', "[" * 900 + "]" * 900): -32602,
        request("no/such"): -32601,
        request("session/new"): -32602,
        request("session/new", cwd="relative", mcpServers=[]): -32602,
        request("session/load", cwd=str(workspace), sessionId="nope", mcpServers=[]): -32602,
        request("session/prompt", sessionId="nope", prompt=[]): -32602,
        request("initialize", protocolVersion=1): None,
    }
    with subprocess.Popen([SLUICE, "acp"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as agent:
        for line, code in codes.items():
            print(line, file=agent.stdin, flush=True)
            assert json.loads(agent.stdout.readline()).get("error", {}).get("code") == code, line[:100]
        agent.stdin.close()
        assert agent.wait(PATIENCE) == 0


@pytest.mark.parametrize("how", ["closes its pipe", "ends the agent"])
async def test_an_editor_that_goes_away_loses_nothing_and_leaves_nothing(editor, server, workspace, how):
    server.script(Say("Starting.", calls=[("shell", {"command": "echo so far; echo $$ >pid; exec sleep 300"})]))
    prompt = asyncio.create_task(editor.prompt("Go", picks="y"))
    await until(lambda: any(update.content for update in editor.of("tool_call_update")))
    pid = int(await until(lambda: (workspace / "pid").exists() and (workspace / "pid").read_text()))
    editor.process.stdin.close() if how == "closes its pipe" else editor.process.send_signal(signal.SIGTERM)
    await asyncio.wait_for(editor.process.wait(), PATIENCE)
    await asyncio.gather(prompt, return_exceptions=True)
    await until(lambda: not is_running(pid))
    stored = sluice("export", editor.session).stdout
    assert "Starting." in stored and "so far" in stored and "Sluice stopped during" not in stored


async def test_a_buffer_that_the_editor_has_not_reloaded_takes_no_edit_back(server, workspace):
    def edit(old, new):
        return call("read_file", path="a.txt"), call("edit_file", path="a.txt", old=old, new=new)

    (file := workspace / "a.txt").write_text("one two\n")
    async with started(read_text_file=True, write_text_file=True) as editor:
        editor.buffers[str(file)] = "one two\n"
        await editor.open(workspace)
        server.script(*edit("one", "1"), *edit("two", "2"))
        await editor.prompt("Go", picks="yyyy")
        assert file.read_text() == "1 2\n"
        editor.buffers[str(file)] = "1 2 typed\n"
        server.script(*edit("typed", "wrong"))
        await editor.prompt("Go", picks="yy")
        await editor.prompt("/undo", picks="y")
        server.script(*edit("1", "one"))
        await editor.prompt("Go", picks="yy")
        assert file.read_text() == "one 2 typed\n"


@pytest.mark.parametrize(("before", "after"), [("a\nb", "a\nb\n"), ("a\n", "a"), ("a\nb", "c\nb"), (None, "new")])
async def test_a_diff_keeps_a_missing_final_newline(editor, server, workspace, before, after):
    if before:
        (workspace / "my file").write_text(before)
    change = {"old": before, "new": after} if before else {"content": after}
    server.script(call("edit_file" if before else "write_file", path="my file", **change))
    await editor.prompt("Go", picks="y")
    diff = editor.requests[0][0].content[0]
    assert (diff.path, diff.old_text, diff.new_text) == (str(workspace / "my file"), before, after)


async def test_a_command_is_not_taken_for_the_answer_to_a_question(editor):
    await editor.prompt("Herons")
    await editor.prompt("/rename")
    await editor.prompt("/tasks")
    assert editor.of("session_info_update")[-1].title == "Herons" and "no task list" in editor.said()


async def test_links_attach_their_lines_and_a_command_gets_its_files(editor, server, workspace):
    def embedded(uri):
        resource = schema.TextResourceContents(uri=uri, text="first\nsecond\n")
        return schema.EmbeddedResourceContentBlock(type="resource", resource=resource)

    (file := workspace / 'a "b".txt').write_text("first\nsecond\n")
    await editor.prompt("See", schema.ResourceContentBlock(type="resource_link", name="a", uri=f"{file.as_uri()}#L2:2"))
    assert "second" in text_of(server.requests[-1]) and "first" not in server.requests[-1]["messages"][-1]["content"]
    with pytest.raises(RequestError, match="only files that are saved"):
        await editor.prompt("/plan Read", embedded("untitled:1"))
    await editor.prompt("/plan Read", embedded(file.as_uri()), picks="n")
    assert "first\nsecond" in server.requests[-1]["messages"][-1]["content"]


async def test_a_message_that_is_cancelled_during_its_hook_is_never_sent(configure, server, workspace):
    configure('''[[hooks]]\nevent = "before_prompt"\ncommand = "test -e seen || { touch seen; sleep 300; }"''')
    async with started() as editor:
        await editor.open(workspace)
        prompt = asyncio.create_task(editor.prompt("A mistake"))
        await until((workspace / "seen").exists)
        await editor.agent.cancel(session_id=editor.session)
        assert await prompt == "cancelled" and "A mistake" in editor.said()
        await editor.prompt("Hello")
    assert "A mistake" not in text_of(server.requests[-1])


@pytest.mark.parametrize("source", [os.devnull, __file__], ids=["nothing", "a file"])
def test_input_that_is_not_a_pipe_is_refused(source):
    with open(source) as stdin:
        done = subprocess.run([SLUICE, "acp"], stdin=stdin, capture_output=True, text=True, timeout=60)
    assert done.returncode and not done.stdout and "must be pipes" in done.stderr


async def test_a_secret_that_is_only_in_the_editor_stays_from_the_model_and_survives_an_edit(server, workspace):
    text, secrets = with_secrets("{begin RSA}\n⟦{b64}⟧\n{end RSA}\ntoken = ⟦ghp_{a36}⟧\nlast\n")
    (file := workspace / "a.txt").write_text("last\n")
    resource = schema.TextResourceContents(uri=file.as_uri(), text=text)
    async with started(read_text_file=True, write_text_file=True) as editor:
        editor.buffers[str(file)] = text
        await editor.open(workspace)
        server.script(call("read_file", path="a.txt"), call("edit_file", path="a.txt", old="last", new="end"))
        await editor.prompt("See", schema.EmbeddedResourceContentBlock(type="resource", resource=resource), picks="yyy")
    assert file.read_text() == text.replace("last", "end")
    assert "token = " in text_of(server.requests[-1]) and not any(
        each in json.dumps(server.requests) for each in secrets
    )


async def test_a_long_message_arrives_whole(editor, server):
    await editor.prompt(long := f"{prose(20_000)}end")
    assert len(long) > 2**16 and text_of(server.requests[0]).endswith(long)


async def test_a_cancel_takes_a_plan_s_card_down(editor):
    await editor.agent.set_session_mode(session_id=editor.session, mode_id="plan")
    prompt = asyncio.create_task(editor.prompt("Plan"))
    await until(lambda: editor.requests)
    await editor.agent.cancel(session_id=editor.session)
    assert await prompt == "cancelled"
    assert await asyncio.wait_for(editor.prompt("/help"), PATIENCE) == "end_turn"


async def test_a_project_s_command_brings_the_question_of_trust(editor, server, workspace):
    (workspace / ".claude/commands").mkdir(parents=True)
    (workspace / ".claude/commands/look.md").write_text("Look around.")
    await editor.prompt("/look", picks="y")
    assert "Look around." in text_of(server.requests[-1])


async def test_a_selection_leaves_its_file_open_to_an_edit_whose_card_has_real_tabs(editor, server, workspace):
    def selection(name, text):
        resource = schema.TextResourceContents(uri=f"{(workspace / name).as_uri()}#L2:2", text=text)
        return schema.EmbeddedResourceContentBlock(type="resource", resource=resource)

    (file := workspace / "Makefile").write_text("all:\n\tgo build\n")
    server.script(call("edit_file", path="Makefile", old="build", new="test"))
    await editor.prompt("Fix", selection("Makefile", "go build"), picks="y")
    assert "Makefile:2-2" in text_of(server.requests[0]) and file.read_text() == "all:\n\tgo test\n"
    assert editor.requests[-1][0].content[0].old_text == "all:\n\tgo build\n"
    with pytest.raises(RequestError, match="credentials"):
        await editor.prompt("See", selection(".env", "PASSWORD=1"))
