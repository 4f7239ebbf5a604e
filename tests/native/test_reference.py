"""Our model against the `moshi` package's, on the same weights."""

import numpy as np
import pytest
import torch
from moshi.models import LMGen

from antiphon.inference.native.bench import peer
from antiphon.inference.native.model import shapes
from antiphon.inference.native.model.mimi import Decoder, Encoder
from antiphon.inference.native.model.weights import (
    WeightsError,
    adopt,
    random_weights,
    rename_codec,
)
from tests.native import rig
from tests.native.rig import CPU, SHAPE, Rig

META = torch.device("meta")
# The logits have a standard deviation of about 1.
LOGIT_TOLERANCE = 1e-4


def published(state):
    """Published checkpoints stack the attention weights of all depth steps."""
    stacked = {}
    for name, tensor in state.items():
        for part, old in ("in_projs", "in_proj_weight"), ("out_projs", "out_proj.weight"):
            if part in name:
                name = name.partition(part)[0] + old
        stacked.setdefault(name, []).append(tensor)
    return [(name, torch.cat(parts)) for name, parts in stacked.items()]


@torch.no_grad()
def test_logits_and_greedy_tokens_match_for_longer_than_the_window():
    frames = 2 * SHAPE.window_frames + 30
    reference = peer.language_model(SHAPE, CPU, torch.float32)
    reference.load_state_dict(rig.language_weights())
    logits, said = [], []
    for head in reference.text_linear, *reference.linears:
        head.register_forward_hook(lambda _, __, out: logits.append(out.flatten()))
    generator = LMGen(reference, use_sampling=False)
    generator.on_text_hook = generator.on_audio_hook = lambda out: said.append(out.flatten())
    heard = torch.randint(2048, (frames, 8), generator=torch.Generator().manual_seed(0))
    with generator.streaming(1):
        for codes in heard:
            generator.step(codes[None, :, None])
    steps = torch.cat([torch.cat(said).view(frames, 9), heard], 1).int().numpy()

    ours = Rig(sampling=rig.GREEDY)
    seen = ours.watch_logits()
    made = ours.run(ours.open(steps[:2]), rig.noise(frames - 2), rig.hearing(steps[2:]))

    np.testing.assert_array_equal(made, steps[2:])
    assert len(np.unique(made[:, 0])) > 20
    expected = torch.cat(logits).view(frames, -1)[2:]
    torch.testing.assert_close(torch.stack(seen), expected, atol=LOGIT_TOLERANCE, rtol=0)


@torch.no_grad()
def test_the_codec_matches_in_kyutais_layout():
    reference = peer.codec(SHAPE.codec, CPU)
    reference.load_state_dict(rig.codec_weights(), strict=False)
    named = rename_codec(published(reference.state_dict()), SHAPE.codec)
    weights = adopt(named, shapes.codec_manifest(SHAPE.codec), CPU, torch.float32)
    encode, decode = Encoder(weights, SHAPE.codec, 2), Decoder(weights, SHAPE.codec, 2)
    # Longer than the transformers' window, and than their ring of pages.
    audio = torch.from_numpy(rig.noise(200))
    codes = reference.encode(audio.view(1, 1, -1))
    sound = reference.decode(codes).view(200, -1)

    for count, expected in enumerate(codes[0].T):
        stream = torch.tensor([1]), torch.tensor([count])
        assert encode(audio[count, None], *stream)[0].tolist() == expected.tolist()
        torch.testing.assert_close(decode(expected[None], *stream)[0], sound[count])
    assert len(codes.unique()) > 20


def test_the_loader_takes_exactly_the_full_size_tensors():
    state = peer.language_model(shapes.FULL, META, torch.bfloat16).state_dict()
    stock = peer.loaders.get_moshi_lm(None, device=META).state_dict()
    manifest = shapes.language_manifest(shapes.FULL)
    assert {name: tuple(tensor.shape) for name, tensor in stock.items()} == manifest
    for named in state.items(), published(stock):
        assert adopt(named, manifest, META, torch.bfloat16).keys() == stock.keys()


def test_the_loader_takes_the_full_size_codec():
    state = peer.loaders.get_mimi(None).state_dict()
    manifest = shapes.codec_manifest(shapes.FULL.codec)
    weights = adopt(rename_codec(state.items(), shapes.FULL.codec), manifest, META, torch.float32)
    assert all("_codebook" in name for name in state.keys() - weights.keys())


@pytest.mark.parametrize("layout", [published, dict.items])
def test_personaplex_keeps_its_first_eight_depth_steps_and_hears_the_caller(layout):
    reference = peer.language_model(SHAPE, CPU, torch.float32, dep_q=16)
    sizes = {name: tuple(tensor.shape) for name, tensor in reference.state_dict().items()}
    state = random_weights(sizes, CPU, torch.float32)
    weights = adopt(layout(state), shapes.language_manifest(SHAPE), CPU, torch.float32)
    assert all(torch.equal(tensor, state[name]) for name, tensor in weights.items())

    ours = Rig(weights, sampling=rig.GREEDY)
    one, again, other = (ours.run(ours.open(rig.prompt()), rig.noise(8, s)) for s in (1, 1, 2))
    np.testing.assert_array_equal(one, again)
    assert (one[:, :9] != other[:, :9]).mean() > 0.2


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"out_norm.alpha": None}, "lacks 1 tensors, such as out_norm.alpha"),
        ({"out_norm.alpha": torch.ones(3)}, r"out_norm.alpha has shape \(3,\), not \(1, 1, 128\)"),
        ({"out_norm.alpha": torch.ones(1, 1, 128, dtype=torch.int8)}, "quantised"),
        ({"fuser.weight": torch.ones(3)}, "a tensor that this model lacks, fuser.weight"),
    ],
)
def test_other_weights_are_refused_by_name(change, message):
    named = [(n, t) for n, t in (rig.language_weights() | change).items() if t is not None]
    with pytest.raises(WeightsError, match=message):
        adopt(named, shapes.language_manifest(SHAPE), CPU, torch.float32)
