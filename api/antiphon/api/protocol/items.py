"""The items that a client adds to a Responses backend's conversation.

Messages and function calls are checked, because the server reads them. The backend judges the rest.
"""

from typing import Annotated, Any, Literal

from pydantic import Field, ValidationInfo, field_validator

from antiphon.api.protocol.base import Name, Open, refuse
from antiphon.api.protocol.limits import MAX_CONTENT_PARTS

# The calls that a client carries out, with the item that answers each, and the ID that joins them.
CLIENT_CALLS = {
    "function_call": ("function_call_output", "call_id"),
    "custom_tool_call": ("custom_tool_call_output", "call_id"),
    "computer_call": ("computer_call_output", "call_id"),
    "shell_call": ("shell_call_output", "call_id"),
    "apply_patch_call": ("apply_patch_call_output", "call_id"),
    "tool_search_call": ("tool_search_output", "call_id"),
    "mcp_approval_request": ("mcp_approval_response", "approval_request_id"),
}
OUTPUT_KEYS = dict(CLIENT_CALLS.values())


class Part(Open):
    type: Name
    text: str | None = None


type _Content = Annotated[list[Part], Field(max_length=MAX_CONTENT_PARTS, fail_fast=True)] | str

_NEEDS = {
    "role": {"message"},
    "content": {"message"},
    "call_id": {"function_call", *(kind for kind, key in OUTPUT_KEYS.items() if key == "call_id")},
    "approval_request_id": {"mcp_approval_response"},
    "name": {"function_call"},
    "arguments": {"function_call"},
    "output": {"function_call_output"},
}


class ResponseItem(Open):
    type: Name = "message"
    role: Literal["user", "assistant", "system", "developer"] | None = Field(
        None, validate_default=True
    )
    content: _Content | None = Field(None, validate_default=True)
    call_id: Name | None = Field(None, validate_default=True)
    approval_request_id: Name | None = Field(None, validate_default=True)
    name: Name | None = Field(None, validate_default=True)
    arguments: Any = Field(None, validate_default=True)
    output: Any = Field(None, validate_default=True)

    @field_validator(*_NEEDS)
    @classmethod
    def _check_present(cls, value: Any, info: ValidationInfo) -> Any:
        kind, name = info.data.get("type"), info.field_name or ""
        if kind in _NEEDS[name]:
            if value is None:
                refuse("missing_required_parameter", f"is required in a {kind}", name)
            if name in ("arguments", "output") and not isinstance(value, str | list):
                refuse("invalid_value", "must be a string")
        return value
