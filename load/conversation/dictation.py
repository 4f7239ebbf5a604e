"""Dictated numbers, dates, names and addresses, and rare terms with and without hints."""

import asyncio
import itertools
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager
from functools import partial
from statistics import median
from typing import TYPE_CHECKING

from antiphon.api.cli.talk.connection import Event
from load.caller import Caller, call
from load.conversation import captures, dictation_cases, held_out_cases, hint_cases, scoring
from load.conversation.cases import SHORT_REPLIES, cast
from load.conversation.dictation_cases import KINDS, Dictated
from load.conversation.languages import PCMU, carried
from load.conversation.systems import System
from load.conversation.trials import NO_REPLY_MS, Record
from load.formats import PCM_24K, Format
from load.signals import Clip, Span
from load.voices import speak

if TYPE_CHECKING:
    from load.conversation.measures import Material, Run

# A transcript is complete when nothing has been added for this long, with a reply under way.
# Antiphon has reported all of a turn before it replies, but another system may not have.
_SETTLED_MS, _OTHERS_SETTLED_MS = 200, 3000
_SLOWEST_TRANSCRIPT_MS = 20_000
_TERM = re.compile(r"\{(.+)\}")

type Trial = Callable[[System], Awaitable[Record]]


def line_of(number: int) -> Format:
    """Each kind of case comes at both rates."""
    return (PCM_24K, PCMU)[number // len(KINDS) % 2]


def dictated(material: Material, count: int) -> Run:
    held_out = material.cases is held_out_cases.CASES
    stock = dictation_cases.HELD_OUT if held_out else dictation_cases.TUNING
    cases, voices = itertools.islice(dictation_cases.cases(stock), count), material.cases.voices
    trials: list[Trial] = []
    for number, case in material.share(list(enumerate(cases))):
        # One further for each round of both rates, so that no voice keeps to one kind or rate.
        voice = voices[(number + number // (2 * len(KINDS))) % len(voices)]
        trials.append(partial(_dictate, case, speak(case.script, voice), voice, line_of(number)))
    return partial(_several_at_once, trials, material.at_once)


def hinted(material: Material, count: int) -> Run:
    """Every call has all the terms as its hints, or none. Half as many sentences have no term."""
    terms, others = hint_cases.TUNING_TERMS, hint_cases.TUNING_OTHERS
    if material.cases is held_out_cases.CASES:
        terms, others = hint_cases.HELD_OUT_TERMS, hint_cases.HELD_OUT_OTHERS
    hints = [term for text in terms for term in _TERM.findall(text)]
    voices = material.cases.voices
    lines = cast(terms, voices, count) + cast(others, voices, count // 2)
    trials: list[Trial] = []
    for number, (text, voice) in material.share(list(enumerate(lines))):
        clip, term = speak(_TERM.sub(r"\1", text), voice), "".join(_TERM.findall(text))
        trials += [partial(_mention, term, clip, line_of(number), given) for given in ([], hints)]

    async def run(system: System) -> AsyncIterator[Record]:
        if system.is_antiphon:
            async for record in _several_at_once(trials, material.at_once, system):
                yield record

    return run


async def _several_at_once(
    trials: Sequence[Trial], at_once: int, system: System
) -> AsyncIterator[Record]:
    lines = asyncio.Semaphore(at_once)

    async def hold(trial: Trial) -> Record:
        async with lines:
            return await trial(system)

    tasks = [asyncio.create_task(hold(trial)) for trial in trials]
    try:
        for task in tasks:
            yield await task
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


def _call(system: System, config: Event, line: Format) -> AbstractAsyncContextManager[Caller]:
    return call(system.url, system.key, config, audio_format=line)


async def _dictate(case: Dictated, clip: Clip, voice: str, line: Format, system: System) -> Record:
    config = system.config(SHORT_REPLIES)
    config["input"] = [{"role": "assistant", "content": [{"text": case.question}]}]
    about = {"kind": case.kind, "value": case.value, "voice": voice, "rate_hz": line.rate}
    if not system.is_antiphon:
        # It takes only 24 kHz, so it is sent the sound that the line would have carried.
        clip, line = carried(clip, line), PCM_24K
    async with _call(system, config, line) as caller:
        said = await caller.say(clip, 300)
        await _await_transcript(
            caller, said, _SETTLED_MS if system.is_antiphon else _OTHERS_SETTLED_MS
        )
        heard, sounds = caller.heard(), caller.sounds()
    replies_ms = [s.start_ms - said.end_ms for s in sounds if s.start_ms >= said.end_ms]
    return about | {
        "said": case.script,
        "heard": heard,
        "cut_into": any(sound.start_ms < said.end_ms for sound in sounds),
        "captured": captures.is_captured(case.kind, case.value, heard),
        "reply_ms": min(replies_ms, default=NO_REPLY_MS),
    }


async def _mention(term: str, clip: Clip, line: Format, hints: list[str], system: System) -> Record:
    config = system.config(SHORT_REPLIES)
    config["antiphon"]["hints"] = hints
    async with _call(system, config, line) as caller:
        await _await_transcript(caller, await caller.say(clip, 200), _SETTLED_MS)
        heard = caller.heard()
    errors, words = scoring.word_errors(clip.text, heard)
    if term:
        errors, words = int(not captures.has_term(term, heard)), 1
    about = {"said": clip.text, "term": term, "hints": bool(hints), "rate_hz": line.rate}
    return about | {"heard": heard, "errors": errors, "words": words}


async def _await_transcript(caller: Caller, said: Span, settled_ms: int) -> None:
    """A slow system must not lose its last words for being slow."""

    def is_complete() -> bool:
        words = caller.events("session.input_transcript.delta")
        if not words or (last_ms := words[-1].at_ms) > caller.now_ms - settled_ms:
            return False
        replied = any(s.start_ms > max(said.end_ms, last_ms - 200) for s in caller.sounds())
        return replied or caller.now_ms > max(said.end_ms, last_ms) + NO_REPLY_MS

    await caller.wait_for(is_complete, _SLOWEST_TRANSCRIPT_MS)


def describe_cuts(records: list[Record]) -> str:
    return f"{sum(record['cut_into'] for record in records)} of {len(records)}"


def describe_captures(records: list[Record]) -> str:
    wrong = [record for record in records if not record["captured"]]
    parts = [f"{kind} {sum(record['kind'] == kind for record in wrong)}" for kind in KINDS]
    parts.append(f"at 8 kHz {sum(record['rate_hz'] == PCMU.rate for record in wrong)}")
    return f"{len(wrong)} of {len(records)} ({', '.join(parts)})"


def describe_form(records: list[Record]) -> str:
    def is_usual(record: Record) -> bool:
        value = "-".join(record["value"].upper()) if record["kind"] == "name" else record["value"]
        return record["captured"] and value in record["heard"]

    return f"{sum(map(is_usual, records))} of {len(records)}"


def describe_wait(records: list[Record]) -> str:
    return f"{median(record['reply_ms'] for record in records):,.0f} ms"


def describe_hints(records: list[Record], terms: bool) -> str:
    def errors(hints: bool) -> str:
        some = [r for r in records if bool(r["term"]) == terms and r["hints"] == hints]
        return f"{sum(r['errors'] for r in some)} of {sum(r['words'] for r in some)}"

    return f"{errors(True)} with hints, {errors(False)} without"
