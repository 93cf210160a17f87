import subprocess
import sys

import pytest

from capture.models import Evidence, Session, Trap
from capture.traps import known_errors
from tests.support.machine import ROOT, claude_lines
from tests.support.sessions import ERROR, FAILURE, FIX, GOAL, LIMIT, WORK, Project

SLOW_SERVER = """
import time, django
django.setup()
from pilot_site.server import main
from pilot_site.sync import exchange

exchange_quietly = exchange.exchange_quietly
exchange.exchange_quietly = lambda: (time.sleep(2), exchange_quietly())
main.FIRST_EXCHANGE_SECONDS = 60
main.run_server(None, lambda link: print(link, flush=True), stays=True)
"""


def record(pilot, capture, checkout, *steps, **note):
    capture(pilot.write("s1.jsonl", claude_lines(*steps, cwd=checkout)), cwd=checkout, **note)


def test_history_is_found_on_the_other_machine(pilot, fleet, desk):
    pilot.tell(desk, "Ask Axolotlcorp about the refund window.")
    [row] = pilot.search(fleet.carry_to("laptop"), "Axolotlcorp", scope="history")
    assert "refund window" in pilot.cli("show", row["id"])


def test_a_session_that_was_cut_short_is_handed_over(pilot, fleet, desk, capture):
    record(pilot, capture, desk, *WORK, LIMIT)
    note = pilot.context(fleet.carry_to("laptop"))
    assert "was cut short" in note and GOAL in note


def test_a_session_that_ends_later_ends_on_the_other_machine_too(pilot, fleet, desk, capture):
    record(pilot, capture, desk, *WORK, event="PostToolUse")
    laptop = fleet.carry_to("laptop")
    assert [row["state"] for row in pilot.sessions(laptop)] == ["open"]
    fleet.use("desk")
    record(pilot, capture, desk, *WORK, event="SessionEnd")
    assert [row["state"] for row in pilot.sessions(fleet.carry_to("laptop"))] == ["cut_short"]


def test_only_the_machine_that_recorded_a_session_distils_it(pilot, fleet, desk):
    pilot.tell(desk, "LESSON cents: totals must never be floats")
    pilot.provider("claude")
    fleet.carry_to("laptop")
    pilot.cli("flush")
    assert pilot.requests() == []
    fleet.carry_to("desk")
    pilot.cli("flush")
    assert len(pilot.requests()) == 1


def test_a_session_that_goes_on_elsewhere_has_each_part_distilled_once(pilot, fleet, desk):
    pilot.tell(desk, "First we looked at refunds.")
    pilot.tell(fleet.carry_to("laptop"), "First we looked at refunds.", "Then at invoices.")
    assert [row.text for row in Evidence.objects.filter(state="pending")] == ["Then at invoices."]
    fleet.carry_to("desk")
    assert [row.text for row in Evidence.objects.filter(state="pending")] == ["First we looked at refunds."]
    assert pilot.sessions(desk)[0]["last_prompt"] == "Then at invoices."


def test_a_providers_summary_follows(pilot, fleet, desk):
    pilot.tell(desk, "LESSON cents: totals must never be floats")
    fleet.carry_to("laptop")
    fleet.use("desk")
    pilot.provider("claude", session={"title": "Whole cents", "outcome": "Done", "open_items": ["Invoices"]})
    pilot.cli("flush")
    [row] = pilot.sessions(fleet.carry_to("laptop"))
    assert (row["title"], row["open_items"]) == ("Whole cents", ["Invoices"])


def test_a_turn_that_is_taken_back_is_taken_back_everywhere(pilot, fleet, desk, capture):
    first = [("user", GOAL), ("agent", "Done."), ("user", "Drop the table")]
    again = {"type": "user", "parentUuid": "s1-1", "message": {"content": "Keep the table"}}
    lines = claude_lines(*first[:2], cwd=desk) + claude_lines(first[2], cwd=desk, start=2, parentUuid="s1-1")
    capture(pilot.write("s1.jsonl", lines), cwd=desk)
    fleet.carry_to("laptop")
    fleet.use("desk")
    capture(pilot.write("s1.jsonl", lines + claude_lines(again, cwd=desk, start=3)), cwd=desk)
    fleet.carry_to("laptop")
    assert [row.text for row in Evidence.objects.filter(taken_back=True)] == ["Drop the table"]


def test_no_account_is_written(pilot, fleet, desk):
    pilot.tell(desk, "Hello there, agent")
    Session.objects.update(surroundings={"ANTHROPIC_BASE_URL": "https://gateway.example"})
    fleet.sync()
    assert fleet.files_holding("Hello there") and not fleet.files_holding("gateway.example")


def test_a_trap_from_one_machine_is_hinted_on_the_other(pilot, fleet, desk):
    Project(pilot, desk).meet(FAILURE, FIX, times=2)
    laptop = Project(pilot, fleet.carry_to("laptop"))
    laptop.meet(times=0)
    assert "python3" in laptop.hint(ERROR)


def test_the_last_choice_about_a_trap_holds_on_both(pilot, fleet, desk):
    Project(pilot, desk).meet(FAILURE, FIX, times=2)
    known_errors.dismiss_trap(Trap.objects.get(), True)
    laptop = Project(pilot, fleet.carry_to("laptop"))
    laptop.meet(times=0)
    assert laptop.hint(ERROR) == ""
    known_errors.dismiss_trap(Trap.objects.get(), False)
    assert "python3" in Project(pilot, fleet.carry_to("desk")).hint(ERROR)


@pytest.mark.slow
def test_a_server_has_exchanged_before_its_first_opening_note(pilot, fleet, desk, capture):
    laptop = fleet.carry_to("laptop")
    fleet.use("desk")
    record(pilot, capture, desk, *WORK, LIMIT)
    fleet.sync()
    fleet.use("laptop")
    with subprocess.Popen([sys.executable, "-c", SLOW_SERVER], cwd=ROOT, stdout=subprocess.PIPE) as server:
        server.stdout.readline()
        _, note = pilot.http("POST", "/context", {"cwd": laptop, "agent": "other", "session": "new"})
        server.terminate()
    assert GOAL in note["text"]
