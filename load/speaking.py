"""How well the installed voices are understood by the recogniser, by language and speaking rate."""

from antiphon.api.cli.talk.audio import resample
from antiphon.inference.composed import catalog
from antiphon.inference.composed.models.runtime import finish
from antiphon.inference.composed.models.voice import Style
from antiphon.inference.composed.models.whisper import Whisper
from antiphon.inference.composed.models.whisper_encoder import SAMPLE_RATE_HZ
from antiphon.inference.composed.voices.installed import stock
from antiphon.inference.composed.voices.library import Library
from load.conversation.languages import TEXTS
from load.conversation.report import table
from load.conversation.scoring import word_errors

STYLES = Style("en"), Style("en", 0.5), Style("en", 1.5), Style("es")


def main() -> None:
    import onnxruntime  # After the engine has turned its telemetry off.

    catalog.prepare(print)
    onnxruntime.set_seed(0)
    whisper, library = Whisper(catalog.RECOGNISER.converted), Library(stock())
    state, rows = whisper.new_state(), [["Language", "Rate", "Words a minute", "Word errors"]]
    for style in STYLES:
        errors, words, seconds = 0, 0, 0.0
        for name in {library.choose(style.language, like) for like in library.standard}:
            voice = library.get(name).result()
            for text in TEXTS[True][style.language]:
                sound = voice.render(voice.plan(text.split(), style).latents)
                audio = resample(sound, voice.sample_rate_hz, SAMPLE_RATE_HZ)
                heard = finish(whisper.transcribe(state, audio, [], {style.language: 0}))
                wrong, said = word_errors(text, " ".join(word.text for word in heard.words))
                errors += wrong
                words, seconds = words + said, seconds + len(audio) / SAMPLE_RATE_HZ
        pace, share = f"{60 * words / seconds:.0f}", f"{errors / words:.0%} of {words}"
        rows.append([style.language, str(style.rate), pace, share])
    print(table(rows))


if __name__ == "__main__":
    main()
