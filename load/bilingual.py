"""Callers who speak both English and Spanish, from Debian's packages.

`espeak-ng` says any text. The recordings are telephone prompts read by people, in
`asterisk-core-sounds-{en,es}-g722` (Allison Smith) and `asterisk-prompt-es-co` (July Jiménez).
"""

import subprocess
import tempfile
import zlib
from collections.abc import Iterator
from pathlib import Path

import av

from antiphon.api.cli.talk.audio import RATE_HZ, read_audio
from antiphon.inference.link.pcm import Samples, level_db
from load.signals import Clip, Span, gain, sounds
from load.voices import SPEECH_DB, SPEECH_EDGE_DB

_SOUNDS = Path("/usr/share/asterisk/sounds")
RECORDED = {
    "allison": {"en": _SOUNDS / "en_US_f_Allison", "es": _SOUNDS / "es_MX_f_Allison"},
    "july": {"en": _SOUNDS / "en_US_f_Allison", "es": _SOUNDS / "es"},
}
_ESPEAK_VOICES = {"en": "en-us", "es": "es-419"}
_TURN_MS = range(1200, 3600)


def espeak(text: str, language: str, variant: str = "m3") -> Clip:
    with tempfile.NamedTemporaryFile(suffix=".wav") as file:
        voice = f"{_ESPEAK_VOICES[language]}+{variant}"
        subprocess.run(["espeak-ng", "-v", voice, "-s", "155", "-w", file.name, text], check=True)
        return _clip(read_audio(Path(file.name)), text)


def recordings(folder: Path, held_out: bool) -> Iterator[Clip]:
    """Those as long as a turn, from one half of the folder. Each one's text is its file's name."""
    paths = {zlib.crc32(path.stem.encode()): path for path in folder.glob("*.g[7s]*")}
    for number in sorted(number for number in paths if number % 2 == held_out):
        with tempfile.NamedTemporaryFile(suffix=".wav") as file:
            _add_header(paths[number], file.name)
            samples = read_audio(Path(file.name))
        if len(samples) * 1000 // RATE_HZ in _TURN_MS and "tone" not in paths[number].stem:
            yield _clip(samples, paths[number].stem)


def _add_header(bare: Path, wav: str) -> None:
    with av.open(str(bare)) as source, av.open(wav, "w") as target:
        stream = target.add_stream("pcm_s16le", source.streams.audio[0].cctx.rate, layout="mono")
        for frame in source.decode(audio=0):
            target.mux(stream.encode(frame))


def _clip(samples: Samples, text: str) -> Clip:
    samples = samples * gain(SPEECH_DB - level_db(samples))
    spans = sounds(samples, above_db=SPEECH_EDGE_DB)
    start, end = (round(ms * RATE_HZ / 1000) for ms in (spans[0].start_ms, spans[-1].end_ms))
    return Clip(samples[start:end], text, Span(0, (end - start) * 1000 / RATE_HZ))
