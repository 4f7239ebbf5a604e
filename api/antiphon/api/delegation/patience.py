"""How long a delegation waits for the client, which may be one that never answers any."""

from antiphon.api.protocol import limits
from antiphon.api.protocol.config import SessionConfig


class Patience:
    """Client delegation is the default, so a program that only wants to talk gets tasks too."""

    def __init__(self, config: SessionConfig) -> None:
        # Whether the client is known to take part.
        self.earned = config.delegation.type != "client"
        self._missed = False
        self.asked_for = asked_for = "delegation" in config.model_fields_set
        self._first_s = limits.FIRST_ANSWER_S if asked_for else limits.UNASKED_FIRST_ANSWER_S

    @property
    def seconds(self) -> int:
        if self.earned:
            return limits.CLIENT_TIMEOUT_S
        return limits.IGNORED_TIMEOUT_S if self._missed else self._first_s

    def ran_out(self) -> None:
        self._missed = True

    def renew(self) -> None:
        """The client had something said, which may have been a late answer with no ID."""
        self._missed = False
