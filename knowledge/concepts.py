"""Reading and saving one concept."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import asdict
from typing import Any

from knowledge import bundles, links, okf, reserved, revising, sync, tasks, verifying
from knowledge.bundles import Bundle
from knowledge.frontmatter import Document
from knowledge.revising import Revised
from memories import history, work
from memories.errors import Conflict, NotFound, Refused
from memories.models import Checkout
from memories.text import iso

MEMORY_RESOURCE = "pilot-memory:"


def find(checkout: Checkout, path: str, scope: str | None = None) -> list[tuple[Bundle, bytes]]:
    """The file in each bundle that has it, the project's first."""
    return [(bundle, content) for bundle in bundles.of(checkout, scope) if (content := bundle.read(path)) is not None]


def get(checkout: Checkout, concept_id: str, scope: str | None = None) -> dict[str, Any]:
    path = bundles.path_of(concept_id)
    if not (found := find(checkout, path, scope)):
        if scope != "personal" and not bundles.has_folder(checkout):
            raise NotFound(f"{concept_id} cannot be found. {bundles.OUT_OF_REACH}")
        raise NotFound(f"There is no concept {concept_id} in this project.")
    bundle, content = found[0]
    try:
        document = okf.decode(content)
    except Refused as refusal:
        raise Refused(f"{bundle.file(path)}, {refusal}") from refusal
    tasks.keep_up(checkout)
    name = path.removesuffix(".md")
    author, changed_at = okf.generated(document)
    stale_after = okf.stale_after(document)
    others = [other for other in bundles.of(checkout) if other != bundle]
    linking = links.incoming(links.Place(bundle, path))
    return {
        "id": name,
        "scope": bundle.scope,
        "also_in": next((other.scope for other in others if other.rows().filter(path=path).exists()), None),
        "revision": bundles.revision(content),
        "frontmatter": document.data,
        "body": document.body,
        "type": okf.text(document, "type"),
        "title": okf.title(document, path),
        "description": okf.text(document, "description"),
        "tags": okf.tags(document),
        "status": okf.status(document),
        "trust": okf.trust(document),
        "verified": okf.mappings(document, "verified"),
        "changed_since_verified": verifying.is_outdated(document),
        "generated": {"by": author, "at": changed_at and iso(changed_at)},
        "stale": okf.is_stale(stale_after),
        "stale_after": stale_after and okf.spelled(stale_after),
        "sources": okf.sources(document),
        "links": links.outgoing(bundle, document, path),
        "backlinks": sorted({place.name for place in linking}),
    }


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
) -> dict[str, Any]:
    """Set these frontmatter values and the body. An empty value removes its key; what is left out stays."""
    path = bundles.path_of(concept_id)
    with saving(checkout):
        bundle, old = _target(checkout, path, scope, expected_revision)
        document = None if old is None else okf.decode(old)
        revised = revising.revise(document, actor, citing(checkout, document, values, memories), body, verify)
        store(bundle, path, old, revised)
    redacted = [asdict(redaction) for redaction in revised.redactions]
    return get(checkout, concept_id, bundle.scope) | {"redacted": redacted}


def saving(checkout: Checkout) -> AbstractContextManager[bool]:
    return work.lock(f"saving-{checkout.project.uid}")


def store(bundle: Bundle, path: str, old: bytes | None, revised: Revised) -> None:
    """Put the new version in the place of `old`. The caller is `saving`."""
    if revised.content == old:
        return
    if bundle.read(path) != old:  # an editor takes no lock
        raise Conflict(f"{path.removesuffix('.md')} was edited just now, so nothing was saved. Try again.")
    bundle.write(path, revised.content)
    sync.run(bundle.checkout)
    reserved.record(bundle, revised.event, path, okf.title(revised.document, path))


def _target(checkout: Checkout, path: str, scope: str | None, expected: str | None) -> tuple[Bundle, bytes | None]:
    found = find(checkout, path, "personal" if scope == "personal" and not expected else None)
    found.sort(key=lambda one: one[0].scope != scope)
    for bundle, content in found:
        if bundles.revision(content) == expected:
            return bundle, content
    name = path.removesuffix(".md")
    if current := [content for bundle, content in found if expected or scope in (None, bundle.scope)]:
        revision = bundles.revision(current[0])
        raise Conflict(
            f"{name} exists, and its current revision is {revision}. Read it, then save with that expected_revision.",
            revision=revision,
        )
    if expected:
        raise Conflict(f"{name} no longer exists. Save it without expected_revision to create it.", revision=None)
    bundle = bundles.for_new(checkout, scope)
    if holder := bundles.holder([bundle], path):
        _, taken = holder
        raise Conflict(f"The id {name} is taken by {taken.removesuffix('.md')}. Choose another.", revision=None)
    return bundle, None


def citing(
    checkout: Checkout, document: Document | None, values: dict[str, Any], memories: Sequence[int]
) -> dict[str, Any]:
    """The values with these memories among the sources. By uid, which means the same on a coworker's machine."""
    if not memories:
        return values
    listed = values.get("sources") or (document and document.data.get("sources")) or []
    sources = list(listed) if isinstance(listed, list) else [listed]
    for memory in (history.get(one, checkout.project) for one in memories):
        if MEMORY_RESOURCE + memory.uid not in str(sources):
            source = {"id": f"memory-{memory.uid[:8]}", "resource": MEMORY_RESOURCE + memory.uid}
            sources.append(source if memory.personal else source | {"title": memory.title})
    return values | {"sources": sources}
