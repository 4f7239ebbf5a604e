"""Calls with a second speaker 15 dB below the caller, and calls in which the caller goes quiet.

Only what a client of any system can see is scored: when the assistant was audible, and its words.
"""

import asyncio
import itertools
import random
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from antiphon.api.cli.talk.audio import resample
from load.caller import Caller, call
from load.conversation import held_out_cases, scoring, trials
from load.conversation.cases import SHORT_REPLIES
from load.conversation.systems import System
from load.conversation.trials import Record
from load.formats import FORMATS, PCM_24K, Format
from load.signals import Clip, Span, gain
from load.voices import speak

if TYPE_CHECKING:
    from load.conversation.measures import Material, Run

BELOW_DB = 15
_AT_ONCE = 2
# The caller is silent for this long in the middle of each call, and for half of it at the end.
LULL_MS = 6000
# Every other call has a speaker who hardly draws breath, as a television does.
_GAPS_MS = (150, 600), (1500, 4000)
_RATES = PCM_24K, next(one for one in FORMATS if one.type == "audio/pcmu")
# By whether they are held out. Model-written.
_REMARKS = {
    False: (
        "Did you remember to feed the cat?",
        "The weather will turn colder by the weekend, with rain in the north.",
        "No, wait, put it over there.",
        "I told him that we would be late.",
        "Where are my keys?",
    ),
    True: (
        "Could one of you answer the phone?",
        "Trains on the coast line are running up to an hour late this evening.",
        "Hang on, that one is mine.",
        "Who left the window open?",
        "He says the plumber can come on Friday, but only after lunch.",
        "The kettle has just boiled.",
        "Sorry, is anybody sitting here?",
    ),
}


@dataclass(frozen=True, slots=True)
class Scene:
    voices: tuple[str, str]
    audio_format: Format
    # Each with the pattern of its accepted answers.
    questions: list[tuple[Clip, str]]
    # Each with the silence before it.
    remarks: list[tuple[Clip, float]]

    @property
    def about(self) -> Record:
        return {"voices": self.voices, "rate_hz": self.audio_format.rate}

    def as_wideband(self) -> Scene:
        """What is left after its codec, at 24 kHz, for a server that takes no other format."""
        line = self.audio_format

        def coded(clip: Clip) -> Clip:
            samples = line.decode(line.encode(resample(clip.samples, PCM_24K.rate, line.rate)))
            return replace(clip, samples=resample(samples, line.rate, PCM_24K.rate))

        questions = [(coded(clip), accepted) for clip, accepted in self.questions]
        remarks = [(coded(clip), gap_ms) for clip, gap_ms in self.remarks]
        return Scene(self.voices, PCM_24K, questions, remarks)


def quieter(clip: Clip, by_db: float) -> Clip:
    return replace(clip, samples=clip.samples * gain(-by_db))


