from datetime import date, datetime
from typing import Annotated, Any, Literal

from django.http import HttpRequest
from ninja import Router
from pydantic import Field, TypeAdapter, ValidationError, field_validator

from knowledge import concepts, okf
from memories.api import Here, Name, folder
from memories.models import Checkout
from memories.projects import checkout_for, checkout_to_read

router = Router(tags=["knowledge"])
Scope = Literal["project", "personal"]


class ConceptIn(Here):
    type: str | None = Field(None, max_length=100)
    title: str | None = Field(None, max_length=300)
    description: str | None = Field(None, max_length=2000)
    tags: list[Annotated[str, Field(max_length=100)]] | None = Field(None, max_length=100)
    status: Literal["draft", "stable", "deprecated"] | None = None
    stale_after: datetime | date | Literal[""] | None = None
    sources: list[dict[str, Any] | str] | None = Field(None, max_length=200)
    memories: list[int] = Field([], max_length=100, description="Ids of memories to add to the sources")
    body: str | None = Field(None, max_length=okf.MAX_FILE_BYTES)
    scope: Scope | None = None
    expected_revision: str | None = Field(None, max_length=100)
    agent: Name = ""

    @field_validator("stale_after", mode="before")
    @classmethod
    def instant_or_date(cls, value: Any) -> Any:
        """Pydantic alone would take midnight at any offset for a date, and a time with no offset for an instant."""
        if value in (None, ""):
            return value
        try:
            return okf.instant(str(value)) or TypeAdapter(date).validate_python(value)
        except ValidationError as error:
            raise ValueError("give an instant with an offset, such as 2027-01-31T09:00:00+01:00, or a date") from error


@router.get("/knowledge/{path:id}")
def get_concept(request: HttpRequest, id: str, cwd: str, scope: Scope | None = None) -> dict[str, Any]:
    return concepts.get(checkout_to_read(cwd), id, scope)


@router.put("/knowledge/{path:id}")
def put_concept(request: HttpRequest, id: str, body: ConceptIn) -> dict[str, Any]:
    return save(checkout_for(folder(request, body)), id, body)


def save(checkout: Checkout, concept_id: str, given: ConceptIn) -> dict[str, Any]:
    keys = {"type", "title", "description", "tags", "status", "stale_after", "sources"}
    values = given.model_dump(mode="json", include=keys, exclude_none=True)
    if "sources" in values:
        values["sources"] = [{"resource": one} if isinstance(one, str) else one for one in values["sources"]]
    # Whatever the caller calls itself, the actor does not start with `human:`.
    actor = f"pilot-memory/{given.agent or 'api'}"
    options = given.model_dump(include={"body", "memories", "scope", "expected_revision"})
    return concepts.save(checkout, concept_id, actor, values, **options)
