"""What media and a worker say to each other, after the handshake in `connection`.

Messages about a session carry its ID and epoch. Each instance of a session has an epoch of its
own. A new one follows the call until it gets its first `InputFrame`. From then on it leads, and
both ends ignore the older ones.
"""

from typing import Literal

from msgspec import field
from msgspec.structs import asdict

from antiphon.inference.link.entries import (
    Context,
    Direction,
    Entry,
    Record,
    Replay,
    Said,
    Setup,
    Standing,
    Task,
    Word,
)

# In the order in which workers are given sessions. A `drained` one keeps those that it gets.
type Duty = Literal["serving", "drained", "draining"]
DUTIES: tuple[Duty, ...] = "serving", "drained", "draining"


type Register = Literal["feminine", "masculine"]


class VoiceFacts(Record, frozen=True):
    language: str
    licence: str | None
    register: Register | None

    def listed(self, name: str) -> dict[str, str | None]:
        return {"id": name, "object": "voice", **asdict(self)}


class ModelOffer(Record, frozen=True):
    """A model that the worker serves.

    `voices` are the installed ones, the default first, each with its register if OpenAI's names
    may map to it. It is empty for a model that ignores the voice. `history_chars` is what its
    context holds, or 0 for no limit. `languages` are the codes of those that it hears and speaks.
    """

    capacity: int
    voices: dict[str, Register | None]
    history_chars: int = 0
    # The fields of `Preferences` that it honours.
    preferences: frozenset[str] = frozenset()
    voice_facts: dict[str, VoiceFacts] = field(default_factory=dict)
    languages: tuple[str, ...] = ()


# Where a worker finds the labels of its `Welcome`.
VERSION_VARIABLE, REGION_VARIABLE = "ANTIPHON_WORKER_VERSION", "ANTIPHON_REGION"


class Welcome(Record, frozen=True):
    """The worker's first message, sent again when it changes. Its models are loaded and warm."""

    worker_id: str
    models: dict[str, ModelOffer]
    duty: Duty = "serving"
    version: str = ""
    region: str = ""


class Addressed(Record, frozen=True):
    session_id: str
    epoch: int


# From media to a worker.


class Open(Addressed, frozen=True):
    """Builds a session from its journal. The answer is `Opened` or `Refused`.

    One that is suspected of crashing workers has `trial_frames`. Until it has stepped that many,
    the worker takes no other suspect.
    """

    setup: Setup
    entries: list[Entry]
    trial_frames: int = 0


class Played(Record, frozen=True):
    """Frame `index` as another instance had it: what it heard, and what it said."""

    index: int
    heard: bytes
    spoken: bytes


class Follow(Addressed, frozen=True):
    """More of the journal, then the next frames. The answer is `Followed`."""

    entries: list[Entry]
    frames: list[Played]


class Drain(Record, frozen=True):
    """Starts or stops asking for the worker's sessions to be moved. The answer is `Load`."""

    on: bool


class Survey(Record, frozen=True):
    """Asks for the worker's `Load`."""


class Append(Addressed, frozen=True):
    """Adds journal entry `number`. The next frame answers with `Applied` or `Rejected`."""

    number: int
    context: Context


class Direct(Addressed, frozen=True):
    """Takes effect with the next frame, and has no answer of its own."""

    direction: Direction


class Hush(Addressed, frozen=True):
    """While `on`, the engine drops its reply and stays silent, because media plays a clip."""

    on: bool


class Close(Addressed, frozen=True):
    """Frees the session, without an answer. Losing the connection frees all that it opened."""


class InputFrame(Addressed, frozen=True):
    """The caller's frame `index`: FRAME_BYTES of audio, or no bytes for silence."""

    index: int
    pcm: bytes


class Tick(Record, frozen=True):
    """One frame for each open session. The answer is one `Output`, at once."""

    frames: list[InputFrame]
    # On media's clock. Unless it is 0, the answer has a `Pace`.
    sent_s: float = 0


# From a worker to media.


class Opened(Addressed, frozen=True):
    """It is `alone` unless the worker has another session that was opened as a suspect."""

    alone: bool = True


class Followed(Addressed, frozen=True):
    """`ready_after` names a frame after which it can lead, and the caller hear no change."""

    ready_after: int | None


class Load(Record, frozen=True):
    sessions: dict[str, int]
    duty: Duty


class Refused(Addressed, frozen=True):
    """The session did not open. `param` is the field of `Setup` at fault, if any."""

    code: Literal["at_capacity", "busy_with_trial", "invalid_value"]
    message: str
    param: str | None = None


class Failed(Addressed, frozen=True):
    """The engine broke on this session, and has freed it."""

    message: str


class Applied(Record, frozen=True):
    """The engine has taken in the `Append` of this number."""

    number: int


class Rejected(Record, frozen=True):
    """The engine has no room for the `Append` of this number, and goes on without it."""

    number: int
    message: str


class ReplyTiming(Record, frozen=True):
    """Where the time went from the end of the caller's speech to this frame, in stage order."""

    stages_ms: dict[str, int]


type Note = Word | Applied | Rejected | ReplyTiming | Task | Said | Replay | Standing


class OutputFrame(Addressed, frozen=True):
    """The answer to input frame `index`: FRAME_BYTES of audio, or no bytes for silence.

    An assistant's word comes with the frame in which it starts to sound, so it is said only if
    media sends that frame. A caller's word comes once it is certain, well after its own time.
    """

    index: int
    pcm: bytes
    notes: list[Note]


class Pace(Record, frozen=True):
    """How the worker fared with a tick, and how loaded it is by all its links.

    `waited_s` is how long it had been held up by then, and so the most that the tick waited.
    """

    sent_s: float
    waited_s: float
    step_s: float
    busy_share: float
    sessions: dict[str, int]


class Output(Record, frozen=True):
    frames: list[OutputFrame]
    pace: Pace | None = None


type ToWorker = Open | Follow | Append | Direct | Hush | Close | Tick | Drain | Survey
type FromWorker = Welcome | Opened | Followed | Refused | Failed | Output | Load
