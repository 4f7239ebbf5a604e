"""One session's languages, and who speaks each text in them."""

from collections.abc import Collection

from antiphon.inference.composed.languages.tracker import Tracker
from antiphon.inference.composed.models.voice import Style
from antiphon.inference.composed.speakable import Pronunciations
from antiphon.inference.composed.voices.library import Library
from antiphon.inference.composed.voices.speaker import Speaker
from antiphon.inference.delegation.foreign import Idiom
from antiphon.inference.delegation.wording import language_of
from antiphon.inference.link.entries import Preferences
from antiphon.inference.link.languages import code_of, normal_tag


class Voicing:
    def __init__(self, library: Library, voice: str, fluent: Collection[str]) -> None:
        """`fluent` are the languages in which the language model writes well."""
        library.check(voice)
        self._library, self._voice, self._fluent = library, voice, fluent
        self.tracker = Tracker()
        self._speakers: dict[str, Speaker] = {}
        self.prefer(Preferences())

    def prefer(self, preferences: Preferences) -> None:
        """They hold from the next text on. With no language, the call is in that of its voice."""
        library, readings = self._library, preferences.pronunciations
        voices = {code_of(normal_tag(tag) or tag): name for tag, name in preferences.voices.items()}
        tags = preferences.languages or [library.facts[self._voice].language]
        own = Pronunciations(readings) if readings else None
        speakers, spells = {}, preferences.read_back != "natural"
        # English is always there, for what the language model writes and for operators' notices.
        for code, tag in ({"en": "en"} | {code_of(tag): tag for tag in tags}).items():
            # After a move to another worker, a chosen voice may be lacking.
            name = voices[code] if voices.get(code) in library.facts else None
            voice = library.get(name or library.choose(tag, self._voice))
            speakers[code] = Speaker(voice, Style(tag, preferences.speaking_rate), own, spells)
        self._speakers = speakers
        self.tracker.allow([code_of(tag) for tag in tags])

    @property
    def idiom(self) -> Idiom:
        code = self.tracker.language
        return Idiom(code, code in self._fluent, "en" in self.tracker.allowed)

    def hear_typed(self, text: str) -> None:
        tracker = self.tracker
        tracker.settle(language_of(text, tracker.allowed, tracker.settled))

    def for_text(self, text: str) -> Speaker:
        """A result may come after the caller has switched, so a text's own words go first."""
        return self._speaker(text, self.tracker.settled)

    def for_reply(self, text: str) -> Speaker:
        language = self.tracker.language
        return self._speaker(text, language if language in self._fluent else "en")

    def is_unreadable(self, text: str) -> bool:
        """Whether it is in a language that the language model is weak in."""
        codes = list(self._speakers)
        return len(codes) > 1 and language_of(text, codes, "en") not in self._fluent

    def _speaker(self, text: str, likeliest: str) -> Speaker:
        speakers = self._speakers  # The settings may change meanwhile, on another thread.
        if len(speakers) == 1 or likeliest not in speakers:
            return speakers["en"]
        return speakers[language_of(text, list(speakers), likeliest)]
