"""Tells a session that crashes workers from those that only share a worker with it."""

# The first crash is taken for chance, and crashes this far apart for unrelated.
_SUSPECT_CRASHES, _MOST_CRASHES = 2, 6
_FORGIVEN_S = 60
_TRIAL_FRAMES = 25
_TURNS_YIELDED = 5


class Suspicion:
    def __init__(self) -> None:
        self.alone = False
        self._crashes = self._trial_frames = self._turns_to_yield = 0
        self._crashed_s = float("-inf")

    def crashed(self, now_s: float) -> bool:
        """Its worker has died. Returns whether the session is to be closed for that."""
        on_trial, self._trial_frames = bool(self._trial_frames), 0
        self._crashes = self._crashes + 1 if now_s - self._crashed_s < _FORGIVEN_S else 1
        self._crashed_s = now_s
        # The one that was on trial goes first next time, so that it is alone then.
        yields = self._crashes > _SUSPECT_CRASHES and not on_trial
        self._turns_to_yield = _TURNS_YIELDED * yields
        return (on_trial and self.alone) or self._crashes >= _MOST_CRASHES

    def yields_turn(self) -> bool:
        """Call it when a worker could be asked."""
        self._turns_to_yield -= (yields := self._turns_to_yield > 0)
        return yields

    def begin_trial(self, unheard_frames: int, now_s: float) -> int:
        """Returns its length, which is 0 for no suspect and doubles with each crash."""
        self.alone, self._trial_frames = False, 0
        if self._crashes >= _SUSPECT_CRASHES and now_s - self._crashed_s < _FORGIVEN_S:
            self._trial_frames = unheard_frames + (
                _TRIAL_FRAMES << self._crashes - _SUSPECT_CRASHES
            )
        return self._trial_frames

    def stepped(self) -> None:
        self._trial_frames -= self._trial_frames > 0
