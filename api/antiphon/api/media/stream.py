"""A running session's two directions of audio, and all that is timed by them. It does no I/O."""

from collections import deque
from collections.abc import Callable

from msgspec.structs import replace

from antiphon.api.conversation.captions import Captions
from antiphon.api.conversation.journal import Journal
from antiphon.api.media.input_buffer import InputBuffer
from antiphon.api.media.levels import Gain
from antiphon.api.media.pacer import Frame, Pacer
from antiphon.api.protocol.config import SessionConfig
from antiphon.api.protocol.server_events import ReplyTimed, ServerEvent
from antiphon.inference.link.audio import FRAME_BYTES, FRAME_MS, SILENCE
from antiphon.inference.link.entries import Word
from antiphon.inference.link.messages import OutputFrame, ReplyTiming

# An event, or one frame in the link's format, where no bytes mean silence.
type ClientOutput = ServerEvent | bytes


class Stream:
    def __init__(
        self, config: SessionConfig, journal: Journal, emit: Callable[[ClientOutput], None]
    ) -> None:
        self.frames = 0
        self.muted = False
        self.input = InputBuffer()
        self.pacer = Pacer()
        self._journal, self._emit = journal, emit
        self._gain = Gain(config.audio.output.gain_db)
        self._own_events = bool(config.antiphon and config.antiphon.events)
        self._captions = Captions()
        self._clip: deque[bytes] = deque()
        # The engine's audio for earlier frames than this gave way to a clip.
        self._engine_from = 0

    @property
    def playing_clip(self) -> bool:
        return bool(self._clip)

    def hear(self, pcm: bytes, now_s: float) -> None:
        # Silenced on arrival: what came before a mute is heard, and what came during it never is.
        self.input.push(bytes(len(pcm)) if self.muted or self._clip else pcm, now_s)

    def play_clip(self, pcm: bytes) -> None:
        starts = range(0, len(pcm), FRAME_BYTES)
        self._clip.extend(pcm[at : at + FRAME_BYTES].ljust(FRAME_BYTES, b"\0") for at in starts)
        self._engine_from = self.frames
        self.input.discard()
        self.pacer.discard()

    def tick(self, now_s: float) -> bytes:
        """Advances one frame, and returns what the engine hears in it."""
        self.frames += 1
        self._send(self.pacer.tick(now_s))
        if self._clip:
            self._engine_from = self.frames
            while self.pacer.open_slots:
                pcm = self._clip.popleft() if self._clip else b""
                self._send(self.pacer.push(Frame(self.pacer.next_slot, pcm)))
        return self.input.pop(now_s)

    def take_output(self, frame: OutputFrame) -> None:
        if_sent: list[Word | ReplyTiming] = []
        for note in frame.notes:
            if isinstance(note, Word) and note.role == "user":
                self._record(note)
            elif isinstance(note, Word | ReplyTiming):
                if_sent.append(note)
        if frame.index >= self._engine_from:
            pcm = b"" if frame.pcm == SILENCE else frame.pcm
            self._send(self.pacer.push(Frame(frame.index, pcm, if_sent)))

    def _send(self, due: list[tuple[int, Frame]]) -> None:
        for slot, frame in due:
            self._emit(self._gain(frame.pcm))
            delay_ms = (slot - frame.slot) * FRAME_MS
            for note in frame.notes:
                if isinstance(note, Word):
                    start_ms, end_ms = note.start_ms + delay_ms, note.end_ms + delay_ms
                    self._record(replace(note, start_ms=start_ms, end_ms=end_ms))
                elif self._own_events:
                    self._emit(ReplyTimed(start_ms=slot * FRAME_MS, stages_ms=note.stages_ms))

    def _record(self, word: Word) -> None:
        self._journal.add(word)
        self._emit(self._captions.delta(word))
