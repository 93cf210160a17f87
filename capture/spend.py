"""What synthesis costs, and the daily ceiling."""

from datetime import date, timedelta

from django.db import transaction
from django.db.models import F, Sum

from capture.models import Spend

DAILY_TOKENS = 500_000
IMPORT_TOKENS = 350_000  # an import stops here, so that live work always has room


def today() -> int:
    return int(Spend.objects.filter(day=date.today()).aggregate(total=Sum("tokens"))["total"] or 0)


def in_last(days: int) -> int:
    rows = Spend.objects.filter(day__gt=date.today() - timedelta(days=days))
    return int(rows.aggregate(total=Sum("tokens"))["total"] or 0)


def allows(tokens: int, for_import: bool) -> bool:
    return today() + tokens <= (IMPORT_TOKENS if for_import else DAILY_TOKENS)


def record(provider: str, tokens: int) -> None:
    with transaction.atomic():
        row, _ = Spend.objects.get_or_create(day=date.today(), provider=provider)
        Spend.objects.filter(pk=row.pk).update(calls=F("calls") + 1, tokens=F("tokens") + tokens)


def recent(days: int) -> list[dict[str, object]]:
    rows = Spend.objects.filter(day__gt=date.today() - timedelta(days=days)).order_by("day", "provider")
    return [
        {"day": row.day.isoformat(), "provider": row.provider, "calls": row.calls, "tokens": row.tokens} for row in rows
    ]
