import pytest

from support.server import call


@pytest.mark.parametrize(
    ("asked", "reason"),
    [
        (call("spawn_subagent", agent="researcher", prompt="Look"), "It hands work to another agent or tool."),
        (call("write_file", path="a", content=""), "It changes a file."),
        (call("write_file", path="../a", content=""), "It changes a file outside the workspace."),
        (call("web_fetch", url="https://example.org"), "It can send data off this machine."),
        (call("shell", command="rm a; rm b"), "“rm” can delete or destroy things."),
        (call("shell", command="mkdir a && rm b"), "“mkdir” makes changes. Also “rm” can delete or destroy things."),
    ],
)
async def test_a_card_gives_its_reason_in_plain_words(user, server, asked, reason):
    server.script(asked)
    await user.enter("Go")
    assert (await user.card()).reason == reason
