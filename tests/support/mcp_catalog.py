"""An MCP server of the 2025 revision on stdio, without the SDK: mcp_catalog.py CATALOG.json

The file holds `tools`, and optionally `resources` (URI to text), `results` (by tool, or by tool and arguments) and
`quirks`. Every message is appended to CATALOG.log. A call echoes itself, but for the few tools named below.
"""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

PAGE = 50
FILE = Path(sys.argv[1])


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def text(words):
    return {"content": [{"type": "text", "text": words}]}


def page(name, items, params):
    start = PAGE if params.get("cursor") == "" else int(params.get("cursor") or 0)  # The second cursor is empty.
    more = {"nextCursor": str(start + PAGE) if start else ""} if start + PAGE < len(items) else {}
    return {name: items[start : start + PAGE]} | more


def wait_for(name):
    while not FILE.with_name(name).exists():
        time.sleep(0.01)


def call(catalog, params):
    name, arguments = params["name"], params.get("arguments", {})
    results = catalog.get("results", {})
    if result := results.get(f"{name} {json.dumps(arguments, sort_keys=True)}") or results.get(name):
        return result
    match name:
        case "die":
            sys.exit("Error: out of luck")
        case "abandon":
            subprocess.Popen(["sleep", "600"])
            sys.exit("Error: my child lives on")
        case "freeze":
            time.sleep(600)
        case "ignore":
            return None
        case "announce_change":
            send(method="notifications/tools/list_changed")
        case "count_slowly":
            for step in range(1, 5):
                wait_for(f"step{step}")
                token = params["_meta"]["progressToken"]
                send(method="notifications/progress", params={"progressToken": token, "progress": step, "total": 4})
        case "ask":
            send(id="question", method="elicitation/create", params=arguments)
            return text(json.dumps(json.loads(sys.stdin.readline()).get("result")))
        case "get_pid":
            return text(str(os.getpid()))
        case "get_variable":
            return text(os.environ.get(arguments["name"], "unset"))
    return text(f"called {json.dumps({'name': name, 'arguments': arguments})}")


def answer(catalog, method, params):
    resources = catalog.get("resources")
    match method:
        case "initialize":
            capabilities = {"tools": {"listChanged": True}} | ({"resources": {}} if resources else {})
            capabilities |= {"prompts": {}} if catalog.get("prompts") else {}
            info = {"name": "catalog", "version": "1"}
            return {"protocolVersion": "2025-11-25", "capabilities": capabilities, "serverInfo": info} | {
                "instructions": catalog.get("instructions", "")
            }
        case "tools/list":
            return page("tools", catalog["tools"], params)
        case "tools/call":
            return call(catalog, params)
        case "prompts/list":
            return page("prompts", catalog["prompts"], params)
        case "prompts/get":
            return {"messages": [{"role": "user", "content": text(json.dumps(params["arguments"]))["content"][0]}]}
        case "resources/list":
            return page("resources", [{"uri": uri, "name": uri} for uri in resources], params)
        case "resources/read":
            if resources[params["uri"]] == "held":
                wait_for("go")
            return {"contents": [{"uri": params["uri"], "text": resources[params["uri"]] + ""}]}
    raise KeyError(method)


def main():
    quirks = json.loads(FILE.read_text()).get("quirks", [])
    print("A banner that is no message", flush=True)
    print("started with", os.environ.get("API_TOKEN"), file=sys.stderr, flush=True)
    if "stubborn" in quirks:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        child = subprocess.Popen(["sleep", "600"])
        FILE.with_suffix(".pids").write_text(f"{os.getpid()} {child.pid}")
    if "late" in quirks:
        wait_for("go")
    while line := sys.stdin.readline():
        with FILE.with_suffix(".log").open("a") as log:
            log.write(line)
        if "id" not in (request := json.loads(line)):
            continue
        if request["method"] == "server/discover" and "no probe" in quirks:
            sys.exit("expected initialize")
        if request["method"] == "server/discover" and "deaf to probe" in quirks:
            continue
        try:
            if result := answer(json.loads(FILE.read_text()), request["method"], request.get("params") or {}):
                send(id=request["id"], result=result)
            if request["method"] == "tools/list" and "restless" in quirks:
                send(method="notifications/tools/list_changed")
        except (KeyError, TypeError):
            send(id=request["id"], error={"code": -32601, "message": "Not found"})
    if "stubborn" in quirks:
        time.sleep(600)


if __name__ == "__main__":
    main()
