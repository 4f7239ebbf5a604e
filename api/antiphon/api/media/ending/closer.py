"""Tells the ways of ending a call how the session stands, and closes it when one is due."""

from typing import TYPE_CHECKING, NamedTuple

from antiphon.api.media.ending.hangup import Hangup, Wish
from antiphon.api.media.ending.lull import Lull, Silence
from antiphon.api.media.ending.review import Review
from antiphon.api.protocol import limits
from antiphon.api.protocol.config import Adjustable
from antiphon.inference.link.entries import ECHO, Word
from antiphon.inference.link.languages import code_of, normal_tags

if TYPE_CHECKING:
    from antiphon.api.media.session import Session


class Saved(NamedTuple):
    wish: Wish | None
    silence: Silence
    review: tuple[bool, bool]


class Closer:
    def __init__(self, session: Session) -> None:
        self._session, self._desk = session, session.delegator.desk
        self._hangup, self._review = Hangup(self._desk), Review(self._desk, self._end_for_agent)
        # Network checks and load tests never have words.
        default_s = 0 if session.model == ECHO else limits.DEFAULT_CHECK_IN_S
        self._lull = Lull(self._desk, default_s, self._language)
        session.delegator.toolbox.hang_up = self._end_for_agent

    def end_for_client(self, event_id: str | None) -> None:
        self._hangup.ask(Wish("client", event_id, self._desk.now_ms))

    def update(self, changes: Adjustable) -> None:
        if changes.check_in_after_s is not None:
            self._lull.restart()
        if changes.end_call is False:
            self._review.waive()
            if (wish := self._hangup.wish) and wish.by == "agent":
                self._hangup.keep()

    def hear(self, word: Word) -> None:
        self._hangup.hear(word)
        self._lull.hear(word)
        if self._desk.own.end_call:
            self._review.hear(word)

    def tick(self, now_s: float) -> None:
        """Call it once for each frame in which the client is there."""
        session, desk = self._session, self._desk
        # Without an engine nobody can speak or be heard, so that time counts for nothing.
        if session.needs_worker and not session.crew.lead:
            return
        hearing = session.memory.bookmark.index is not None
        has_clip = bool(session.stream and session.stream.playing_clip)
        # A client that hangs up with a task unanswered does not mean to answer it.
        working = bool(desk.open) and desk.config.delegation.type == "responses"
        if working or self._hangup.wish:
            self._review.waive()
        elif self._review.owed and not (desk.open or hearing or self._is_speaking()):
            self._review.ask()
        speaking = bool(self._hangup.wish) and self._is_speaking()
        if self._hangup.is_due(working or has_clip, speaking, hearing) and self._hangup.wish:
            session.close("close_requested", now_s, event_id=self._hangup.wish.event_id)
        # Standby costs nothing.
        elif desk.open or desk.floor_held or has_clip or not session.needs_worker:
            self._lull.restart()
        elif not self._hangup.wish and (error := self._lull.tick(hearing)):
            session.close("expired", now_s, error)

    def save(self) -> Saved:
        review = self._review
        return Saved(self._hangup.wish, self._lull.silence, (review.owed, review.replied))

    def restore(self, saved: Saved) -> None:
        self._hangup.wish = saved.wish
        self._lull.restore(saved.silence)
        self._review.owed, self._review.replied = saved.review

    def _end_for_agent(self, since_ms: int) -> bool:
        return self._hangup.ask(Wish("agent", None, since_ms))

    def _is_speaking(self) -> bool:
        """Whether anything is being said, or is still to be."""
        session, owed = self._session, self._session.memory.unspoken
        in_engine = owed.sounding or owed.waiting or owed.cues or owed.owes_answer
        return bool(in_engine or self._desk.speeches or session.commands.appends.has_pending)

    def _language(self) -> str:
        allowed = normal_tags(self._desk.own.language or "en")
        return code_of(self._session.memory.unspoken.language or allowed[0])
