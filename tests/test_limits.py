import importlib
import re

from tests.machine import ROOT


def test_the_documented_limits_are_the_real_ones():
    rows = re.findall(r"\| ([\d,.]+)( [KM]iB)?[^|]*\| `([\w.]+)\.(\w+)` \|", (ROOT / "docs/limits.md").read_text())
    assert len(rows) > 20
    for number, unit, module, name in rows:
        scale = {"": 1, " KiB": 1 << 10, " MiB": 1 << 20}[unit]
        assert getattr(importlib.import_module(module), name) == float(number.replace(",", "")) * scale, name
