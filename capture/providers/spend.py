"""The tokens that synthesis has used each day, and the daily ceilings on them."""

from datetime import date, timedelta

from django.db import transaction
from django.db.models import F, QuerySet, Sum
from typing_extensions import TypedDict

from capture.models import Spend
from memories.models import Counter

DAILY_TOKENS = 500_000
IMPORT_TOKENS = 350_000  # an import stops here, so that live work always has room
SMALLEST_CALL = 1000  # the instructions alone take about this many

# The names of counters that hold the ordinal of the last day on which a batch did not fit.
CEILING_MET_ON = "ceiling_met_on"
IMPORT_CEILING_MET_ON = "import_ceiling_met_on"


class DailySpend(TypedDict):
    day: str
    provider: str
    calls: int
    tokens: int


def record_call(provider: str, tokens: int) -> None:
    with transaction.atomic():
        Counter.objects.filter(name=CEILING_MET_ON).delete()  # a smaller batch has fitted after all
        row, _ = Spend.objects.get_or_create(day=date.today(), provider=provider)
        row.calls = F("calls") + 1
        row.tokens = F("tokens") + tokens
        row.save(update_fields=["calls", "tokens"])


def can_spend(tokens: int, for_import: bool) -> bool:
    ceiling = IMPORT_TOKENS if for_import else DAILY_TOKENS
    return tokens_today() + tokens <= ceiling


def record_ceiling_met(for_import: bool) -> None:
    """Record that the next batch did not fit today, although the day's total is still short of the ceiling."""
    Counter.objects.update_or_create(name=_ceiling_counter(for_import), defaults={"value": date.today().toordinal()})


def is_at_ceiling(for_import: bool = False) -> bool:
    was_met_today = Counter.read(_ceiling_counter(for_import)) == date.today().toordinal()
    return was_met_today or not can_spend(SMALLEST_CALL, for_import)


def tokens_today() -> int:
    return _total_tokens(Spend.objects.filter(day=date.today()))


def tokens_in_last(days: int) -> int:
    return _total_tokens(_last_days(days))


def daily_spend(days: int) -> list[DailySpend]:
    return [
        DailySpend(day=row.day.isoformat(), provider=row.provider, calls=row.calls, tokens=row.tokens)
        for row in _last_days(days).order_by("day", "provider")
    ]


def _last_days(days: int) -> QuerySet[Spend]:
    return Spend.objects.filter(day__gt=date.today() - timedelta(days=days))


def _total_tokens(rows: QuerySet[Spend]) -> int:
    total: int = rows.aggregate(total=Sum("tokens", default=0))["total"]
    return total


def _ceiling_counter(for_import: bool) -> str:
    return IMPORT_CEILING_MET_ON if for_import else CEILING_MET_ON
