"""Which memories may be merged, and what a merge has taken in.

A merge is an ordinary memory that supersedes the ones in its `merged_from`, which are its members. Memories that were
judged not to be one lesson have a mark in common in `judged_in`, and are not offered as a group again. If the mark is
from the user's undo, they are never merged at all.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

from django.db import transaction

from memories.branches import tracker
from memories.git import config
from memories.models import Checkout, Memory, Origin, new_uid
from memories.store import drafts, lookup
from memories.versions import statuses

BY_THE_USER = "undone-"  # begins a mark


class Audience(NamedTuple):
    """Who may come to see a memory. The narrowest sorts last."""

    is_personal: bool
    is_withheld: bool
    unmerged_work_id: int  # 0 if its work is merged


class MergeLimits:
    """Decides which of a project's memories Pilot may merge unasked."""

    def __init__(self, checkout: Checkout) -> None:
        self._checkout = checkout
        unmerged = tracker.open_works(checkout.project_id).filter(merged_in="")
        self._unmerged_work_ids = set(unmerged.values_list("pk", flat=True))

    def audience(self, memory: Memory) -> Audience:
        work_id = memory.work_id if memory.work_id in self._unmerged_work_ids else 0
        return Audience(memory.personal, memory.withheld and not memory.is_published, work_id or 0)

    def can_join(self, memory: Memory, members: Sequence[Memory]) -> bool:
        """Return whether a memory may be merged with all of these, or with any at all if there are none."""
        if memory.everywhere or memory.machine or not self._is_own(memory):  # or two machines would each merge it
            return False
        for member in members:
            was_taken_apart = not set(users_marks(member.judged_in)).isdisjoint(memory.judged_in)
            if was_taken_apart or self.audience(member) != self.audience(memory):
                return False
        return True

    def _is_own(self, memory: Memory) -> bool:
        if memory.origin == Origin.IMPORTED:
            return memory.author.lower() in ("", self._email)
        return memory.origin == Origin.LOCAL

    @cached_property
    def _email(self) -> str:
        return config.user_email_at(self._checkout.root).lower()


def users_marks(marks: list[str]) -> list[str]:
    return [mark for mark in marks if mark.startswith(BY_THE_USER)]


def mark_as_judged(memories: Sequence[Memory], by_the_user: bool = False) -> None:
    """Note that the newest versions of these memories are different lessons."""
    mark = BY_THE_USER + new_uid() if by_the_user else new_uid()
    with transaction.atomic():
        newest = {version for memory in memories for version in drafts.newest_versions(memory)}
        if len(newest) < 2:  # they have become one
            return
        for version in newest:
            Memory.objects.filter(pk=version.pk).update(judged_in=[*version.judged_in, mark])


def members_of(merge: Memory) -> list[Memory]:
    return list(lookup.memories_with_uids(merge.project, merge.merged_from).order_by("pk"))


def merged_versions(memory: Memory) -> list[Memory]:
    """Return the merges that took in a memory or a later version of it, and the later versions of those."""
    chains = drafts.successors_on_any_branch(memory.project_id, {memory.uid})
    later_uids = statuses.reachable_uids(chains, [memory.uid]) - {memory.uid}
    later = list(lookup.memories_with_uids(memory.project, later_uids).order_by("pk"))
    merged_uids = statuses.reachable_uids(chains, [version.uid for version in later if version.merged_from])
    return [version for version in later if version.uid in merged_uids]


def members_left_out(leaving: Sequence[Memory]) -> list[Memory]:
    """Return the memories that only these versions stand for, and that must come back if they go."""
    uids = {version.uid for version in leaving}
    members: list[Memory] = []
    for merge in leaving:
        if not merge.merged_from:
            continue
        if any(end.uid in uids and end.status == Memory.Status.ACTIVE for end in drafts.newest_versions(merge)):
            members += [member for member in members_of(merge) if member.uid not in uids and not member.purged]
    return list(dict.fromkeys(members))
