"""The log of what agents were given, which keeps a hint from being given twice."""

import pytest

from memories import recalls
from memories.models import Recall
from tests.support.sessions import Project


@pytest.fixture
def cart(pilot, shop):
    """A repository with a memory that cites cart.py."""
    project = Project(pilot, shop)
    project.save("Totals are cents", files=["cart.py"], errors=["the total is invalid"])
    return project


@pytest.fixture
def given_back(pilot, cart):
    """An agent has had that memory in each of the ways that are counted."""
    pilot.context(cart.folder, prompt="fix cart.py")
    cart.hint("error: the total is invalid", "make")
    cart.titles("zanzibar totals")
    pilot.tool(cart.folder, "get_observations", ids=[1000001])


def ask_as_the_hook(pilot, project):
    """The hook logs the recall itself, if the hint arrives in time."""
    body = {"cwd": project.folder, "agent": "claude", "session": "s", "prompt": "fix cart.py", "signs": True}
    return pilot.ok("POST", "/context", body)


def hints_given(pilot):
    return pilot.status()["given_this_week"]["hints"]


def test_a_hint_that_did_not_arrive_is_given_again(pilot, cart):
    ask_as_the_hook(pilot, cart)

    assert hints_given(pilot) == 0
    assert ask_as_the_hook(pilot, cart)["text"]


def test_a_hint_that_the_hook_logged_is_not_given_again(pilot, cart):
    log_entry = ask_as_the_hook(pilot, cart)["receipt"]
    (pilot.data / recalls.LOG_FILE).write_text(log_entry + "\n")

    assert not ask_as_the_hook(pilot, cart)["text"]
    assert hints_given(pilot) == 1  # which moves the entry from the file to the history
    assert not ask_as_the_hook(pilot, cart)["text"]


def test_status_counts_what_was_given_back(pilot, given_back):
    assert "2 hints (1 at an error), 1 search, 1 opened; 0 tokens" in pilot.cli("status")


def test_the_status_page_counts_what_was_given_back(pilot, given_back):
    assert "<strong>2</strong> given" in pilot.browser().get("/status/").text


def test_a_memorys_page_says_how_it_was_given_back(pilot, given_back):
    page = pilot.browser().get("/memories/1000001/").text

    assert "Hinted at a prompt" in page
    assert "Hinted at an error" in page
    assert "Found by a search" in page
    assert "Opened" in page


def test_the_words_of_a_search_are_not_recorded(pilot, project):
    project.save("Totals are cents")
    assert project.titles("zanzibar totals")

    recalls.store_logged_entries()

    assert not pilot.files_holding("zanzibar")


def test_the_record_of_recalls_is_bounded(project, monkeypatch):
    monkeypatch.setattr(recalls, "MAX_ROWS", 2)
    project.save("Totals are cents")
    for _ in range(5):
        project.titles("nothing")

    recalls.store_logged_entries()
    recalls.prune_recalls()

    assert Recall.objects.count() == 2
