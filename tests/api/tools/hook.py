"""A developer's tool server on loopback, which records what it is sent."""

import json
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.api.client import rest

ALLOW_LOOPBACK = {"ANTIPHON_WEBHOOK_ALLOW": "127.0.0.1"}


@dataclass
class Answer:
    """`body` goes as JSON unless it is bytes. With no `status` the connection is dropped."""

    body: object = field(default_factory=lambda: {"ok": True})
    status: int | None = 200
    headers: dict = field(default_factory=dict)
    delay_s: float = 0


@dataclass
class Received:
    path: str
    headers: dict
    body: bytes
    monotonic_s: float

    @property
    def event(self):
        return json.loads(self.body)

    @property
    def arguments(self):
        return self.event["data"]["arguments"]


class Hook:
    """Gives `answers` in turn, then the last again. One may be a function of the request."""

    def __init__(self, *answers, tls=None):
        self.answers, self.requests = list(answers) or [Answer()], []
        # Ends every delay.
        self.release = threading.Event()
        hook = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                with suppress(ConnectionError):
                    hook._serve(self)

            def do_GET(self):
                self.do_POST()

            def log_message(self, *args):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.port = self._server.server_port
        self.url = f"http://127.0.0.1:{self.port}/tool"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,)).start()
        return self

    def __exit__(self, *_):
        self.release.set()
        self._server.shutdown()
        self._server.server_close()

    def register(self, server, name, key=None, **fields):
        body = {"name": name, "url": self.url} | fields
        response = rest(server, "/v1/tools", "POST", key, json=body)
        assert response.status_code == 201, response.text
        return response.json()

    def _serve(self, handler):
        headers = {name.lower(): value for name, value in handler.headers.items()}
        body = handler.rfile.read(int(headers.get("content-length", 0)))
        self.requests.append(request := Received(handler.path, headers, body, time.monotonic()))
        answer = self.answers.pop(0) if len(self.answers) > 1 else self.answers[0]
        answer = answer(request) if callable(answer) else answer
        self.release.wait(answer.delay_s)
        if answer.status:
            body = answer.body
            body = body if isinstance(body, bytes) else json.dumps(body).encode()
            handler.send_response(answer.status)
            for name, value in ({"Content-Length": len(body)} | answer.headers).items():
                handler.send_header(name, str(value))
            handler.end_headers()
            handler.wfile.write(body)
