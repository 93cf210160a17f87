"""Helpers for tests of Team sharing: reading day files, pulling a coworker's, and writing the due lines."""

import json

from memories.git import repos
from memories.models import Project
from memories.projects.resolver import checkout_for
from memories.sharing import outgoing, team_files
from tests.support.machine import TOOLS

THEIRS = ".pilot/memories/other@example.com/2026-08-10.jsonl"
LESSON = "Integration tests need TZ=UTC or the invoice date tests fail"


def records(folder, author="dev@example.com"):
    found = []
    for path in sorted(folder.glob(f".pilot/memories/{author}/*.jsonl")):
        found += map(json.loads, path.read_text().splitlines())
    return found


def written(folder):
    """The titles in this person's day files."""
    return [record.get("title", "retraction") for record in records(folder)]


def for_the_team(folder):
    """The titles that the lines alone leave current."""
    titles = {}
    retired = set()
    for record in records(folder, author="*"):
        if "retracts" in record:
            retired.add(record["retracts"])
        else:
            titles[record["uid"]] = record["title"]
            retired.update(record.get("supersedes", []))
    return sorted(title for uid, title in titles.items() if uid not in retired)


def write_lines():
    """Write the due lines, as the server's task does."""
    return outgoing.write_due_lines(Project.objects.get(sharing=True))


def edit(folder):
    """An unstaged change, for lines to ride with."""
    with open(folder / "cart.py", "a") as file:
        file.write("# more\n")


def pull(pilot, folder, *lines, author="other@example.com", day="2026-08-10"):
    """A coworker's day file arrives."""
    pilot.commit(folder, {f".pilot/memories/{author}/{day}.jsonl": "".join(lines)})


def send(pilot, folder):
    """Write and commit whatever is waiting."""
    pilot.cli("share", "on", "--project", folder)
    pilot.commit(folder)


def start_sharing(pilot, folder):
    """What `share on` leaves in a project with no memories, at a fraction of its cost."""
    checkout = checkout_for(str(folder))
    Project.objects.filter(pk=checkout.project_id).update(sharing=True, invited=True)
    team_files.write_team_settings(repos.repository_at(folder))
    pilot.commit(folder, {"money.py": "CENTS = 100\n"})
    return folder


def learn_on_a_branch(pilot, folder):
    """Save a memory after the last commit of a new branch, `decimal`, and go back to main."""
    pilot.git(folder, "checkout", "-b", "decimal")
    pilot.commit(folder, {"money.py": "from decimal import Decimal\n"})
    pilot.commit(folder, {"tax.py": "RATE = 19\n"})
    memory = pilot.save(folder, "Money is Decimal")
    pilot.git(folder, "checkout", "main")
    return memory


def break_git(pilot, command):
    """From now on this one Git command fails when Pilot runs it. Returns a function that repairs it."""
    real = TOOLS["git"]
    (pilot.bin / "git").unlink()
    failure = f'[ "$3" = {command} ] && echo "fatal: broken" >&2 && exit 128'
    script = pilot.write("../bin/git", f'#!/bin/sh\n{failure}\nexec {real} "$@"')
    script.chmod(0o755)
    return lambda: script.write_text(f'#!/bin/sh\nexec {real} "$@"')
