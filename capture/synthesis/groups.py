"""Finding a group of this person's memories that look like one lesson, for a provider to merge or to leave apart.

Each request compares a few memories with all the others: those that changed last, and the next ones of a walk through
all the project's changes. So a new duplicate is found at once, and an old heap is worked through at a bounded cost.
"""

from dataclasses import dataclass, field

from django.db.models import Exists, OuterRef

from capture.traps import known_errors
from memories.index import index_file, similarity
from memories.models import Change, Checkout, Memory, Project, Replacement, Retraction
from memories.store import merges

MAX_MEMBERS = 5
MAX_MEMBER_CHARS = 2000  # a provider must see all of what it merges, so a longer memory is left alone
CANDIDATES = 20  # for each memory that is compared, by meaning and again by errors
NEWEST = 3
# The walk takes fewer steps in a larger project, where each costs more.
COMPARISONS = 300_000
MIN_STEPS = 3
MAX_STEPS = 100


@dataclass
class Group:
    members: list[Memory] = field(default_factory=list)  # oldest first; there are none, or at least two
    walked_to: int = 0  # the change up to which the walk has found nothing to ask about


@index_file.retry_if_damaged
def next_group(checkout: Checkout) -> Group:
    project = Project.objects.get(pk=checkout.project_id)
    finder = similarity.SimilarMemories(project)
    changes = Change.objects.filter(project=project, kind="memory").values_list("pk", "ref")
    steps = min(max(COMPARISONS // max(finder.size, 1), MIN_STEPS), MAX_STEPS)
    walk = list(changes.filter(pk__gt=project.last_compared).order_by("pk")[:steps])
    newest = list(changes.filter(pk__gt=walk[-1][0]).order_by("-pk")[:NEWEST]) if walk else []
    seeds = _load_candidates(project, [ref for _, ref in newest + walk])
    limits = merges.MergeLimits(checkout)

    for _, ref in newest:
        if ref in seeds and (members := _group_around(seeds[ref], finder, limits)):
            return Group(members)
    group = Group()
    for change_id, ref in walk:
        if ref in seeds:
            if finder.is_waiting_for_vector(ref):
                break
            group.members = _group_around(seeds[ref], finder, limits)
            if group.members:  # the walk stays here, since more may be like it than one group holds
                break
        group.walked_to = change_id
    return group


def record_judgement(project: Project, group: Group) -> None:
    """Note that a provider has answered for a group: whatever it did not merge stays apart."""
    merges.mark_as_judged(group.members)
    Project.objects.filter(pk=project.pk, last_compared__lt=group.walked_to).update(last_compared=group.walked_to)


def _group_around(seed: Memory, finder: similarity.SimilarMemories, limits: merges.MergeLimits) -> list[Memory]:
    if not limits.can_join(seed, []):
        return []
    pks = finder.most_like(seed, CANDIDATES)
    if seed.errors:
        pks += known_errors.memory_ids_for_output(seed.project, "\n".join(seed.errors))[:CANDIDATES]
    pks = [pk for pk in dict.fromkeys(pks) if pk != seed.pk]
    candidates = _load_candidates(seed.project, pks)
    members = [seed]
    for pk in pks:
        if pk not in candidates or len(members) == MAX_MEMBERS:
            continue
        candidate = candidates[pk]
        was_judged = any(mark in member.judged_in for member in members for mark in candidate.judged_in)
        if not was_judged and limits.can_join(candidate, members):
            members.append(candidate)
    if len(members) == 1:
        return []
    return sorted(members, key=lambda member: (member.created_at, member.pk))


def _load_candidates(project: Project, pks: list[int]) -> dict[int, Memory]:
    """Return, by id, those of the memories that are current on every branch and short enough to show."""
    if not pks:
        return {}
    is_replaced = Exists(Replacement.objects.filter(target=OuterRef("uid")))
    is_retracted = Exists(Retraction.objects.filter(target=OuterRef("uid"), for_others=False))
    candidates = {}
    # The rest is filtered in Python, so that SQLite starts from the ids.
    for memory in Memory.objects.filter(~is_replaced, ~is_retracted, pk__in=pks):
        is_current = memory.project_id == project.pk and memory.status == Memory.Status.ACTIVE
        if is_current and len(memory.title + memory.body) <= MAX_MEMBER_CHARS:
            memory.project = project
            candidates[memory.pk] = memory
    return candidates
