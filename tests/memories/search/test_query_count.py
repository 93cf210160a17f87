"""What every search pays for, whatever it finds."""

from django.db import connection
from django.test.utils import CaptureQueriesContext

MAX_QUERIES = 13


def test_a_search_of_memories_asks_the_database_little(pilot, shop):
    for number in range(20):
        pilot.save(shop, f"Cents {number}")
    pilot.search(shop, "cents")
    with CaptureQueriesContext(connection) as queries:
        assert len(pilot.search(shop, "cents")) == 10
    assert len(queries) <= MAX_QUERIES
