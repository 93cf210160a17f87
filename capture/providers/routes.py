"""Where a session's evidence may go: to its own account or, from a default account, to another agent's default."""

from contextlib import suppress
from dataclasses import dataclass

from capture.models import Provider, Session
from capture.providers import accounts, conditions, installations, interface
from capture.providers.accounts import Account
from capture.providers.failures import AccountUnavailable, State
from capture.registry import AGENTS


@dataclass(frozen=True)
class Route:
    """An account that may be asked, with the row that records how its calls have gone."""

    account: Account
    provider: Provider


def available_routes(session: Session) -> list[Route]:
    """Return the routes that may be tried now, in order. Raise AccountUnavailable if the user has to act first."""
    own = accounts.session_account(session)
    if own and not own.is_default:
        return _own_route_only(own, session)

    candidates = _candidate_accounts(session, own)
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
    providers = installations.default_providers()
    return any(provider.allowed and installations.provider_program(provider) for provider in providers)


def can_distil(session: Session) -> bool:
    """Return whether a session could be distilled now. If the user has to act first, record the reason on it."""
    try:
        routes = available_routes(session)
        if routes:
            accounts.account_environment(routes[0].account, session)  # raises if a credential is missing
    except AccountUnavailable as error:
        record_wait_reason(session, error.reason)
        return False
    record_wait_reason(session, "")
    return bool(routes)


def can_distil_later(session: Session) -> bool:
    """Return whether this process has all that a session needs, but for the end of a cooldown or of the day."""
    with suppress(AccountUnavailable):
        for account in _candidate_accounts(session, accounts.session_account(session)):
            provider = account.provider()
            is_connected = installations.is_home_allowed(account.agent, account.home)
            if is_connected and installations.provider_program(provider) and provider.state != State.SIGNED_OUT:
                accounts.account_environment(account, session)  # raises if a credential is missing
                return True
    return False


def record_wait_reason(session: Session, reason: str) -> None:
    if session.waits_because != reason:
        session.waits_because = reason
        Session.objects.filter(pk=session.pk).update(waits_because=reason)


def _candidate_accounts(session: Session, own: Account | None) -> list[Account]:
    candidates = [own] if own else []
    if not own or own.may_fail_over:
        candidates += _other_default_accounts(session.agent)
    return candidates


def _other_default_accounts(own_agent: str) -> list[Account]:
    defaults = []
    for name, cli in interface.CLIS.items():
        if name != own_agent and cli.takes_over:
            with suppress(AccountUnavailable):  # one agent's unreadable settings need not hold up another's work
                defaults.append(accounts.default_account(AGENTS[name]))
    return list(filter(None, defaults))


def _own_route_only(account: Account, session: Session) -> list[Route]:
    """Return the one route of an account that may not fail over, or none while it waits out a passing failure."""
    provider = account.provider()
    if not installations.is_home_allowed(account.agent, account.home):
        raise AccountUnavailable(f"{account.agent.title} is not connected in {account.home}.")
    if not installations.provider_program(provider):
        raise AccountUnavailable(installations.not_found_message(account.agent.name))
    if _may_be_tried(provider, session):
        return [Route(account, provider)]
    report = conditions.report_condition(provider)
    if report.needs_user:
        raise AccountUnavailable(report.explanation)
    return []


def _may_be_tried(provider: Provider, session: Session) -> bool:
    if not provider.is_cooling_down:
        return True
    # A run of bad answers may be one session's doing, so each other session still gets a try.
    return conditions.gives_bad_answers(provider) and not session.setbacks
