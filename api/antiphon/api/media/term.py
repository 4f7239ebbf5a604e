"""How long a session may take to start, and to run."""

import math
from dataclasses import dataclass

from antiphon.api.protocol import limits
from antiphon.api.protocol.errors import ProtocolError
from antiphon.api.protocol.server_events import CloseReason


@dataclass(slots=True)
class Term:
    """`deadline_s` is for the start, then for the client to connect, and then `ends_s`."""

    longest_s: int
    deadline_s: float
    ends_s: float = math.inf
    # `ends_s` as the client is told it, in Unix time.
    expires_at: int = 0

    def expiry(self, now_s: float, begun_by_api: bool) -> tuple[CloseReason, ProtocolError]:
        """Why the session closes, now that the deadline has passed."""
        if now_s >= self.ends_s:
            message = f"The session reached its limit of {self.longest_s} seconds."
            return "expired", ProtocolError("session_expired", message)
        if begun_by_api:
            message = f"The client did not connect within {limits.CONNECT_TIMEOUT_S} seconds."
            return "connection_lost", ProtocolError("peer_timeout", message)
        message = f"No session started within {limits.START_TIMEOUT_S} seconds of connecting."
        return "expired", ProtocolError("start_timeout", message)
