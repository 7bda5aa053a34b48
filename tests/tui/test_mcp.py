import json
import sys
import tomllib

import pytest

from sluice.core.errors import UsageError
from sluice.tui.cli import subcommand_parser
from sluice.tui.console import Console
from support.mcp import connect, many, received, serve, tool
from support.terminal import sluice


@pytest.fixture
def mcp(runtime, capsys):
    async def run(*words):
        args = subcommand_parser("mcp").parse_args(words)
        return await args.subcommand(args, runtime, Console(sys.stderr)), *capsys.readouterr()

    return run


@pytest.mark.parametrize(
    ("words", "table"),
    [
        (["--", "npx", "-y", "a b", "-e", "x"], {"command": "npx", "args": ["-y", "a b", "-e", "x"]}),
        (["npx -y files"], {"command": "npx", "args": ["-y", "files"]}),
        (["/opt/My Tools/run", "x"], {"command": "/opt/My Tools/run", "args": ["x"]}),
        (["-e", "A=b=c", "--scopes", "Read", "--", "run"], {"command": "run", "env": {"A": "b=c"}, "scopes": ["read"]}),
        (["https://x/mcp", "-H", "K: ${V}"], {"url": "https://x/mcp", "headers": {"K": "${V}"}}),
        (["--url", "https://x/mcp"], {"url": "https://x/mcp"}),
    ],
)
async def test_add_writes_the_table_and_remove_takes_it_away(mcp, home, words, table):
    await mcp("add", "my.server", *words)
    assert tomllib.loads(home.settings_file.read_text())["mcp"] == {"my.server": table}
    with pytest.raises(UsageError, match="already"):
        await mcp("add", "my.server", *words)
    await mcp("remove", "MY.SERVER")
    assert "my.server" not in home.settings_file.read_text()


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["add", "a"], "URL or a command"),
        (["add", "a", "ws://x"], "http://"),
        (["add", "a", "-e", "A", "x"], "NAME=VALUE"),
        (["add", "a", "--scopes", "all", "x"], "read, write, admin"),
        (["remove", "a"], "no connection named a"),
        (["import", "missing.json"], "cannot be read"),
    ],
)
async def test_bad_usage_names_the_cause(mcp, words, cause):
    with pytest.raises(UsageError, match=cause):
        await mcp(*words)


async def test_import_list_and_sync(mcp, workspace):
    entry = serve("notes", [tool("delete_note")], resources={"note://1": "One."}) | {"env": {"KEY": "k" * 20}}
    text = json.dumps({"mcpServers": {"notes": entry, "broken": {"command": "no-such-program"}}}, indent=1)
    (workspace / "mcp.json").write_text(text, "utf-8-sig", newline="\r\n")
    assert await mcp("import", "mcp.json") == (0, "Added notes.\nAdded broken.\n", "")
    assert "notes is there already" in (await mcp("import", "mcp.json"))[1]
    status, out, err = await mcp("sync", "notes")
    assert (status, out, "started" in err, "100%" in err) == (0, "notes: synced 1 document\n", True, True)
    out = (await mcp("list"))[1]
    assert all(part in out for part in ("connected; 1 tool", "synced 1 document", "failed", "No such file"))
    assert json.loads((await mcp("list", "--json"))[1])[0]["tools"] == {"notes__delete_note": "admin"}


def test_search_answers_each_line_and_then_needs_only_the_cache(configure):
    configure(connect("shop", [*many(60), tool("refund_order", "Gives money back.")]))
    lines = sluice("tools", "search", stdin="get_widget_7\r\n\ngive my money back\nqqqq\n").stdout.splitlines()
    first, blank, second, none = map(json.loads, lines)
    assert (first[0], blank, second[0], len(none)) == ("shop__get_widget_7", [], "shop__refund_order", 5)
    assert sluice("tools", "search", "refund").stdout.startswith("shop__refund_order(): Gives money back.\n")
    assert len(received("shop", "initialize")) == 1
