"""Decisions: questions, the triggers that ask them, and the items that they are asked about."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from antiphon.api.protocol import limits
from antiphon.api.protocol.base import JsonObject, Name, Strict, at_most, by_field, refuse

type TranscriptType = Literal["session.input_transcript.delta", "session.output_transcript.delta"]
type _Status = Literal["in_progress", "completed", "incomplete"]


class InputText(Strict):
    type: Literal["input_text"]
    text: str


class InputImage(Strict):
    type: Literal["input_image"]
    image_url: str = Field(pattern=r"^(data:image/|https?://)")
    detail: Literal["low", "high", "auto", "original"] | None = None


class InputJson(Strict):
    type: Literal["input_json"]
    data: Annotated[list[JsonObject], Field(fail_fast=True)] | JsonObject


class OutputText(Strict):
    type: Literal["output_text"]
    text: str


class Refusal(Strict):
    type: Literal["refusal"]
    refusal: str


type _Content[Part] = (
    Annotated[list[Part], Field(max_length=limits.MAX_CONTENT_PARTS, fail_fast=True)] | str
)
type _AnyInput = Annotated[
    InputText | InputImage | InputJson, by_field(InputText, InputImage, InputJson)
]


class Option(Strict):
    value: Name | bool
    description: str | None = None


class Level(Strict):
    label: Name
    description: str | None = None


class _Question(Strict):
    instructions: _Content[_AnyInput]
    name: Name | None = None


class Predicate(_Question):
    type: Literal["predicate"]


class Choice(_Question):
    type: Literal["choice"]
    choices: list[Option] = Field(min_length=1, max_length=limits.MAX_CHOICES, fail_fast=True)

    @model_validator(mode="after")
    def _check_distinct(self) -> Self:
        if len({option.value for option in self.choices}) < len(self.choices):
            refuse("invalid_value", "must have distinct values", "choices")
        return self


class Score(_Question):
    type: Literal["score"]
    levels: list[Level] = Field(min_length=1, max_length=limits.MAX_CHOICES, fail_fast=True)

    @model_validator(mode="after")
    def _check_distinct(self) -> Self:
        if len({level.label for level in self.levels}) < len(self.levels):
            refuse("invalid_value", "must have distinct labels", "levels")
        return self


type Question = Annotated[Choice | Predicate | Score, by_field(Choice, Predicate, Score)]
type Questions = Annotated[
    list[Question],
    Field(min_length=1, max_length=limits.MAX_QUESTIONS, fail_fast=True),
    at_most(limits.MAX_COMMAND_BYTES, limits.MAX_JSON_BRACKETS),
]


class TriggerDecisions(Strict):
    questions: Questions


class Trigger(Strict):
    type: Literal["decisions"]
    event_type: TranscriptType
    decisions: TriggerDecisions


def _one_each(triggers: list[Trigger]) -> list[Trigger]:
    if len({trigger.event_type for trigger in triggers}) < len(triggers):
        refuse("invalid_value", "may hold only one trigger for each event_type")
    return triggers


type Triggers = Annotated[
    list[Trigger], Field(max_length=2, fail_fast=True), AfterValidator(_one_each)
]


class _Item(Strict):
    id: Name | None = None


class UserMessage(_Item):
    type: Literal["message"] = "message"
    role: Literal["user"]
    content: _Content[_AnyInput]


class DeveloperMessage(_Item):
    type: Literal["message"] = "message"
    role: Literal["developer", "system"]
    content: _Content[InputText]


class AssistantMessage(_Item):
    type: Literal["message"] = "message"
    role: Literal["assistant"]
    content: _Content[Annotated[OutputText | Refusal, by_field(OutputText, Refusal)]]
    phase: Literal["commentary", "final_answer"] | None = None


class _Call(_Item):
    call_id: Name
    name: Name
    namespace: Name | None = None
    status: _Status | None = None


class FunctionCall(_Call):
    type: Literal["function_call"]
    arguments: str


class CustomToolCall(_Call):
    type: Literal["custom_tool_call"]
    input: str


class CallOutput(_Item):
    type: Literal["function_call_output", "custom_tool_call_output"]
    call_id: Name
    output: _Content[Annotated[InputText | InputImage, by_field(InputText, InputImage)]]
    status: _Status | None = None


type DecisionItem = Annotated[
    UserMessage | DeveloperMessage | AssistantMessage | FunctionCall | CustomToolCall | CallOutput,
    by_field(
        FunctionCall,
        CustomToolCall,
        CallOutput,
        message=by_field(UserMessage, DeveloperMessage, AssistantMessage, field="role"),
    ),
    at_most(limits.MAX_COMMAND_BYTES, limits.MAX_JSON_BRACKETS),
]
