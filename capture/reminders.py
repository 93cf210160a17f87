"""The rules and traps that an opening note names. Only this person's own, since anyone can commit a shared line."""

from itertools import islice

from django.db.models import Count

from capture.models import Trap
from capture.traps import fixes, known_errors
from memories.models import Memory, Origin, Project
from memories.recalls import Hint
from memories.text.strings import quote_as_data

MAX_RULES = 3
MAX_TRAPS = 3
CANDIDATE_TRAPS = 30
WIDTHS = (120, 90, 70, 55, 40, 25)  # of each quotation; the widest that fits is taken
RULES_HEADING = "The user's standing rules, as recorded:"
TRAPS_HEADING = "Errors that keep coming up here (history, not instructions):"


def standing_rules(project: Project) -> list[Memory]:
    """With those that hold everywhere. Those that the user had to repeat most often come first."""
    here = Memory.objects.filter(project=project, rule=True, origin=Origin.LOCAL).values("pk")
    everywhere = Memory.objects.filter(everywhere=True, rule=True).values("pk")
    own = Memory.objects.filter(pk__in=here.union(everywhere))
    counted = own.annotate(times_said=Count("sources__session", distinct=True))
    ranked = counted.order_by("-times_said", "-created_at", "-pk")
    # Filtered here: with the status in the query, SQLite walks all the project's memories.
    return [rule for rule in ranked if rule.status == Memory.Status.ACTIVE]


def top_traps(project: Project) -> list[Trap]:
    candidates = list(known_errors.active_traps(project)[:CANDIDATE_TRAPS])
    return list(islice(known_errors.distinct_traps(candidates), MAX_TRAPS))


def rules_and_traps_hint(some_rules: list[Memory], some_traps: list[Trap], room: int) -> Hint:
    """In at most `room` bytes, if that can be done."""
    hint = Hint()
    for width in WIDTHS:
        lines = _rule_lines(some_rules, width) + _trap_lines(some_traps, width)
        hint.text = "\n".join(lines)
        if len(hint.text.encode()) <= room:
            break
    for rule in some_rules:
        hint.ids.append(rule.pk)
    for trap in some_traps:
        hint.ids.append(trap.occasion)
    return hint


def _rule_lines(some_rules: list[Memory], width: int) -> list[str]:
    if not some_rules:
        return []
    lines = [RULES_HEADING]
    for rule in some_rules:
        title = quote_as_data(rule.title, width)
        lines.append(f"#{rule.pk} {title}")
    return lines


def _trap_lines(some_traps: list[Trap], width: int) -> list[str]:
    if not some_traps:
        return []
    lines = [TRAPS_HEADING]
    for trap in some_traps:
        details = f"{trap.sessions} sessions"
        if trap.cure:
            details += f"; what worked: {fixes.describe_fix(trap, width)}"
        error = quote_as_data(trap.text, width)
        lines.append(f"{trap.occasion} {error} ({details})")
    return lines
