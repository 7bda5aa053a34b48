"""What real tool catalogs cost in a request, whether each tool can be reached, and how well and fast search works.

python tests/benchmarks/disclosure.py --data FOLDER, where FOLDER holds catalogs/*.json and retrieval/*/.
"""

import argparse
import asyncio
import contextlib
import json
import os
import sqlite3
import statistics
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from sluice.core.engine.runtime import Runtime
from sluice.core.home import Home
from sluice.core.patterns import deny
from sluice.core.tools.schemas import compact
from sluice.core.tools.vocabulary import STOP_WORDS
from support.calls import approve_everything, caller
from support.mcp import ALL_SCOPES, connect, received
from support.server import ScriptedServer
from support.user import ScriptedUser

NINETY_ONE = "filesystem", "git", "github-legacy", "memory", "playwright", "context7", "time", "fetch"


@contextlib.asynccontextmanager
async def sluice(catalogs, window=200_000, disclosure="auto", **settings):
    with tempfile.TemporaryDirectory() as folder, ScriptedServer() as server:
        os.environ["SLUICE_HOME"], workspace = f"{folder}/home", Path(folder, "project")
        home = Home.find()
        home.config.mkdir()
        workspace.mkdir()
        home.settings_file.write_text(
            f'model = "mock/model"\n[memory]\narchivist = false\n[tools]\ndisclosure = "{disclosure}"\n'
            f'[providers.mock]\nbase_url = "{server.url}"\ncontext_window = {window}\n'
            + "".join(connect(name, tools, **settings) for name, tools in catalogs.items())
        )
        async with Runtime(workspace, home) as runtime:
            await runtime.connections.ready()
            yield runtime, server


