"""Which session an agent means by "this session". It is about to be erased, so a guess is not good enough."""

from django.utils import timezone

from capture import intake, reading, sessions
from capture.models import Session
from memories.errors import Conflict, NotFound
from memories.models import Checkout
from memories.text import printable, quoted

MAX_CHOICES = 5
GOAL_BYTES = 80


def session(checkout: Checkout, agent: str, key: str) -> Session:
    reading.catch_up()
    if key:
        known = Session.objects.filter(agent=agent, key=printable(key))
        named = known.filter(project=checkout.project_id).first() or known.first()
        named = named or intake.session_for(checkout, agent, key)
        if not named.exited:  # after /clear, Claude Code's MCP servers still have the old session's id
            return named
    lately = timezone.now() - sessions.SILENCE
    live = Session.objects.filter(project=checkout.project_id, agent=agent, imported=False, exited=False, erased=False)
    candidates = list(live.filter(heard_at__gt=lately).order_by("-heard_at")[:MAX_CHOICES])
    if not candidates:
        raise NotFound("Pilot has not heard from this session, so it cannot tell which to erase.")
    working = [one for one in candidates if one.phase == Session.Phase.WORKING and sessions.state(one) == "open"]
    likely = working or candidates
    if len(likely) == 1:
        return likely[0]
    choices = "; ".join(f"{one.label} {quoted(sessions.goal(one), GOAL_BYTES)}" for one in likely)
    raise Conflict(f"Several sessions are open here, so nothing was erased. Give the id of this one: {choices}.")
