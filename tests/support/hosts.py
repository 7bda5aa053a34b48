"""Scripted servers that also answer the management paths of LM Studio, llama-server and Ollama.

It is also a plugin, for its fixtures. PYTEST_DONT_REWRITE
"""

import json
from urllib.parse import parse_qs, urlsplit

import pytest
from msgspec.structs import replace

from sluice.core.engine.runtime import Runtime
from sluice.providers.presets import PRESETS
from support.server import Fail, ScriptedServer, _Handler

HANG = object()


class Routed(ScriptedServer):
    """`routes` maps a path to JSON, a Fail, HANG, or a function of the body or query that returns one of these."""

    def __init__(self):
        super().__init__()
        self.RequestHandlerClass = _RoutedHandler
        self.root = self.url.removesuffix("/v1")
        self.routes = {}
        self.otherwise = Fail(404, "File Not Found")
        self.seen = []  # (path, body or query, Authorization)

    def sent_to(self, path):
        return [body for seen, body, _ in self.seen if seen == path]

    @property
    def keys(self):
        return {key for _, _, key in self.seen if key}


class _RoutedHandler(_Handler):
    def do_GET(self):
        self.route({name: values[0] for name, values in parse_qs(urlsplit(self.path).query).items()})

    def do_POST(self):
        if self.path.endswith("/chat/completions"):
            self.server.seen.append((self.path, None, self.headers["Authorization"]))
            super().do_POST()
        else:
            self.route(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))

    def route(self, body):
        path = urlsplit(self.path).path
        self.server.seen.append((path, body, self.headers["Authorization"]))
        answer = self.server.routes.get(path, self.server.otherwise)
        answer = answer(body) if callable(answer) else answer
        if answer is HANG:
            self.server.stopping.wait()
            return
        failed = isinstance(answer, Fail)
        self.start(answer.status if failed else 200, "application/json")
        self.wfile.write(json.dumps({"error": {"message": answer.message}} if failed else answer).encode() + b"\n")


def props(window, tools=True):
    return {"default_generation_settings": {"n_ctx": window}, "chat_template_caps": {"supports_tools": tools}}


def as_llama(server, window=4096):
    listed = {"id": "one.gguf", "meta": {"n_ctx_train": 131072}}
    server.routes = {"/props": props(window), "/v1/models": {"data": [listed]}}


def as_router(server):
    """Returns the states of its models. A load takes two more looks at the list."""
    states = {"a/small": ["unloaded"], "large": ["unloaded"]}

    def listing(_):
        now = {name: queue.pop(0) if len(queue) > 1 else queue[0] for name, queue in states.items()}
        status = {
            name: {"value": value, "failed": value == "failed", "args": ["-c", "8192"]} for name, value in now.items()
        }
        return {"data": [{"id": name, "status": status[name]} for name in states]}

    def become(*values):
        return lambda body: states.update({body["model"]: list(values)}) or {"success": True}

    server.routes = {
        "/props": lambda query: props(2048, tools=False) if query else {"role": "router", **props(0)},
        "/models": listing,
        "/models/load": become("loading", "loaded"),
        "/models/unload": become("loaded", "unloaded"),
    }
    return states


def as_lmstudio(server):
    """Returns the window of each loaded model."""
    loaded = {"qwen/qwen3": 4096}

    def entry(key, kind="llm"):
        instances = [{"id": f"{key}:1", "config": {"context_length": loaded[key]}}] if key in loaded else []
        return {"key": key, "type": kind, "max_context_length": 131072, "loaded_instances": instances}

    server.otherwise = {"error": "Unexpected endpoint or method."}
    server.routes = {
        "/api/v1/models": lambda _: {"models": [entry("gemma"), entry("qwen/qwen3"), entry("nomic", "embedding")]},
        "/api/v1/models/load": lambda body: loaded.update({body["model"]: body["context_length"]}) or {},
        "/api/v1/models/unload": lambda body: loaded.pop(body["instance_id"].removesuffix(":1")) and {},
    }
    return loaded


def as_ollama(server):
    """Returns the window of each loaded model."""
    loaded = {}
    shown = {
        "big:latest": {"capabilities": ["completion", "tools"], "model_info": {"qwen3.context_length": 262144}},
        "small:1b": {"capabilities": ["completion"], "model_info": {"llama.context_length": 2048}},
        "tuned:latest": {"parameters": "stop   x\nnum_ctx     6000", "model_info": {"llama.context_length": 8192}},
        "embedder:latest": {"capabilities": ["embedding"]},
    }

    def full(body):
        return body["model"] if ":" in body["model"] else f"{body['model']}:latest"

    def chat(body):
        if body.get("keep_alive") == 0:
            del loaded[full(body)]
        else:
            loaded[full(body)] = body["options"]["num_ctx"]
        return {"message": {"role": "assistant", "content": "Done."}, "done": True, "done_reason": "stop"}

    server.routes = {
        "/api/version": {"version": "0.24.0"},
        "/api/tags": {"models": [{"name": name} for name in shown]},
        "/api/ps": lambda _: {"models": [{"name": name, "context_length": size} for name, size in loaded.items()]},
        "/api/show": lambda body: shown.get(full(body), Fail(404, "model not found")),
        "/api/chat": chat,
    }
    return loaded


@pytest.fixture
def host():
    with Routed() as server:
        yield server


@pytest.fixture
async def start(workspace, home, monkeypatch):
    """`start(toml, VARIABLE=value)` returns a new Runtime, with no model but what these give."""
    runtimes = []

    def new(toml="", **variables):
        home.settings_file.write_text(toml, "utf-8")
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        runtimes.append(Runtime(workspace, home))
        return runtimes[-1]

    yield new
    for runtime in runtimes:
        await runtime.close()


@pytest.fixture
def default_ports(monkeypatch):
    """`default_ports(name, url, ...)` makes addresses of the test's own stand for a preset's default ones."""

    def move(name, url, *others):
        monkeypatch.delenv(PRESETS[name].url_variable)
        monkeypatch.setitem(PRESETS, name, replace(PRESETS[name], base_url=url, other_urls=others))

    return move
