"""Renders the chart with the real Helm."""

import re
import subprocess
from functools import cache

import yaml

from tests.deploy.programs import DEPLOY, ROOT, need

CHART = DEPLOY / "helm/antiphon"
MANUAL = re.search(r"```yaml\n(.+?)```", (ROOT / "docs/deploy.md").read_text(), re.DOTALL)[1]
# What the defaults and the manual's example leave out.
THE_REST = """
image: {tag: "1.2", pullSecrets: [registry]}
region: "1"
spillOver: ["2", us-east]
migration: {enabled: false}
podMonitor: {enabled: true, labels: {release: prometheus}}
ingress: {enabled: true, host: voice.example.com, className: traefik, annotations: {a: b}}
gateway:
  media: 3
  udp: {port: 40000, lookUpAddress: false}
  settings:
    backend_models: {"gpt-*": "a$(POD_IP)$$b"}
    backend_timeout_s: 12.5
    webhook_allow: [10.1.0.0/16, 10.2.0.0/16]
  env: [{name: AWS_REGION, value: eu-west-1}]
  nodeSelector: {public: "yes"}
workerDefaults: {autoscaling: {enabled: true}}
workers:
  cpu: null
  echo: {models: [echo], capacity: 10, version: v2}
  fixed:
    gpus: 1
    maxSurge: 0
    cacheClaim: models
    runtimeClassName: nvidia
    tolerations: [{key: spot, operator: Exists}]
    autoscaling: {enabled: false}
"""
VALUES = {"defaults": "", "manual": MANUAL, "the rest": THE_REST}
SECRET = {
    "ANTIPHON_DATABASE_URL": "postgresql://antiphon:password@db.invalid/antiphon",
    "ANTIPHON_LINK_SECRET": 32 * "a",
    "ANTIPHON_ENCRYPTION_KEY": 32 * "b",
}
FIELDS = {
    "metadata.name": "antiphon-worker-cpu-5d9c7b8f64-x2x7q",
    "status.podIP": "10.0.0.9",
    "status.hostIP": "192.0.2.7",
}


def helm(*words, values=""):
    command = [need("helm"), *map(str, words), CHART, "--values", "-"]
    return subprocess.run(command, input=values, capture_output=True, text=True, timeout=300)


@cache
def render(values):
    """Each object, under its kind and its name without the release's."""
    done = helm("template", "antiphon", values=values)
    assert done.returncode == 0, done.stderr
    return {
        (one["kind"], one["metadata"]["name"].removeprefix("antiphon-")): one
        for one in yaml.safe_load_all(done.stdout)
        if one
    }


def pod_of(workload):
    return workload["spec"]["template"]["spec"]


def launched(container, secret=SECRET, fields=FIELDS):
    """The arguments and variables that a kubelet would give it."""
    env = dict(secret) if "envFrom" in container else {}

    def expand(text):
        return re.sub(r"\$\$|\$\((\w+)\)", lambda found: env[found[1]] if found[1] else "$", text)

    for one in container["env"]:
        match one:
            case {"value": text}:
                env[one["name"]] = expand(text)
            case {"valueFrom": {"fieldRef": {"fieldPath": path}}}:
                env[one["name"]] = fields[path]
            case {"valueFrom": {"secretKeyRef": {"key": key, "optional": optional}}}:
                env[one["name"]] = secret.get(key, "") if optional else secret[key]
    return list(map(expand, container["args"])), env
