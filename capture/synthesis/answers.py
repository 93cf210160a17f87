"""What a provider must answer."""

from typing import Annotated, Any

from pydantic import BaseModel, Field, ValidationError, ValidatorFunctionWrapHandler, WithJsonSchema, field_validator

from memories.models import MEMORY_TYPES

MAX_FINDINGS = 50
# A CLI may reject a whole answer that lacks a required field, so those that seldom apply are optional.
OPTIONAL_FIELDS = ("rule", "errors", "session")
# Providers support different parts of JSON Schema. The model still applies its defaults and limits.
UNSENT_KEYWORDS = ("title", "default", "maxItems")

MemoryType = Annotated[
    str,
    Field(pattern=f"^({'|'.join(MEMORY_TYPES)})$"),
    WithJsonSchema({"type": "string", "enum": list(MEMORY_TYPES)}),
]


class Finding(BaseModel):
    type: MemoryType
    title: str
    narrative: str
    facts: list[str] = []
    files: list[str] = []
    evidence: list[int] = []
    supersedes: list[int] = []
    personal: bool = False
    rule: bool = False
    errors: list[str] = []


class SessionSummary(BaseModel):
    title: str = ""
    outcome: str = ""
    open_items: list[str] = []


class Answer(BaseModel):
    findings: list[Finding] = Field(max_length=MAX_FINDINGS)
    session: SessionSummary = SessionSummary()

    @field_validator("session", mode="wrap")
    @staticmethod
    def _ignore_if_invalid(value: object, validate: ValidatorFunctionWrapHandler) -> object:
        """A bad summary must not cost the findings."""
        try:
            return validate(value)
        except ValidationError:
            return SessionSummary()


def _object_schema(model: type[BaseModel]) -> dict[str, Any]:
    properties = model.model_json_schema()["properties"]
    for field in properties.values():
        for keyword in UNSENT_KEYWORDS:
            field.pop(keyword, None)
    required = [name for name in properties if name not in OPTIONAL_FIELDS]
    return {"type": "object", "properties": properties, "required": required, "additionalProperties": False}


# The JSON schema that a provider is given, with the inner schemas in place of each $ref.
ANSWER_SCHEMA = _object_schema(Answer)
ANSWER_SCHEMA["properties"]["findings"]["items"] = _object_schema(Finding)
ANSWER_SCHEMA["properties"]["session"] = _object_schema(SessionSummary)
