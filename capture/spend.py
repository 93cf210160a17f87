"""What synthesis costs, and the daily ceiling."""

from datetime import date, timedelta

from django.db import transaction
from django.db.models import F, Sum

from capture.models import Spend
from memories.models import Counter

DAILY_TOKENS = 500_000
IMPORT_TOKENS = 350_000  # an import stops here, so that live work always has room
SMALLEST_CALL = 1000  # the instructions alone take about this many
REFUSED_ON = {False: "ceiling_met_on", True: "import_ceiling_met_on"}  # counters that hold a day, by `for_import`


def today() -> int:
    return int(Spend.objects.filter(day=date.today()).aggregate(total=Sum("tokens"))["total"] or 0)


def in_last(days: int) -> int:
    rows = Spend.objects.filter(day__gt=date.today() - timedelta(days=days))
    return int(rows.aggregate(total=Sum("tokens"))["total"] or 0)


def allows(tokens: int, for_import: bool) -> bool:
    return today() + tokens <= (IMPORT_TOKENS if for_import else DAILY_TOKENS)


def note_refusal(for_import: bool) -> None:
    """The next batch did not fit, though the day's total is still short of the ceiling."""
    Counter.objects.update_or_create(name=REFUSED_ON[for_import], defaults={"value": date.today().toordinal()})


def is_at_ceiling(for_import: bool = False) -> bool:
    was_refused = Counter.read(REFUSED_ON[for_import]) == date.today().toordinal()
    return was_refused or not allows(SMALLEST_CALL, for_import)


def record(provider: str, tokens: int) -> None:
    with transaction.atomic():
        Counter.objects.filter(name=REFUSED_ON[False]).delete()  # a smaller batch has fitted
        row, _ = Spend.objects.get_or_create(day=date.today(), provider=provider)
        Spend.objects.filter(pk=row.pk).update(calls=F("calls") + 1, tokens=F("tokens") + tokens)


def recent(days: int) -> list[dict[str, object]]:
    rows = Spend.objects.filter(day__gt=date.today() - timedelta(days=days)).order_by("day", "provider")
    return [
        {"day": row.day.isoformat(), "provider": row.provider, "calls": row.calls, "tokens": row.tokens} for row in rows
    ]
