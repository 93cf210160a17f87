"""Making a new memory out of what someone said: redacted, signed, and tied to its files and its work."""

from collections.abc import Sequence
from typing import Any

from memories.branches import origins
from memories.git import repos
from memories.lib.errors import Refused
from memories.models import Checkout, Memory
from memories.projects import worktree_paths
from memories.projects.worktree_paths import Worktree
from memories.text.strings import redact_and_strip, title_from_text


def draft_memory(
    checkout: Checkout,
    *,
    type: str,
    title: str,
    narrative: str,
    facts: Sequence[str] = (),
    files: Sequence[str] = (),
    supersedes: Sequence[Memory] = (),
    errors: Sequence[str] = (),
    worktree: Worktree | None = None,
    **fields: Any,
) -> Memory:
    """An unsaved memory. This reads the checkout, so call it outside a transaction.

    It belongs to the worktree that holds its files. `worktree` says which that is, where the paths no longer do.
    """
    narrative = redact_and_strip(narrative)
    title_words = redact_and_strip(title).split()
    title = " ".join(title_words) or title_from_text(narrative)
    if not title:
        raise Refused("A memory needs a title or a narrative.")

    worktrees = worktree_paths.worktrees_of(checkout)
    located = [worktrees.locate(path) for path in _redacted(files)]
    paths = [one.path for one in located]
    worktree = worktree or worktrees.holder(located)
    repository = worktree.repository or worktrees.own.repository
    if repository:
        fields = author_fields(repository) | worktree_paths.branch_and_commit(worktrees, worktree) | fields
        is_from_nowhere = not worktree.repository and not fields["branch"]  # a removed worktree, on a branch unknown
        if is_from_nowhere and checkout.project.pk and not (fields.get("everywhere") or fields.get("withheld")):
            fields["work"] = origins.unplaced_work(checkout.project, repository)
        elif "work" not in fields and checkout.project.pk:
            fields["work"] = origins.find_or_create_work(
                checkout.project,
                repository,
                fields["branch"],
                fields["commit"],
                at=fields.get("created_at"),
                has_edits=bool(supersedes),
            )

    memory = Memory(
        project=checkout.project,
        type=type,
        title=title,
        narrative=narrative,
        facts=_redacted(facts),
        errors=list(dict.fromkeys(_redacted(errors))),
        files_modified=list(dict.fromkeys(paths)),
        supersedes=[old.uid for old in supersedes],
        **fields,
    )
    memory.anchors = worktree_paths.anchor_in_worktree(memory, worktrees, worktree)
    return memory


def author_fields(repository: repos.Repository) -> dict[str, Any]:
    """The fields of a line that say who made it, and where."""
    return {
        "author": repository.email(),
        "branch": repository.working_branch(),
        "clone": str(repository.common_dir),
    }


def _redacted(texts: Sequence[str]) -> list[str]:
    """Without those of which nothing is left."""
    redacted = map(redact_and_strip, texts)
    return [text for text in redacted if text]
