"""The engine instances of one session. It does no I/O and reads no clock.

One instance leads: it hears the caller, and its answers count. A spare opens from the memory, and
follows each frame that the lead has answered. It takes over when it says that it is ready, or at
once if there is no lead, and then gets all that the lead had left unanswered. A first start, a
wake, a drain, a compaction and a failover are all just that.
"""

import math
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import islice

from msgspec.structs import replace

from antiphon.api.conversation.memory import Memory
from antiphon.api.conversation.suspicion import Suspicion
from antiphon.inference.link import messages as link
from antiphon.inference.link.audio import FRAME_MS
from antiphon.inference.link.entries import (
    Context,
    Direction,
    Entry,
    Notice,
    Prefer,
    Setup,
    StopSpeech,
    Task,
    Typed,
    Unspoken,
    Word,
)

# A spare hears this much to get used to the line. More in one tick would hold up a worker's others.
BURST_FRAMES = 25
# Of those that a spare may need to hear again, and of those that nobody has heard.
MOST_FRAMES = 30_000 // FRAME_MS
# Of all that waits for a lead. Past either bound the oldest goes, unless it is an append.
_MOST_WAITING = 4_096
# Long enough to read the longest prompt on two cores.
SPARE_TIMEOUT_S = 60
# After each spare in a row that came to nothing. It may be what crashes workers, and their other
# sessions must have been forgiven before it does so a third time.
_SPARE_RETRIES_S = 5, 75, 300

type Input = link.InputFrame | link.Append | link.Direct | link.Hush
type Outgoing = (
    link.Open | link.Follow | link.Append | link.Direct | link.Hush | link.Close | link.Tick
)


@dataclass(slots=True)
class Instance:
    epoch: int
    asked_s: float
    # The next frame that it is to follow, and the entries that it has yet to be given.
    next_index: int
    news: list[Entry] = field(default_factory=list)
    opened: bool = False


