"""Rows that are made in bulk are as the ORM would make them."""

from django.utils import timezone

from memories.lib import bulk
from memories.models import Memory, Origin, Project


def test_rows_made_in_bulk_are_as_the_orm_makes_them():
    ours, theirs = Project.objects.create(), Project.objects.create()
    now = timezone.now()
    samples = [
        {"uid": "a", "title": "Größe", "facts": ["é", '"'], "anchors": {"a.py": {"names": []}}, "created_at": now},
        {"uid": "b", "origin": Origin.SHARED, "rule": True, "gist": -(2**63), "created_at": now},
    ]
    bulk.create_rows([bulk.build_row(Memory, project_id=ours.pk, **sample) for sample in samples])
    Memory.objects.bulk_create(Memory(project=theirs, **sample) for sample in samples)
    columns = [field.attname for field in Memory._meta.concrete_fields if field.name not in ("id", "project")]
    stored = [list(project.memory_set.order_by("uid").values(*columns)) for project in (ours, theirs)]
    assert stored[0] == stored[1]


def test_rows_made_in_bulk_know_their_ids():
    project = Project.objects.create()
    memories = [bulk.build_row(Memory, project_id=project.pk, id=pk) for pk in (None, 9_000_000, None, 7)]
    bulk.create_rows(memories)
    assert [memory.pk for memory in memories] == [9_000_001, 9_000_000, 9_000_002, 7]
    assert dict(Memory.objects.values_list("pk", "uid")) == {memory.pk: memory.uid for memory in memories}


def test_rows_made_in_bulk_share_no_default():
    assert bulk.build_row(Memory).facts is not bulk.build_row(Memory).facts
