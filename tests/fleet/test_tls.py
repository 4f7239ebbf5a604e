"""Who may open a link between machines."""

import ssl
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from antiphon.inference.link.tls import client_context, server_context


def handshake(connecting, listening):
    up, down = ssl.MemoryBIO(), ssl.MemoryBIO()
    ends = connecting.wrap_bio(down, up), listening.wrap_bio(up, down, server_side=True)
    for end in ends * 3:
        with suppress(ssl.SSLWantReadError):
            end.do_handshake()
    ends[0].write(b"hello")
    return ends[1].read(), ends[0].version()


def test_the_same_secret_opens_it():
    assert handshake(client_context("one"), server_context("one")) == (b"hello", "TLSv1.3")


def test_another_secret_or_none_does_not():
    keyless = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    keyless.check_hostname, keyless.verify_mode = False, ssl.CERT_NONE
    for connecting in client_context("other"), keyless:
        with pytest.raises(ssl.SSLError) as caught:
            handshake(connecting, server_context("one"))
        assert not isinstance(caught.value, ssl.SSLWantReadError)


def test_a_certificate_is_no_substitute_for_the_secret(tmp_path):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name.from_rfc4514_string("CN=worker")
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now, now + timedelta(1))
    pem, form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    (path := tmp_path / "worker.pem").write_bytes(
        key.private_bytes(pem, form, serialization.NoEncryption())
        + builder.sign(key, hashes.SHA256()).public_bytes(pem)
    )
    listening = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    listening.load_cert_chain(path)
    with pytest.raises(ssl.SSLCertVerificationError):
        handshake(client_context("one"), listening)
