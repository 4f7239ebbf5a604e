"""Calls that move from English to Spanish and back, each scored by the language of its replies."""

import asyncio
import itertools
import math
import shutil
from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

from antiphon.api.cli.talk.audio import RATE_HZ, resample
from antiphon.inference.delegation.wording import language_of
from antiphon.inference.link.languages import NAMES
from load import bilingual
from load.caller import Arrival, Caller, call
from load.conversation import held_out_cases, trials
from load.conversation.cases import SHORT_REPLIES
from load.conversation.systems import System
from load.conversation.trials import Record
from load.formats import PCM_24K, Format
from load.signals import Clip

if TYPE_CHECKING:
    from load.conversation.measures import Material, Run

LANGUAGES = "en", "es"
TURNS = "en", "es", "es", "en"
PCMU = Format("audio/pcmu", 8000)
_AT_ONCE = 2
# By whether they are held out. Model-written.
_VARIANTS = {False: ("m3", "f3"), True: ("m1", "f2")}
TEXTS: dict[bool, dict[str, tuple[str, ...]]] = {
    False: {
        "en": ("What is the capital of France?", "Where is my order?", "What color is the sky?"),
        "es": (
            "Quiero reservar una mesa para cuatro personas.",
            "¿Dónde está mi pedido?",
            "¿A qué hora cierran el sábado?",
        ),
    },
    True: {
        "en": (
            "How many legs does a spider have?",
            "Thank you. What is the largest ocean?",
            "I would like to change my appointment.",
            "Which planet is closest to the sun?",
            "Can you tell me what bees make?",
            "Do you deliver on weekends?",
            "What language do they speak in Brazil?",
            "Okay, what is the capital of Japan?",
        ),
        "es": (
            "Perdone, prefiero hablar en español.",
            "¿Cuánto cuesta el envío a domicilio?",
            "Necesito cambiar la fecha de mi cita.",
            "¿Tienen habitaciones libres para mañana?",
            "No me ha llegado la factura de este mes.",
            "¿Puedo pagar con tarjeta?",
            "Mi madre quiere hablar con un médico.",
            "¿Dónde queda la oficina más cercana?",
        ),
    },
}
RESULTS = {"en": "That is all set for you.", "es": "Ya está todo listo para usted."}


@dataclass(frozen=True, slots=True)
class Script:
    voice: str
    audio_format: Format
    clips: list[Clip]


def scripts(held_out: bool) -> Iterator[Script]:
    """Each voice that is installed, at each rate, and so on for ever."""
    texts = {code: itertools.cycle(TEXTS[held_out][code]) for code in LANGUAGES}
    voices: dict[str, dict[str, Iterator[Clip]]] = {
        name: {code: bilingual.recordings(path, held_out) for code, path in folders.items()}
        for name, folders in bilingual.RECORDED.items()
        if all(path.is_dir() for path in folders.values())
    }
    for variant in _VARIANTS[held_out]:
        voices[f"espeak-{variant}"] = {
            code: map(partial(bilingual.espeak, language=code, variant=variant), texts[code])
            for code in LANGUAGES
        }
    for first in itertools.count():
        for index, (name, clips) in enumerate(voices.items(), first):
            audio_format = (PCM_24K, PCMU)[index % 2]
            yield Script(name, audio_format, [next(clips[code]) for code in TURNS])


def default_count() -> int:
    return 8 if shutil.which("espeak-ng") else 0


def with_backend(material: Material, count: int) -> Run:
    return _measure(material, count, backend=True)


def without_backend(material: Material, count: int) -> Run:
    return _measure(material, count, backend=False)


def _measure(material: Material, count: int, backend: bool) -> Run:
    chosen = list(itertools.islice(scripts(material.cases is held_out_cases.CASES), count))

    async def run(system: System) -> AsyncIterator[Record]:
        if backend and not system.is_antiphon:
            return
        for batch in itertools.batched(chosen, _AT_ONCE if system.is_antiphon else 1, strict=False):
            for records in await asyncio.gather(*(_hold(system, one, backend) for one in batch)):
                for record in records:
                    yield record

    return run


async def _hold(system: System, script: Script, backend: bool) -> list[Record]:
    config = system.config(SHORT_REPLIES)
    if system.is_antiphon:
        config["antiphon"]["language"] = list(LANGUAGES)
    if backend:
        config["delegation"] = {"type": "client"}
    records, clips, wire_format = [], script.clips, script.audio_format
    if not system.is_antiphon:
        # It takes only 24 kHz, so it is sent the sound that the line would have carried.
        clips, wire_format = [carried(clip, wire_format) for clip in clips], PCM_24K
    async with call(system.url, system.key, config, audio_format=wire_format) as caller:
        answering = asyncio.create_task(_answer_tasks(caller)) if backend else None
        try:
            for language, clip in zip(TURNS, clips, strict=True):
                record = await trials.question(caller, clip)
                await caller.quiet()  # The rest of a long reply is not to count for the next turn.
                right = is_in(record["answer"], language)
                about = {"voice": script.voice, "rate_hz": script.audio_format.rate}
                records.append(record | about | {"language": language, "right": right})
        finally:
            if answering:
                answering.cancel()
    return records


def is_in(answer: str, language: str) -> bool:
    """One with no telling word, such as "Tokyo.", counts as English. Silence is wrong."""
    return bool(answer) and language_of(answer, list(NAMES), "en") == language


def carried(clip: Clip, line: Format) -> Clip:
    sent = line.decode(line.encode(resample(clip.samples, RATE_HZ, line.rate)))
    return replace(clip, samples=resample(sent, line.rate, RATE_HZ))


async def _answer_tasks(caller: Caller) -> None:
    """Stands in for an application's agent, which answers in the language that it is told of."""
    for index in itertools.count():
        task = (await caller.wait_for(partial(_tasks, caller, index), math.inf))[0].event
        changes = caller.events("antiphon.language.changed")
        content = RESULTS[changes[-1].event["language"] if changes else LANGUAGES[0]]
        await caller.send(
            {
                "type": "session.commentary.append",
                "content": content,
                "delegation_id": task["delegation_id"],
            }
        )


def _tasks(caller: Caller, first: int) -> list[Arrival]:
    return caller.events("antiphon.delegation.task")[first:]


def describe(records: list[Record]) -> str:
    def share(some: list[Record]) -> str:
        return f"{sum(record['right'] for record in some)} of {len(some)}"

    parts = {"Spanish": [record for record in records if record["language"] == "es"]}
    parts["8 kHz"] = [record for record in records if record["rate_hz"] == PCMU.rate]
    return (
        f"{share(records)} ({', '.join(f'{name} {share(some)}' for name, some in parts.items())})"
    )
