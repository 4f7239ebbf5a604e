import pytest

from antiphon.inference.composed.compute import IDLE, Compute


def work(name, steps, log):
    for _ in range(steps):
        log.append(name)
        yield
    return name


def drain(compute):
    while compute.run_step():
        pass


def test_urgent_work_overtakes_between_steps():
    compute, log = Compute(), []
    slow = compute.submit(work("slow", 3, log), lambda: 500)
    compute.run_step()
    urgent = compute.submit(work("urgent", 2, log), lambda: 0)
    drain(compute)
    assert log == ["slow", "urgent", "urgent", "slow", "slow"]
    assert (slow.poll(), urgent.poll()) == ("slow", "urgent")


def test_idle_and_cancelled_work_does_not_run():
    compute, log, slack = Compute(), [], [IDLE]
    compute.submit(work("idle", 1, log), lambda: slack[0])
    compute.submit(work("cancelled", 1, log), lambda: 0).cancel()
    assert not compute.run_step()
    slack[0] = 100
    drain(compute)
    assert log == ["idle"]


def test_a_fault_reaches_its_owner_and_spares_other_work():
    def broken():
        yield
        raise ValueError("broken")

    compute = Compute()
    bad, good = compute.submit(broken(), lambda: 0), compute.submit(work("good", 1, []), lambda: 1)
    drain(compute)
    assert good.poll() == "good"
    with pytest.raises(ValueError, match="broken"):
        bad.poll()
