"""A real API server with etcd, on loopback. With no kubelet or controller, it runs no pod."""

import json
import secrets
import ssl
import subprocess
import time
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import httpx
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

from load.delegation.llama import free_port
from tests.deploy.programs import need


@dataclass
class Kubernetes:
    api: httpx.Client
    authority: Path
    config: Path


@contextmanager
def running_kubernetes(folder):
    token, port = secrets.token_hex(16), free_port()
    store, peers = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
    (folder / "tokens").write_text(f"{token},admin,admin,system:masters\n")
    pem = serialization.Encoding.PEM, serialization.PrivateFormat.TraditionalOpenSSL
    key = ec.generate_private_key(ec.SECP256R1()).private_bytes(*pem, serialization.NoEncryption())
    (folder / "key").write_bytes(key)
    options = {
        "etcd": f"--listen-client-urls={store} --advertise-client-urls={store} "
        f"--listen-peer-urls={peers} --initial-advertise-peer-urls={peers} "
        f"--initial-cluster=default={peers}",
        "kube-apiserver": f"--etcd-servers={store} --bind-address=127.0.0.1 --secure-port={port} "
        "--advertise-address=127.0.0.1 --endpoint-reconciler-type=none --cert-dir=. "
        "--token-auth-file=tokens --authorization-mode=RBAC "
        "--service-cluster-ip-range=10.96.0.0/24 "
        "--service-account-issuer=https://127.0.0.1 --service-account-key-file=key "
        "--service-account-signing-key-file=key",
    }
    url, authority = f"https://127.0.0.1:{port}", folder / "apiserver.crt"
    config = {
        "clusters": [
            {"name": "a", "cluster": {"server": url, "certificate-authority": str(authority)}}
        ],
        "users": [{"name": "a", "user": {"token": token}}],
        "contexts": [{"name": "a", "context": {"cluster": "a", "user": "a"}}],
        "current-context": "a",
    }
    (folder / "config").write_text(json.dumps(config))
    with ExitStack() as stack:
        log = stack.enter_context((folder / "log").open("wb"))
        for program, flags in options.items():
            command = [need(program), *flags.split()]
            process = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log)
            stack.enter_context(process)
            stack.callback(process.kill)
        deadline, headers = time.monotonic() + 180, {"Authorization": f"Bearer {token}"}
        while True:
            assert process.poll() is None and time.monotonic() < deadline, Path(
                log.name
            ).read_text()
            with suppress(OSError, httpx.TransportError):
                trust = ssl.create_default_context(cafile=authority)
                client = httpx.Client(
                    base_url=url, verify=trust, headers=headers, trust_env=False, timeout=60
                )
                if stack.enter_context(client).get("/readyz").is_success:
                    break
            time.sleep(0.5)
        yield Kubernetes(client, authority, folder / "config")
