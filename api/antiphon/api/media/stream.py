"""A running session's two directions of audio, and all that is timed by them. It does no I/O."""

import math
from collections import deque
from collections.abc import Callable
from typing import Protocol

from msgspec.structs import replace

from antiphon.api.conversation.captions import Captions
from antiphon.api.conversation.journal import Journal
from antiphon.api.conversation.scribe import Scribe
from antiphon.api.conversation.tape import Tape
from antiphon.api.media.codecs import Decoder
from antiphon.api.media.input_buffer import InputBuffer
from antiphon.api.media.levels import Gain
from antiphon.api.media.pacer import Frame, Pacer
from antiphon.api.protocol.config import SessionConfig
from antiphon.api.protocol.errors import ProtocolError
from antiphon.api.protocol.limits import MAX_BACKLOG_S, MAX_FIXTURE_S
from antiphon.api.protocol.parsing import decode_audio
from antiphon.api.protocol.server_events import (
    ReplyTimed,
    ServerEvent,
    TranscriptDelta,
    reflect_input,
    reflect_output,
)
from antiphon.inference.link.audio import FRAME_BYTES, FRAME_MS, SAMPLE_RATE_HZ, SILENCE
from antiphon.inference.link.entries import Word
from antiphon.inference.link.messages import OutputFrame, ReplyTiming

# An event, or one frame in the link's format, where no bytes mean silence.
type ClientOutput = ServerEvent | bytes

OVERFLOW_ERROR_INTERVAL_S = 1
# One second, since WebSocket clients refuse a message of a few megabytes.
_MOST_REFLECTED_BYTES = 50 * FRAME_BYTES


class Line(Protocol):
    """The input of a transport that does its own buffering."""

    @property
    def delay_s(self) -> float: ...

    def pop(self, now_s: float) -> bytes: ...


