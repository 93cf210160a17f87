"""A concept as the API, the commands and the Console give it out. These are also the API's response schemas."""

from pydantic import JsonValue
from typing_extensions import TypedDict  # pydantic cannot read `typing`'s before Python 3.12

YamlMapping = dict[str, JsonValue]  # as its author wrote it, with any keys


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
