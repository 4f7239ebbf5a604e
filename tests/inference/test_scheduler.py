from antiphon.inference.echo import EchoEngine
from antiphon.inference.link.audio import FRAME_BYTES
from antiphon.inference.link.entries import Context, Setup
from antiphon.inference.link.messages import (
    Append,
    Applied,
    Close,
    Failed,
    InputFrame,
    Open,
    Opened,
    Tick,
)
from antiphon.inference.scheduler import Scheduler

PCM, POISON = b"\1" * FRAME_BYTES, b"\2" * FRAME_BYTES


class BrittleEngine(EchoEngine):
    def step(self, batch):
        results = zip(batch, super().step(batch), strict=True)
        return [ValueError() if pcm == POISON else result for (_, _, pcm), result in results]


def make(capacity=2):
    return Scheduler({"echo": BrittleEngine(capacity)})


def open_session(scheduler, name, epoch=0, owner="media", model="echo"):
    (answer,) = scheduler.handle(owner, Open(name, epoch, Setup(model, ""), []))
    return answer


def answered(scheduler, *addresses):
    output, *_ = scheduler.handle("media", Tick([InputFrame(*a, 0, PCM) for a in addresses]))
    return [(frame.session_id, frame.epoch) for frame in output.frames]


def test_a_full_worker_refuses_until_a_slot_is_freed():
    scheduler = make(capacity=1)
    assert open_session(scheduler, "a") == Opened("a", 0)
    assert open_session(scheduler, "b").code == "at_capacity"
    scheduler.handle("media", Close("a", 0))
    assert open_session(scheduler, "b") == Opened("b", 0)


def test_an_unknown_model_is_refused_by_name():
    assert "'other'" in open_session(make(), "a", model="other").message


def test_a_newer_epoch_takes_over_and_the_older_is_ignored():
    scheduler = make(capacity=1)
    open_session(scheduler, "a", epoch=1)
    assert open_session(scheduler, "a", epoch=2) == Opened("a", 2)
    assert open_session(scheduler, "a", epoch=1).code == "invalid_value"
    assert answered(scheduler, ("a", 1)) == [("a", 1)]
    assert answered(scheduler, ("a", 2)) == [("a", 2)]
    assert answered(scheduler, ("a", 1), ("a", 2)) == [("a", 2)]


def test_a_lost_media_process_frees_its_own_sessions_only():
    scheduler = make()
    open_session(scheduler, "a", owner="gone")
    open_session(scheduler, "b")
    scheduler.disconnect("gone")
    assert answered(scheduler, ("a", 0), ("b", 0)) == [("b", 0)]


def test_a_fault_ends_only_its_own_session():
    scheduler = make()
    open_session(scheduler, "a")
    open_session(scheduler, "b")
    scheduler.handle("media", Append("b", 0, 7, Context("thinking", "")))
    frames = [InputFrame("a", 0, 0, POISON), InputFrame("b", 0, 0, PCM)]
    output, failed = scheduler.handle("media", Tick(frames))
    assert [(f.session_id, f.pcm, f.notes) for f in output.frames] == [("b", PCM, [Applied(7)])]
    assert isinstance(failed, Failed) and failed.session_id == "a"
    assert answered(scheduler, ("a", 0)) == []
