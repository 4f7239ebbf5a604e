"""Tells the caller from speech in the background. It is a state machine on the frame clock.

A voice that comes near the level of the caller's own turns is the caller's. A fainter one is held
back until it pauses, and is then given to the recogniser after all if it sounds like them. Levels
are only ever compared with the caller's, so one who is quiet from the start is never doubted.
"""

import math
from collections import deque
from dataclasses import replace
from typing import Literal

import numpy as np
from msgspec import structs

from antiphon.inference.composed import voiceprints
from antiphon.inference.composed.hearing import Sound
from antiphon.inference.composed.models.runtime import Floats
from antiphon.inference.link.audio import FRAME_MS
from antiphon.inference.link.entries import Voiceprint
from antiphon.inference.link.pcm import level_db

# How far below the caller a voice may be: in a quiet room, and while someone else is talking.
NEAR_DB, _NEAR_IN_COMPANY_DB = 8, 5
# The detector is sure of a voice a little after its loudest frame.
_ONSET_FRAMES = 100 // FRAME_MS
# The soft end of a phrase is the caller's for this long, while someone else is talking.
_TAIL_FRAMES = 300 // FRAME_MS
_SOFT_START_FRAMES = 160 // FRAME_MS
# As much as the listener ever wants of what came before a voice.
_LEAD_IN_FRAMES = 1500 // FRAME_MS
# Faint speech is judged at a pause, or once there is this much of it. Less than a word never is.
_PAUSE_FRAMES, _ENOUGH_FRAMES, _WORD_FRAMES = 240 // FRAME_MS, 1000 // FRAME_MS, 160 // FRAME_MS
_PHRASE_FRAMES, _MEASURED_FRAMES = 400 // FRAME_MS, 4000 // FRAME_MS
_REVIEW_FRAMES = 3000 // FRAME_MS
# How long after their last words someone else counts as talking, and as being there.
_TALKING_FRAMES, _PRESENT_FRAMES = 5_000 // FRAME_MS, 60_000 // FRAME_MS
# About 9 in 10 of a speaker's phrases are within the first distance, and half within the second.
_MAY_BE_SAME, _SAME = 1.8, 1.0
# The mean of several phrases strays less than one does.
_SAME_ON_AVERAGE = 1.5
_LEARNING_SHARE = 0.3
# A caller who had gone quiet would not talk over others more often than this.
_FEW_INTRUSIONS = 2


