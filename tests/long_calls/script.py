"""A seeded client for the witness engine, whose commands depend only on the frame's index."""

import random

from antiphon.inference.link.audio import FRAME_BYTES
from tests.api import wire


def play(line, seed, index):
    chance = random.Random(seed * 1_000_003 + index)
    line.send(wire.audio(chance.randbytes(FRAME_BYTES)))
    roll = chance.random()
    if roll < 0.02:
        line.send(wire.append(chance.choice(["thinking", "instructions"]), f"Note {index}."))
    elif roll < 0.03:
        line.send({"type": "antiphon.speech.say", "text": f"Line {index}."})


def sound_of(line):
    return [(frame.index, frame.pcm) for frame in line.outputs]
