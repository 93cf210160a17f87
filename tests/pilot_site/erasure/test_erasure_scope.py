"""What else goes when something is erased, what must stay, and which leftovers are named."""

import pytest
from django.db import connection

from capture.models import Evidence, Session
from memories.archives import incoming
from memories.index import index_file
from memories.lib.errors import NotFound
from memories.models import Memory, Project, Recall, Retraction, Source
from memories.projects.resolver import checkout_for
from pilot_site.erasure import cleanup, deletion
from tests.support.findings import distil

SAYING = "The door code is zanzibar"
FACT = "The alarm code is mozambique"
INNOCENT = "The lights are off tonight"


@pytest.fixture
def elsewhere(pilot):
    path = pilot.folder / "elsewhere"
    path.mkdir()
    return path


def evidence():
    return list(Evidence.objects.order_by("pk").values_list("text", flat=True))


def excerpts():
    return list(Source.objects.order_by("pk").values_list("excerpt", flat=True))


def purge(pilot, memory_id):
    return pilot.json("forget", memory_id, "--purge")["copies"]


def test_a_purge_takes_the_cited_evidence_and_its_repeats(pilot, folder):
    pilot.post(folder, ("prompt", SAYING), ("reply", INNOCENT), ("reply", SAYING))
    purge(pilot, distil().pk)
    assert evidence() == [INNOCENT]


def test_a_purge_takes_evidence_that_has_any_part_of_the_memory_in_its_own_project(pilot, folder, elsewhere):
    pilot.tell(folder, f"Note: {SAYING}", f"Note: {FACT}", "Open up!", INNOCENT)
    pilot.tell(elsewhere, f"There too: {SAYING}", session="s2")
    saved = pilot.save(folder, "Open up!", SAYING, facts=[FACT])
    purge(pilot, saved["id"])
    assert evidence() == [INNOCENT, f"There too: {SAYING}"]


def test_a_purge_blanks_another_memorys_excerpt_whose_evidence_was_pruned(pilot, folder):
    pilot.tell(folder, f"Note: {SAYING}")
    distil()
    Evidence.objects.all().delete()
    purge(pilot, pilot.save(folder, SAYING)["id"])
    assert excerpts() == [Source.ERASED]


def test_a_purge_clears_the_goal_of_a_session_whose_evidence_was_pruned(pilot, folder):
    pilot.tell(folder, SAYING)
    memory = distil()
    Evidence.objects.all().delete()
    purge(pilot, memory.pk)
    assert list(Session.objects.values_list("goal", "last_prompt")) == [("", "")]


def test_a_purge_takes_only_exact_copies_in_its_own_project(pilot, folder, elsewhere):
    for project, narrative in [(folder, SAYING), (folder, SAYING), (folder, INNOCENT), (elsewhere, SAYING)]:
        pilot.save(project, "Doors", narrative)
    memories = Memory.objects.order_by("pk")
    purge(pilot, memories.first().pk)
    assert [memory.purged for memory in memories.all()] == [True, True, False, False]


def test_the_text_of_an_exact_copy_is_left_nowhere(pilot, folder):
    first, _ = pilot.save(folder, SAYING), pilot.save(folder, SAYING)
    purge(pilot, first["id"])
    assert not pilot.files_holding("zanzibar")


def test_a_purge_names_the_versions_before_and_after(pilot, folder):
    first = pilot.save(folder, "First")["id"]
    second = pilot.save(folder, "Second", supersedes=[first])["id"]
    third = pilot.save(folder, "Third", supersedes=[second])["id"]
    assert purge(pilot, second)["memories"] == [first, third]


def test_memories_that_quote_erased_evidence_are_named(pilot, folder):
    pilot.tell(folder, SAYING)
    in_title = pilot.save(folder, f"{SAYING}, it seems")["id"]
    pilot.save(folder, INNOCENT)
    in_narrative = pilot.save(folder, "Doors", f"{SAYING}, it seems")["id"]
    assert pilot.json("forget", "e1")["copies"]["memories"] == [in_title, in_narrative]


