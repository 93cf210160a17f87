"""Pilot remembers Git's configuration, and must notice each way in which it can change."""

import pytest

WORK_EMAIL = "[user]\nemail = dev@work.example\n"


@pytest.fixture
def author(pilot, shop):
    def of_a_new_memory():
        pilot.save(shop, "First")  # a second answer is the one that is kept, if the first names an included file
        return pilot.save(shop, "Second")["author"]

    return of_a_new_memory


def test_an_address_that_is_set_in_the_repository(pilot, shop, author):
    author()
    pilot.git(shop, "config", "user.email", "dev@work.example")
    assert author() == "dev@work.example"


def test_an_address_that_is_changed_for_the_user(pilot, shop, author):
    author()
    pilot.git(shop, "config", "--global", "user.email", "dev@work.example")
    assert author() == "dev@work.example"


def test_an_included_file_that_is_made_later(pilot, shop, author):
    pilot.git(shop, "config", "--global", "include.path", "work.gitconfig")
    author()
    pilot.write("work.gitconfig", WORK_EMAIL)
    assert author() == "dev@work.example"


def test_a_file_that_is_included_on_one_branch(pilot, shop, author):
    pilot.git(shop, "config", "includeIf.onbranch:client.path", pilot.write("work.gitconfig", WORK_EMAIL))
    author()
    pilot.git(shop, "switch", "-c", "client")
    assert author() == "dev@work.example"
