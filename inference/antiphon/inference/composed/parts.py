"""The recogniser, language model, voices and judge: loaded once for a worker's engines."""

import os
import sys
from collections.abc import Callable
from concurrent.futures import Future

import numpy as np

from antiphon.inference.composed import catalog
from antiphon.inference.composed.author import Author, LocalAuthor
from antiphon.inference.composed.compute import Compute
from antiphon.inference.composed.context import history_tokens
from antiphon.inference.composed.dialogue import Prompt
from antiphon.inference.composed.models.chat import Chat
from antiphon.inference.composed.models.language import LanguageModel
from antiphon.inference.composed.models.runtime import Floats, Steps
from antiphon.inference.composed.models.sentences import load_judge
from antiphon.inference.composed.models.voice import Voice
from antiphon.inference.composed.models.whisper import Whisper
from antiphon.inference.composed.models.whisper_encoder import SAMPLE_RATE_HZ
from antiphon.inference.composed.voices.installed import stock
from antiphon.inference.composed.voices.library import Library
from antiphon.inference.device import Device
from antiphon.inference.link import audio
from antiphon.inference.link.pcm import from_pcm, to_pcm
from antiphon.inference.threads import start_vital

_COMPUTE_NICENESS = 5
_SAMPLE = "Hello, and thank you for calling. I am glad to help, so tell me what you need."


class Parts:
    def __init__(self, device: Device = "cpu", with_samples: bool = False) -> None:
        """Loads the prepared models. Someone else must run `compute` and `recognition`."""
        self.device, self.history_tokens = device, history_tokens()
        self.compute = self.recognition = Compute()
        if device == "cpu":
            self.whisper = Whisper(catalog.RECOGNISER.converted)
        else:
            # Imported late, since torch is optional.
            from antiphon.inference.composed.models.whisper_gpu import GpuNetwork

            folder = catalog.fetch(catalog.RECOGNISER)
            self.recognition = network = GpuNetwork(folder, device)
            self.whisper = Whisper(folder, network)
        self.chat, self.new_author = _load_author()
        self.judge = load_judge(catalog.JUDGE.converted)
        self.voices, self.fluent = Library(stock()), catalog.fluent_languages()
        self.languages = tuple(c for c in self.voices.languages if c in self.whisper.languages)
        sampled = self.voices.standard if with_samples else {}
        self.samples = {name: say(voice, _SAMPLE) for name, voice in sampled.items()}
        # A first run allocates its buffers, which the first caller should not wait for.
        silence = np.zeros(4 * SAMPLE_RATE_HZ, np.float32)
        _run(self.recognition, self.whisper.transcribe(self.whisper.new_state(), silence, []))
        prompt = Prompt(self.chat.message("user", "Hello there."), range(0))
        _run(self.compute, self.new_author().draft(prompt).read())

    @classmethod
    def start(cls, device: Device, with_samples: bool) -> Parts:
        """The models load and run on a thread that yields to the frame clock."""
        loaded = Future[Parts]()

        def run() -> None:
            if sys.platform == "linux":
                # Niceness is per thread there, and the runtime's own threads inherit it.
                os.nice(_COMPUTE_NICENESS)
            try:
                loaded.set_result(parts := cls(device, with_samples))
            except Exception as error:
                loaded.set_exception(error)
                return
            if parts.recognition is not parts.compute:
                start_vital("recognition", parts.recognition.run_forever)
            parts.compute.run_forever()

        start_vital("compute", run)
        return loaded.result()

    def wake(self) -> None:
        self.compute.wake()
        self.recognition.wake()


def _load_author() -> tuple[Chat, Callable[[], Author]]:
    if not catalog.LANGUAGE_MODEL_URL:
        model = LanguageModel(catalog.LANGUAGE_MODEL.converted)
        return model, lambda: LocalAuthor(model)
    # Imported late, so that other workers load no HTTP client.
    from antiphon.inference.composed.remote_author import RemoteAuthor

    chat = Chat(catalog.fetch(catalog.DEFAULT_LANGUAGE_MODEL, ["tokenizer.json"]))
    author = RemoteAuthor(catalog.LANGUAGE_MODEL_URL, catalog.LANGUAGE_MODEL.repository, chat)
    return chat, lambda: author


def _run(compute: Compute, steps: Steps[object]) -> None:
    job = compute.submit(steps, lambda: 0)
    while compute.run_step():
        job.poll()


def say(voice: Voice, sentence: str) -> Floats:
    """At the link's rate. Only the thread that runs `compute` may call it."""
    sound = voice.render(voice.plan(sentence.split()).latents)
    return from_pcm(audio.Resampler(voice.sample_rate_hz, audio.SAMPLE_RATE_HZ)(to_pcm(sound)))
