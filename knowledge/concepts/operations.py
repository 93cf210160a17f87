"""Reads and saves one concept. A save names the revision that it replaces, so that nobody's edit is lost."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

from knowledge import tasks
from knowledge.bundles import layout, links, reserved_files, sync
from knowledge.bundles.layout import Bundle
from knowledge.concepts.schemas import Authorship, ConceptChanges, ConceptDetail, RedactedPlace, SavedConcept
from knowledge.okf import revisions, spec
from knowledge.okf.revisions import NewVersion
from memories.lib import jobs
from memories.lib.errors import Conflict, NotFound, Refused
from memories.models import Checkout, Memory
from memories.store import lookup
from memories.text.frontmatter import Document
from memories.text.timestamps import iso_utc

MEMORY_RESOURCE = "pilot-memory:"
SOURCE_ID_UID_CHARS = 8
FRONTMATTER_KEYS = {"type", "title", "description", "tags", "status", "stale_after", "sources"}


class ConceptFile(NamedTuple):
    bundle: Bundle
    content: bytes


def read_concept(checkout: Checkout, concept_id: str, scope: str | None = None) -> ConceptDetail:
    """Read a concept from its file. With no scope, the repository's wins over a personal one with the same id."""
    path = layout.id_to_path(concept_id)
    concept_files = find_concept_files(checkout, path, scope)
    if not concept_files:
        if scope != "personal" and not layout.has_folder(checkout):
            raise NotFound(f"{concept_id} cannot be found. {layout.FOLDER_MISSING}")
        raise NotFound(f"There is no concept {concept_id} in this project.")
    bundle, content = concept_files[0]
    try:
        document = spec.parse_file(content)
    except Refused as refusal:
        raise Refused(f"{bundle.file(path)}, {refusal}") from refusal
    tasks.refresh_concepts(checkout)  # the backlinks come from the rows
    return _concept_detail(bundle, path, document)


def find_concept_files(checkout: Checkout, path: str, scope: str | None = None) -> list[ConceptFile]:
    """Return the file with this path from each bundle that has one, the repository's first."""
    concept_files = []
    for bundle in layout.available_bundles(checkout, scope):
        content = bundle.read(path)
        if content is not None:
            concept_files.append(ConceptFile(bundle, content))
    return concept_files


def _concept_detail(bundle: Bundle, path: str, document: Document) -> ConceptDetail:
    stale_after = spec.read_stale_after(document)
    generated = spec.read_generated(document)
    linking = links.incoming_links(links.BundlePath(bundle, path))
    other_scopes = [other.scope for other in layout.other_bundles(bundle) if other.rows().filter(path=path).exists()]
    return {
        "id": spec.path_to_id(path),
        "scope": bundle.scope,
        "also_in": other_scopes[0] if other_scopes else None,
        "revision": layout.content_revision(document.original),
        "frontmatter": document.data,
        "body": document.markdown,
        "type": spec.read_text(document, "type"),
        "title": spec.read_title(document, path),
        "description": spec.read_text(document, "description"),
        "tags": spec.read_tags(document),
        "status": spec.read_status(document),
        "trust": spec.trust_level(document),
        "verified": spec.read_mappings(document, "verified"),
        "changed_since_verified": spec.has_changed_since_verified(document),
        "generated": Authorship(by=generated.by, at=iso_utc(generated.at) if generated.at else None),
        "stale": spec.is_stale(stale_after),
        "stale_after": spec.format_moment(stale_after) if stale_after else None,
        "sources": spec.read_sources(document),
        "links": links.outgoing_links(bundle, document, path),
        "backlinks": sorted({place.name for place in linking}),
    }


def save_changes(checkout: Checkout, concept_id: str, changes: ConceptChanges, agent: str) -> SavedConcept:
    """Save the changes that an agent or the command has sent."""
    values = changes.model_dump(mode="json", include=FRONTMATTER_KEYS, exclude_none=True)
    if "sources" in values:
        values["sources"] = [spec.as_source(source) for source in values["sources"]]
    # The prefix keeps a caller from passing for a person, whose name starts with `human:`.
    actor = f"pilot-memory/{agent}"
    return save_concept(
        checkout,
        concept_id,
        actor,
        values,
        body=changes.body,
        memories=changes.memories,
        scope=changes.scope,
        expected_revision=changes.expected_revision,
    )


