from hypothesis import given
from hypothesis import strategies as st

from antiphon.api.media.pacer import MAX_QUEUED_FRAMES, Frame, Pacer
from tests.api.wire import sounding, speech


def run(frames, lag_ticks):
    """The worker answers tick `n` just after tick `n + lag_ticks[n]`, in order."""
    pacer, sent, answered = Pacer(), [], 0
    frames = frames + [b""] * 60
    for tick in range(len(frames)):
        sent += pacer.tick(tick * 0.02)
        assert len(sent) >= tick - 1, "the stream fell over two ticks behind"
        while answered <= tick and answered + lag_ticks.get(answered, 0) <= tick:
            sent += pacer.push(Frame(answered, frames[answered]))
            answered += 1
        assert len(sent) <= tick + 1, "the stream ran ahead of the clock"
    assert [slot for slot, _ in sent] == list(range(len(sent)))
    return pacer, [frame for _, frame in sent]


def test_a_frame_leaves_as_it_arrives():
    pacer, frame = Pacer(), Frame(0, speech(1)[0])
    assert pacer.tick(0) == []
    assert pacer.push(frame) == [(0, frame)]


def test_a_frame_one_tick_slow_is_not_late():
    pacer, sent = run(speech(10), {4: 1})
    assert [frame.pcm for frame in sent[:10]] == speech(10)
    assert pacer.late_frames == 0


def test_a_slow_worker_gets_silence_filled_in_and_loses_no_speech():
    pacer, sent = run(speech(10), {4: 4})
    assert [frame.pcm for frame in sent[:13]] == speech(4) + [b""] * 3 + speech(6, 4)
    assert pacer.late_frames == 3


def test_ticks_that_catch_up_after_a_stall_do_not_blame_the_worker():
    pacer = Pacer()
    assert [due for n in range(10) for due in pacer.tick(n * 0.001)] == []
    assert pacer.late_frames == 0


def test_the_queue_is_bounded():
    pacer = Pacer()
    for slot, pcm in enumerate(speech(MAX_QUEUED_FRAMES + 7)):
        pacer.push(Frame(slot, pcm))
    assert pacer.tick(0)[0][1].slot == 7


@given(
    st.lists(st.booleans(), max_size=80),
    st.dictionaries(st.integers(0, 80), st.integers(0, 12), max_size=4),
)
def test_whatever_the_lag_all_speech_is_sent_and_silence_pays_the_delay_back(loud, lag_ticks):
    frames = [pcm if on else b"" for pcm, on in zip(speech(len(loud)), loud, strict=True)]
    frames += [b""] * 40
    _, sent = run(frames, lag_ticks)
    assert sounding(frame.pcm for frame in sent) == sounding(frames)
    assert sent[-1].slot == len(sent) - 1
