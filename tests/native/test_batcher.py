"""Sessions in one batch, on the CPU and, where there is one, through the GPU's graphs."""

import math

import numpy as np
import pytest
import torch

from antiphon.inference.native.model.batcher import UNFORCED, Batcher
from antiphon.inference.native.model.tokens import CALLER
from tests.native import rig
from tests.native.rig import Rig

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
everywhere = pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_gpu)])


@pytest.mark.parametrize("eight_bit", [False, True])
def test_tokens_are_the_same_alone_and_in_a_changing_batch(eight_bit):
    ours, audio = Rig(eight_bit=eight_bit), rig.noise(120)
    alone = ours.run(lane := ours.open(rig.prompt(70), 70, seed=5), audio)
    ours.batcher.close(lane)

    random, others, made = np.random.default_rng(0), [], []
    lane = ours.open(rig.prompt(70), 70, seed=5)
    for number, heard in enumerate(audio):
        if random.random() < 0.2 and (other := ours.open(rig.prompt(30, number), 30, number)):
            others.append(other)
        if others and random.random() < 0.15:
            ours.batcher.close(others.pop(0))
        batch = [(other, rig.noise(1, number)[0], UNFORCED) for other in others]
        batch.insert(place := random.integers(len(batch) + 1), (lane, heard, UNFORCED))
        made.append(ours.batcher.step(batch)[place].tokens)
    np.testing.assert_array_equal(made, alone)


@pytest.mark.parametrize("handed_at", [10, 200])
def test_tokens_are_the_same_after_a_handoff(handed_at):
    old, new, start = Rig(), Rig(), rig.prompt(30)
    steps = old.run(old.open(start, 30, seed=9), rig.noise(handed_at + 20))

    lane = new.open(np.concatenate([start, steps[: handed_at - 7]]), 30, seed=9)
    for more in np.split(steps[handed_at - 7 : handed_at], [3]):
        new.batcher.extend(lane, more)
        while new.batcher.prefill(1000):
            pass
    # Tokens do not hold the codec's memory, so the caller's codes are given.
    made = new.run(lane, rig.noise(20), rig.hearing(steps[handed_at:]))
    np.testing.assert_array_equal(made, steps[handed_at:])


def test_fast_prefill_equals_stepping():
    ours, steps = Rig(), rig.prompt(330)
    seen = ours.watch_logits()
    ours.run(ours.open(steps[:40], 40), rig.noise(290), steps[40:])
    stepped = seen[-1]
    ours.run(ours.open(steps[:-1], 40), rig.noise(1), steps[-1:])
    torch.testing.assert_close(seen[-1], stepped, atol=1e-4, rtol=0)


def test_the_prompt_outlives_ten_windows_and_the_rest_slides_away():
    ours, past = Rig(), rig.prompt(10 * rig.SHAPE.window_frames, seed=3)
    seen = ours.watch_logits()
    for pinned in 30, 0:
        for seed in 1, 2:
            lane = ours.open(np.concatenate([rig.prompt(30, seed), past]), pinned)
            ours.run(lane, rig.noise(1), past[-1:])
            assert len(lane.span.pages) <= 4
            ours.batcher.close(lane)
    assert (seen[0] - seen[1]).abs().max() > 0.05
    assert torch.equal(seen[2], seen[3])


def test_a_cached_prefix_is_not_read_again_and_changes_nothing():
    shape = rig.shapes.SMALL
    ours, start, audio = Rig(shape=shape), rig.prompt(200), rig.noise(5)
    first = ours.run(lane := ours.open(start, 200), audio)
    ours.batcher.close(lane)

    lane = ours.batcher.open(*rig.split(start, 200), 0)
    ours.runner.prefill[256] = None
    assert ours.batcher.prefill(math.inf)
    assert lane.live
    np.testing.assert_array_equal(ours.run(lane, audio), first)


