"""A mistake on the command line gets a message that names its cause."""

import pytest
from django.core.management import CommandError


def test_a_missing_file_is_named_without_an_error_number(pilot, shop):
    missing = shop / "money.md"
    with pytest.raises(CommandError) as refusal:
        pilot.cli("knowledge", "save", "money", "--body-file", missing, "--project", shop)
    assert str(refusal.value) == f"{missing}: No such file or directory."


def test_share_alone_asks_only_for_an_action(pilot):
    with pytest.raises(CommandError, match=r"required: action$"):
        pilot.cli("share")
