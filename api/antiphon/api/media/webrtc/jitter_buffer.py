"""Turns Opus packets that come late, out of order or never into one frame per tick.

A missing packet is waited for only while none has come after it, and the last sound is drawn out
meanwhile. Once a later one is here, it is rebuilt from that one's FEC, or concealed. Delay that
built up is won back by cutting pauses, and in speech by cutting pitch periods.
"""

import math
from bisect import bisect_left
from typing import NamedTuple

from antiphon.api.media.input_buffer import FRAME_S
from antiphon.api.media.lateness import HYSTERESIS_S, Lateness
from antiphon.api.media.levels import PauseDetector, rms
from antiphon.api.media.webrtc import opus
from antiphon.api.media.webrtc.stretch import WINDOW_BYTES, Sustain, shorten
from antiphon.inference.link.audio import FRAME_BYTES, FRAME_SAMPLES, SAMPLE_RATE_HZ, SILENCE

RTP_RATE_HZ = 48_000
# Beyond either, the newest packet is dropped.
MAX_BACKLOG_S, MAX_PACKETS = 10, 1_024
# A timestamp this far ahead of the clock, or behind the newest, starts a new timeline.
_JUMP_AHEAD_S, _JUMP_BACK_S = 1, 3
# Bounds the decoding in one tick.
_MOST_CUT_FRAMES = 8
# While packets keep going missing, a cut would soon be undone, and each change harms the sound.
_CALM_S = 2
# As a share of the level before the loss.
_FAINTEST_CONCEALMENT = 0.3


def ticks_between(earlier: int, later: int) -> int:
    """Of two RTP timestamps, which wrap at 32 bits."""
    return (later - earlier + (1 << 31)) % (1 << 32) - (1 << 31)


class _Packet(NamedTuple):
    """`place` counts the link's samples from the start of the stream."""

    place: int
    samples: int
    payload: bytes


