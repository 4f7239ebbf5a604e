"""Who handles a session's tasks: the settings of each mode, and their sparse updates."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, Field, model_validator

from antiphon.api.protocol import limits
from antiphon.api.protocol.base import JsonObject, Name, Open, Strict, at_most, by_field, refuse
from antiphon.api.protocol.decisions import Questions

type _Delay = Annotated[int, Field(ge=0, le=1_000 * limits.MAX_SESSION_S)]
type _Names = Annotated[list[Name], Field(fail_fast=True)]


class FunctionTool(Strict):
    type: Literal["function"]
    name: Name = Field(min_length=1)
    description: str | None = None
    parameters: JsonObject | None = None
    strict: bool | None = None


class ToolFilter(Strict):
    read_only: bool | None = None
    tool_names: _Names | None = None


class ApprovalFilter(Strict):
    always: ToolFilter | None = None
    never: ToolFilter | None = None


class McpTool(Strict):
    type: Literal["mcp"]
    allowed_callers: list[Literal["direct", "programmatic"]] | None = Field(None, fail_fast=True)
    allowed_tools: ToolFilter | _Names | None = None
    authorization: str | None = None
    connector_id: Name | None = None
    defer_loading: bool | None = None
    headers: Annotated[dict[str, str], at_most(limits.MAX_HEADERS_BYTES)] | None = None
    require_approval: ApprovalFilter | Literal["always", "never"] | None = None
    server_description: str | None = None
    server_label: Name | None = None
    server_url: str | None = None
    tunnel_id: Name | None = None


class ShellEnvironment(Open):
    type: Literal["container_auto", "container_reference", "local"]


class ShellTool(Strict):
    type: Literal["shell"]
    environment: ShellEnvironment | None = None


class OtherTool(Open):
    """Its settings are the backend's business."""

    type: Literal[
        "apply_patch",
        "code_interpreter",
        "computer",
        "custom",
        "file_search",
        "image_generation",
        "namespace",
        "programmatic_tool_calling",
        "tool_search",
        "web_search",
    ]


type Tool = Annotated[
    FunctionTool | McpTool | ShellTool | OtherTool,
    by_field(FunctionTool, McpTool, ShellTool, OtherTool),
]


def _distinct(tools: list[Tool]) -> list[Tool]:
    names = [tool.name for tool in tools if isinstance(tool, FunctionTool)]
    if len(set(names)) < len(names):
        refuse("invalid_value", "holds two functions of one name")
    return tools


type _Tools = Annotated[
    list[Tool],
    Field(max_length=limits.MAX_SESSION_TOOLS, fail_fast=True),
    AfterValidator(_distinct),
    at_most(limits.MAX_TOOLS_BYTES),
]


class NamedChoice(Strict):
    type: Literal["function", "custom"]
    name: Name


class McpChoice(Strict):
    type: Literal["mcp"]
    name: Name
    server_label: Name


class HostedChoice(Strict):
    type: Literal[
        "apply_patch",
        "code_interpreter",
        "computer",
        "file_search",
        "image_generation",
        "programmatic_tool_calling",
        "shell",
        "web_search",
        "web_search_preview",
    ]


_CHOICES = NamedChoice, McpChoice, HostedChoice


class AllowedTools(Strict):
    type: Literal["allowed_tools"]
    tools: list[Annotated[NamedChoice | McpChoice | HostedChoice, by_field(*_CHOICES)]] = Field(
        max_length=limits.MAX_SESSION_TOOLS, fail_fast=True
    )
    mode: Literal["none", "auto", "required"] | None = None


type ToolChoice = Annotated[
    Literal["auto", "none", "required"] | NamedChoice | McpChoice | HostedChoice | AllowedTools,
    by_field(*_CHOICES, AllowedTools),
]


class Reasoning(Strict):
    effort: Literal["none", "minimal", "low", "medium", "high", "xhigh"] | None = None
    summary: Literal["concise", "detailed", "auto"] | None = None


class TextSettings(Strict):
    verbosity: Literal["low", "medium", "high"] | None = None


class _ResponsesSettings(Strict):
    instructions: str | None = Field(default=None, max_length=limits.MAX_INSTRUCTIONS_CHARS)
    max_output_tokens: int | None = Field(default=None, ge=1, le=1 << 24)
    parallel_tool_calls: bool | None = None
    reasoning: Reasoning | None = None
    service_tier: (
        Literal["auto", "default", "fast_tier_temp_pilot", "flex", "priority", "ultrafast"] | None
    ) = None
    text: TextSettings | None = None
    tool_choice: ToolChoice | None = None
    tools: _Tools | None = None


class ResponsesConfig(_ResponsesSettings):
    model: Name
    include_input_audio: bool | None = None


class ResponsesUpdate(_ResponsesSettings):
    immutable = frozenset({"include_input_audio"})

    model: Name | None = None


class DecisionsConfig(Strict):
    model: Name
    questions: Questions


class DecisionsUpdate(Strict):
    model: Name | None = None
    questions: Questions | None = None


class ClientDelegation(Strict):
    type: Literal["client"]
    acknowledgement_delay_ms: _Delay | None = None


class ResponsesDelegation(Strict):
    type: Literal["responses"]
    responses: ResponsesConfig
    acknowledgement_delay_ms: _Delay | None = None

    def without_secrets(self) -> Self:
        hidden = dict.fromkeys(["authorization", "headers"])
        tools = self.responses.tools and [
            tool.model_copy(update=hidden) if isinstance(tool, McpTool) else tool
            for tool in self.responses.tools
        ]
        responses = self.responses.model_copy(update={"tools": tools})
        return self.model_copy(update={"responses": responses})


class DecisionsDelegation(Strict):
    type: Literal["decisions"]
    decisions: DecisionsConfig
    acknowledgement_delay_ms: _Delay = 400


type Delegation = Annotated[
    ClientDelegation | ResponsesDelegation | DecisionsDelegation,
    by_field(ClientDelegation, ResponsesDelegation, DecisionsDelegation),
]


class DelegationUpdate(Strict):
    type: Literal["client", "responses", "decisions"]
    acknowledgement_delay_ms: _Delay | None = None
    responses: ResponsesUpdate | None = None
    decisions: DecisionsUpdate | None = None

    @model_validator(mode="after")
    def _check_mode(self) -> Self:
        for mode in {"responses", "decisions"} & self.model_fields_set - {self.type}:
            refuse("unknown_parameter", f"is not a parameter of {self.type} delegation", mode)
        return self


def merged[M: BaseModel](settings: M, update: BaseModel) -> M:
    """What `update` omits is kept, at every depth but within a list or a tool choice."""
    changes: dict[str, Any] = {}
    for name in update.model_fields_set:
        old, new = getattr(settings, name), getattr(update, name)
        is_group = isinstance(old, BaseModel) and name != "tool_choice"
        changes[name] = merged(old, new) if is_group else new
    return settings.model_copy(update=changes)
