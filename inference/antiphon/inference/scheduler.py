"""A worker's sessions: admission, epochs and the batched step. It does no I/O."""

import logging
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any

from antiphon.inference.engine import Busy, Engine, Session, SetupError
from antiphon.inference.link.audio import FRAME_BYTES, FRAME_MS
from antiphon.inference.link.messages import (
    Addressed,
    Append,
    Close,
    Direct,
    Failed,
    FromWorker,
    Hush,
    InputFrame,
    Open,
    Opened,
    Output,
    OutputFrame,
    Refused,
    Tick,
    ToWorker,
)

log = logging.getLogger(__name__)


@dataclass(slots=True)
class _Slot:
    owner: Hashable
    epoch: int
    model: str
    session: Session


class Scheduler:
    """Answers the messages of any number of media processes, each known by an `owner` token."""

    def __init__(self, engines: Mapping[str, Engine[Any]]) -> None:
        if any(engine.step_ms != FRAME_MS for engine in engines.values()):
            raise ValueError(f"every engine must step once per {FRAME_MS} ms frame")
        self._engines = engines
        self._slots: dict[str, _Slot] = {}

    def handle(self, owner: Hashable, message: ToWorker) -> list[FromWorker]:
        match message:
            case Tick():
                return self._step(message.frames)
            case Open():
                return [self._open(owner, message)]
        if slot := self._find(message):
            try:
                match message:
                    case Append():
                        slot.session.add_context(message.number, message.context)
                    case Direct():
                        slot.session.direct(message.direction)
                    case Hush():
                        slot.session.hush(message.on)
            except Exception as error:
                self._free(message.session_id)
                return [_report(message, error)]
            if isinstance(message, Close):
                self._free(message.session_id)
        return []

    def disconnect(self, owner: Hashable) -> None:
        for session_id in [key for key, slot in self._slots.items() if slot.owner == owner]:
            self._free(session_id)

    def _find(self, message: Addressed) -> _Slot | None:
        slot = self._slots.get(message.session_id)
        return slot if slot and slot.epoch == message.epoch else None

    def _free(self, session_id: str) -> None:
        self._slots.pop(session_id).session.close()

    def _open(self, owner: Hashable, message: Open) -> Opened | Refused | Failed:
        address, model = (message.session_id, message.epoch), message.setup.model
        if (engine := self._engines.get(model)) is None:
            return Refused(*address, "invalid_value", f"No worker serves '{model}'.", "model")
        if held := self._slots.get(message.session_id):
            if held.epoch >= message.epoch:
                return Refused(*address, "invalid_value", "The session has a newer owner.")
            self._free(message.session_id)
        capacity = engine.offer.capacity
        if sum(slot.model == model for slot in self._slots.values()) >= capacity:
            return Refused(*address, "at_capacity", f"All {capacity} '{model}' slots are in use.")
        try:
            session = engine.open(message.setup, message.entries)
        except Busy as error:
            return Refused(*address, "at_capacity", str(error))
        except SetupError as error:
            return Refused(*address, "invalid_value", str(error), error.param)
        except Exception as error:
            return _report(message, error)
        self._slots[message.session_id] = _Slot(owner, message.epoch, model, session)
        return Opened(*address)

    def _step(self, frames: list[InputFrame]) -> list[FromWorker]:
        batches: dict[str, list[tuple[Session, InputFrame]]] = {}
        for frame in frames:
            if (slot := self._find(frame)) and len(frame.pcm) in (0, FRAME_BYTES):
                batches.setdefault(slot.model, []).append((slot.session, frame))
        output = Output([])
        replies: list[FromWorker] = [output]
        for model, batch in batches.items():
            results = self._engines[model].step([(s, f.index, f.pcm) for s, f in batch])
            for (_, frame), result in zip(batch, results, strict=True):
                if isinstance(result, Exception):
                    self._free(frame.session_id)
                    replies.append(_report(frame, result))
                else:
                    address = frame.session_id, frame.epoch
                    output.frames.append(
                        OutputFrame(*address, frame.index, result.pcm, result.notes)
                    )
        return replies


def _report(about: Addressed, error: Exception) -> Failed:
    log.error("The engine failed on session %s", about.session_id, exc_info=error)
    return Failed(about.session_id, about.epoch, "The voice engine failed on this session.")
