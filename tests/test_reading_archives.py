"""The short cuts that reading archives takes give what the long way gives."""

import time

import pytest
from django.utils import timezone
from hypothesis import given
from hypothesis import strategies as st

from memories import bulk, git, text
from memories.models import Memory, Origin, Project
from memories.redaction import MARK, PREFIXED, places, redact, shapes
from memories.sharing import incoming, watching
from tests.machine import archive_line

THEIRS = ".pilot/memories/other@example.com/2026-08-10.jsonl"
LATER = ".pilot/memories/other@example.com/2026-08-11.jsonl"
TICK_SECONDS = 0.02  # of the clock that file times come from


@pytest.fixture
def titles(pilot, monkeypatch):
    """Searches a checkout, and leaves it watched as one that has long been quiet."""
    monkeypatch.setattr(watching, "QUIET_SECONDS", 0)

    def search(folder):
        time.sleep(TICK_SECONDS)
        found = pilot.titles(folder)
        assert pilot.titles(folder) == found and watching.watcher_of(str(folder)).watch
        return sorted(title.removeprefix("Lesson ") for title in found)

    return search


def test_git_is_not_read_again_while_nothing_changes(pilot, shop, titles, monkeypatch):
    pilot.commit(shop, {THEIRS: archive_line("a")})
    titles(shop)
    checkout = Project.objects.get().checkouts.get()
    monkeypatch.delattr(git, "at")
    assert incoming.keep_up(checkout) == ""


def test_a_file_that_has_just_changed_is_not_trusted_to_show_its_next_change(pilot, shop):
    pilot.commit(shop, {THEIRS: archive_line("a")})
    assert pilot.titles(shop) == ["Lesson a"] and not watching.watcher_of(str(shop)).watch


def test_the_next_search_notices_a_new_an_edited_and_a_removed_day_file(shop, titles):
    assert titles(shop) == []
    (shop / THEIRS).parent.mkdir(parents=True)
    assert titles(shop) == []
    (shop / THEIRS).write_text(archive_line("a"))
    assert titles(shop) == ["a"]
    (shop / THEIRS).write_text(archive_line("b"))
    assert titles(shop) == ["b"]
    (shop / THEIRS).unlink()
    assert titles(shop) == []


@pytest.mark.parametrize("stat_files", [0, 300])
def test_the_next_search_notices_a_checkout(pilot, shop, titles, monkeypatch, stat_files):
    monkeypatch.setattr(watching, "STAT_FILES", stat_files)
    pilot.commit(shop, {THEIRS: archive_line("a")})
    pilot.git(shop, "checkout", "-b", "idea")
    pilot.commit(shop, {THEIRS: archive_line("a") + archive_line("b")})
    assert titles(shop) == ["a", "b"]
    pilot.git(shop, "checkout", "main")
    assert titles(shop) == ["a"]


@pytest.mark.parametrize("default", ["main", "release/2"])
def test_the_next_search_in_a_worktree_notices_a_fetch(pilot, shop, titles, default):
    pilot.git(shop, "branch", "-M", default)
    pilot.git(pilot.folder, "clone", shop, clone := pilot.folder / "clone")
    pilot.git(clone, "worktree", "add", tree := pilot.folder / "tree")
    assert titles(tree) == []
    for path, expected in [(THEIRS, ["0"]), (LATER, ["0", "1"])]:
        pilot.commit(shop, {path: archive_line(expected[-1])})
        pilot.git(clone, "fetch")
        assert titles(tree) == expected


def test_a_line_is_retired_by_what_was_read_before_it(pilot, shop):
    claim = "The queue keeps its jobs in Redis"
    earlier = [
        archive_line("retraction", retracts="forgotten"),
        archive_line("correction", supersedes=["replaced", "first"], createdAt="2026-09-01T00:00:00Z"),
        archive_line("first", claim, narrative=""),
    ]
    pilot.commit(shop, {THEIRS: "".join(earlier)})
    assert pilot.titles(shop) == ["Lesson correction"]
    later = [archive_line("forgotten"), archive_line("replaced"), archive_line("repeat", claim, narrative="")]
    pilot.commit(shop, {LATER: "".join(later) + archive_line("new")})
    assert sorted(pilot.titles(shop)) == ["Lesson correction", "Lesson new"]


def test_rows_made_in_bulk_are_as_the_orm_makes_them():
    ours, theirs = Project.objects.create(), Project.objects.create()
    now = timezone.now()
    samples = [
        {"uid": "a", "title": "Größe", "facts": ["é", '"'], "anchors": {"a.py": {"names": []}}, "created_at": now},
        {"uid": "b", "origin": Origin.SHARED, "rule": True, "gist": -(2**63), "created_at": now},
    ]
    bulk.create([bulk.build(Memory, project_id=ours.pk, **sample) for sample in samples])
    Memory.objects.bulk_create(Memory(project=theirs, **sample) for sample in samples)
    columns = [field.attname for field in Memory._meta.concrete_fields if field.name not in ("id", "project")]
    stored = [list(project.memory_set.order_by("uid").values(*columns)) for project in (ours, theirs)]
    assert stored[0] == stored[1]


def test_rows_made_in_bulk_know_their_ids_and_share_no_default():
    project = Project.objects.create()
    memories = [bulk.build(Memory, project_id=project.pk, id=pk) for pk in (None, 9_000_000, None, 7)]
    bulk.create(memories)
    assert [memory.pk for memory in memories] == [9_000_001, 9_000_000, 9_000_002, 7]
    assert dict(Memory.objects.values_list("pk", "uid")) == {memory.pk: memory.uid for memory in memories}
    assert memories[0].facts is not memories[1].facts


PIECES = [" ", "\n", "\\n", "é", "\x00", "\x1b[0m", "\ud800", "`", "<private>", "</PRIVATE>", "xoxb-", "eyJ", ".", "-"]
tokens = st.from_regex(r"xox[abp]-[\w-]{8,12}|eyJ[a-z]{7,9}\.ab\.c?|sk_test_[0-9]{9,11}", fullmatch=True)


@given(st.lists(st.sampled_from(PIECES) | tokens | st.text(max_size=5)).map("".join))
def test_the_quick_checks_before_scrubbing_skip_nothing(sample):
    shown = text.CONTROLS.sub("", text.ESCAPES.sub("", sample))
    public = text.PRIVATE.sub(lambda span: "" if span[1] else span[0], shown)
    assert text.scrub(sample) == redact(public)
    assert shapes.without_known_shapes(sample) == shapes.TOKEN_IN_TEXT.sub(rf"\1\2{MARK}", f" {sample}")[1:]


@given(st.lists(st.sampled_from([place.word for place in PREFIXED]) | st.text(max_size=3)).map("".join))
def test_every_place_whose_word_a_text_has_is_tried(sample):
    assert set(places.possible_in(sample)) == {place for place in PREFIXED if place.word in sample}
