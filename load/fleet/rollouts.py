"""Times kill switches and rollbacks, and checks that callers hear nothing of a faulty shadow.

    python -m load.fleet.rollouts [switch] [stall] [fail] [crash] [slow] [stutter]

It uses the test cluster, one of whose three workers is a candidate that answers with a buzz.
"""

import argparse
import random
import statistics
import tempfile
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from tests.api import wire
from tests.api.client import Call
from tests.fleet.cluster import until
from tests.rollout.stage import BUZZ, CANDIDATE, SOUND, Stage, running_stage, speak_until

CALLS_EACH, SWITCHES = 5, 10
# A call has left the candidate once it has had this many frames without a buzz.
_CLEAR_FRAMES = 10


def hear_buzz(calls: Sequence[Call]) -> list[bool]:
    return [BUZZ in call.frames[-_CLEAR_FRAMES:] for call in calls]


def last_buzz_s(calls: Sequence[Call]) -> float:
    """Waits until nobody hears the candidate, and returns when someone last did."""
    heard, last_s = 0, time.monotonic()
    while any(hear_buzz(calls)):
        if (count := sum(call.frames[-1] == BUZZ for call in calls)) or heard:
            heard, last_s = count, time.monotonic()
        time.sleep(0.01)
    return last_s


def switches(stage: Stage) -> None:
    times_s: list[float] = []
    chance = random.Random(0)
    with stage.calls(CALLS_EACH) as calls:
        for _ in range(SWITCHES):
            stage.switch(True, *SOUND)
            until(lambda: all(hear_buzz(calls)))
            # In every other round the calls have nowhere to go, which takes longest.
            stranded = len(times_s) % 2
            stage.switch(bool(stranded), *SOUND)
            time.sleep(0.5 + chance.random() * 0.4)
            asked_s = time.monotonic()
            stage.switch(True, CANDIDATE)
            times_s.append(last_buzz_s(calls) - asked_s)
            stage.switch(False, *SOUND)
            # The calls catch up on what they missed, so that no round starts with a backlog.
            time.sleep(1)
            stage.switch(False, CANDIDATE)
    for name, some in ("with another worker", times_s[::2]), ("with no other", times_s[1::2]):
        print(f"Switch, {name}: median {statistics.median(some):.2f} s, worst {max(some):.2f} s")


def shadow(stage: Stage, fault: str) -> None:
    with stage.shadowing() as report, stage.calls(CALLS_EACH) as calls:
        until(lambda: report()["candidate"]["sessions"] == len(calls))
        stage.set_fault(fault)
        said = speak_until(calls, lambda: report()["candidate"]["errors"] == len(calls))
        changed = sum(wire.sounding(call.frames) != said for call in calls)
        starts = [call.frames.index(said[0]) for call in calls]
        gaps = sum(
            call.frames.index(said[-1]) + 1 - start - len(said)
            for call, start in zip(calls, starts, strict=True)
        )
        print(
            f"Shadow, {fault}: {changed} of {len(calls)} calls differ. "
            f"Of {len(said) * len(calls)} frames, {gaps} were silence that was filled in."
        )


def rollback(stage: Stage, fault: str) -> None:
    stage.insist("rollouts", engine="echo", version="v2", stages=[50])
    time.sleep(1)
    stage.set_fault(fault)
    began_s = time.monotonic()
    with stage.calls(CALLS_EACH) as calls:
        while (ramp := stage.operate("GET", "rollouts/echo"))["status"] == "running":
            assert time.monotonic() - began_s < 60, ramp
            time.sleep(0.1)
        print(f"Rollback, {fault}: after {time.monotonic() - began_s:.1f} s. {ramp['reason']}")
        until(lambda: not any(hear_buzz(calls)))
        for call in calls:
            call.assert_echoes()
    stage.set_fault("")


def main() -> None:
    measures: dict[str, Callable[[Stage], None]] = {"switch": switches}
    measures |= {fault: partial(shadow, fault=fault) for fault in ("stall", "fail", "crash")}
    measures |= {fault: partial(rollback, fault=fault) for fault in ("slow", "stutter")}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measures", nargs="*", choices=measures)
    chosen = parser.parse_args().measures or measures
    with tempfile.TemporaryDirectory() as folder, running_stage(Path(folder)) as stage:
        for name in chosen:
            measures[name](stage)


if __name__ == "__main__":
    main()
