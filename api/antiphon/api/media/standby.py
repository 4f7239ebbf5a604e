"""Decides when a session with a wake policy needs a worker. Time is the count of frames."""

from collections import deque
from enum import Enum, auto

from antiphon.api.media.levels import rms
from antiphon.inference.link.audio import FRAME_MS, SAMPLE_RATE_HZ, SILENCE, Resampler
from antiphon.inference.link.entries import Bookmark, Replay, Word
from antiphon.inference.link.messages import OutputFrame
from antiphon.inference.link.pcm import from_pcm
from antiphon.inference.link.voice_detector import DETECTOR_RATE_HZ, VoiceDetector

FRAMES_PER_S = 1000 // FRAME_MS
# The engine hears this much from before the wake, because the detector is slow to be sure.
_LEAD_IN_FRAMES = 25
_MOST_BACKLOG_FRAMES = 3 * FRAMES_PER_S
# One verdict alone is often a click.
_SPEECH_VERDICTS = 2
# The detector rests while the level stays near the line's noise, or under about -56 dBFS.
_FAINT_RMS, _ABOVE_NOISE, _NOISE_RISE = 50.0, 1.5, 1.01
_FAINT_FRAMES = 10
# However short the idle timeout, a reply gets this long to begin: a wake rereads the history.
_REPLY_FRAMES = 30 * FRAMES_PER_S
_RETRY_FRAMES = 2 * FRAMES_PER_S


class Phase(Enum):
    ASLEEP = auto()
    WAKING = auto()
    AWAKE = auto()


class Standby:
    def __init__(self, threshold: float, idle_timeout_s: int | None) -> None:
        self.phase = Phase.ASLEEP
        self._threshold = threshold
        self._idle_frames = None if idle_timeout_s is None else idle_timeout_s * FRAMES_PER_S
        self._detector = VoiceDetector()
        self._resample = Resampler(SAMPLE_RATE_HZ, DETECTOR_RATE_HZ)
        self._backlog: deque[tuple[int, bytes]] = deque(maxlen=_MOST_BACKLOG_FRAMES)
        self._faint_frames = _FAINT_FRAMES
        self._faint_rms = _FAINT_RMS
        self._verdicts = self._index = self._retry_at = self._sleep_at = self._reply_due_at = 0

    def hear(self, index: int, pcm: bytes) -> None:
        self._index = index
        if self.phase is not Phase.AWAKE:
            self._backlog.append((index, pcm))
        if self.phase is Phase.ASLEEP:
            while len(self._backlog) > _LEAD_IN_FRAMES:
                self._backlog.popleft()
            if self._is_speech(pcm) and index >= self._retry_at:
                self.phase = Phase.WAKING
        elif self.phase is Phase.AWAKE and self._idle_frames is not None:
            # Until the last second, the engine's words tell of speech for free.
            if self._sleep_at - index <= FRAMES_PER_S and self._is_speech(pcm):
                self._stay_awake()
            elif index >= max(self._sleep_at, self._reply_due_at):
                self.phase = Phase.ASLEEP

    def follow(self, frame: OutputFrame) -> None:
        """The engine's sounds and words count as activity."""
        if self._idle_frames is None:
            return
        noted = any(not isinstance(note, Replay | Bookmark) for note in frame.notes)
        if noted or rms(frame.pcm) > 4 * _FAINT_RMS:
            self._stay_awake()
        for note in frame.notes:
            if isinstance(note, Word):
                self._reply_due_at = self._index + _REPLY_FRAMES if note.role == "user" else 0

    def expect_reply(self) -> None:
        self._reply_due_at = self._index + _REPLY_FRAMES
        if self.phase is Phase.ASLEEP:
            self.phase = Phase.WAKING

    def stay_ready(self) -> None:
        """Delegated work is in hand, whose result will need the voice."""
        self._stay_awake()
        if self.phase is Phase.ASLEEP and self._index >= self._retry_at:
            self.phase = Phase.WAKING

    def woke(self) -> list[tuple[int, bytes]]:
        """Returns the frames that the engine has missed, each with its index."""
        self.phase = Phase.AWAKE
        self._stay_awake()
        missed = list(self._backlog)
        self._backlog.clear()
        return missed

    def put_off(self) -> None:
        """No worker had room, so later speech must try again."""
        self.phase, self._retry_at = Phase.ASLEEP, self._index + _RETRY_FRAMES

    def _stay_awake(self) -> None:
        self._sleep_at = self._index + (self._idle_frames or 0)

    def _is_speech(self, pcm: bytes) -> bool:
        level = rms(pcm)
        self._faint_frames = self._faint_frames + 1 if level < self._faint_rms else 0
        self._faint_rms = max(_FAINT_RMS, min(level * _ABOVE_NOISE, self._faint_rms * _NOISE_RISE))
        if self._faint_frames > _FAINT_FRAMES:
            self._verdicts = 0
        elif (chance := self._detector.hear(from_pcm(self._resample(pcm or SILENCE)))) is not None:
            self._verdicts = self._verdicts + 1 if chance >= self._threshold else 0
        if found := self._verdicts >= _SPEECH_VERDICTS:
            # The detector may now rest for a while, and old verdicts must not count afterwards.
            self._verdicts, self._faint_frames = 0, _FAINT_FRAMES
        return found
