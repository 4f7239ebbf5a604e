"""Events that never happened, for trying an endpoint out. They are made as real ones are."""

import secrets

from antiphon.api.accounts.events.announce import Event, EventType, events_of, thresholds_of
from antiphon.api.accounts.quotas.subjects import Gauge, Subject
from antiphon.api.conversation.journal import Caller, Ended, Message, Started
from antiphon.api.store.tables import SessionRow
from antiphon.inference.link.entries import Setup


def sample(kind: EventType, caller: Caller, now_s: float) -> Event:
    whose = {"project_id": caller.project_id, "key_id": caller.key_id}
    row = SessionRow(
        id="live_sample", engine="echo", keeps_text=True, created_at=int(now_s), **whose
    )
    entries = (
        Started(caller, Setup("echo", ""), {}, now_s, "webrtc"),
        Message("msg_sample", "message", "user", "", 0, 900),
        Ended("close_requested", 1, now_s),
    )
    events = [event for entry in entries for event in events_of(row, entry)]
    minutes = Gauge(Subject(caller.project_id, {}), "monthly_minutes", 4_800, 6_000, 1)
    events += thresholds_of(minutes, now_s)
    [event] = (one for one in events if one["type"] == kind)
    if "message_id" in event["data"]:
        event["data"]["text"] = "This is a sample."
    return event | {"id": f"evt_sample_{secrets.token_hex(12)}"}
