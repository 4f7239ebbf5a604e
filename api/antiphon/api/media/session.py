"""One session's protocol state. It does no I/O and reads no clock.

Messages, ticks and the answers of the worker and api go in. What follows collects in `to_client`,
`crew.to_worker` and `to_api`, which the shell empties.
"""

import math
from collections.abc import Sequence
from enum import Enum, auto

from antiphon.api.conversation.compaction.compactor import Compactor
from antiphon.api.conversation.handoff import Crew
from antiphon.api.conversation.heritage import Heritage, Past, settings_of
from antiphon.api.conversation.journal import (
    Caller,
    Configured,
    Ended,
    Journal,
    Metered,
    Spent,
    Started,
    Transport,
)
from antiphon.api.conversation.memory import Memory
from antiphon.api.conversation.scribe import Scribe
from antiphon.api.conversation.tape import Tape
from antiphon.api.delegation import jobs
from antiphon.api.delegation.delegator import Delegator
from antiphon.api.delegation.desk import Desk, Outlets
from antiphon.api.media.commands import Commands
from antiphon.api.media.curfew import Curfew
from antiphon.api.media.ending.closer import Closer
from antiphon.api.media.preferences import preferences_for
from antiphon.api.media.safety.notice import OpeningNotice
from antiphon.api.media.safety.sentinel import Sentinel
from antiphon.api.media.standby import FRAMES_PER_S, Phase, Standby
from antiphon.api.media.stream import ClientOutput, Line, Stream
from antiphon.api.media.term import Term
from antiphon.api.media.vigil import Vigil
from antiphon.api.protocol import client_events as commands
from antiphon.api.protocol import limits
from antiphon.api.protocol import server_events as events
from antiphon.api.protocol.browsers import check_browser
from antiphon.api.protocol.config import SessionConfig, SessionResource, check_agreement
from antiphon.api.protocol.errors import ProtocolError, ServerError
from antiphon.api.protocol.forks import bequeathed
from antiphon.api.protocol.names import resolve_model, resolve_voice
from antiphon.api.protocol.parsing import Command, parse
from antiphon.api.protocol.permissions import Via, check_command
from antiphon.api.safety.policy import Policy
from antiphon.inference.link import messages as link
from antiphon.inference.link.audio import FRAME_MS
from antiphon.inference.link.entries import (
    CallerTurn,
    Direction,
    Hold,
    Notice,
    Said,
    Seed,
    Setup,
    StopSpeech,
    Task,
    Typed,
    Unspoken,
    Word,
)


class State(Enum):
    WAITING = auto()
    """For a good `session.start`."""
    OPENING = auto()
    """The shell finds a worker, and holds the client's messages back meanwhile."""
    RUNNING = auto()
    """Its clock and its usage start once its client is `connected`."""
    CLOSED = auto()


