"""The mutation score means something only if a mutant really replaces the code that the tests run."""

import json
import subprocess
import sys

import pytest

from benchmarks.mutation.__main__ import NAMESPACES, ROOT
from tests.conftest import OUTSIDE, need


@pytest.mark.slow
def test_a_mutant_reaches_code_that_the_tests_have_already_imported(pilot, tmp_path):
    environment = pilot.env | {"PATH": OUTSIDE["PATH"]}
    probe = subprocess.run(["env", *NAMESPACES, "true"], env=environment, capture_output=True)
    need(probe.returncode == 0, "user namespaces")
    saved = tmp_path / "mutants.json"
    options = ["findings", "--sample", "8", "--tests", "tests/test_grounding.py", "--save", saved]

    subprocess.run([sys.executable, "-m", "benchmarks.mutation", *options], cwd=ROOT, env=environment, check=True)

    outcomes = [mutant["outcome"] for mutant in json.loads(saved.read_text())]
    assert "killed" in outcomes
