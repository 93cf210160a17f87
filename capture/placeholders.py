"""A session needs a checkout, and imported history can arrive before its project has one."""

from typing import Any

from django.db import transaction

from capture.models import Session
from memories.models import PLACEHOLDER, Checkout, Project


def checkout_of(project: Project) -> Checkout:
    """A real one if there is any."""
    return _real(project) or project.checkouts.first() or project.checkouts.create(path=PLACEHOLDER + project.uid)


def replace_all(**signal: Any) -> set[Project]:
    """Hand their sessions to the checkouts that have turned up. No project gets more history by that."""
    for placeholder in Checkout.objects.filter(path__startswith=PLACEHOLDER).select_related("project"):
        if real := _real(placeholder.project):
            with transaction.atomic():
                sessions = Session.objects.filter(checkout=placeholder)
                sessions.filter(folder=placeholder.path).update(folder=real.path)
                sessions.update(checkout=real)
                Checkout.objects.filter(pk=placeholder.pk).delete()
    return set()


def _real(project: Project) -> Checkout | None:
    return next(iter(project.present_checkouts()), None)
