import pytest

from support import mcp
from support.calls import approve_everything, finished
from support.server import call

TRACKER = [
    *mcp.many(60),
    mcp.tool("list_overdue_invoices", "Lists the invoices that are overdue.", read_only=True),
    mcp.tool("create_note", text="string"),
    mcp.tool("delete_project"),
]


@pytest.fixture
def delegate(configure, runtime, user, server):
    configure(mcp.connect("tracker", TRACKER) + mcp.connect("other", mcp.many(2, "gadget")))
    runtime.config.reload()
    approve_everything(user)

    async def play(agent, *replies, **more):
        server.script(call("spawn_subagent", agent=agent, prompt="Find overdue invoices.", **more), *replies)
        await user.enter("Delegate this.")
        return await finished(user.chat)

    return play


def told(request):
    return request["messages"][-1]["content"]


async def test_a_bound_child_starts_with_the_best_schemas_and_reaches_the_rest(delegate, server):
    await delegate(
        "skills_agent",
        call("get_widget_59", id=1),
        call("get_widgit_of_mine"),
        call("tracker__delete_project"),
        call("other__get_gadget_0", id=1),
        toolkit="Tracker",
    )
    first, resolved, missed, locked, foreign = server.requests[1:6]
    kit = [name for name in mcp.advertised(first) if "__" in name]
    assert (len(kit), kit[0]) == (25, "tracker__list_overdue_invoices")
    assert "tracker__get_widget_59" not in kit
    assert told(resolved).startswith("called")
    assert "tracker__get_widget" in told(missed)
    assert "/connections" in told(locked)
    assert "bound to tracker" in told(foreign)
    assert [params["name"] for params in mcp.received("tracker")] == ["get_widget_59"]


async def test_a_read_only_agent_cannot_write_through_a_connection(delegate, server):
    await delegate("critic", call("tool_call", name="tracker__create_note", arguments={"text": "x"}))
    assert "read-only" in told(server.requests[2])
    assert not mcp.received("tracker")


@pytest.mark.parametrize(
    ("filters", "connection_tools"),
    [
        ('toolkit = "OTHER"', {"other__get_gadget_0", "other__get_gadget_1"}),
        ('category = "connection"\nname_prefix = "other"\ndisallowed_tools = ["*_1"]', {"other__get_gadget_0"}),
        ('name_prefix = "GET_gadget"\ndisallowed_tools = ["get_gadget_0"]', {"other__get_gadget_1"}),
    ],
)
async def test_connection_filters(delegate, define, server, filters, connection_tools):
    define("narrow", filters)
    await delegate("narrow")
    assert mcp.advertised(server.requests[1]).keys() == {"result_read", *connection_tools}


async def test_a_toolkit_that_cannot_be_used_is_explained(delegate):
    assert "tracker, other" in (await delegate("skills_agent", toolkit="nowhere")).text
    assert "no tool of tracker" in (await delegate("code_executor", toolkit="tracker")).text
