"""Where a session's evidence may go: to its own account, or from one vendor's default account to the other's."""

from collections.abc import Iterator
from dataclasses import dataclass

from capture.models import Provider, Session
from capture.providers import accounts, conditions, installations, interface
from capture.providers.accounts import Account
from capture.providers.failures import AccountUnavailable
from capture.registry import AGENTS


@dataclass(frozen=True)
class Route:
    account: Account
    provider: Provider


def available_routes(session: Session) -> list[Route]:
    """Those that may be tried now, in order. Raises Unreproducible if the session needs something of its user."""
    own = accounts.session_account(session)
    if own and not own.is_default:
        return _own_route_only(own, session)

    candidates = []
    if own:
        candidates.append(own)
    if not own or own.may_fail_over:
        candidates += _other_defaults(session.agent)
    if not candidates:
        raise AccountUnavailable("No agent has a default account, and this work ran under none of the others.")

    routes = []
    for account in candidates:
        if not installations.is_home_allowed(account.agent, account.home):
            continue
        provider = account.provider()
        if installations.provider_program(provider) and _may_be_tried(provider, session):
            routes.append(Route(account, provider))
    return routes


def is_any_provider_installed() -> bool:
    return any(
        provider.allowed and installations.provider_program(provider) for provider in installations.default_providers()
    )


def can_distil(session: Session) -> bool:
    """Whether the session could be distilled now. If it needs its user, the reason is noted on it."""
    try:
        routes = available_routes(session)
        if routes:
            accounts.account_environment(routes[0].account, session)  # raises if a credential is missing
    except AccountUnavailable as obstacle:
        record_wait_reason(session, obstacle.reason)
        return False
    record_wait_reason(session, "")
    return bool(routes)


def record_wait_reason(session: Session, reason: str) -> None:
    if session.waits_because != reason:
        session.waits_because = reason
        Session.objects.filter(pk=session.pk).update(waits_because=reason)


def _other_defaults(own_agent: str) -> Iterator[Account]:
    for name in interface.CLIS:
        if name == own_agent:
            continue
        try:
            account = accounts.default_account(AGENTS[name])
        except AccountUnavailable:  # its settings cannot be read, which need not hold up another agent's work
            continue
        if account:
            yield account


def _own_route_only(account: Account, session: Session) -> list[Route]:
    provider = account.provider()
    if not installations.is_home_allowed(account.agent, account.home):
        raise AccountUnavailable(f"{account.agent.title} is not connected in {account.home}.")
    if not installations.provider_program(provider):
        raise AccountUnavailable(installations.not_found_message(account.agent.name))
    if _may_be_tried(provider, session):
        return [Route(account, provider)]
    condition = conditions.report_condition(provider)
    if condition.needs_user:
        raise AccountUnavailable(condition.explanation)
    return []


def _may_be_tried(provider: Provider, session: Session) -> bool:
    if not provider.is_resting:
        return True
    # A run of bad answers may be one session's doing, so each other session still gets a try.
    return conditions.gives_bad_answers(provider) and not session.setbacks
