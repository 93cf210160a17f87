"""docs/limits.md gives the values that the constants have."""

import pkgutil
import re
from datetime import timedelta

from tests.support.machine import ROOT

ROW = re.compile(r"\| (?P<number>[\d,.]+)(?P<unit> [KM]iB)?[^|]*\| `(?P<constant>[\w.]+)` \|")
SCALES = {None: 1, " KiB": 1 << 10, " MiB": 1 << 20}


def value_of(constant):
    try:
        value = pkgutil.resolve_name(constant)
    except (ImportError, AttributeError):
        return "gone"
    if isinstance(value, timedelta):
        return value / timedelta(days=1)
    return value


def test_the_documented_limits_are_the_real_ones():
    documented = {}
    for row in ROW.finditer((ROOT / "docs/limits.md").read_text()):
        documented[row["constant"]] = float(row["number"].replace(",", "")) * SCALES[row["unit"]]
    assert len(documented) > 20
    assert {constant: value_of(constant) for constant in documented} == documented
