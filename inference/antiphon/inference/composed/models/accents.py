"""Lets a voice speak a language that it was not trained in, with the sounds that it does know."""

import re

# By the language spoken and the voice's own: the eSpeak voice, and the sounds to put in its place.
ACCENTS = {
    ("es", "en"): (
        "es-419",
        {
            "a": "ɒ", "e": "ɛ", "i": "iː", "o": "əʊ", "u": "uː", "β": "b", "ɣ": "ɡ", "x": "h",  # noqa: RUF001
            "ɲ": "nj", "ʝ": "j", "ʎ": "j", "jj": "j", "ʲ": "", "r": "ɹ", "ɾ": "ɹ",
        },
    )
}  # fmt: skip
# The same two vowels, for an English voice that was trained on American phonemes.
_AMERICAN = {"a": "ɑː", "o": "oʊ"}  # noqa: RUF001
_SOUND = re.compile("jj|.")


def with_accent(phonemes: str, sounds: dict[str, str], trained_on: str) -> str:
    sounds = sounds | _AMERICAN if trained_on == "en-us" else sounds
    return _SOUND.sub(lambda sound: sounds.get(sound[0], sound[0]), phonemes)
