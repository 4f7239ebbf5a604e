"""A small native model with random weights. It needs only torch, so it also runs on a GPU host."""

import dataclasses
import math
import os

import numpy as np
import torch

from antiphon.inference.native.model import shapes, tokens
from antiphon.inference.native.model.batcher import UNFORCED, Batcher
from antiphon.inference.native.model.language import LanguageModel, Sampling
from antiphon.inference.native.model.runner import Options, Runner
from antiphon.inference.native.model.weights import random_weights

# More threads only get in each other's way on a model this small.
torch.set_num_threads(1)
# The reference would spend half a minute compiling.
os.environ["NO_TORCH_COMPILE"] = "1"

CPU = torch.device("cpu")
SHAPE = dataclasses.replace(shapes.SMALL, window_frames=100)
GREEDY = Sampling(text_top_k=1, audio_top_k=1)


def language_weights(shape=SHAPE):
    return random_weights(shapes.language_manifest(shape), CPU, torch.float32)


def codec_weights(shape=SHAPE):
    return random_weights(shapes.codec_manifest(shape.codec), CPU, torch.float32)


class Rig:
    def __init__(self, weights=None, sessions=4, device=CPU, shape=SHAPE, **options):
        language, codec = (
            {name: tensor.to(device) for name, tensor in each.items()}
            for each in (weights or language_weights(shape), codec_weights(shape))
        )
        self.model = LanguageModel(language, shape)
        self.runner = Runner(self.model, codec, Options(shape.window_frames, sessions, **options))
        self.batcher = Batcher(self.runner)

    def open(self, steps, pinned_frames=0, seed=0):
        lane = self.batcher.open(*split(steps, pinned_frames), seed)
        while self.batcher.prefill(math.inf):
            pass
        return lane

    def run(self, lane, audio, forced=None):
        """The steps of one session, alone in the batch."""
        forced = [UNFORCED] * len(audio) if forced is None else forced
        pairs = zip(audio, forced, strict=True)
        return np.stack([self.batcher.step([(lane, *pair)])[0].tokens for pair in pairs])

    def watch_logits(self):
        """A list that gains the first row's logits, all nine joined, at each step."""
        seen, sample = [], self.model.sample

        def spy(*arguments):
            said, logits = sample(*arguments)
            seen.append(torch.cat(logits, 1)[0])
            return said, logits

        self.model.sample = spy
        return seen


def split(steps, pinned_frames):
    return tokens.Prompt(steps[:pinned_frames], pinned_frames), steps[pinned_frames:]


def prompt(length=20, seed=0):
    text = np.random.default_rng(seed).integers(4, SHAPE.text_tokens, length - 6)
    return tokens.to_steps(tokens.text_frames(text.tolist()))


def noise(steps, seed=0):
    shape = steps, shapes.STEP_SAMPLES
    return np.random.default_rng(seed).standard_normal(shape, np.float32) * np.float32(0.5)


def hearing(steps):
    """Forces the caller's codes of these steps, and leaves the rest to be sampled."""
    forced = np.array(steps, np.int32)
    forced[:, : tokens.CALLER] = tokens.FREE
    return forced
