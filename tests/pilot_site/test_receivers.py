"""What follows when a command or a page has changed something."""

from unittest.mock import Mock

from capture import hook_files
from capture.client import server
from capture.hints import start_hint
from memories.models import Project


def test_a_command_that_changes_the_history_tells_a_running_server(pilot, shop, monkeypatch):
    memory = pilot.save(shop, "Cents")
    send_request = Mock()
    monkeypatch.setattr(server, "send_request", send_request)

    pilot.cli("forget", memory["id"])

    assert "/sweep" in send_request.call_args.args


def test_turning_sharing_on_in_the_console_changes_the_saved_start_hint(pilot, shop):
    pilot.save(shop, "Cents")

    pilot.browser().post("/sharing/", {"project": Project.objects.get().pk, "action": "on"})

    assert start_hint.SHARING in hook_files.read_hook_file(hook_files.START_HINTS).decode()
