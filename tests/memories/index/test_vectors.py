"""When documents get their vectors: in a command, in the server, and after the model has changed."""

import pytest

from memories.index import embedding, vectors
from memories.lib import caches

BILLED_TWICE = "Customers were billed twice for one purchase"
IN_OTHER_WORDS = "duplicate payment charge"


def test_a_changed_model_makes_the_vectors_again(pilot, shop, model, monkeypatch):
    pilot.save(shop, BILLED_TWICE)
    assert pilot.titles(shop, IN_OTHER_WORDS) == [BILLED_TWICE]
    monkeypatch.setattr(embedding, "RECIPE", "next")
    monkeypatch.setattr(vectors, "SCALE", -vectors.SCALE)  # such vectors point the other way
    caches.clear_all()
    assert pilot.titles(shop, IN_OTHER_WORDS) == []


@pytest.fixture
def unembedded(pilot, shop, model):
    """A memory with no vector. List this before `queue`, so that saving it queues no task."""
    pilot.save(shop, BILLED_TWICE)


def test_the_server_leaves_missing_vectors_to_a_task(pilot, shop, unembedded, queue):
    assert pilot.titles(shop, "billed") == [BILLED_TWICE]
    assert vectors.vector_counts() == (0, 1)
    assert "embed_newest" in queue.waiting()


def test_the_servers_task_goes_on_to_other_projects(pilot, shop, model, request):
    pilot.save(shop, BILLED_TWICE)
    pilot.save(pilot.repository("blog"), "The logo is blurry")
    queue = request.getfixturevalue("queue")
    pilot.search(shop, "billed")
    queue.drain()
    assert vectors.vector_counts() == (2, 2)


def test_the_server_queues_no_embedding_when_none_is_missing(pilot, shop, unembedded, queue):
    vectors.embed_all()
    assert pilot.titles(shop, IN_OTHER_WORDS) == [BILLED_TWICE]
    assert "embed_newest" not in queue.waiting()
