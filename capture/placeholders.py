"""A session needs a checkout, and imported history can arrive before its project has one."""

from typing import Any

from django.db import transaction

from capture.models import Session
from memories.models import PLACEHOLDER_PATH, Checkout, Project


def checkout_or_placeholder(project: Project) -> Checkout:
    """One that is on disk if there is any, and a new placeholder if there is none at all."""
    checkout = _present_checkout(project) or project.checkouts.first()
    if checkout:
        return checkout
    return project.checkouts.create(path=PLACEHOLDER_PATH + project.uid)


def replace_placeholders(**signal: Any) -> set[Project]:
    """Hand their sessions to the checkouts that have turned up. Returns no project, since none gains any history."""
    placeholders = Checkout.objects.filter(path__startswith=PLACEHOLDER_PATH)
    for placeholder in placeholders.select_related("project"):
        present = _present_checkout(placeholder.project)
        if present:
            _replace(placeholder, present)
    return set()


def _replace(placeholder: Checkout, present: Checkout) -> None:
    with transaction.atomic():
        sessions = Session.objects.filter(checkout=placeholder)
        sessions.filter(folder=placeholder.path).update(folder=present.path)
        sessions.update(checkout=present)
        Checkout.objects.filter(pk=placeholder.pk).delete()


def _present_checkout(project: Project) -> Checkout | None:
    return next(iter(project.present_checkouts()), None)
