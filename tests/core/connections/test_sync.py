import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sluice.core.connections.pages import documents_of, next_page
from sluice.core.errors import SluiceError
from sluice.core.store.search import document_counts, document_keys
from support.made_up import with_secrets
from support.mcp import connect, received, release, serve, tool
from support.user import until

NOTES = {f"note://{number:03}": f"Note number {number}." for number in range(70)} | {"note://zebra": "Zebras graze."}
LIST = tool("list_items", read_only=True, cursor="string", kind="string")


def page(items, **more):
    return {"content": [{"type": "text", "text": json.dumps({"results": items, **more})}]}


async def synced(runtime, *args):
    sync = runtime.connections.by_name["notes"].sync
    await sync.start(*args)
    return await sync.watch(lambda *_: None)


async def test_resources_are_copied_once_and_follow_the_server(setup, runtime):
    await setup(connect("notes", [], resources=NOTES | {"file:///app/.env": "KEY=1", "note://broken": 5}))
    for _ in range(2):
        job = await synced(runtime)
        assert (job.state, job.skipped, document_counts(runtime.store.db)) == ("finished", 2, {"notes": 71})
    serve("notes", [], resources={"note://zebra": "Zebras run."})
    await synced(runtime)
    assert document_keys(runtime.store.db, "notes") == {"resource note://zebra"}


async def test_reading_them_is_judged_like_a_read_from_the_connection(setup, configure, run, chat, runtime, cards):
    await setup(connect("notes", [], resources=NOTES))
    await synced(runtime)
    assert "Zebras graze" in (await run("memory_search", query="grazing")).text
    assert len(cards) == 1
    chat.set_auto_accept(True)
    assert "Zebras graze" in (await run("memory_search", query="grazing")).text
    assert len(cards) == 1
    for closed in connect("notes", [], scopes=["write"]), '[policy]\nblock = ["notes__*"]\n' + connect("notes", []):
        configure(closed)
        assert "Zebras graze" not in (await run("memory_search", query="grazing")).text


async def test_secrets_in_them_are_neither_stored_nor_found(setup, runtime, run, home):
    text, secrets = with_secrets("Zebras deploy with ⟦ghp_{a36}⟧ and\npassword: ⟦{a14}⟧\n")
    listed = page([{"id": 1, "title": f"Okapis {secrets[0]}", "password": secrets[1]}])
    await setup(connect("notes", [LIST], resources={"note://zebra": text}, results={"list_items": listed}))
    await synced(runtime)
    await synced(runtime, "list_items", {})
    found = "".join([(await run("memory_search", query=word)).text for word in ("zebras", "okapis")])
    stored = "".join(path.read_text("latin-1") for path in home.data.glob("sluice.db*"))
    assert "deploy with [redacted:" in found and "Okapis [redacted:" in found
    assert not any(secret.lower() in (found + stored).lower() for secret in secrets)


async def test_the_screen_starts_cancels_and_resumes(setup, runtime, user):
    await setup(connect("notes", [], resources=NOTES | {"note://040": "held"}))
    sync = runtime.connections.by_name["notes"].sync
    await user.enter("/connections", "notes", "Sync…", "Sync its resources")
    assert "Sync of notes started." in [said.text for said in runtime.announcer.history]
    await until(lambda: sync.status == "syncing, 40 of 71")
    await user.enter("/connections notes", "Sync…", "Cancel the sync")
    assert sync.status == "sync stopped at 40 of 71"
    release()
    await user.enter("/connections notes", "Sync…", "Resume", "Watch")
    bars = [shown[1:] for shown in user.shown if isinstance(shown, tuple)]
    assert (40, 71) in bars  # The bar does not wait for the next batch.
    assert (sync.status, document_counts(runtime.store.db)) == ("synced 71 documents", {"notes": 71})
    assert [each["uri"] for each in received("notes", "resources/read")].count("note://000") == 1


async def test_a_tool_is_paged_and_resumed_after_a_failure(setup, runtime):
    first = {'list_items {"kind": "a"}': page([{"id": 1, "title": "One"}, {"id": 2}], next_cursor="c2")}
    await setup(connect("notes", [LIST], results=first | {"list_items": {"content": [], "isError": True}}))
    job = await synced(runtime, "notes.list_items", {"kind": "a"})
    assert (job.state, job.done, "list_items failed" in job.problem) == ("unfinished", 2, True)
    serve("notes", [LIST], results=first | {"list_items": page([{"id": 2}, {"id": 3}], next_cursor=None)})
    assert (await synced(runtime, "list_items", {"kind": "a"})).state == "finished"
    assert [each["arguments"].get("cursor") for each in received("notes")] == [None, "c2", "c2"]
    assert document_counts(runtime.store.db) == {"notes": 3}


