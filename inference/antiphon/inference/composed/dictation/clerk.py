"""One session's dictation and hints: how to read a window, and what its words mean for the turn."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial

from rapidfuzz import fuzz

from antiphon.inference.composed.dictation import letters, pauses
from antiphon.inference.composed.dictation.hints import Hints
from antiphon.inference.composed.dictation.kinds import asked_for
from antiphon.inference.composed.dictation.writing import Stage, kinds_in, text_of, write
from antiphon.inference.composed.languages.tracker import Transcribe
from antiphon.inference.composed.models.runtime import Floats, Steps
from antiphon.inference.composed.models.whisper import Heard, Whisper
from antiphon.inference.composed.utterance import Window
from antiphon.inference.link.entries import DictationKind as Kind
from antiphon.inference.link.entries import Preferences

DEFAULT_PAUSE_MS = 2300
# Even a whole item may get a correction, or one digit more.
_AFTER_WHOLE_MS = 600
# For a second reading of an item that is not whole. In words, Whisper drops fewer repeated digits.
_PRIMERS: dict[Kind, str] = {
    "phone": "Four one five, five five five, zero one three two.",
    "email": "It's Anna dot Lee, four two, at gmail dot com.",
}
# Out of 100. A second reading that is less like the first has been invented.
_LEAST_LIKENESS = 75


class Clerk:
    def __init__(self, whisper: Whisper) -> None:
        # The assistant's last speech, and what the caller's turn held before this utterance.
        self.context: Callable[[], tuple[str, str]] = lambda: ("", "")
        self._whisper, self._state = whisper, whisper.new_state()
        self.prefer(Preferences())

    def prefer(self, preferences: Preferences) -> None:
        self._mode = preferences.dictation or "auto"
        self._pause_ms = preferences.dictation_pause_ms or DEFAULT_PAUSE_MS
        self._hints = Hints(preferences.hints) if preferences.hints else None

    @property
    def _asked(self) -> Kind | None:
        if self._mode == "auto":
            return asked_for(self.context()[0])
        return None if self._mode == "off" else self._mode

    def reader(self, window: Window) -> Transcribe:
        """What it returns runs on the recogniser's thread."""
        return partial(self._read, window, self._asked, self._hints)

    def take_down(self, heard: Heard, earlier: str) -> tuple[Heard, int]:
        """The words in their usual form, and the silence that a dictation in them calls for.

        `earlier` are the utterance's words that have left the window.
        """
        if self._mode == "off":
            return heard, 0
        words, stage = write(heard.words, self._asked, f"{self.context()[1]} {earlier}")
        waits_ms = {Stage.OPEN: self._pause_ms, Stage.WHOLE: min(self._pause_ms, _AFTER_WHOLE_MS)}
        # The written forms are English ones.
        written = replace(heard, words=words) if heard.language == "en" else heard
        return written, waits_ms.get(stage, 0)

    def _read(
        self,
        window: Window,
        asked: Kind | None,
        hints: Hints | None,
        languages: Mapping[str, float],
    ) -> Steps[Heard]:
        audio, kept = pauses.shortened(window.audio) if window.dictating else (window.audio, None)
        heard = yield from self._whisper.transcribe(self._state, audio, window.guess, languages)
        # Unless the caller has paused, the last word is cut off, and so always doubtful.
        if hints and (terms := hints.worth_trying(heard.words[: None if window.paused else -1])):
            second = yield from self._again(audio, heard, ", ".join(reversed(terms)) + ".")
            heard = hints.choose(heard, second, terms)
        if window.dictating and window.paused and heard.language == "en":
            heard = yield from self._completed(audio, heard, asked)
        return heard if kept is None else pauses.restored(heard, kept)

    def _completed(self, audio: Floats, heard: Heard, asked: Kind | None) -> Steps[Heard]:
        """Reads an item again if it is nearly whole, in case a part of it was lost."""
        if kinds_in(text_of(heard.words), asked) == ["spelling"]:
            return replace(
                heard, words=letters.likeliest(heard.words, letters.habits(self._whisper))
            )
        words, stage = write(heard.words, asked)
        text = text_of(words)
        kind = next((kind for kind in kinds_in(text, asked) if kind in _PRIMERS), None)
        if stage is not Stage.OPEN or kind is None or not _is_nearly_whole(text, kind):
            return heard
        second = yield from self._again(audio, heard, _PRIMERS[kind])
        words, stage = write(second.words, kind)
        if stage is Stage.WHOLE and fuzz.ratio(text, text_of(words)) >= _LEAST_LIKENESS:
            return replace(heard, words=second.words)
        return heard

    def _again(self, audio: Floats, heard: Heard, primer: str) -> Steps[Heard]:
        language = {heard.language: 0.0}
        return self._whisper.decode(self._state, len(audio), heard.tokens, language, primer)


def _is_nearly_whole(text: str, kind: Kind) -> bool:
    if kind == "phone":
        return sum(map(str.isdecimal, text)) in (9, 11)
    return text.lower().rstrip(".").endswith(("com", "org", "net", "edu"))