async def cost(label, catalogs, window, **options):
    async with sluice(catalogs, window, **options) as (runtime, server):
        await ScriptedUser(runtime.new()).say("hi")
    tools, whole = (len(compact(part)) // 4 for part in (server.requests[0]["tools"], server.requests[0]))
    count = sum(map(len, catalogs.values()))
    print(f"{count} tools ({label}), window {window:,}: tools {tools:,} tokens, whole request {whole:,}")


def example(schema, root):
    """The least that satisfies a schema, as far as real catalogs need."""
    if "$ref" in schema:
        return example(root["$defs"][schema["$ref"].split("/")[-1]], root)
    if "const" in schema or "enum" in schema:
        return schema.get("enum", [schema.get("const")])[0]
    if choices := schema.get("anyOf") or schema.get("oneOf"):
        return example({k: v for k, v in schema.items() if k not in ("anyOf", "oneOf")} | choices[0], root)
    kind = schema.get("type", "string")
    match kind if isinstance(kind, str) else kind[0]:
        case "object":
            return {key: example(schema.get("properties", {}).get(key, {}), root) for key in schema.get("required", ())}
        case "array":
            return [example(schema.get("items", {}), root)] * schema.get("minItems", 0)
        case "integer" | "number":
            return schema.get("minimum", 1)
        case "boolean":
            return False
    return "x" * schema.get("minLength", 1)


async def reach(catalogs, window):
    missed = []
    async with sluice(catalogs, window, scopes=ALL_SCOPES) as (runtime, server):
        tools = [tool for tool in runtime.catalog.tools.values() if tool.connection]
        for tool in tools:
            user, name, schema = ScriptedUser(runtime.new()), tool.spec.name, tool.spec.schema
            approve_everything(user)
            run = caller(user, server)
            first = (await run("tool_search", query=name)).text.split("\n")[1]
            await run("tool_call", name=name, arguments=example(schema, schema))
            shown = first.startswith(f"{name}(") and all(key in first for key in schema.get("required", ()))
            if not (shown and [each["name"] for each in received(tool.connection)[-1:]] == [tool.action]):
                missed.append(name)
    print(
        f"window {window:,}: {len(tools) - len(missed)} of {len(tools)} first with their required arguments, then run",
        *missed,
    )


def plain_search(catalogs):
    """The baseline: FTS5 with stems, split identifiers and no stop words, weighted 3 : 1 : 0.5."""

    def words(text):
        return [word for word in deny.words(text) if word not in STOP_WORDS]

    tools, db = [tool for listed in catalogs.values() for tool in listed], sqlite3.connect(":memory:")
    db.execute("CREATE VIRTUAL TABLE tools USING fts5 (name, about, parameters, tokenize = 'porter unicode61')")
    for tool in tools:
        fields = tool.get("inputSchema", {}).get("properties", {})
        parameters = " ".join(f"{name} {field.get('description', '')}" for name, field in fields.items())
        row = [" ".join(words(text)) for text in (tool["name"], tool["description"], parameters)]
        db.execute("INSERT INTO tools VALUES (?, ?, ?)", row)

    def search(query):
        terms = " OR ".join(f'"{word}"' for word in dict.fromkeys(words(query))) or '""'
        rows = db.execute("SELECT rowid FROM tools(?) ORDER BY bm25(tools, 3, 1, 0.5) LIMIT 5", (terms,))
        return [tools[row - 1]["name"] for (row,) in rows]

    return search


def score(answers, queries):
    pairs = [(names, set(wanted)) for names, (_, wanted) in zip(answers, queries, strict=True)]
    hits = {k: sum(not wanted.isdisjoint(names[:k]) for names, wanted in pairs) for k in (1, 5)}
    return ", ".join(f"recall@{k} {100 * hit / len(pairs):.1f}%" for k, hit in hits.items())


async def recall(label, catalogs, queries):
    async with sluice(catalogs) as (runtime, _):
        results = [await runtime.catalog.search(query) for query, _ in queries]
    ours = [[getattr(tool, "action", "") for tool in found + padding] for found, padding in results]
    plain = map(plain_search(catalogs), (query for query, _ in queries))
    print(f"{label}, {len(queries):,} queries: {score(ours, queries)}; plain FTS5 {score(plain, queries)}")


async def speed(catalogs, queries):
    tools = [tool | {"name": f"{name}_{tool['name']}"} for name, listed in catalogs.items() for tool in listed]
    copies = {f"copy{number}": tools for number in range(-(-5000 // len(tools)))}
    async with sluice(copies) as (runtime, _):
        times = []
        for query in ["builds the index", *queries]:
            start = time.process_time()
            await runtime.catalog.search(query)
            times.append(1000 * (time.process_time() - start))
        first, *times = times
        print(
            f"{len(runtime.catalog.tools):,} tools, CPU ms: first search {first:.0f}, "
            f"then median {statistics.median(times):.2f}, p99 {statistics.quantiles(times, n=100)[-1]:.2f}"
        )


async def main(data):
    catalogs = {path.stem: json.loads(path.read_text())["tools"] for path in sorted(data.glob("catalogs/*.json"))}
    for window in 200_000, 8192:
        await cost("none", {}, window)
        await cost("eight servers", {name: catalogs[name] for name in NINETY_ONE}, window)
        await cost(
            "the longest names", {"github": sorted(catalogs["github"], key=lambda t: -len(t["name"]))[:91]}, window
        )
        await cost("all", catalogs, window)
    for window in 200_000, 8192:
        await reach(catalogs, window)
    queries = []
    for path in sorted(Path(__file__).parent.glob("tool_queries*.txt")):
        lines = (line.split(" | ") for line in path.read_text().splitlines()[1:])
        pairs = [(query, names.split()) for query, names in lines]
        await recall(f"{path.name} (model-labelled)", catalogs, pairs)
        queries += pairs
    for folder in sorted(data.glob("retrieval/*/")):
        labelled = [json.loads(line) for line in (folder / "queries.jsonl").read_text().splitlines()]
        pairs = [(each["query"], each["tools"]) for each in labelled]
        await recall(folder.name, {"set": json.loads((folder / "tools.json").read_text())}, pairs)
        queries += pairs
    await speed(catalogs, [query for query, _ in queries])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, metavar="FOLDER")
    asyncio.run(main(parser.parse_args().data))