class Session:
    """`unix_offset_s` turns the times that it is given into Unix times."""

    # Known from the start request on.
    model: str
    delegator: Delegator
    _compactor: Compactor
    scribe: Scribe
    closer: Closer

    def __init__(
        self,
        session_id: str,
        caller: Caller,
        models: Sequence[str],
        now_s: float,
        unix_offset_s: float,
        longest_s: int = limits.MAX_SESSION_S,
        journal: Journal | None = None,
    ) -> None:
        self.id, self.caller = session_id, caller
        self.transport: Transport = "websocket"
        self.state = State.WAITING
        self.connected = self.by_secret = False
        self.refusal: ProtocolError | None = None
        self.ending: tuple[events.CloseReason, ProtocolError | None] | None = None
        self.heritage: Heritage | None = None
        self.journal = journal or Journal(session_id)
        self.stream: Stream | None = None
        self.to_client: list[ClientOutput] = []
        self.memory, self.vigil = Memory(), Vigil()
        self.crew = Crew(session_id, self.memory, self._changed_lead)
        self.to_api: list[jobs.Order | jobs.Drop] = []
        self._models, self.unix_offset_s = models, unix_offset_s
        self.term, self._curfew = Term(longest_s, now_s + limits.START_TIMEOUT_S), Curfew()
        self.commands = Commands(self)
        self.standby: Standby | None = None
        self.notice = OpeningNotice()
        self.sentinel: Sentinel | None = None
        self._begun_by_api = self._has_format = self._told_of_full_disk = False
        self._start_event_id: str | None = None
        self._metered_frames = 0

    @property
    def config(self) -> SessionConfig:
        return self.delegator.desk.config

    @property
    def ends_s(self) -> float:
        return self.term.ends_s

    @property
    def usage_s(self) -> int:
        """A second that has begun counts whole. Standby and a wait for a worker do not."""
        return math.ceil(self._metered_frames / FRAMES_PER_S)

    @property
    def needs_worker(self) -> bool:
        asleep = self.standby and self.standby.phase is Phase.ASLEEP
        return self.state is State.OPENING or (self.state is State.RUNNING and not asleep)

    @property
    def is_under_way(self) -> bool:
        """Whether it has had an engine, and so is to wait for another rather than be refused."""
        return self.state is State.RUNNING and self._awake

    @property
    def _awake(self) -> bool:
        return self.standby is None or self.standby.phase is Phase.AWAKE

    def begin(self, config: SessionConfig, now_s: float) -> None:
        """Starts it for a client that has yet to `connect`, and sends no `session.start`."""
        self._begun_by_api, self.term.deadline_s = True, now_s + limits.CONNECT_TIMEOUT_S
        try:
            self._start(config, now_s)
        except ProtocolError as error:
            self.refuse(error, now_s)

    def receive(self, message: bytes, now_s: float, via: Via = Via.SOCKET) -> None:
        """Raises `ProtocolError`, which the shell reports to whoever should hear of it."""
        if self.state is State.CLOSED:
            return
        event = parse(message, forking=self.heritage is not None)
        try:
            check_command(event.type, via, self.config.client if self.stream else None)
            if self.stream and via in (Via.CHANNEL, Via.FRONTEND_SOCKET):
                check_browser(event, self.config, self.by_secret)
            self._obey(event, now_s)
        except ProtocolError as error:
            raise error.about(event.event_id) from None

    def take_news(self, number: int, news: jobs.News) -> None:
        if not isinstance(news, Spent):
            self.delegator.desk.take_news(number, news)
        elif self.state is State.RUNNING:
            self.journal.add(news)
        self.advance()

    def report(self, error: ProtocolError) -> None:
        if self.state is not State.CLOSED:
            self.to_client.append(events.ErrorEvent(error=error.body()))

    def database_full(self) -> None:
        if self.stream and self.config.store is not False and not self._told_of_full_disk:
            self._told_of_full_disk = True
            message = "The database has no room. The session's records wait until it has."
            self.report(ServerError("session_storage_failed", message))

    def open_instance(self, offer: link.ModelOffer) -> int:
        """Asks for one from a worker that offers `model`. It raises for what that lacks."""
        self._setup = self.setup_for(self.model, offer)
        return self.crew.open(self._setup, offer)

    def setup_for(self, model: str, offer: link.ModelOffer) -> Setup:
        config = self.config
        voice = resolve_voice(config.audio.output.voice, offer.voices)
        preferences = preferences_for(config, model, offer)
        return Setup(model, voice, config.instructions or "", config.speech_eagerness, preferences)

    def lose_worker(self, epochs: list[int], now_s: float) -> None:
        for epoch in epochs:
            self.crew.fail(epoch)
        if self.crew.suspicion.crashed(now_s) and not self.crew.lead:
            error = ServerError("worker_lost", "Each worker that ran this session crashed.")
            self.close("connection_lost", now_s, error)

    def refuse(self, error: ProtocolError, now_s: float) -> None:
        """No worker would open it."""
        passing = isinstance(error, ServerError)
        if self.standby:
            self.report(error)
            if passing:
                self.standby.put_off()
            else:
                self.close("connection_lost", now_s)
        else:
            self.refusal = error
            self.memory.clear()
            self.report(error.about(self._start_event_id))
            self.state = State.CLOSED if passing or self._begun_by_api else State.WAITING

    def opened(self, now_s: float) -> None:
        if self.standby and self.standby.phase is Phase.WAKING:
            # Under their own indexes, so that waking adds nothing to the reply's time.
            for index, pcm in self.standby.woke():
                self.crew.hear(index, pcm)
            self.acknowledge("session.resumed", None)
        if self.state is not State.OPENING:
            return
        unix_s, history = now_s + self.unix_offset_s, self._history()
        self._run(now_s + self.term.longest_s, 0)
        self._has_format = not self._begun_by_api
        settings = self.resource().for_record()
        self.journal.add(Started(self.caller, self._setup, settings, unix_s, self.transport))
        self._bequeath()
        for entry in *history, self.delegator.toolbox.policy:
            self.journal.add(entry)
        self.delegator.seed(history)
        self.notice.begin(self.delegator.desk)
        self.advance()
        if not self._begun_by_api:
            self.connect(None)

    def plug(self, line: Line | None) -> None:
        """The client is there: on WebRTC, which gives the `line`, or else on a WebSocket."""
        assert self.stream
        self.connected, self._has_format = True, line is None
        self.term.deadline_s = self.ends_s
        self.stream.plug(line)

    def connect(self, line: Line | None) -> None:
        self.plug(line)
        self.to_client.append(
            events.SessionSnapshot(
                type="session.started",
                session=self.resource(),
                client_event_id=self._start_event_id,
            )
        )
        if self.config.client:
            message = "This session limits the events that its client may send and receive."
            self.to_client.append(events.Info(code="data_channel_permissions", message=message))

    def tick(self, now_s: float) -> link.InputFrame | None:
        self._watch_crew(now_s)
        if now_s >= self.term.deadline_s:
            reason, error = self.term.expiry(now_s, self._begun_by_api)
            self.close(reason, now_s, error)
        elif self.journal.unstored_s > limits.MAX_UNSTORED_S:
            message = f"The session's records could not be stored for {limits.MAX_UNSTORED_S} s."
            self.close("connection_lost", now_s, ServerError("session_storage_failed", message))
        elif self.connected and (left_s := self.term.deadline_s - now_s) <= limits.WARNING_S:
            message = f"The session reaches its longest time in {left_s:.0f} s."
            self.curtail(("session_expiring", message), None, now_s)
        self.commands.finish_closing(now_s)
        if self.state is State.RUNNING and self.connected:
            self.closer.tick(now_s)
        if self.state is not State.RUNNING or not self.connected or (stream := self.stream) is None:
            return None
        was_playing, was_awake = stream.playing_clip, self._awake
        pcm = stream.tick(now_s, was_awake)
        desk = self.delegator.desk
        desk.now_s, desk.now_ms = now_s, stream.frames * FRAME_MS
        self.commands.holding.tick(desk, was_awake)
        self.delegator.hear_audio(pcm)
        self._compactor.advance()
        if self.sentinel:
            self.sentinel.tick()
        self.advance()
        if was_playing and not stream.playing_clip:
            self.commands.clip_played()
        if self.standby:
            self.standby.hear(stream.frames - 1, pcm)
            if not self._awake:
                if was_awake:
                    self.acknowledge("session.paused", None)
                    self.to_client += self.commands.voice_change.take_done()
                return None
        self._metered_frames += (served := self.crew.lead is not None)
        if served and self._metered_frames % FRAMES_PER_S == 0:
            self.journal.add(Metered(self.usage_s))
            if self.usage_s % limits.USAGE_INTERVAL_S == 0:
                self.to_client.append(events.UsageUpdated(usage=events.Usage(seconds=self.usage_s)))
        return self.crew.hear(stream.frames - 1, pcm)

    def take_output(self, frame: link.OutputFrame) -> None:
        if self.state is not State.RUNNING or self.stream is None:
            return
        self.crew.take(frame)
        self.stream.take_output(frame)
        if self.standby:
            self.standby.follow(frame)
        for note in frame.notes:
            if isinstance(note, Unspoken):
                self.commands.holding.follow(note, self.delegator.desk)
            if isinstance(note, link.Applied | link.Rejected):
                outcome = self.commands.appends.settle(note, frame.index * FRAME_MS)
                if isinstance(outcome, ProtocolError):
                    self.report(outcome)
                else:
                    self.to_client.append(outcome)
            elif isinstance(note, Task | Said | CallerTurn | Unspoken):
                if isinstance(note, Said) or (isinstance(note, Task) and note.stage == "final"):
                    self.journal.add(note)
                self.delegator.take_note(note)
                if isinstance(note, Said):
                    self.notice.follow(note, self.delegator.desk, self.scribe)
        if frame.notes:
            self.advance()

    def curtail(
        self, warning: tuple[str, str] | None, error: ProtocolError | None, now_s: float
    ) -> None:
        """`error` ends it, once a client that is there has had a moment with the `warning`."""
        if warning and self.connected and self.state is State.RUNNING:
            self.to_client += self._curfew.warn(*warning, now_s)
            if not self._curfew.has_had_grace(warning[0], now_s):
                return
        if error:
            self.close("expired", now_s, error)

    def close(
        self,
        reason: events.CloseReason,
        now_s: float,
        error: ProtocolError | None = None,
        event_id: str | None = None,
    ) -> None:
        """Ends it from any state. Only the first call counts."""
        for fault in filter(None, [*self.commands.appends.abandon(), error]):
            self.report(fault)
        if self.state is State.OPENING:
            self.refusal = error
        if self.state is State.RUNNING:
            self.ending = reason, error
            self.delegator.close(broken=bool(error and error.code == "internal_error"))
            if self.sentinel:
                self.sentinel.finish()
            if self.stream:
                self.stream.close()
            self._bequeath()
            self.journal.add(Ended(reason, self.usage_s, now_s + self.unix_offset_s))
            usage = events.Usage(seconds=self.usage_s)
            self.to_client.append(
                events.SessionClosed(
                    reason=reason, session=self.resource(), usage=usage, client_event_id=event_id
                )
            )
        self.state = State.CLOSED

    def resource(self) -> SessionResource:
        return SessionResource.of(self.config, self.id, self.term.expires_at, self._has_format)

    def _run(self, ends_s: float, first_frame: int) -> Stream:
        config, self.state, self.refusal = self.config, State.RUNNING, None
        tape = Tape(self.id, self._recording_failed, first_frame) if config.store else None
        outlets = self.to_client.append, self._hear_word
        self.stream = Stream(config, self.journal, self.scribe, tape, *outlets, first_frame)
        self.term.ends_s, self.term.expires_at = ends_s, int(ends_s + self.unix_offset_s)
        if config.wake_policy:
            self.standby = Standby(config.wake_policy.vad_threshold, config.idle_timeout_s)
        return self.stream

    def _hear_word(self, word: Word, delta: events.TranscriptDelta) -> None:
        self.delegator.hear_word(word, delta)
        self.closer.hear(word)
        if self.sentinel:
            self.sentinel.hear(word)

    def _bequeath(self) -> None:
        if self.config.store:
            self.journal.add(Configured(bequeathed(self.config)))

    def _recording_failed(self) -> None:
        message = "The recording could not be stored. The session goes on without it."
        self.report(ServerError("session_storage_failed", message))

    def _history(self) -> list[Past]:
        given: list[Past] = [Seed(one.role, one.content[0].text) for one in self.config.input or ()]
        return self.heritage.history if self.heritage else given

    def _watch_crew(self, now_s: float) -> None:
        self.crew.advance(now_s)
        try:
            if news := self.vigil.watch(bool(self.crew.lead) or not self.is_under_way, now_s):
                self.to_client.append(news)
        except ServerError as error:
            self.close("connection_lost", now_s, error)

    def _changed_lead(self) -> None:
        self.delegator.change_voice()
        self.to_client += self.commands.voice_change.take_done()

    def direct(self, direction: Direction) -> None:
        if not isinstance(direction, Notice | StopSpeech | Typed | Hold):
            self.journal.add(direction)
        self.crew.direct(direction)

    def advance(self) -> None:
        if self.state is State.RUNNING:
            self.delegator.advance()
            if self.standby and (self.delegator.busy or self.delegator.desk.floor_held):
                self.standby.stay_ready()

    def _obey(self, event: Command, now_s: float) -> None:
        if isinstance(event, commands.SessionStart | commands.ForkStart):
            if self._begun_by_api:
                # The official SDKs send it even with a client secret.
                check_agreement(event.session, self.config)
            else:
                self._start(settings_of(event, self.heritage), now_s)
                self._start_event_id = event.event_id
            return
        if (stream := self.stream) is None:
            message = f"'{event.type}' came before the session started. Send session.start first."
            raise ProtocolError("session_not_started", message)
        self.commands.obey(event, stream, now_s)

    def _start(self, config: SessionConfig, now_s: float) -> None:
        if self.state is not State.WAITING:
            raise ProtocolError("session_already_started", "session.start may be sent only once.")
        self.model = resolve_model(config.model, self._models)
        tell, opted_in = self.to_client.append, config.antiphon and config.antiphon.events
        self.scribe = Scribe(self.journal, tell if opted_in else None)
        outlets = Outlets(tell, self.direct, self.to_api.append, self.scribe.witness)
        project_id = self.caller.project_id
        desk = Desk(self.id, project_id, config, outlets, self.unix_offset_s, now_s)
        self.delegator = Delegator(desk)
        self.closer = Closer(self)
        self._compactor = Compactor(self.memory, self.crew, self.journal, desk)
        if policy := Policy.from_environment():
            self.sentinel = Sentinel(desk, self.scribe, self.close, policy.closes_unchecked)
        for entry in *self._history(), self.delegator.toolbox.policy:
            self.memory.add(entry)
        self.state = State.OPENING

    def acknowledge(self, kind: str, event_id: str | None) -> None:
        fields = {"type": kind, "client_event_id": event_id}
        self.to_client.append(events.Acknowledgement.model_validate(fields))
