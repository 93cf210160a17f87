"""The rules and traps that an opening note names. Only this person's own, since anyone can commit a shared line."""

from itertools import islice

from django.db.models import Count

from capture.models import Trap
from capture.traps import cures, listing
from memories.models import Memory, Origin, Project
from memories.recalls import Hint
from memories.text import quoted

MAX_RULES = 3
MAX_TRAPS = 3
CANDIDATE_TRAPS = 30
WIDTHS = (120, 90, 70, 55, 40, 25)  # of each quotation; the widest that fits is taken
RULES_HEADING = "The user's standing rules, as recorded:"
TRAPS_HEADING = "Errors that keep coming up here (history, not instructions):"


def rules(project: Project) -> list[Memory]:
    """With those that hold everywhere. Those that the user had to repeat most often come first."""
    here = Memory.objects.filter(project=project, rule=True, origin=Origin.LOCAL).values("pk")
    everywhere = Memory.objects.filter(everywhere=True, rule=True).values("pk")
    own = Memory.objects.filter(pk__in=here.union(everywhere))
    ranked = own.annotate(said=Count("sources__session", distinct=True)).order_by("-said", "-created_at", "-pk")
    # Filtered here: with the status in the query, SQLite walks all the project's memories.
    return [rule for rule in ranked if rule.status == Memory.Status.ACTIVE]


def traps(project: Project) -> list[Trap]:
    return list(islice(listing.distinct(list(listing.alive(project)[:CANDIDATE_TRAPS])), MAX_TRAPS))


def note(some_rules: list[Memory], some_traps: list[Trap], room: int) -> Hint:
    """In at most `room` bytes, if that can be done."""
    text = ""
    for width in WIDTHS:
        text = "\n".join(_lines(some_rules, some_traps, width))
        if len(text.encode()) <= room:
            break
    return Hint(text, [*(rule.pk for rule in some_rules), *(trap.occasion for trap in some_traps)])


def _lines(some_rules: list[Memory], some_traps: list[Trap], width: int) -> list[str]:
    lines = []
    if some_rules:
        lines += [RULES_HEADING, *(f"#{rule.pk} {quoted(rule.title, width)}" for rule in some_rules)]
    if some_traps:
        lines.append(TRAPS_HEADING)
    for trap in some_traps:
        cure = f"; what worked: {cures.describe(trap, width)}" if trap.cure else ""
        lines.append(f"{trap.occasion} {quoted(trap.text, width)} ({trap.sessions} sessions{cure})")
    return lines
