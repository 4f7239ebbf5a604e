"""Whisper's network on a GPU, where each run serves every session that is waiting for one."""

from collections.abc import Hashable
from pathlib import Path

import torch
from safetensors.torch import load_file

from antiphon.inference.composed.compute import Compute
from antiphon.inference.composed.models.runtime import Floats, Steps
from antiphon.inference.composed.models.whisper_encoder import mel_filters
from antiphon.inference.composed.models.whisper_network import OPENINGS, Layout, Reader, Scores
from antiphon.inference.gpu.whisper import Answer, BatchedWhisper, Facts, Question


class GpuNetwork(Compute):
    """It also runs its readers' jobs: a step of every one, then all their questions together."""

    def __init__(self, folder: Path, device: str) -> None:
        """`folder` holds the model as it was published."""
        super().__init__()
        self.layout = layout = Layout(folder)
        facts = Facts(
            layout.config["decoder_attention_heads"],
            layout.alignment_heads,
            mel_filters(folder),
            layout.banned,
            len(layout.prompt),
            layout.no_speech,
            OPENINGS,
            list(layout.languages.values()),
            layout.letters.tolist(),
        )
        weights = {
            n: t for file in folder.glob("*.safetensors") for n, t in load_file(file).items()
        }
        self._whisper = BatchedWhisper(weights, facts, torch.device(device))
        self._asked: list[Question] = []
        self._answers: dict[Hashable, Answer] = {}

    def new_reader(self) -> Reader:
        return _GpuReader(self)

    def run_step(self) -> bool:
        jobs = self.runnable()
        for job in jobs:
            job.advance()
        asked, self._asked = self._asked, []
        answers = self._whisper.answer(asked)
        self._answers = {q.key: answer for q, answer in zip(asked, answers, strict=True)}
        return bool(jobs)

    def ask(self, question: Question) -> Steps[Answer]:
        self._asked.append(question)
        yield
        return self._answers[question.key]


class _GpuReader:
    def __init__(self, network: GpuNetwork) -> None:
        self._network = network

    def hear(self, audio: Floats) -> None:
        self._clip = object(), audio

    def score(self, prompt: list[int], known: list[int], guessed: list[int]) -> Steps[Scores]:
        tokens, start = prompt + known, prompt.index(self._network.layout.start)
        answer = yield from self._network.ask(Question(*self._clip, tokens + guessed, start))
        rows = slice(len(tokens) - 1, len(tokens) + len(guessed))
        best, logprobs = answer.tokens[rows].tolist(), answer.logprobs[rows].tolist()
        openings = zip(answer.openings.tolist(), answer.opening_chances.tolist(), strict=True)
        choices = zip(best, logprobs, answer.attention[rows], answer.letters[rows], strict=True)
        languages = zip(self._network.layout.languages, answer.languages.tolist(), strict=True)
        return Scores(choices, float(answer.no_speech), list(openings), dict(languages))
