"""JSON through CPython's C module alone. `import json` pulls in `re`, which nearly doubles a hook's run time."""

import _json


class _Options:
    strict = False
    object_hook = object_pairs_hook = array_hook = None
    parse_float = parse_constant = float
    parse_int = int


def load_object(data: bytes) -> dict[str, object]:
    text = data.decode("utf-8", "replace").lstrip("\ufeff \t\r\n")
    value, _ = _json.make_scanner(_Options)(text, 0)  # type: ignore[arg-type]
    if not isinstance(value, dict):
        raise ValueError("not a JSON object")
    return value


def dump_strings(fields: dict[str, str]) -> bytes:
    return ("{" + ",".join(f"{quote(key)}:{quote(value)}" for key, value in fields.items()) + "}").encode()


quote = _json.encode_basestring_ascii
