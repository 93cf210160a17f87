"""Building an unsaved memory: redacted, signed, tied to its files and its work, and with what it inherits."""

import re
from collections.abc import Sequence
from typing import Any, TypedDict

from memories.branches import origins
from memories.git import config, repos
from memories.lib.errors import Refused
from memories.models import Checkout, Memory, Origin, Replacement
from memories.projects import worktree_paths
from memories.projects.worktree_paths import Worktree
from memories.store import lookup
from memories.text.strings import redact_and_strip, title_from_text
from memories.versions import duplicates, statuses


class Traits(TypedDict):
    """The fields that a new version takes from the one before it, unless the user changes them."""

    personal: bool
    everywhere: bool
    withheld: bool
    rule: bool
    errors: list[str]
    files: list[str]
    judged_in: list[str]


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
    """Return an unsaved memory. This runs Git, so call it outside a transaction.

    The memory belongs to the worktree that has its files. Pass `worktree` if their paths no longer say which that is.
    """
    narrative = redact_and_strip(narrative)
    title = " ".join(redact_and_strip(title).split()) or title_from_text(narrative)
    if not title:
        raise Refused("A memory needs a title or a narrative.")

    worktrees = worktree_paths.worktrees_of(checkout)
    located = [worktrees.locate(path) for path in _redacted(files)]
    worktree = worktree or worktrees.with_most_files(located)
    repository = worktree.repository or worktrees.own.repository
    if repository:
        fields = author_fields(repository) | worktree_paths.branch_and_commit(worktrees, worktree) | fields
        is_branch_unknown = not worktree.repository and not fields["branch"]  # its worktree was removed
        if is_branch_unknown and checkout.project.pk and not (fields.get("everywhere") or fields.get("withheld")):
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
        files_modified=list(dict.fromkeys(file.path for file in located)),
        supersedes=[old.uid for old in supersedes],
        **fields,
    )
    memory.anchors = worktree_paths.anchor_in_worktree(memory, worktrees, worktree)
    return memory


def author_fields(repository: repos.Repository) -> dict[str, Any]:
    """Return the fields of a line that say who made it, and where."""
    return {
        "author": config.user_email(repository),
        "branch": repository.working_branch(),
        "clone": str(repository.common_dir),
    }


def _redacted(texts: Sequence[str]) -> list[str]:
    return [text for text in map(redact_and_strip, texts) if text]


def inherited_traits(replaced: Sequence[Memory]) -> Traits:
    """Return the traits for a memory that replaces these, whether by a correction, a restore or an undo.

    They come from the newest versions. The audience is the narrowest among those and the replaced memories.
    """
    newest = [version for memory in replaced for version in newest_versions(memory)]
    with_copies = list(newest)  # a row stands for all copies, whichever of them it shows
    for version in newest:
        with_copies += [copy for copy in duplicates.copies_of(version) if copy.status == Memory.Status.ACTIVE]
    return Traits(
        personal=any(version.personal for version in [*replaced, *newest]),
        everywhere=any(version.everywhere for version in newest),
        withheld=any(version.withheld and not version.is_published for version in newest),
        # Anyone who can commit can write a shared line, and only this person's own rules are told to agents.
        rule=any(version.rule and version.origin != Origin.SHARED for version in with_copies),
        errors=list(dict.fromkeys(error for version in with_copies for error in version.errors)),
        files=list(dict.fromkeys(path for version in with_copies for path in version.files)),
        judged_in=list(dict.fromkeys(mark for version in newest for mark in version.judged_in)),
    )


def all_versions(memories: Sequence[Memory]) -> list[Memory]:
    """Return the earlier versions of one project's memories, and all that replaces any of them, on any branch."""
    project = memories[0].project
    earlier = {memory.uid for memory in memories}
    replaced = {uid for memory in memories for uid in memory.supersedes}
    while replaced:
        earlier |= replaced
        lists = lookup.memories_with_uids(project, replaced).values_list("supersedes", flat=True)
        replaced = set().union(*lists) - earlier
    uids = statuses.reachable_uids(successors_on_any_branch(project.pk, earlier), earlier)
    return list(lookup.memories_with_uids(project, uids))


def newest_versions(memory: Memory) -> list[Memory]:
    """Return the versions of a memory that nothing replaces on any branch, freshly loaded."""
    chains = successors_on_any_branch(memory.project_id, {memory.uid})
    ends = statuses.reachable_uids(chains, [memory.uid]) - chains.keys()
    newest = lookup.memories_with_uids(memory.project, ends).filter(purged=False)
    return list(newest.order_by("pk")) or [memory]


def successors_on_any_branch(project_id: int, uids: set[str]) -> statuses.Successors:
    on_branches = Replacement.objects.filter(is_binding=False).values_list("pk", flat=True)
    return statuses.load_successors(project_id, uids, list(on_branches))


def anchors_after_revision(old: Memory, new: Memory) -> dict[str, Any]:
    """Return the anchors for a revised memory, such that revising it does not hide that its code has changed.

    A file keeps its old anchor, unless the text was rewritten and no longer names anything that has left the file.
    """
    anchors = dict(new.anchors)
    is_rewritten = old.body != new.body
    words = set(re.findall(r"\w+", f"{new.title}\n{new.body}"))
    for path in set(old.files) & set(new.files):
        if path not in old.anchors:
            if not is_rewritten:
                anchors.pop(path, None)
            continue
        names = [name for name in old.anchors[path]["names"] if name in words]
        is_up_to_date = is_rewritten and path in new.anchors and set(names).issubset(new.anchors[path]["names"])
        if not is_up_to_date:
            anchors[path] = {"hash": old.anchors[path]["hash"], "names": names}
    return anchors
