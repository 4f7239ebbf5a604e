"""A project's opening notice: spoken before all else, and logged. It does no I/O."""

from antiphon.api.conversation.scribe import Scribe
from antiphon.api.delegation.desk import Desk
from antiphon.api.delegation.thread import message
from antiphon.inference.link.entries import Said

# The caller cannot interrupt it, but a fixture can.
_MOST_TRIES = 3


class OpeningNotice:
    """`speech` is the number under which the voice has it, until it has been played."""

    def __init__(self) -> None:
        self.text, self._tries = "", 0
        self.speech: int | None = None

    def begin(self, desk: Desk) -> None:
        if self.text:
            desk.thread.add(message("assistant", self.text))
            self._say(desk)

    def follow(self, said: Said, desk: Desk, scribe: Scribe) -> None:
        if said.speech != self.speech:
            return
        if said.outcome == "interrupted" and self._tries < _MOST_TRIES:
            self._say(desk)
            return
        self.speech = None
        played_at = int(desk.now_s + desk.unix_offset_s) if said.outcome == "spoken" else None
        about = {"text": self.text, "end_ms": desk.now_ms, "played_at": played_at}
        scribe.note("notice", "notice", status=said.outcome, **about)

    def _say(self, desk: Desk) -> None:
        self.speech, self._tries = desk.new_speech(None, firm=True), self._tries + 1
        desk.say(self.speech, self.text, True)
