"""When documents get their vectors: in a command, in the server, and after the model has changed."""

from dataclasses import replace

import pytest

from capture.models import Evidence
from memories.index import embedding, index_file, indexer, model_files, vectors
from memories.lib import caches
from memories.models import Project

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


def test_the_most_recent_evidence_is_embedded_first(pilot, shop, model, monkeypatch):
    pilot.post(shop, ("prompt", BILLED_TWICE), session="recent", at="2026-03-02T00:00:00Z")
    pilot.post(shop, ("prompt", "The logo is blurry"), session="old", at="2026-03-01T00:00:00Z")
    monkeypatch.setattr(vectors, "DOCUMENTS_PER_BATCH", 1)
    vectors.embed_newest.call_local(indexer.updated_part(Project.objects.get(), history=True).id)
    query = "SELECT document FROM vectors ORDER BY id LIMIT 1"
    [first] = index_file.connect_to_index().execute(query).fetchone()
    assert index_file.read_passages([first]) == {first: BILLED_TWICE}


def test_only_the_first_keywords_of_a_reply_are_embedded(pilot, shop, model):
    opening = " ".join(f"{letter}ook" for letter in "bcdfghjklmnpqrstvwxz")
    for session, ending in enumerate(["and then the invoices", "and then the logo"]):
        pilot.tell(shop, f"{opening} {ending}", kind="reply", session=str(session))
    pilot.cli("reindex")
    stored = index_file.connect_to_index().execute("SELECT count(*), count(DISTINCT vector) FROM vectors")
    assert stored.fetchone() == (2, 1)


def test_the_model_gives_the_vectors_of_the_published_file(model):
    import onnxruntime

    ours = embedding.load_model()
    weights, _ = model_files.cached_files()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    plain = replace(ours, session=onnxruntime.InferenceSession(weights, options, providers=["CPUExecutionProvider"]))
    assert ours.embed(BILLED_TWICE).tolist() == plain.embed(BILLED_TWICE).tolist()


def test_a_subagents_report_is_found_by_words_alone(pilot, shop, model):
    pilot.tell(shop, BILLED_TWICE, kind="reply")
    Evidence.objects.update(subagent=True)
    assert "with 0 vectors" in pilot.cli("reindex")
    assert pilot.titles(shop, "billed") == [BILLED_TWICE]
