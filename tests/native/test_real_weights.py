"""The torch codec and recogniser, on their published weights."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from antiphon.api.cli.talk.audio import resample
from antiphon.inference.composed import catalog
from antiphon.inference.composed.models.whisper import Whisper
from antiphon.inference.composed.models.whisper_gpu import GpuNetwork
from antiphon.inference.native.model import shapes
from antiphon.inference.native.model.mimi import Decoder, Encoder
from antiphon.inference.native.model.weights import adopt, rename_codec
from load.conversation.scoring import word_errors
from load.voices import speak
from tests.native.rig import CPU

TEXT = "The train to London leaves early in the morning."


@pytest.fixture(scope="module")
def recognise():
    network = GpuNetwork(folder := catalog.fetch(catalog.RECOGNISER), "cpu")
    whisper = Whisper(folder, network)

    def run(*clips):
        """Returns what was heard in each clip, and the number of runs that all of them took."""
        audio = [resample(clip, 24000, 16000) for clip in clips]
        jobs = [network.submit(whisper.transcribe(whisper.new_state(), a, []), int) for a in audio]
        runs = sum(iter(network.run_step, False))
        return [job.poll() for job in jobs], runs

    return run


def text_of(heard):
    return " ".join(word.text for word in heard.words)


def test_streamed_speech_matches_the_offline_codec_and_is_still_recognised(recognise, tmp_path):
    shape = shapes.FULL.codec
    folder = catalog.fetch(catalog.Source("moshi", "kyutai/mimi"), ["config.json", "*.safetensors"])
    named = rename_codec(load_file(folder / "model.safetensors").items(), shape)
    weights = adopt(named, shapes.codec_manifest(shape), CPU, torch.float32)
    encode, decode = Encoder(weights, shape, 2), Decoder(weights, shape, 2)
    speech = speak(TEXT, "kristin").samples
    speech = np.pad(speech, (1920, 2 * 1920 - len(speech) % 1920))
    codes, audio = [], []
    for count, frame in enumerate(torch.from_numpy(speech).view(-1, 1, 1920)):
        stream = torch.tensor([1]), torch.tensor([count])
        codes.append(encode(frame, *stream))
        audio.append(decode(codes[-1], *stream)[0])
    audio = torch.cat(audio).numpy()

    np.save(source := tmp_path / "speech.npy", speech)
    script, target = Path(__file__).with_name("offline_mimi.py"), tmp_path / "offline.npz"
    env = os.environ | {"PYTHONPATH": str(Path(sys.prefix, "transformers"))}
    subprocess.run([sys.executable, "-P", script, folder, source, target], env=env, check=True)
    offline = np.load(target)
    np.testing.assert_array_equal(torch.cat(codes), offline["codes"])
    np.testing.assert_allclose(audio, offline["audio"], atol=1e-4)
    heard = text_of(recognise(audio)[0][0])
    assert word_errors(TEXT, heard)[0] <= 1, heard


def test_the_batched_recogniser_hears_several_callers_in_the_runs_of_one(recognise):
    texts = "What is the capital of France?", "Good morning."
    clips = [speak(text, "kristin") for text in texts]
    heard, runs = recognise(*(clip.samples for clip in clips))
    assert tuple(map(text_of, heard)) == texts
    assert runs <= len(heard[0].tokens) + 2
    starts_ms = [word.start * 20 for word in heard[0].words]
    assert starts_ms == sorted(set(starts_ms))
    assert 0.5 < starts_ms[-1] / clips[0].speech.end_ms < 0.9
