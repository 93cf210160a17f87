"""Prompts from another tool's store, kept until a transcript has them. With no id in common, words are compared."""

from collections import Counter
from collections.abc import Sequence

from capture import bounds
from capture.models import Evidence, Seen, Session, digest_of
from memories.lib import jobs

IMPORTED_PROMPT_POSITION = -1  # they have no place in a transcript
COMPARED_CHARS = 1000  # a store may have cut a long prompt short


def mark_imported_prompts(session: Session, rows: Sequence[Evidence]) -> None:
    """Mark all of a session's unsaved prompts, oldest first, as second-hand. They wait for no provider."""
    times_said: Counter[str] = Counter()
    for row in rows:
        words = _words(row)
        row.digest = _copy_digest(session, row, repeat=times_said[words])
        row.position = IMPORTED_PROMPT_POSITION
        row.state = Evidence.State.KEPT
        times_said[words] += 1


def remove_imported_copies(session: Session, rows: Sequence[Evidence]) -> None:
    """Before these rows are stored: remove their second-hand copies, and mark as erased those whose copy was."""
    prompts = filter(_is_transcript_prompt, rows)
    for batch in jobs.batched(prompts):
        _replace_copies(session, batch)


def _is_transcript_prompt(row: Evidence) -> bool:
    return row.kind == Evidence.Kind.PROMPT and row.position != IMPORTED_PROMPT_POSITION


def _replace_copies(session: Session, prompts: list[Evidence]) -> None:
    # Erasing a copy takes its repeats too, so only the first has to be looked up.
    copy_digests = [_copy_digest(session, prompt) for prompt in prompts]
    seen = Seen.objects.filter(project=session.project_id, digest__in=copy_digests)
    is_erased = dict(seen.values_list("digest", "erased"))
    if not is_erased:
        return

    erased = []
    for prompt, copy_digest in zip(prompts, copy_digests, strict=True):
        if is_erased.get(copy_digest):
            erased.append(prompt.digest)
    Seen.record(session.project_id, erased, erased=True)

    replaced = []
    for copy in session.evidence.filter(position=IMPORTED_PROMPT_POSITION):
        if _copy_digest(session, copy) in is_erased:
            replaced.append(copy.pk)
    bounds.delete_evidence(Evidence.objects.filter(pk__in=replaced))


def _words(prompt: Evidence) -> str:
    return " ".join(prompt.text.split())[:COMPARED_CHARS]


def _copy_digest(session: Session, prompt: Evidence, repeat: int = 0) -> int:
    """The digest of a prompt's second-hand copy. `repeat` counts the earlier prompts with the same words."""
    identity = ["second-hand", session.agent, session.key, repeat, _words(prompt)]
    return digest_of(ascii(identity))
