"""A summary made with no model: the lines that are worth most, word for word and in order.

Each function that yields does a few tens of microseconds of work a time, so that the tick can
spread it out.
"""

from collections.abc import Generator, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from statistics import fmean

from antiphon.api.conversation.compaction.gist import Gist, gist, words
from antiphon.api.conversation.compaction.lines import Line, Source, join, sentences
from antiphon.api.conversation.memory import weigh

type Work[T] = Generator[None, None, T]

# Less than this is not worth its room, however much there is.
_LEAST_WORTH = 1
# A backend leaves small talk out on purpose, so what is put back must be worth more.
_LEAST_RESTORED_WORTH = 3
# What the application or a model chose to say counts for more, and the voice's own talk for less.
_BONUSES: dict[Source, float] = {"Caller": 0, "Assistant": -2.5, "Application": 2, "Summary": 4}
_ANSWER_BONUS, _CORRECTION_BONUS, _NEWEST_BONUS = 1.5, 1, 0.5
_OPENING_BONUS, _OPENING_POINTS, _NEIGHBOURS = 1.5, 4, 3
_CHARS_PER_POINT = 120
# Past this share, notes get only what is left. A stream of them would take all.
_NOTES_SHARE = 0.4
_SHORT_ANSWER_WORDS, _MOST_ASKED_CHARS, _MOST_JOINED_CHARS = 4, 120, 320
# How far back a correction is looked for.
_MOST_COMPARED = 128
_APOLOGIES = frozenset({"correction", "changed", "mistake", "wrong", "oops", "new", "scratch"})


@dataclass(eq=False)
class Point:
    """A line to keep or drop whole. It is kept only with the one that it is `amended_by`."""

    line: Line
    gist: Gist
    amended_by: Point | None = None

    @cached_property
    def size(self) -> int:
        return weigh(str(self.line)) + 1

    @cached_property
    def worth(self) -> float:
        line, gist = self.line, self.gist
        if gist.is_empty or (line.source == "Assistant" and (gist.asks or not gist.details)):
            return 0
        bonus = _BONUSES[line.source] + _ANSWER_BONUS * line.is_callers_answer
        bonus += _CORRECTION_BONUS * (gist.corrects and bool(gist.details))
        return gist.worth + bonus - len(line.text) / _CHARS_PER_POINT


def gather(earlier: Iterable[Line], fresh: Iterable[Line]) -> Work[list[Point]]:
    """The points of an `earlier` summary and of the talk since, less repeats and what is void."""
    points: dict[str, Point] = {}
    for line in earlier:
        _add(points, line)
        yield
    held: Line | None = None
    prompt = question = ""
    for line in fresh:
        own = gist(line.text)
        if line.source == "Assistant":
            prompt = _prompt(line.text, own, held) or prompt
            if question and not own.personal:
                # A fact of the world at large can be asked again, but a figure may be a result.
                if not {"number", "day"} & {*own.details.values()}:
                    continue
                # Without its question, "There are 26" would pass for the answer to a later one.
                line.asked = question
        elif line.source == "Caller":
            question = _ending(line.text) if own.asks and not own.personal else ""
            if not _is_filler(own):
                line.asked, prompt = prompt if _is_fragment(own) else "", ""
        if held and _goes_on(held, line, own):
            held.text = f"{held.text} {line.text}"
        else:
            if held:
                _add(points, held)
            held = line
        yield
    if held:
        _add(points, held)
    return list(points.values())


def choose(points: list[Point], room: int, restoring: bool = False) -> Work[list[Line]]:
    """The best that fit in `room`, in their order. Of two alike, the newer wins."""
    least_worth = _LEAST_RESTORED_WORTH if restoring else _LEAST_WORTH
    notes = ("Application", "Summary") if restoring else ("Application",)
    worths: dict[Point, float] = {}
    for at, point in enumerate(points):
        if point.worth:
            # Business comes in runs, as small talk does, and a call opens with its purpose.
            around = points[max(0, at - _NEIGHBOURS) : at + _NEIGHBOURS + 1]
            worth = fmean([point.worth, fmean([max(0, one.worth) for one in around])])
            worth = max(worth, point.worth) + _OPENING_BONUS * (at < _OPENING_POINTS)
            if worth >= least_worth:
                worths[point] = worth + _NEWEST_BONUS * at / len(points)
        if at % 8 == 0:
            yield
    ranked, surplus, notes_room = list[Point](), list[Point](), _NOTES_SHARE * room
    for at, point in enumerate(sorted(worths, key=worths.__getitem__, reverse=True)):
        if is_note := point.line.source in notes:
            notes_room -= point.size
        (surplus if is_note and notes_room < 0 else ranked).append(point)
        if at % 16 == 0:
            yield
    present, kept = set(points), set[Point]()
    for at, point in enumerate([*ranked, *surplus]):
        chain: list[Point] = []
        link: Point | None = point
        size = 0
        while link and link not in kept and size <= room:
            if link in present:
                chain.append(link)
                size += link.size
            link = link.amended_by
        if size <= room:
            room -= size
            kept.update(chain)
        if at % 8 == 0:
            yield
    return [point.line for point in points if point in kept]


