"""What api tells each media process of switches, ramps and shadow runs, and what it hears back."""

import hashlib
from typing import Literal

from msgspec import field

from antiphon.api.fleet.rollout.tally import Evidence
from antiphon.inference.link.entries import Record

type Kind = Literal["engine", "worker", "region", "feature", "backend"]
type Feature = Literal["sped", "snap", "instant_connect", "shadowing"]


def falls_in(percent: float, trial_id: str, session_id: str) -> bool:
    """Every process draws the same lot for a session, and a larger share includes a smaller."""
    lot = int.from_bytes(hashlib.sha256(f"{trial_id} {session_id}".encode()).digest()[:6])
    return lot < percent / 100 * (1 << 48)


class Share(Record, frozen=True):
    """The part of an engine's sessions that a ramp gives to another version."""

    id: str
    version: str
    percent: float


class Plan(Record, frozen=True):
    """An engine's `pinned` version, and one that was rolled back, whose sessions are to leave."""

    pinned: str
    withdrawn: str | None = None
    ramp: Share | None = None


class Mirror(Record, frozen=True):
    """A shadow run, whose candidate is `engine` on the workers of `version`."""

    id: str
    engine: str
    version: str
    percent: float


class Orders(Record, frozen=True):
    """`plans` and `mirrors` go by the sessions' engine.

    `consenting` has those projects, of the ones that media asked about, that allow shadows.
    """

    off: frozenset[tuple[Kind, str]] = frozenset()
    plans: dict[str, Plan] = field(default_factory=dict)
    mirrors: dict[str, Mirror] = field(default_factory=dict)
    consenting: frozenset[str] = frozenset()

    def allows(self, feature: Feature) -> bool:
        return ("feature", feature) not in self.off

    def stops(self, engine: str, version: str, worker_id: str, region: str) -> bool:
        """Whether a switch keeps this engine from running on this worker."""
        return not self.off.isdisjoint(
            [
                ("engine", engine),
                ("engine", f"{engine}@{version}"),
                ("worker", worker_id),
                ("region", region),
            ]
        )

    def reserves(self, version: str) -> bool:
        """A shadow's workers get no caller for any engine, so that their crash harms none."""
        return any(mirror.version == version for mirror in self.mirrors.values())


class Steer(Record, frozen=True):
    """The answer is `Findings`. Orders are not `current` while the database is away."""

    orders: Orders
    current: bool


class Findings(Record, frozen=True):
    """What is new of each ramp and shadow run, and the projects that have sessions to mirror."""

    evidence: dict[str, Evidence]
    project_ids: list[str]
