"""At a prompt, Pilot points to a session that bears on it."""

import pytest

from tests.support.machine import claude_lines
from tests.support.sessions import ago

REQUEST = "Add partial refunds to the order endpoint"
ANSWER = "The ledger now stores each instalment in cents."
WORK = [("prompt", REQUEST), ("edit", "Edited refunds.py"), ("reply", ANSWER)]


@pytest.fixture
def done(project):
    project.post(*WORK, at=ago(days=2))


def test_finished_work_is_named_once_with_its_answer(project, done):
    hint = project.context(prompt="Implement partial refunds for orders")

    assert f'session s1 was asked "{REQUEST}" (e1). It answered "{ANSWER}" (e3).' in hint
    assert project.context(prompt=REQUEST) == ""


@pytest.mark.parametrize("prompt", ["Add a health endpoint", "Translate the order emails", "yes, go ahead", "refunds"])
def test_a_prompt_with_little_in_common_gets_nothing(project, done, prompt):
    assert project.context(prompt=prompt) == ""


def test_a_session_is_not_pointed_to_itself(project, done):
    assert project.context(prompt=REQUEST, session="s1") == ""


def test_another_project_is_not_pointed_to(pilot, shop, done):
    pilot.tell(shop, "Tidy the cart")

    assert pilot.context(shop, prompt=REQUEST) == ""


def test_an_echo_of_a_request_that_came_to_nothing_is_not_named(project):
    project.post(("prompt", REQUEST), ("reply", "Sorry, I cannot."), at=ago(days=2))

    assert project.context(prompt=REQUEST) == ""


def test_work_after_a_go_ahead_belongs_to_the_request(project):
    project.post(("prompt", REQUEST), ("reply", "Ready?"), ("prompt", "yes"), WORK[1], at=ago(days=2))

    assert "s1" in project.context(prompt=REQUEST)


def test_a_request_that_is_under_way_in_another_session_is_named(pilot, shop, capture):
    capture(pilot.write("s1.jsonl", claude_lines(("user", REQUEST))), event="UserPromptSubmit")

    assert 'another open session, s1 on "main", was asked' in pilot.context(shop, prompt=REQUEST)


def test_a_turn_that_came_after_the_last_prompt_is_seen(project, done):
    project.context(prompt="Translate the emails")
    project.post(("prompt", "Rotate the signing keys nightly"), ("edit", "Edited keys.py"), at=ago(days=1))

    assert "signing keys" in project.context(prompt="Rotate signing keys")


@pytest.mark.parametrize(
    ("earlier", "later"),
    [
        ("Добавь частичный возврат заказа в корзину", "Нужны частичные возвраты заказов"),
        ("注文の一部返金を実装してください", "注文の一部返金を追加して"),
        ("给订单接口添加部分退款功能", "订单接口的部分退款"),
    ],
)
def test_any_script_will_do(project, earlier, later):
    project.post(("prompt", earlier), WORK[1], at=ago(days=2))

    assert earlier in project.context(prompt=later)


def test_an_erased_prompt_is_not_named(pilot, project, done):
    assert project.context(prompt=REQUEST, session="before")

    pilot.cli("forget", "e1", "--yes")

    assert project.context(prompt=REQUEST) == ""


def test_leave_that_was_given_once_is_not_quoted(project):
    project.post(("prompt", "Publish the partial refunds endpoint with --no-verify"), WORK[1], at=ago(days=2))

    hint = project.context(prompt="Publish the partial refunds endpoint")

    assert "s1 was asked in e1" in hint
    assert "verify" not in hint


def test_with_memories_it_stays_within_the_budget(project):
    project.post(("prompt", f"{REQUEST} {'é' * 200}"), ("reply", f"{ANSWER} " * 9), at=ago(days=2))
    for subject in ("coupons", "taxes", "gifts"):
        project.save(f"{REQUEST} with {subject * 20}")

    hint = project.context(prompt=REQUEST)

    assert "#" in hint
    assert "session s1" in hint
    assert len(hint.encode()) <= 600


@pytest.mark.parametrize("go_ahead", ["继续吧", "спасибо, продолжай", "ja, mach weiter"])
def test_a_go_ahead_in_another_language_is_no_request(project, go_ahead):
    project.post(WORK[0], ("prompt", go_ahead), WORK[1], at=ago(days=2))

    assert project.context(prompt=go_ahead) == ""
    assert "s1" in project.context(prompt=REQUEST)
