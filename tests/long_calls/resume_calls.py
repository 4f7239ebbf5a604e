"""Resumable calls to real servers, through the official client."""

import json
import socket
from contextlib import contextmanager

from websockets.exceptions import InvalidStatus

from tests.api import wire
from tests.api.client import Call, eventually, sdk

RESUME = {"resume": True, "events": True}


class Line(Call):
    """It starts from what an `earlier` connection knew."""

    def __init__(self, connection, earlier=None):
        self.earlier = earlier
        if earlier:
            self.id, self.token = earlier.id, earlier.token
        super().__init__(connection)

    @property
    def history(self):
        return [*(self.earlier.history if self.earlier else ()), *self.events]

    @property
    def after(self):
        return max(event.get("sequence_number", 0) for event in self.history)

    def got(self, kind):
        return [event for event in self.history if event["type"] == kind]

    def cut(self):
        """As a network would, with no close frame."""
        self.connection._connection.socket.shutdown(socket.SHUT_RDWR)
        self.ended()

    def _read(self):
        self.connection.recv_bytes = self._numbered(self.connection.recv_bytes)
        super()._read()

    def _numbered(self, receive):
        """Less its number, each event must be official or our own."""

        def receive_official():
            while True:
                event = json.loads(message := receive())
                if event["type"] == "session.output_audio.delta":
                    return message
                bare = {name: value for name, value in event.items() if name != "sequence_number"}
                wire.official(json.dumps(bare), opted_in=True)
                self.events.append(event)

        return receive_official


@contextmanager
def resumable(server, key=None, **session):
    with sdk(server, key) as client, client.live.connect() as connection:
        line = Line(connection)
        line.start(**{"antiphon": RESUME} | session)
        line.token = line.expect("antiphon.session.resumable")["token"]
        yield line


@contextmanager
def resumed(server, earlier, key=None, token=None, **query):
    options = {
        "extra_query": {"resume": earlier.id, "after": earlier.after} | query,
        "extra_headers": {"Antiphon-Resume-Token": earlier.token if token is None else token},
    }
    with sdk(server, key) as client, client.live.connect(**options) as connection:
        line = Line(connection, earlier)
        line.opening = line.expect("antiphon.session.resumed")
        yield line


def refusal(opening):
    """The status and the code of a connection that is refused."""
    try:
        with opening:
            return None
    except InvalidStatus as error:
        return error.response.status_code, json.loads(error.response.body)["error"]["code"]


def resumed_when_up(stack, server, earlier, key=None):
    """Tries for as long as the server says to."""

    def attempt():
        try:
            return stack.enter_context(resumed(server, earlier, key))
        except InvalidStatus as error:
            assert error.response.status_code == 503, error.response.body

    return eventually(attempt)
