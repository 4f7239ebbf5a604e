"""A worker's sessions: admission, epochs and the batched step. It does no I/O."""

import logging
from collections import Counter
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any

from antiphon.inference.engine import Busy, Engine, Session, SetupError
from antiphon.inference.link import messages as link
from antiphon.inference.link.audio import FRAME_BYTES, FRAME_MS

log = logging.getLogger(__name__)

type _Address = tuple[str, int]
type SessionMessage = link.Open | link.Follow | link.Append | link.Direct | link.Hush | link.Close


@dataclass(slots=True)
class _Slot:
    owner: Hashable
    model: str
    session: Session
    suspect: bool
    trial_frames: int
    leads: bool = False


class Scheduler:
    """Answers the messages of any number of media processes, each known by an `owner` token."""

    def __init__(self, engines: Mapping[str, Engine[Any]]) -> None:
        if any(engine.step_ms != FRAME_MS for engine in engines.values()):
            raise ValueError(f"every engine must step once per {FRAME_MS} ms frame")
        self._engines = engines
        self._slots: dict[_Address, _Slot] = {}

    @property
    def sessions(self) -> Counter[str]:
        """By model. A session that is handed to a new instance here counts once."""
        return Counter({key[0]: slot.model for key, slot in self._slots.items()}.values())

    def handle(self, owner: Hashable, message: SessionMessage | link.Tick) -> list[link.FromWorker]:
        match message:
            case link.Tick():
                return self._step(message.frames)
            case link.Open():
                return [self._open(owner, message)]
        if slot := self._slots.get(address := (message.session_id, message.epoch)):
            try:
                match message:
                    case link.Follow(frames=frames):
                        ready = slot.session.follow(message.entries, frames) and frames
                        return [link.Followed(*address, frames[-1].index if ready else None)]
                    case link.Append():
                        slot.session.add_context(message.number, message.context)
                    case link.Direct():
                        slot.session.direct(message.direction)
                    case link.Hush():
                        slot.session.hush(message.on)
            except Exception as error:
                return [self._fail(address, error)]
            if isinstance(message, link.Close):
                self._free(address)
        return []

    def disconnect(self, owner: Hashable) -> None:
        for address in [key for key, slot in self._slots.items() if slot.owner == owner]:
            self._free(address)

    def _free(self, address: _Address) -> None:
        if slot := self._slots.pop(address, None):
            slot.session.close()

    def _fail(self, address: _Address, error: Exception) -> link.Failed:
        log.error("The engine failed on session %s", address[0], exc_info=error)
        self._free(address)
        return link.Failed(*address, "The voice engine failed on this session.")

    def _instances(self, session_id: str) -> list[_Address]:
        return [address for address in self._slots if address[0] == session_id]

    def _open(
        self, owner: Hashable, message: link.Open
    ) -> link.Opened | link.Refused | link.Failed:
        address, model = (message.session_id, message.epoch), message.setup.model
        if (engine := self._engines.get(model)) is None:
            return link.Refused(*address, "invalid_value", f"No worker serves '{model}'.", "model")
        others = self._instances(message.session_id)
        if any(other >= address for other in others):
            return link.Refused(*address, "invalid_value", "The session has a newer owner.")
        if not others and self.sessions[model] >= (capacity := engine.offer.capacity):
            return link.Refused(
                *address, "at_capacity", f"All {capacity} '{model}' slots are in use."
            )
        suspects = [slot for slot in self._slots.values() if slot.suspect]
        if message.trial_frames and any(slot.trial_frames for slot in suspects):
            return link.Refused(*address, "busy_with_trial", "Another session is being tried.")
        try:
            session = engine.open(message.setup, message.entries)
        except Busy as error:
            return link.Refused(*address, "at_capacity", str(error))
        except SetupError as error:
            return link.Refused(*address, "invalid_value", str(error), error.param)
        except Exception as error:
            return self._fail(address, error)
        trial_frames = message.trial_frames
        self._slots[address] = _Slot(owner, model, session, bool(trial_frames), trial_frames)
        return link.Opened(*address, alone=not suspects)

    def _step(self, frames: list[link.InputFrame]) -> list[link.FromWorker]:
        batches: dict[str, list[tuple[Session, link.InputFrame]]] = {}
        for frame in frames:
            slot = self._slots.get(address := (frame.session_id, frame.epoch))
            if slot and len(frame.pcm) in (0, FRAME_BYTES):
                if not slot.leads:
                    slot.leads = True
                    for older in filter(address.__gt__, self._instances(frame.session_id)):
                        self._free(older)
                slot.trial_frames -= slot.trial_frames > 0
                batches.setdefault(slot.model, []).append((slot.session, frame))
        output = link.Output([])
        replies: list[link.FromWorker] = [output]
        for model, batch in batches.items():
            results = self._engines[model].step([(s, f.index, f.pcm) for s, f in batch])
            for (_, frame), result in zip(batch, results, strict=True):
                if (address := (frame.session_id, frame.epoch)) not in self._slots:
                    continue
                if isinstance(result, Exception):
                    replies.append(self._fail(address, result))
                else:
                    output.frames.append(
                        link.OutputFrame(*address, frame.index, result.pcm, result.notes)
                    )
        return replies
