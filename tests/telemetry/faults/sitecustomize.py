"""Alters a server's processes, when this folder is on its PYTHONPATH.

ANTIPHON_TEST_SLOW_WORKER names a worker whose `echo` takes 15 ms over each step. With
ANTIPHON_TEST_REPLIES, `echo` reports a reply's timing and hands a task over once a second.
ANTIPHON_TEST_METER names the file for meter.py.
"""

import os
import sys
import time

if "antiphon.inference" in sys.orig_argv:
    from antiphon.inference.echo import EchoEngine
    from antiphon.inference.link.entries import Task
    from antiphon.inference.link.messages import ReplyTiming

    is_slow = os.environ.get("ANTIPHON_TEST_SLOW_WORKER") in sys.orig_argv
    replies, sound_step = os.environ.get("ANTIPHON_TEST_REPLIES"), EchoEngine.step

    def step(engine, batch):
        if is_slow:
            time.sleep(0.015)
        results = sound_step(engine, batch)
        for (_, index, _), spoken in zip(batch, results, strict=True):
            if replies and index % 50 == 0:
                spoken.notes.append(ReplyTiming({"recognition": 120, "synthesis": 60}))
                spoken.notes.append(Task(index, "final", "Look it up.", 20 * index))
        return results

    EchoEngine.step = step

if path := os.environ.get("ANTIPHON_TEST_METER"):
    import meter

    meter.start(path)
