"""Saving, reading and finding concepts through the API."""

import os
import sys

import pytest
from django.core.management import CommandError

from knowledge.bundles import sync
from pilot_site.erasure import retention
from tests.support.bundles import HANDMADE, get, put, revise, save, write_concept, write_file
from tests.support.machine import eventually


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


def test_search_marks_a_concept_that_is_not_current(pilot, shop):
    write_concept(shop, "metric.md", front="status: deprecated\nstale_after: 2020-01-01")
    assert "deprecated, stale" in pilot.cli("knowledge", "search", "metric", "--project", shop)


@pytest.mark.parametrize("expected", [None, "an old revision"])
def test_a_save_without_the_current_revision_is_told_it(pilot, shop, handmade, expected):
    refused = put(pilot, shop, "a/metric", title="Late", expected_revision=expected)
    assert refused.status_code == 409
    assert get(pilot, shop, "a/metric")["revision"] in refused.json()["detail"]


def test_a_save_redacts_the_body(pilot, shop):
    saved = save(pilot, shop, "money", type="Decision", body="API_KEY=abcd1234efgh")
    assert saved["body"] == "API_KEY=[REDACTED]\n"


def test_a_memory_is_cited_by_its_uid(pilot, shop):
    memory = pilot.save(shop, "Cents")
    [source] = save(pilot, shop, "money", type="Decision", memories=[memory["id"]] * 2)["sources"]
    assert source["resource"] == f"pilot-memory:{memory['uid']}"


def test_a_caller_cannot_pass_for_a_person(pilot, shop):
    saved = save(pilot, shop, "money", type="Decision", agent="human:me")
    assert saved["generated"]["by"] == "pilot-memory/human:me"


def test_saves_add_to_what_a_person_wrote_in_the_reserved_files(pilot, shop):
    index = write_file(shop, "index.md", "# Mine\n\nBy hand.\n")
    log = write_file(shop, "log.md", "# Log\n\n## 2020-01-01\n* By hand\n")
    save(pilot, shop, "d/money", type="Decision", title="A [b]: 1.10", scope="project")
    pilot.cli("knowledge", "deprecate", "d/money", "--project", shop)

    assert index.read_text().startswith("# Mine\n\nBy hand.\n")
    assert index.read_text().count("* [A \\[b\\]: 1.10](d/money.md)") == 1
    entries = [line.partition(":")[0] for line in log.read_text().splitlines() if line.startswith("*")]
    assert entries == ["* **Deprecation**", "* **Creation**", "* By hand"]
    assert "0 errors, 0 pieces" in pilot.cli("knowledge", "validate", "--project", shop)


def test_no_id_reaches_outside_the_bundle(pilot, shop):
    outside = pilot.write("outside/x.md", "---\ntype: Note\n---\nzebra").parent
    bundle = write_concept(shop, "a.md").parent
    (bundle / "link").symlink_to(outside)
    for concept_id in ("../x", "%2Fetc/x", "link/x", "link/new", "index", "a/.git/x", "a%00b"):
        assert put(pilot, shop, concept_id, type="Note", scope="project").status_code == 422
        assert pilot.api("GET", f"/knowledge/{concept_id}", cwd=shop).status_code == 422
    assert not pilot.search(shop, "zebra")
    assert os.listdir(outside) == ["x.md"]


def test_a_passage_deep_in_a_long_concept_is_found(pilot, shop):
    filler = "".join(f"Filler {number}.\n\n" for number in range(1000))
    write_concept(shop, "long.md", filler + "The zebra rule.")
    [row] = pilot.search(shop, "zebra")
    assert "zebra rule" in row["snippet"]


def test_a_concept_is_found_only_from_its_own_checkout(pilot, shop):
    pilot.git(shop, "worktree", "add", "../tree")
    write_concept(shop, "a.md", "zebra")
    assert pilot.titles(shop, "zebra") == ["a"]
    assert pilot.titles(pilot.folder / "tree", "zebra") == []


def test_a_deleted_concept_is_no_longer_found(pilot, shop):
    file = write_concept(shop, "a.md", "zebra")
    assert pilot.titles(shop, "zebra") == ["a"]
    file.unlink()
    assert pilot.titles(shop, "zebra") == []


