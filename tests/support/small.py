"""A scripted llama-server with a small model loaded. It is also a plugin, for its fixture."""

import json

import pytest

from support.hosts import Routed, props
from support.user import ScriptedUser


def written(name, /, **arguments):
    """A call as it comes from a server that holds the reply to a schema."""
    return json.dumps({"name": name, "arguments": arguments})


def allowed(request):
    """The arguments' schemas of each call that the reply may be. Empty if the reply is free."""
    options = request.get("response_format", {}).get("json_schema", {}).get("schema", {}).get("anyOf", ())
    return {each["properties"]["name"]["const"]: each["properties"]["arguments"]["properties"] for each in options}


@pytest.fixture
def server():
    with Routed() as server:
        yield server


@pytest.fixture
def small(server, configure, runtime, workspace):
    """`await small(toml, files)` returns a user in a new conversation with that model."""

    async def start(toml="", files=(), *, window=8192, parameters=3 * 10**9, **template):
        described = props(window)
        described["chat_template_caps"] |= template
        listed = {"id": "model", "meta": {"n_params": parameters}}
        server.routes = {"/props": described, "/v1/models": {"data": [listed]}}
        for name, text in dict(files).items():
            (workspace / name).parent.mkdir(parents=True, exist_ok=True)
            (workspace / name).write_text(text)
        configure(f"{toml}\n[memory]\narchivist = false", window)
        runtime.config.reload()
        await runtime.warm_up()
        await runtime.connections.ready()
        runtime.current = runtime.new()
        return ScriptedUser(runtime.current)

    return start
