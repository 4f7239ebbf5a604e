"""What all of a client's messages share."""

from typing import Annotated, Any, ClassVar, NoReturn

from pydantic import BaseModel, ConfigDict, Field, model_validator
from pydantic_core import PydanticCustomError

from antiphon.api.protocol.errors import RequestCode
from antiphon.api.protocol.limits import MAX_NAME_CHARS

type Name = Annotated[str, Field(max_length=MAX_NAME_CHARS)]

REFUSAL = "refusal"


def refuse(code: RequestCode, reason: str, field: str | None = None) -> NoReturn:
    """Fails validation with the protocol's own code. `reason` follows the parameter's name."""
    raise PydanticCustomError(REFUSAL, "{reason}", {"code": code, "reason": reason, "field": field})


def refuse_unbuilt(what: str, field: str | None = None) -> NoReturn:
    refuse("unsupported_feature", f"asks for {what}, which this server does not support yet", field)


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
