"""The bodies of the tools' REST requests."""

import re
from typing import Annotated, Any, Self

import httpx2
import msgspec
from pydantic import AfterValidator, Field, model_validator

from antiphon.api.delegation.tools import limits
from antiphon.api.protocol.base import Strict, refuse


def _check_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name):
        refuse("invalid_value", "must be 1 to 64 letters, digits, underscores or hyphens")
    return name


def _check_url(text: str) -> str:
    try:
        url = httpx2.URL(text)
        named = re.fullmatch(rb"[\w.:-]+", url.raw_host)
        usable = url.scheme in ("http", "https") and named and 0 < (url.port or 1) < 65_536
    except httpx2.InvalidURL, UnicodeError:
        usable = False
    if not usable:
        refuse("invalid_value", "must be an http or https URL")
    if url.userinfo:
        refuse("invalid_value", "must hold no user name or password. Check the signature instead")
    return text


def _check_parameters(schema: dict[str, Any]) -> dict[str, Any]:
    if schema.get("type", "object") != "object":
        refuse("invalid_value", "must be 'object', since arguments have names", "type")
    if len(msgspec.json.encode(schema)) > limits.MAX_SCHEMA_BYTES:
        refuse("invalid_value", f"is longer than {limits.MAX_SCHEMA_BYTES} bytes")
    return schema


type Name = Annotated[str, AfterValidator(_check_name)]
# PostgreSQL cannot store a NUL.
type Description = Annotated[
    str, Field(max_length=limits.MAX_DESCRIPTION_CHARS, pattern=r"^[^\x00]*$")
]
type Parameters = Annotated[dict[str, Any], AfterValidator(_check_parameters)]
type Url = Annotated[str, Field(max_length=limits.MAX_URL_CHARS), AfterValidator(_check_url)]
type TimeoutMs = Annotated[int, Field(ge=100, le=limits.MAX_TIMEOUT_MS)]
type ResultTimeoutMs = Annotated[int, Field(ge=100, le=limits.MAX_RESULT_TIMEOUT_MS)]


class CreateTool(Strict):
    name: Name
    description: Description = ""
    parameters: Parameters = Field(default_factory=lambda: {"type": "object", "properties": {}})
    url: Url
    read_only: bool = False
    idempotent: bool = False
    timeout_ms: TimeoutMs = limits.DEFAULT_TIMEOUT_MS
    result_timeout_ms: ResultTimeoutMs = limits.DEFAULT_RESULT_TIMEOUT_MS


class ChangeTool(Strict):
    name: Name | None = None
    description: Description | None = None
    parameters: Parameters | None = None
    url: Url | None = None
    read_only: bool | None = None
    idempotent: bool | None = None
    timeout_ms: TimeoutMs | None = None
    result_timeout_ms: ResultTimeoutMs | None = None


class RotateSecret(Strict):
    overlap_s: int = Field(default=limits.DEFAULT_OVERLAP_S, ge=0, le=limits.MAX_OVERLAP_S)


class PostResult(Strict):
    output: Any = None
    error: str | None = Field(default=None, min_length=1, max_length=limits.MAX_DETAILS_BYTES)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.output is None) == (self.error is None):
            refuse("invalid_value", "or else 'error' must be given, and not both", "output")
        if len(msgspec.json.encode(self.output)) > limits.MAX_REPLY_BYTES:
            refuse("invalid_value", f"is longer than {limits.MAX_REPLY_BYTES} bytes", "output")
        return self
