"""The hint at a prompt."""

import pytest


@pytest.mark.parametrize("prompt", ["fix cart.py", "see @src/cart.py.", "{shop}/src/cart.py:12"])
def test_a_prompt_that_names_a_file_gets_the_memories_that_cite_it(pilot, shop, prompt):
    pilot.commit(shop, {"src/cart.py": "", "src/my_cart.py": ""})
    pilot.save(shop, "Totals are cents", files=["src/cart.py"])
    pilot.save(shop, "Unrelated", files=["src/my_cart.py"])

    hint = pilot.context(shop, prompt=prompt.format(shop=shop))

    _heading, *memories = hint.splitlines()
    assert memories == ["#1000001 Totals are cents"]


@pytest.mark.parametrize("known_as", ["mine", ""])
def test_what_an_agent_saved_is_not_hinted_back_to_its_session(pilot, shop, known_as):
    pilot.tell(shop, "Hello", session="mine")
    pilot.tool(shop, "save_memory", session=known_as, type="bugfix", title="Cents", narrative="", files=["cart.py"])

    assert not pilot.context(shop, session="mine", prompt="fix cart.py")
    assert pilot.context(shop, session="later", prompt="fix cart.py")
