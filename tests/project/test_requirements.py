"""The requirements name what the code imports, and the lock agrees with them."""

import ast
import itertools
import re
import sys
from importlib.metadata import packages_distributions

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.support.machine import ROOT

PRODUCT = ["capture", "knowledge", "memories", "pilot_site"]
DEVELOPMENT = ["benchmarks", "tests"]
# The scripts in tests/support/agents import each other by their bare names.
OURS = {*PRODUCT, *DEVELOPMENT, *(path.stem for path in ROOT.glob("tests/support/agents/*.py"))}
PYTHONS = ["3.11.5", "3.12.1", "3.13.0", "3.14.0", "3.15.0"]
SYSTEMS = [
    ("linux", "x86_64", "#1 SMP Debian"),
    ("linux", "aarch64", "#1 SMP Debian"),
    ("linux", "armv7l", "#1 SMP Debian"),
    ("darwin", "arm64", "Darwin Kernel Version 21.6.0"),
    ("darwin", "arm64", "Darwin Kernel Version 22.6.0"),
    ("darwin", "arm64", "Darwin Kernel Version 24.6.0"),
    ("darwin", "x86_64", "Darwin Kernel Version 24.6.0"),
]


def requirements(*file_names):
    found = []
    for name in file_names:
        for line in (ROOT / name).read_text().splitlines():
            if line and not line.startswith(("#", "-r ")):
                found.append(Requirement(line.partition("  #")[0]))
    return found


def names(*file_names):
    return {canonicalize_name(requirement.name) for requirement in requirements(*file_names)}


def imported_by(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield node.module


def libraries_used_in(packages):
    """The names under which the third-party modules that these packages import are installed."""
    modules = set()
    for package in packages:
        for path in (ROOT / package).rglob("*.py"):
            for module in imported_by(path):
                modules.add(module.partition(".")[0])
    modules -= OURS | sys.stdlib_module_names
    installed = packages_distributions()
    return {canonicalize_name(installed.get(module, [module])[0]) for module in modules}


def markers_of(python, system):
    platform, machine, kernel = system
    return {
        "python_full_version": python,
        "python_version": python.rpartition(".")[0],
        "sys_platform": platform,
        "platform_machine": machine,
        "platform_version": kernel,
    }


def applying(listed, markers):
    """The versions that each package may have, on a machine with these markers."""
    return {
        canonicalize_name(requirement.name): requirement.specifier
        for requirement in listed
        if not requirement.marker or requirement.marker.evaluate(markers)
    }


@pytest.fixture(scope="module")
def machines():
    """For each kind of machine, a name for it, what is required there, and what is locked there."""
    required = requirements("requirements.txt", "requirements-dev.txt")
    locked = requirements("requirements.lock")
    found = []
    for python, system in itertools.product(PYTHONS, SYSTEMS):
        markers = markers_of(python, system)
        found.append((f"{python} on {system}", applying(required, markers), applying(locked, markers)))
    return found


def test_every_library_that_the_product_imports_is_required():
    assert libraries_used_in(PRODUCT) - names("requirements.txt") == set()


def test_every_library_that_tests_and_benchmarks_import_is_required():
    assert libraries_used_in(DEVELOPMENT) - names("requirements.txt", "requirements-dev.txt") == set()


def test_the_lock_pins_each_requirement_to_a_version_that_it_allows(machines):
    for machine, required, locked in machines:
        for name, allowed in required.items():
            assert name in locked, f"Run scripts/lock: {name} is not locked for {machine}"
            [pin] = locked[name]
            assert pin.operator == "=="
            assert pin.version in allowed, f"Run scripts/lock: {name} must be {allowed}"


def test_the_lock_has_onnxruntime_only_where_it_is_required(machines):
    for machine, required, locked in machines:
        assert ("onnxruntime" in locked) == ("onnxruntime" in required), machine


def test_the_lock_keeps_no_requirement_that_was_dropped():
    direct = re.findall(r"^([\w-]+)==.*# via .*-r requirements", (ROOT / "requirements.lock").read_text(), re.MULTILINE)
    assert set(direct) == names("requirements.txt", "requirements-dev.txt"), "Run scripts/lock"


def test_the_lock_names_no_registry_or_path():
    assert not re.search(r"://|^-|\s/", (ROOT / "requirements.lock").read_text(), re.MULTILINE)
