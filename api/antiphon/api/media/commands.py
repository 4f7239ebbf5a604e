"""Carries out what a client asks of a session that has started."""

from typing import TYPE_CHECKING

from antiphon.api.media.appends import Appends
from antiphon.api.media.holding import Holding
from antiphon.api.media.preferences import change_preferences
from antiphon.api.media.stream import Stream
from antiphon.api.media.voice_change import VoiceChange
from antiphon.api.protocol import client_events as commands
from antiphon.api.protocol import limits
from antiphon.api.protocol import server_events as events
from antiphon.api.protocol.errors import ProtocolError
from antiphon.api.protocol.parsing import Command, QuickAudio
from antiphon.inference.link.audio import FRAME_MS
from antiphon.inference.link.entries import Prefer, Typed

if TYPE_CHECKING:
    from antiphon.api.media.session import Session


class Commands:
    """It also holds those that are not done yet."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self.appends, self.voice_change = Appends(session.journal), VoiceChange(session.crew)
        # While a running response is let finish: the deadline, and the `session.close`.
        self._closing: tuple[float, str | None] | None = None
        self._clip_event_id: str | None = None
        self.holding = Holding()
        # A second of the session, and the characters typed in it.
        self._typed = 0, 0

    def obey(self, event: Command, stream: Stream, now_s: float) -> None:
        session, delegator = self._session, self._session.delegator
        delegator.desk.require_opt_in(event.type)
        match event:
            case QuickAudio() | commands.AudioEvent() if event.type == "session.input_audio.append":
                stream.hear(event.audio, now_s)
            case _ if self._closing:
                raise ProtocolError("session_closed", "The session is closing.")
            case QuickAudio() | commands.AudioEvent():
                stream.play_clip(event.audio)
                self._clip_event_id = event.event_id
                session.crew.hush(True)
                session.acknowledge("session.output_audio.fixture.playing", event.event_id)
            case commands.Mute():
                stream.muted = event.type == "session.input_audio.mute"
                session.acknowledge(f"{event.type}d", event.event_id)
            case commands.ContextAppend():
                stream.refuse_during_clip(event.type)
                context = delegator.context_for(event)
                number = self.appends.add(event, context, stream.frames * FRAME_MS)
                session.crew.append(number, context)
                delegator.appended(context, event.delegation_id)
                if session.standby and context.kind == "commentary":
                    session.standby.expect_reply()
            case commands.ChangeVoice():
                delegator.desk.config = self.voice_change.begin(event, session.config)
                if not session.needs_worker:
                    session.to_client += self.voice_change.take_done()
            case commands.HoldFloor():
                self.holding.obey(event, stream)
            case commands.CreateTurn():
                stream.refuse_during_clip(event.type)
                self._type(event)
            case commands.EndCall():
                session.closer.end_for_client(event.event_id)
            case commands.SessionUpdate():
                self._update(event)
            case commands.SessionClose() if delegator.streaming:
                self._closing = now_s + limits.DRAIN_TIMEOUT_S, event.event_id
                delegator.desk.closing = True
            case commands.SessionClose():
                session.close("close_requested", now_s, event_id=event.event_id)
            case commands.DelegationCommand():
                if isinstance(event, commands.SaySpeech):
                    stream.refuse_during_clip(event.type)
                delegator.obey(event)
                if isinstance(event, commands.ResponseItemCreate):
                    session.scribe.answered(event.item)
                session.advance()

    def finish_closing(self, now_s: float) -> None:
        session = self._session
        if self._closing and (now_s >= self._closing[0] or not session.delegator.streaming):
            session.close("close_requested", now_s, event_id=self._closing[1])

    def clip_played(self) -> None:
        self._session.crew.hush(False)
        self._session.acknowledge("session.output_audio.fixture.played", self._clip_event_id)

    def _type(self, event: commands.CreateTurn) -> None:
        session, desk = self._session, self._session.delegator.desk
        # Each word is an event and an entry, made on the thread that carries the audio.
        second = desk.now_ms // 1000
        chars = len(event.text) + (self._typed[1] if self._typed[0] == second else 0)
        if chars > limits.MAX_TYPED_CHARS:
            reason = f"A session takes {limits.MAX_TYPED_CHARS} typed characters in each second."
            raise ProtocolError("context_limit_exceeded", reason, "text")
        desk.charge(len(event.text))
        self._typed = second, chars
        session.direct(Typed(event.text))
        if session.standby:
            session.standby.expect_reply()
        desk.tell(events.TurnCreated(client_event_id=event.event_id))

    def _update(self, event: commands.SessionUpdate) -> None:
        session = self._session
        config = session.config.updated(event.session)
        preferences = change_preferences(session.config, config, session.model, session.crew.offer)
        session.delegator.update(config)
        if event.session.antiphon:
            session.closer.update(event.session.antiphon)
        if preferences:
            session.direct(Prefer(preferences))
        session.to_client.append(
            events.SessionSnapshot(
                type="session.updated", session=session.resource(), client_event_id=event.event_id
            )
        )
