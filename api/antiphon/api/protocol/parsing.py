"""Turns a client's message into an event or a request, or into an error that names the cause."""

from typing import Annotated, Any

import msgspec
import pybase64
from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from antiphon.api.protocol import limits
from antiphon.api.protocol.base import REFUSAL, count_brackets, literals
from antiphon.api.protocol.client_events import (
    UNSUPPORTED,
    AnyClientEvent,
    AudioEventType,
    ForkStart,
    SessionStart,
)
from antiphon.api.protocol.errors import ProtocolError, excerpt


class QuickAudio(msgspec.Struct, forbid_unknown_fields=True):
    """A well-formed `AudioEvent`, read without pydantic, which is left to explain the others."""

    type: AudioEventType
    audio: str
    event_id: Annotated[str, msgspec.Meta(max_length=limits.MAX_NAME_CHARS)] | None = None


type Command = AnyClientEvent | ForkStart | QuickAudio

_MODELS: dict[str, type[AnyClientEvent]] = {
    name: model
    for model in literals(AnyClientEvent)
    for name in literals(model.model_fields["type"].annotation)
}
_QUICK_AUDIO = msgspec.json.Decoder(QuickAudio)
_UNREADABLE = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)


def parse(message: bytes, forking: bool = False) -> Command:
    if len(message) <= limits.MAX_MESSAGE_BYTES:
        try:
            return _QUICK_AUDIO.decode(message)
        except _UNREADABLE:
            pass
    if len(message) > limits.MAX_COMMAND_BYTES:
        raise too_large()
    data = _read_object(message)
    try:
        if (model := _model_for(data)) is SessionStart and forking:
            return _validate(ForkStart, data)
        return _validate(model, data)
    except ProtocolError as error:
        if isinstance(event_id := data.get("event_id"), str):
            error.about(event_id[: limits.MAX_NAME_CHARS])
        raise


def parse_body[M: BaseModel](body: bytes, model: type[M]) -> M:
    return _validate(model, _read_object(body))


def _read_object(message: bytes) -> dict[str, Any]:
    if count_brackets(message) > limits.MAX_COMMAND_BRACKETS:
        reason = f"The message holds more than {limits.MAX_COMMAND_BRACKETS} opening brackets."
        raise ProtocolError("message_too_large", reason)
    try:
        data = msgspec.json.decode(message)
    except _UNREADABLE as error:
        raise ProtocolError("invalid_json", f"The message is not valid JSON: {error}.") from None
    if not isinstance(data, dict):
        raise ProtocolError("invalid_json", "The message must be a JSON object.")
    return data


def too_large() -> ProtocolError:
    return ProtocolError(
        "message_too_large",
        f"The message is too large. The limit is {limits.MAX_MESSAGE_BYTES} bytes for a "
        f"well-formed audio event, and {limits.MAX_COMMAND_BYTES} bytes for anything else.",
    )


def decode_audio(encoded: str, sample_bytes: int) -> bytes:
    try:
        audio = pybase64.b64decode(encoded, validate=True)
    except ValueError:
        raise ProtocolError("invalid_audio", "'audio' is not valid base64.", "audio") from None
    if len(audio) % sample_bytes:
        message = f"'audio' ends in half a sample: PCM16 cannot have an odd {len(audio)} bytes."
        raise ProtocolError("invalid_audio", message, "audio")
    return audio


def _model_for(data: dict[str, Any]) -> type[AnyClientEvent]:
    if "type" not in data:
        raise ProtocolError("missing_required_parameter", "'type' is required.", "type")
    if not isinstance(kind := data["type"], str):
        raise ProtocolError("invalid_value", "'type' must be a string.", "type")
    if feature := UNSUPPORTED.get(kind):
        message = f"'{kind}' needs {feature}, which this server does not support yet."
        raise ProtocolError("unsupported_feature", message, "type")
    if kind not in _MODELS:
        raise ProtocolError("unknown_event", f"'{excerpt(kind)}' is not a known event.", "type")
    return _MODELS[kind]


def _validate[M: BaseModel](model: type[M], data: dict[str, Any]) -> M:
    try:
        return model.model_validate(data)
    except ValidationError as error:
        raise _explain(error.errors(include_input=False)[0], data) from None


def _explain(fault: ErrorDetails, data: Any) -> ProtocolError:
    path, missing = "", fault["type"] == "missing"
    for step in fault["loc"]:
        if isinstance(step, int):
            path, data = f"{path}[{step}]", data[step]
        # A location also holds the names of union members, which are no part of the message.
        elif isinstance(data, dict) and (step in data or missing):
            path, data = f"{path}.{step}", data.get(step)
    if fault["type"] == REFUSAL and (field := fault["ctx"]["field"]) is not None:
        path = f"{path}.{excerpt(field)}"
    param = path.removeprefix(".")
    if fault["type"] == REFUSAL:
        return ProtocolError(fault["ctx"]["code"], f"'{param}' {fault['msg']}.", param)
    if missing:
        return ProtocolError("missing_required_parameter", f"'{param}' is required.", param)
    reason = "Input should be an object" if fault["type"] == "model_type" else fault["msg"]
    return ProtocolError("invalid_value", f"'{param}' is invalid. {reason}.", param)
