"""The routes through which agents, hooks and the bridge reach capture."""


def test_posted_evidence_is_stored_once(pilot, shop):
    first = pilot.tell(shop, "Totals are off")
    second = pilot.tell(shop, "Totals are off")

    assert first == {"accepted": 1, "ignored": 0}
    assert second == {"accepted": 0, "ignored": 1}


def test_posted_evidence_can_be_opened(pilot, shop):
    pilot.tell(shop, "Totals are off")

    [row] = pilot.search(shop, "totals")

    assert "Totals are off" in pilot.cli("show", row["id"])


def test_posted_evidence_can_anchor_the_timeline(pilot, shop):
    pilot.tell(shop, "Totals are off")

    anchored = pilot.ok("GET", "/timeline", cwd=shop, anchor="e1")

    assert anchored["results"] == pilot.ok("GET", "/timeline", cwd=shop)["results"]


def test_posting_evidence_leaves_the_slow_work_to_the_queue(pilot, shop, queue):
    pilot.tell(shop, "Totals are off")

    assert {"learn_traps", "synthesize"} <= set(queue.waiting())


def test_a_wake_up_queues_the_reading_of_transcripts(pilot, queue):
    response = pilot.api("POST", "/wake")

    assert (response.status_code, response.json()) == (202, {})
    assert queue.waiting() == ["read_transcripts"]


def test_receiving_credentials_queues_the_reading_of_transcripts(pilot, shop, queue):
    body = {"cwd": shop, "agent": "claude", "session": "s1", "surroundings": {}}

    response = pilot.api("POST", "/lend", body)

    assert (response.status_code, response.json()) == (202, {})
    assert queue.waiting() == ["read_transcripts"]


def test_the_folder_of_a_session_with_no_hooks_is_the_bridges_folder(pilot, shop):
    found = pilot.ok("POST", "/whereabouts", {"cwd": shop, "agent": "claude", "session": "s1"})

    assert found == {"cwd": str(shop), "session": "s1", "is_hooked": False, "is_known": True}


def test_distilling_in_the_server_reports_its_outcome(pilot):
    assert pilot.ok("POST", "/distil") == {"batches": 0, "memories": 0, "stopped_because": ""}
