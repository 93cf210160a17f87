"""Brings the `Concept` rows up to date with the files.

Only a request for concepts leads here. Hooks and routine background work never open a bundle.
"""

from datetime import UTC, datetime

from django.db import transaction

from knowledge.bundles import layout
from knowledge.bundles.layout import Bundle
from knowledge.models import Concept
from knowledge.okf import spec
from memories.lib import jobs
from memories.lib.errors import Refused
from memories.lib.files import decode_text
from memories.models import Change, Checkout
from memories.text.frontmatter import Document
from memories.text.strings import one_line, redact_and_strip

INLINE_FILES = 50
BATCH_FILES = 100
WAIT_SECONDS = 0.5
GONE = ""  # in place of the signature of a file that was deleted

MAX_TYPE_CHARS = 100
MAX_DESCRIPTION_CHARS = 1000
MAX_STATUS_CHARS = 40
MAX_AUTHOR_CHARS = 200


def sync_concepts(
    checkout: Checkout, only_if_few: bool = False, progress: jobs.Progress = jobs.ignore_progress
) -> int | None:
    """Read the changed files of both bundles into the database, and return how many there were.

    Returns None if the server is stopping or, with `only_if_few`, if many have changed or another sync is running.
    """
    timeout = WAIT_SECONDS if only_if_few else jobs.WAIT_FOREVER
    with jobs.hold_lock(f"concepts-{checkout.project.uid}", timeout) as is_held:
        if not is_held:
            return None
        pending = [(bundle, _changed_files(bundle)) for bundle in layout.available_bundles(checkout)]
        total = sum(len(changes) for _, changes in pending)
        if only_if_few and total > INLINE_FILES:
            return None

        done = 0
        for bundle, changes in pending:
            for batch in jobs.batched(changes.items(), BATCH_FILES):
                if jobs.stopping.is_set():
                    return None
                _replace_rows(bundle, dict(batch))
                done += len(batch)
                progress(done, total)
        return total


def _changed_files(bundle: Bundle) -> dict[str, str]:
    """Map each path whose file differs from its row to the file's new signature, or to GONE."""
    stored = set(bundle.rows().values_list("path", "signature"))
    on_disk = set(bundle.walk(".md"))
    changes = {path: GONE for path, _ in stored - on_disk}
    for path, signature in on_disk - stored:
        if spec.is_concept_path(path):
            changes[path] = signature
    return changes


def _replace_rows(bundle: Bundle, changes: dict[str, str]) -> None:
    rows = [_build_row(bundle, path, signature) for path, signature in changes.items() if signature != GONE]
    with transaction.atomic():
        outdated = bundle.rows().filter(path__in=changes)
        old_ids = dict(outdated.values_list("path", "pk"))
        Concept.objects.filter(pk__in=old_ids.values()).delete()
        for row in rows:
            row.pk = old_ids.get(row.path)  # so that the index keeps the vectors of unchanged passages
        Concept.objects.bulk_create(rows)
        changed_ids = list(old_ids.values())
        changed_ids += [row.pk for row in rows]
        Change.record(bundle.checkout.project_id, "concept", changed_ids)


def _build_row(bundle: Bundle, path: str, signature: str) -> Concept:
    document, problem = _read_leniently(bundle, path)
    generated = spec.read_generated(document)
    description = redact_and_strip(spec.read_text(document, "description"))
    stale_after = spec.read_stale_after(document)
    return Concept(
        project=bundle.checkout.project,
        checkout=bundle.owning_checkout,
        path=path,
        signature=signature,
        type=one_line(spec.read_text(document, "type"), MAX_TYPE_CHARS),
        title=redact_and_strip(spec.read_title(document, path)),
        description=one_line(description, MAX_DESCRIPTION_CHARS),
        status=one_line(spec.read_status(document), MAX_STATUS_CHARS),
        trust=spec.trust_level(document),
        changed_since_verified=spec.has_changed_since_verified(document),
        author=one_line(generated.by, MAX_AUTHOR_CHARS),
        changed_at=generated.at or _modified_at(bundle, path),
        stale_after=stale_after,
        stale_at=stale_after if isinstance(stale_after, datetime) else None,
        problem=redact_and_strip(problem),
        tags=[redact_and_strip(tag) for tag in spec.read_tags(document)],
        links=spec.linked_ids(document, path),
        cited=spec.cited_paths(document, path),
        body=redact_and_strip(document.markdown),
    )


def _read_leniently(bundle: Bundle, path: str) -> tuple[Document, str]:
    """Return a file's document, and its problem if any. A broken file is all body, so that its words can be found."""
    content = b""
    try:
        content = bundle.read(path) or b""
        document = spec.parse_file(content)
    except Refused as refusal:
        return Document(body=decode_text(content, "replace")), str(refusal)
    if not spec.read_text(document, "type"):
        return document, "It has no type."
    return document, ""


def _modified_at(bundle: Bundle, path: str) -> datetime:
    try:
        modified = bundle.file(path).stat().st_mtime
    except (Refused, OSError):  # it has just gone, and the next run drops its row
        return datetime.now(UTC)
    return datetime.fromtimestamp(modified, UTC)
