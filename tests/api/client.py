"""A call through the official Python client, with every event checked against its types."""

import base64
import json
import threading
import time
from contextlib import contextmanager

import httpx
from openai import OpenAI
from websockets.exceptions import ConnectionClosed

from tests.api import wire

PATIENCE_S = 20


def eventually(probe):
    """Returns the first true result of `probe`."""
    deadline = time.monotonic() + PATIENCE_S
    while not (result := probe()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return result


def rest(server, path, method="GET", key=None, headers=(), **body):
    """`path` counts from the server's root. An empty `key` sends none."""
    key = server.key if key is None else key
    headers = dict(headers) | ({"Authorization": f"Bearer {key}"} if key else {})
    url = server.base_url.removesuffix("/v1") + path
    return httpx.request(method, url, headers=headers, trust_env=False, timeout=PATIENCE_S, **body)


def failure(response):
    error = response.json()["error"]
    assert error.keys() == {"type", "code", "message", "param"}
    return response.status_code, error["code"]


def stored(server, call):
    return rest(server, f"/v1/live/sessions/{call.id}").json()


def wait_until_ready(server):
    eventually(lambda: rest(server, "/health/ready").status_code == 200)


class Call:
    def __init__(self, connection):
        self.connection = connection
        self.frames, self.events = [], []
        self.close_code = None
        self._seen = 0
        self._fault = None
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def send(self, event):
        self.connection.send_raw(json.dumps(event) if isinstance(event, dict) else event)

    def expect(self, kind):
        """The next event other than audio and usage, which must be of this type."""
        eventually(lambda: self._fault or len(self.events) > self._seen)
        assert not self._fault, self._fault
        event = self.events[self._seen]
        self._seen += 1
        if event["type"] == "session.usage.updated" != kind:
            return self.expect(kind)
        assert event["type"] == kind, event
        return event

    def error(self):
        return self.expect("error")["error"]

    def start(self, **session):
        self.connection.session.start(session={"model": "echo"} | session)
        self.session = self.expect("session.started")["session"]
        self.id = self.session["id"]

    def assert_echoes(self):
        spoken, mark = wire.speech(5), len(self.frames)
        self.send(wire.audio(b"".join(spoken)))
        eventually(lambda: wire.sounding(self.frames[mark:])[-5:] == spoken)

    def ended(self):
        """Waits for the connection to close, and returns its close code."""
        self._reader.join(PATIENCE_S)
        assert not self._reader.is_alive() and not self._fault, self._fault
        return self.close_code

    def close(self):
        self.connection.session.close()
        closed = self.expect("session.closed")
        assert self.ended() == 1000
        return closed

    def _read(self):
        opted_in = False
        try:
            while True:
                event = wire.official(self.connection.recv_bytes(), opted_in)
                if event["type"] == "session.started":
                    opted_in = event["session"].get("antiphon", {}).get("events")
                if event["type"] == "session.output_audio.delta":
                    self.frames.append(base64.b64decode(event["delta"]))
                else:
                    self.events.append(event)
        except ConnectionClosed as closed:
            self.close_code = closed.rcvd.code if closed.rcvd else 1006
        except Exception as fault:
            self._fault = fault


def sdk(server, key=None):
    return OpenAI(base_url=server.base_url, api_key=key or server.key, max_retries=0)


@contextmanager
def connected(server, key=None):
    with sdk(server, key) as client, client.live.connect() as connection:
        call = Call(connection)
        yield call
    call.ended()


@contextmanager
def calling(server, key=None, **session):
    with connected(server, key) as call:
        call.start(**session)
        yield call
