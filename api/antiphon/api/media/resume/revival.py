"""Builds a session from its checkpoint. It touches nothing shared, so it may run on any thread."""

import logging
from collections.abc import Sequence

from antiphon.api.conversation.journal import Journal
from antiphon.api.fleet.control import Revive
from antiphon.api.media.resume.snapshot import restore
from antiphon.api.media.resume.tether import Tether
from antiphon.api.media.session import Session
from antiphon.api.protocol.errors import ProtocolError

log = logging.getLogger(__name__)


def rebuild(
    request: Revive, models: Sequence[str], now_s: float, unix_s: float
) -> tuple[Session, Tether]:
    journal = Journal(request.session_id, request.first, request.epoch)
    offset_s = unix_s - now_s
    session = Session(request.session_id, request.caller, models, now_s, offset_s, journal=journal)
    try:
        saved = restore(
            session, request.parts, request.token, request.after, request.usage_s, now_s
        )
    except ProtocolError:
        raise
    except Exception as error:
        # Its text might quote what was said.
        log.error("Cannot read the checkpoint of %s: %s", session.id, type(error).__name__)
        message = "This server cannot read the session's checkpoint. It may run another version."
        raise ProtocolError("session_not_resumable", message) from None
    tether = Tether(session, request.token, list(request.parts))
    tether.go_on_from(*saved, request.until_unix_s - offset_s, now_s)
    return session, tether
