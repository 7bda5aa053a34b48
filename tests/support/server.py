"""A scripted Chat Completions server on loopback."""

import itertools
import json
import threading
import time
from collections import deque
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from support.clock import PATIENCE


@dataclass
class Say:
    """One reply. `calls` holds (name, arguments) pairs, and `pause` is the wait before each piece of text."""

    text: str = ""
    calls: list = field(default_factory=list)
    reasoning: str = ""
    finish: str | None = None
    pause: float = 0
    piece: int = 16
    hang: bool = False  # After the text, send nothing more until the server stops.
    usage: dict | None = None
    after: threading.Event | None = None  # Nothing is sent until it is set.
    signature: str = ""  # Of its reasoning, which must be sent back.


@dataclass
class Fail:
    status: int
    message: str = "scripted failure"
    headers: dict = field(default_factory=dict)


def call(name, /, **arguments):
    return Say(calls=[(name, arguments)])


class ScriptedServer(ThreadingHTTPServer):
    """Answers from `script` in order, then with `respond(request)`. A reply is a str, a Say or a Fail."""

    request_queue_size = 128  # A connection that finds the queue full is tried again only after a second.

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.requests = []
        self.respond = lambda request: "Done."
        self.is_aside = lambda request: False  # Such a request goes to `respond`, and leaves the script alone.
        self.replies = deque()
        self.stopping = threading.Event()
        self.call_ids = itertools.count(1)

    def script(self, *replies):
        self.replies.extend(replies)

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.stopping.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        """Clients hang up on purpose."""


class _Handler(BaseHTTPRequestHandler):
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def start(self, status, content_type, headers=()):
        self.send_response(status)
        for name, value in {"Content-Type": content_type, **dict(headers)}.items():
            self.send_header(name, value)
        self.end_headers()

    def do_GET(self):
        listed = self.path.endswith("/v1/models")
        self.start(200 if listed else 404, "application/json")
        self.wfile.write(json.dumps({"data": [{"id": "model"}]} if listed else {"error": "no such path"}).encode())

    def do_POST(self):
        raw = self.rfile.read(int(self.headers["Content-Length"]))
        request = json.loads(raw)
        is_scripted = self.server.replies and not self.server.is_aside(request)
        reply = self.server.replies.popleft() if is_scripted else None
        self.server.requests.append(request)  # Only now, as a test that sees it may send the next one at once.
        if reply is None:
            reply = self.server.respond(request)
        if isinstance(reply, Fail):
            self.start(reply.status, "application/json", reply.headers)
            self.wfile.write(json.dumps({"error": {"message": reply.message}}).encode())
        else:
            self.start(200, "text/event-stream")
            self.stream(Say(reply) if isinstance(reply, str) else reply, len(raw) // 4)

    def event(self, delta, finish=None, **extra):
        chunk = {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}], **extra}
        self.wfile.write(f"data: {json.dumps(chunk)}\n\n".encode())

    def stream(self, reply, prompt_tokens):
        if reply.after:
            reply.after.wait(PATIENCE)
        for name, text in ("reasoning_content", reply.reasoning), ("content", reply.text):
            for start in range(0, len(text), reply.piece):
                if reply.pause:
                    time.sleep(reply.pause)
                self.event({name: text[start : start + reply.piece]})
        if reply.signature:
            self.event({"reasoning_details": [{"type": "reasoning.encrypted", "data": reply.signature}]})
        if reply.hang:
            self.server.stopping.wait()
            return
        for index, (name, arguments) in enumerate(reply.calls):
            function = {"name": name, "arguments": arguments if isinstance(arguments, str) else json.dumps(arguments)}
            self.event(
                {"tool_calls": [{"index": index, "id": f"call{next(self.server.call_ids)}", "function": function}]}
            )
        usage = reply.usage or {"prompt_tokens": prompt_tokens, "completion_tokens": len(reply.text) // 4 + 1}
        self.event({}, reply.finish or ("tool_calls" if reply.calls else "stop"), usage=usage)
        self.wfile.write(b"data: [DONE]\n\n")
