"""A program written against a release's public functions and classes keeps working."""

import inspect
import pkgutil

import pytest

from tests.machine import ROOT

LISTS = sorted(ROOT.glob("tests/releases/*/names.txt"))  # a line is `module:name`, or `module:name(parameters)`


def fault(line):
    name, _, parameters = line.removesuffix(")").partition("(")
    try:
        found = pkgutil.resolve_name(name)
    except (ImportError, AttributeError):
        return f"{name} is gone"
    if not parameters or not inspect.isfunction(found):
        return None
    positional, _, keywords = parameters.partition("*, ")
    positional = positional.replace(",", " ").split()
    keywords = keywords.replace(",", " ").split()
    signature = inspect.signature(found)
    try:
        signature.bind(*positional, **dict.fromkeys(keywords))
    except TypeError as error:
        return f"{line}: {error}"
    if list(signature.parameters)[: len(positional)] != positional:
        return f"{line} is now {signature}"
    return None


@pytest.mark.parametrize("listing", LISTS, ids=lambda path: path.parent.name)
def test_released_names_are_there_and_take_the_same_arguments(listing):
    faults = map(fault, listing.read_text().splitlines())
    assert list(filter(None, faults)) == []