def save_concept(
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
    """Create a concept or, given its current revision, change it. Raises Conflict if the revision is not current.

    `values` are frontmatter values. An empty one removes its key, and whatever is not given stays.
    """
    path = layout.id_to_path(concept_id)
    with concept_files_lock(checkout):
        if expected_revision:
            bundle, old = _file_at_revision(checkout, path, scope, expected_revision)
            document = spec.parse_file(old)
        else:
            bundle = _bundle_for_new(checkout, path, scope)
            old = None
            document = None
        values = with_memory_sources(checkout, document, values, memories)
        revised = revisions.revise_concept(document, actor, values, body, verify)
        write_version(bundle, path, old, revised)
    redacted = [RedactedPlace(field=place.field, line=place.line, text=place.text) for place in revised.redactions]
    saved = read_concept(checkout, concept_id, bundle.scope)
    return {**saved, "redacted": redacted}


def concept_files_lock(checkout: Checkout) -> AbstractContextManager[bool]:
    """Return the lock to hold while changing a project's concept files."""
    return jobs.hold_lock(f"saving-{checkout.project.uid}")


def _file_at_revision(checkout: Checkout, path: str, scope: str | None, expected: str) -> ConceptFile:
    """Return the file that has this revision, trying `scope` first. Raises Conflict if neither bundle has it."""
    concept_files = find_concept_files(checkout, path)
    if not concept_files:
        name = spec.path_to_id(path)
        raise Conflict(f"{name} no longer exists. Save it without expected_revision to create it.", revision=None)
    if scope == "personal":
        concept_files.reverse()
    for candidate in concept_files:
        if layout.content_revision(candidate.content) == expected:
            return candidate
    raise _revision_conflict(path, concept_files[0].content)


def _bundle_for_new(checkout: Checkout, path: str, scope: str | None) -> Bundle:
    """Return the bundle for a new concept. Raises Conflict if its id is taken."""
    concept_files = find_concept_files(checkout, path, scope)
    if concept_files:
        raise _revision_conflict(path, concept_files[0].content)
    bundle = layout.destination_bundle(checkout, scope)
    clash = layout.find_clashing_file([bundle], path)
    if clash:
        _, other_path = clash
        name = spec.path_to_id(path)
        other_name = spec.path_to_id(other_path)
        raise Conflict(f"The id {name} is taken by {other_name}. Choose another.", revision=None)
    return bundle


def _revision_conflict(path: str, content: bytes) -> Conflict:
    name = spec.path_to_id(path)
    revision = layout.content_revision(content)
    return Conflict(
        f"{name} exists, and its current revision is {revision}. Read it, then save with that expected_revision.",
        revision=revision,
    )


def with_memory_sources(
    checkout: Checkout, document: Document | None, values: dict[str, Any], memories: Sequence[int]
) -> dict[str, Any]:
    """Return the frontmatter values with these memories added to the sources, unless they are cited already."""
    if not memories:
        return values
    listed = values.get("sources")
    if not listed and document:
        listed = document.data.get("sources")
    sources = list(spec.as_list(listed or []))
    for memory_id in memories:
        source = _memory_source(lookup.get_memory(memory_id, checkout.project))
        if source["resource"] not in str(sources):  # a source written by hand may have any shape
            sources.append(source)
    return values | {"sources": sources}


def _memory_source(memory: Memory) -> dict[str, str]:
    """Cite a memory by its uid, which is the same on a coworker's machine. A personal one's title is left out."""
    source = {
        "id": f"memory-{memory.uid[:SOURCE_ID_UID_CHARS]}",
        "resource": MEMORY_RESOURCE + memory.uid,
    }
    if not memory.personal:
        source["title"] = memory.title
    return source


def write_version(bundle: Bundle, path: str, old: bytes | None, revised: NewVersion) -> None:
    """Write a new version over `old`, then update the rows, the index and the log. Hold `concept_files_lock`."""
    if revised.content == old:
        return
    if bundle.read(path) != old:  # a text editor takes no lock
        raise Conflict(f"{spec.path_to_id(path)} was edited just now, so nothing was saved. Try again.")
    bundle.write(path, revised.content)
    sync.sync_concepts(bundle.checkout)
    title = spec.read_title(revised.document, path)
    reserved_files.update_index_and_log(bundle, revised.event, path, title)
