"""Which memories are hinted at a prompt."""

import pytest

WEBHOOKS = "Payment webhooks arrive twice, so check the idempotency key"
QUESTION = "why do payment webhooks arrive twice?"
WEAK_PROMPTS = ["yes", "continue", "yes please continue", "make the logo bigger and blue"]


@pytest.fixture
def hint(pilot, shop):
    def ask(prompt, session="s1"):
        return pilot.context(shop, session, agent="claude", prompt=prompt)

    return ask


def test_a_strong_match_is_hinted_by_its_id_and_title(pilot, shop, model, hint):
    memory = pilot.save(shop, WEBHOOKS)
    _heading, *lines = hint(QUESTION).splitlines()
    assert lines == [f"#{memory['id']} {WEBHOOKS}"]


def test_a_weak_match_is_not_hinted(pilot, shop, model, hint):
    pilot.save(shop, WEBHOOKS)
    pilot.save(shop, "Yes, continue with the tests")
    for prompt in WEAK_PROMPTS:
        assert hint(prompt) == "", prompt


def test_a_memory_is_hinted_once_in_each_session(pilot, shop, hint):
    pilot.save(shop, WEBHOOKS)
    assert WEBHOOKS in hint(QUESTION)
    assert hint(QUESTION) == ""
    assert WEBHOOKS in hint(QUESTION, session="s2")


def test_a_session_is_not_hinted_what_was_learned_from_it(pilot, shop, hint):
    title = "Thumbnails leak file handles"
    finding = {"type": "bugfix", "title": title, "narrative": "", "evidence": [1]}
    pilot.provider("claude", findings=[finding])
    pilot.tell(shop, "Look at thumbnails", agent="claude", session="source")
    pilot.cli("flush")
    assert hint(title, session="source") == ""
    assert title in hint(title, session="another")
