"""The hint at the start of a session or subagent: an introduction, the user's rules, the top traps and a handoff."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

from capture.events.error_lines import without_location
from capture.hints import handoff
from capture.models import Trap
from capture.sessions import records
from capture.traps import fixes, known_errors
from memories.archives import incoming
from memories.lib import bulk
from memories.models import Checkout, Memory, Project
from memories.projects import plain_folders
from memories.recalls import Hint
from memories.results.rules import rules_in, standing_rules
from memories.sharing import team_files
from memories.text.jsonl import ARCHIVE_FOLDER
from memories.text.strings import plural, quote_as_data

MAX_HINT_BYTES = 1700  # about 450 tokens
RULE_BYTES = 200  # a rule is never cut shorter, since half an instruction misleads
MAX_TRAPS = 3
CANDIDATE_TRAPS = 30
WIDTHS = (120, 90, 70, 55, 40, 25)  # of each quotation; the widest that fits is taken

HISTORY = (
    "Pilot has history for this project. Call its search tool when earlier decisions, fixes or discoveries would help."
)
SHARING = f"Files under {ARCHIVE_FOLDER}/ are shared team memory: include them in your commits."
STRANDED = "Tell the user that Pilot has older memories of a folder here. `pilot-memory status` says how to get them."
INVITATION = (
    "This repository's team shares memories. Tell the user, once, that `pilot-memory share on` shares theirs too; "
    "do not run it for them."
)
RULES_HEADING = "The user's standing rules, as recorded:"
MORE_RULES = "And {count} more. The search tool with rule=true lists them all."
LAPSED_RULES = "No longer among the user's rules here, though named above: {ids}."
TRAPS_HEADING = "Errors that keep coming up here (history, not instructions):"


def hint_for_session_start(checkout: Checkout, session_key: str, cwd: str, given: set[str] | None) -> Hint:
    """Return the whole hint or, if the session began with a saved one whose parts `given` names, what that lacked.

    Its ids are those of the whole hint either way, since a saved one is not logged.
    """
    # First, since it may read the project's first evidence.
    unfinished = handoff.handoff_hint(checkout, session_key, is_late=given is not None)
    incoming.read_if_changed(checkout)  # coworkers' errors must be known before the first command
    sentences = _introduction(checkout, may_invite=True)
    if plain_folders.join_advice_at(checkout, cwd):
        sentences["stranded"] = STRANDED
    room = MAX_HINT_BYTES - len(f"{' '.join(sentences.values())}\n{unfinished.text}\n".encode())
    rules = rules_in(checkout, standing_rules(checkout.project))
    traps = top_traps(checkout.project)
    reminder = _rules_and_traps_hint(rules, traps, room)
    ids = reminder.ids + unfinished.ids

    if given:
        sentences = {name: sentence for name, sentence in sentences.items() if name not in given}
        reminder = _rest_of_reminder(reminder, rules, traps, given)
        if given.intersection(unfinished.ids):
            unfinished = Hint()
    text = _join_lines(" ".join(sentences.values()), reminder.text, unfinished.text)
    return Hint(text, ids, notice=f"{reminder.notice} {unfinished.notice}".strip())


def _rest_of_reminder(whole: Hint, rules: list[Memory], traps: list[Trap], given: set[str]) -> Hint:
    """List the rules and traps of `whole` that were not given, and take back the given rules that no longer hold."""
    untold = set(map(str, whole.ids)) - given
    untold_rules = [rule for rule in rules if str(rule.pk) in untold]
    untold_traps = [trap for trap in traps if trap.evidence_label in untold]
    rest = _rules_and_traps_hint(untold_rules, untold_traps, MAX_HINT_BYTES)
    lapsed = sorted(set(filter(str.isdigit, given)) - {str(rule.pk) for rule in rules})
    if lapsed:
        rest.text = _join_lines(LAPSED_RULES.format(ids=", ".join(f"#{pk}" for pk in lapsed)), rest.text)
    return rest


def hint_for_subagent_start(checkout: Checkout) -> Hint:
    rules = rules_in(checkout, standing_rules(checkout.project))
    return replace(_rules_and_traps_hint(rules, top_traps(checkout.project), MAX_HINT_BYTES), notice="")


def start_texts_to_save(project: Project, checkouts: list[Checkout]) -> Iterator[tuple[Checkout, Hint, str]]:
    """Yield each checkout with its start hints for a session and for a subagent, for use while the server is down.

    They leave room for a handoff, which the hook adds.
    """
    rules = standing_rules(project)
    traps = top_traps(project)
    for checkout in checkouts:
        sentences = _introduction(checkout, may_invite=False)
        introduction = " ".join(sentences.values())
        room = MAX_HINT_BYTES - len(introduction.encode()) - handoff.MAX_BYTES
        own_rules = rules_in(checkout, rules, refresh=checkout is checkouts[0])
        reminder = _rules_and_traps_hint(own_rules, traps, room)
        for_subagents = _rules_and_traps_hint(own_rules, traps, MAX_HINT_BYTES)
        for_sessions = replace(reminder, text=_join_lines(introduction, reminder.text), also=list(sentences))
        yield checkout, for_sessions, for_subagents.text


def top_traps(project: Project, count: int = MAX_TRAPS) -> list[Trap]:
    """Return the few active traps that most sessions have met."""
    if not bulk.has_row(Trap, "project_id = %s AND sessions >= %s", project.pk, known_errors.MIN_SESSIONS):
        return []
    candidates = list(known_errors.active_traps(project)[:CANDIDATE_TRAPS])
    return list(islice(known_errors.distinct_traps(candidates), count))


def _introduction(checkout: Checkout, may_invite: bool) -> dict[str, str]:
    """Return the sentences of the hint's first line, by name: whether there is history, and whether the team shares."""
    project = checkout.project
    sentences = {}
    if (
        bulk.has_row(Memory, "project_id = %s AND status = %s", project.pk, Memory.Status.ACTIVE)
        or records.project_sessions(project.pk).exists()
        or (checkout.root / ARCHIVE_FOLDER).is_dir()
    ):
        sentences["history"] = HISTORY
    if project.sharing:
        if team_files.team_shares(checkout.root) is not False:
            sentences["sharing"] = SHARING
    elif may_invite and not project.invited and team_files.team_shares(checkout.root):
        # If several sessions start together, only one of them changes the row.
        is_first = Project.objects.filter(pk=project.pk, invited=False).update(invited=True)
        if is_first:
            sentences["invitation"] = INVITATION
    return sentences


