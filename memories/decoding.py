"""The one place where a file's bytes become text."""

from typing import Literal

import webencodings

DecodingErrors = Literal["strict", "replace", "surrogateescape"]


def decode_text(content: bytes, errors: DecodingErrors = "strict") -> str:
    """UTF-8, unless a byte order mark says UTF-16, as PowerShell's `>` does. The mark is not part of the text."""
    text, _ = webencodings.decode(content, webencodings.UTF8, errors)
    return text


def encode_like(text: str, like: bytes, errors: DecodingErrors = "strict") -> bytes:
    """An edited file's new content, with the encoding and byte order mark that it had before."""
    old_text, encoding = webencodings.decode(like, webencodings.UTF8, errors)
    mark = like.removesuffix(webencodings.encode(old_text, encoding, errors))
    return mark + webencodings.encode(text, encoding, errors)
