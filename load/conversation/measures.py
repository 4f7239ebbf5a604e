"""Each measure: the calls that it makes, and the trials in them."""

import asyncio
import itertools
from collections import deque
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack
from dataclasses import dataclass
from pathlib import Path

from load import signals
from load.caller import Caller
from load.conversation import background, dictation, languages, scoring, timeline, trials
from load.conversation.cases import LONG_REPLIES, SHORT_REPLIES, CaseSet, Line, cast
from load.conversation.systems import System, frozen
from load.conversation.trials import Record
from load.signals import Clip
from load.voices import speak

QUESTIONS_PER_CALL = 8
INTERRUPTIONS_PER_CALL = 5
BACKCHANNELS_PER_REPLY = 2
CONCURRENT_QUESTIONS = 6
NOISE_S = 15


@dataclass(frozen=True, slots=True)
class Material:
    cases: CaseSet
    real_turns: list[Clip]
    folder: Path
    at_once: int = 1
    # Which part of how many, from 1.
    part: tuple[int, int] = 1, 1

    def share[T](self, cases: list[T]) -> list[T]:
        number, parts = self.part
        return cases[len(cases) * (number - 1) // parts : len(cases) * number // parts]

    def clips(self, texts: tuple[str, ...], count: int) -> list[Clip]:
        return _spoken(cast(texts, self.cases.voices, count))

    def questions(self, count: int) -> list[Clip]:
        return self.clips(tuple(self.cases.questions), count)

    def prompts(self) -> list[Clip]:
        return self.clips(self.cases.prompts, len(self.cases.prompts))


# A measure makes its clips at once, and returns what runs it. So no synthesis disturbs a timing.
type Run = Callable[[System], AsyncIterator[Record]]
type Measure = Callable[[Material, int], Run]


def warm_up(material: Material, count: int) -> Run:
    clips = material.clips(("Hello, how are you today?",), count)

    async def run(system: System) -> AsyncIterator[Record]:
        async with system.call(SHORT_REPLIES) as caller:
            for clip in clips:
                yield await trials.question(caller, clip)

    return run


def questions(material: Material, count: int) -> Run:
    clips = material.questions(count)

    async def run(system: System) -> AsyncIterator[Record]:
        waiting = deque(clips)
        while waiting:
            async with system.call(SHORT_REPLIES) as caller:
                for _ in range(min(QUESTIONS_PER_CALL, len(waiting))):
                    record = await trials.question(caller, waiting.popleft())
                    accepted = material.cases.questions[record["said"]]
                    yield record | {"right": scoring.is_right(record["answer"], accepted)}
                    if not record["finished"]:
                        break

    return run


def interruptions(material: Material, count: int) -> Run:
    prompts, clips = material.prompts(), material.clips(material.cases.interruptions, count)

    async def run(system: System) -> AsyncIterator[Record]:
        waiting = deque(clips)
        for prompt in itertools.islice(itertools.cycle(prompts), 2 * count):
            if not waiting:
                return
            async with system.call(LONG_REPLIES) as caller:
                asked = await caller.say(prompt, 200)
                # Each interruption asks for the long reply that the next one cuts into.
                for _ in range(min(INTERRUPTIONS_PER_CALL, len(waiting))):
                    if not await trials.into_reply(caller, asked, 800 + len(waiting) % 5 * 150):
                        break
                    asked, record = await trials.interruption(caller, waiting.popleft())
                    yield record

    return run


def backchannels(material: Material, count: int) -> Run:
    cases, prompts = material.cases, material.prompts()
    clips = _spoken(cast(cases.backchannels, cases.backchannel_voices, count))

    async def run(system: System) -> AsyncIterator[Record]:
        waiting = deque(clips)
        for prompt in itertools.islice(itertools.cycle(prompts), 2 * count):
            if not waiting:
                return
            async with system.call(LONG_REPLIES) as caller:
                asked = await caller.say(prompt, 200)
                for _ in range(min(BACKCHANNELS_PER_REPLY, len(waiting))):
                    if not await trials.into_reply(caller, asked, 1000 + len(waiting) % 3 * 300):
                        break
                    yield (record := await trials.backchannel(caller, waiting.popleft(), asked))
                    if record["fault"]:
                        break

    return run


def pauses(material: Material, count: int) -> Run:
    clips = _spoken(material.cases.paused_turns(count))

    async def run(system: System) -> AsyncIterator[Record]:
        for clip in clips:
            async with system.call(SHORT_REPLIES) as caller:
                yield await trials.turn(caller, clip, await_reply=False)

    return run


def real(material: Material, count: int) -> Run:
    async def run(system: System) -> AsyncIterator[Record]:
        for clip in material.real_turns[:count]:
            async with system.call(SHORT_REPLIES) as caller:
                record = await trials.turn(caller, clip, await_reply=True)
            errors, words = scoring.word_errors(record["said"], record["heard"])
            yield record | {"word_errors": errors, "words": words}

    return run


def noise(material: Material, count: int) -> Run:
    kinds = itertools.islice(itertools.cycle(signals.NOISES), count)
    clips = [(kind, signals.noise(kind, NOISE_S, seed=seed)) for seed, kind in enumerate(kinds)]

    async def one(system: System, kind: str, clip: Clip) -> Record:
        async with system.call(SHORT_REPLIES) as caller:
            return await trials.noise(caller, clip) | {"said": kind}

    async def run(system: System) -> AsyncIterator[Record]:
        # Noise costs a system little and nothing is timed, so two calls at once are fair.
        for pair in itertools.batched(clips, 2, strict=False):
            for record in await asyncio.gather(*(one(system, *case) for case in pair)):
                yield record

    return run


def echo(material: Material, count: int) -> Run:
    # A long reply tests echo during speech; a short one, the echo that outlasts it.
    short, long = material.questions(count), material.clips(material.cases.prompts, count)

    async def run(system: System) -> AsyncIterator[Record]:
        for number in range(count):
            long_reply = number % 2 == 0
            async with system.call(LONG_REPLIES if long_reply else SHORT_REPLIES) as caller:
                clip = (long if long_reply else short)[number // 2]
                if record := await trials.echo(caller, clip, long_reply=long_reply):
                    yield record

    return run


def concurrent(material: Material, count: int) -> Run:
    clips = material.questions(count * CONCURRENT_QUESTIONS)

    async def converse(caller: Caller, own: list[Clip]) -> Record:
        turns = [await trials.question(caller, clip) for clip in own]
        return {"turns": turns} | trials.lateness(caller)

    async def run(system: System) -> AsyncIterator[Record]:
        before = await system.filled_frames()
        async with AsyncExitStack() as stack:
            callers = [
                await stack.enter_async_context(system.call(SHORT_REPLIES)) for _ in range(count)
            ]
            records = await asyncio.gather(
                *(converse(caller, clips[n::count]) for n, caller in enumerate(callers))
            )
            memory = await asyncio.to_thread(system.memory_mb)
        filled = await _filled_since(system, before)
        for record in records:
            yield record | memory | filled

    return run


def frozen_api(material: Material, count: int) -> Run:
    clips = material.questions(count)

    async def run(system: System) -> AsyncIterator[Record]:
        if not system.has_status:
            return
        api, before = await system.process("api"), await system.filled_frames()
        async with system.call(SHORT_REPLIES) as caller:
            with frozen(api):
                turns = [await trials.question(caller, clip) for clip in clips]
                record = {"turns": turns} | trials.lateness(caller)
        yield record | await _filled_since(system, before)

    return run


def drawing(material: Material, count: int) -> Run:
    """One call with a question, a backchannel and an interruption in it, for the timeline."""
    cases = material.cases
    texts = (cases.prompts[0], cases.backchannels[0], cases.interruptions[0])
    prompt, backchannel, interruption = (speak(text, cases.voices[0]) for text in texts)

    async def run(system: System) -> AsyncIterator[Record]:
        async with system.call(LONG_REPLIES) as caller:
            await trials.into_reply(caller, await caller.say(prompt, 300), 1500)
            said = await caller.say(backchannel)
            await caller.wait_until(said.end_ms + 2500)
            await trials.audible(caller)
            await trials.into_reply(caller, await caller.say(interruption), 2000)
            end_ms = caller.now_ms
        path = material.folder / f"{system.name}.png"
        timeline.draw(caller, end_ms, system.name, path)
        yield {"file": path.name}

    return run


async def _filled_since(system: System, before: int | None) -> Record:
    after = await system.filled_frames()
    return {} if before is None or after is None else {"filled_frames": after - before}


def _spoken(lines: list[Line]) -> list[Clip]:
    return [speak(*line) for line in lines]


MEASURES: dict[str, Measure] = {
    "questions": questions,
    "concurrent": concurrent,
    "frozen": frozen_api,
    "interruptions": interruptions,
    "backchannels": backchannels,
    "pauses": pauses,
    "real": real,
    "noise": noise,
    "echo": echo,
    "background": background.second_speaker,
    "quiet": background.quiet_caller,
    "languages": languages.with_backend,
    "languages_alone": languages.without_backend,
    "dictation": dictation.dictated,
    "hints": dictation.hinted,
    "timeline": drawing,
}
# These can be run in parts, and with several calls at once.
DIVISIBLE = "dictation", "hints"


def default_counts(material: Material) -> dict[str, int]:
    return {
        "questions": len(material.cases.questions),
        "concurrent": 2,
        "frozen": 3,
        "interruptions": 20,
        "backchannels": 20,
        "pauses": 100,
        "real": len(material.real_turns),
        "noise": 4,
        "echo": 4,
        "background": 6,
        "quiet": 6,
        "languages": languages.default_count(),
        "languages_alone": languages.default_count(),
        "dictation": 100,
        "hints": 50,
        "timeline": 1,
    }
