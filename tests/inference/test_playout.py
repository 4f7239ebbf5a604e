from hypothesis import given
from hypothesis import strategies as st

from antiphon.inference.composed.playout import Mark, Playout
from antiphon.inference.link.audio import FRAME_BYTES


def make(words, complete=True):
    """Each word is five frames of its own number."""
    playout = Playout()
    for number in range(1, words + 1):
        playout.pcm += bytes([number]) * 5 * FRAME_BYTES
        playout.marks.append(Mark(str(number), 100 * (number - 1), 100 * number))
    playout.complete = complete
    return playout


def test_a_word_comes_with_the_frame_in_which_it_starts():
    playout = make(2)
    frames = [playout.play(1000 + 20 * n, 1.0) for n in range(10)]
    words = [(n, word.start_ms, word.end_ms) for n, (_, said) in enumerate(frames) for word in said]
    assert words == [(0, 1000, 1100), (5, 1100, 1200)]
    assert b"".join(pcm for pcm, _ in frames) == playout.pcm and playout.finished


def test_slow_synthesis_is_silence_and_not_the_end():
    playout = make(0, complete=False)
    assert playout.play(0, 1.0) == (b"", []) and not playout.finished


@given(st.lists(st.sampled_from([0.0, 0.5, 1.0]), max_size=60))
def test_pauses_neither_lose_nor_repeat_a_word(gains):
    playout, said, previous = make(6), [], 1.0
    for gain in [*gains, *[1.0] * 30]:
        if not playout.finished:
            pcm, words = playout.play(0, gain)
            said += [word.text for word in words]
            assert bool(pcm) == bool(gain or previous) and (gain or not words)
            previous = gain
    assert said == list("123456") and playout.finished
