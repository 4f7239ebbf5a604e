"""Clients below the SDK, for what it would never do."""

import json
import socket
from urllib.parse import urlsplit

from websockets.frames import Frame, Opcode
from websockets.sync.client import connect


def websocket(server, path="/live/sessions", key=None):
    url = server.base_url.replace("http", "ws", 1) + path
    headers = {"Authorization": f"Bearer {key or server.key}"}
    return connect(url, additional_headers=headers, proxy=None)


def tcp(server):
    url = urlsplit(server.base_url)
    return socket.create_connection((url.hostname, url.port), timeout=20)


def upgrade_request(server):
    return (
        "GET /v1/live/sessions HTTP/1.1\r\nHost: localhost\r\n"
        f"Authorization: Bearer {server.key}\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
        "Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\nSec-WebSocket-Version: 13\r\n\r\n"
    ).encode()


def upgraded(server):
    client = tcp(server)
    client.sendall(upgrade_request(server))
    read_until(client, b"\r\n\r\n")
    return client


def text_frame(event):
    return Frame(Opcode.TEXT, json.dumps(event).encode()).serialize(mask=True)


def read_until(client, wanted):
    received = b""
    while wanted not in received:
        received += (data := client.recv(1 << 16))
        assert data, f"closed after {received[-300:]}"
    return received
