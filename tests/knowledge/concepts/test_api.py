"""Saving and reading concepts through the API and the command."""

import os

import pytest
from django.core.management import CommandError

from tests.support.bundles import HANDMADE, get, put, revise, save, write_concept, write_file


@pytest.fixture
def handmade(shop):
    return write_file(shop, "a/metric.md", HANDMADE)


def test_a_new_concept_is_personal_while_sharing_is_off(pilot, shop):
    assert save(pilot, shop, "money", type="Decision")["scope"] == "personal"
    assert not (shop / ".pilot").exists()


def test_sharing_puts_only_new_concepts_in_the_repository(pilot, shop):
    save(pilot, shop, "money", type="Decision")
    pilot.cli("share", "on", "--project", shop)
    assert save(pilot, shop, "tax", type="Decision")["scope"] == "project"
    assert revise(pilot, shop, "money", title="Money")["scope"] == "personal"


def test_both_bundles_may_have_the_same_id(pilot, shop):
    save(pilot, shop, "money", type="Decision", body="Mine")
    ours = save(pilot, shop, "money", type="Decision", body="Ours", scope="project")
    assert ours["also_in"] == "personal"
    assert get(pilot, shop, "money", scope="personal")["body"] == "Mine\n"
    origins = {row["origin"] for row in pilot.search(shop, "money")}
    assert origins == {"project", "personal"}


def test_the_scope_decides_between_two_files_at_the_same_revision(pilot, shop):
    mine = save(pilot, shop, "money", type="Decision")
    [personal_file] = pilot.data.glob("knowledge/*/money.md")
    write_file(shop, "money.md", personal_file.read_bytes())
    saved = save(pilot, shop, "money", title="Cash", scope="personal", expected_revision=mine["revision"])
    assert saved["scope"] == "personal"


def test_a_handmade_file_is_read_leniently(pilot, shop, handmade):
    concept = get(pilot, shop, "a/metric")
    assert concept["title"] == "no"
    assert concept["tags"] == ["a", "b"]
    assert concept["trust"] == "human-reviewed"
    assert concept["stale"] is True
    assert concept["links"] == ["b/one", "two"]
    assert concept["frontmatter"]["odd"] == ["1.10"]


def test_a_concept_in_version_0_1_has_its_timestamp_read(pilot, shop):
    write_concept(shop, "one.md", front="timestamp: 2025-05-28T22:53:05+00:00")
    assert get(pilot, shop, "one")["generated"] == {"by": "", "at": "2025-05-28T22:53:05.000Z"}


def test_a_programs_verification_is_machine_confirmed(pilot, shop):
    write_concept(shop, "one.md", front="verified: [{by: ci}]")
    assert get(pilot, shop, "one")["trust"] == "machine-confirmed"


def test_changing_one_value_keeps_every_other_byte(pilot, shop, handmade):
    body = get(pilot, shop, "a/metric")["body"]
    revise(pilot, shop, "a/metric", status="deprecated", body=body)
    assert handmade.read_bytes() == HANDMADE.replace("draft", "deprecated").encode()


@pytest.mark.parametrize("expected", [None, "an old revision"])
def test_a_save_without_the_current_revision_is_told_it(pilot, shop, handmade, expected):
    refused = put(pilot, shop, "a/metric", title="Late", expected_revision=expected)
    assert refused.status_code == 409
    assert get(pilot, shop, "a/metric")["revision"] in refused.json()["detail"]


def test_a_save_redacts_the_body(pilot, shop):
    saved = save(pilot, shop, "money", type="Decision", body="API_KEY=abcd1234efgh")
    assert saved["body"] == "API_KEY=[REDACTED]\n"


def test_a_save_redacts_a_nested_value_that_only_its_key_shows_to_be_secret(pilot, shop):
    saved = save(pilot, shop, "money", type="Decision", sources=[{"resource": "db", "password": "hunter2x9"}])
    assert saved["sources"] == [{"resource": "db", "password": "[REDACTED]"}]
    assert [place["field"] for place in saved["redacted"]] == ["sources"]


def test_a_memory_is_cited_by_its_uid(pilot, shop):
    memory = pilot.save(shop, "Cents")
    [source] = save(pilot, shop, "money", type="Decision", memories=[memory["id"]] * 2)["sources"]
    assert source["resource"] == f"pilot-memory:{memory['uid']}"


def test_a_caller_cannot_pass_for_a_person(pilot, shop):
    saved = save(pilot, shop, "money", type="Decision", agent="human:me")
    assert saved["generated"]["by"] == "pilot-memory/human:me"


@pytest.fixture
def outside(pilot, shop):
    """A folder with a concept, to which the bundle has a symbolic link."""
    folder = pilot.write("outside/x.md", "---\ntype: Note\n---\nzebra").parent
    bundle = write_concept(shop, "a.md").parent
    (bundle / "link").symlink_to(folder)
    return folder


def test_no_id_reaches_outside_the_bundle(pilot, shop, outside):
    for concept_id in ("../x", "%2Fetc/x", "link/x", "link/new", "index", "a/.git/x", "a%00b"):
        assert put(pilot, shop, concept_id, type="Note", scope="project").status_code == 422
        assert pilot.api("GET", f"/knowledge/{concept_id}", cwd=shop).status_code == 422
    assert os.listdir(outside) == ["x.md"]


def test_search_follows_no_link_out_of_the_bundle(pilot, shop, outside):
    assert not pilot.search(shop, "zebra")


def test_the_command_cites_a_memory_by_the_start_of_its_uid(pilot, shop):
    uid = pilot.save(shop, "Cents")["uid"]
    pilot.cli("knowledge", "save", "money", "--type", "Decision", "--memory", uid[:16], "--project", shop)
    assert uid in get(pilot, shop, "money")["sources"][0]["resource"]


def test_a_bad_date_is_refused_in_plain_words(pilot, shop):
    with pytest.raises(CommandError, match=r"^stale_after: give an instant"):
        pilot.cli("knowledge", "save", "money", "--type", "Decision", "--stale-after", "soon", "--project", shop)
