"""One stretch of the caller's speech: when to read it again, and which of its words are certain.

This is a state machine on the frame clock. The recogniser runs elsewhere, on the `Window`s that it
asks for, and every pass reads its whole window afresh.
"""

import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from difflib import SequenceMatcher

import numpy as np

from antiphon.inference.composed.cues import Verdict, judge
from antiphon.inference.composed.floor import Caller
from antiphon.inference.composed.hearing import Sound
from antiphon.inference.composed.models.decoder import shared_prefix
from antiphon.inference.composed.models.runtime import Floats
from antiphon.inference.composed.models.whisper import Heard
from antiphon.inference.delegation.text import plain_words
from antiphon.inference.link.audio import FRAME_MS
from antiphon.inference.link.entries import Word
from antiphon.inference.link.pcm import level_db

PAUSE_MS = 60
_SHORTEST_WORD_MS = 80
_REREAD_MS = 400
# Any fading syllable may be the turn's last, and reading it at once gives the draft a head start.
_FADE_MS, _FADE_REREAD_MS = 40, 120
_FIRST_OVERLAP_READ_MS, _OVERLAP_REREAD_MS = 200, 80
# The start of a murmur can pass for words, and the reply is held until another pass says not.
_PROVEN_WORDS_MS = 600
# A last word is heard better with some silence after it, so a longer pause is read once more.
_LONG_PAUSE_MS = 320
# The end of a window is heard without what follows, and is often wrong.
_UNCERTAIN_END_MS = 700
# A report is final, so a doubtful word waits for more of what follows, or for a longer pause.
_DOUBTFUL_LOGPROB, _DOUBTFUL_END_MS, _FINAL_PAUSE_MS = -0.4, 2400, 800
# Clients end a turn after 0.8 s without a word, so by this time one goes out, doubtful or not.
_LONGEST_GAP_MS = 640
# A voice is louder than the pause after it, by at least this.
_VOICE_CONTRAST_DB = 4
# A pass costs time in step with its window, so words leave a window longer than this.
_LONG_WINDOW_MS, _KEPT_MS = 7000, 2500
LONGEST_WINDOW_MS = 20_000
# Nothing of a dictation is reported until it is over, so it is read at its pauses, and else seldom.
_DICTATION_REREAD_MS = 2400
# A reply takes less than this to prepare.
_DRAFT_AHEAD_MS = 700


@dataclass(frozen=True, slots=True)
class Window:
    audio: Floats
    guess: list[int]
    start_ms: int
    end_ms: int
    paused: bool
    dictating: bool = False


