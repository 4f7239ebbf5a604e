"""What a session keeps while another instance leads, so that it can take over in mid-sentence.

The lead reports each change in what it is hearing and saying. The understudy holds back the words
of the caller's open utterance, which it will read again. Of a reply in progress it prepares the
sound from a few words ahead, and is ready at the moment when the lead gets there.
"""

import math
from collections.abc import Sequence
from functools import partial

from antiphon.inference.composed.author import Author, Draft
from antiphon.inference.composed.compute import Compute
from antiphon.inference.composed.dialogue import Dialogue
from antiphon.inference.composed.languages.voicing import Voicing
from antiphon.inference.composed.listener import Listener
from antiphon.inference.composed.models.runtime import Steps
from antiphon.inference.composed.recital import Recital, recited_words
from antiphon.inference.delegation.agenda import Line
from antiphon.inference.delegation.desk import Desk
from antiphon.inference.link.audio import FRAME_MS
from antiphon.inference.link.entries import Bookmark, CallerTurn, Entry, Passage, Unspoken, Word
from antiphon.inference.link.messages import Played

# The seam is at the first pause among the words this far ahead, or else after the last of them.
_SEAM_WORDS = range(3, 8)
_IN_HAND_MS = 300


class Understudy:
    def __init__(
        self,
        dialogue: Dialogue,
        desk: Desk,
        listener: Listener,
        voicing: Voicing,
        compute: Compute,
    ) -> None:
        self._dialogue, self._desk, self._listener, self._voicing = (
            dialogue,
            desk,
            listener,
            voicing,
        )
        self._recite = partial(Recital, voicing.for_text, compute)
        self.unspoken = Unspoken()
        self._turn_open = False
        self.bookmark = Bookmark()
        self._reported: list[Word] = []
        self._rest: Recital | None = None
        self._said_until_ms = 0
        self._murmured = False

    @property
    def _hearing_from_ms(self) -> float:
        return math.inf if self.bookmark.index is None else self.bookmark.index * FRAME_MS

    def recall(self, entries: Sequence[Entry]) -> None:
        if history := self._sift(entries):
            self._dialogue.recall(history)
            self._desk.recall(history)

    def follow(self, frames: Sequence[Played]) -> bool:
        """Whether the caller would notice nothing, if we took over after these."""
        listener, unspoken = self._listener, self.unspoken
        for frame in frames:
            listener.overhear(frame.heard, frame.index * FRAME_MS, self._hearing_from_ms)
            listener.hearing.played(frame.spoken)
        self._desk.read_ahead()
        hearing = self.bookmark.index is not None
        if unspoken.sounding:
            return bool(frames) and self._is_at_seam(frames[-1].index + 1) and not hearing
        # In a pause the lead is drafting its reply, and we would have to start that again.
        if hearing:
            return bool(listener.utterance and not listener.utterance.caller.quiet_ms)
        owes_answer = unspoken.owes_answer and not unspoken.silent_until_ms
        return not (owes_answer or unspoken.cues or unspoken.waiting)

    def hand_over(self) -> Recital | None:
        """Takes on all that the lead had yet to do, and returns what it was saying."""
        dialogue, unspoken = self._dialogue, self.unspoken
        dialogue.cues = list(unspoken.cues)
        if unspoken.owes_answer:
            dialogue.resume_turn()
        if utterance := self._listener.utterance:
            utterance.adopt(self._reported)
        elif not unspoken.sounding:
            dialogue.heard(" ".join(word.text for word in self._reported))
        if self._turn_open:
            self._desk.tasks.keep_holding()
        agenda, said = self._desk.agenda, unspoken.said_words
        waiting = list(filter(None, map(self._line_of, unspoken.waiting)))
        agenda.lines = [line for line in agenda.lines if line not in waiting] + waiting
        if not (self._rest and self._rest.playout.said_words == said):
            self.close()
            if (line := self._line_of(unspoken.sounding)) is None:
                return None
            self._rest = self._recite(line, said)
        line = self._rest.line
        line.started = line.retried = True
        agenda.lines = [line, *(other for other in agenda.lines if other is not line)]
        if not line.filler:
            dialogue.resume_reply()
        return self._rest

    def close(self) -> None:
        if self._rest:
            self._rest.cancel()
        self._rest = None

    def _sift(self, entries: Sequence[Entry]) -> list[Entry]:
        """Returns those that are history by now."""
        history: list[Entry] = []
        for entry in entries:
            match entry:
                case Bookmark(index):
                    self.bookmark = entry
                    # An utterance that ends under the lead's speech was no turn.
                    self._murmured = index is None and self.unspoken.sounding is not None
                    words, self._reported = self._reported, []
                    history += self._sift(words)
                    if index is None:
                        self._listener.close_utterance()
                case Unspoken():
                    if entry.sounding != self.unspoken.sounding:
                        self.close()
                    self.unspoken = entry
                    # A typed turn has no bookmark to say that its words count.
                    self._murmured &= not entry.owes_answer
                    if entry.language:
                        self._voicing.tracker.settle(entry.language)
                case CallerTurn():
                    self._turn_open = entry.open
                case Word("user") if entry.start_ms + entry.end_ms > 2 * self._hearing_from_ms:
                    self._reported.append(entry)
                case Word("user") if self._murmured:
                    pass
                case Word("assistant"):
                    self._said_until_ms = entry.end_ms
                    history.append(entry)
                case _:
                    history.append(entry)
        return history

    def _is_at_seam(self, next_index: int) -> bool:
        """Whether the lead's next word would start in the next frame, and we have its sound."""
        said = self.unspoken.said_words
        if self._rest and self._rest.playout.said_words < said:
            self.close()
        if self._rest is None:
            line = self._line_of(self.unspoken.sounding)
            if line is None or not line.complete:
                return False
            words = recited_words(line.text, self._voicing.for_text)
            ends = (said + n for n in _SEAM_WORDS)
            seam = next((end for end in ends if end >= len(words) or words[end - 1].ends), None)
            self._rest = self._recite(line, seam or said + _SEAM_WORDS[-1])
        self._rest.follow(urgent=False)
        playout = self._rest.playout
        in_hand = playout.buffered_ms >= (FRAME_MS if playout.complete else _IN_HAND_MS)
        word_over = self._said_until_ms // FRAME_MS <= next_index
        return in_hand and playout.said_words == said and word_over

    def _line_of(self, passage: Passage | None) -> Line | None:
        if passage is None:
            return None
        if passage.speech is None:
            return Line(passage.text, passage.task, None, passage.complete, passage.filler)
        lines = self._desk.agenda.lines
        line = next((line for line in lines if line.speech == passage.speech), None)
        if line and passage.cut:
            line.text, line.complete, line.cut_short = passage.text, True, True
        return line


def write_on(author: Author, dialogue: Dialogue, line: Line) -> Steps[None]:
    """Finishes the text of a reply that a lost instance had not written to its end."""
    begun = line.text
    return _write(author.draft(dialogue.continuation(begun)), begun, line)


def _write(draft: Draft, begun: str, line: Line) -> Steps[None]:
    yield from draft.read()
    while not line.complete:
        rest, written = draft.write()
        line.text = begun + rest
        line.complete = written
        yield