def test_a_concept_without_a_time_is_dated_by_its_file(pilot, shop):
    file = write_concept(shop, "a.md", "zebra")
    os.utime(file, (0, 1_600_000_000))
    [row] = pilot.search(shop, "zebra")
    assert row["created_at"] == "2020-09-13T12:26:40.000Z"


def search_for_zebras(pilot, shop):
    return pilot.ok("GET", "/search", cwd=shop, query="zebra", scope="knowledge")


@pytest.fixture
def too_many_to_read_at_once(shop, monkeypatch):
    monkeypatch.setattr(sync, "INLINE_FILES", 1)
    write_concept(shop, "a.md", "zebra")
    write_concept(shop, "b.md", "zebra")


def test_the_server_reads_a_few_changed_files_at_once(pilot, shop, queue):
    write_concept(shop, "a.md", "zebra")
    assert len(search_for_zebras(pilot, shop)["results"]) == 1
    assert "synchronize" not in queue.waiting()


def test_the_server_queues_many_changed_files(pilot, shop, queue, too_many_to_read_at_once):
    answer = search_for_zebras(pilot, shop)
    assert answer["results"] == []
    assert "still being read" in " ".join(answer["notices"])
    queue.drain()
    assert len(search_for_zebras(pilot, shop)["results"]) == 2


def test_a_command_reads_many_changed_files_at_once(pilot, shop, too_many_to_read_at_once):
    answer = search_for_zebras(pilot, shop)
    assert len(answer["results"]) == 2
    assert "still being read" not in " ".join(answer["notices"])


@pytest.mark.slow
def test_a_real_server_reads_many_changed_files_in_the_background(pilot, shop):
    def search():
        _, answer = pilot.http("GET", "/search", cwd=shop, query="zebra")
        return answer

    for number in range(sync.INLINE_FILES + 10):
        write_concept(shop, f"c{number}.md", "zebra")
    pilot.run("start")
    assert "still being read" in search()["notices"][0]
    eventually(lambda: search()["results"])


def watch_concept_files():
    """A list that gets each concept file or folder which this process opens from now on."""
    opened = []

    def note(event, arguments):
        if event in ("open", "os.scandir") and ".pilot/knowledge" in str(arguments[0]):
            opened.append(arguments[0])

    sys.addaudithook(note)
    return opened


def do_routine_work(pilot, shop):
    finding = {"type": "bugfix", "title": "zebra", "narrative": "", "evidence": [1], "files": [".pilot/knowledge/a.md"]}
    pilot.provider("claude", findings=[finding])
    pilot.tell(shop, "The zebra in .pilot/knowledge/a.md")
    for command in ("flush", "status", "reindex", "backup"):
        pilot.cli(command)
    pilot.cli("share", "on", "--project", shop)
    pilot.cli("export_memories", "x.jsonl", "--project", shop)
    pilot.cli("import_memories", "x.jsonl", "--project", shop)
    retention.prune_expired_data()
    pilot.context(shop, prompt="what about zebra stripes here")
    console = pilot.browser()
    for page in ("/", "/?q=zebra", "/status/"):
        assert console.get(page).status_code == 200


def test_routine_work_opens_no_concept(pilot, shop):
    write_concept(shop, "a.md", "zebra")
    assert pilot.search(shop, "zebra")
    write_concept(shop, "b.md", "zebra")
    opened = watch_concept_files()
    do_routine_work(pilot, shop)
    assert opened == []
    assert len(search_for_zebras(pilot, shop)["results"]) == 2
    assert opened != []


def test_the_command_cites_a_memory_by_the_start_of_its_uid(pilot, shop):
    uid = pilot.save(shop, "Cents")["uid"]
    pilot.cli("knowledge", "save", "money", "--type", "Decision", "--memory", uid[:16], "--project", shop)
    assert uid in get(pilot, shop, "money")["sources"][0]["resource"]


def test_a_bad_date_is_refused_in_plain_words(pilot, shop):
    with pytest.raises(CommandError, match=r"^stale_after: give an instant"):
        pilot.cli("knowledge", "save", "money", "--type", "Decision", "--stale-after", "soon", "--project", shop)
