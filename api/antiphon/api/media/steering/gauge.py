"""Reads what a session has counted anyway, so that being compared costs it nothing per frame."""

from collections import Counter

from antiphon.api.fleet.rollout.tally import Tally
from antiphon.api.media.session import Session


class Gauge:
    """It counts from when it is made, which must be after the session has started."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._frames = self._late_frames = 0
        self._replies_ms = Counter[int]()
        self.pour(Tally())

    def pour(self, tally: Tally) -> None:
        """Adds what is new since the last time."""
        session, stream = self._session, self._session.stream
        assert stream
        # Frames in standby would thin out the late ones.
        if session.is_under_way:
            tally.frames += stream.frames - self._frames
        tally.late_frames += stream.pacer.late_frames - self._late_frames
        self._frames, self._late_frames = stream.frames, stream.pacer.late_frames
        if (replies_ms := session.scribe.replies_ms).total() != self._replies_ms.total():
            # An engine's own figure leaves out a slow link, or a worker that is always behind.
            lag_ms, new = session.crew.lag_ms, replies_ms - self._replies_ms
            tally.add_replies({ms + lag_ms: count for ms, count in new.items()})
            self._replies_ms = replies_ms.copy()
