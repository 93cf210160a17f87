"""The user's own standing rules. Coworkers' are left out, since anyone who can commit can write a shared line."""

from memories.branches import visibility
from memories.lib import bulk
from memories.models import Checkout, Memory, Origin, Project
from memories.results import memory_rows
from memories.versions import duplicates

OWN_RULES = """
    id IN (
        SELECT id FROM memories_memory WHERE project_id = %s AND rule AND origin = %s
        UNION SELECT id FROM memories_memory WHERE everywhere AND rule
    )
    ORDER BY (SELECT count(DISTINCT session) FROM memories_source WHERE memory_id = memories_memory.id) DESC,
        created_at DESC, id DESC
"""


def standing_rules(project: Project) -> list[Memory]:
    """Return the user's rules for a project and for everywhere, those that they had to repeat most often first."""
    ranked = bulk.select_rows(Memory, (), OWN_RULES, project.pk, Origin.LOCAL)  # a hook is waiting
    # Filtered here: with the status in the query, SQLite walks all the project's memories.
    return [rule for rule in ranked if rule.status == Memory.Status.ACTIVE]


def untold_rules(project: Project) -> list[Memory]:
    """Return the project's rules that agents are not told, because they are coworkers' or imported."""
    rules = Memory.objects.filter(project=project.pk, rule=True).order_by("-created_at")
    return [rule for rule in rules if rule.status == Memory.Status.ACTIVE and not rule.is_own_rule]


def rules_in(checkout: Checkout, rules: list[Memory], refresh: bool = True) -> list[Memory]:
    """Return those of the rules that hold in a checkout, each once.

    A rule holds on any branch, unless it reverses another rule and comes from work that the checkout lacks.
    """
    if not rules:
        return []
    visible = visibility.visibility_in(checkout.project_id, checkout.root, refresh)
    holding = []
    for rule in visible.current(rules):
        if not (visible.lacks(rule) and memory_rows.disagreeing_memories(rule, visible)):
            holding.append(rule)
    return list(duplicates.without_copies(holding))
