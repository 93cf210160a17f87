"""The limits on how much evidence waits for a provider, and for how long."""

from datetime import timedelta

import pytest
from django.utils import timezone

from capture.evidence import bounds
from capture.models import Evidence
from capture.synthesis import pipeline
from memories import exclusions
from memories.models import Counter

PROMPT = "What people said is kept"


@pytest.fixture
def over_the_limit(project, monkeypatch):
    monkeypatch.setattr(bounds, "QUEUE_BYTES", 50)
    project.tell(PROMPT)
    project.tell("make older build", "make newer build", kind="command")


@pytest.fixture
def waiting(project):
    project.tell(PROMPT)
    project.tell("make build", kind="command")


def stay_awake(minutes):
    Counter.add(bounds.MINUTES_AWAKE, minutes - 1)
    bounds.age_waiting_evidence()


def test_at_the_size_limit_the_oldest_tool_output_stops_waiting_first(pilot, project, over_the_limit):
    assert sorted(project.titles()) == [PROMPT, "make newer build"]
    assert pilot.status()["lapsed_evidence"] == 1


def test_what_stops_waiting_stays_in_the_history(pilot, project, over_the_limit):
    assert project.titles("older") == ["make older build"]
    assert not pilot.status()["dropped_evidence"]


def test_the_calendar_does_not_age_evidence(pilot, waiting):
    Evidence.objects.update(at=timezone.now() - timedelta(days=365))

    bounds.age_waiting_evidence()

    assert pilot.status()["lapsed_evidence"] == 0


def test_tool_output_stops_waiting_sooner_than_a_prompt(pilot, project, waiting):
    stay_awake(bounds.TOOL_MINUTES + 1)

    assert project.titles() == [PROMPT]
    assert pilot.status()["lapsed_evidence"] == 1


def test_a_prompt_stops_waiting_in_the_end(pilot, project, waiting):
    stay_awake(bounds.MESSAGE_MINUTES + 1)

    assert project.titles() == []
    assert pilot.status()["lapsed_evidence"] == 2


def test_an_excluded_projects_evidence_is_no_longer_listed_as_pending(project, monkeypatch):
    project.tell(PROMPT)
    assert project.titles() == [PROMPT]

    with monkeypatch.context() as restored:  # a restore can bring pending evidence of an excluded folder
        restored.setattr(exclusions, "exclusion_for", lambda folder: True)
        pipeline.capture_and_distil()

    assert project.titles() == []
