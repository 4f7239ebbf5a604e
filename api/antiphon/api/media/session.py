"""One session's protocol state. It does no I/O and reads no clock.

Messages, ticks and the worker's answers go in. What follows from them collects in `to_client` and
`to_worker`, which the shell empties.
"""

import math
from collections.abc import Sequence
from enum import Enum, auto

from antiphon.api.conversation.journal import Caller, Ended, Journal, Metered, Started
from antiphon.api.media.appends import Appends
from antiphon.api.media.codecs import Decoder
from antiphon.api.media.stream import ClientOutput, Stream
from antiphon.api.protocol import client_events as commands
from antiphon.api.protocol import limits
from antiphon.api.protocol import server_events as events
from antiphon.api.protocol.config import SessionResource
from antiphon.api.protocol.errors import ProtocolError
from antiphon.api.protocol.names import resolve_model, resolve_voice
from antiphon.api.protocol.parsing import QuickAudio, decode_audio, parse
from antiphon.inference.link import messages as link
from antiphon.inference.link.audio import FRAME_MS, SAMPLE_RATE_HZ
from antiphon.inference.link.entries import Seed, Setup

FRAMES_PER_S = 1000 // FRAME_MS
OVERFLOW_ERROR_INTERVAL_S = 1


class State(Enum):
    WAITING = auto()
    """For a good `session.start`."""
    OPENING = auto()
    """The shell finds a worker, and holds the client's messages back meanwhile."""
    RUNNING = auto()
    CLOSED = auto()


