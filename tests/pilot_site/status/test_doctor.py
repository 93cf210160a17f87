"""`doctor` finds each fault, and gives a remedy."""

import json

from pilot_site.server.watchdog import ServerLock
from pilot_site.status import doctor


def test_doctor_finds_no_fault_with_a_server_that_is_stopping(pilot, monkeypatch):
    lock = ServerLock()  # it has withdrawn its address, and still holds the lock
    wait_for = doctor._wait_for

    def end_meanwhile(condition):
        lock.release()
        return wait_for(condition)

    monkeypatch.setattr(doctor, "_wait_for", end_meanwhile)
    server = next(check for check in doctor.run_checks() if check.name == "Server")
    assert server.level == doctor.OK


def test_doctor_passes_a_connected_agent_that_is_signed_in(pilot):
    pilot.provider("claude")
    pilot.cli("connect")
    assert "Signed in" in pilot.cli("doctor")


def test_doctor_gives_each_fault_a_remedy(pilot):
    pilot.provider("claude", signed_out=True)
    pilot.provider("codex")
    pilot.cli("connect")
    (pilot.home / ".claude/.claude.json").write_text("{}")
    (pilot.data / "index.sqlite3").write_bytes(b"x" * 5000)
    checks = json.loads(pilot.run("doctor", "--json", check=False).stdout)["checks"]
    faults = {check["name"]: check["remedy"] for check in checks if check["level"] == "fault"}
    assert faults.keys() == {"Index", "Claude Code", "Claude Code as provider", "Codex"} and all(faults.values())
