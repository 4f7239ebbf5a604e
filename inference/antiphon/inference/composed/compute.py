"""One thread runs the models for all sessions, a step at a time, the most urgent step first.

Each model run uses every core, so two at once would only slow both. Work is instead cut into steps
of a few tens of milliseconds. Recognition, generation and synthesis interleave at that grain, and
the frame clock, on its own thread, waits for none of them.
"""

import math
import threading
from collections.abc import Callable
from typing import Any

from antiphon.inference.composed.models.runtime import Steps

IDLE = math.inf


class Job[Result]:
    """`slack_ms` says how long the next step can wait, or IDLE while it need not run at all."""

    def __init__(self, steps: Steps[Result], slack_ms: Callable[[], float]) -> None:
        self.slack_ms = slack_ms
        self.over = False
        self._steps = steps
        self._result: Result | None = None
        self._fault: Exception | None = None

    def poll(self) -> Result | None:
        """The result, once there is one. Raises what the work raised."""
        if self._fault:
            raise self._fault
        return self._result

    def cancel(self) -> None:
        """No further step starts, though one may be running."""
        self.over = True

    def release(self) -> None:
        """Lets go of the work's memory now: its owner holds the job, so the two form a cycle."""
        self._steps.close()
        self.slack_ms = lambda: IDLE

    def advance(self) -> None:
        try:
            next(self._steps)
        except StopIteration as stop:
            self._result, self.over = stop.value, True
        except Exception as fault:
            self._fault, self.over = fault, True


class Compute:
    def __init__(self) -> None:
        self._jobs: list[Job[Any]] = []
        self._changed = threading.Condition()

    def submit[Result](self, steps: Steps[Result], slack_ms: Callable[[], float]) -> Job[Result]:
        job = Job(steps, slack_ms)
        with self._changed:
            self._jobs.append(job)
        return job

    def wake(self) -> None:
        """Call after each frame: new jobs and changes of slack take effect then."""
        with self._changed:
            if self._jobs:
                self._changed.notify()

    def run_step(self) -> bool:
        """Runs the most urgent step, the oldest job's among equals. False if there is none."""
        if job := min(self.runnable(), key=lambda job: job.slack_ms(), default=None):
            job.advance()
        return job is not None

    def run_forever(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(self.runnable)
            self.run_step()

    def runnable(self) -> list[Job[Any]]:
        with self._changed:
            for ended in [job for job in self._jobs if job.over]:
                self._jobs.remove(ended)
                ended.release()
            return [job for job in self._jobs if job.slack_ms() < IDLE]
