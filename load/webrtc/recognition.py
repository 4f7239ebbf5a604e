"""Word errors by the composed model's recogniser, without a call."""

import functools
from collections.abc import Iterable

from antiphon.api.cli.talk.audio import RATE_HZ, resample
from antiphon.inference.composed import catalog
from antiphon.inference.composed.models.runtime import finish
from antiphon.inference.composed.models.whisper import Whisper
from antiphon.inference.composed.models.whisper_encoder import SAMPLE_RATE_HZ
from antiphon.inference.link.pcm import Samples
from load.conversation.scoring import word_errors
from load.conversation.trials import Record


@functools.cache
def _whisper() -> Whisper:
    catalog.prepare(print, [catalog.RECOGNISER])
    return Whisper(catalog.RECOGNISER.converted)


def recognise(utterances: Iterable[tuple[str, Samples]]) -> Record:
    """Takes what was said, each with the audio that arrived."""
    whisper, errors, words = _whisper(), 0, 0
    state = whisper.new_state()
    for said, samples in utterances:
        audio = resample(samples, RATE_HZ, SAMPLE_RATE_HZ)
        heard = finish(whisper.transcribe(state, audio, [])).words
        wrong, count = word_errors(said, " ".join(word.text for word in heard))
        errors, words = errors + wrong, words + count
    return {"word_errors": errors, "words": words}


def error_points(*records: Record) -> float:
    return float(100 * sum(r["word_errors"] for r in records) / sum(r["words"] for r in records))