@pytest.mark.parametrize(
    ("settings", "args", "cause"),
    [
        ({}, [], "no resources"),
        ({}, ["nothing"], "read-only tools: list_items"),
        ({}, ["add_item"], "write scope"),
        ({}, ["list_items", {"kind": [1, 2]}], "kind: .1, 2. is not"),
        ({"scopes": ["write"]}, ["list_items"], "read scope"),
    ],
)
async def test_it_validates_at_once(setup, runtime, settings, args, cause):
    await setup(connect("notes", [LIST, tool("add_item")], **settings))
    with pytest.raises(SluiceError, match=cause):
        await runtime.connections.by_name["notes"].sync.start(*args)
    assert not received("notes")


@pytest.mark.parametrize(
    ("parameter", "asked", "text", "following"),
    [
        ("start_cursor", None, '{"results": [1], "next_cursor": "b", "has_more": true}', "b"),
        ("after", None, '{"issues": [1], "pageInfo": {"endCursor": "b", "hasNextPage": true}}', "b"),
        ("after", "b", '{"issues": [1], "pageInfo": {"endCursor": "c", "hasNextPage": false}}', None),
        ("cursor", "a", '{"channels": [1], "response_metadata": {"next_cursor": ""}}', None),
        ("cursor", "a", '{"items": [1], "cursor": "a"}', None),
        ("page_token", None, "Found 1. To get the next page, call again with page_token='b'", "b"),
        ("page", None, "[1]", 2),
        ("page", 7, "[]", None),
        ("offset", 10, "[1, 2]", 12),
        ("query", None, "[1]", None),
    ],
)
def test_the_usual_ways_of_paging_are_followed(parameter, asked, text, following):
    size = len(documents_of(None, text, title=""))
    page = next_page({"properties": {parameter: {}}}, {parameter: asked} if asked else {}, None, text, size=size)
    assert page == (following and {parameter: following})


KEYS = st.sampled_from(["id", "name", "next", "cursor", "items", "has_more"])
DATA = st.recursive(st.none() | st.integers() | st.text(), lambda inner: st.lists(inner) | st.dictionaries(KEYS, inner))


@given(DATA, st.text())
def test_any_result_gives_documents_with_distinct_keys(data, text):
    for content in (data, text), (None, json.dumps(data)):
        keys = [key for key, _, _ in documents_of(*content, title="t")]
        assert len(keys) == len(set(keys))
        page = next_page({"properties": {"cursor": {}, "page": {}}}, {}, *content, size=len(keys))
        assert page is None or page.keys() <= {"cursor", "page"}


async def test_a_rule_on_a_path_binds_its_synced_copy(setup, runtime, run, workspace):
    resources = {f"file://{workspace}/private/pay": "Zebras earn much.", f"file://{workspace}/open": "Zebras hide."}
    await setup('[policy]\nblock = ["read_file(private/**)"]', connect("notes", [], resources=resources))
    await synced(runtime)
    found = (await run("memory_search", query="zebras")).text
    assert "hide" in found and "earn" not in found


async def test_pages_whose_items_share_a_key_are_all_kept(setup, runtime):
    results = {
        "list_items {}": page([{"path": "a.md", "text": "Zebra"}], next_cursor="b"),
        'list_items {"cursor": "b"}': page([{"path": "a.md", "text": "Okapi"}]),
    }
    await setup(connect("notes", [LIST], results=results))
    await synced(runtime, "list_items", {})
    assert document_counts(runtime.store.db) == {"notes": 2}


async def test_a_sync_whose_cursor_has_expired_begins_anew(setup, runtime):
    refusal = {"content": [{"type": "text", "text": "Expired."}], "isError": True}
    results = {"list_items {}": page([{"id": 1}], next_cursor="old"), "list_items": refusal}
    await setup(connect("notes", [LIST], results=results))
    assert (await synced(runtime, "list_items", {})).state == "unfinished"
    serve("notes", [LIST], results=results | {"list_items {}": page([{"id": 1}])})
    assert (await synced(runtime, "list_items", {})).state == "finished"


async def test_a_server_that_is_pointed_at_the_workspace_has_documents_for_each(setup, runtime, workspace):
    await setup(connect("notes", [], resources=NOTES, cwd="${workspaceFolder}"))
    await synced(runtime)
    assert document_counts(runtime.store.db) == {f"notes ({workspace})": 71}


async def test_a_large_structured_page_is_as_many_documents(setup, runtime):
    rows = [{"id": number, "body": "word " * 600} for number in range(100)]
    results = {"list_rows": {"content": [], "structuredContent": {"result": rows}}}
    await setup(connect("db", [tool("list_rows", read_only=True)], results=results))
    sync = runtime.connections.by_name["db"].sync
    await sync.start("list_rows", {})
    await until(lambda: not sync.running)
    assert document_counts(runtime.store.db) == {"db": 100}
