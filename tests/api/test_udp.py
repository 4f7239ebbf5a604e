"""Where media listens, and what clients are told."""

import argparse

import pytest

from antiphon.api.cli import udp
from antiphon.api.cli.errors import CommandError
from load.network import candidates
from tests.api.webrtc.raw import RawPeer, udp_socket
from tests.server import running_server


@pytest.mark.parametrize(
    ("text", "ip", "port"),
    [
        ("203.0.113.7", "203.0.113.7", None),
        (" 203.0.113.7:3478 ", "203.0.113.7", 3478),
        ("2001:db8::7", "2001:db8::7", None),
        ("[2001:DB8::7]", "2001:db8::7", None),
        ("[2001:db8::7]:3478", "2001:db8::7", 3478),
    ],
)
def test_an_address_is_read_with_or_without_its_port(text, ip, port):
    address = udp.advertised(text)
    assert (str(address.ip), address.port) == (ip, port)


@pytest.mark.parametrize("text", ["voice.example", "0.0.0.0", "203.0.113.7:0", "203.0.113.7:x", ""])
def test_an_address_that_no_client_could_use_is_refused(text):
    with pytest.raises(argparse.ArgumentTypeError):
        udp.advertised(text)


def test_a_busy_port_is_an_error_only_if_it_was_chosen():
    with udp_socket() as busy:
        port = busy.getsockname()[1]
        with pytest.raises(CommandError, match=f"UDP port {port} is in use"):
            udp.bind("127.0.0.1", port, True, [])
        with udp.bind("127.0.0.1", port, False, []) as other:
            assert udp.addresses(other, 0, []) == [other.getsockname()] != [busy.getsockname()]


def test_each_media_process_advertises_its_own_port_and_takes_its_share(tmp_path):
    serve = "--models", "echo", "--media", 2, "--advertise", "127.0.0.1", "127.0.0.2:4000"
    with running_server(tmp_path, *serve) as server, RawPeer(server) as one, RawPeer(server) as two:
        for peer in one, two:
            assert peer.start().connect().payload()
        assert one.address != two.address
        mapped = {candidates(peer.answer)[1] for peer in (one, two)}
        assert mapped == {("127.0.0.2", 4000), ("127.0.0.2", 4001)}
