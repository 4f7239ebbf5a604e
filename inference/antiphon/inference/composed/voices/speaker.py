"""How one text is to sound: in which voice and language, how fast, and with whose readings."""

from concurrent.futures import Future
from dataclasses import dataclass

from antiphon.inference.composed.models.voice import Style, Voice
from antiphon.inference.composed.speakable import Pronunciations, SpokenWord, speakable


@dataclass(frozen=True, slots=True)
class Speaker:
    """Its work must wait until the `voice` is done loading."""

    voice: Future[Voice]
    style: Style
    pronunciations: Pronunciations | None = None
    # Whether identifiers are read character by character.
    spells: bool = False

    def words(self, text: str, final: bool) -> list[SpokenWord]:
        language, own = self.style.language, self.pronunciations
        return speakable(text, final=final, language=language, own=own, spells=self.spells)
