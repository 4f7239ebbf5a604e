"""Times every way into telemetry, and appends the process's total to a file a few times a second.

The meter's own clock reads count against telemetry, so the figure errs on the high side.
"""

import os
import time

from antiphon.api.media.admission import Admission
from antiphon.api.media.switchboard import Switchboard
from antiphon.api.telemetry.recorder import Recorder
from antiphon.api.telemetry.trips import Trips
from antiphon.inference.scheduler import Scheduler
from antiphon.inference.stopwatch import Stopwatch

_total_s = 0.0


def _metered(owner, name, sign=1):
    inner = getattr(owner, name)

    def outer(*args):
        global _total_s
        start_s = time.thread_time()
        result = inner(*args)
        spent_s = time.thread_time() - start_s
        _total_s += sign * spent_s
        return result

    setattr(owner, name, outer)


def _reporting(owner, name, descriptor):
    inner = getattr(owner, name)

    def outer(*args):
        os.write(descriptor, b"%d %f\n" % (os.getpid(), _total_s))
        return inner(*args)

    setattr(owner, name, outer)


def start(path):
    for way in (
        (Recorder, "end_span"),
        (Recorder, "end"),
        (Admission, "end_span"),
        (Switchboard, "readings"),
        (Trips, "answered"),
        (Stopwatch, "handle"),
        (Stopwatch, "_probe"),
    ):
        _metered(*way)
    # The work that the stopwatch times is not its own.
    _metered(Scheduler, "handle", -1)
    descriptor = os.open(path, os.O_WRONLY | os.O_APPEND)
    _reporting(Switchboard, "_end_span", descriptor)
    _reporting(Stopwatch, "_end_span", descriptor)
