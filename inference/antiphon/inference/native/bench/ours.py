"""Our own step, through the batcher that serves calls, on caches filled by real prefill."""

import gc
import math
import time
from collections import deque
from contextlib import ExitStack

import numpy as np
import torch
from torch.nn import functional

from antiphon.inference.gpu.whisper import BatchedWhisper
from antiphon.inference.native.bench import results
from antiphon.inference.native.bench.recogniser import recognising
from antiphon.inference.native.bench.results import Curve, Live, LogitError, Point
from antiphon.inference.native.model import tokens
from antiphon.inference.native.model.attention import Cache
from antiphon.inference.native.model.batcher import UNFORCED, Batcher, Lane
from antiphon.inference.native.model.language import LanguageModel, Sampling
from antiphon.inference.native.model.pages import PAGE_FRAMES, Pages, pages_for
from antiphon.inference.native.model.runner import PASS_FRAMES, Runner
from antiphon.inference.native.model.shapes import CODEBOOK_SIZE, CODEBOOKS, STEP_MS
from antiphon.inference.native.model.tokens import Floats, Ints, Prompt

_COUNTS = 1, 8, 16, 32, 48, 64, 96, 128, 192
_PROMPT_TOKENS, _VOICE_FRAMES = 200, 64
_JOIN_EVERY_STEPS = 5
_STEP_S = STEP_MS / 1000


class Trial:
    """Every session has its own prompt, so none gains from the shared cache."""

    def __init__(self, runner: Runner) -> None:
        self._runner, self._batcher = runner, Batcher(runner)
        self._random = np.random.default_rng(0)
        self._lanes: list[Lane] = []

    def curve(self, full: bool, steps: int) -> Curve:
        runner, points = self._runner, []
        frames = runner.options.window_frames if full else 0
        for sessions in *(count for count in _COUNTS if count < runner.slots), runner.slots:
            self._set_sessions(sessions, frames)
            times_ms = results.time_steps(self._step, sessions, steps)
            held_pages = sum(len(lane.span.pages) for lane in self._lanes)
            idle_pages = runner.cache.data.shape[2] - held_pages
            used_bytes = torch.cuda.memory_reserved() - idle_pages * runner.page_bytes
            points.append(Point(sessions, *times_ms, max(0, used_bytes) / 1e9))
        return Curve("antiphon", runner.cache.data.dtype.itemsize * 8, frames, points)

    def live(
        self, sessions: int, steps: int, whisper: BatchedWhisper | None, dictated: bool
    ) -> Live:
        """With `dictated`, a quarter of the sessions are being made to say synthesised speech."""
        frames = self._runner.options.window_frames
        self._set_sessions(sessions, frames)
        steps_ms: list[float] = []
        prefills_ms: list[float] = []
        gc.freeze()
        with ExitStack() as beside_us:
            recognitions_ms = (
                beside_us.enter_context(recognising(whisper, sessions)) if whisper else []
            )
            clock_s = time.perf_counter() + _STEP_S * np.arange(1, steps + 1)
            joins_s = clock_s[::_JOIN_EVERY_STEPS]
            arrivals_s = deque(joins_s + self._random.random(len(joins_s)) * _STEP_S)
            guest = None
            for due_s in clock_s.tolist():
                audio = results.noise(sessions + 1, self._random)
                while (now_s := time.perf_counter()) < due_s:
                    if not guest and arrivals_s and now_s >= arrivals_s[0]:
                        guest = self._open(0)
                    if not self._batcher.prefill(due_s - now_s):
                        time.sleep(min(0.001, due_s - now_s))
                    elif guest and guest.live:
                        prefills_ms.append(float(time.perf_counter() - arrivals_s.popleft()) * 1000)
                        self._lanes.append(guest)
                self._step(audio)
                if dictated:
                    self._batcher.encode(list(zip(self._lanes[::4], audio, strict=False)))
                steps_ms.append((time.perf_counter() - due_s) * 1000)
                if guest and guest.live:
                    guest = None
                    self._batcher.close(self._lanes.pop())
            # Whoever is still waiting after a whole step counts with the wait so far.
            waits_s = (float(clock_s[-1] - at_s) for at_s in arrivals_s)
            prefills_ms += [wait_s * 1000 for wait_s in waits_s if wait_s > _STEP_S]
        gc.unfreeze()
        if guest:
            self._batcher.close(guest)
        beside = (
            " and ".join(["recogniser"] * bool(whisper) + ["dictation"] * dictated) or "nothing"
        )
        return Live(sessions, frames, beside, steps_ms, prefills_ms, recognitions_ms)

    def _step(self, audio: Floats) -> None:
        batch = [(lane, heard, UNFORCED) for lane, heard in zip(self._lanes, audio, strict=False)]
        if not all(stepped.sane for stepped in self._batcher.step(batch)):
            raise ArithmeticError("the model gave a number that is not finite")

    def _set_sessions(self, sessions: int, frames: int) -> None:
        while self._lanes and (len(self._lanes) > sessions or self._lanes[-1].span.frames < frames):
            self._batcher.close(self._lanes.pop())
        while len(self._lanes) < sessions:
            self._lanes.append(self._open(frames))
            while self._batcher.prefill(math.inf):
                pass

    def _open(self, frames: int) -> Lane:
        prompt = tokens.to_steps(self._prompt())
        # Calls of different ages, so that their pages turn over at different steps.
        past = max(0, frames - len(prompt)) + int(self._random.integers(PAGE_FRAMES)) * bool(frames)
        steps = _random_steps(self._runner.model, past, self._random)
        lane = self._batcher.open(Prompt(prompt, len(prompt)), steps, seed=len(self._lanes))
        assert lane, "the runner has room for each of its slots"
        return lane

    def _prompt(self) -> Ints:
        voice = self._random.integers(
            CODEBOOK_SIZE, size=(_VOICE_FRAMES, CODEBOOKS), dtype=np.int32
        )
        text = self._random.integers(self._runner.model.shape.text_tokens, size=_PROMPT_TOKENS)
        return np.concatenate([tokens.voice_frames(voice), tokens.text_frames(text.tolist())])