def test_every_stray_file_that_has_the_text_is_named(pilot, folder):
    pilot.tell(folder, SAYING)
    contents = {"a.txt": SAYING, "logs/old/b.txt": f"So: {SAYING}", "empty.txt": "", "other.txt": INNOCENT}
    (pilot.data / "logs/old").mkdir()
    for name, text in contents.items():
        (pilot.data / name).write_text(text)
    named = pilot.json("forget", "e1")["copies"]["files"]
    assert sorted(named) == [str(pilot.data / "a.txt"), str(pilot.data / "logs/old/b.txt")]


def test_a_backup_is_named_only_if_it_has_the_text(pilot, folder):
    pilot.tell(folder, INNOCENT)
    pilot.cli("backup", pilot.home / "before.zip")
    pilot.tell(folder, SAYING)
    pilot.cli("backup", pilot.home / "after.zip")
    assert pilot.json("forget", "e2")["copies"]["backups"] == [str(pilot.home / "after.zip")]


def test_the_day_file_and_commit_of_a_purged_memory_are_named(pilot, shop):
    saved = pilot.save(shop, SAYING)
    pilot.cli("share", "on", "--project", shop)
    pilot.commit(shop)
    commit = pilot.git(shop, "log", "-1", "--format=%h")
    pilot.commit(shop, {".pilot/memories/other@example.com/2026-08-10.jsonl": "\n"})
    [day_file] = shop.glob(".pilot/memories/dev*/*.jsonl")
    copies = purge(pilot, saved["id"])
    assert (copies["files"], copies["commits"]) == ([str(day_file)], [commit])


def test_erasing_evidence_takes_its_repeats_in_the_session_unless_they_are_short(pilot, folder):
    pilot.post(folder, ("prompt", SAYING), ("reply", SAYING), ("prompt", "Go on"), ("prompt", "Go on"))
    pilot.cli("forget", "e1")
    pilot.cli("forget", "e3")
    assert evidence() == ["Go on"]


def test_a_memory_goes_with_the_last_of_its_sources(pilot, folder):
    pilot.tell(folder, SAYING, FACT)
    memory = distil(evidence=[1, 2])
    pilot.cli("forget", "e1")
    assert pilot.json("forget", "e2")["memories"] == [memory.pk]


def test_a_memory_that_someone_saved_stays_when_its_only_source_is_erased(pilot, folder):
    pilot.tell(folder, SAYING)
    distil()
    Memory.objects.update(session="")
    assert pilot.json("forget", "e1")["memories"] == []


def test_erasing_a_session_takes_a_memory_whose_evidence_was_pruned(pilot, folder):
    pilot.tell(folder, SAYING)
    distil()
    Evidence.objects.all().delete()
    pilot.tell(folder, INNOCENT)
    assert pilot.cli("forget", "s1").startswith("Erased s1: 1 piece of evidence and 1 memory.")


def test_erasing_a_session_names_its_prompts_in_other_sessions(pilot, folder):
    pilot.tell(folder, SAYING)
    pilot.tell(folder, INNOCENT, f"Again: {SAYING}", session="s2")
    assert pilot.json("forget", "s1")["copies"]["evidence"] == ["e3"]


def test_erasing_a_project_leaves_no_branch_name_reason_or_recall(pilot, shop):
    pilot.git(shop, "switch", "-c", "zanzibar")
    saved = pilot.save(shop, "Doors")
    pilot.search(shop, "doors")
    pilot.cli("forget", saved["id"], "--reason", "zanzibar")
    pilot.cli("forget", "--project", shop, "--all", "--yes")
    assert not pilot.files_holding("zanzibar")
    assert not Recall.objects.exists()


def test_erasing_a_project_leaves_the_other_projects_alone(pilot, folder, shop):
    pilot.save(folder, "Gone")
    pilot.tell(shop, INNOCENT)
    pilot.cli("forget", pilot.save(shop, "Kept")["id"], "--reason", "Outdated")
    Project.objects.update(sharing=True)
    erased = pilot.json("forget", "--project", folder, "--all", "--yes")
    assert (erased["evidence"], len(erased["memories"])) == (0, 1)
    assert Project.objects.get(sharing=True).name == "shop"
    assert Memory.objects.get(branch="main").title == "Kept"
    assert Retraction.objects.get(branch="main").reason == "Outdated"
    assert evidence() == [INNOCENT]


