"""The manual's links lead somewhere, and its reference covers the commands and routes."""

import re

from django.core.management import get_commands, load_command_class

from pilot_site.cli import command_overview
from tests.support.machine import ROOT

BESIDE_THE_CODE = [*ROOT.glob("[a-z]*/README.md"), *ROOT.glob("[a-z]*/*/README.md")]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *BESIDE_THE_CODE]
LOCAL_LINK = re.compile(r"\]\((?!https?:)(?P<path>[^)#]*)#?(?P<anchor>[^)]*)\)")


def anchors_of(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.+)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_every_link_leads_to_a_file_and_a_heading():
    broken = []
    for page in PAGES:
        for link in LOCAL_LINK.finditer(page.read_text()):
            target = page.parent / (link["path"] or page.name)
            if not target.exists() or (link["anchor"] and link["anchor"] not in anchors_of(target)):
                broken.append(f"{page.relative_to(ROOT)}: {link[0]}")
    assert broken == []


def test_every_command_is_in_the_reference_with_its_flags():
    rows = (ROOT / "docs/commands.md").read_text().splitlines()
    missing = []
    for name in re.findall(r"^  (\w+)", command_overview(), re.MULTILINE):
        command = load_command_class(get_commands()[name], name)
        described = " ".join(row for row in rows if re.search(rf"`{name}\b", row))
        usage = command.create_parser("pilot-memory", name).format_usage()
        flags = set(re.findall(r"--[\w-]+", usage)) - {"--traceback", "--project", "--json"}
        missing += [f"{name} {word}" for word in [name, *flags] if word not in described]
    assert missing == []


def test_every_route_is_in_the_reference(pilot):
    reference = (ROOT / "docs/api.md").read_text()
    routes = [path.removeprefix("/api/v1") for path in pilot.ok("GET", "/openapi.json")["paths"]]
    assert [route for route in routes if f" {route}`" not in reference] == []
