"""The changes that a caller may send for a concept, with their limits, and the concept that it gets back.

These are also the API's schemas, so a class's name or docstring appears in the OpenAPI document.
"""

from datetime import date, datetime
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, JsonValue, TypeAdapter, ValidationError, field_validator
from typing_extensions import TypedDict  # pydantic cannot read `typing`'s before Python 3.12

from knowledge.okf import spec

Scope = Literal["project", "personal"]
Tag = Annotated[str, Field(max_length=100)]
YamlMapping = dict[str, JsonValue]  # as its author wrote it, with any keys


class ConceptChanges(BaseModel):
    type: str | None = Field(None, max_length=100)
    title: str | None = Field(None, max_length=spec.MAX_TITLE_CHARS)
    description: str | None = Field(None, max_length=2000)
    tags: list[Tag] | None = Field(None, max_length=100)
    status: Literal["draft", "stable", "deprecated"] | None = None
    stale_after: datetime | date | Literal[""] | None = None
    sources: list[dict[str, Any] | str] | None = Field(None, max_length=200)
    memories: list[int] = Field([], max_length=100, description="Ids of memories to add to the sources")
    body: str | None = Field(None, max_length=spec.MAX_FILE_BYTES)
    scope: Scope | None = None
    expected_revision: str | None = Field(None, max_length=100)

    @field_validator("stale_after", mode="before")
    @classmethod
    def instant_or_date(cls, value: Any) -> Any:
        """Accept an instant with an offset, or a date, which becomes its local midnight.

        Pydantic alone would take midnight at any offset for a date, and a time with no offset for an instant.
        """
        if value in (None, ""):
            return value
        instant = spec.parse_instant(str(value))
        if instant:
            return instant
        try:
            return spec.start_of_day(TypeAdapter(date).validate_python(value))
        except ValidationError as error:
            raise ValueError("give an instant with an offset, such as 2027-01-31T09:00:00+01:00, or a date") from error


class Authorship(TypedDict):
    by: str
    at: str | None


class ConceptDetail(TypedDict):
    id: str
    scope: str
    also_in: str | None  # the other scope, if it has a concept with this id
    revision: str
    frontmatter: YamlMapping
    body: str
    type: str
    title: str
    description: str
    tags: list[str]
    status: str
    trust: str
    verified: list[YamlMapping]
    changed_since_verified: bool
    generated: Authorship
    stale: bool
    stale_after: str | None
    sources: list[YamlMapping]
    links: list[str]
    backlinks: list[str]


class RedactedPlace(TypedDict):
    field: str
    line: int | None  # in the body
    text: str  # what was saved there


class SavedConcept(ConceptDetail):
    redacted: list[RedactedPlace]
