"""A session's delegation, as the session sees it. It does no I/O and reads no clock.

The voice's notes, the client's commands and api's news go in, and `advance` acts on them.
"""

from collections import deque
from itertools import islice

from antiphon.api.conversation.heritage import Past
from antiphon.api.delegation import prompt
from antiphon.api.delegation.decisions import Decisions
from antiphon.api.delegation.desk import Delegation, Desk, new_id
from antiphon.api.delegation.responses import Responses
from antiphon.api.delegation.thread import message, note
from antiphon.api.delegation.toolbox import Toolbox
from antiphon.api.protocol import client_events as commands
from antiphon.api.protocol import limits
from antiphon.api.protocol import server_events as events
from antiphon.api.protocol.config import SessionConfig
from antiphon.api.protocol.errors import ProtocolError, excerpt
from antiphon.inference.link.audio import FRAME_MS, SILENCE
from antiphon.inference.link.entries import (
    CallerTurn,
    Context,
    Said,
    StopSpeech,
    Summary,
    Task,
    Unspoken,
    Word,
)

_AUDIO_FRAMES = 30_000 // FRAME_MS
_LEAD_IN_MS = 300
_MAX_SPEECHES = 16
_LABELS = {
    "thinking": "Context from the application",
    "commentary": "The application told the voice",
}


