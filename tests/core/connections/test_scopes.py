import json

import pytest

from sluice.core.connections.scopes import admin_operation, classify
from sluice.core.entries import Decision
from support.calls import finished
from support.mcp import ALL_SCOPES, advertised, connect, many, received, tool
from support.server import call

DELETE = tool("delete_page", "Removes a page for good.", required=["page_uuid"], page_uuid="string")
WIKI = [DELETE, tool("get_page", read_only=True), tool("list_pages"), tool("manage_page", action="string")]
MULTI = tool("COMPOSIO_MULTI_EXECUTE_TOOL", tools="array")


@pytest.mark.parametrize(
    ("name", "declared_read_only", "scope"),
    [
        *[(name, True, "read") for name in ("list_workflow_runs", "get_shareable_link", "list_deleted_items")],
        *[(name, True, "write") for name in ("get-env", "send_report", "list_trash")],
        *[
            (name, False, "write")
            for name in ("list_issues", "edit_file", "browser_drop", "get_permissions", "undelete")
        ],
        *[
            (name, False, "admin")
            for name in ("API-delete-a-block", "GMAIL_MOVE_TO_TRASH", "shareFile", "token.revoke")
        ],
        *[(name, False, "admin") for name in ("drop_table", "set_drive_file_permissions", "add_collaborator")],
        *[(name, False, "admin") for name in ("GOOGLEDRIVE_ADD_FILE_SHARING_PREFERENCE", "delete_list", "list_delete")],
        *[(name, False, "admin") for name in ("share_query", "task_list_remove_item", "EMPTY_TRASH")],
        *[(name, False, "admin") for name in ("uninstall_helm_chart", "terminate_instances")],
        *[(name, True, "admin") for name in ("delete_file", "get_and_delete")],
    ],
)
def test_a_tool_is_classified_by_what_it_declares_and_what_it_is_called(name, declared_read_only, scope):
    assert classify(name, declared_read_only, {}) == scope


async def test_only_the_read_scope_is_auto_accepted(setup, run, chat, cards):
    await setup(connect("wiki", WIKI))
    chat.set_auto_accept(True)
    await run("get_page")
    await run("list_pages")
    assert [card.title.split()[0] for card in cards] == ["wiki__list_pages"]


async def test_the_user_can_reclassify(setup, run, chat, cards):
    await setup(connect("wiki", WIKI, reclassify={"LIST_PAGES": "read", "wiki__get_page": "admin"}))
    chat.set_auto_accept(True)
    assert (await run("list_pages")).outcome == "ok"
    assert "admin scope" in (await run("get_page")).text
    assert not cards


async def test_a_locked_tool_is_found_but_never_its_schema(setup, run, server, cards):
    await setup('[tools]\npins = ["delete_page"]\n[policy]\nallow = ["wiki__*"]', connect("wiki", WIKI + many(40)))
    for result in (
        await run("tool_search", query="remove a page"),
        await run("tool_describe", name="delete_page"),
        await run("wiki__delete_page"),
        await run("tool_call", name="delete_page", arguments="{broken"),
    ):
        for part in "Removes a page for good.", "admin scope", "Connections → wiki → admin", "model cannot change":
            assert part in result.text
    assert "page_uuid" not in json.dumps(server.requests)
    assert "delete_page (locked)" in advertised(server.requests[0])["tool_search"]["description"]
    assert not received("wiki") + cards


async def test_a_scope_changed_in_the_file_applies_to_the_running_conversation(setup, configure, run, server):
    await setup(connect("wiki", WIKI))
    assert (await run("delete_page", page_uuid="1")).is_error
    configure(connect("wiki", WIKI, scopes=ALL_SCOPES))
    assert (await run("delete_page", page_uuid="1")).outcome == "ok"
    assert "available now" in json.dumps(server.requests[-1])
    configure(connect("wiki", WIKI, scopes=["read"]))
    assert "write scope" in (await run("list_pages")).text
    configure("broken = = toml")
    assert (await run("get_page")).outcome == "ok"
    assert len(received("wiki", "initialize")) == 1


async def test_a_scope_turned_off_while_a_card_waits_stops_the_call(setup, configure, user, server):
    await setup(connect("wiki", WIKI))
    server.script(call("list_pages"))
    await user.enter("go")
    await user.card()
    configure(connect("wiki", WIKI, scopes=["read"]))
    await user.press("y")
    assert "write scope" in (await finished(user.chat)).text
    assert not received("wiki")


