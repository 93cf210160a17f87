"""What belongs with a piece of evidence: a question and its answer, or a failure and its fix."""

from itertools import takewhile

from django.db.models import QuerySet

from capture.events import factory
from capture.models import Evidence, Sighting
from capture.sessions import records

MAX_TURN_REPLIES = 200  # that are looked through for a turn's last
EXPLANATION_STEPS = 7  # a reply this soon after a failure is about it
ANSWER_MESSAGES = 3  # the user's answer may come after a command or two, such as /copy
QUESTION_MARKS = frozenset("?？؟")


def counterpart_ids(evidence: Evidence) -> list[int]:
    if evidence.kind == Evidence.Kind.PROMPT:
        return _answer_to(evidence)
    if evidence.kind == Evidence.Kind.REPLY:
        return _occasion_of(evidence) + _users_answer_to(evidence)
    fixed = Sighting.objects.filter(session=evidence.session_id, outcome=Sighting.Outcome.PASSED).order_by("pk")
    if evidence.failed:
        fix = fixed.filter(evidence_id=evidence.pk).values_list("next_evidence_id", flat=True)[:1]
        return [*_explanation_of(evidence), *fix]
    return list(fixed.filter(next_evidence_id=evidence.pk).values_list("evidence_id", flat=True)[:1])


def _answer_to(prompt: Evidence) -> list[int]:
    """Return the last reply of a prompt's turn, if it has one."""
    later = records.steps_after(prompt, _same_thread(prompt))
    messages = later.filter(kind__in=Evidence.MESSAGES).values_list("pk", "kind", named=True)
    replies = takewhile(lambda message: message.kind == Evidence.Kind.REPLY, messages[:MAX_TURN_REPLIES])
    return [reply.pk for reply in replies][-1:]


def _users_answer_to(reply: Evidence) -> list[int]:
    """Return what the user said next, if the reply ends its turn by asking something."""
    _, _, last_paragraph = reply.text.rstrip().rpartition("\n\n")
    if QUESTION_MARKS.isdisjoint(last_paragraph):
        return []
    later = records.steps_after(reply, _same_thread(reply))
    for message in later.filter(kind__in=Evidence.MESSAGES)[:ANSWER_MESSAGES]:
        if message.kind == Evidence.Kind.REPLY:
            break
        if factory.has_words(message.text):
            return [message.pk]
    return []


def _explanation_of(failure: Evidence) -> list[int]:
    """Return what the agent said next, if it did so soon and in the same turn."""
    later = records.steps_after(failure, _same_thread(failure))
    for pk, kind in later.values_list("pk", "kind")[:EXPLANATION_STEPS]:
        if kind in Evidence.MESSAGES:
            return [pk] if kind == Evidence.Kind.REPLY else []
    return []


def _occasion_of(reply: Evidence) -> list[int]:
    """Return the failure just before a reply, or else its turn's prompt."""
    earlier = records.steps_before(reply, _same_thread(reply))
    for pk, failed in earlier.values_list("pk", "failed")[:1]:
        if failed:
            return [pk]
    return list(earlier.filter(kind=Evidence.Kind.PROMPT).values_list("pk", flat=True)[:1])


def _same_thread(evidence: Evidence) -> QuerySet[Evidence]:
    """Subagents, and turns that were taken back, neither answer the rest of a session nor are answered by it."""
    in_session = Evidence.objects.filter(session=evidence.session_id)
    return in_session.filter(subagent=evidence.subagent, taken_back=evidence.taken_back)
