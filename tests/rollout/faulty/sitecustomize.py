"""Makes the workers of version v2 faulty, when this folder is on PYTHONPATH.

Their `echo` answers with a buzz, so a caller who hears it can tell. The file that
ANTIPHON_TEST_FAULT names says what else is wrong: "slow", "stutter", "fail", "stall" or "crash".
"""

import os
import sys

if "antiphon.inference" in sys.orig_argv and os.environ.get("ANTIPHON_WORKER_VERSION") == "v2":
    import time
    from pathlib import Path

    from antiphon.inference.echo import EchoEngine
    from antiphon.inference.engine import Spoken
    from antiphon.inference.link.audio import FRAME_BYTES

    # A tenth more than a frame's time.
    SLOW_STEP_S = 0.022
    STUTTER_S = 0.12
    FAULT = Path(os.environ["ANTIPHON_TEST_FAULT"])

    def step(engine, batch):
        while (fault := FAULT.read_text()) == "stall":
            time.sleep(0.02)
        if fault == "crash":
            os._exit(1)
        if fault == "slow":
            time.sleep(SLOW_STEP_S)
        if fault == "stutter":
            time.sleep(STUTTER_S * (batch[0][1] % 100 == 0))
            # A buzz has no pauses, so media would keep the first delay as a buffer.
            return sound_step(engine, batch)
        if fault == "fail":
            return [RuntimeError("It was asked to fail.")] * len(batch)
        return [Spoken(b"\x7f" * FRAME_BYTES, spoken.notes) for spoken in sound_step(engine, batch)]

    sound_step, EchoEngine.step = EchoEngine.step, step