class Session:
    """`unix_offset_s` turns the times that it is given into Unix times."""

    def __init__(
        self,
        session_id: str,
        caller: Caller,
        models: Sequence[str],
        now_s: float,
        unix_offset_s: float,
    ) -> None:
        self.id, self.epoch = session_id, 0
        self.state = State.WAITING
        self.journal = Journal(session_id)
        self.to_client: list[ClientOutput] = []
        self.to_worker: list[link.ToWorker] = []
        self._caller, self._models, self._unix_offset_s = caller, models, unix_offset_s
        self._deadline_s = now_s + limits.START_TIMEOUT_S
        self._appends = Appends(self.journal)
        self._stream: Stream | None = None
        self._clip_event_id: str | None = None
        self._overflow_reported_s = -math.inf

    @property
    def late_frames(self) -> int:
        return self._stream.pacer.late_frames if self._stream else 0

    @property
    def usage_s(self) -> int:
        """A second that has begun counts whole."""
        return math.ceil(self._stream.frames / FRAMES_PER_S) if self._stream else 0

    def receive(self, message: bytes, now_s: float) -> None:
        if self.state is State.CLOSED:
            return
        try:
            event = parse(message)
        except ProtocolError as error:
            self.report(error)
            return
        try:
            self._obey(event, now_s)
        except ProtocolError as error:
            self.report(error.about(event.event_id))

    def report(self, error: ProtocolError) -> None:
        if self.state is not State.CLOSED:
            self.to_client.append(events.ErrorEvent(error=error.body()))

    def open_request(self, offer: link.ModelOffer) -> link.Open:
        """What to ask of a worker that offers `model`. It raises for a voice that is lacking."""
        config = self.config
        voice = resolve_voice(config.audio.output.voice, offer.voices)
        self._setup = Setup(self.model, voice, config.instructions or "", config.speech_eagerness)
        self._seeds = [Seed(item.role, item.content[0].text) for item in config.input or ()]
        return link.Open(self.id, self.epoch, self._setup, [*self._seeds])

    def refuse_start(self, error: ProtocolError) -> None:
        self.report(error.about(self._start_event_id))
        self.state = State.WAITING

    def opened(self, now_s: float) -> None:
        unix_s = now_s + self._unix_offset_s
        self.state, self._deadline_s = State.RUNNING, now_s + limits.MAX_SESSION_S
        self._stream = Stream(self.config, self.journal, self.to_client.append)
        self._decoder = Decoder(self.config.audio.format)
        self._resource = SessionResource.model_construct(
            id=self.id, expires_at=int(unix_s) + limits.MAX_SESSION_S, **dict(self.config)
        )
        settings = self._resource.model_dump(exclude_none=True, exclude={"instructions", "input"})
        self.journal.add(Started(self._caller, self._setup, settings, unix_s))
        for seed in self._seeds:
            self.journal.add(seed)
        self.to_client.append(
            events.SessionSnapshot(
                type="session.started", session=self._resource, client_event_id=self._start_event_id
            )
        )

    def tick(self, now_s: float) -> link.InputFrame | None:
        if now_s >= self._deadline_s:
            self._expire(now_s)
        if self.state is not State.RUNNING or (stream := self._stream) is None:
            return None
        was_playing = stream.playing_clip
        pcm = stream.tick(now_s)
        if was_playing and not stream.playing_clip:
            self.to_worker.append(link.Hush(self.id, self.epoch, False))
            self._acknowledge("session.output_audio.fixture.played", self._clip_event_id)
        if stream.frames % FRAMES_PER_S == 0:
            self.journal.add(Metered(self.usage_s))
            if self.usage_s % limits.USAGE_INTERVAL_S == 0:
                self.to_client.append(events.UsageUpdated(usage=events.Usage(seconds=self.usage_s)))
        return link.InputFrame(self.id, self.epoch, stream.frames - 1, pcm)

    def take_output(self, frame: link.OutputFrame) -> None:
        if self.state is not State.RUNNING or self._stream is None:
            return
        self._stream.take_output(frame)
        for note in frame.notes:
            if isinstance(note, link.Applied | link.Rejected):
                outcome = self._appends.settle(note, frame.index * FRAME_MS)
                if isinstance(outcome, ProtocolError):
                    self.report(outcome)
                else:
                    self.to_client.append(outcome)

    def close(
        self,
        reason: events.CloseReason,
        now_s: float,
        error: ProtocolError | None = None,
        event_id: str | None = None,
    ) -> None:
        """Ends it from any state. Only the first call counts."""
        for fault in filter(None, [*self._appends.abandon(), error]):
            self.report(fault)
        if self.state is State.RUNNING:
            self.journal.add(Ended(reason, self.usage_s, now_s + self._unix_offset_s))
            usage = events.Usage(seconds=self.usage_s)
            self.to_client.append(
                events.SessionClosed(
                    reason=reason, session=self._resource, usage=usage, client_event_id=event_id
                )
            )
        self.state = State.CLOSED

    def _expire(self, now_s: float) -> None:
        if self.state is State.RUNNING:
            message = f"The session reached its limit of {limits.MAX_SESSION_S} seconds."
            self.close("expired", now_s, ProtocolError("session_expired", message))
        else:
            message = f"No session started within {limits.START_TIMEOUT_S} seconds of connecting."
            self.close("expired", now_s, ProtocolError("start_timeout", message))

    def _obey(self, event: commands.AnyClientEvent | QuickAudio, now_s: float) -> None:
        if isinstance(event, commands.SessionStart):
            self._start(event)
            return
        if (stream := self._stream) is None:
            message = f"'{event.type}' came before the session started. Send session.start first."
            raise ProtocolError("session_not_started", message)
        match event:
            case QuickAudio() | commands.AudioEvent() if event.type == "session.input_audio.append":
                self._hear(stream, event.audio, now_s)
            case QuickAudio() | commands.AudioEvent():
                self._play_fixture(stream, event.audio, event.event_id)
            case commands.Mute():
                stream.muted = event.type == "session.input_audio.mute"
                self._acknowledge(f"{event.type}d", event.event_id)
            case commands.ContextAppend():
                _refuse_during_fixture(stream, event.type)
                number, context = self._appends.add(event, stream.frames * FRAME_MS)
                self.to_worker.append(link.Append(self.id, self.epoch, number, context))
            case commands.SessionUpdate():
                changes = {name: value for name, value in event.session if value is not None}
                self._resource = self._resource.model_copy(update=changes)
                self.to_client.append(
                    events.SessionSnapshot(
                        type="session.updated",
                        session=self._resource,
                        client_event_id=event.event_id,
                    )
                )
            case commands.SessionClose():
                self.close("close_requested", now_s, event_id=event.event_id)

    def _start(self, event: commands.SessionStart) -> None:
        if self.state is not State.WAITING:
            raise ProtocolError("session_already_started", "session.start may be sent only once.")
        self.model = resolve_model(event.session.model, self._models)
        self.config, self._start_event_id = event.session, event.event_id
        self.state = State.OPENING

    def _hear(self, stream: Stream, encoded: str, now_s: float) -> None:
        audio = decode_audio(encoded, self._decoder.sample_bytes)
        if stream.input.backlog_s + len(audio) / self._decoder.bytes_per_s <= limits.MAX_BACKLOG_S:
            stream.hear(self._decoder(audio), now_s)
        elif now_s - self._overflow_reported_s >= OVERFLOW_ERROR_INTERVAL_S:
            self._overflow_reported_s = now_s
            message = (
                "Audio is arriving faster than real time, and whatever is more than "
                f"{limits.MAX_BACKLOG_S} seconds ahead is dropped. Send it as it would play."
            )
            raise ProtocolError("input_audio_overflow", message, "audio")

    def _play_fixture(self, stream: Stream, encoded: str, event_id: str | None) -> None:
        _refuse_during_fixture(stream, "session.output_audio.fixture.play")
        pcm = decode_audio(encoded, sample_bytes=2)
        if not 0 < len(pcm) <= 2 * SAMPLE_RATE_HZ * limits.MAX_FIXTURE_S:
            message = f"A fixture must hold some audio, and at most {limits.MAX_FIXTURE_S} seconds."
            raise ProtocolError("invalid_audio", message, "audio")
        stream.play_clip(pcm)
        self._clip_event_id = event_id
        self.to_worker.append(link.Hush(self.id, self.epoch, True))
        self._acknowledge("session.output_audio.fixture.playing", event_id)

    def _acknowledge(self, kind: str, event_id: str | None) -> None:
        fields = {"type": kind, "client_event_id": event_id}
        self.to_client.append(events.Acknowledgement.model_validate(fields))


def _refuse_during_fixture(stream: Stream, kind: str) -> None:
    if stream.playing_clip:
        raise ProtocolError("fixture_active", f"'{kind}' is not allowed while a fixture plays.")
