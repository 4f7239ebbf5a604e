"""What media and a worker say to each other, after the handshake in `connection`.

Messages about a session carry its ID and epoch. Each change of owner raises the epoch, and both
ends ignore an older one.
"""

from typing import Literal

from antiphon.inference.link.entries import (
    Context,
    Direction,
    Entry,
    Record,
    Replay,
    Said,
    Setup,
    Task,
    Word,
)


class ModelOffer(Record, frozen=True):
    """A model that the worker serves.

    `voices` are the installed ones, the default first, each with its register. It is empty for a
    model that ignores the voice.
    """

    capacity: int
    voices: dict[str, Literal["feminine", "masculine"]]


class Welcome(Record, frozen=True):
    """The worker's first message. It listens only once its models are loaded and warm."""

    worker_id: str
    models: dict[str, ModelOffer]


class Addressed(Record, frozen=True):
    session_id: str
    epoch: int


# From media to a worker.


class Open(Addressed, frozen=True):
    """Builds a session from its journal. The answer is `Opened` or `Refused`."""

    setup: Setup
    entries: list[Entry]


class Append(Addressed, frozen=True):
    """Adds journal entry `number`. A later frame answers with `Applied` or `Rejected`."""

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


# From a worker to media.


class Opened(Addressed, frozen=True):
    pass


class Refused(Addressed, frozen=True):
    """The session did not open. `param` is the field of `Setup` at fault, if any."""

    code: Literal["at_capacity", "invalid_value"]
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


class CallerTurn(Record, frozen=True):
    """While it is `open`, the caller may yet correct a task, so tools that change things must wait.

    It opens before a task's first note, and when the caller speaks while any task is open. It
    closes once they have been quiet for a moment, after any `Task` that came of their words.
    """

    open: bool


type Note = Word | Applied | Rejected | ReplyTiming | Task | Said | CallerTurn | Replay


class OutputFrame(Addressed, frozen=True):
    """The answer to input frame `index`: FRAME_BYTES of audio, or no bytes for silence.

    An assistant's word comes with the frame in which it starts to sound, so it is said only if
    media sends that frame. A caller's word comes once it is certain, well after its own time.
    """

    index: int
    pcm: bytes
    notes: list[Note]


class Output(Record, frozen=True):
    frames: list[OutputFrame]


type ToWorker = Open | Append | Direct | Hush | Close | Tick
type FromWorker = Welcome | Opened | Refused | Failed | Output
