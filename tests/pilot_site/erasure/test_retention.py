"""The daily pruning of what is no longer needed."""

from unittest.mock import Mock

import pytest

from capture.evidence import bounds
from capture.models import Evidence
from memories.models import Change
from pilot_site.erasure import retention


def test_pruning_drops_the_changes_of_deleted_evidence_except_the_newest(pilot):
    pilot.save(pilot.home, "Cents")
    pilot.tell(pilot.home, "Deleted", "Kept", "Deleted last")
    Evidence.objects.exclude(text="Kept").delete()
    retention.prune_expired_data()
    changes = Change.objects.order_by("ref").values_list("kind", "ref")
    assert list(changes) == [("evidence", 2), ("evidence", 3), ("memory", 1000001)]


@pytest.mark.parametrize(
    "step",
    [
        "capture.evidence.bounds.prune_history",
        "memories.index.indexer.drop_orphaned_parts",
        "pilot_site.erasure.cleanup.vacuum_databases",
    ],
)
def test_pruning_takes_each_of_its_steps(monkeypatch, step):
    mock = Mock()
    monkeypatch.setattr(step, mock)
    retention.prune_expired_data()
    mock.assert_called()


def test_the_bound_on_the_history_returns_space_and_keeps_excerpts(pilot, shop, monkeypatch):
    def size():
        return sum(path.stat().st_size for path in pilot.data.glob("history.sqlite3*"))

    pilot.provider("claude")
    said = ["LESSON cents", *(f"{n} " + "filler " * 4000 for n in range(30))]
    pilot.tell(shop, *said)
    pilot.cli("flush")
    before = size()
    monkeypatch.setattr(bounds, "HISTORY_BYTES", 1)
    retention.prune_expired_data()
    assert not Evidence.objects.exists() and size() < before / 2
    [source] = pilot.json("show", 1000001)["sources"]
    assert source["excerpt"] == "LESSON cents" and "id" not in source
    assert pilot.tell(shop, *said)["accepted"] == 0 and pilot.titles(shop) == ["cents"]