class JitterBuffer:
    def __init__(self) -> None:
        self._decoder = opus.Decoder()
        self._lateness = Lateness()
        self._pauses = PauseDetector()
        self._packets: list[_Packet] = []
        # The timestamp, its unwrapped count and the arrival of the packet that is furthest ahead.
        self._newest: tuple[int, int, float] | None = None
        # The place of the first sample that is not decoded yet, once play has begun.
        self._next: int | None = None
        self._ready = b""
        self._past = bytes(WINDOW_BYTES)
        self._sustain: Sustain | None = None
        self._just_shortened = False
        self._popped_s = 0.0
        self._missed_s = -math.inf

    @property
    def delay_s(self) -> float:
        """How long the last frame waited, if it was as punctual as the latest packet."""
        if self._next is None:
            return 0.0
        place_s = (self._next - len(self._ready) // 2 - FRAME_SAMPLES) / SAMPLE_RATE_HZ
        return self._popped_s - place_s - self._lateness.latest_offset_s

    def push(self, timestamp: int, payload: bytes, now_s: float, continues: bool = True) -> None:
        """Unless it `continues` the earlier timestamps, it starts a new timeline."""
        if not (samples := opus.duration_samples(payload)):
            return
        place, packets = self._locate(timestamp, now_s, continues), self._packets
        self._lateness.arrived(place / SAMPLE_RATE_HZ, now_s)
        if self._next is not None and place + samples <= self._next:
            return
        if not packets:
            packets.append(_Packet(place, samples, payload))
        elif (
            len(packets) < MAX_PACKETS
            and place - packets[0].place <= MAX_BACKLOG_S * SAMPLE_RATE_HZ
        ):
            at = bisect_left(packets, (place,))
            if at == len(packets) or packets[at].place != place:
                packets.insert(at, _Packet(place, samples, payload))

    def pop(self, now_s: float) -> bytes:
        """This tick's frame. No bytes mean silence."""
        self._popped_s = now_s
        if self._next is None:
            if not self._packets:
                return b""
            self._next = self._packets[0].place
        self._fill(now_s)
        if self._is_behind(now_s):
            self._catch_up(now_s)
        elif odd_bytes := len(self._ready) % FRAME_BYTES:
            self._trim(odd_bytes, now_s)
        frame, self._ready = self._ready[:FRAME_BYTES], self._ready[FRAME_BYTES:]
        self._past = self._past[FRAME_BYTES:] + frame
        self._pauses.follow(frame)
        return b"" if frame == SILENCE else frame

    def _locate(self, timestamp: int, now_s: float, continues: bool) -> int:
        last_timestamp, last_count, last_s = self._newest or (timestamp, 0, now_s)
        step = ticks_between(last_timestamp, timestamp)
        if not (continues and -_JUMP_BACK_S < step / RTP_RATE_HZ < now_s - last_s + _JUMP_AHEAD_S):
            step = max(1, round((now_s - last_s) / FRAME_S)) * round(FRAME_S * RTP_RATE_HZ)
        if step >= 0:
            self._newest = timestamp, last_count + step, now_s
        return (last_count + step) * SAMPLE_RATE_HZ // RTP_RATE_HZ

    def _overdue_s(self, now_s: float) -> float:
        return self._lateness.overdue_s((self._next or 0) / SAMPLE_RATE_HZ, now_s)

    def _gap_samples(self) -> int:
        """What is missing before the first packet, in whole steps."""
        gap = max(0, self._packets[0].place - (self._next or 0))
        return gap - gap % opus.STEP_SAMPLES

    def _is_behind(self, now_s: float) -> bool:
        """Whether the audio after this tick's is due already."""
        return bool(self._packets) and self._overdue_s(now_s) >= HYSTERESIS_S

    def _fill(self, now_s: float) -> None:
        while (lacking := FRAME_BYTES - len(self._ready)) > 0:
            if self._packets and (
                self._overdue_s(now_s) >= 0 or not (self._pauses.in_pause or self._gap_samples())
            ):
                self._decode(now_s)
            else:
                self._draw_out(lacking // 2)

    def _catch_up(self, now_s: float) -> None:
        for _ in range(_MOST_CUT_FRAMES):
            while len(self._ready) < WINDOW_BYTES and self._is_behind(now_s):
                self._decode(now_s)
            if len(self._ready) < WINDOW_BYTES:
                return
            if not self._cut_pause(FRAME_BYTES):
                # Every other tick, which speeds speech up by about a quarter.
                self._just_shortened = not self._just_shortened
                if self._just_shortened:
                    self._ready = shorten(self._ready)
                return
            if not self._is_behind(now_s):
                return

    def _trim(self, odd_bytes: int, now_s: float) -> None:
        """Stretching leaves part of a frame, which is only delay."""
        if not self._cut_pause(odd_bytes) and now_s - self._missed_s > _CALM_S:
            self._ready = shorten(self._ready, odd_bytes)

    def _cut_pause(self, count_bytes: int) -> bool:
        if spare := self._pauses.is_spare(self._ready[:count_bytes]):
            self._ready = self._ready[count_bytes:]
        return spare

    def _decode(self, now_s: float) -> None:
        """Adds the first packet's audio, or deals with some of what is missing before it."""
        assert self._next is not None
        first, gap = self._packets[0], self._gap_samples()
        if not gap:
            self._add(self._decoder.decode(self._packets.pop(0).payload))
            self._next = first.place + first.samples
            return
        self._missed_s = now_s
        lost = gap - (first.samples if opus.has_fec(first.payload) else 0)
        late_frames = int((self._overdue_s(now_s) - HYSTERESIS_S) / FRAME_S)
        if lost <= 0:
            self._add(self._decoder.recover(first.payload, samples := gap))
        elif late_frames > 0:
            # Made-up sound is worth no delay.
            samples = min(lost, late_frames * FRAME_SAMPLES)
        elif pcm := self._conceal(samples := min(lost, FRAME_SAMPLES)):
            self._add(pcm)
        else:
            self._draw_out(samples)
        self._next += samples

    def _conceal(self, samples: int) -> bytes:
        # SILK drops a sound that its encoder took for noise at once, and fades the next frame in.
        level = rms((self._past + self._ready)[-FRAME_BYTES:])
        return self._decoder.conceal_unless_faint(samples, level * _FAINTEST_CONCEALMENT)

    def _draw_out(self, samples: int) -> None:
        self._missed_s = self._popped_s
        self._sustain = self._sustain or Sustain(self._past + self._ready)
        self._ready += self._sustain.more(samples)

    def _add(self, pcm: bytes) -> None:
        if self._sustain:
            pcm, self._sustain = self._sustain.lead_into(pcm), None
        self._ready += pcm