class Delegator:
    def __init__(self, desk: Desk) -> None:
        self.desk, self.toolbox = desk, Toolbox(desk)
        self._mode = desk.config.delegation.type
        self._responses = Responses(desk, self.toolbox) if self._mode == "responses" else None
        self._language = ""
        self._decisions = Decisions(desk)
        self._decisions.reset_triggers()
        self._drafts = self._decisions if self._mode == "decisions" else self._responses
        keeps_audio = self._responses and prompt.settings_of(desk).include_input_audio
        self._audio: deque[bytes] = deque(maxlen=_AUDIO_FRAMES if keeps_audio else 0)

    @property
    def busy(self) -> bool:
        """Whether the voice is about to have something to say."""
        return bool(self.desk.open or self.desk.speeches)

    @property
    def streaming(self) -> bool:
        return bool(self._responses and self._responses.streaming)

    def advance(self) -> None:
        if self._responses:
            self._responses.advance()
        self._decisions.advance()
        self.desk.run_timers()

    def seed(self, history: list[Past]) -> None:
        for one in history:
            if isinstance(one, Context):
                self.appended(one, None)
            elif isinstance(one, Summary):
                self.desk.thread.add(note(f"Notes on the call so far:\n{one.text}"))
            elif one.role == "developer":
                self.desk.thread.add(note(f"From the application: {one.text}"))
            else:
                self.desk.thread.add(message(one.role, one.text))

    def hear_audio(self, pcm: bytes) -> None:
        self._audio.append(pcm or SILENCE)

    def hear_word(self, word: Word, delta: events.TranscriptDelta) -> None:
        # A text that is being read out is in the thread already.
        if word.role == "user" or not self.desk.speeches:
            self.desk.thread.hear(word)
        self._decisions.heard(delta)

    def take_note(self, from_voice: Task | Said | CallerTurn | Unspoken) -> None:
        match from_voice:
            case Unspoken(language=language) if language != self._language:
                self._language = language
                if language:
                    self.desk.tell(events.LanguageChanged(language=language))
            case CallerTurn():
                self.desk.turn_open = from_voice.open
            case Said():
                self.desk.said(from_voice)
            case Task(stage="final"):
                self._take_task(from_voice)
            case Task(stage="draft") if self._drafts:
                self._drafts.draft(from_voice)
            case Task() if self._drafts:
                self._drafts.withdraw()

    def update(self, config: SessionConfig) -> None:
        desk, old, spoken = self.desk, self.desk.config, self.desk.own.language
        desk.charge(sum(len(tool.description) for tool in self.toolbox.policy.tools))
        desk.config = config
        desk.thread.revision += 1
        self.toolbox.tell_voice()
        if config.triggers != old.triggers:
            self._decisions.reset_triggers()
        if self._responses and (config.delegation != old.delegation or desk.own.language != spoken):
            self._responses.prompt_changed()

    def context_for(self, event: commands.ContextAppend) -> Context:
        """What the voice is to get for an append. It changes no delegation yet."""
        if event.delegation_id is None:
            return Context(event.kind, event.content)
        if self._responses:
            reason = "With Responses delegation, 'delegation_id' must be null."
            raise ProtocolError("invalid_value", reason, "delegation_id")
        delegation = self._find(event.delegation_id)
        if event.kind != "instructions" and delegation.dropped:
            outdated = f"About an earlier request, which no longer stands: {event.content}"
            return Context("thinking", outdated)
        is_result = event.kind == "commentary"
        return Context(event.kind, event.content, delegation.task if is_result else None)

    def appended(self, context: Context, delegation_id: str | None) -> None:
        desk = self.desk
        if context.kind == "commentary" and desk.open:
            desk.patience.earned = True
        elif context.kind == "commentary":
            desk.patience.renew()
        if context.kind == "instructions":
            desk.rules.append(context.text)
            desk.thread.revision += 1
            if self._responses:
                self._responses.prompt_changed()
            return
        if context.text:
            desk.thread.add(note(f"{_LABELS[context.kind]}: {context.text}"))
        named = desk.by_id.get(delegation_id or "")
        for delegation in desk.open:
            delegation.hold_at_s = None
            # Some clients answer with no ID, and the voice should not then say that it waits.
            if context.kind == "commentary" and not (named or self._responses):
                delegation.excused = True
        if named and context.kind == "commentary":
            desk.end(named, "completed")
        elif named:
            desk.note_progress(named)

    def obey(self, event: commands.DelegationCommand) -> None:
        desk = self.desk
        match event:
            case commands.ResponseItemCreate() if self._responses:
                self._responses.add_item(event.item)
            case commands.ResponseCreate() if self._responses:
                self._responses.create(event.event_id)
            case commands.DecisionCreate() if self._mode == "decisions":
                self._decisions.create(event.event_id)
            case commands.DecisionItemCreate():
                self._decisions.add_item(event.item, event.event_id)
            case commands.DecisionItemDelete():
                self._decisions.delete_item(event.item_id, event.event_id)
            case commands.EndDelegation():
                is_cancel = event.type == "antiphon.delegation.cancel"
                desk.end(self._find(event.delegation_id), "cancelled" if is_cancel else "completed")
            case commands.SaySpeech():
                self._say(event)
            case commands.StopSpeech():
                desk.outlets.direct(StopSpeech())
                desk.tell(events.SpeechStopped(client_event_id=event.event_id))
            case _:
                needed = "Responses" if event.type.startswith("response.") else "Decisions"
                reason = (
                    f"'{event.type}' needs {needed} delegation, and this session's is {self._mode}."
                )
                raise ProtocolError("event_not_allowed", reason, "type")

    def change_voice(self) -> None:
        """A new instance of the engine knows of no draft."""
        if self._drafts:
            self._drafts.withdraw()

    def close(self, broken: bool) -> None:
        """After a fault of ours, its state cannot be trusted to wind down."""
        self.desk.closing = True
        for delegation in [] if broken else self.desk.open.copy():
            self.desk.end(delegation, "cancelled")
        self.desk.drop_all()

    def _take_task(self, task: Task) -> None:
        desk = self.desk
        # The caller's newest request matters more than their oldest.
        if len(desk.open) >= limits.MAX_OPEN_DELEGATIONS:
            reason = f"A delegation gave way, as {limits.MAX_OPEN_DELEGATIONS} were open."
            desk.end(desk.open[0], "failed", ProtocolError("too_many_delegations", reason))
        if self._responses:
            self._responses.final(task, self._audio_of(task))
            return
        for delegation in desk.open.copy():
            if task.corrects is not None and delegation.task == task.corrects:
                desk.end(delegation, "superseded")
        if self._mode == "decisions":
            self._decisions.final(task)
        else:
            desk.begin(Delegation(new_id("delegation"), task.number, owed_s=desk.now_s), task.text)

    def _audio_of(self, task: Task) -> bytes:
        start_ms = self.desk.thread.start_ms(task.text) or 0
        frames = (self.desk.now_ms - start_ms + _LEAD_IN_MS) // FRAME_MS
        return b"".join(islice(self._audio, max(0, len(self._audio) - frames), None))

    def _say(self, event: commands.SaySpeech) -> None:
        desk = self.desk
        delegation = None if event.delegation_id is None else self._find(event.delegation_id)
        ended = events.SpeechEnded(outcome="dropped", client_event_id=event.event_id)
        if delegation and delegation.dropped:
            desk.tell(ended)
            return
        if len(desk.speeches) >= _MAX_SPEECHES:
            reason = f"{_MAX_SPEECHES} texts already wait to be spoken."
            raise ProtocolError("context_limit_exceeded", reason)
        desk.charge(len(event.text))
        desk.thread.add(message("assistant", event.text))
        desk.say(desk.new_speech(delegation, ended), event.text, True)
        if delegation and not self._responses:
            desk.end(delegation, "completed")

    def _find(self, delegation_id: str) -> Delegation:
        if (delegation := self.desk.by_id.get(delegation_id)) is None:
            reason = f"This session has no delegation '{excerpt(delegation_id)}'."
            raise ProtocolError("invalid_value", reason, "delegation_id")
        self.desk.patience.earned = True
        return delegation
