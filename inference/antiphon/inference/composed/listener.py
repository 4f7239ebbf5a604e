"""The listening half of a session: frames in, the open utterance and certain words out."""

from collections import deque
from collections.abc import Sequence

from antiphon.inference.composed.compute import Compute, Job
from antiphon.inference.composed.dictation.clerk import Clerk
from antiphon.inference.composed.foreground import Foreground
from antiphon.inference.composed.hearing import Hearing, Sound
from antiphon.inference.composed.languages.tracker import Tracker
from antiphon.inference.composed.models.whisper import Heard, Whisper
from antiphon.inference.composed.utterance import PAUSE_MS, Utterance, Window
from antiphon.inference.link.audio import FRAME_MS
from antiphon.inference.link.entries import Word

# Soft first sounds come before the detector is sure of a voice.
_LEAD_IN_FRAMES = 20
# A quiet caller who talks over the first reply is noticed later still.
_LONGEST_LEAD_IN_FRAMES = 75
# The echo guard takes less than this to know a new echo.
_NEW_ECHO_MS = 500
# A pass that a reply or an interruption waits for goes before a draft, which it may overturn.
_URGENT_SLACK_MS, _CAPTION_SLACK_MS = -20, 60


class Listener:
    def __init__(self, whisper: Whisper, compute: Compute) -> None:
        self.hearing = Hearing()
        self.foreground = Foreground()
        self.languages = Tracker()
        self.utterance: Utterance | None = None
        self.clerk = Clerk(whisper)
        self._compute = compute
        self._lead_in = deque[Sound](maxlen=_LONGEST_LEAD_IN_FRAMES)
        self._reading: tuple[Window, Job[Heard]] | None = None

    def hear(self, pcm: bytes, now_ms: int, overlapping: bool, said: Sequence[str]) -> list[Word]:
        """`said` holds our own words that could be coming back in the open utterance."""
        if (utterance := self._sift(pcm, now_ms, overlapping, may_open=True)) is None:
            return []
        words = []
        if self._reading and (heard := self._reading[1].poll()):
            written, dictation_ms = self.clerk.take_down(heard, utterance.earlier_text)
            words = utterance.read(self._reading[0], written, said, dictation_ms)
            self.languages.read(heard)
            self._reading = None
        if window := utterance.next_window(self._reading is not None, overlapping):
            self._stop_reading()
            slack_ms = _URGENT_SLACK_MS if window.paused or overlapping else _CAPTION_SLACK_MS
            read = self.clerk.reader(window)
            steps = self.languages.listen(read, utterance.caller.voiced_ms, window.paused)
            self._reading = window, self._compute.submit(steps, lambda: slack_ms)
        return words + utterance.flush(closing=False)

    def overhear(self, pcm: bytes, now_ms: int, from_ms: float) -> None:
        """Keeps the sound that another instance is reading, from `from_ms` on, but reads none."""
        if utterance := self._sift(pcm, now_ms, False, may_open=now_ms >= from_ms):
            utterance.forget_before(int(min(from_ms, now_ms)))

    def _sift(self, pcm: bytes, now_ms: int, overlapping: bool, may_open: bool) -> Utterance | None:
        """Faint speech that proves to be the caller's comes again, from its start."""
        sounds = self.foreground.sift(self.hearing.hear(pcm), bool(self.utterance), overlapping)
        if len(sounds) > 1:
            self._lead_in.clear()
        for offset, sound in enumerate(sounds, 1 - len(sounds)):
            self._take(sound, now_ms + offset * FRAME_MS, may_open)
        return self.utterance

    def _take(self, sound: Sound, now_ms: int, may_open: bool) -> Utterance | None:
        if sound.new_echo:
            self._lead_in.clear()
            if self.utterance and now_ms - self.utterance.started_ms < _NEW_ECHO_MS:
                self.close_utterance()
        if self.utterance:
            self.utterance.add(sound)
            # If a reply closes the turn here, the soft start of the next word may be in this pause.
            if self.utterance.caller.quiet_ms > PAUSE_MS:
                self._lead_in.append(sound)
            else:
                self._lead_in.clear()
        else:
            self._lead_in.append(sound)
            if not (sound.voiced and may_open):
                return None
            while len(self._lead_in) > _LEAD_IN_FRAMES and not self._lead_in[0].doubtful:
                self._lead_in.popleft()
            self.utterance = Utterance(self._lead_in, now_ms)
            self._lead_in.clear()
        return self.utterance

    def close_utterance(self) -> list[Word]:
        utterance, self.utterance = self.utterance, None
        self.languages.forget()
        if utterance:
            self.foreground.close(had_words=utterance.caller.verdict == "words")
        self._stop_reading()
        return utterance.flush(closing=True) if utterance else []

    def _stop_reading(self) -> None:
        if self._reading:
            self._reading[1].cancel()
            self._reading = None
