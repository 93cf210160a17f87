"""The history's part in making two projects of one: a session follows the checkout that it ran in."""

from typing import Any

from django.db.models import F

from capture.models import Evidence, Seen, Session, Trap
from memories.models import Alias, Change, Project


def split_history(old: Project, new: Project, **signal: Any) -> None:
    sessions = Session.objects.filter(project=old, checkout__project=new, erased=False)
    sessions.update(project=new, unlearned=F("unlearned") + 1)
    evidence = Evidence.objects.filter(session__project=new)
    Change.record(new.pk, "evidence", evidence.values_list("pk", flat=True))

    # A removed worktree goes on naming its project.
    folders = Session.objects.filter(project=new).values("folder")
    known = new.aliases.values("value")
    old.aliases.filter(kind=Alias.Kind.PATH, value__in=folders).exclude(value__in=known).update(project=new)

    for erased in (False, True):
        digests = Seen.objects.filter(project=old, erased=erased).values_list("digest", flat=True)
        Seen.record(new.pk, digests, erased)
    dismissed = Trap.objects.filter(project=old, is_dismissed=True).values_list("signature", flat=True)
    Trap.objects.bulk_create(Trap(project=new, signature=signature, is_dismissed=True) for signature in dismissed)
    Trap.objects.filter(project=old).update(is_stale=True)
