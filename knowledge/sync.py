"""Bringing the rows up to date with the files. Only an explicit knowledge action comes here."""

from datetime import UTC, datetime

from django.db import transaction

from knowledge import bundles, okf, verifying
from knowledge.bundles import Bundle
from knowledge.frontmatter import Document
from knowledge.models import Concept
from memories import work
from memories.errors import Refused
from memories.models import Change, Checkout
from memories.text import clean, one_line

INLINE_FILES = 50
WAIT_SECONDS = 0.5


def run(checkout: Checkout, only_if_few: bool = False, progress: work.Progress = work.silent) -> int | None:
    """Returns how many files had changed, or None if there were too many or someone else is at it."""
    with work.lock(f"concepts-{checkout.project.uid}", WAIT_SECONDS if only_if_few else work.WAIT) as mine:
        if not mine:
            return None
        stale = [(bundle, _differences(bundle)) for bundle in bundles.of(checkout)]
        total, done = sum(len(changes) for _, changes in stale), 0
        if only_if_few and total > INLINE_FILES:
            return None
        for bundle, changes in stale:
            for batch in work.batched(changes.items(), 100):
                if work.stopping.is_set():
                    return None
                _store(bundle, dict(batch))
                progress(done := done + len(batch), total)
        return total


def _differences(bundle: Bundle) -> dict[str, str]:
    """Each changed file's new signature, which is empty if it is gone."""
    known, present = set(bundle.rows().values_list("path", "signature")), set(bundle.walk(".md"))
    changed = {path: signature for path, signature in present - known if okf.is_concept(path)}
    return {path: "" for path, _ in known - present} | changed


def _store(bundle: Bundle, changes: dict[str, str]) -> None:
    rows = [_read(bundle, path, signature) for path, signature in changes.items() if signature]
    with transaction.atomic():
        old = dict(bundle.rows().filter(path__in=changes).values_list("path", "pk"))
        Concept.objects.filter(pk__in=old.values()).delete()
        for row in rows:
            row.pk = old.get(row.path)  # the index keeps the vectors of unchanged passages by this
        Concept.objects.bulk_create(rows)
        Change.record(bundle.checkout.project_id, "concept", [*old.values(), *(row.pk for row in rows)])


def _read(bundle: Bundle, path: str, signature: str) -> Concept:
    content = b""
    try:
        document = okf.decode(content := bundle.read(path) or b"")
        problem = "" if okf.text(document, "type") else "It has no type."
    except Refused as refusal:  # its words can still be found
        document, problem = Document(body=content.decode(errors="replace")), str(refusal)
    author, changed_at = okf.generated(document)
    stale_after = okf.stale_after(document)
    return Concept(
        project=bundle.checkout.project,
        checkout=bundle.checkout if bundle.scope == "project" else None,
        path=path,
        signature=signature,
        type=one_line(okf.text(document, "type"), 100),
        title=clean(okf.title(document, path)),
        description=one_line(clean(okf.text(document, "description")), 1000),
        status=one_line(okf.status(document), 40),
        trust=okf.trust(document),
        changed_since_verified=verifying.is_outdated(document),
        author=one_line(author, 200),
        changed_at=changed_at or datetime.fromtimestamp(int(signature.split(":")[1]) / 1e9, UTC),
        stale_after=stale_after,
        stale_at=stale_after if isinstance(stale_after, datetime) else None,
        problem=clean(problem),
        tags=list(map(clean, okf.tags(document))),
        links=okf.links(document, path),
        cited=okf.cited(document, path),
        body=clean(document.body),
    )