class Crew:
    """`on_change` is called for each new lead, before that gets any input."""

    def __init__(self, session_id: str, memory: Memory, on_change: Callable[[], None]) -> None:
        self.lead: Instance | None = None
        self.spare: Instance | None = None
        # Those of the latest instance to be asked for.
        self.offer: link.ModelOffer | None = None
        self.setup: Setup | None = None
        # The engine's version that it keeps to while one is pinned.
        self.version: str | None = None
        # Gets all of the engine's input too, while the session has a shadow.
        self.tap: Callable[[Input], None] | None = None
        self.next_epoch = 0
        self.suspicion = Suspicion()
        self.to_worker: list[Outgoing] = []
        self.renewing = False
        self._id, self._memory, self._on_change = session_id, memory, on_change
        self._unanswered = deque[Input]()
        # How many of those the lead has been sent.
        self._sent = 0
        self._played = deque[link.Played](maxlen=MOST_FRAMES)
        self._hushed = self._in_filler = False
        self._now_s, self._retry_s, self._failures = 0.0, -math.inf, 0

    @property
    def may_open(self) -> bool:
        return self.spare is None and self._now_s >= self._retry_s

    @property
    def wants_instance(self) -> bool:
        return (self.lead is None or self.renewing) and self.may_open

    @property
    def lag_ms(self) -> int:
        """How far the lead's answers are behind, apart from the frame that has just left."""
        return max(0, self._sent - 1) * FRAME_MS

    # Instances.

    def renew(self) -> None:
        """Asks for a handoff, because the memory was rewritten or the settings have changed."""
        self.renewing = True
        if self.spare:
            self.drop(self.spare.epoch)

    def open(self, setup: Setup, offer: link.ModelOffer) -> int:
        """Asks for a spare, and returns its epoch."""
        epoch, self.next_epoch = self.next_epoch, self.next_epoch + 1
        first = self._memory.bookmark.index
        if first is None:
            first = self._played[-1].index + 1 - BURST_FRAMES if self._played else 0
        self.spare, self.offer, self.setup = Instance(epoch, self._now_s, first), offer, setup
        trial = 0 if self.lead else self.suspicion.begin_trial(len(self._unanswered), self._now_s)
        self.to_worker.append(link.Open(self._id, epoch, setup, self._memory.entries(), trial))
        return epoch

    def opened(self, answer: link.Opened) -> None:
        if self.spare and self.spare.epoch == answer.epoch:
            self.spare.opened, self.suspicion.alone = True, answer.alone
            self._feed_spare()

    def followed(self, answer: link.Followed) -> None:
        spare, played = self.spare, self._played
        if (
            spare
            and spare.epoch == answer.epoch
            and played
            and played[-1].index == answer.ready_after
        ):
            self._cut_over(spare)

    def drop(self, epoch: int) -> None:
        """That instance has failed, or is not wanted."""
        self.to_worker.append(link.Close(self._id, epoch))
        if self.spare and self.spare.epoch == epoch:
            self.spare = None
        elif self.lead and self.lead.epoch == epoch:
            self.lead, self._retry_s = None, -math.inf

    def fail(self, epoch: int) -> None:
        """That instance has broken, or was too slow. If the lead is left, it goes on a while."""
        self.drop(epoch)
        if self.lead:
            self.put_off(_SPARE_RETRIES_S[self._failures])
            self._failures = min(self._failures + 1, len(_SPARE_RETRIES_S) - 1)

    def put_off(self, delay_s: float) -> None:
        self._retry_s = self._now_s + delay_s

    def hurry(self, most_s: float) -> None:
        """Ends any wait that is longer than this."""
        if self._retry_s > self._now_s + most_s:
            self._retry_s = -math.inf

    def dismiss(self) -> None:
        """The session needs no engine for now. Audio up to here will never be heard."""
        for instance in filter(None, [self.spare, self.lead]):
            self.drop(instance.epoch)
        self._played.clear()
        self._unanswered = deque(m for m in self._unanswered if not isinstance(m, link.InputFrame))

    def advance(self, now_s: float) -> None:
        """Call it on each tick."""
        self._now_s = now_s
        if spare := self.spare:
            if self.lead is None:
                self._feed_spare()
            elif now_s - spare.asked_s > SPARE_TIMEOUT_S:
                self.fail(spare.epoch)

    # The engine's input.

    def hear(self, index: int, pcm: bytes) -> link.InputFrame | None:
        """Returns the frame if it is to go with the tick's batch."""
        lead, unanswered = self.lead, self._unanswered
        unanswered.append(frame := link.InputFrame(self._id, lead.epoch if lead else 0, index, pcm))
        if self.tap:
            self.tap(frame)
        if lead and self._sent == len(unanswered) - 1:
            self._sent += 1
            return frame
        if not lead and len(unanswered) > MOST_FRAMES:
            unanswered.remove(next(m for m in unanswered if isinstance(m, link.InputFrame)))
        self._feed_lead(BURST_FRAMES)
        return None

    def append(self, number: int, context: Context) -> None:
        self._queue(link.Append(self._id, 0, number, context))

    def direct(self, direction: Direction) -> None:
        if self.setup and isinstance(direction, Prefer):
            self.setup = replace(self.setup, preferences=direction.preferences)
        self._queue(link.Direct(self._id, 0, direction))

    def hush(self, on: bool) -> None:
        self._queue(link.Hush(self._id, 0, on))

    # Its output.

    def take(self, frame: link.OutputFrame) -> None:
        """The lead has answered, so what it was told before this frame now counts as known."""
        while self._sent:
            self._sent -= 1
            match told := self._unanswered.popleft():
                case link.InputFrame() if told.index >= frame.index:
                    self._played.append(link.Played(frame.index, told.pcm, frame.pcm))
                    break
                case link.Append() if link.Applied(told.number) in frame.notes:
                    self._remember(told.context)
                case link.Direct() if not isinstance(told.direction, Notice | StopSpeech | Typed):
                    self._remember(told.direction)
                case link.Hush():
                    self._hushed = told.on
        for note in frame.notes:
            if isinstance(note, Unspoken):
                self._in_filler = bool(note.sounding and note.sounding.filler)
            fleeting = isinstance(note, Task) and note.stage != "final"
            # A model that had seen itself say "one moment" would say it again.
            fleeting |= self._in_filler and isinstance(note, Word) and note.role == "assistant"
            if not (fleeting or isinstance(note, link.Applied | link.Rejected | link.ReplyTiming)):
                self._remember(note)
        self.suspicion.stepped()
        needed_from = math.inf if (mark := self._memory.bookmark.index) is None else mark
        if self.spare:
            self._feed_spare()
        # Unless it has just taken over.
        if self.spare:
            needed_from = min(needed_from, self.spare.next_index)
        while len(self._played) > BURST_FRAMES and self._played[0].index < needed_from:
            self._played.popleft()

    def _remember(self, entry: Entry) -> None:
        self._memory.add(entry)
        if self.spare:
            self.spare.news.append(entry)

    def _queue(self, message: Input) -> None:
        (unanswered := self._unanswered).append(message)
        if self.tap:
            self.tap(message)
        if not self.lead and len(unanswered) > _MOST_WAITING:
            unanswered.remove(next(m for m in unanswered if not isinstance(m, link.Append)))
        self._feed_lead(0)

    def _feed_lead(self, most_frames: int) -> None:
        if (lead := self.lead) is None:
            return
        tick: link.Tick | None = None
        for message in islice(self._unanswered, self._sent, None):
            if isinstance(message, link.InputFrame):
                if (most_frames := most_frames - 1) < 0:
                    break
                if tick is None:
                    self.to_worker.append(tick := link.Tick([]))
                tick.frames.append(replace(message, epoch=lead.epoch))
            else:
                self.to_worker.append(replace(message, epoch=lead.epoch))
                tick = None
            self._sent += 1

    def _feed_spare(self) -> None:
        if not ((spare := self.spare) and spare.opened):
            return
        unfollowed = [one for one in self._played if one.index >= spare.next_index]
        if (frames := unfollowed[:BURST_FRAMES]) or spare.news:
            self.to_worker.append(link.Follow(self._id, spare.epoch, spare.news, frames))
            spare.news, spare.next_index = [], frames[-1].index + 1 if frames else spare.next_index
        # Before the first frame, nothing can be disturbed.
        if len(unfollowed) <= BURST_FRAMES and not (self.lead and self._played):
            self._cut_over(spare)

    def _cut_over(self, spare: Instance) -> None:
        if self.lead:
            self.drop(self.lead.epoch)
        self.lead, self.spare, self.renewing, self._sent = spare, None, False, 0
        self._failures = 0
        if self._hushed:
            self.to_worker.append(link.Hush(self._id, spare.epoch, True))
        self._on_change()
        self._feed_lead(BURST_FRAMES)
