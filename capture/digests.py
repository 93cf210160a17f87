import hashlib

DIGEST_BYTES = 8  # with a sign, this fits SQLite's integers


def digest_of(key: str) -> int:
    """The number by which an event, an error or a command is stored. It must not change between releases."""
    digest = hashlib.sha256(key.encode()).digest()
    return int.from_bytes(digest[:DIGEST_BYTES], signed=True)
