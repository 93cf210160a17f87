"""Reading and saving one concept."""

import re
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime
from itertools import takewhile
from typing import Any

from knowledge import bundles, frontmatter, links, okf, reserved, sync, tasks
from knowledge.bundles import Bundle
from knowledge.frontmatter import Document
from memories import history, work
from memories.errors import Conflict, NotFound, Refused
from memories.models import Checkout
from memories.redaction import MARK
from memories.text import clean, iso, scrub

MEMORY_RESOURCE = "pilot-memory:"


def find(checkout: Checkout, path: str, scope: str | None = None) -> list[tuple[Bundle, bytes]]:
    """The file in each bundle that has it, the project's first."""
    return [(bundle, content) for bundle in bundles.of(checkout, scope) if (content := bundle.read(path)) is not None]


def get(checkout: Checkout, concept_id: str, scope: str | None = None) -> dict[str, Any]:
    path = bundles.path_of(concept_id)
    if not (found := find(checkout, path, scope)):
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
    with work.lock(f"saving-{checkout.project.uid}"):
        bundle, old = _target(checkout, path, scope, expected_revision)
        document = okf.decode(old or b"")
        changes = {key: _cleaned(value) or None for key, value in values.items()}
        if changes.get("tags") == okf.tags(document):
            del changes["tags"]
        if memories:
            listed = changes.get("sources") or document.data.get("sources") or []
            changes["sources"] = _citing(checkout, listed if isinstance(listed, list) else [listed], memories)
        stamp = {"by": actor, "at": datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")}
        if verify:
            changes["verified"] = [*okf.mappings(document, "verified"), stamp]
        revised = _with_body(document, body)
        if old is None or revised.body != document.body:
            changes["generated"] = stamp
        revised = frontmatter.with_values(revised, changes)
        if not okf.text(revised, "type"):
            raise Refused("type: a concept needs one, such as Decision, Playbook or Reference.")
        if len(new := revised.text.encode()) > okf.MAX_FILE_BYTES:
            raise Refused(f"A concept may be at most {okf.MAX_FILE_BYTES:,} bytes.")
        if new != old:
            if bundle.read(path) != old:  # an editor takes no lock
                raise Conflict(f"{concept_id} was edited just now. Read it again.")
            bundle.write(path, new)
            sync.run(checkout)
            is_deprecation = changes.get("status") == "deprecated" != okf.status(document)
            event = "Creation" if old is None else "Deprecation" if is_deprecation else "Update"
            reserved.record(bundle, "Verification" if verify else event, path, okf.title(revised, path))
    return get(checkout, concept_id, bundle.scope)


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
    return bundles.for_new(checkout, scope), None


def _with_body(document: Document, body: str | None) -> Document:
    document = frontmatter.with_values(document, {})
    if body is None or body.replace("\r\n", "\n").strip("\n") == document.body.replace("\r\n", "\n").strip("\n"):
        return document
    old = re.findall(r"[^\n]*\n|[^\n]+", document.body)
    before = [line.removesuffix("\n").removesuffix("\r") for line in old]
    lines = body.replace("\r\n", "\n").removesuffix("\n").split("\n")
    if before[:1] == [""] and lines[0]:
        lines.insert(0, "")
    # What is the same at either end keeps its bytes.
    head = _shared(before if document.body.endswith("\n") else before[:-1], lines)
    tail = _shared(before[head:][::-1], lines[head:][::-1])
    middle = scrub("".join(line + "\n" for line in lines[head : len(lines) - tail])).replace("\n", document.newline)
    closing = document.closing.rstrip("\r\n") + document.newline
    return replace(document, closing=closing, body="".join([*old[:head], middle, *old[len(old) - tail :]]))


def _shared(first: list[str], second: list[str]) -> int:
    return sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], zip(first, second, strict=False)))


def _cleaned(value: Any, key: str = "", depth: int = 0) -> Any:
    if depth > frontmatter.MAX_DEPTH:
        raise Refused(f"Values may be nested at most {frontmatter.MAX_DEPTH} deep.")
    if isinstance(value, dict):
        return {clean(name): _cleaned(item, name, depth + 1) for name, item in value.items()}
    if isinstance(value, list):
        return [_cleaned(item, key, depth + 1) for item in value]
    if isinstance(value, float):
        return str(value)
    if isinstance(value, str) and key and clean(f'{key}: "{value}"').endswith(f'"{MARK}"'):
        return MARK  # a secret that only its key gives away
    return clean(value) if isinstance(value, str) else value


def _citing(checkout: Checkout, sources: list[Any], memories: Sequence[int]) -> list[Any]:
    """By uid, which means the same on a coworker's machine."""
    sources = list(sources)
    for memory in (history.get(one, checkout.project) for one in memories):
        if MEMORY_RESOURCE + memory.uid not in str(sources):
            source = {"id": f"memory-{memory.uid[:8]}", "resource": MEMORY_RESOURCE + memory.uid}
            sources.append(source if memory.personal else source | {"title": memory.title})
    return sources
