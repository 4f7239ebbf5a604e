"""The slow work that media asks of api, and api's news of it.

A job holds all that it needs, and api keeps nothing between jobs, so it can restart at any time.
"""

from typing import Any, Literal

from antiphon.api.conversation.journal import Spent
from antiphon.api.protocol.errors import ServerCode
from antiphon.inference.link.entries import Record, Role

type Item = dict[str, Any]

ENDINGS = ("response.completed", "response.incomplete")
# api says this often that it is alive.
HEARTBEAT_S = 1


class Respond(Record, frozen=True):
    """One Responses request, to which api adds the `webhooks` (by default, all of the project's).

    The news is `Offered`, then `Streamed` up to one of the `ENDINGS`. Without a `response_id` it
    only warms the backend, and ends with `Warmed`. `audio` goes with the last user message.
    """

    request: dict[str, Any]
    webhooks: list[str] | None
    response_id: str | None
    # Whether a hosted tool could change something, so that the request must never be repeated.
    acts: bool
    audio: bytes = b""


class Decide(Record, frozen=True):
    """Answers `questions` about the stored `items` and the `talk`. The news is `Decided`."""

    model: str
    questions: list[dict[str, Any]]
    background: str
    items: list[Item]
    talk: list[Item]
    local_time: str


class Invoke(Record, frozen=True):
    """Calls a tool webhook, once however often it is asked. The news is `Returned`."""

    delegation_id: str | None
    call_id: str
    name: str
    arguments: str
    metadata: dict[str, Any]
    store: bool | None
    # Its session has been resumed elsewhere, so another process may still be making the call.
    rejoined: bool = False


class Summarise(Record, frozen=True):
    """Takes notes on a `transcript`, with no tools. The news is `Summarised`."""

    model: str
    transcript: str
    most_chars: int


class Moderate(Record, frozen=True):
    """Has each speaker's latest words checked. The news is `Moderated`."""

    texts: dict[Role, str]
    safety_identifier: str | None


type Job = Respond | Decide | Invoke | Summarise | Moderate


class Webhook(Record, frozen=True):
    name: str
    description: str
    read_only: bool


class Offered(Record, frozen=True):
    webhooks: list[Webhook]


class Streamed(Record, frozen=True):
    event: dict[str, Any]


class Warmed(Record, frozen=True):
    pass


class Decided(Record, frozen=True):
    decision: dict[str, Any]


class Summarised(Record, frozen=True):
    text: str


class Flag(Record, frozen=True):
    role: Role
    action: Literal["cut", "close", "block"]
    categories: list[str]


class Moderated(Record, frozen=True):
    flags: list[Flag]


class Returned(Record, frozen=True):
    output: str
    fault: str | None


class Failure(Record, frozen=True):
    """Ends any job. `too_long` says that the backend had no room for the conversation."""

    code: ServerCode
    message: str
    too_long: bool = False


API_LOST = Failure("server_unavailable", "The api process stopped answering.")

# `Spent` is for the journal, and comes before the ending of each request that a job makes.
type News = (
    Offered | Spent | Streamed | Warmed | Decided | Summarised | Moderated | Returned | Failure
)


def is_last(news: News) -> bool:
    if isinstance(news, Streamed):
        return news.event["type"] in ENDINGS
    return not isinstance(news, Offered | Spent)


# What crosses the link.


class Order(Record, frozen=True):
    """Media may give the job up after `start_by_s`, on the monotonic clock that both share."""

    session_id: str
    number: int
    project_id: str
    job: Job
    start_by_s: float = 0


class Drop(Record, frozen=True):
    session_id: str
    number: int


class Attend(Record, frozen=True):
    """Asks for orders on this link, and is repeated as api's heartbeat."""


class Progress(Record, frozen=True):
    session_id: str
    number: int
    news: News
