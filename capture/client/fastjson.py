"""JSON for the hook. `import json` pulls in `re`, which nearly doubles a hook's run time.

CPython's private `_json` module is used where it passes a small test, and the public `json` everywhere else.
"""

SAMPLE_TEXT = '{"a": [1, 0.5, true, null, "\\u00e9\\n\t"], "b": {}}'
SAMPLE_VALUE = {"a": [1, 0.5, True, None, "é\n\t"], "b": {}}

Fields = dict[str, str] | dict[str, str | list[str]]


class _ScannerOptions:
    """The attributes that `_json` reads from a `json.JSONDecoder`."""

    strict = False
    object_hook = None
    object_pairs_hook = None
    array_hook = None
    parse_float = float
    parse_constant = float
    parse_int = int


def load_object(content: bytes) -> dict[str, object]:
    """Parse a JSON object. Raises ValueError for anything else."""
    # The "utf-8-sig" codec would cost an import.
    text = content.decode(errors="replace").lstrip("\ufeff \t\r\n")
    value = _parse(text)
    if not isinstance(value, dict):
        raise ValueError("not a JSON object")
    return value


def load_file(path: str) -> dict[str, object]:
    """Parse a file's JSON object. Raises OSError if the file cannot be read, and ValueError if it is damaged."""
    with open(path, "rb") as file:
        return load_object(file.read())


def dump_strings(fields: Fields) -> bytes:
    """Return a JSON object whose values are strings, or lists of them."""
    members = []
    for key, value in fields.items():
        written = quote(value) if isinstance(value, str) else "[" + ",".join(map(quote, value)) + "]"
        members.append(f"{quote(key)}:{written}")
    return ("{" + ",".join(members) + "}").encode()


def _parse(text: str) -> object:
    if IS_QUICK:
        try:
            return _parse_quickly(text)
        except Exception:
            pass  # without `json`, its errors are of many kinds, so `json` gets the last word

    import json

    try:
        value, _end = json.JSONDecoder(strict=False).raw_decode(text)
    except RecursionError as error:
        raise ValueError("the JSON is nested too deeply") from error
    return value


def quote(text: str) -> str:
    if IS_QUICK:
        return _quote_quickly(text)

    import json

    return json.dumps(text)


def _parse_quickly(text: str) -> object:
    import _json

    scan = _json.make_scanner(_ScannerOptions)  # type: ignore[arg-type]
    value, _end = scan(text, 0)
    return value


def _quote_quickly(text: str) -> str:
    import _json

    return _json.encode_basestring_ascii(text)


def _private_module_works() -> bool:
    try:
        return _parse_quickly(SAMPLE_TEXT) == SAMPLE_VALUE and _quote_quickly('é"\n') == r'"\u00e9\"\n"'
    except Exception:  # a private module may be absent, or fail in any way
        return False


IS_QUICK = _private_module_works()