def logit_errors(model: LanguageModel) -> list[LogitError]:
    """Over all nine tokens of the last pass of a full window, with every token forced."""
    shape, size = model.shape, PASS_FRAMES[-1]
    frames = pages_for(shape.window_frames) * PAGE_FRAMES // size * size + size
    steps = _random_steps(model, frames + 1, np.random.default_rng(0))
    columns = torch.from_numpy(tokens.to_columns(steps, shape.text_tokens)).to(model.device)
    forced = torch.from_numpy(steps[frames - size : frames]).to(model.device)

    def logits(dtype: torch.dtype) -> list[torch.Tensor]:
        count = 2 * pages_for(frames)
        pages = Pages(count, shape.window_frames, size)
        cache = Cache(shape.temporal, count, PAGE_FRAMES, model.device, dtype)
        span = pages.open(0, steps[:0])
        for part in columns[:frames].split(size):
            row = torch.from_numpy(pages.grow(span, size)).to(model.device)
            states = model.read(part[None], row[None], cache, shape.window_frames)[0]
            pages.settle(span)
        return [x.float() for x in model.sample(states, forced, forced * 0.0, Sampling())[1]]

    exact, errors = logits(torch.float32), []
    for dtype in torch.bfloat16, torch.int8:
        pairs = list(zip(exact, logits(dtype), strict=True))
        figures = [
            [
                (b - a).norm() / a.norm(),
                functional.kl_div(b.log_softmax(1), a.softmax(1), reduction="batchmean"),
                (a.argmax(1) == b.argmax(1)).float().mean(),
            ]
            for a, b in pairs
        ]
        errors.append(LogitError(dtype.itemsize * 8, *torch.tensor(figures).mean(0).tolist()))
    return errors


def _random_steps(model: LanguageModel, count: int, random: np.random.Generator) -> Ints:
    limits = [model.shape.text_tokens] + [CODEBOOK_SIZE] * (tokens.WIDTH - 1)
    return random.integers(limits, size=(count, tokens.WIDTH), dtype=np.int32)
