"""What a session that began with no server is told at a prompt. The hook and the server both run in this process."""

import json

import pytest

from capture.client import hook, server
from capture.hints import saved_hints
from capture.models import Session
from tests.support.machine import claude_lines
from tests.support.sessions import GOAL, LIMIT, WORK

UV = "Always use uv"
CENTS = "Keep totals in cents"


class Hooks:
    def __init__(self, pilot, folder):
        self.pilot = pilot
        self.folder = folder
        self.refusals = float("inf")  # how many more requests for a hint find no server

    def call_api(self, data, method, path, body, timeout):
        if path == "/context":
            self.refusals -= 1
            if self.refusals >= 0:
                raise ConnectionRefusedError
        response = self.pilot.api(method, path, body)
        return response.status_code, response.content

    def fire(self, event, **fields):
        payload = {"hook_event_name": event, "session_id": "new", "cwd": str(self.folder)} | fields
        output = hook.handle_payload(str(self.pilot.data), "claude", payload)
        return json.loads(output or "{}").get("hookSpecificOutput", {}).get("additionalContext", "")

    def start_cold(self):
        hint = self.fire("SessionStart", source="startup")
        self.refusals = 0
        return hint

    def prompt(self, text="Go on", **fields):
        return self.fire("UserPromptSubmit", prompt=text, **fields)


@pytest.fixture
def hooks(pilot, shop, monkeypatch):
    hooks = Hooks(pilot, shop)
    monkeypatch.setattr(server, "call_api", hooks.call_api)
    monkeypatch.setattr(server, "start_in_background", lambda data: None)
    monkeypatch.setattr(server, "send_credentials", lambda *arguments: None)
    monkeypatch.setattr(hook, "COLD_START_SECONDS", 60)
    return hooks


def test_a_checkout_with_no_saved_hint_gets_the_whole_note_at_its_first_prompt(pilot, shop, hooks):
    pilot.save(shop, UV, rule=True)
    assert hooks.start_cold() == ""
    assert hooks.prompt() == pilot.context(shop, session="other")


def test_it_comes_once(pilot, shop, hooks):
    pilot.save(shop, UV, rule=True)
    hooks.start_cold()
    assert [UV in hooks.prompt() for _ in range(2)] == [True, False]


def test_nothing_comes_if_the_saved_hint_had_it_all(pilot, shop, capture, hooks):
    pilot.save(shop, UV, rule=True)
    capture(pilot.write("s1.jsonl", claude_lines(*WORK, LIMIT)))
    assert GOAL in hooks.start_cold()
    assert hooks.prompt() == ""


def test_only_the_rule_that_the_saved_hint_lacked_comes(pilot, shop, hooks):
    pilot.save(shop, UV, rule=True)
    saved_hints.save_hook_files()
    pilot.save(shop, CENTS, rule=True)
    hooks.start_cold()
    late = hooks.prompt()
    assert (CENTS in late, UV in late, "has history" in late) == (True, False, False)


def test_a_saved_rule_that_no_longer_holds_is_taken_back(pilot, shop, hooks):
    rule = pilot.save(shop, UV, rule=True)
    saved_hints.save_hook_files()
    pilot.ok("DELETE", f"/memories/{rule['id']}")
    hooks.start_cold()
    assert hooks.prompt() == f"No longer among the user's rules here, though named above: #{rule['id']}."


def test_the_handoff_comes_although_the_new_session_has_begun_its_work(pilot, shop, capture, hooks):
    hooks.start_cold()
    capture(pilot.write("s1.jsonl", claude_lines(*WORK, LIMIT)))
    capture(pilot.write("new.jsonl", claude_lines(("user", "Hi"), ("agent", "Hello"), session="new")), session="new")
    assert f"{Session.objects.get(key='s1').label}, was cut short" in hooks.prompt()


def test_the_prompts_own_hint_comes_with_it(pilot, shop, hooks):
    pilot.save(shop, "The ledger lock is taken before refunds")
    hooks.start_cold()
    late = hooks.prompt("Is the ledger lock taken before refunds?")
    assert "has history" in late and "ledger lock" in late


def test_a_saved_hint_is_counted_once_the_server_is_there(pilot, shop, hooks):
    pilot.save(shop, UV, rule=True)
    saved_hints.save_hook_files()
    hooks.start_cold()
    hooks.prompt()
    assert pilot.status()["given_this_week"]["hints"] == 1


def test_the_first_prompt_waits_for_a_server_that_is_starting(pilot, shop, hooks):
    pilot.save(shop, UV, rule=True)
    hooks.start_cold()
    hooks.refusals = 3
    assert UV in hooks.prompt()


def test_a_later_prompt_does_not_wait_and_the_note_is_still_owed(pilot, shop, hooks, monkeypatch):
    pilot.save(shop, UV, rule=True)
    hooks.start_cold()
    with monkeypatch.context() as impatient:
        impatient.setattr(hook, "COLD_START_SECONDS", 0)
        hooks.prompt()
    hooks.refusals = 1
    assert [UV in hooks.prompt() for _ in range(2)] == [False, True]


def test_what_is_kept_for_the_prompt_has_none_of_the_hints_text(pilot, shop, hooks):
    pilot.save(shop, UV, rule=True)
    saved_hints.save_hook_files()
    hooks.start_cold()
    assert not [path for path in pilot.files_holding(UV) if "late-hints" in path]
