"""After a long time with no words, checks in once and then gives up. It does no I/O."""

from collections.abc import Callable
from typing import NamedTuple

from antiphon.api.delegation.desk import Desk
from antiphon.api.delegation.thread import message
from antiphon.api.protocol import limits
from antiphon.api.protocol.errors import ProtocolError
from antiphon.api.protocol.server_events import Info
from antiphon.inference.link.audio import FRAME_MS
from antiphon.inference.link.entries import Word

# They are model-written.
CHECK_INS = {
    "en": "Are you still there?",
    "es": "¿Sigue ahí?",
    "de": "Sind Sie noch da?",
    "fr": "Vous êtes toujours là ?",
    "it": "È ancora in linea?",
    "pt": "Ainda está aí?",
}
# A word may reach the client a little after the engine is done with its text.
_TRAILING_MS = 1_000
# A sound that has begun at the deadline gets this long to turn out to be words.
MOST_DOUBT_MS = 10_000


class Silence(NamedTuple):
    """`check_in` is the number of that speech. From then on, `quiet_ms` counts anew."""

    quiet_ms: int = 0
    check_in: int | None = None


class Lull:
    def __init__(self, desk: Desk, default_s: int, language: Callable[[], str]) -> None:
        self._desk, self._default_s, self._language = desk, default_s, language
        self._quiet_ms = 0
        self._check_in: int | None = None

    @property
    def silence(self) -> Silence:
        return Silence(self._quiet_ms, self._check_in)

    def restore(self, silence: Silence) -> None:
        self._quiet_ms, self._check_in = silence

    def restart(self) -> None:
        self._quiet_ms, self._check_in = 0, None

    def hear(self, word: Word) -> None:
        checking_in = self._check_in in self._desk.speeches or self._quiet_ms < _TRAILING_MS
        if word.role == "user" or not checking_in:
            self._check_in = None
        self._quiet_ms = 0

    def tick(self, hearing: bool) -> ProtocolError | None:
        """Counts a frame. Returns why the session is to close, once it is."""
        own = self._desk.own
        after_s = self._default_s if own.check_in_after_s is None else own.check_in_after_s
        if not after_s:
            return None
        wait_s = own.check_in_wait_s or limits.DEFAULT_CHECK_IN_WAIT_S
        self._quiet_ms += FRAME_MS
        due_ms = 1000 * (after_s if self._check_in is None else wait_s)
        if self._quiet_ms < due_ms + hearing * MOST_DOUBT_MS:
            return None
        if self._check_in is None:
            self._ask(CHECK_INS.get(self._language(), CHECK_INS["en"]), after_s, wait_s)
            return None
        reason = (
            f"Nobody spoke for {after_s} s, or in the {wait_s} s after the check-in. "
            "To keep a silent session open, set antiphon.check_in_after_s to 0."
        )
        return ProtocolError("session_idle", reason)

    def _ask(self, text: str, after_s: int, wait_s: int) -> None:
        desk = self._desk
        self._quiet_ms, self._check_in = 0, desk.new_speech(None)
        warning = f"Nobody has spoken for {after_s} s. After {wait_s} s more, the session closes."
        desk.tell(Info(code="session_idle", message=warning))
        desk.thread.add(message("assistant", text))
        desk.say(self._check_in, text, True)
