"""The Team sharing switch."""

from typing import Any

from memories import git
from memories.errors import Refused
from memories.models import Checkout, Project
from memories.sharing import incoming, outgoing, team
from memories.sharing.lines import FOLDER
from memories.text import plural


def state(checkout: Checkout, outcome: outgoing.Outcome | None = None) -> dict[str, Any]:
    """`shareable` is how many lines the switch would share; while it is on, those are `waiting`."""
    project, repository = checkout.project, git.at(checkout.root)
    unwritten = outgoing.count_waiting(project, repository.email() if repository else "")
    return {
        "enabled": project.sharing,
        "waiting": unwritten if project.sharing else 0,
        "shareable": unwritten,
        "team_shares": bool(team.shares(checkout.root)),
        "problem": team.missing(checkout.root) or (repository and team.obstacle(repository)) or None,
        "written": outcome.written if outcome else 0,
        "waiting_because": dict(outcome.waiting) if outcome else {},
    }


def in_words(state: dict[str, Any]) -> list[str]:
    if not state["enabled"]:
        return ["Team sharing is off. Nothing was deleted, and coworkers' memories are still read."]
    written = (
        f" Wrote {plural(state['written'], 'line')} under {FOLDER}/ for you to commit." if state["written"] else ""
    )
    waiting = [
        f"{count:,} waiting: {why}" for why, count in state["waiting_because"].items() if why != state["problem"]
    ]
    return [f"Team sharing is on.{written}", *waiting, *filter(None, [state["problem"]])]


def turn(checkout: Checkout, on: bool) -> dict[str, Any]:
    if on:
        if (missing := team.missing(checkout.root)) or not (repository := git.at(checkout.root)):
            raise Refused(missing)
        try:
            team.announce(repository)
        except OSError as error:
            raise Refused(f"The files in {checkout.root}/.pilot cannot be written: {error.strerror}.") from error
    Project.objects.filter(pk=checkout.project_id).update(sharing=on, invited=True)
    checkout.project.refresh_from_db()
    return share_now(checkout) if on else state(checkout)


def share_now(checkout: Checkout) -> dict[str, Any]:
    incoming.read(checkout)
    return state(checkout, outgoing.export(checkout.project, at_once=True))
