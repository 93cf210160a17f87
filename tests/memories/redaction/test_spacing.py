"""However a secret was typed or pasted, it goes, and the text around it stays as it was."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from memories.redaction.values import MARK
from memories.text.strings import redact_text

PASSWORD = "Tangerine8841x"
TOKEN = "ghp_a8Kd93hfJs72Lq0Zp4QmN5vB1xC6tY7uW2eR"
DIGEST = "sha256:4c0fdaa8b6341bfdeca5f18f7837462c80cff90527ee35ef185571e1c327beac"
SPELLINGS = [
    "password: §",
    "password = §",
    "the password is §",
    "mysql -u root -p§",
    "docker login -p §",
    "curl -u me:§",
    "Authorization: Bearer §",
    "CREATE USER app IDENTIFIED BY '§'",
]
gaps = st.text(" \t\xa0\u2009\u202f\u3000\x0b\x0c", min_size=1, max_size=12)
invisibles = st.sampled_from("\u200b\u200d\u2060\xad\ufeff\0\x7f\ufffd")


@pytest.fixture(autouse=True)
def pilot():
    """Redaction touches nothing outside the text, so these tests are spared a scratch machine."""


@given(st.sampled_from(SPELLINGS), gaps)
def test_any_gap_counts_as_a_space(spelling, gap):
    assert PASSWORD not in redact_text(spelling.replace(" ", gap).replace("§", PASSWORD))


@given(st.integers(1, len(TOKEN) - 1), invisibles)
def test_a_token_goes_whole_with_an_invisible_character_in_it(place, character):
    assert redact_text(f"Use {TOKEN[:place]}{character}{TOKEN[place:]} now") == f"Use {MARK} now"


@given(invisibles)
def test_an_invisible_character_may_be_all_that_parts_a_token_from_a_word(character):
    assert TOKEN not in redact_text(f"env{character}{TOKEN}")


@pytest.mark.parametrize(
    "spelling",
    [
        "é  \xa0password:\xa0§\u200b, and  so “on”",
        "ｐａｓｓｗｏｒｄ：§",
        "mysql –p§",
        "docker login -p \\\n   §",
        "password:\r\n  §\r\n",
        "password:\u2028§",
        "the password is\n§",
    ],
)
def test_only_the_secret_goes(spelling):
    redacted = redact_text(spelling.replace("§", PASSWORD))
    assert redacted.replace("\u200b", "") == spelling.replace("§", MARK).replace("\u200b", "")


def test_a_phrase_in_curly_quotes_goes_whole():
    assert "horse" not in redact_text("password = “correct horse battery”")


@pytest.mark.parametrize(
    "text",
    [
        "existingSecret: postgres-auth-7f9c",
        'secret "db-creds-7hk29dm4tb" not found',
        f"ghcr.io/acme/token-service:v1.2.3-rc1@{DIGEST}",
        f"acme/secret-sync {DIGEST}",
        "import sk_test_payment_helpers",
        "tests/sk_test_integration2.py",
        "whsec_signature_verification.py",
        "if not password:\n    return_early\n",
    ],
)
def test_harmless_text_stays(text):
    assert redact_text(text) == text


def test_a_token_is_found_after_a_percent_encoded_sign():
    assert "Zx81" not in redact_text("next=%2Flogin%3Ftoken%3Dghp_Zx81Qw72Er63Ty54Ui45Op36")
