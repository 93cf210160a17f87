"""A flag in a query is searched for or refused. It is never taken for an abbreviated or hidden option."""

import pytest

from pilot_site import cli


@pytest.mark.parametrize(
    ("command", "flag"),
    [
        ("search", "--all"),
        ("search", "--force"),
        ("search", "--version"),
        ("search", "--settings=web"),
        ("search", "--no-color"),
        ("knowledge search", "--proj"),
        ("knowledge search", "--settings=web"),
    ],
)
def test_it_is_refused_with_the_way_to_search_for_it(pilot, command, flag, capsys):
    with pytest.raises(SystemExit):
        cli._run(["pilot-memory", *command.split(), "git", flag])
    assert f"{flag} is not an option. To search for it, put -- before the query." in capsys.readouterr().err


def test_after_two_dashes_it_is_searched_for(pilot, shop):
    pilot.save(shop, "Run manage.py with --settings web")
    assert "Run manage.py" in pilot.run("search", "--", "--settings", "web", cwd=shop).stdout
