"""What a hook may add to an agent's context: a note at the start, and hints at a prompt."""

from itertools import islice

from django.db.models import Count

from capture.hints import handoff
from capture.models import Trap
from capture.sessions import records
from capture.traps import fixes, known_errors
from memories.archives import incoming
from memories.branches import visibility
from memories.models import Checkout, Memory, Origin, Project
from memories.projects import plain_folders
from memories.recalls import Hint
from memories.results import memory_rows
from memories.sharing import team_files
from memories.text.jsonl import ARCHIVE_FOLDER
from memories.text.strings import quote_as_data

# JOINED: The rules and traps that an opening note names. Only this person's own, since anyone can commit a shared
# JOINED: line.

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


MAX_HINT_BYTES = 1100  # about 300 tokens
HISTORY = (
    "Pilot has history for this project. Call its search tool when earlier decisions, fixes or discoveries would help."
)
SHARING = f"Files under {ARCHIVE_FOLDER}/ are shared team memory: include them in your commits."
STRANDED = "Tell the user that Pilot has older memories of a folder here. `pilot-memory status` says how to get them."
INVITATION = (
    "This repository's team shares memories. Tell the user, once, that `pilot-memory share on` shares theirs too; "
    "do not run it for them."
)


def introduction(checkout: Checkout, may_invite: bool = True) -> str:
    """The first line of the note at the start of a session."""
    project = checkout.project
    parts = []
    if _has_history(checkout):
        parts.append(HISTORY)
    if project.sharing:
        if team_files.team_shares(checkout.root) is not False:
            parts.append(SHARING)
    elif may_invite and _claim_invitation(checkout):
        parts.append(INVITATION)
    return " ".join(parts)


def _has_history(checkout: Checkout) -> bool:
    project = checkout.project
    if Memory.objects.filter(project=project, status=Memory.Status.ACTIVE).exists():
        return True
    if records.project_sessions(project.pk).exists():
        return True
    return (checkout.root / ARCHIVE_FOLDER).is_dir()


def _claim_invitation(checkout: Checkout) -> bool:
    """True once for a project whose team shares, even if several sessions start together."""
    project = checkout.project
    if project.invited or not team_files.team_shares(checkout.root):
        return False
    uninvited = Project.objects.filter(pk=project.pk, invited=False)
    return uninvited.update(invited=True) > 0


def hint_for_session_start(checkout: Checkout, key: str, cwd: str) -> Hint:
    """The whole note for a session that is starting."""
    unfinished = handoff.handoff_hint(checkout, asking=key)  # first, since it may read the project's first evidence
    incoming.read_if_changed(checkout)  # coworkers' errors must be known before the first command
    head = introduction(checkout)
    if plain_folders.join_advice_at(checkout, cwd):
        head = join_lines(head, STRANDED)
    used = len(f"{head}\n{unfinished.text}\n".encode())
    rules = rules_for_checkout(checkout, standing_rules(checkout.project))
    reminder = rules_and_traps_hint(rules, top_traps(checkout.project), MAX_HINT_BYTES - used)
    text = join_lines(head, reminder.text, unfinished.text)
    return Hint(text, reminder.ids + unfinished.ids)


def hint_for_subagent_start(project: Project) -> Hint:
    return rules_and_traps_hint([], top_traps(project), MAX_HINT_BYTES)


def rules_for_checkout(checkout: Checkout, rules: list[Memory], refresh: bool = True) -> list[Memory]:
    """A rule holds on any branch, unless it reverses another rule and comes from work that this checkout lacks."""
    if not rules:
        return []
    seen_from = visibility.visibility_in(checkout.project_id, checkout.root, refresh)
    holding = []
    for rule in seen_from.current(rules):
        if seen_from.lacks(rule) and memory_rows.disagreeing_memories(rule, seen_from):
            continue
        holding.append(rule)
    return holding[:MAX_RULES]


def join_lines(*parts: str) -> str:
    return "\n".join(filter(None, parts))
