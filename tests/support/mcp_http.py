"""An MCP server over streamable HTTP on loopback, which is also its own OAuth authorization server."""

import base64
import hashlib
import json
import queue
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode


class HttpServer(ThreadingHTTPServer):
    def __init__(self, tools):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.origin = f"http://127.0.0.1:{self.server_port}"
        self.url = f"{self.origin}/mcp"
        self.tools = tools
        self.session = "first"
        self.token = None  # If set, the bearer token that it demands.
        self.headers_seen = []
        self.calls = []
        self.challenge = None
        self.client = None  # If set, the id and secret of the only client that it takes.

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def reply(self, status, body=None, **headers):
        self.send_response(status)
        for name, value in {"Content-Type": "application/json", **headers}.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(b"" if body is None else json.dumps(body).encode())

    def do_DELETE(self):
        self.reply(200)

    def do_GET(self):
        origin, (path, _, query) = self.server.origin, self.path.partition("?")
        if "oauth-protected-resource" in path:
            self.reply(200, {"resource": self.server.url, "authorization_servers": [origin]})
        elif "oauth-authorization-server" in path:
            endpoints = {f"{name}_endpoint": f"{origin}/{name}" for name in ("authorization", "token", "registration")}
            if self.server.client:
                del endpoints["registration_endpoint"]
            supported = {"response_types_supported": ["code"], "code_challenge_methods_supported": ["S256"]}
            self.reply(200, {"issuer": origin, **endpoints, **supported})
        elif path == "/authorization":
            asked = dict(parse_qsl(query))
            self.server.challenge = asked["code_challenge"]
            back = urlencode({"code": "the-code", "state": asked["state"], "iss": origin})
            self.reply(302, Location=f"{asked['redirect_uri']}?{back}")
        else:
            self.reply(405)

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"])).decode()
        if self.path == "/registration":
            self.reply(201, json.loads(body) | {"client_id": "the-client"})
        elif self.path == "/token":
            self.token(dict(parse_qsl(body)))
        elif self.path != "/mcp":
            self.reply(404)
        elif self.server.token and self.headers["Authorization"] != f"Bearer {self.server.token}":
            metadata = f"{self.server.origin}/.well-known/oauth-protected-resource/mcp"
            self.reply(401, WWW_Authenticate=f'Bearer resource_metadata="{metadata}"')
        else:
            self.server.headers_seen.append(self.headers)
            self.message(json.loads(body))

    def token(self, form):
        proof = base64.urlsafe_b64encode(hashlib.sha256(form.get("code_verifier", "").encode()).digest()).rstrip(b"=")
        if self.server.client not in (None, (form.get("client_id"), form.get("client_secret"))):
            self.reply(401, {"error": "invalid_client"})
        elif proof.decode() == self.server.challenge or form.get("refresh_token") == "the-refresh-token":
            tokens = {"access_token": self.server.token, "refresh_token": "the-refresh-token"}
            self.reply(200, {"token_type": "Bearer", "expires_in": 3600, **tokens})
        else:
            self.reply(400, {"error": "invalid_grant"})

    def message(self, request):
        method, session = request.get("method"), self.headers["Mcp-Session-Id"]
        if method != "initialize" and session != self.server.session:
            return self.reply(404 if session else 400)
        answer = self.answer(request)
        return self.reply(200, answer, Mcp_Session_Id=self.server.session) if answer else self.reply(202)

    def answer(self, request):
        method = request.get("method")
        if method == "initialize":
            info = {"name": "http", "version": "1"}
            result = {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": info}
        elif method == "tools/list":
            result = {"tools": self.server.tools}
        elif method == "tools/call":
            self.server.calls.append(request["params"]["name"])
            result = {"content": [{"type": "text", "text": "answered over HTTP"}]}
        else:
            return None
        return {"jsonrpc": "2.0", "id": request["id"], "result": result}


class SseServer(HttpServer):
    """The same over the older SSE transport, where answers come on a stream that each session keeps open."""

    def __init__(self, tools):
        super().__init__(tools)
        self.RequestHandlerClass = _SseHandler
        self.streams = {}  # By the path that each session posts to.
        self.restarts_in_call = False

    def restart(self):
        streams, self.streams = self.streams, {}
        for stream in streams.values():
            stream.put(None)


class _SseHandler(_Handler):
    def do_GET(self):
        path = f"/messages/{uuid.uuid4()}"
        stream = self.server.streams[path] = queue.Queue()
        self.reply(200, **{"Content-Type": "text/event-stream"})
        self.wfile.write(f"event: endpoint\ndata: {path}\n\n".encode())
        while answer := stream.get():
            self.wfile.write(f"event: message\ndata: {json.dumps(answer)}\n\n".encode())

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.path not in self.server.streams:
            return self.reply(405 if self.path == "/mcp" else 404)
        answer = self.answer(request)
        self.reply(202)
        if self.server.restarts_in_call and request.get("method") == "tools/call":
            self.server.restart()
        elif answer:
            self.server.streams[self.path].put(answer)
        return None
