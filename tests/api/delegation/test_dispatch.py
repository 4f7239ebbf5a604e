"""What becomes of jobs when api restarts or freezes."""

import pytest

from antiphon.api.delegation import jobs
from antiphon.api.media.dispatch import PATIENCE_S, Dispatch
from antiphon.api.protocol.limits import MAX_REQUEST_BYTES

INVOKE = jobs.Invoke(None, "call_1", "book", "{}", {}, None)
RESPOND = jobs.Respond({}, None, "resp_1", acts=False)
ACTING = jobs.Respond({}, None, "resp_1", acts=True)


class Rig:
    def __init__(self, job):
        self.dispatch, self.news, self.sent = Dispatch(), [], []
        self.dispatch.attend(self.sent.append, 0)
        order = jobs.Order("live_1", 1, "proj_1", job)
        self.dispatch.submit(order, lambda number, news: self.news.append(news), 0)


@pytest.mark.parametrize(
    ("job", "begun", "repeated"),
    [(INVOKE, False, True), (RESPOND, False, True), (RESPOND, True, False), (ACTING, False, False)],
)
def test_a_new_api_gets_only_what_is_safe_to_do_again(job, begun, repeated):
    rig, resent = Rig(job), []
    if begun:
        rig.dispatch.take(jobs.Progress("live_1", 1, jobs.Streamed({"type": "response.created"})))
    rig.dispatch.lose(rig.sent.append)
    rig.dispatch.tick(3)
    rig.dispatch.attend(resent.append, 3)
    assert [order.job for order in resent] == [job] * repeated
    assert (jobs.API_LOST in rig.news) != repeated


def test_a_job_too_large_for_the_link_fails_alone():
    rig = Rig(jobs.Respond({"input": "x" * MAX_REQUEST_BYTES}, None, "resp_1", acts=False))
    rig.dispatch.tick(0.02)
    assert not rig.sent and [news.too_long for news in rig.news] == [True]


def test_a_slow_job_lasts_while_api_is_alive_and_fails_once_it_is_frozen():
    rig = Rig(INVOKE)
    for now_s in range(100):
        rig.dispatch.attend(rig.sent.append, now_s)
        rig.dispatch.tick(now_s)
    assert not rig.news
    rig.dispatch.tick(99 + PATIENCE_S)
    rig.dispatch.take(jobs.Progress("live_1", 1, jobs.Returned("{}", None)))
    order, drop = rig.sent
    assert rig.news == [jobs.API_LOST] and drop == jobs.Drop("live_1", 1)
    assert order.start_by_s < PATIENCE_S