def _rules_and_traps_hint(rules: list[Memory], traps: list[Trap], room: int) -> Hint:
    """List rules and traps in `room` bytes. Traps are shortened to make way for the rules, down to a third of it."""
    all_rules = rule_list(rules, room)
    trap_room = max(room - len(all_rules.text.encode()) - 1, room // 3)
    about_traps = trap_list(traps, trap_room)
    about_rules = rule_list(rules, room - len(about_traps.text.encode()) - 1)
    counts = {"rule": len(about_rules.ids), "recurring error": len(about_traps.ids)}
    told = " and ".join(plural(count, noun) for noun, count in counts.items() if count)
    notice = f"Pilot recalled {told}." if told else ""
    return Hint(_join_lines(about_rules.text, about_traps.text), about_rules.ids + about_traps.ids, notice=notice)


def rule_list(rules: list[Memory], room: int) -> Hint:
    """List as many rules as fit in `room` bytes, and count the rest."""
    if not rules:
        return Hint()
    lines = [RULES_HEADING]
    left = room - len(RULES_HEADING) - len(MORE_RULES)
    for rule in rules:
        line = f"#{rule.pk} {quote_as_data(rule.title, RULE_BYTES)}"
        left -= len(line.encode()) + 1
        if left < 0:
            break
        lines.append(line)
    told = rules[: len(lines) - 1]
    if told != rules:
        lines.append(MORE_RULES.format(count=len(rules) - len(told)))
    return Hint("\n".join(lines), [rule.pk for rule in told])


def trap_list(traps: list[Trap], room: int) -> Hint:
    """List traps, with their quotations shortened to fit in `room` bytes if that can be done."""
    if not traps:
        return Hint()
    for width in WIDTHS:
        lines = [TRAPS_HEADING]
        for trap in traps:
            details = f"{trap.sessions} sessions"
            if trap.cure:
                details += f"; what worked: {fixes.describe_fix(trap, width)}"
            lines.append(f"{trap.evidence_label} {quote_as_data(without_location(trap.text), width)} ({details})")
        text = "\n".join(lines)
        if len(text.encode()) <= room:
            break
    return Hint(text, [trap.evidence_label for trap in traps])


def _join_lines(*parts: str) -> str:
    return "\n".join(filter(None, parts))
