"""The environments that the server remembers for their credentials."""

from capture.providers import keyring


def test_the_keyring_has_only_the_latest_credentials_of_a_session():
    keyring.add_credentials(keyring.Credentials("claude", "s1", "/shop", {"KEY": "old"}))
    keyring.add_credentials(keyring.Credentials("claude", "s2", "/shop", {"KEY": "other"}))
    keyring.add_credentials(keyring.Credentials("claude", "s1", "/shop", {"KEY": "new"}))
    assert [sent.environment["KEY"] for sent in keyring.session_credentials("claude")] == ["new", "other"]


def test_the_keyring_is_bounded():
    for number in range(keyring.MAX_CREDENTIALS + 1):
        keyring.add_credentials(keyring.Credentials("claude", f"s{number}"))
    assert len(keyring.session_credentials("claude")) == keyring.MAX_CREDENTIALS