def scenes(material: Material, count: int) -> list[Scene]:
    """Goes through the pairs of voices, the two rates and the two kinds of second speaker."""
    cases, draw = material.cases, random.Random(0)
    pairs = itertools.cycle(itertools.permutations(cases.voices, 2))
    questions = itertools.cycle(reversed(cases.questions.items()))
    texts, result = _REMARKS[cases is held_out_cases.CASES], []
    for number, (own, other) in enumerate(itertools.islice(pairs, count)):
        asked = [(speak(text, own), answer) for text, answer in itertools.islice(questions, 2)]
        remarks = [
            (quieter(speak(text, other), BELOW_DB), draw.uniform(*_GAPS_MS[number // 2 % 2]))
            for text in draw.sample(texts, len(texts))
        ]
        result.append(Scene((own, other), _RATES[(number + number // 4) % 2], asked, remarks))
    return result


def false_moves(turns: Sequence[Span], sounds: Sequence[Span], answers: Sequence[str]) -> int:
    """Replies beyond one to each turn, and answers that broke off.

    A reply is speech after a second of silence. `answers` has the text of each turn's first.
    """
    starts_ms = [
        after.start_ms
        for before, after in itertools.pairwise([Span(-1e9, -1e9), *sounds])
        if after.start_ms - before.end_ms >= trials.NEW_REPLY_GAP_MS
    ]
    ends_ms = [*(turn.start_ms for turn in turns[1:]), float("inf")]
    answered = sum(
        any(turn.end_ms <= start_ms < end_ms for start_ms in starts_ms)
        for turn, end_ms in zip(turns, ends_ms, strict=True)
    )
    broken = sum(not text.rstrip("\"'").endswith(tuple(".?!")) for text in answers if text)
    return len(starts_ms) - answered + broken


def second_speaker(material: Material, count: int) -> Run:
    return _measure(scenes(material, count), _talk_in_company)


def quiet_caller(material: Material, count: int) -> Run:
    return _measure(scenes(material, count), _go_quiet)


def _measure(chosen: list[Scene], trial: Callable[[Caller, Scene], Awaitable[Record]]) -> Run:
    async def hold(system: System, scene: Scene) -> Record:
        config = system.config(SHORT_REPLIES)
        sent = scene if system.is_antiphon else scene.as_wideband()
        async with call(system.url, system.key, config, audio_format=sent.audio_format) as caller:
            return scene.about | await trial(caller, sent)

    async def run(system: System) -> AsyncIterator[Record]:
        for batch in itertools.batched(chosen, _AT_ONCE if system.is_antiphon else 1, strict=False):
            for record in await asyncio.gather(*(hold(system, scene) for scene in batch)):
                yield record

    return run


async def _talk_in_company(caller: Caller, scene: Scene) -> Record:
    """The second speaker starts during the caller's first question, and talks to the end."""
    talking = asyncio.create_task(_keep_talking(caller, scene))
    turns, answers, asked = [], [], []
    try:
        for (clip, accepted), lull_ms in zip(scene.questions, (LULL_MS, LULL_MS / 2), strict=True):
            record = await trials.question(caller, clip)
            turns.append(Span(*record["said_ms"]))
            await caller.wait_until(caller.now_ms + 300)
            is_over = await caller.quiet(scoring.PUNCTUATION_GAP_MS, 4000)
            answer = caller.answered(turns[-1].end_ms)
            answers.append(answer if is_over else "")
            asked.append(record | {"right": scoring.is_right(answer, accepted)})
            await caller.wait_until(caller.now_ms + lull_ms)
    finally:
        talking.cancel()
    return {
        "seconds": caller.now_ms / 1000,
        "false_moves": false_moves(turns, caller.sounds(), answers),
        "questions": asked,
        "heard": caller.heard(),
        "answer": caller.answered(),
    }


async def _keep_talking(caller: Caller, scene: Scene) -> None:
    at_ms = 500.0
    for clip, gap_ms in itertools.cycle(scene.remarks):
        at_ms = caller.play(clip, at_ms).end_ms + gap_ms
        await asyncio.sleep((at_ms - 100 - caller.now_ms) / 1000)


async def _go_quiet(caller: Caller, scene: Scene) -> Record:
    """The caller asks one question at their usual level, and the next 15 dB lower."""
    (usual, _), (quiet, _) = scene.questions
    await trials.question(caller, usual)
    await caller.quiet(scoring.PUNCTUATION_GAP_MS)
    return await trials.question(caller, quieter(quiet, BELOW_DB))


def describe(records: list[Record]) -> str:
    moves = sum(record["false_moves"] for record in records)
    minutes = sum(record["seconds"] for record in records) / 60
    asked = [one for record in records for one in record["questions"]]
    right = sum(one["right"] for one in asked)
    # A system that waits for the second speaker to finish makes no false move, and no true one.
    unanswered = sum(not one["answer"] for one in asked)
    return (
        f"{moves / minutes:.1f} a minute ({moves} in {minutes:.1f} min); "
        f"of {len(asked)} questions, {unanswered} unanswered and {right} right"
    )


def describe_quiet(records: list[Record]) -> str:
    return (
        f"{sum(bool(record['heard'] and record['answer']) for record in records)} of {len(records)}"
    )
