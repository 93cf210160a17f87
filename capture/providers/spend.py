"""What synthesis costs, and the daily ceiling."""

from datetime import date, timedelta

from django.db import transaction
from django.db.models import F, QuerySet, Sum
from typing_extensions import TypedDict

from capture.models import Spend
from memories.models import Counter

DAILY_TOKENS = 500_000
IMPORT_TOKENS = 350_000  # an import stops here, so that live work always has room
SMALLEST_CALL = 1000  # the instructions alone take about this many

# Counters, each with the ordinal of the last day on which a batch did not fit.
CEILING_MET_ON = "ceiling_met_on"
IMPORT_CEILING_MET_ON = "import_ceiling_met_on"


class DailySpend(TypedDict):
    day: str
    provider: str
    calls: int
    tokens: int


def tokens_today() -> int:
    return _tokens(Spend.objects.filter(day=date.today()))


def tokens_in_last(days: int) -> int:
    return _tokens(_last_days(days))


def can_spend(tokens: int, for_import: bool) -> bool:
    ceiling = IMPORT_TOKENS if for_import else DAILY_TOKENS
    return tokens_today() + tokens <= ceiling


def record_ceiling_met(for_import: bool) -> None:
    """The next batch did not fit, though the day's total is still short of the ceiling."""
    day = date.today().toordinal()
    Counter.objects.update_or_create(name=_refusal_counter(for_import), defaults={"value": day})


def is_at_ceiling(for_import: bool = False) -> bool:
    refused_on = Counter.read(_refusal_counter(for_import))
    if refused_on == date.today().toordinal():
        return True
    return not can_spend(SMALLEST_CALL, for_import)


def record_call(provider: str, tokens: int) -> None:
    with transaction.atomic():
        Counter.objects.filter(name=CEILING_MET_ON).delete()  # a smaller batch has fitted
        row, _ = Spend.objects.get_or_create(day=date.today(), provider=provider)
        row.calls = F("calls") + 1
        row.tokens = F("tokens") + tokens
        row.save(update_fields=["calls", "tokens"])


def daily_spend(days: int) -> list[DailySpend]:
    rows = _last_days(days).order_by("day", "provider")
    return list(map(_as_daily_spend, rows))


def _as_daily_spend(row: Spend) -> DailySpend:
    return DailySpend(day=row.day.isoformat(), provider=row.provider, calls=row.calls, tokens=row.tokens)


def _last_days(days: int) -> QuerySet[Spend]:
    return Spend.objects.filter(day__gt=date.today() - timedelta(days=days))


def _tokens(rows: QuerySet[Spend]) -> int:
    total: int = rows.aggregate(total=Sum("tokens", default=0))["total"]
    return total


def _refusal_counter(for_import: bool) -> str:
    return IMPORT_CEILING_MET_ON if for_import else CEILING_MET_ON
