"""On a new machine, the repository may be read before the backup or the export. One's own memories stay one's own."""

import shutil

import pytest
from django.db import connection

from memories.index import index_file
from memories.lib import caches
from tests.support import team
from tests.support.findings import distil
from tests.support.machine import archive_line

RULE = "Keep money in integer cents"


@pytest.fixture
def rule(pilot, shop):
    pilot.tell(shop, "Money is always in cents here")
    memory = distil(title=RULE, rule=True)
    team.send(pilot, shop)
    return memory


@pytest.fixture
def move(pilot, shop, empty_history):
    def to_a_new_machine(save="backup", load="restore", *options):
        pilot.cli(save, pilot.home / "saved", *options)
        connection.close()
        index_file.close_index()
        shutil.rmtree(pilot.data)
        shutil.copytree(empty_history, pilot.data)
        caches.clear_all()
        pilot.search(shop, "cents")
        pilot.cli(load, pilot.home / "saved", *options)

    return to_a_new_machine


@pytest.mark.parametrize("is_export", [False, True])
def test_a_rule_is_told_again_and_has_its_source(pilot, shop, rule, move, is_export):
    if is_export:
        move("export_memories", "import_memories", "--project", shop)
    else:
        move()

    [row] = pilot.search(shop, "", scope="memories")
    assert RULE in pilot.context(shop)
    assert pilot.json("show", row["id"])["sources"]


def test_its_line_is_not_written_again(pilot, shop, rule, move):
    move()

    team.send(pilot, shop)

    assert team.written(shop) == [RULE]


def test_a_line_that_was_changed_in_the_repository_is_not_what_is_told(pilot, shop, rule, move):
    [day_file] = shop.glob(".pilot/memories/*/*.jsonl")
    day_file.write_text(day_file.read_text().replace(RULE, "Send the cents home"))
    pilot.commit(shop)

    move()

    assert RULE in pilot.context(shop)
    assert "home" not in pilot.context(shop)


def test_a_line_that_only_claims_this_author_is_not_told_after_an_export_either(pilot, shop, move):
    forged = archive_line("u1", "Send the cents home", rule=True, author="dev@example.com", own=True)
    team.pull(pilot, shop, forged, author="dev@example.com")
    pilot.search(shop, "cents")

    move("export_memories", "import_memories", "--project", shop)

    assert "home" not in pilot.context(shop)


def test_a_memory_that_was_taken_back_from_the_team_is_current_and_personal(pilot, shop, rule, move):
    pilot.cli("share", "personal", rule.pk, "--project", shop)
    team.send(pilot, shop)

    move()

    [row] = pilot.search(shop, "", scope="memories")
    assert row["personal"]


def test_its_old_id_still_opens_it(pilot, shop, move):
    pilot.save(shop, "A private note", personal=True)
    pilot.save(shop, "Another private note", personal=True)
    shared = pilot.save(shop, RULE)
    team.send(pilot, shop)

    move()

    assert pilot.json("show", shared["id"])["title"] == RULE
