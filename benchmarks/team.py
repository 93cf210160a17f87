"""A team's ordinary weeks: python -m benchmarks.team [--pull-requests 300] [--seed 1] [--careless]

Six people, each with a clone and a real server, work on a bare remote through pull requests. The host ignores
`merge=union`. Every commit runs the real pre-commit, during which the server is asked to write.
"""

import argparse
import json
import random
import sys
import tempfile
from collections import Counter
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

from benchmarks.teammate import Host, Teammate

PEOPLE = ("ann", "bob", "cyd", "dee", "eli", "fay")
REJECTED_SHARE = 0.1
WORKTREE_SHARE = 0.35
STASH_SHARE = 0.2
UNTRACKED_STASH_SHARE = 0.5
REBASE_SHARE = 0.3
DELETED_BRANCH_SHARE = 0.3  # deleted locally as soon as it is pushed
EARLY_LESSON_SHARE = 0.4  # saved while the work is under way; every pull request has one after its last commit
CORRECTION_SHARE = 0.15
MAX_OPEN = 4
WITHIN = 2  # of its author's next pull requests


@dataclass
class PullRequest:
    number: int
    author: Teammate
    branch: str
    lessons: list[str] = field(default_factory=list)
    is_merged: bool = False
    opened_at_merge: int = 0  # how many its author had opened by then


@dataclass
class Report:
    pull_requests: int = 0
    rejected: int = 0
    merged_lessons: int = 0
    judged_lessons: int = 0  # those whose author opened two more
    on_time: int = 0
    lost: int = 0
    doubled: int = 0
    from_rejected_work: int = 0
    conflicts: int = 0
    failed_commits: int = 0
    refusals: Counter = field(default_factory=Counter)
    people_who_disagree: int = 0

    def faults(self):
        counts = (self.lost, self.doubled, self.from_rejected_work, self.conflicts, self.failed_commits)
        return sum(counts) + self.people_who_disagree


class Simulation:
    def __init__(self, host, team, seed):
        self.host = host
        self.team = team
        self.dice = random.Random(seed)
        self.open = []
        self.closed = []
        self.opened = {person: [] for person in team}
        self.arrived_with = {}  # for each lesson, the pull request that brought it to main

    def chance(self, share):
        return self.dice.random() < share

    def run(self, count):
        for number in range(count):
            self.open_one(number, self.dice.choice(self.team))
            while len(self.open) > self.dice.randint(0, MAX_OPEN):
                position = self.dice.randrange(len(self.open))
                self.close(self.open.pop(position), self.chance(REJECTED_SHARE))
        while self.open:
            self.close(self.open.pop(0), self.chance(REJECTED_SHARE))
        measured = list(self.closed)
        for number, person in enumerate(self.team * WITHIN, count):  # more changes, for the last lessons to ride with
            self.open_one(number, person, learns=False)
            self.close(self.open.pop(), is_rejected=False)
        return self.report(measured)

    def open_one(self, number, person, learns=True):
        request = PullRequest(number, person, f"task-{number}")
        person.begin(request.branch, in_worktree=self.chance(WORKTREE_SHARE))
        for step in range(self.dice.randint(1, 2)):
            person.edit(number, step)
            if learns and self.chance(EARLY_LESSON_SHARE):
                self.learn(request)
            person.pause()
            if self.chance(STASH_SHARE):
                person.stash_for_a_while(with_untracked=self.chance(UNTRACKED_STASH_SHARE))
            person.commit()
        if self.chance(REBASE_SHARE):
            person.rebase()
        person.push(request.branch)
        if learns:
            self.learn(request)
        person.pause()
        person.leave(request.branch, deletes_branch=self.chance(DELETED_BRANCH_SHARE))
        self.open.append(request)
        self.opened[person].append(request)

    def learn(self, request):
        title = f"Lesson {request.number} part {len(request.lessons)}"
        shared = sorted(self.arrived_with)
        corrected = None
        if shared and self.chance(CORRECTION_SHARE):
            corrected = self.dice.choice(shared)
        request.author.save(title, corrects=corrected)
        request.lessons.append(title)

    def close(self, request, is_rejected):
        if not is_rejected:
            style = self.dice.choice(("squash", "merge", "rebase"))
            request.is_merged = self.host.merge(request.branch, style)
            request.opened_at_merge = len(self.opened[request.author])
            for title in self.host.titles():
                self.arrived_with.setdefault(title, request)
        self.host.delete(request.branch)
        request.author.tidy(request.branch)
        self.closed.append(request)

    def report(self, measured):
        report = Report(pull_requests=len(measured), conflicts=self.host.conflicts)
        on_main = Counter(self.host.titles())
        report.doubled = sum(count > 1 for count in on_main.values())
        for request in measured:
            if not request.is_merged:
                report.rejected += 1
                report.from_rejected_work += sum(title in on_main for title in request.lessons)
                continue
            report.merged_lessons += len(request.lessons)
            report.lost += sum(title not in on_main for title in request.lessons)
            self.judge(request, report)
        for person in self.team:
            if person.current_titles() != self.host.current_titles():
                report.people_who_disagree += 1
            report.failed_commits += person.failed_commits
            report.refusals += person.refusals
        return report

    def judge(self, request, report):
        """Its next pull requests are those that its author opens once it is merged, rejected ones included."""
        allowed = request.opened_at_merge + WITHIN
        in_time = self.opened[request.author][:allowed]
        if len(in_time) < allowed:
            return
        for title in request.lessons:
            report.judged_lessons += 1
            if self.arrived_with.get(title) in in_time:
                report.on_time += 1


def simulate(pull_requests, seed, people=PEOPLE, is_careless=False):
    with tempfile.TemporaryDirectory(prefix="pilot-team-") as folder, ExitStack() as stack:
        host = Host(Path(folder))
        team = []
        for name in people:
            person = Teammate(Path(folder), name, host, is_careless)
            stack.callback(person.machine.shut_down)
            person.join()
            team.append(person)
        return Simulation(host, team, seed).run(pull_requests)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pull-requests", type=int, default=300)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--careless", action="store_true", help="every third commit names only the person's own file")
    options = parser.parse_args()
    result = simulate(options.pull_requests, options.seed, is_careless=options.careless)
    print(json.dumps(vars(result), indent=1))
    print(f"on time: {result.on_time / max(result.judged_lessons, 1):.1%}")
    if result.faults():
        sys.exit(1)
