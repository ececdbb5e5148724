"""An HTTP server on loopback that records its requests and can be made to fail."""

import json
import ssl
import threading
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

HANG_UP = None
"""The reply that closes the connection without a word."""


@dataclass
class Request:
    method: str
    target: str
    headers: Message
    body: bytes

    @property
    def path(self):
        return urlsplit(self.target).path

    @property
    def query(self):
        return dict(parse_qsl(urlsplit(self.target).query))

    @property
    def json(self):
        return json.loads(self.body)

    @property
    def is_api(self):
        return self.path.startswith("/api/")

    @property
    def writes(self):
        return self.method != "GET" and not self.path.endswith("/git-upload-pack")

    @property
    def opens_pull(self):
        return self.method == "POST" and self.path.endswith(("/pulls", "/merge_requests"))


@dataclass
class Reply:
    status: int
    body: object = b""
    """Bytes, or what to send as JSON."""

    headers: dict = field(default_factory=dict)


class Server:
    def __init__(self, answer=lambda request: Reply(404)):
        self.answer = answer
        self.requests = []
        self.faults = []
        self.errors = []
        self._http = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._http.owner = self
        self.port = self._http.server_port
        self.url = f"http://127.0.0.1:{self.port}"
        threading.Thread(target=self._http.serve_forever, args=(0.01,), daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._http.shutdown()
        self._http.server_close()

    def use_tls(self, certificate, key):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(certificate, key)
        self._http.socket = context.wrap_socket(self._http.socket, server_side=True)
        self.url = f"https://127.0.0.1:{self.port}"

    def fail(self, when, reply, times=1):
        """Answer the next requests for which `when` holds with `reply`, or `reply(request)`."""
        self.faults += [(when, reply)] * times

    def lose_reply(self, when, reply):
        """Carry the request out, but answer with `reply`."""
        self.fail(when, lambda request: self.answer(request) and reply)

    def respond(self, request):
        self.requests.append(request)
        for number, (when, reply) in enumerate(self.faults):
            if when(request):
                del self.faults[number]
                return reply(request) if callable(reply) else reply
        return self.answer(request)


class _Handler(BaseHTTPRequestHandler):
    def _handle(self):
        server = self.server.owner
        try:
            reply = server.respond(Request(self.command, self.path, self.headers, self._body()))
        except Exception as error:
            server.errors.append(error)
            reply = Reply(418, {"message": f"the test server failed: {error!r}"})
        if reply is HANG_UP:
            return
        body, headers = reply.body, reply.headers
        if not isinstance(body, bytes):
            body, headers = (
                json.dumps(body).encode(),
                {"Content-Type": "application/json"} | headers,
            )
        self.send_response(reply.status)
        for name, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = _handle

    def _body(self):
        if self.headers.get("Transfer-Encoding") != "chunked":
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        chunks = []
        while size := int(self.rfile.readline(), 16):
            chunks.append(self.rfile.read(size))
            self.rfile.readline()
        self.rfile.readline()
        return b"".join(chunks)

    def log_message(self, *_):
        pass
