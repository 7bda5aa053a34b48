"""Connections for tests, served by mcp_catalog.py."""

import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

SCRIPT = str(Path(__file__).with_name("mcp_catalog.py"))
ALL_SCOPES = ["read", "write", "admin"]


def tool(name, description="", /, *, read_only=None, required=(), **types):
    """`types` gives each parameter its type, or its whole schema."""
    properties = {key: {"type": kind} if isinstance(kind, str) else kind for key, kind in types.items()}
    schema = {"type": "object", "properties": properties, "required": list(required)}
    annotations = {} if read_only is None else {"annotations": {"readOnlyHint": read_only}}
    return {"name": name, "description": description or f"Does {name}.", "inputSchema": schema} | annotations


TOOLS = [tool(name) for name in ("echo", "die", "freeze", "ignore", "count_slowly", "get_pid", "announce_change")]
SECRET = "s3cret-0123456789abcdef"


def catalog_file(name):
    return Path(os.environ["SLUICE_HOME"]).with_name(f"{name}.json")


def serve(name, tools, **contents):
    """Writes the server's catalog, which a running server reads at once. Returns its `mcpServers` entry."""
    draft = catalog_file(name).with_suffix(".draft")
    draft.write_text(json.dumps({"tools": tools, **contents}))
    draft.replace(catalog_file(name))
    return {"command": sys.executable, "args": ["-I", "-S", SCRIPT, str(catalog_file(name))]}


def connect(name, tools, *, resources=None, results=None, quirks=(), prompts=(), instructions="", **settings):
    """TOML for `configure`. Tables go last in it."""
    entry = (
        serve(
            name,
            tools,
            resources=resources,
            results=results or {},
            quirks=quirks,
            prompts=prompts,
            instructions=instructions,
        )
        | settings
    )
    flat = {}
    for key, value in entry.items():
        flat |= {f'{key}."{k}"': v for k, v in value.items()} if isinstance(value, dict) else {key: value}
    return f'[mcp."{name}"]\n' + "".join(f"{key} = {json.dumps(value)}\n" for key, value in flat.items())


def release(name="go"):
    """Lets a late server start, and a held resource be read."""
    catalog_file(name).with_suffix("").touch()


def received(name, method="tools/call"):
    """The parameters of each such message that the server has had."""
    log = catalog_file(name).with_suffix(".log")
    messages = map(json.loads, log.read_text().split("\n")[:-1]) if log.exists() else ()
    return [message.get("params") for message in messages if message.get("method") == method]


def advertised(request):
    return {each["function"]["name"]: each["function"] for each in request.get("tools", ())}


def many(count, noun="widget"):
    return [
        tool(f"get_{noun}_{number}", f"Fetches {noun} number {number}.", read_only=True, required=["id"], id="integer")
        for number in range(count)
    ]


def is_running(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout.strip()
    return bool(state) and not state.startswith("Z")


@contextlib.contextmanager
def listening(command, **env):
    """Runs an HTTP server on a free port, which stands for `{port}` in the command and the variables."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    env = os.environ | {name: value.format(port=port) for name, value in env.items()}
    quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
    command = [word.format(port=port) for word in command]
    with subprocess.Popen(command, env=env, start_new_session=True, **quiet) as process:
        try:
            while True:
                with socket.socket() as probe:
                    if probe.connect_ex(("127.0.0.1", port)) == 0:
                        break
                assert process.poll() is None, "the server ended"
                time.sleep(0.05)
            yield f"http://127.0.0.1:{port}"
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
