"""Reading and saving one concept."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

from knowledge import bundles, links, okf, reserved, revising, sync, tasks, verifying
from knowledge.bundles import Bundle
from knowledge.details import Authorship, ConceptDetail, RedactedPlace, SavedConcept
from knowledge.frontmatter import Document
from knowledge.revising import Revised
from memories import lookup, work
from memories.errors import Conflict, NotFound, Refused
from memories.models import Checkout, Memory
from memories.text import iso

MEMORY_RESOURCE = "pilot-memory:"
SOURCE_ID_UID_CHARS = 8


class Found(NamedTuple):
    bundle: Bundle
    content: bytes


def find(checkout: Checkout, path: str, scope: str | None = None) -> list[Found]:
    """The file in each bundle that has it, the project's first."""
    found = []
    for bundle in bundles.of(checkout, scope):
        content = bundle.read(path)
        if content is not None:
            found.append(Found(bundle, content))
    return found


def get(checkout: Checkout, concept_id: str, scope: str | None = None) -> ConceptDetail:
    path = bundles.path_of(concept_id)
    found = find(checkout, path, scope)
    if not found:
        if scope != "personal" and not bundles.has_folder(checkout):
            raise NotFound(f"{concept_id} cannot be found. {bundles.OUT_OF_REACH}")
        raise NotFound(f"There is no concept {concept_id} in this project.")
    bundle, content = found[0]
    try:
        document = okf.decode(content)
    except Refused as refusal:
        raise Refused(f"{bundle.file(path)}, {refusal}") from refusal
    tasks.keep_up(checkout)  # the backlinks come from the rows
    return _detail(bundle, path, document)


def _detail(bundle: Bundle, path: str, document: Document) -> ConceptDetail:
    stale_after = okf.stale_after(document)
    linking = links.incoming(links.Place(bundle, path))
    return {
        "id": okf.id_of(path),
        "scope": bundle.scope,
        "also_in": _other_scope_with(bundle, path),
        "revision": bundles.revision(document.original),
        "frontmatter": document.data,
        "body": document.markdown,
        "type": okf.text(document, "type"),
        "title": okf.title(document, path),
        "description": okf.text(document, "description"),
        "tags": okf.tags(document),
        "status": okf.status(document),
        "trust": okf.trust(document),
        "verified": okf.mappings(document, "verified"),
        "changed_since_verified": verifying.is_outdated(document),
        "generated": _authorship(document),
        "stale": okf.is_stale(stale_after),
        "stale_after": okf.spelled(stale_after) if stale_after else None,
        "sources": okf.sources(document),
        "links": links.outgoing(bundle, document, path),
        "backlinks": sorted({place.name for place in linking}),
    }


def _other_scope_with(bundle: Bundle, path: str) -> str | None:
    for other in bundles.besides(bundle):
        if other.rows().filter(path=path).exists():
            return other.scope
    return None


def _authorship(document: Document) -> Authorship:
    generated = okf.generated(document)
    if generated.at is None:
        return Authorship(by=generated.by, at=None)
    return Authorship(by=generated.by, at=iso(generated.at))


def save(
    checkout: Checkout,
    concept_id: str,
    actor: str,
    values: dict[str, Any],
    *,
    body: str | None = None,
    memories: Sequence[int] = (),
    verify: bool = False,
    scope: str | None = None,
    expected_revision: str | None = None,
) -> SavedConcept:
    """Set these frontmatter values and the body. An empty value removes its key; what is left out stays."""
    path = bundles.path_of(concept_id)
    with saving(checkout):
        if expected_revision:
            bundle, old = _at_revision(checkout, path, scope, expected_revision)
            document = okf.decode(old)
        else:
            bundle = _bundle_for_new(checkout, path, scope)
            old = None
            document = None
        values = citing(checkout, document, values, memories)
        revised = revising.revise(document, actor, values, body, verify)
        store(bundle, path, old, revised)
    redacted = []
    for redaction in revised.redactions:
        redacted.append(RedactedPlace(field=redaction.field, line=redaction.line, text=redaction.text))
    saved = get(checkout, concept_id, bundle.scope)
    return {**saved, "redacted": redacted}


def saving(checkout: Checkout) -> AbstractContextManager[bool]:
    """The lock to hold while changing a project's concept files."""
    return work.hold_lock(f"saving-{checkout.project.uid}")


def store(bundle: Bundle, path: str, old: bytes | None, revised: Revised) -> None:
    """Put the new version in the place of `old`. The caller holds the `saving` lock."""
    if revised.content == old:
        return
    if bundle.read(path) != old:  # an editor takes no lock
        raise Conflict(f"{okf.id_of(path)} was edited just now, so nothing was saved. Try again.")
    bundle.write(path, revised.content)
    sync.run(bundle.checkout)
    title = okf.title(revised.document, path)
    reserved.record(bundle, revised.event, path, title)


def _at_revision(checkout: Checkout, path: str, scope: str | None, expected: str) -> Found:
    """The file that has this revision, in whichever bundle. The one in `scope` is tried first."""
    found = find(checkout, path)
    if not found:
        name = okf.id_of(path)
        raise Conflict(f"{name} no longer exists. Save it without expected_revision to create it.", revision=None)
    if scope == "personal":
        found.reverse()
    for candidate in found:
        if bundles.revision(candidate.content) == expected:
            return candidate
    raise _exists(path, found[0].content)


def _bundle_for_new(checkout: Checkout, path: str, scope: str | None) -> Bundle:
    """Refused if the id is taken."""
    found = find(checkout, path, scope)
    if found:
        raise _exists(path, found[0].content)
    bundle = bundles.for_new(checkout, scope)
    holder = bundles.holder([bundle], path)
    if holder:
        _, other_path = holder
        name = okf.id_of(path)
        other_name = okf.id_of(other_path)
        raise Conflict(f"The id {name} is taken by {other_name}. Choose another.", revision=None)
    return bundle


def _exists(path: str, content: bytes) -> Conflict:
    name = okf.id_of(path)
    revision = bundles.revision(content)
    return Conflict(
        f"{name} exists, and its current revision is {revision}. Read it, then save with that expected_revision.",
        revision=revision,
    )


def citing(
    checkout: Checkout, document: Document | None, values: dict[str, Any], memories: Sequence[int]
) -> dict[str, Any]:
    """The values with these memories among the sources."""
    if not memories:
        return values
    listed = values.get("sources")
    if not listed and document:
        listed = document.data.get("sources")
    sources = list(okf.as_list(listed or []))
    for memory_id in memories:
        source = _as_source(lookup.get_memory(memory_id, checkout.project))
        if source["resource"] not in str(sources):  # a source written by hand may have any shape
            sources.append(source)
    return values | {"sources": sources}


def _as_source(memory: Memory) -> dict[str, str]:
    """By its uid, which means the same on a coworker's machine. A personal memory's title is not given away."""
    source = {
        "id": f"memory-{memory.uid[:SOURCE_ID_UID_CHARS]}",
        "resource": MEMORY_RESOURCE + memory.uid,
    }
    if not memory.personal:
        source["title"] = memory.title
    return source
