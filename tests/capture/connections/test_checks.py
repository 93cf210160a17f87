"""`connect` and `doctor` say what keeps an agent's sessions from being captured or distilled."""

import subprocess

import pytest

from pilot_site.status import doctor
from tests.support.machine import claude_lines, eventually


@pytest.fixture(autouse=True)
def agents(pilot):
    pilot.provider("claude")
    pilot.provider("codex")


def faults():
    return [check for check in doctor.run_checks() if check.level == doctor.FAULT]


@pytest.mark.parametrize(
    ("script", "remedy"), [({"signed_out": True}, "auth login"), ({"version": "2.0.1"}, "Upgrade")]
)
def test_connect_says_at_once_when_it_cannot_distil(pilot, script, remedy):
    pilot.provider("claude", **script)
    _, _, advice = pilot.cli("connect", "claude").partition("cannot distil")
    assert remedy in advice


@pytest.mark.parametrize(
    ("agent", "name", "text"),
    [
        ("claude", "home/.claude/settings.json", '{"disableAllHooks": true}'),
        ("claude", "shop/.claude/settings.local.json", '{"disableAllHooks": true}'),
        ("claude", "etc/managed-settings.json", '{"allowManagedHooksOnly": true}'),
        ("codex", "home/.codex/config.toml", "[features]\nhooks = false\n"),
        ("codex", "etc/requirements.toml", "allow_managed_hooks_only = true"),
    ],
)
def test_doctor_names_the_file_that_stops_the_hooks(pilot, shop, monkeypatch, agent, name, text):
    pilot.write(f"../{name}", text)
    monkeypatch.chdir(shop)
    pilot.cli("connect", agent)
    assert str(pilot.folder / name) in faults()[0].finding


def test_doctor_sees_a_cli_that_is_too_old(pilot):
    pilot.provider("claude", version="2.0.1")
    pilot.cli("connect", "claude")
    assert "is version 2.0.1" in faults()[0].remedy


@pytest.mark.slow
def test_doctors_remedy_works_for_a_token_that_hooks_never_get(pilot, shop, monkeypatch):
    pilot.provider("claude", signed_out=True)
    pilot.cli("connect", "claude")
    pilot.hook("Stop", shop)
    monkeypatch.setenv("CLAUDE_CODE_OAUTH_TOKEN", "mine")
    assert "pilot-memory start" in faults()[-1].remedy
    pilot.run("start", env={"CLAUDE_CODE_OAUTH_TOKEN": "mine"})
    transcript = pilot.write("a.jsonl", claude_lines(("user", "LESSON a"), cwd=shop))
    pilot.hook("SessionEnd", shop, transcript_path=transcript)
    assert eventually(pilot.requests)[0]["environment"]["CLAUDE_CODE_OAUTH_TOKEN"] == "mine"


def test_doctors_remedy_works_for_a_repository_that_git_refuses(pilot, shop, monkeypatch):
    pilot.save(shop, "Totals use cents")
    monkeypatch.setenv("GIT_TEST_ASSUME_DIFFERENT_OWNER", "1")
    [fault] = faults()
    subprocess.run(fault.remedy.split("`")[1], shell=True, check=True)
    assert not faults()
