"""Which session an agent means by "this session". It is about to be erased, so a guess is not good enough."""

from django.utils import timezone

from capture.evidence import intake
from capture.ingest import transcript_cursors
from capture.models import Session
from capture.sessions import records
from memories.lib.errors import Conflict, NotFound
from memories.models import Checkout
from memories.text.strings import printable, quote_as_data

MAX_CHOICES = 5
GOAL_BYTES = 80


def find_calling_session(checkout: Checkout, agent: str, key: str) -> Session:
    transcript_cursors.read_new_evidence()
    if key:
        named = _with_key(checkout, agent, key)
        if not named.exited:  # after /clear, Claude Code's MCP servers still have the old session's id
            return named
    candidates = _recently_heard(checkout, agent)
    if not candidates:
        raise NotFound("Pilot has not heard from this session, so it cannot tell which to erase.")
    working = [one for one in candidates if _is_mid_turn(one)]
    likely = working or candidates
    if len(likely) == 1:
        return likely[0]
    choices = "; ".join(_described(one) for one in likely)
    raise Conflict(f"Several sessions are open here, so nothing was erased. Give the id of this one: {choices}.")


def _with_key(checkout: Checkout, agent: str, key: str) -> Session:
    """From this project if possible. An unknown one is created, so that its later evidence is barred."""
    known = Session.objects.filter(agent=agent, key=printable(key))
    found = known.filter(project=checkout.project_id).first() or known.first()
    if found:
        return found
    return intake.get_or_create_session(checkout, agent, key)


def _recently_heard(checkout: Checkout, agent: str) -> list[Session]:
    live = Session.objects.filter(
        project=checkout.project_id,
        agent=agent,
        imported=False,
        exited=False,
        erased=False,
        heard_at__gt=timezone.now() - records.MAX_SILENCE,
    )
    return list(live.order_by("-heard_at")[:MAX_CHOICES])


def _is_mid_turn(session: Session) -> bool:
    return session.phase == Session.Phase.WORKING and records.session_state(session) == "open"


def _described(session: Session) -> str:
    goal = quote_as_data(records.session_goal(session), GOAL_BYTES)
    return f"{session.label} {goal}"