def complete(notes: str, points: list[Point], room: int) -> Work[list[Line]]:
    """A model's `notes`, after the points whose names or numbers they lack. Nothing, if blank."""
    own = yield from choose((yield from gather(sentences("Summary", notes), ())), room * 3 // 4)
    if not own:
        return []
    text = join(own)
    known, missed = set(words(text.lower())), []
    for at, point in enumerate(points):
        counts = point.line.source != "Assistant" and not point.amended_by
        if counts and not point.gist.details.keys() <= known:
            missed.append(point)
        if at % 64 == 0:
            yield
    return (yield from choose(missed, room - weigh(text) - 1, restoring=True)) + own


def _prompt(text: str, own: Gist, before: Line | None) -> str:
    """The assistant's words, if they ask for something in particular."""
    if own.is_empty and own.confirms and before and before.source == "Assistant":
        text = f"{before.text} {text}"
    elif not own.invites:
        return ""
    return _ending(text)


def _ending(text: str) -> str:
    return text if len(text) <= _MOST_ASKED_CHARS else text[-_MOST_ASKED_CHARS:].partition(" ")[2]


def _is_filler(own: Gist) -> bool:
    """Such as "Um." or "Let me see.", after which the answer is still to come."""
    return own.is_empty and not own.leans


def _is_fragment(own: Gist) -> bool:
    """Whether it needs the question before it."""
    short = own.word_count <= max(_SHORT_ANSWER_WORDS, 2 * len(own.details))
    vague = bool(own.details) and (own.leans or not own.topic)
    return (short or vague) and not (own.asks or own.defines)


def _goes_on(held: Line, line: Line, own: Gist) -> bool:
    """A recogniser puts full stops in pauses, and "His name is Rex" needs the sentence before."""
    if line.source != held.source or len(held.text) + len(line.text) > _MOST_JOINED_CHARS:
        return False
    if held.text.endswith(".") and line.text[0].islower():
        return True
    if line.source != "Caller" or line.asked or own.asks or own.corrects or not own.details:
        return False
    # Or "I read that wrong", and then the right version.
    return (
        own.leans or not own.topic or ((before := gist(held.text)).corrects and not before.details)
    )


def _add(points: dict[str, Point], line: Line) -> None:
    own = gist(line.text)
    if line.is_callers_answer:
        # A plain "yes" is worth what it agrees to.
        asked = gist(line.asked.rstrip("?"))
        details = asked.details if own.is_empty else own.details
        own = replace(own, details=details, topic=own.topic | asked.topic, tone=max(0, asked.tone))
    point = Point(line, own)
    if own.is_empty:
        return
    points.pop(key := str(line).lower(), None)
    if line.source == "Caller" and (own.corrects or own.defines) and not own.asks:
        _correct(points, point)
    points[key] = point


def _correct(points: dict[str, Point], new: Point) -> None:
    """Ties a correction to what it corrects, or drops that if it has nothing more to say.

    A second value for the same thing may be a correction or not, so both stay.
    """
    ours, kinds = new.gist, set(new.gist.details.values())
    best: tuple[float, str] = 0, ""
    latest = (one for one in reversed(points.items()) if one[1].line.source == "Caller")
    for back, (key, old) in enumerate(islice(latest, _MOST_COMPARED)):
        if (theirs := old.gist).topic != ours.topic and not ours.corrects:
            continue
        shared = len(ours.topic & theirs.topic) + len(ours.details.keys() & theirs.details.keys())
        # "Sorry, Thursday" can only be about the last day that was named.
        alike = not ours.topic and back < 3 and not kinds.isdisjoint(theirs.details.values())
        if (fit := (shared + alike) / (1 + len(theirs.topic - ours.topic))) > best[0]:
            best = fit, key
    if best[0] < 1 / 4:
        return
    old = points[best[1]]
    restates = ours.corrects and ours.topic - _APOLOGIES == old.gist.topic - _APOLOGIES
    if restates and ours.topic and [*ours.details.values()] == [*old.gist.details.values()]:
        del points[best[1]]
    old.amended_by = new
