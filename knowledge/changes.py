"""What an agent or a command may change in a concept, with the limits on each field."""

from datetime import date, datetime
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, TypeAdapter, ValidationError, field_validator

from knowledge import concepts
from knowledge.details import SavedConcept
from knowledge.okf import spec
from memories.models import Checkout

Scope = Literal["project", "personal"]
Tag = Annotated[str, Field(max_length=100)]
FRONTMATTER_KEYS = {"type", "title", "description", "tags", "status", "stale_after", "sources"}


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
        """Pydantic alone would take midnight at any offset for a date, and a time with no offset for an instant."""
        if value in (None, ""):
            return value
        instant = spec.parse_instant(str(value))
        if instant:
            return instant
        try:
            return spec.start_of_day(TypeAdapter(date).validate_python(value))
        except ValidationError as error:
            raise ValueError("give an instant with an offset, such as 2027-01-31T09:00:00+01:00, or a date") from error


def save(checkout: Checkout, concept_id: str, changes: ConceptChanges, agent: str) -> SavedConcept:
    values = changes.model_dump(mode="json", include=FRONTMATTER_KEYS, exclude_none=True)
    if "sources" in values:
        values["sources"] = [spec.as_source(source) for source in values["sources"]]
    # The prefix keeps a caller from passing for a person, whose name starts with `human:`.
    actor = f"pilot-memory/{agent}"
    return concepts.save_concept(
        checkout,
        concept_id,
        actor,
        values,
        body=changes.body,
        memories=changes.memories,
        scope=changes.scope,
        expected_revision=changes.expected_revision,
    )