async def test_an_argument_can_make_a_call_admin(setup, run):
    await setup(connect("wiki", WIKI))
    assert (await run("manage_page", action="update", note="delete")).outcome == "ok"
    assert "action=delete needs the admin scope" in (await run("manage_page", action="delete")).text
    assert "in_trash=true needs the admin scope" in (await run("manage_page", changes=[{"in_trash": True}])).text


@pytest.mark.parametrize(
    ("slugs", "decision", "asked"),
    [
        (["GMAIL_FETCH_DRAFTS"], "run", False),
        (["GMAIL_FETCH_DRAFTS", "SLACK_SEND_MESSAGE"], "run", False),
        (["GMAIL_FETCH_DRAFTS", "GMAIL_SEND_EMAIL"], "run", True),
        (["GMAIL_FETCH_DRAFTS", "gmail_delete_message"], "refuse", False),
        (["SLACK_SEND_MESSAGE", "STRIPE_CREATE_REFUND"], "refuse", False),
    ],
)
async def test_the_strictest_inner_action_decides(setup, run, chat, cards, slugs, decision, asked):
    policy = '[policy]\nallow = ["apps__SLACK_*"]\nblock = ["apps__STRIPE_*"]'
    await setup(policy, connect("apps", [MULTI], reclassify={"GMAIL_FETCH_DRAFTS": "read"}))
    chat.set_auto_accept(True)
    await run(MULTI["name"], tools=[{"tool_slug": slug, "arguments": {}} for slug in slugs])
    assert (chat.log.last(Decision).entry.decision, bool(cards)) == (decision, asked)
    assert len(received("apps")) == (decision == "run")


@pytest.mark.parametrize(
    "tools", [[], ["GMAIL_DELETE_MESSAGE"], [{"slug": "X"}], [{"tool_slug": "X", "arguments": [1]}]]
)
async def test_actions_that_cannot_be_read_do_not_run(setup, run, tools):
    await setup(connect("apps", [MULTI]))
    assert "tool_slug" in (await run(MULTI["name"], tools=tools)).text
    assert not received("apps")


@pytest.mark.parametrize(
    ("name", "arguments", "refused"),
    [
        ("patch_page", {"archived": True}, True),
        ("patch_page", {"archived": False}, False),
        ("query_pages", {"in_trash": True}, False),
        ("list_update", {"in_trash": True}, True),
        ("modify_labels", {"add_label_ids": ["STARRED", "TRASH"]}, True),
        ("modify_labels", {"remove_label_ids": ["TRASH"]}, False),
        ("move_mail", {"destinationFolder": "Deleted Items"}, True),
        ("resize_sheet", {"delete_rows": [5]}, True),
        ("resize_sheet", {"delete_rows": []}, False),
        ("batch_update", {"requests": [{"deleteObject": {"id": "slide"}}]}, True),
        ("batch_update", {"operations": [{"type": "delete_doc_tab"}]}, True),
        ("batch_update", {"operations": [{"type": "delete_text"}], "title": "Trash"}, False),
        ("run_tool", {"tools": [{"tool_slug": "GMAIL_DELETE_MESSAGE"}]}, True),
        ("clear_calendar", {}, True),
        ("make_file_public", {}, True),
        ("clear_input", {"slug": "how-to-delete"}, False),
        ("update_file", {"writers_can_share": True}, True),
    ],
)
async def test_deleting_needs_the_admin_scope_however_it_is_asked_for(setup, run, name, arguments, refused):
    await setup(connect("office", [tool(name)]))
    assert ("needs the admin scope" in (await run("tool_call", name=name, arguments=arguments)).text) == refused
    assert bool(received("office")) != refused


@pytest.mark.parametrize(
    ("arguments", "is_admin"),
    [
        *[({"command": line}, True) for line in ("delete", "kubectl delete pod web", "cd x && rm -r y")],
        ({"args": ["--wait", "uninstall", "web"]}, True),
        *[({"command": line}, False) for line in ("get", "grep delete notes.txt", "git commit -m remove", "ls rm.py")],
    ],
)
def test_a_command_is_admin_by_its_verb(arguments, is_admin):
    assert bool(admin_operation("kubectl_generic", arguments)) == is_admin