def test_prefill_runs_only_passes_that_fit_in_the_slack():
    ours, now_s = Rig(shape=rig.shapes.SMALL), [0.0]
    for size, run in list(ours.runner.prefill.items()):

        def timed(*arrays, size=size, run=run):
            now_s[0] += size / 10_000
            return run(*arrays)

        ours.runner.prefill[size] = timed
    batcher = Batcher(ours.runner, lambda: now_s[0])
    batcher.open(*rig.split(rig.prompt(300), 0), 0)
    while batcher.prefill(math.inf):
        pass

    lane = batcher.open(*rig.split(rig.prompt(500), 0), 0)
    for slack_s, frames in (0.005, 0), (0.01, 64), (0.03, 320):
        batcher.prefill(slack_s)
        assert lane.span.frames == frames


@everywhere
def test_a_full_device_refuses_the_new_session(device):
    ours = Rig(sessions=2, device=device)
    lanes = [ours.open(rig.prompt(), 20) for _ in range(3)]
    assert lanes[2] is None
    for heard in rig.noise(150):
        assert all(s.sane for s in ours.batcher.step([(x, heard, UNFORCED) for x in lanes[:2]]))
    ours.batcher.close(lanes[0])
    assert ours.open(rig.prompt(), 20)


@everywhere
@pytest.mark.parametrize("eight_bit", [False, True])
def test_a_nan_ends_only_its_session_and_its_slot_comes_back_empty(device, eight_bit):
    ours, audio = Rig(sessions=2, device=device, eight_bit=eight_bit), rig.noise(6)

    def run(poison):
        lanes, results = [ours.open(rig.prompt(20, seed), 0) for seed in (1, 2)], []
        for number, heard in enumerate(audio):
            if poison and number == 3:
                stored = ours.runner.cache.scales if eight_bit else ours.runner.cache.data
                stored[0, 1, lanes[0].span.pages[0]] = math.nan
            results.append(ours.batcher.step([(lane, heard, UNFORCED) for lane in lanes]))
        for lane in lanes:
            ours.batcher.close(lane)
        return results

    clean, poisoned, again = run(False), run(True), run(False)
    assert [bad.sane for bad, _ in poisoned] == [True] * 3 + [False] * 3
    for before, during, after in zip(clean, poisoned, again, strict=True):
        for one, other in (before[1], during[1]), (before[0], after[0]), (before[1], after[1]):
            assert other.sane
            np.testing.assert_array_equal(one.tokens, other.tokens)
            np.testing.assert_array_equal(one.audio, other.audio)
    assert not ours.runner.cache.data.any()


@needs_gpu
def test_the_gpu_agrees_with_the_cpu():
    cpu, gpu = (Rig(device=device, sampling=rig.GREEDY) for device in ("cpu", "cuda"))
    audio, lanes = rig.noise(200), [each.open(rig.prompt(70), 70) for each in (cpu, gpu)]
    forced, same = rig.prompt(200, seed=4), []
    forced[:, 1:] = np.random.default_rng(0).integers(2048, size=(200, 16))
    for number, (heard, given) in enumerate(zip(audio, forced, strict=True)):
        (plain,), (fused,) = (
            each.batcher.step([(lane, heard, given)])
            for each, lane in zip((cpu, gpu), lanes, strict=True)
        )
        assert np.linalg.norm(plain.audio - fused.audio) < 0.01 * np.linalg.norm(plain.audio)
        if number % 10 == 0:
            past = np.concatenate([rig.prompt(70), forced[:number]])
            probes = [each.open(past, 70) for each in (cpu, gpu)]
            one, other = (
                each.run(probe, heard[None], rig.hearing([given]))
                for each, probe in zip((cpu, gpu), probes, strict=True)
            )
            same.append((one == other)[:, :CALLER])
            cpu.batcher.close(probes[0]), gpu.batcher.close(probes[1])
    # TensorFloat-32 can turn a near tie, and the rest of that frame with it.
    assert np.mean(same) > 0.85
    one, other = (
        np.concatenate([each.batcher.encode([(lane, heard)]) for heard in audio])
        for each, lane in zip((cpu, gpu), lanes, strict=True)
    )
    assert (one == other).mean() > 0.9
