"""A version inherits from the newest version of its memory, and only the user widens its audience."""

import re

import pytest

from memories.models import Memory
from tests.support.machine import archive_line

TRAITS = {"rule": True, "errors": ["Error: float"], "files": ["cart.py"]}


def newest():
    return Memory.objects.latest("pk")


def opened_form(browser, memory):
    """The fields of the Correct form, as a browser would send them."""
    form = browser.get(f"/memories/{memory['id']}/correct/").content.decode()
    fields = {"type": "bugfix", "title": "Corrected"}
    for tag in re.findall(r'<input type="(?:hidden|checkbox)"[^>]*>', form):
        value = re.search(r'value="([^"]*)"', tag)
        if value or " checked" in tag:
            fields[re.search(r'name="([^"]*)"', tag)[1]] = value[1] if value else "on"
    return fields


@pytest.fixture
def versions(pilot, shop):
    first = pilot.save(shop, "Elm Street")
    return first, pilot.save(shop, "Oak Street", supersedes=[first["id"]], personal=True, **TRAITS)


def test_a_restored_version_takes_the_traits_of_the_newest(pilot, versions):
    restored = pilot.ok("POST", f"/memories/{versions[0]['id']}/restore")
    assert restored.items() >= (TRAITS | {"title": "Elm Street", "personal": True}).items()


def test_a_correction_of_an_older_version_takes_the_traits_of_the_newest(pilot, shop, versions):
    corrected = pilot.save(shop, "Ash Street", supersedes=[versions[0]["id"]])
    assert corrected.items() >= (TRAITS | {"personal": True}).items()


def test_a_correction_can_change_each_trait(pilot, shop, versions):
    changes = {"rule": False, "errors": [], "files": [], "personal": False}
    assert pilot.save(shop, "Ash Street", supersedes=[versions[1]["id"]], **changes).items() >= changes.items()


def test_text_that_was_personal_is_restored_as_personal(pilot, shop, versions):
    pilot.save(shop, "A street", supersedes=[versions[1]["id"]], personal=False)
    assert pilot.ok("POST", f"/memories/{versions[1]['id']}/restore")["personal"]


def test_an_agent_cannot_share_a_personal_memory_by_correcting_it(pilot, shop, versions):
    fields = {"type": "bugfix", "title": "Ash Street", "narrative": "", "personal": False}
    pilot.tool(shop, "save_memory", supersedes=[versions[1]["id"]], **fields)
    assert (newest().title, newest().personal) == ("Ash Street", True)


def test_making_an_older_version_personal_covers_the_newest(pilot, shop):
    first = pilot.save(shop, "Elm Street")
    pilot.save(shop, "Oak Street", supersedes=[first["id"]])
    pilot.cli("share", "personal", first["id"])
    assert newest().personal


def test_a_correction_of_an_imported_memory_is_shared_only_on_request(pilot, shop):
    pilot.cli("import_memories", pilot.write("old.jsonl", archive_line("a1")), "--project", shop)
    assert pilot.save(shop, "Corrected", supersedes=["a1"])["withheld"]


def test_a_form_that_was_opened_before_the_memory_became_personal_keeps_it_so(pilot, shop):
    memory = pilot.save(shop, "Elm Street")
    browser = pilot.browser()
    fields = opened_form(browser, memory)
    pilot.cli("share", "personal", memory["id"])
    browser.post(f"/memories/{memory['id']}/correct/", fields)
    assert (newest().title, newest().personal) == ("Corrected", True)


def test_unticking_personal_in_the_form_shares_the_correction(pilot, shop):
    memory = pilot.save(shop, "Elm Street", personal=True)
    browser = pilot.browser()
    fields = opened_form(browser, memory)
    del fields["personal"]
    browser.post(f"/memories/{memory['id']}/correct/", fields)
    assert (newest().title, newest().personal) == ("Corrected", False)
