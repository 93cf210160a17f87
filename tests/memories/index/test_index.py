"""The index: how it keeps up, and how it recovers."""

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from memories.index import indexer, vectors
from memories.index.index_file import close_index, connect_to_index
from memories.models import Project
from memories.search import scopes
from memories.search.parameters import Condition
from tests.support.damage import delete, empty

CHANGE_COUNTER = slice(24, 28)  # in SQLite's header; a connection rereads the file when it changes
PAGE_BYTES = 4096


@pytest.fixture
def index_file(pilot, shop):
    """With one memory in it."""
    pilot.save(shop, "Cents in v2")
    pilot.search(shop, "cents")
    return pilot.data / "index.sqlite3"


def overwrite(path):
    path.write_bytes(b"x" * 9000)


def scribble_after_the_first_page(path):
    content = bytearray(path.read_bytes())
    content[CHANGE_COUNTER] = b"\xff" * 4
    content[PAGE_BYTES:] = b"\xff" * (len(content) - PAGE_BYTES)
    path.write_bytes(content)


@pytest.mark.parametrize("damage", [delete, empty, overwrite, scribble_after_the_first_page])
def test_a_lost_index_is_rebuilt(pilot, shop, index_file, damage):
    damage(index_file)
    assert pilot.titles(shop, "cents") == ["Cents in v2"]


@pytest.mark.parametrize("table", ["texts", "unembedded", "words_1", "words_1_data"])
def test_an_index_that_has_lost_a_table_is_rebuilt(pilot, shop, index_file, table):
    connect_to_index().execute(f"DROP TABLE {table}")
    close_index()
    assert pilot.titles(shop, "v2") == ["Cents in v2"]


@pytest.fixture
def faulty_query(index_file, monkeypatch):
    monkeypatch.setattr(scopes, "filter_condition", lambda *arguments: Condition("no_such_column", [], is_narrow=False))


def test_an_internal_error_is_not_an_empty_result(pilot, shop, faulty_query):
    assert pilot.api("GET", "/search", cwd=shop, query="cents").status_code >= 500


def test_an_error_in_a_query_leaves_the_index_alone(pilot, shop, faulty_query):
    project = Project.objects.get()
    build = indexer.project_part(project).build
    pilot.api("GET", "/search", cwd=shop, query="cents")
    assert indexer.project_part(project).build == build


def test_indexing_a_save_does_not_look_at_other_projects(pilot, shop):
    def queries_after_a_save():
        vectors.embed_all()
        pilot.save(shop, "Cents")
        with CaptureQueriesContext(connection) as captured:
            vectors.embed_all()
        return len(captured)

    alone = queries_after_a_save()
    pilot.save(pilot.repository("blog"), "Cents")
    assert queries_after_a_save() == alone


def test_an_index_with_a_damaged_text_is_rebuilt(pilot, shop, index_file):
    connect_to_index().execute("UPDATE texts SET packed = x'00'")
    assert pilot.titles(shop, "v2") == ["Cents in v2"]


def test_the_index_keeps_no_plain_copy_of_a_text(pilot, shop):
    sentence = "refunds go back to the card that paid for the order"
    pilot.tell(shop, f"{sentence}. " * 3)
    pilot.search(shop, "refunds")
    assert sentence in pilot.compressed_texts()
    assert sentence.encode() not in (pilot.data / "index.sqlite3").read_bytes()


def test_a_deleted_text_leaves_none_of_its_words(pilot, shop):
    pilot.tell(shop, "The zebraCrossing at Straße 語学")
    [row] = pilot.search(shop, "zebra")
    pilot.cli("forget", row["id"])
    part = indexer.updated_part(Project.objects.get(), history=True)
    assert part.db.execute(f"SELECT term FROM {part.terms_table}").fetchall() == []
