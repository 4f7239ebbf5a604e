"""Reads a server's metrics."""

import os
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

from tests.api.client import rest

METRICS_KEY = "metrics-key-for-tests"


def monitored(**more):
    """The environment of a server that can be scraped, and given the faults in faults/."""
    paths = [str(Path(__file__).with_name("faults")), os.environ.get("PYTHONPATH")]
    return {
        "ANTIPHON_METRICS_KEY": METRICS_KEY,
        "PYTHONPATH": os.pathsep.join(filter(None, paths)),
    } | more


class Scrape:
    def __init__(self, text):
        families = text_string_to_metric_families(text)
        self.text, self.samples = text, [one for family in families for one in family.samples]

    @classmethod
    def of(cls, server):
        return cls(rest(server, "/metrics", key=METRICS_KEY).raise_for_status().text)

    def find(self, name, **labels):
        named = (one for one in self.samples if one.name == f"antiphon_{name}")
        return [one for one in named if labels.items() <= one.labels.items()]

    def sum(self, name, **labels):
        return sum(one.value for one in self.find(name, **labels))

    def flagged(self, **labels):
        return {one.labels["worker"] for one in self.find("worker_outlier", **labels) if one.value}
