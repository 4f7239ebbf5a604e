"""What all of a client's messages share."""

from collections.abc import Callable
from typing import Annotated, Any, ClassVar, NoReturn, cast, get_args

import msgspec
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator
from pydantic_core import PydanticCustomError, from_json

from antiphon.api.protocol.errors import RequestCode
from antiphon.api.protocol.limits import MAX_COMMAND_BRACKETS, MAX_NAME_CHARS, MAX_OPEN_FIELDS

type Name = Annotated[str, Field(max_length=MAX_NAME_CHARS)]

REFUSAL = "refusal"
_SAFE_DEPTH = 200


def refuse(code: RequestCode, reason: str, field: str | None = None) -> NoReturn:
    """Fails validation with the protocol's own code. `reason` follows the parameter's name."""
    raise PydanticCustomError(REFUSAL, "{reason}", {"code": code, "reason": reason, "field": field})


def refuse_unbuilt(what: str, field: str | None = None) -> NoReturn:
    refuse("unsupported_feature", f"asks for {what}, which this server does not support yet", field)


def literals(alias: Any) -> tuple[Any, ...]:
    """The members of a `Literal` or a union."""
    return get_args(getattr(alias, "__value__", alias))


def by_field(
    *models: type[BaseModel], field: str = "type", message: BeforeValidator | None = None
) -> BeforeValidator:
    """Picks a union's member by `field`, so that an error is about that member alone.

    `message` picks among messages, which may leave their type out.
    """
    readers: dict[str, Callable[[Any], Any]] = {
        name: model.model_validate
        for model in models
        for name in literals(model.model_fields[field].annotation)
    }
    if message:
        readers["message"] = cast(Callable[[Any], Any], message.func)

    def read(data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        if (kind := data.get(field) or (message and "message")) is None:
            refuse("missing_required_parameter", "is required", field)
        if not isinstance(kind, str) or kind not in readers:
            refuse("invalid_value", f"must be one of {', '.join(sorted(readers))}", field)
        return readers[kind](data)

    return BeforeValidator(read)


def count_brackets(encoded: bytes) -> int:
    return encoded.count(b"{") + encoded.count(b"[")


def at_most(most_bytes: int, brackets: int = MAX_COMMAND_BRACKETS) -> BeforeValidator:
    """Refuses a large value before it is read, since reading takes time from the audio."""

    def check(value: Any) -> Any:
        if isinstance(value, BaseModel):
            return value
        try:
            encoded = msgspec.json.encode(value)
        except RecursionError:
            refuse("invalid_value", "is nested too deeply")
        if len(encoded) > most_bytes:
            refuse("invalid_value", f"is over {most_bytes} bytes of JSON")
        if count_brackets(encoded) > brackets:
            refuse("invalid_value", f"holds more than {brackets} opening brackets")
        return value

    return BeforeValidator(check)


def _check_portable[T](value: T) -> T:
    """Free-form JSON must be able to cross the links between processes, and be sent back."""
    try:
        msgspec.msgpack.encode(value)
        # pydantic reads JSON a little less deep than it writes it.
        if count_brackets(encoded := msgspec.json.encode(value)) > _SAFE_DEPTH:
            from_json(encoded)
    except OverflowError, RecursionError, ValueError:
        refuse("invalid_value", "is nested too deeply, or holds an integer of over 64 bits")
    return value


type JsonObject = Annotated[dict[str, Any], AfterValidator(_check_portable)]


class Open(BaseModel):
    """Its unknown fields pass through to a backend."""

    model_config = ConfigDict(strict=True, extra="allow")

    @model_validator(mode="before")
    @classmethod
    def _check_fields(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        if len(data) > MAX_OPEN_FIELDS:
            refuse("invalid_value", f"has more than {MAX_OPEN_FIELDS} fields")
        return _check_portable({name: value for name, value in data.items() if value is not None})


class Strict(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid")

    # Known fields that this message may not carry, because they are fixed at the start.
    immutable: ClassVar[frozenset[str]] = frozenset()

    @model_validator(mode="before")
    @classmethod
    def _check_fields(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        given, fields = {}, cls.model_fields
        for name, value in data.items():
            if name in cls.immutable:
                refuse("immutable_field_update", "cannot change after the start", name)
            # `extra` alone would build an error for each unknown field, on the audio's thread.
            if name not in fields:
                refuse("unknown_parameter", "is not a known parameter", name)
            # In the official types, null for an optional field means its default.
            if value is not None or fields[name].is_required():
                given[name] = value
        return given
