"""Making a new memory out of what someone said: redacted, signed, and tied to its files and its work."""

import re
from collections.abc import Sequence
from typing import Any, TypedDict

from memories.branches import origins
from memories.git import repos
from memories.lib.errors import Refused
from memories.models import Checkout, Memory, Origin, Replacement
from memories.projects import worktree_paths
from memories.projects.worktree_paths import Worktree
from memories.store import lookup
from memories.text.strings import redact_and_strip, title_from_text
from memories.versions import duplicates, statuses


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


# JOINED: What a new version of a memory takes from the newest one, whether it comes of a correction, a restore or an
# JOINED: undo.


class Traits(TypedDict):
    personal: bool
    everywhere: bool
    withheld: bool
    rule: bool
    errors: list[str]
    files: list[str]


def inherited_traits(replaced: Sequence[Memory]) -> Traits:
    """For a memory that replaces these. Its audience is the narrowest among them and their newest versions."""
    newest = []
    for memory in replaced:
        newest += newest_versions(memory)
    with_copies = list(newest)  # a row stands for them all, whichever of them it shows
    for version in newest:
        with_copies += [copy for copy in duplicates.copies_of(version) if copy.status == Memory.Status.ACTIVE]
    errors = []
    files = []
    for version in with_copies:
        errors += version.errors
        files += version.files
    return Traits(
        personal=any(version.personal for version in [*replaced, *newest]),
        everywhere=any(version.everywhere for version in newest),
        withheld=any(version.withheld and not version.is_published for version in newest),
        # Anyone who can commit can write a shared line, and only this person's own rules are told to agents.
        rule=any(version.rule and version.origin != Origin.SHARED for version in with_copies),
        errors=list(dict.fromkeys(errors)),
        files=list(dict.fromkeys(files)),
    )


def all_versions(memory: Memory) -> list[Memory]:
    """What the memory came of, and all that came of that, on any branch."""
    earlier = {memory.uid}
    replaced = set(memory.supersedes)
    while replaced:
        earlier |= replaced
        lists = lookup.memories_with_uids(memory.project, replaced).values_list("supersedes", flat=True)
        replaced = set().union(*lists) - earlier
    uids = statuses.reachable_uids(_chains(memory.project_id, earlier), earlier)
    return list(lookup.memories_with_uids(memory.project, uids))


def newest_versions(memory: Memory) -> list[Memory]:
    """As they are stored now, which may have changed since the caller loaded this one."""
    chains = _chains(memory.project_id, {memory.uid})
    ends = statuses.reachable_uids(chains, [memory.uid]) - chains.keys()
    newest = lookup.memories_with_uids(memory.project, ends).filter(purged=False)
    return list(newest.order_by("pk")) or [memory]


def _chains(project_id: int, uids: set[str]) -> statuses.Successors:
    on_branches = Replacement.objects.filter(is_binding=False).values_list("pk", flat=True)
    return statuses.load_successors(project_id, uids, list(on_branches))


# JOINED: What a corrected memory keeps of its files' earlier state, so that a correction does not hide that code is
# JOINED: gone.


def anchors_after_revision(old: Memory, new: Memory) -> dict[str, Any]:
    """The anchors for a correction. Today's, which `new` has, stay for added files and where its text is up to date."""
    kept = dict(new.anchors)
    for path in set(old.files) & set(new.files):
        if path not in old.anchors:
            if old.body == new.body:
                kept.pop(path, None)
        elif not _has_caught_up(old, new, path):
            then = old.anchors[path]
            kept[path] = {"hash": then["hash"], "names": _still_named(then["names"], new)}
    return kept


def _has_caught_up(old: Memory, new: Memory, path: str) -> bool:
    """Whether the text was rewritten, the file is there, and the text no longer names what has left the file."""
    if old.body == new.body or path not in new.anchors:
        return False
    mentioned = _still_named(old.anchors[path]["names"], new)
    in_the_file = new.anchors[path]["names"]
    return set(mentioned).issubset(in_the_file)


def _still_named(names: list[str], memory: Memory) -> list[str]:
    words = set(re.findall(r"\w+", f"{memory.title}\n{memory.body}"))
    return [name for name in names if name in words]