class Foreground:
    def __init__(self) -> None:
        self.caller: Voiceprint | None = None
        self.admits: Literal["all", "near", "none"] = "near"
        self._other: Voiceprint | None = None
        # How often the other voice has talked over someone.
        self._intrusions = 0
        self._since_other = self._since_near = math.inf
        # The open utterance: its voiced frames, their levels, and how it began.
        self._frames = deque[Floats](maxlen=_MEASURED_FRAMES)
        self._levels_db = deque[float](maxlen=_MEASURED_FRAMES)
        self._faint_level_db: float | None = None
        # The last utterance, if it was faint.
        self._last_faint: Voiceprint | None = None
        # Whether the last turn was far louder than the caller, and whether two have agreed on them.
        self._was_loud = self._is_settled = False
        # What has come since the last near frame or verdict.
        self._run = deque[Sound](maxlen=_MEASURED_FRAMES)
        self._run_voiced = self._run_quiet = 0
        self._run_is_tail = self._run_intrudes = False
        # The latest frames that were silenced, each with its sound.
        self._silenced = deque[tuple[Floats, Floats]](maxlen=_SOFT_START_FRAMES)

    def sift(self, sound: Sound, in_utterance: bool, overlapping: bool) -> list[Sound]:
        """The frame as the recogniser is to have it, after any earlier ones that it must rehear."""
        self._since_other += 1
        self._since_near += 1
        if self.admits == "none":
            self._end_run()
            # Its audio may yet be the lead-in of a hold.
            return [Sound(np.zeros_like(sound.audio) if in_utterance else sound.audio)]
        heard_db = level_db(sound.audio)
        crowded = self._since_other < _TALKING_FRAMES
        least_db = self._level_db - (_NEAR_IN_COMPANY_DB if crowded else NEAR_DB)
        if self.admits == "all" or heard_db >= least_db:
            self._since_near = 0
        if sound.voiced and self._since_near <= _ONSET_FRAMES:
            # In a quiet room, what led up to it was the caller's soft start.
            soft_start = not (crowded or in_utterance) and self._run_voiced >= _WORD_FRAMES
            sounds = [*self._run, sound] if soft_start else [sound]
            self._end_run()
            self._run_is_tail = True
            # In place, since the listener has these frames already.
            while self._silenced:
                np.copyto(*self._silenced.pop())
            self._note(sound, heard_db)
            return sounds
        if claimed := self._follow_run(sound, in_utterance, overlapping):
            return claimed
        if in_utterance and (not crowded or self._since_near <= _TAIL_FRAMES):
            if sound.voiced and self._since_near <= _TAIL_FRAMES:
                self._note(sound, heard_db)
            return [sound]
        if not crowded:
            return [replace(sound, voiced=False, strong=False)]
        self._silenced.append((silence := np.zeros_like(sound.audio), sound.audio))
        return [Sound(silence, new_echo=sound.new_echo)]

    def close(self, had_words: bool) -> None:
        """The utterance is over. Its words show how the caller sounds."""
        if had_words and len(self._frames) >= _PHRASE_FRAMES:
            heard = voiceprints.measure(list(self._frames))
            is_faint = self._faint_level_db is not None
            is_loud = bool(self.caller and heard.level_db > self.caller.level_db + NEAR_DB)
            if self.caller is None or (is_loud and (self._was_loud or not self._is_settled)):
                self.caller, self._is_settled = heard, False
            elif is_loud:
                # One shout must not make the caller's usual voice pass for the background.
                pass
            elif heard.level_db > self.caller.level_db - NEAR_DB:
                self.caller = voiceprints.blend(self.caller, heard, _LEARNING_SHARE)
                self._is_settled = True
            elif is_faint and self._last_faint:
                # Once could be a mistake, which would let the whole background in.
                both = voiceprints.blend(self._last_faint, heard, 0.5)
                if voiceprints.distance(both, self.caller) <= _SAME_ON_AVERAGE:
                    self.caller = structs.replace(self.caller, level_db=both.level_db)
            self._last_faint, self._was_loud = heard if is_faint else None, is_loud
        self._forget_utterance()

    @property
    def _level_db(self) -> float:
        """The caller's, as far as it is known."""
        known_db = self.caller.level_db if self.caller else -math.inf
        if self._faint_level_db is not None:
            known_db = self._faint_level_db
        if len(self._levels_db) < _WORD_FRAMES:
            return known_db
        return max(known_db, voiceprints.usual_db(self._levels_db))

    def _note(self, sound: Sound, heard_db: float) -> None:
        self._frames.append(sound.audio)
        self._levels_db.append(heard_db)
        if self._faint_level_db is not None and len(self._frames) == _REVIEW_FRAMES:
            self._review()

    def _forget_utterance(self) -> None:
        self._frames.clear()
        self._levels_db.clear()
        self._faint_level_db = None

    def _review(self) -> None:
        """A faint voice was let in on little evidence, and one that talks on never ends a turn."""
        heard = voiceprints.measure(list(self._frames))
        if self.caller and voiceprints.distance(heard, self.caller) > _SAME_ON_AVERAGE:
            self._other, self._since_other, self._last_faint = heard, 0, None
            self._forget_utterance()

    def _follow_run(self, sound: Sound, in_utterance: bool, overlapping: bool) -> list[Sound]:
        """Returns the run, if it ends here and is the caller's."""
        self._run.append(sound)
        self._run_quiet = 0 if sound.voiced else self._run_quiet + 1
        self._run_voiced += sound.voiced
        self._run_intrudes |= sound.voiced and (in_utterance or overlapping)
        paused = self._run_quiet >= _PAUSE_FRAMES
        if not self._run_voiced:
            self._run_is_tail &= not paused
            while len(self._run) > _LEAD_IN_FRAMES:
                self._run.popleft()
            return []
        if not paused and self._run_voiced < _ENOUGH_FRAMES:
            return []
        is_tail = paused and self._run_is_tail
        if self._run_voiced < _WORD_FRAMES and not (is_tail or in_utterance):
            # It may be the start of speech that the echo guard hides in part.
            self._run_voiced, self._run_intrudes = 0, False
            return []
        too_little = is_tail or self._run_voiced < _WORD_FRAMES
        run = list(self._run) if not too_little and self._claims_run(in_utterance) else []
        self._end_run()
        return run

    def _claims_run(self, in_utterance: bool) -> bool:
        frames = [sound.audio for sound in self._run if sound.voiced]
        heard = voiceprints.measure(frames)
        other = self._other if self._since_other < _PRESENT_FRAMES else None
        mean = voiceprints.blend(other, heard, _LEARNING_SHARE) if other else heard
        if other is None:
            self._intrusions = 0
        # One who runs on from the caller's own words would keep their turn from ever ending.
        if in_utterance or (caller := self.caller) is None:
            is_caller = False
        else:
            apart = voiceprints.distance(heard, caller)
            in_turn = other is None or not self._run_intrudes
            alike = other is None or voiceprints.distance(mean, caller) <= _SAME_ON_AVERAGE
            if in_turn and alike and self._intrusions <= _FEW_INTRUSIONS:
                is_caller = apart <= _MAY_BE_SAME
            else:
                nearer = other is None or apart < voiceprints.distance(heard, other)
                is_caller = nearer and apart <= _SAME and len(frames) >= _PHRASE_FRAMES
        if is_caller:
            self._frames.extend(frames)
            self._levels_db.clear()
            self._faint_level_db = heard.level_db
            self._since_near = self._run_quiet
        elif len(frames) >= _PHRASE_FRAMES:
            self._intrusions += self._run_intrudes
            self._other, self._since_other, self._last_faint = mean, 0, None
        return is_caller

    def _end_run(self) -> None:
        self._run.clear()
        self._run_voiced = self._run_quiet = 0
        self._run_is_tail = self._run_intrudes = False