class Utterance:
    def __init__(self, lead_in: Sequence[Sound], now_ms: int) -> None:
        """`lead_in` ends with the first voiced frame, which starts at `now_ms`."""
        self.started_ms = now_ms
        self.voiced_until_ms = now_ms + FRAME_MS
        self._sounds = list(lead_in)
        self._start_ms = now_ms - (len(lead_in) - 1) * FRAME_MS
        self._voiced_ms = FRAME_MS
        self._strong_until_ms = self.voiced_until_ms
        self._verdict: Verdict = "unclear"
        self._asked_until_ms = now_ms
        self._asked_in_pause = False
        self._read_until_ms = self._settled_until_ms = 0
        self._tokens: list[int] = []
        self._earlier: list[str] = []  # The words that have left the window.
        self._latest: list[Word] = []  # The last pass over the window.
        self._agreed = 0  # How many of those the pass before also heard.
        self._reported: list[Word] = []
        self._reported_at_ms: int | None = None
        self._dictation_ms = 0
        self._dictated = False

    @property
    def caller(self) -> Caller:
        quiet_ms = self._end_ms - self.voiced_until_ms
        settled = self._settled_until_ms > self.voiced_until_ms
        caller = Caller(self.started_ms, self._voiced_ms, quiet_ms, self._verdict, settled)
        return replace(caller, dictation_ms=self._dictation_ms) if self._dictation_ms else caller

    @property
    def awaits_more(self) -> bool:
        """Whether it is a dictation, and too early in this pause to prepare a reply."""
        return self._end_ms - self.voiced_until_ms < self._dictation_ms - _DRAFT_AHEAD_MS

    @property
    def earlier_text(self) -> str:
        return " ".join(self._earlier)

    @property
    def may_be_over(self) -> bool:
        """Whether `text` could be the whole turn: the voice has only faded since it was read."""
        faded = self._read_until_ms - self._strong_until_ms >= _FADE_MS
        return faded and self._verdict not in ("unclear", "nothing")

    @property
    def text(self) -> str:
        return " ".join([*self._earlier, *(word.text for word in self._latest)])

    @property
    def stable_text(self) -> str:
        return " ".join([*self._earlier, *(word.text for word in self._latest[: self._agreed])])

    @property
    def _end_ms(self) -> int:
        return self._start_ms + len(self._sounds) * FRAME_MS

    @property
    def window_start_ms(self) -> int:
        return self._start_ms

    @property
    def outgrew_window(self) -> bool:
        return bool(self._earlier)

    def forget_before(self, at_ms: int) -> None:
        if self._start_ms < at_ms < self._end_ms:
            self._cut(0, at_ms)

    def adopt(self, reported: Sequence[Word]) -> None:
        """Another instance has reported these words of the window."""
        self._reported, self._reported_at_ms = list(reported), self._end_ms if reported else None

    def add(self, sound: Sound) -> None:
        self._sounds.append(sound)
        if sound.voiced:
            self.voiced_until_ms = self._end_ms
            self._voiced_ms += FRAME_MS
        if sound.strong:
            self._strong_until_ms = self._end_ms

    def next_window(self, busy: bool, overlapping: bool) -> Window | None:
        """What to read now. A pause is read at once, even if that displaces a `busy` pass."""
        paused = self._end_ms - self.voiced_until_ms >= PAUSE_MS
        long_ms = self.voiced_until_ms + _LONG_PAUSE_MS
        if self._dictation_ms and not overlapping:
            paused = long_ms <= self._end_ms
            overdue = not busy and self._end_ms - self._asked_until_ms >= _DICTATION_REREAD_MS
            due = self._asked_until_ms < long_ms if paused else overdue
        elif paused:
            due = not self._asked_in_pause or self._asked_until_ms < self.voiced_until_ms
            due |= not busy and self._asked_until_ms < long_ms <= self._end_ms
        else:
            faded_ms = self._strong_until_ms + _FADE_MS
            fading = self._asked_until_ms < faded_ms <= self._end_ms
            every_ms = _FADE_REREAD_MS if fading else _REREAD_MS
            proven = self._asked_until_ms - self.started_ms >= _PROVEN_WORDS_MS
            if overlapping and not (self._verdict == "words" and proven):
                first = self._asked_until_ms == self.started_ms
                every_ms = _FIRST_OVERLAP_READ_MS if first else _OVERLAP_REREAD_MS
            due = not busy and self._end_ms - self._asked_until_ms >= every_ms
        if not due:
            return None
        self._asked_until_ms, self._asked_in_pause = self._end_ms, paused
        sounds = self._sounds[: LONGEST_WINDOW_MS // FRAME_MS]
        end_ms = self._start_ms + len(sounds) * FRAME_MS
        audio = np.concat([sound.audio for sound in sounds])
        return Window(audio, self._tokens, self._start_ms, end_ms, paused, self._dictated)

    def read(
        self, window: Window, heard: Heard, just_said: Sequence[str], dictation_ms: int = 0
    ) -> list[Word]:
        """Takes in a pass, and returns the words that it made certain.

        If they end in a dictation, `dictation_ms` is the silence that ends it. None is certain
        until then, since what follows changes how it is written.
        """
        verdict = judge(heard, window.paused, just_said)
        if window.paused and (self._voiced_ms < _SHORTEST_WORD_MS or self._is_steady(window)):
            verdict = "nothing"  # The detector can take the start of a noise for a voice.
        self._verdict = "words" if self._earlier else verdict
        self._dictation_ms = 0 if verdict == "nothing" else dictation_ms
        self._dictated |= bool(self._dictation_ms)
        words = (
            []
            if verdict == "nothing"
            else [self._timed(w.text, w.start, w.end) for w in heard.words]
        )
        self._agreed = shared_prefix(_keys(self._latest), _keys(words))
        self._latest, self._tokens = words, heard.tokens
        if window.end_ms - window.start_ms >= LONGEST_WINDOW_MS:
            # The recogniser has fallen behind, or finds no two passes alike. Take this one whole.
            certain = self._report(len(words))
            self._cut(len(words), window.end_ms)
            self._asked_in_pause = False
            return certain
        self._read_until_ms = window.end_ms
        if window.paused:
            self._settled_until_ms = window.end_ms
        if self._verdict != "words" or self._dictation_ms:
            return []
        sure = 0
        for word, source in zip(words[: self._agreed], heard.words, strict=False):
            wait_ms = _DOUBTFUL_END_MS if source.logprob < _DOUBTFUL_LOGPROB else _UNCERTAIN_END_MS
            if word.end_ms + wait_ms > window.end_ms:
                break
            sure += 1
        certain = self._report(sure)
        if not self.caller.settled and window.end_ms - window.start_ms > _LONG_WINDOW_MS:
            self._shorten(sure, window.end_ms)
        return certain

    def flush(self, closing: bool) -> list[Word]:
        """The remaining words, if the utterance is `closing` or has paused for long enough.

        Otherwise the next one, if it is overdue.
        """
        reread = self._settled_until_ms >= self.voiced_until_ms + _LONG_PAUSE_MS
        if closing or (reread and self.caller.quiet_ms >= max(_FINAL_PAUSE_MS, self._dictation_ms)):
            return self._report(len(self._latest))
        if self._dictation_ms:
            return []
        since_ms = self._reported_at_ms
        if since_ms is None or self._end_ms - since_ms < _LONGEST_GAP_MS or not self._agreed:
            return []
        # Unless the caller had paused, the last word was cut off.
        whole = len(self._latest) - (self._settled_until_ms < self._read_until_ms)
        return self._report(min(max(0, whole), _covered(self._reported, self._latest) + 1))

    def _is_steady(self, window: Window) -> bool:
        """Whether the sound taken for a voice went on as loud through the pause, as a hum does."""
        sounds = self._sounds[: (window.end_ms - self._start_ms) // FRAME_MS]
        voice_db = [level_db(sound.audio) for sound in sounds if sound.voiced]
        pause = itertools.takewhile(lambda sound: not sound.voiced, reversed(sounds))
        pause_db = [level_db(sound.audio) for sound in pause]
        return bool(voice_db and pause_db) and max(voice_db) - min(pause_db) < _VOICE_CONTRAST_DB

    def _timed(self, text: str, start: int, end: int) -> Word:
        """Attention gives silences to a neighbouring word, so trim each to its longest sound."""
        runs = itertools.groupby(range(start, end), lambda index: self._near_voice(index))
        span = max((list(run) for voiced, run in runs if voiced), key=len, default=[start])
        return Word("user", text, *(self._start_ms + i * FRAME_MS for i in (span[0], span[-1] + 1)))

    def _near_voice(self, index: int) -> bool:
        # The detector notices a voice a few frames after it starts.
        return any(sound.voiced for sound in self._sounds[index : index + 4])

    def _report(self, count: int) -> list[Word]:
        """The first `count` words of the latest pass, less those that stand for reported ones."""
        covered = _covered(self._reported, self._latest)
        fresh = self._latest[covered:count]
        if 0 < covered <= count:
            fresh = _rest_of_item(self._reported, self._latest[:covered]) + fresh
        self._reported += fresh
        if fresh:
            self._reported_at_ms = self._end_ms
        return fresh

    def _shorten(self, sure: int, end_ms: int) -> None:
        """Cuts after a certain word, at the clearest break that leaves some context."""
        words = self._latest

        def clarity_ms(count: int) -> int:
            before, after = words[count - 1], words[count]
            return after.start_ms - before.end_ms + 300 * (not before.text[-1].isalnum())

        counts = [
            n
            for n in range(1, min(sure, len(words) - 1) + 1)
            if words[n].start_ms < end_ms - _KEPT_MS
        ]
        if counts:
            count = max(reversed(counts), key=clarity_ms)
            self._cut(count, (words[count - 1].end_ms + words[count].start_ms) // 2)

    def _cut(self, count: int, at_ms: int) -> None:
        frames = (at_ms - self._start_ms) // FRAME_MS
        del self._sounds[:frames]
        self._start_ms += frames * FRAME_MS
        self._earlier += [word.text for word in self._latest[:count]]
        self._reported = self._latest[count : _covered(self._reported, self._latest)]
        self._latest, self._tokens = self._latest[count:], []
        self._agreed = max(0, self._agreed - count)
        self._dictated = bool(self._dictation_ms)


def _keys(words: Sequence[Word]) -> list[str]:
    return ["".join(plain_words(word.text)) for word in words]


def _covered(reported: Sequence[Word], latest: Sequence[Word]) -> int:
    """How many words of a new pass stand for those reported, which it may have spelled anew."""
    old, new = _keys(reported), _keys(latest)
    same = shared_prefix(old, new)
    if same == len(old):
        return same
    target = "".join(old[same:])

    def fit(count: int) -> float:
        likeness = SequenceMatcher(None, target, "".join(new[same:count])).ratio()
        end_ms = latest[count - 1].end_ms if count else latest[0].start_ms
        return likeness - abs(end_ms - reported[-1].end_ms) / 2000

    near = range(max(same, len(old) - 4), min(len(new), len(old) + 4) + 1)
    return max(near, key=fit, default=len(new)) if new else 0


def _rest_of_item(reported: Sequence[Word], covered: Sequence[Word]) -> list[Word]:
    """What is dictated with pauses comes back as one word, of which the start was reported."""
    last = covered[-1]
    if not re.search(r"\d|@|\b\w-\w\b", last.text):
        return []
    old, new = "".join(_keys(reported)), _keys([last])[0]
    # The words before it may have been spelled anew.
    known = max((n for n in range(1, len(new) + 1) if old.endswith(new[:n])), default=len(new))
    if known == len(new):
        return []
    at = [index for index, char in enumerate(last.text) if char.isalnum()][known - 1] + 1
    rest = last.text[at:].lstrip("-")
    return [Word("user", rest, min(reported[-1].end_ms, last.end_ms), last.end_ms)]
