"""A Responses server on loopback that does as a script says.

    def script(request):
        if not request.outputs:
            return [call("book", day="Thursday")]
        return [pause(0.2), say("It is booked.")]

    with scripted(script) as backend, running_server(folder, env=backend.env) as server: ...

`backend.script` may be replaced at any time. Prefills never reach it.
"""

import json
import re
import secrets
import socket
import threading
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from openai.types.responses.response_create_params import ResponseCreateParamsStreaming

KEY = "sk-backend-test-key"
_PARAMETERS = set(ResponseCreateParamsStreaming.__annotations__)


def say(text, gap_s=0):
    """A message, streamed a word at a time."""
    return "say", text, gap_s


def call(name, arguments=None, /, *, call_id=None, **fields):
    """A function call. `arguments` is raw text, for what is not JSON."""
    return "call", name, json.dumps(fields) if arguments is None else arguments, call_id


def item(**fields):
    """Any other output item."""
    return "item", fields


def pause(until):
    """For some seconds, or until a `threading.Event` is set."""
    return "pause", until


def stall():
    return pause(3_600)


def die():
    """Drops the connection."""
    return ("die",)


def raw(event):
    """An event or a line of data, as it is."""
    return "raw", event


def status(code, message="No.", **error):
    """An HTTP error. It must be the only step."""
    return "status", code, {"message": message, **error}


def text_of(message):
    content = message["content"]
    return content if isinstance(content, str) else "".join(p.get("text", "") for p in content)


@dataclass
class Request:
    body: dict
    headers: dict = field(default_factory=dict)
    # `time.monotonic()` when it came, and when each of its text deltas left.
    at_s: float = field(default_factory=time.monotonic)
    deltas: list = field(default_factory=list)
    # Whether the client left before the end.
    abandoned: bool = False

    @property
    def is_prefill(self):
        return self.body.get("max_output_tokens") == 16

    @property
    def asked(self):
        """The last user message."""
        return [text_of(one) for one in self.body["input"] if one.get("role") == "user"][-1]

    @property
    def outputs(self):
        """The function outputs that end the input, so none unless this is a continuation."""
        found = []
        for one in reversed(self.body["input"]):
            if one.get("type") != "function_call_output":
                break
            found.insert(0, one["output"])
        return found

    @property
    def tools(self):
        return [tool.get("name", tool["type"]) for tool in self.body.get("tools", ())]


def events(steps, body):
    """The stream for `steps`. Those that are no event come through as they are."""
    response = {"id": f"resp_{secrets.token_hex(8)}", "object": "response", "output": []}
    response |= {key: body.get(key) for key in ("model", "instructions", "tools")}
    output = []
    yield {"type": "response.created", "response": response | {"status": "in_progress"}}
    for step in steps:
        at = {"item_id": f"item_{secrets.token_hex(8)}", "output_index": len(output)}
        added = {"type": "response.output_item.added", "output_index": len(output)}
        begun = {"id": at["item_id"], "status": "in_progress"}
        match step:
            case "say", text, gap_s:
                begun |= {"type": "message", "role": "assistant", "content": []}
                yield added | {"item": begun}
                for word in re.findall(r"\s*\S+", text):
                    yield {"type": "response.output_text.delta", "delta": word, **at}
                    if gap_s:
                        yield pause(gap_s)
                yield {"type": "response.output_text.done", "text": text, **at}
                done = {"content": [{"type": "output_text", "text": text, "annotations": []}]}
            case "call", name, arguments, call_id:
                call_id = call_id or f"call_{secrets.token_hex(8)}"
                begun |= {"type": "function_call", "name": name, "call_id": call_id}
                yield added | {"item": begun | {"arguments": ""}}
                yield {"type": "response.function_call_arguments.delta", "delta": arguments, **at}
                done = {"arguments": arguments}
            case "item", done:
                yield added | {"item": begun | done}
            case "raw", event:
                yield event
                continue
            case _:
                yield step
                continue
        output.append(begun | {"status": "completed"} | done)
        yield added | {"type": "response.output_item.done", "item": output[-1]}
    usage = {"input_tokens": 90, "output_tokens": 10, "total_tokens": 100}
    ended = {"status": "completed", "output": output, "usage": usage}
    yield {"type": "response.completed", "response": response | ended}


def fault_in(body):
    """What a real backend would refuse."""
    if unknown := body.keys() - _PARAMETERS:
        return f"Unknown parameter: {min(unknown)}"
    calls, outputs = (
        sorted(one["call_id"] for one in body["input"] if one.get("type") == kind)
        for kind in ("function_call", "function_call_output")
    )
    return None if calls == outputs else "Every function call needs exactly one output."


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        backend = self.server
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        request = Request(body, {name.lower(): value for name, value in self.headers.items()})
        (backend.prefills if request.is_prefill else backend.requests).append(request)
        if self.path != "/v1/responses":
            steps = [status(404)]
        elif fault := fault_in(body):
            steps = [status(400, fault)]
        else:
            steps = backend.prefill if request.is_prefill else list(backend.script(request))
        try:
            if steps and steps[0][0] == "status":
                self._refuse(*steps[0][1:])
            else:
                self._stream(request, steps)
        except OSError:
            request.abandoned = self.close_connection = True

    def setup(self):
        super().setup()
        self.server.connections.add(self.connection)

    def handle(self):
        with suppress(OSError):
            super().handle()
        self.server.connections.discard(self.connection)

    def log_message(self, *_):
        pass

    def _refuse(self, code, error):
        body = json.dumps({"error": error}).encode()
        self.send_response(code)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def _stream(self, request, steps):
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        for event in events(steps, request.body):
            match event:
                case "pause", until:
                    self._pause(until)
                case ("die",):
                    self.close_connection = True
                    return
                case _:
                    data = event if isinstance(event, str) else json.dumps(event)
                    chunk = f"data: {data}\n\n".encode()
                    self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))
                    if (
                        isinstance(event, dict)
                        and event.get("type") == "response.output_text.delta"
                    ):
                        request.deltas.append((time.monotonic(), event["delta"]))
        self.wfile.write(b"0\r\n\r\n")

    def _pause(self, until):
        is_event = isinstance(until, threading.Event)
        done, end_s = until if is_event else threading.Event(), time.monotonic()
        end_s += 3_600 if is_event else until
        while (left_s := end_s - time.monotonic()) > 0 and not done.wait(min(left_s, 0.02)):
            with suppress(BlockingIOError):
                if not self.connection.recv(1, socket.MSG_PEEK | socket.MSG_DONTWAIT):
                    raise ConnectionError("the client left")


class Backend(ThreadingHTTPServer):
    def __init__(self, script):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.script, self.prefill = script, [say("Yes")]
        self.requests, self.prefills, self.connections = [], [], set()
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.env = {"ANTIPHON_BACKEND_URL": self.url, "ANTIPHON_BACKEND_KEY": KEY}

    def kill(self):
        """As if its process had died."""
        self.shutdown()
        self.server_close()
        for connection in list(self.connections):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)


@contextmanager
def scripted(script=lambda request: [say("It is done.")]):
    backend = Backend(script)
    threading.Thread(target=backend.serve_forever, args=(0.01,), daemon=True).start()
    try:
        yield backend
    finally:
        backend.kill()
