"""The journal entries from which a worker builds a session.

Times are milliseconds on the session's own timeline, where frame `n` starts at `n * FRAME_MS`.
"""

from typing import Literal

from msgspec import Struct, field

from antiphon.inference.link.languages import normal_tags

# The engines that a worker can load, and those that it loads unless told which.
MODELS = COMPOSED, NATIVE, ECHO = "antiphon-composed", "antiphon-native", "echo"
DEFAULT_MODELS = COMPOSED, ECHO

type Role = Literal["user", "assistant"]
type Eagerness = Literal["low", "medium", "high"]
type Interruptibility = Literal["none", "low", "medium", "high"]


class Record(Struct, frozen=True, array_like=True, tag=True):
    """Anything that crosses the link. Fields go by position, so a change raises LINK_VERSION."""


class Word(Record, frozen=True):
    """One written word, without spaces, and when it was truly spoken."""

    role: Role
    text: str
    start_ms: int
    end_ms: int


class Replay(Record, frozen=True):
    """A run of an engine's own tokens, from which it rebuilds better than from words.

    They account for the call up to and including frame `until`.
    """

    tokens: bytes
    until: int = -1


class Seed(Record, frozen=True):
    """A message of the history that the client gave at the start."""

    role: Role | Literal["developer"]
    text: str


class Context(Record, frozen=True):
    """Text appended in mid-call: a standing rule, unspoken background, or a cue to speak.

    Commentary with a `task` is that task's result, and keeps its names, numbers and amounts. The
    first one closes the task as `TaskEnded` would, though more may follow.
    """

    kind: Literal["instructions", "thinking", "commentary"]
    text: str
    task: int | None = None


class Tool(Record, frozen=True):
    """Something that the backend can do: a function, a hosted tool, or a question to decide."""

    name: str
    description: str = ""


class Policy(Record, frozen=True):
    """Which turns become tasks. The latest one holds, and until the first, none does.

    There is a `backend` if the client asked for delegation, and did not only get the default.
    """

    turns: Literal["decide", "every"] = "decide"
    tools: tuple[Tool, ...] = ()
    backend: bool = False


class Task(Record, frozen=True):
    """A request that the worker hands over. `text` is the caller's whole turn so far.

    A `draft` comes while they may still speak. It is followed, under the same `number`, by drafts
    with other text, and then by `withdrawn` or `final`. A `final` may also come with no draft, or
    with other text than the last one. All of its words have been sent as `Word`s by then. The task
    is open from then until `TaskEnded`. Only a `final` belongs in the journal.

    `number` is the index of the frame that first carried it, so no later epoch repeats it.
    `end_ms` is when the caller's last word ended. `corrects` names a task that this one takes
    the place of, which is open or has a result still unspoken. With the `final`, the worker drops
    that one's results and notices.
    """

    number: int
    stage: Literal["draft", "withdrawn", "final"]
    text: str
    end_ms: int
    corrects: int | None = None


class TaskEnded(Record, frozen=True):
    """The task is closed. If it was `cancelled`, what is unspoken of its result is dropped."""

    task: int
    outcome: Literal["completed", "cancelled"] = "completed"


class Say(Record, frozen=True):
    """A piece of a text to speak as written, once the floor is free: a result, or exact words.

    Media numbers each text as a `speech`. Its pieces are joined as they are, may be cut anywhere,
    and end with one that is `last`, which may be empty. Texts are spoken in the order of their
    first pieces, and each is answered by one `Said`. Send those of a `task` only after its `final`.

    A `firm` text goes before all others, waits for no caller, and is neither interrupted nor
    stopped. Its first piece says so.
    """

    speech: int
    text: str
    last: bool = True
    task: int | None = None
    firm: bool = False


class Said(Record, frozen=True):
    """The worker is done with a `speech`, and ignores further pieces. A rebuild leaves it out."""

    speech: int
    outcome: Literal["spoken", "interrupted", "dropped"]


class Notice(Record, frozen=True):
    """Asks the engine to say, in its own words, how a task stands. A rebuild leaves it out.

    `holding` and `waiting` are left out if the task has a result or is closed before they start.
    `failed` closes the task, and ends its unfinished `Say` at the last whole clause. With no
    `task`, it is about work that media started, such as the answer to typed input.
    """

    kind: Literal["holding", "waiting", "failed"]
    task: int | None = None


