"""Adds up the readings of a gateway's media processes. It does no I/O and reads no clock."""

import logging
from collections import Counter, defaultdict, deque
from collections.abc import Mapping

from antiphon.api.telemetry import outliers
from antiphon.api.telemetry.readings import Histogram, Place, Readings, Room, Sheet

log = logging.getLogger(__name__)

# Workers are compared on this much of the past.
WINDOW_S = 30
# Workers come and go under new names, so the series of one that is gone must end.
FORGET_AFTER_S = 900
REFUSAL_CAUSES = "media", "workers", "connections", "slots", "unavailable"


class Totals:
    def __init__(self) -> None:
        self.sheets = defaultdict[Place, Sheet](Sheet)
        self.tick_lateness = defaultdict[str, Histogram](Histogram)
        self.refusals = Counter(dict.fromkeys(REFUSAL_CAUSES, 0))
        # None for a media process that did not answer.
        self.latest: Mapping[str, Readings | None] = {}
        self.rooms: dict[Place, Room] = {}
        self.verdicts: dict[tuple[Place, str], bool] = {}
        self._recent = deque[tuple[float, dict[Place, Sheet]]]()
        self._seen_s: dict[Place, float] = {}

    def add(self, readings: Mapping[str, Readings | None], now_s: float) -> None:
        self.latest, self.rooms = readings, {}
        for media_id, one in readings.items():
            if one is None:
                continue
            self.tick_lateness[media_id].add(one.tick_lateness)
            self.refusals.update(one.refusals)
            self._recent.append((now_s, one.sheets))
            for place, sheet in one.sheets.items():
                self.sheets[place].add(sheet)
            for place, room in one.rooms.items():
                others = self.rooms[place].sessions if place in self.rooms else 0
                self.rooms[place] = room._replace(sessions=room.sessions + others)
                # A counter that starts at zero shows its first rise.
                self.sheets.setdefault(place, Sheet())
            self._seen_s |= dict.fromkeys([*one.sheets, *one.rooms], now_s)
        for place, seen_s in list(self._seen_s.items()):
            if now_s - seen_s > FORGET_AFTER_S:
                del self._seen_s[place], self.sheets[place]
        self._judge(now_s)

    def _judge(self, now_s: float) -> None:
        while self._recent and now_s - self._recent[0][0] >= WINDOW_S:
            self._recent.popleft()
        window = defaultdict[Place, Sheet](Sheet)
        for _, sheets in self._recent:
            for place, sheet in sheets.items():
                window[place].add(sheet)
        self.verdicts, before = outliers.judge(window), self.verdicts
        for (place, measure), stands_out in self.verdicts.items():
            if stands_out and not before.get((place, measure)):
                facts = {"facts": {**place._asdict(), "measure": measure}}
                log.warning(
                    "%s is far worse than its peers: %s", place.worker, measure, extra=facts
                )
