"""The loaded model, with all that its sessions share."""

import math
import os
from collections.abc import Mapping, Sequence

import numpy as np

from antiphon.inference.engine import StartError
from antiphon.inference.link.audio import FRAME_MS
from antiphon.inference.link.entries import Entry, Setup
from antiphon.inference.link.pcm import Samples, level_db
from antiphon.inference.native.checkpoint import Checkpoint
from antiphon.inference.native.model import tokens
from antiphon.inference.native.model.batcher import Batcher
from antiphon.inference.native.model.language import LanguageModel
from antiphon.inference.native.model.runner import Options, Runner
from antiphon.inference.native.model.shapes import CODEBOOK_SIZE, STEP_MS, STEP_SAMPLES
from antiphon.inference.native.model.tokens import Ints, Prompt
from antiphon.inference.native.prompt import Prompter
from antiphon.inference.native.stepper import BLOCK_FRAMES, Stepper

WINDOW_VARIABLE, BITS_VARIABLE = "ANTIPHON_NATIVE_WINDOW", "ANTIPHON_NATIVE_CACHE_BITS"
# The rest of each 80 ms is for prefill, dictation and the recogniser.
STEP_BUDGET_MS = 0.75 * STEP_MS
_SHORTEST_WINDOW_FRAMES = 500
# What else may hold up a step: a run of the recogniser, and the worker's other threads.
_HOLD_UP_MS = 15
# PersonaPlex takes its sample at -24 LUFS, which for speech is close to this plain level.
_SAMPLE_DBFS = -24


def read_options(checkpoint: Checkpoint, most_sessions: int) -> Options:
    longest = checkpoint.shape.window_frames
    window = os.environ.get(WINDOW_VARIABLE, "").strip() or str(longest)
    if not window.isdecimal() or not _SHORTEST_WINDOW_FRAMES <= int(window) <= longest:
        raise StartError(f"{WINDOW_VARIABLE} must be from {_SHORTEST_WINDOW_FRAMES} to {longest}.")
    if (bits := os.environ.get(BITS_VARIABLE, "").strip() or "16") not in ("8", "16"):
        raise StartError(f"{BITS_VARIABLE} must be 8 or 16.")
    return Options(int(window), most_sessions, eight_bit=bits == "8")


class Served:
    def __init__(
        self, checkpoint: Checkpoint, options: Options, samples: Mapping[str, Samples]
    ) -> None:
        """`samples` holds a few seconds of each voice."""
        self.tokenizer = checkpoint.tokenizer
        self._window_frames, self._text_tokens = options.window_frames, checkpoint.shape.text_tokens
        runner = Runner(
            LanguageModel(checkpoint.language, checkpoint.shape), checkpoint.codec, options
        )
        self.capacity, step_ms = runner.most_within(STEP_BUDGET_MS)
        self.lag_frames = min(BLOCK_FRAMES, math.ceil((step_ms + _HOLD_UP_MS) / FRAME_MS))
        batcher = Batcher(runner)
        self._voices = {
            name: _voice_frames(batcher, sample)
            for name, sample in (samples.items() if checkpoint.prompted else ())
        }
        self.stepper = Stepper(batcher, options.window_frames)

    def prompter(self, setup: Setup, entries: Sequence[Entry]) -> Prompter:
        voice = self._voices.get(setup.voice)
        return Prompter(
            self.tokenizer.encode, self._window_frames, voice, setup.instructions, entries
        )

    def piece(self, token: int) -> str:
        is_text = tokens.PAD < token < len(self.tokenizer)
        return str(self.tokenizer.id_to_piece(token)) if is_text else ""

    def checked(self, steps: Ints) -> Ints:
        """On a GPU, a token beyond its table would end every session."""
        limits = [self._text_tokens] + [CODEBOOK_SIZE] * (tokens.WIDTH - 1)
        if (steps >= limits).any():
            raise ValueError("the journal holds another model's tokens")
        return steps[-self._window_frames :]


def _voice_frames(batcher: Batcher, sample: Samples) -> Ints:
    sample = sample * np.float32(10 ** ((_SAMPLE_DBFS - level_db(sample)) / 20))
    lane = batcher.open(Prompt(tokens.text_frames([]), 0), [], 0)
    assert lane
    blocks = np.pad(sample, (0, -len(sample) % STEP_SAMPLES)).reshape(-1, STEP_SAMPLES)
    codes = np.concat([batcher.encode([(lane, block)]) for block in blocks])
    batcher.close(lane)
    return tokens.voice_frames(codes)
