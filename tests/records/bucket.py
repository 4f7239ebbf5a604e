"""S3 servers on loopback: a small fake, and SeaweedFS for the soak tests."""

import json
import re
import shutil
import socket
import subprocess
import threading
from contextlib import ExitStack, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

import httpx

from tests.api.client import eventually

ACCESS_KEY, SECRET_KEY = "antiphon-test", "antiphon-test-secret"
WEED = shutil.which("weed")


def bucket_env(port):
    return {
        "ANTIPHON_RECORDINGS": "s3://calls/audio",
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
        "AWS_ACCESS_KEY_ID": ACCESS_KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET_KEY,
    }


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def _serve(self):
        url, bucket = urlsplit(self.path), self.server
        query, objects = parse_qs(url.query, keep_blank_values=True), bucket.objects
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if bucket.refusing or f"Credential={ACCESS_KEY}/" not in self.headers["Authorization"]:
            return self._answer(403)
        match self.command:
            case "PUT" if "partNumber" in query:
                bucket.parts[url.path][int(query["partNumber"][0])] = body
            case "PUT":
                objects[url.path] = body
            case "POST" if "uploads" in query:
                bucket.parts[url.path] = {}
                return self._answer(200, b"<Result><UploadId>1</UploadId></Result>")
            case "POST" if "delete" in query:
                keys = re.findall("<Key>(.*?)</Key>", body.decode())
                for key in keys:
                    objects.pop(f"{url.path}/{key}", None)
                deleted = "".join(f"<Deleted><Key>{key}</Key></Deleted>" for key in keys)
                return self._answer(200, f"<DeleteResult>{deleted}</DeleteResult>".encode())
            case "POST":
                parts = bucket.parts.pop(url.path)
                objects[url.path] = b"".join(parts[number] for number in sorted(parts))
                return self._answer(200, b'<Result><ETag>"1"</ETag></Result>')
            case "DELETE":
                objects.pop(url.path, None)
            case _ if url.path not in objects:
                return self._answer(404)
            case "GET" if "Range" in self.headers:
                first, last = map(int, re.findall(r"\d+", self.headers["Range"]))
                whole = objects[url.path]
                about = {"Content-Range": f"bytes {first}-{last}/{len(whole)}"}
                return self._answer(206, whole[first : last + 1], about)
            case _:
                return self._answer(200, objects[url.path])
        return self._answer(200)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = _serve

    def _answer(self, status, body=b"", headers=()):
        self.send_response(status)
        about = {"Content-Length": len(body), "ETag": '"1"'} | dict(headers)
        for name, value in (about | {"Last-Modified": self.date_time_string()}).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def log_message(self, *_):
        pass


@contextmanager
def fake_bucket():
    """`objects` has its contents by path, and while it is `refusing` every answer is a 403."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as bucket:
        bucket.objects, bucket.parts, bucket.refusing = {}, {}, False
        bucket.env = bucket_env(bucket.server_port)
        threading.Thread(target=bucket.serve_forever, args=[0.02]).start()
        try:
            yield bucket
        finally:
            bucket.shutdown()


@contextmanager
def real_bucket(folder):
    """Yields the environment of an empty bucket, on a server that checks signatures."""
    names = [
        f"{part}.port{kind}"
        for part in ("master", "volume", "filer", "s3")
        for kind in ("", ".grpc")
    ]
    with ExitStack() as held:
        probes = [held.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in names]
        ports = {name: one.getsockname()[1] for name, one in zip(names, probes, strict=True)}
    keys = [{"accessKey": ACCESS_KEY, "secretKey": SECRET_KEY}]
    user = {"name": "antiphon", "credentials": keys, "actions": ["Admin", "Read", "Write", "List"]}
    (config := folder / "s3.json").write_text(json.dumps({"identities": [user]}))
    command = [WEED, "server", "-s3", f"-s3.config={config}", f"-dir={folder}"]
    command += ["-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false"]
    command += ["-master.volumeSizeLimitMB=256", "-volume.max=32"]
    command += [f"-{name}={port}" for name, port in ports.items()]

    def made():
        with suppress(httpx.TransportError):
            url = f"http://127.0.0.1:{ports['filer.port']}/buckets/calls/"
            created = httpx.post(url, trust_env=False).status_code in (201, 409)
            return created and httpx.get(f"http://127.0.0.1:{ports['s3.port']}", trust_env=False)

    with (folder / "log").open("wb") as log:
        process = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log)
    try:
        eventually(made)
        yield bucket_env(ports["s3.port"])
    finally:
        process.kill()
        process.wait()
