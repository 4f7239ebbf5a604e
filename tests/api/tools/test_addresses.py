"""The guard on addresses. Only the last test opens a socket, and that is on loopback."""

import asyncio
import datetime
import socket
import ssl
import threading
from ipaddress import IPv4Address, IPv6Address, ip_network

import httpx2
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from hypothesis import given
from hypothesis import strategies as st

from antiphon.api.delegation.tools.addresses import Reach, literal
from antiphon.api.delegation.tools.sender import Broken, NotAllowed, NotSent, Sender, resolve
from tests.api.tools.hook import Hook

PUBLIC, PUBLIC_V6 = "93.184.215.14", "2606:2800:21f:cb07::1"
NOT_PUBLIC = [
    *("0.0.0.0", "127.0.0.1", "10.0.0.1", "172.16.0.1", "192.168.1.1", "100.64.0.1"),
    *("169.254.0.1", "192.0.0.1", "198.18.0.1", "224.0.0.1", "240.0.0.1", "255.255.255.255"),
    *("::", "::1", "fe80::1", "fe80::1%lo", "fc00::1", "fec0::1", "ff0e::1", "2001:db8::1"),
    *("::ffff:10.0.0.1", "::10.0.0.1", "::ffff:0:10.0.0.1", "64:ff9b::10.0.0.1"),
    *("64:ff9b:1::1", "2002:a00:1::", "2001:0:a00:1::"),
]


class Network(httpx2.AsyncBaseTransport):
    """Stands for both the resolver and the wire. Each look-up gets the next of `answers`."""

    def __init__(self, *answers, allow=(), faults=(), status=200):
        self.answers, self.faults, self.status = list(answers), list(faults), status
        self.looked_up, self.requests = [], []
        self.sender = Sender(Reach([*map(ip_network, allow)]), self.resolve, self)

    async def resolve(self, host):
        self.looked_up.append(host)
        if isinstance(answer := self.answers.pop(0), Exception):
            raise answer
        return answer

    async def handle_async_request(self, request):
        self.requests.append(request)
        if self.faults:
            raise self.faults.pop(0)
        headers = {"Location": "http://10.0.0.1/", "Set-Cookie": "a=b"}
        return httpx2.Response(self.status, headers=headers, stream=httpx2.ByteStream(b"{}"))

    def post(self, url="https://tools.test:8443/a?b=c"):
        return asyncio.run(self.sender.post(url, {}, b"{}"))

    @property
    def reached(self):
        return [request.url.host for request in self.requests]


@pytest.mark.parametrize("address", NOT_PUBLIC)
def test_nothing_is_sent_to_an_address_that_is_not_public(address):
    network = Network([address])
    for url in "http://tools.test", httpx2.URL(scheme="http", host=address):
        with pytest.raises(NotAllowed):
            network.post(str(url))
    assert network.looked_up == ["tools.test"] and not network.requests


@pytest.mark.parametrize("host", ["2130706433", "0x7f.1", "127.1", "localhost"])
def test_other_spellings_are_judged_by_what_they_resolve_to(host):
    with pytest.raises(NotAllowed):
        Network(["127.0.0.1"]).post(f"http://{host}/")


@given(st.integers(0, 2**32 - 1).map(IPv4Address))
def test_no_ipv6_wrapping_makes_an_address_public(address):
    wrapped = [f"{prefix}{address}" for prefix in ("::", "::ffff:", "::ffff:0:", "64:ff9b::")]
    wrapped.append(str(IPv6Address(0x2002 << 112 | int(address) << 80)))
    assert any(literal(one) in Reach() for one in wrapped) == (address in Reach())


