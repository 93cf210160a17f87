"""The one line that a starting session shows to the user."""

import os
import time

import pytest

from capture.models import Evidence
from pilot_site.status import fault_file
from tests.support.machine import claude_lines, eventually
from tests.support.sessions import LIMIT, WORK

RULE = "Never use round()"


@pytest.fixture
def notice(pilot, shop):
    """Starts a session while the server is down."""
    pilot.provider("claude")
    pilot.cli("connect", "claude")
    (pilot.data / "server.starting").touch()

    def start(source="startup"):
        return pilot.hook_output("SessionStart", shop, session="new", source=source).get("systemMessage", "")

    return start


def ask(pilot, shop, **fields):
    return pilot.ok("POST", "/context", {"cwd": shop, "agent": "other", "session": "new"} | fields)["notice"]


def make_older(path, hours):
    os.utime(path, (time.time() - hours * 3600,) * 2)


def test_it_counts_what_the_opening_note_had(pilot, shop, capture):
    pilot.save(shop, RULE, rule=True)
    capture(pilot.write("s1.jsonl", claude_lines(*WORK, LIMIT)))

    assert ask(pilot, shop) == "Pilot recalled 1 rule. Pilot handed over s1, which was cut short."


def test_history_alone_is_not_worth_a_line(pilot, shop):
    pilot.save(shop, "Discounts are rounded down")

    assert ask(pilot, shop) == ""


@pytest.mark.parametrize("fields", [{"subagent": "a1"}, {"files": ["cart.py"]}, {"prompt": "Look at cart.py"}])
def test_no_other_hint_has_one(pilot, shop, fields):
    pilot.save(shop, RULE, rule=True, files=["cart.py"])

    assert ask(pilot, shop, **fields) == ""


def test_it_comes_with_the_server_down_but_not_after_a_compaction(pilot, shop, notice):
    pilot.save(shop, RULE, rule=True)
    pilot.cli("flush")

    assert notice() == "Pilot recalled 1 rule."
    assert notice("compact") == ""


@pytest.fixture
def fault(pilot, shop, notice):
    pilot.tell(shop, "Refunds are in cents")
    Evidence.objects.update(state=Evidence.State.ASIDE)
    fault_file.note_faults()
    return pilot.data / "needs-you"


def test_a_fault_is_told_only_once_it_has_lasted_a_day(pilot, shop, notice, fault):
    make_older(fault, hours=23)
    assert notice() == ""

    make_older(fault, hours=25)
    fault_file.note_faults()

    assert notice().startswith("Pilot needs you. 1 piece of evidence was set aside.")
    assert ask(pilot, shop) == notice()


def test_a_fault_that_is_over_is_not_told(pilot, notice, fault):
    make_older(fault, hours=25)
    Evidence.objects.update(state=Evidence.State.DONE)

    pilot.run("start")

    assert eventually(lambda: not notice())


def test_a_fault_with_no_room_for_its_text_is_a_full_disk(notice, fault):
    fault.write_text("")
    make_older(fault, hours=25)

    assert "The disk is full." in notice()


def test_notes_that_no_server_has_taken_for_a_day_are_told(pilot, shop, notice):
    pilot.hook("Stop", shop, session="friday")
    [old_note] = (pilot.data / "spool").iterdir()
    make_older(old_note, hours=60)
    assert notice() == ""  # the machine may have been off

    pilot.hook("Stop", shop, session="monday")

    assert "captured nothing" in notice()


def test_connect_ends_a_fault_although_the_server_is_down(pilot, notice, fault):
    make_older(fault, hours=25)
    Evidence.objects.update(state=Evidence.State.DONE)

    pilot.cli("connect", "claude")

    assert notice() == ""
