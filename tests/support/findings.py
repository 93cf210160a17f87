"""Storing findings as synthesis does, with the test in place of the provider."""

from capture.models import Evidence, Session
from capture.synthesis import findings, requests
from capture.synthesis.answers import Answer
from capture.synthesis.items import Item
from memories.models import Memory

ERROR = "ValueError: cents must be whole"
FINDING = {
    "type": "bugfix",
    "title": "Totals use integer cents",
    "narrative": "A float in cart.py lost a cent.",
    "evidence": [1],
}


def pending_call(key="s1", shown=None):
    """A session, its pending evidence, and a request that numbers each piece and shows these memories, or all."""
    session = Session.objects.get(key=key)
    batch = list(session.evidence.filter(state=Evidence.State.PENDING).order_by("pk"))
    if shown is None:
        shown = list(Memory.objects.filter(status=Memory.Status.ACTIVE))
    items = [Item([row]) for row in batch]
    return session, batch, requests.BatchRequest(items=items, shown=shown)


def answer_of(*changes):
    """A finding for each set of changes to FINDING."""
    return Answer.model_validate({"findings": [FINDING | change for change in changes]})


def distil(key="s1", shown=None, **changes):
    """The memory that one finding becomes, or None if it adds none."""
    if findings.store_answer(*pending_call(key, shown), answer_of(changes)):
        return Memory.objects.latest("pk")
    return None