@pytest.mark.parametrize("address", [PUBLIC, PUBLIC_V6])
def test_it_resolves_once_and_connects_to_the_checked_address(address):
    network = Network([address], ["127.0.0.1"])
    assert network.post().body == b"{}" and network.looked_up == ["tools.test"]
    (request,) = network.requests
    assert (request.url.host, request.url.port, request.url.raw_path) == (address, 8443, b"/a?b=c")
    assert request.headers["host"] == "tools.test:8443"
    assert request.extensions["sni_hostname"] == "tools.test"
    with pytest.raises(NotAllowed):
        network.post()


def test_it_follows_no_redirect_and_keeps_no_cookie():
    network = Network([PUBLIC], [PUBLIC], status=307)
    assert network.post().status == network.post().status == 307
    assert network.reached == [PUBLIC] * 2 and "cookie" not in network.requests[1].headers


def test_only_a_failure_to_connect_moves_on_and_only_to_a_checked_address():
    addresses = ["10.0.0.1", PUBLIC_V6, "127.0.0.1", PUBLIC]
    network = Network(addresses, faults=[httpx2.ConnectError("")])
    assert network.post().status == 200 and network.reached == [PUBLIC_V6, PUBLIC]
    network = Network(addresses, faults=[httpx2.ReadError("")])
    with pytest.raises(Broken):
        network.post()
    assert network.reached == [PUBLIC_V6]
    with pytest.raises(NotSent, match="resolve"):
        Network(OSError()).post()


def test_a_name_whose_server_hangs_holds_up_no_other(monkeypatch):
    released = threading.Event()

    def look_up(host, port, *args, **options):
        if host == "hangs.test":
            released.wait(10)
        return [(0, 0, 0, "", (PUBLIC, 0))]

    async def race():
        stuck = [asyncio.create_task(resolve("hangs.test")) for _ in range(256)]
        await asyncio.sleep(0)
        try:
            stuck.pop().cancel()
            assert await asyncio.wait_for(resolve("answers.test"), 3) == [PUBLIC]
        finally:
            released.set()
        assert await asyncio.gather(*stuck) == [[PUBLIC]] * 255

    monkeypatch.setattr(socket, "getaddrinfo", look_up)
    asyncio.run(race())


def test_the_operator_allows_networks(monkeypatch):
    network = Network(["10.2.0.1", "::ffff:10.1.2.3"], allow=["10.1.0.0/16"])
    assert network.post().status == 200 and network.reached == ["10.1.2.3"]
    monkeypatch.setenv("ANTIPHON_WEBHOOK_ALLOW", "10.1.0.0/16, ::1")
    reach = Reach.from_environment()
    assert [literal(one) in reach for one in ("10.1.0.9", "::1", "10.2.0.1")] == [True, True, False]
    monkeypatch.setenv("ANTIPHON_WEBHOOK_ALLOW", "intranet")
    with pytest.raises(ValueError, match=r"ANTIPHON_WEBHOOK_ALLOW.*intranet"):
        Reach.from_environment()


def test_the_certificate_is_checked_against_the_name(tmp_path, monkeypatch):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name, day = x509.Name.from_rfc4514_string("CN=tools.test"), datetime.timedelta(1)
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
        .add_extension(x509.SubjectAlternativeName([x509.DNSName("tools.test")]), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem, plain = serialization.Encoding.PEM, serialization.NoEncryption()
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, plain)
    (path := tmp_path / "tools.pem").write_bytes(certificate.public_bytes(pem) + private)
    (tls := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)).load_cert_chain(path)
    monkeypatch.setenv("SSL_CERT_FILE", str(path))
    sender = Sender(Reach([ip_network("127.0.0.1")]), Network(*[["127.0.0.1"]] * 2).resolve)

    async def post_to_both(port):
        assert (await sender.post(f"https://tools.test:{port}", {}, b"{}")).status == 200
        with pytest.raises(NotSent, match="certificate"):
            await sender.post(f"https://other.test:{port}", {}, b"{}")

    with Hook(tls=tls) as hook:
        asyncio.run(post_to_both(hook.port))
    assert len(hook.requests) == 1
