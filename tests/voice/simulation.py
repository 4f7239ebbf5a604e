"""A call with the real composed engine on a supplied clock, so that load cannot change a result."""

import numpy as np

from antiphon.api.cli.talk.audio import RATE_HZ
from antiphon.inference.link.audio import FRAME_MS, FRAME_SAMPLES
from antiphon.inference.link.entries import Context, Policy, Said, Setup, Task, Word
from antiphon.inference.link.messages import ReplyTiming
from antiphon.inference.link.pcm import from_pcm, to_pcm
from load.conversation.cases import SHORT_REPLIES
from load.signals import Span, Track, gain, sounds


class Call:
    """One model step runs per frame, which is about what two cores manage."""

    def __init__(self, engine, compute, instructions=SHORT_REPLIES, entries=(), tools=(), **setup):
        setup = {"voice": "ljspeech"} | setup
        self.session = engine.open(
            Setup("antiphon-composed", instructions=instructions, **setup),
            [Policy(tools=tools), *entries],
        )
        self.microphone, self.speaker = Track(RATE_HZ), Track(RATE_HZ)
        self.notes = []
        self.now_ms = 0
        self.frames_per_step = 1
        self.echo_taps = []  # (delay in ms, gain in dB)
        self._engine, self._compute = engine, compute
        self._random = np.random.default_rng(0)

    def step(self):
        frame = Span(self.now_ms, self.now_ms + FRAME_MS)
        audio = self.microphone.between(*frame)
        audio += gain(-65) * self._random.standard_normal(FRAME_SAMPLES, np.float32)
        for delay_ms, gain_db in self.echo_taps:
            audio += gain(gain_db) * self.speaker.between(*frame.shifted(-delay_ms))
        index = self.now_ms // FRAME_MS
        (spoken,) = self._engine.step([(self.session, index, to_pcm(audio))])
        if isinstance(spoken, Exception):
            raise spoken
        self.now_ms += FRAME_MS
        self.speaker.mix((index + 1) * FRAME_SAMPLES, from_pcm(spoken.pcm))
        self.notes += [(self.now_ms, note) for note in spoken.notes]
        if index % self.frames_per_step == 0:
            self._compute.run_step()

    def wait(self, duration_ms):
        for _ in range(int(duration_ms) // FRAME_MS):
            self.step()

    def until(self, condition, most_ms=30_000):
        deadline_ms = self.now_ms + most_ms
        while not condition():
            assert self.now_ms < deadline_ms, f"heard {self.heard()!r}, said {self.said()!r}"
            self.step()

    def say(self, clip):
        self.microphone.mix(self.now_ms * RATE_HZ // 1000, clip.samples)
        span = clip.speech.shifted(self.now_ms)
        self.until(lambda: self.now_ms >= span.end_ms, span.end_ms + FRAME_MS)
        return span

    def append(self, kind, text, task=None):
        self.session.add_context(1, Context(kind, text, task))

    def direct(self, *directions):
        for direction in directions:
            self.session.direct(direction)

    def hand_over(self, clip):
        """Says something that must become a task, and returns that once it is final."""
        before = len(self.tasks("final"))
        self.say(clip)
        self.until(lambda: len(self.tasks("final")) > before, 3000)
        return self.tasks("final")[-1]

    def noted(self, kind):
        return [(at_ms, note) for at_ms, note in self.notes if isinstance(note, kind)]

    def tasks(self, stage):
        return [task for _, task in self.noted(Task) if task.stage == stage]

    def outcomes(self):
        return {said.speech: said.outcome for _, said in self.noted(Said)}

    def await_sound(self):
        self.until(lambda: self.sounds(self.now_ms - FRAME_MS), 10_000)

    def reply(self):
        """Waits for a whole reply, and returns its text."""
        since_ms = self.now_ms
        self.await_sound()
        self.until(lambda: not self.sounds(self.now_ms - 900), 120_000)
        return self.said(since_ms)

    def ask(self, clip):
        self.say(clip)
        return self.reply()

    def sounds(self, since_ms=0):
        played = self.speaker.between(since_ms, self.now_ms)
        return [span.shifted(since_ms) for span in sounds(played)]

    def words(self, role, since_ms=0):
        return [
            (at_ms, note)
            for at_ms, note in self.notes
            if isinstance(note, Word) and note.role == role and at_ms > since_ms
        ]

    def heard(self, since_ms=0):
        return " ".join(word.text for _, word in self.words("user", since_ms))

    def said(self, since_ms=0):
        return " ".join(word.text for _, word in self.words("assistant", since_ms))

    def replies(self):
        return len(self.noted(ReplyTiming))
