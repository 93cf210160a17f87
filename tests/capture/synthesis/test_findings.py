"""What is stored of a provider's findings, and what is refused."""

from datetime import timedelta

import pytest
from django.utils import timezone
from pydantic import ValidationError

from capture.models import Evidence, Session
from capture.synthesis import findings
from capture.synthesis.answers import ANSWER_SCHEMA
from memories.models import Counter, Memory, Origin
from tests.support.findings import ERROR, FINDING, answer_of, distil, pending_call

CORRECTION = {"title": "Totals use Decimal", "narrative": "Integers could not hold a tax rate."}


def saved_rule(pilot, folder):
    saved = pilot.save(folder, "Always squash commits")
    Memory.objects.update(rule=True)
    return Memory.objects.get(pk=saved["id"])


def test_a_provider_need_not_say_rule_or_errors():
    finding = ANSWER_SCHEMA["properties"]["findings"]["items"]
    assert finding["properties"].keys() - finding["required"] == {"rule", "errors"}


@pytest.mark.parametrize("keyword", ["$ref", "default", "maxItems", "pattern"])
def test_the_schema_has_no_keyword_that_a_provider_may_reject(keyword):
    assert f"'{keyword}'" not in str(ANSWER_SCHEMA)


def test_an_answer_with_an_unknown_type_is_invalid():
    with pytest.raises(ValidationError):
        answer_of({"type": "bugfixes"})


def test_a_memory_has_its_findings_fields_and_its_sessions_name(asked):
    memory = distil(facts=["Cents are whole"])
    assert (memory.type, memory.title, memory.narrative) == ("bugfix", FINDING["title"], FINDING["narrative"])
    assert memory.facts == ["Cents are whole"]
    assert (memory.agent, memory.session) == ("other", "s1")


def test_findings_without_evidence_or_words_are_counted_as_refused(asked):
    answer = answer_of({"evidence": [0]}, {"evidence": [2]}, {"title": " ", "narrative": ""}, {})
    assert findings.store_answer(*pending_call(), answer) == 1
    assert Counter.read(findings.REFUSED_COUNTER) == 3


def test_an_overlong_finding_is_cut_to_the_limits(asked):
    memory = distil(title="t " * 400, narrative="n " * 9000, facts=["f " * 900] * 30)
    assert len(memory.title) <= findings.TITLE_CHARS
    assert len(memory.narrative) <= findings.NARRATIVE_CHARS
    assert len(memory.facts) == findings.MAX_FACTS
    assert len(memory.facts[0]) <= findings.FACT_CHARS


def test_a_memory_is_dated_by_the_last_evidence_that_it_cites(pilot, folder):
    pilot.tell(folder, "First", "Second", "Third")
    now = timezone.now()
    for days, text in enumerate(["Third", "Second", "First"], 1):
        Evidence.objects.filter(text=text).update(at=now - timedelta(days))
    assert distil(evidence=[2, 1]).created_at == now - timedelta(2)


def test_a_memory_is_never_dated_in_the_future(asked):
    Evidence.objects.update(at=timezone.now() + timedelta(1))
    assert distil().created_at <= timezone.now()


def test_only_errors_that_the_cited_evidence_shows_are_kept(pilot, folder):
    pilot.tell(folder, "ValueError: cents\n   must be whole", "Plain words", "KeyError: 'total' is missing")
    memory = distil(evidence=[1, 2], errors=["TypeError: invented", ERROR, "KeyError: 'total' is missing"])
    assert memory.errors == [ERROR]


@pytest.mark.parametrize(("kind", "is_rule"), [("prompt", True), ("reply", False)])
def test_only_the_users_own_words_make_a_rule(pilot, folder, kind, is_rule):
    pilot.tell(folder, "Always use cents", kind=kind)
    assert distil(rule=True).rule == is_rule


def test_a_batch_is_stored_only_once(asked):
    call = pending_call()
    findings.store_answer(*call, answer_of({}))
    assert findings.store_answer(*call, answer_of(CORRECTION)) == 0
    assert Memory.objects.count() == 1


def test_nothing_is_stored_if_the_user_took_a_turn_back_during_the_call(asked):
    call = pending_call()
    Evidence.objects.update(taken_back=True)
    assert findings.store_answer(*call, answer_of({})) == 0
    assert not Memory.objects.exists()


def test_a_distilled_session_is_no_longer_marked_as_due(asked):
    Session.objects.update(closed=True)
    distil()
    assert not Session.objects.get().closed


def test_the_correction_of_a_personal_memory_is_personal(earlier):
    Memory.objects.update(personal=True)
    correction = distil("s2", supersedes=[earlier.pk], **CORRECTION)
    assert (correction.supersedes, correction.personal) == ([earlier.uid], True)


def test_a_finding_cannot_supersede_a_memory_that_is_valid_everywhere(earlier):
    Memory.objects.update(everywhere=True)
    assert distil("s2", supersedes=[earlier.pk], **CORRECTION).supersedes == []


def test_a_finding_of_an_imported_session_is_withheld_from_the_team(asked):
    Session.objects.update(imported=True)
    assert distil().withheld


@pytest.mark.parametrize(("days_later", "is_superseded"), [(1, False), (-1, True)])
def test_an_imported_session_supersedes_only_what_was_learned_before_it(earlier, days_later, is_superseded):
    Session.objects.update(imported=True)
    Memory.objects.update(created_at=timezone.now() + timedelta(days_later))
    correction = distil("s2", supersedes=[earlier.pk], **CORRECTION)
    assert bool(correction.supersedes) == is_superseded


@pytest.mark.parametrize(("kind", "is_superseded"), [("prompt", True), ("reply", False)])
def test_only_the_user_reverses_a_rule_without_naming_it(pilot, folder, kind, is_superseded):
    saved_rule(pilot, folder)
    pilot.tell(folder, "Stop squashing", kind=kind)
    assert bool(distil(title="Never squash commits").supersedes) == is_superseded


def test_a_coworkers_rule_is_not_reversed_without_being_named(pilot, folder):
    saved_rule(pilot, folder)
    Memory.objects.update(origin=Origin.SHARED)
    pilot.tell(folder, "Stop squashing")
    assert distil(title="Never squash commits").supersedes == []


def test_a_source_says_what_kind_of_evidence_it_is(asked):
    assert distil().sources.get().kind == "prompt"


def test_a_session_keeps_its_goal_for_the_next_request(pilot, folder):
    pilot.tell(folder, "Make the totals add up")
    distil()
    assert Session.objects.get().goal == "Make the totals add up"


def test_a_number_that_the_request_does_not_have_is_no_source(asked):
    assert distil(evidence=[1, 9]).sources.count() == 1


def test_a_finding_cannot_supersede_a_memory_that_was_not_shown(earlier):
    assert distil("s2", shown=[], supersedes=[earlier.pk], **CORRECTION).supersedes == []
