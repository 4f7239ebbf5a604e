"""Writes a gateway's configuration file, with the addresses at which clients reach its node.

A pod is told only its node's internal address, and most clouds put the public one behind NAT.
"""

import json
import os
import ssl
import sys
from pathlib import Path
from urllib.request import HTTPSHandler, ProxyHandler, Request, build_opener

ANNOTATION = "antiphon/public-ip"

account, target = map(Path, sys.argv[1:])
host, port = os.environ["KUBERNETES_SERVICE_HOST"], os.environ["KUBERNETES_SERVICE_PORT"]
server = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
request = Request(
    f"https://{server}/api/v1/nodes/{os.environ['NODE_NAME']}",
    headers={"Authorization": f"Bearer {(account / 'token').read_text()}"},
)
context = ssl.create_default_context(cafile=account / "ca.crt")
# The authorities of older clusters lack extensions that Python asks for by default.
context.verify_flags &= ~ssl.VERIFY_X509_STRICT
opener = build_opener(ProxyHandler({}), HTTPSHandler(context=context))
with opener.open(request, timeout=10) as response:
    node = json.load(response)


def of_type(kind):
    return [one["address"] for one in node["status"]["addresses"] if one["type"] == kind]


named = node["metadata"].get("annotations", {}).get(ANNOTATION, "").replace(",", " ").split()
addresses = named or of_type("ExternalIP") or of_type("InternalIP")
target.write_text(f"[gateway]\nadvertise = {json.dumps(addresses)}\n")
print("WebRTC clients will be sent to", *addresses)
