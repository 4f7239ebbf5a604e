"""Gives a test server's `echo` engine words, in the place of speech models.

With this folder on PYTHONPATH, a `session.thinking.append` of "user: Hello there." or
"assistant: Hi." is reported as that speaker's words, one each frame, after those before it.
"""

import sys

if "antiphon.inference" in sys.orig_argv:
    from collections import defaultdict, deque

    from antiphon.inference.echo import EchoEngine, EchoSession
    from antiphon.inference.link.audio import FRAME_MS
    from antiphon.inference.link.entries import Word

    PAUSE_FRAMES = 16
    scripts, add_context, step = defaultdict(deque), EchoSession.add_context, EchoEngine.step

    def take_line(session, number, context):
        role, _, text = context.text.partition(": ")
        if role in ("user", "assistant"):
            scripts[session] += [(role, word) for word in text.split(" ")] + [None] * PAUSE_FRAMES
        add_context(session, number, context)

    def step_with_words(engine, batch):
        for session, index, _ in batch:
            if scripts[session] and (said := scripts[session].popleft()):
                session._notes.append(Word(*said, index * FRAME_MS, (index + 1) * FRAME_MS))
        return step(engine, batch)

    EchoSession.add_context, EchoEngine.step = take_line, step_with_words