class StopSpeech(Record, frozen=True):
    """Drops what is being said, and every text that waits to be. Open tasks stay open."""


class Hold(Record, frozen=True):
    """While `on`, the floor is the caller's and the engine is silent. Its end ends their turn."""

    on: bool


class Typed(Record, frozen=True):
    """A turn of the caller's, in writing. The engine reports its `Word`s, which a rebuild gets."""

    text: str

    def words(self, role: Role, at_ms: int) -> list[Word]:
        return [Word(role, text, at_ms, at_ms) for text in self.text.split()]


class Voiceprint(Record, frozen=True):
    """How the caller sounds: just enough to tell them from a voice in the background."""

    level_db: float
    pitch_semitones: float | None
    timbre_db: tuple[float, ...]


class CallerTurn(Record, frozen=True):
    """While it is `open`, the caller may yet correct a task, so tools that change things must wait.

    It opens before a task's first note, and when the caller speaks while any task is open. It
    closes once they have been quiet for a moment, after any `Task` that came of their words.
    """

    open: bool


class Bookmark(Record, frozen=True):
    """Another instance must hear the call again from frame `index`. With None, it need not."""

    index: int | None = None


class Passage(Record, frozen=True):
    """A text to speak. That of a `speech` is blank, as its `Say` entries have it, unless `cut`."""

    text: str
    complete: bool = True
    task: int | None = None
    speech: int | None = None
    filler: bool = False
    cut: bool = False


class Unspoken(Record, frozen=True):
    """What the engine is saying, of which `said_words` have begun, and what else it owes.

    `language` is that of the caller's last turn, in a session that allows several.
    """

    sounding: Passage | None = None
    said_words: int = 0
    waiting: tuple[Passage, ...] = ()
    cues: tuple[str, ...] = ()
    owes_answer: bool = False
    language: str = ""
    # The end of the time that the caller has asked for, or 0.
    silent_until_ms: int = 0


class Summary(Record, frozen=True):
    """Stands for the history that came before all the rest."""

    text: str


type DictationKind = Literal["phone", "date", "spelling", "email", "code"]


class Preferences(Struct, frozen=True, omit_defaults=True):
    """The session's settings under `antiphon` that are the engine's business, by the same names.

    They come in the `Setup`, and all together in a `Prefer` when one changes. Unlike a record it
    goes by name, so fields may be added anywhere. An engine lists those it has in its offer.
    """

    turn_taking: Literal["auto", "push_to_talk"] = "auto"
    patience_ms: int = 0
    interruptibility: Interruptibility = "medium"
    background_speech: Literal["ignore", "hear"] = "ignore"
    language: str | tuple[str, ...] = ()
    voices: dict[str, str] = field(default_factory=dict)
    speaking_rate: float = 1.0
    pronunciations: dict[str, str] = field(default_factory=dict)
    # None leaves these to the engine, so that one without them refuses whatever is asked for.
    dictation: Literal["auto", "off"] | DictationKind | None = None
    dictation_pause_ms: int | None = None
    read_back: Literal["characters", "natural"] | None = None
    hints: tuple[str, ...] = ()

    @property
    def languages(self) -> tuple[str, ...]:
        return normal_tags(self.language)


class Prefer(Record, frozen=True):
    preferences: Preferences


# What media tells a running session, apart from context. A `Seed` is a typed message: the engine
# remembers it, and leaves the answer to the backend.
type Direction = Policy | Say | Notice | TaskEnded | StopSpeech | Seed | Prefer | Hold | Typed
# An engine notes each when it changes, and only the latest holds. The `Bookmark`, and then
# `Unspoken`, come before the words of their frame.
type Standing = Bookmark | CallerTurn | Unspoken | Voiceprint
# To rebuild a session, give in their order the latest `Policy`, each open `Task`, and the pieces of
# each `Say` that has no `Said`. Closed ones may be given too, with what closed them.
type _Work = Policy | Task | TaskEnded | Say | Said
type Entry = Word | Seed | Context | Summary | _Work | Replay | Standing | Prefer | Hold


class Setup(Record, frozen=True):
    """The settings that an instance opens with. Blank `instructions` select the default ones."""

    model: str
    voice: str
    instructions: str = ""
    eagerness: Eagerness = "medium"
    preferences: Preferences = Preferences()