@pytest.mark.parametrize("field", ["imported", "exited", "erased"])
def test_this_session_is_never_one_that_is_over(pilot, folder, field):
    pilot.tell(folder, SAYING)
    Session.objects.update(**{field: True})
    with pytest.raises(NotFound):
        deletion.find_calling_session(checkout_for(str(folder)), "other", "")


def test_this_session_is_never_another_agents_or_another_projects(pilot, folder, elsewhere):
    pilot.tell(folder, SAYING, agent="claude")
    pilot.tell(elsewhere, SAYING)
    with pytest.raises(NotFound):
        deletion.find_calling_session(checkout_for(str(folder)), "other", "")


def test_this_session_is_the_one_in_the_middle_of_a_turn(pilot, folder):
    pilot.tell(folder, SAYING, session="working")
    pilot.tell(folder, INNOCENT, session="idle")
    Session.objects.update(phase=Session.Phase.IDLE)
    Session.objects.filter(key="working").update(phase=Session.Phase.WORKING)
    assert deletion.find_calling_session(checkout_for(str(folder)), "other", "").key == "working"


def test_a_named_session_is_found_after_the_agent_has_moved_to_another_project(pilot, folder, elsewhere):
    pilot.tell(folder, SAYING)
    pilot.tool(elsewhere, "forget_memory", id="this session", session="s1")
    assert evidence() == []


@pytest.mark.parametrize("name", ["history", "index"])
@pytest.mark.parametrize(("free_kib", "is_rewritten"), [(0, False), (2000, True)])
def test_a_database_is_rewritten_only_when_much_of_it_is_free(name, free_kib, is_rewritten):
    connection.ensure_connection()
    db = index_file.connect_to_index() if name == "index" else connection.connection
    db.execute("CREATE TABLE kept AS SELECT zeroblob(100000)")
    db.execute(f"CREATE TABLE dropped AS SELECT zeroblob({free_kib} * 1024)")
    db.execute("DROP TABLE dropped")
    cleanup.vacuum_databases()
    [free_pages] = db.execute("PRAGMA freelist_count").fetchone()
    assert (free_pages == 0) == is_rewritten


@pytest.fixture
def withdraw(pilot, folder):
    """Say what reading a coworker's purge would, of a memory that is in the index."""
    pilot.save(folder, SAYING)
    pilot.search(folder, "zanzibar")
    memory = Memory.objects.get()
    return lambda: incoming.erasure_requested.send(Project, project=memory.project, uids={memory.uid})


def test_a_command_cleans_up_a_withdrawn_memory_at_once(pilot, withdraw):
    withdraw()
    assert not pilot.files_holding("zanzibar")


def test_the_server_cleans_up_a_withdrawn_memory_in_the_background(pilot, withdraw, queue):
    withdraw()
    assert "finish_project_erasures" in queue.waiting()
    queue.drain()
    assert not pilot.files_holding("zanzibar")


def test_a_purge_erases_the_text_for_good_and_names_the_copies(pilot, shop):
    pilot.provider("claude")
    pilot.tell(shop, "LESSON zanzibar")
    assert pilot.search(shop, "zanzibar")
    pilot.cli("flush")
    assert pilot.search(shop, "zanzibar")
    pilot.cli("share", "on", "--project", shop)
    pilot.commit(shop)
    pilot.cli("backup", backup := pilot.home / "backup.zip")
    pilot.cli("export_memories", export := pilot.home / "all.jsonl", "--project", shop)
    said = pilot.cli("forget", 1000001, "--purge")
    assert str(backup) in said and pilot.git(shop, "log", "-1", "--format=%h") in said
    assert not pilot.files_holding("zanzibar")
    pilot.cli("restore", backup)
    pilot.cli("import_memories", export, "--project", pilot.repository("second"))
    assert not pilot.search(shop, "zanzibar", include_inactive=True) and not pilot.files_holding("zanzibar")


def test_a_purge_leaves_other_memories_that_cite_the_same_and_names_them(pilot, shop):
    pilot.provider("claude", findings=[{"type": "bugfix", "title": "Sibling", "narrative": "", "evidence": [1]}])
    pilot.tell(shop, "LESSON cents")
    pilot.cli("flush")
    assert pilot.json("forget", 1000002, "--purge")["copies"]["memories"] == [1000001]
    assert [source["excerpt"] for source in pilot.json("show", 1000001)["sources"]] == ["[erased]"]
