"""Where a session's evidence may go: to its own account, and from a default account to the other agents' defaults."""

from collections.abc import Iterator
from dataclasses import dataclass

from capture import providers
from capture.agents import AGENTS, CLIS
from capture.models import Provider, Session
from capture.providers import accounts, conditions, homes
from capture.providers.accounts import Account
from capture.providers.base import State, Unreproducible

MENDS_ITSELF = (State.READY, State.QUOTA, State.TEMPORARY)  # as a rule; `conditions` knows the exceptions


@dataclass(frozen=True)
class Route:
    account: Account
    provider: Provider


def of(session: Session) -> list[Route]:
    """Those that may be tried now, in order. Raises Unreproducible if the session needs something of its user."""
    own = accounts.of(session)
    if own and not own.is_default:
        return _only(own, session)
    candidates = [*filter(None, [own]), *_defaults(but=session.agent)]
    if not candidates:
        raise Unreproducible("No agent has a default account, and this work ran under none of the others.")
    allowed = [one for one in candidates if homes.is_allowed(one.agent, one.home)]
    routes = [Route(account, account.provider()) for account in allowed]
    return [route for route in routes if providers.program(route.provider) and _is_awake(route.provider, session)]


def is_any_installed() -> bool:
    return any(provider.allowed and providers.program(provider) for provider in providers.every())


def can_go(session: Session) -> bool:
    try:
        found = of(session)
        if found:
            accounts.environment(found[0].account, session)
    except Unreproducible as obstacle:
        note_wait(session, obstacle.reason)
        return False
    note_wait(session, "")
    return bool(found)


def note_wait(session: Session, reason: str) -> None:
    if session.waits_because != reason:
        session.waits_because = reason
        Session.objects.filter(pk=session.pk).update(waits_because=reason)


def _defaults(but: str) -> Iterator[Account]:
    for name in CLIS:
        try:
            account = accounts.default(AGENTS[name]) if name != but else None
        except Unreproducible:  # its settings cannot be read, which need not hold up another agent's work
            continue
        if account:
            yield account


def _only(account: Account, session: Session) -> list[Route]:
    provider = account.provider()
    if not homes.is_allowed(account.agent, account.home):
        raise Unreproducible(f"{account.agent.title} is not connected in {account.home}.")
    if not providers.program(provider):
        raise Unreproducible(providers.not_found(account.agent.name))
    if _is_awake(provider, session):
        return [Route(account, provider)]
    standing = conditions.of(provider)
    if standing.needs_user:
        raise Unreproducible(standing.explanation)
    return []


def _is_awake(provider: Provider, session: Session) -> bool:
    """A run of bad answers may be one session's doing, so each other session still gets a try."""
    return not provider.is_resting or (providers.gives_bad_answers(provider) and not session.setbacks)
