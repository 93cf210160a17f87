"""What a provider must answer: the model that checks its answer, and the JSON schema that it is given."""

from collections.abc import Collection
from typing import Annotated, Any

from pydantic import BaseModel, Field, WithJsonSchema

from memories.models import MEMORY_TYPES

MAX_FINDINGS = 50
# A CLI may reject a whole answer that lacks a required field, so those that seldom apply are optional.
OPTIONAL_FIELDS = ("rule", "errors")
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


class Answer(BaseModel):
    findings: list[Finding] = Field(max_length=MAX_FINDINGS)


def _object_schema(model: type[BaseModel], optional: Collection[str] = ()) -> dict[str, Any]:
    properties = model.model_json_schema()["properties"]
    for field in properties.values():
        for keyword in UNSENT_KEYWORDS:
            field.pop(keyword, None)
    required = [name for name in properties if name not in optional]
    return {"type": "object", "properties": properties, "required": required, "additionalProperties": False}


def _answer_schema() -> dict[str, Any]:
    schema = _object_schema(Answer)
    findings = schema["properties"]["findings"]
    findings["items"] = _object_schema(Finding, OPTIONAL_FIELDS)  # in place of a $ref
    return schema


ANSWER_SCHEMA = _answer_schema()
