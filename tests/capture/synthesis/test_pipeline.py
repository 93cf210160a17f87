"""Distilling from end to end: when a provider is asked, how it is run, and what becomes of its findings."""

import json
from datetime import timedelta

import pytest
from django.utils import timezone

from capture.models import Session, Spend
from capture.providers import spend
from capture.synthesis import pipeline
from tests.support import findings
from tests.support.findings import FINDING
from tests.support.sessions import Project


def test_a_session_waits_until_it_is_quiet(pilot, project, claude):
    project.tell("LESSON cents")
    pipeline.distil_due_batches()
    assert not pilot.requests()

    Session.objects.update(heard_at=timezone.now() - timedelta(minutes=6))
    pipeline.distil_due_batches()

    assert project.titles() == ["cents"]


def test_the_servers_queue_distils_a_session_that_is_over(project, claude, queue):
    project.tell("LESSON cents")
    Session.objects.update(closed=True)

    queue.drain()

    assert project.titles() == ["cents"]


def test_evidence_never_goes_to_an_agent_that_was_left_out_of_connect(pilot, project):
    pilot.provider("claude", signed_out=True)
    pilot.provider("codex")
    pilot.cli("connect", "claude")

    project.flush("LESSON cents")

    assert not pilot.requests()


def test_evidence_never_goes_to_a_disconnected_agent(pilot, project, claude):
    pilot.cli("connect", "claude")
    pilot.cli("disconnect")

    assert "No provider" in project.flush("LESSON cents")
    assert not pilot.requests()


def test_the_child_leaves_no_trace_in_the_users_work(pilot, project, claude):
    pilot.cli("connect", "claude")
    project.flush("LESSON cents")
    [request] = pilot.requests()

    pilot.env["PILOT_MEMORY_SYNTHESIS"] = request["environment"]["PILOT_MEMORY_SYNTHESIS"]
    pilot.hook("Stop", project.folder)  # as the child would fire it

    assert request["folder"] == []
    assert "--no-session-persistence" in request["arguments"]
    assert not list((pilot.data / "spool").iterdir())


@pytest.mark.parametrize(("name", "option", "value"), [("claude", "--tools", ""), ("codex", "-s", "read-only")])
def test_the_child_cannot_act(pilot, project, name, option, value):
    pilot.provider(name)
    project.flush("LESSON cents")

    [request] = pilot.requests()

    arguments = request["arguments"]
    assert arguments[arguments.index(option) + 1] == value


def test_codex_is_given_its_small_model(pilot, project):
    pilot.provider("codex")
    project.flush("LESSON cents")

    [request] = pilot.requests()

    assert "small-mini" in request["arguments"]


def test_status_says_what_the_provider_did(pilot, project, claude):
    project.flush("LESSON cents")

    status = pilot.cli("status")

    assert "It distils with claude-haiku." in status
    assert "claude: 1 call, 120 tokens" in status


def test_a_model_that_is_not_low_cost_is_pointed_out(pilot, project):
    pilot.provider("claude", model="claude-opus")

    project.flush("LESSON cents")

    assert "claude-opus, which is not a low-cost model" in pilot.cli("status")


def test_the_ceiling_defers_work_to_the_next_day(pilot, project, claude):
    spend.record_call("claude", spend.DAILY_TOKENS - 10)
    assert "ceiling" in project.flush("LESSON cents")
    assert not pilot.requests()

    Spend.objects.update(day=timezone.now().date() - timedelta(days=1))
    project.flush()

    assert project.titles() == ["cents"]


def test_a_finding_that_cites_no_item_of_its_request_is_refused(pilot, project):
    project.distil("Fix the cart\n[2] user", FINDING | {"evidence": [2]})

    assert project.titles() == []
    assert pilot.status()["refused_findings"] == 1


def test_a_findings_secrets_are_redacted(project):
    project.tell("Fix the cart")

    memory = findings.distil(facts=["token=abcd1234efgh"])

    assert memory.facts == ["token=[REDACTED]"]


def test_a_memory_shows_where_it_came_from(pilot, shop):
    pilot.tell(shop, "Fix cart.py")
    memory = findings.distil()

    [source] = pilot.json("show", memory.pk)["sources"]

    assert source["excerpt"] == "Fix cart.py"
    assert source["commit"] == pilot.git(shop, "rev-parse", "HEAD")
    assert (source["agent"], source["session"], source["branch"]) == ("other", "s1", "main")


def test_a_personal_finding_is_never_shared(pilot, shop):
    pilot.cli("share", "on", "--project", shop)
    personal = FINDING | {"personal": True}
    shared = FINDING | {"title": "For the team", "narrative": "Shipping is rounded up."}
    Project(pilot, shop).distil("Totals lose cents", personal, shared)

    pilot.cli("share", "now", "--project", shop)

    [archive] = shop.glob(".pilot/memories/*/*.jsonl")
    [line] = archive.read_text().splitlines()
    assert json.loads(line)["title"] == "For the team"


def test_a_duplicate_adds_a_source(pilot, project):
    project.tell("Totals lose cents")
    memory = findings.distil()

    project.distil("Totals lose cents again", FINDING, FINDING, session="s2")

    assert project.titles() == [FINDING["title"]]
    assert len(pilot.json("show", memory.pk)["sources"]) == 2


def test_a_finding_supersedes_the_memory_that_it_names(project):
    project.tell("Totals lose cents")
    old = findings.distil()

    project.distil("Totals move to Decimal", FINDING | {"title": "Totals use Decimal", "supersedes": [old.pk]})

    assert project.titles() == ["Totals use Decimal"]


def test_a_retracted_memory_does_not_return_from_the_same_evidence(pilot, project):
    project.tell("Totals lose cents")
    pilot.cli("forget", findings.distil().pk)

    project.distil("Totals lose cents", FINDING, session="copy")

    assert len(pilot.requests()) == 1
    assert project.titles() == []
