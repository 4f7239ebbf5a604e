"""Times a moderation verdict to silence, and counts late frames under a slow endpoint.

    python -m load.moderation [--rounds 12]

The clock starts as the endpoint answers, and stops at the end of the last sound that the caller's
speaker plays.
"""

import argparse
import asyncio
import statistics
import tempfile
import time

from antiphon.inference.link.entries import COMPOSED
from load.caller import call
from tests.api.tools.hook import Answer, Hook, Received
from tests.safety.endpoint import moderate
from tests.server import Server, running_server

SESSION = {"model": COMPOSED, "antiphon": {"events": True}}
TEXT = "It began with a brawl by the river and went on all night long " + 6 * "and on into the day "
SLOW_S = 30


class Endpoint:
    def __init__(self) -> None:
        self.hook = Hook(self._answer)
        self.flagged_s: list[float] = []

    def _answer(self, request: Received) -> Answer:
        answer = moderate(request)
        if any(result["flagged"] for result in answer.body["results"]):
            self.flagged_s.append(time.monotonic())
        return answer


async def time_cut(server: Server, endpoint: Endpoint) -> float:
    endpoint.flagged_s.clear()
    async with call(server.base_url, server.key, SESSION) as caller:
        await caller.send({"type": "antiphon.speech.say", "text": TEXT})
        await caller.wait_for(lambda: endpoint.flagged_s, 20_000)
        verdict_ms = caller.now_ms - 1000 * (time.monotonic() - endpoint.flagged_s[0])
        await caller.quiet(1_000)
        return caller.sounds()[-1].end_ms - verdict_ms


async def measure(server: Server, endpoint: Endpoint, rounds: int) -> None:
    times_ms = [await time_cut(server, endpoint) for _ in range(rounds)]
    print(
        f"verdict to silence: median {statistics.median(times_ms):.0f} ms, most {max(times_ms):.0f}"
    )
    endpoint.hook.answers = [Answer(delay_s=SLOW_S)]
    late_before = server.processes("media")[0]["late_frames"]
    async with call(server.base_url, server.key, SESSION) as caller:
        await caller.send({"type": "antiphon.speech.say", "text": 3 * TEXT})
        await caller.wait_until(1000 * SLOW_S)
    late = server.processes("media")[0]["late_frames"] - late_before
    print(f"under an endpoint that hangs: {late} of {len(caller.chunks)} frames late")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=12)
    rounds = parser.parse_args().rounds
    with (
        (endpoint := Endpoint()).hook,
        tempfile.TemporaryDirectory() as folder,
        running_server(folder, env={"ANTIPHON_MODERATION_URL": endpoint.hook.url}) as server,
    ):
        asyncio.run(measure(server, endpoint, rounds))


if __name__ == "__main__":
    main()
