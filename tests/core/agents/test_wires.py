import json

import pytest

from support.calls import approve_everything, finished
from support.wires import APIS, Answer, RawServer, encoded


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize("agent", ["critic", "fork"])
async def test_a_child_makes_several_calls_in_a_row(configure, runtime, user, chat, workspace, api, agent):
    for name in "abc":
        (workspace / name).write_text(f"contents of {name}")
    answers = [
        Answer(reasoning="Hm.", calls=[("spawn", "spawn_subagent", {"agent": agent, "prompt": "Read them."})]),
        *(Answer(reasoning="Hm.", calls=[(f"read_{name}", "read_file", {"path": name})]) for name in "abc"),
        "All read.",
        "Done.",
    ]
    async with RawServer() as server:
        server.script(*(encoded(api, answer) for answer in answers))
        configure(f'[providers.office]\napi = "{api}"\nbase_url = "{server.url}"\ncontext_window = 100000')
        runtime.config.reload()
        chat.set_model("office/m")
        approve_everything(user)
        await user.enter("Delegate this.")
        assert (await finished(chat)).text == "All read."
    parent, *child, last = server.bodies[:6]
    assert [json.dumps(body).count("contents of") for body in (*child, last)] == [0, 1, 2, 3, 0]
    assert (child[0]["tools"] == parent["tools"]) == (agent == "fork")