class Stream:
    def __init__(
        self,
        config: SessionConfig,
        journal: Journal,
        scribe: Scribe,
        tape: Tape | None,
        emit: Callable[[ClientOutput], None],
        on_word: Callable[[Word, TranscriptDelta], None],
        first_frame: int = 0,
    ) -> None:
        self.frames = self.first_frame = first_frame
        self.muted = False
        self.line: Line | None = None
        # Takes copies of the audio, as events, while a sideband listens.
        self.reflect: Callable[[bytes], None] | None = None
        self._input, self._decoder = InputBuffer(), Decoder(config.audio.format)
        self._overflow_reported_s = self._deaf_s = -math.inf
        self.pacer = Pacer()
        self.pacer.next_slot = first_frame
        self._journal, self._emit, self._on_word = journal, emit, on_word
        self._scribe, self.tape = scribe, tape
        self._gain = Gain(config.audio.output.gain_db)
        self._own_events = bool(config.antiphon and config.antiphon.events)
        self._captions = Captions()
        self._clip: deque[bytes] = deque()
        # The engine's audio for earlier frames than this gave way to a clip.
        self._engine_from = 0

    @property
    def playing_clip(self) -> bool:
        return bool(self._clip)

    @property
    def input_delay_s(self) -> float:
        """Until the engine has heard all the audio that has come."""
        return max(0.0, self.line.delay_s) if self.line else self._input.backlog_s

    def hear(self, encoded: str, now_s: float) -> None:
        """Takes the audio of a WebSocket's event."""
        audio = decode_audio(encoded, self._decoder.sample_bytes)
        if self._input.backlog_s + len(audio) / self._decoder.bytes_per_s <= MAX_BACKLOG_S:
            pcm = self._decoder(audio)
            if self.reflect:
                for at in range(0, len(pcm), _MOST_REFLECTED_BYTES):
                    self.reflect(reflect_input(pcm[at : at + _MOST_REFLECTED_BYTES]))
            # Silenced on arrival: what came before a mute is heard, and what came in it never is.
            self._input.push(bytes(len(pcm)) if self.muted or self._clip else pcm, now_s)
        elif now_s - self._overflow_reported_s >= OVERFLOW_ERROR_INTERVAL_S:
            self._overflow_reported_s = now_s
            message = (
                "Audio is arriving faster than real time, and whatever is more than "
                f"{MAX_BACKLOG_S} seconds ahead is dropped. Send it as it would play."
            )
            raise ProtocolError("input_audio_overflow", message, "audio")

    def plug(self, line: Line | None) -> None:
        """A connection takes over. A WebSocket's has no `line`, and goes on from what waits."""
        self.line = line
        if line:
            self._input.discard()

    def refuse_during_clip(self, kind: str) -> None:
        if self._clip:
            raise ProtocolError("fixture_active", f"'{kind}' is not allowed while a fixture plays.")

    def play_clip(self, encoded: str) -> None:
        self.refuse_during_clip("session.output_audio.fixture.play")
        pcm = decode_audio(encoded, sample_bytes=2)
        if not 0 < len(pcm) <= 2 * SAMPLE_RATE_HZ * MAX_FIXTURE_S:
            message = f"A fixture must hold some audio, and at most {MAX_FIXTURE_S} seconds."
            raise ProtocolError("invalid_audio", message, "audio")
        starts = range(0, len(pcm), FRAME_BYTES)
        self._clip.extend(pcm[at : at + FRAME_BYTES].ljust(FRAME_BYTES, b"\0") for at in starts)
        self._engine_from = self.frames
        self._input.discard()
        self.pacer.discard()

    def tick(self, now_s: float, engine_awake: bool) -> bytes:
        """Advances one frame, and returns what the engine hears in it."""
        self.frames += 1
        self._scribe.tick(self.frames * FRAME_MS)
        self._send(self.pacer.tick(now_s))
        if self.muted or self._clip:
            self._deaf_s = now_s
        if self._clip or not engine_awake:
            self._engine_from = self.frames
            while self.pacer.open_slots:
                pcm = self._clip.popleft() if self._clip else b""
                self._send(self.pacer.push(Frame(self.pacer.next_slot, pcm)))
        pcm = self._pop_input(now_s)
        if self.tape:
            self.tape.caller.append(pcm)
        return pcm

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

    def close(self) -> None:
        self._scribe.close(self.pacer.late_frames)
        if self.tape:
            self.tape.close()

    def _pop_input(self, now_s: float) -> bytes:
        if self.line is None:
            return self._input.pop(now_s)
        pcm = self.line.pop(now_s)
        if self.reflect:
            self.reflect(reflect_input(pcm or SILENCE))
        # What was said while muted stays unheard, however long it was held up.
        return b"" if now_s - max(0.0, self.line.delay_s) <= self._deaf_s else pcm

    def _send(self, due: list[tuple[int, Frame]]) -> None:
        for slot, frame in due:
            self._emit(pcm := self._gain(frame.pcm))
            if self.tape:
                self.tape.assistant.append(pcm)
            if self.reflect:
                self.reflect(reflect_output(pcm or SILENCE, slot * FRAME_MS, (slot + 1) * FRAME_MS))
            delay_ms = (slot - frame.slot) * FRAME_MS
            for note in frame.notes:
                if isinstance(note, Word):
                    start_ms, end_ms = note.start_ms + delay_ms, note.end_ms + delay_ms
                    self._record(replace(note, start_ms=start_ms, end_ms=end_ms))
                    continue
                self._scribe.replied(slot * FRAME_MS, note.stages_ms, self.pacer.late_frames)
                if self._own_events:
                    self._emit(ReplyTimed(start_ms=slot * FRAME_MS, stages_ms=note.stages_ms))

    def _record(self, word: Word) -> None:
        self._journal.add(word)
        self._scribe.hear(word)
        self._emit(delta := self._captions.delta(word))
        self._on_word(word, delta)
