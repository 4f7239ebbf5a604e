"""A shadow on the real composed engine, on a supplied clock."""

import pytest

from antiphon.inference.link.entries import COMPOSED
from antiphon.inference.link.pcm import to_pcm
from load.voices import speak
from tests.api import wire
from tests.rollout.rig import Site, Worker
from tests.rollout.test_shadows import orders

pytestmark = pytest.mark.soak


def test_it_joins_in_mid_call_and_replies_while_the_caller_hears_only_echo(engines):
    site = Site(
        Worker("a", "v1", engines["echo"]),
        candidate := Worker("c", "v2", engines[COMPOSED], models=[COMPOSED]),
    )
    line = site.dial()
    site.run(2)
    site.order(**orders(engine=COMPOSED))
    line.send(wire.audio(question := to_pcm(speak("What is the capital of France?").samples)))
    for _ in range(1_000):
        site.run(0.02)
        engines.run_step()
        if site.evidence.candidate.replies:
            break
    assert (site.evidence.candidate.replies, site.evidence.candidate.errors) == (1, 0)
    assert len(b"".join(line.client.frames)) <= len(question) + 960
    assert [one["type"] for one in line.seen if "transcript" in one["type"]] == []
    site.order()
    site.deliver()
    assert not candidate.sessions
    engines.settle()
