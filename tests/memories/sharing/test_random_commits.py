"""Random work on memories and in Git, held to one rule.

No text that was personal or taken back when a commit was made is new in that commit, unless Pilot said so.
"""

import random
import re
from dataclasses import dataclass, field

import pytest

from tests.support.team import edit

STEPS = 30
QUICK_SEEDS = 4
SLOW_SEEDS = 50
TEXT = re.compile(r"Lesson \d+x")


@dataclass
class Lesson:
    """A memory as its user thinks of it."""

    texts: dict[int, str]  # of each version, by id
    newest: int
    is_forgotten: bool = False
    is_personal: bool = False

    def shareable_text(self):
        if self.is_forgotten or self.is_personal:
            return None
        return self.texts[self.newest]


@dataclass
class User:
    pilot: object
    folder: object
    chance: random.Random
    lessons: list[Lesson] = field(default_factory=list)
    log: list[str] = field(default_factory=list)
    said_staged: set[str] = field(default_factory=set)
    said_committed: set[str] = field(default_factory=set)
    ever_committed: set[str] = field(default_factory=set)
    commits: int = 0

    def git(self, *arguments):
        return self.pilot.git(self.folder, *arguments, check=False)

    def new_text(self):
        return f"Lesson {len(self.log)}x"

    def hear(self, lesson, words):
        for id, text in lesson.texts.items():
            if f"#{id} is still staged" in words:
                self.said_staged.add(text)
            if "Git keeps" in words and text in self.ever_committed:
                self.said_committed.add(text)

    def take_version(self, lesson, memory):
        lesson.texts[memory["id"]] = memory["title"]
        lesson.newest = memory["id"]
        lesson.is_forgotten = False
        self.hear(lesson, " ".join(memory.get("notices", [])))

    # What the user does with memories.

    def save(self, lesson):
        memory = self.pilot.save(self.folder, self.new_text())
        self.lessons.append(Lesson({memory["id"]: memory["title"]}, memory["id"]))

    def correct(self, lesson):
        self.take_version(lesson, self.pilot.save(self.folder, self.new_text(), supersedes=[lesson.newest]))

    def make_personal(self, lesson):
        lesson.is_personal = True
        self.hear(lesson, self.pilot.cli("share", "personal", self.chance.choice(list(lesson.texts))))

    def forget(self, lesson):
        lesson.is_forgotten = True
        self.hear(lesson, self.pilot.cli("forget", lesson.newest, "--project", self.folder))

    def undo(self, lesson):
        self.take_version(lesson, self.pilot.ok("POST", f"/memories/{lesson.newest}/restore"))

    def restore(self, lesson):
        version = self.chance.choice(list(lesson.texts))
        self.take_version(lesson, self.pilot.ok("POST", f"/memories/{version}/restore"))

    def share_one(self, lesson):
        response = self.pilot.api("PUT", f"/memories/{lesson.newest}/sharing", {"shared": True})
        if response.status_code == 200:
            lesson.is_personal = False
            self.take_version(lesson, response.json())

    def share(self, lesson):
        self.pilot.cli("share", "now", "--project", self.folder)

    # What they do in Git.

    def stage(self, lesson):
        edit(self.folder)
        self.git("add", "-A")
        self.said_staged.clear()  # this is the remedy that Pilot names

    def commit(self, lesson):
        before = self.committed_texts()
        self.git("commit", "--allow-empty", "-m", "Work")
        self.commits += 1
        new = self.committed_texts() - before
        allowed = {one.shareable_text() for one in self.lessons} | self.said_staged | self.said_committed
        assert new <= allowed, "\n".join(self.log)
        self.ever_committed |= new
        self.said_committed |= new & self.said_staged

    def commit_all(self, lesson):
        self.stage(lesson)
        self.commit(lesson)

    def reset(self, lesson):
        steps = self.chance.randint(0, min(self.commits, 2))
        mode = self.chance.choice(["--soft", "--mixed", "--hard"])
        self.log[-1] += f" {mode} HEAD~{steps}"
        self.git("reset", mode, f"HEAD~{steps}")
        self.commits -= steps

    def branch(self, lesson):
        self.git("checkout", "-b", f"branch-{len(self.log)}")

    def committed_texts(self):
        return set(TEXT.findall(self.git("grep", "-h", "Lesson", "HEAD", "--", ".pilot")))


WEIGHTS = {
    User.save: 4,
    User.correct: 3,
    User.make_personal: 2,
    User.forget: 2,
    User.undo: 1,
    User.restore: 2,
    User.share_one: 1,
    User.share: 7,
    User.stage: 2,
    User.commit: 2,
    User.commit_all: 3,
    User.reset: 2,
    User.branch: 0.5,
}
SEEDS = [*range(QUICK_SEEDS), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(QUICK_SEEDS, SLOW_SEEDS))]


@pytest.mark.parametrize("seed", SEEDS)
def test_no_commit_gains_text_that_was_personal_or_taken_back(pilot, shop, seed):
    if seed % 2:  # with no remote, a commit on the default branch counts as published
        pilot.git(pilot.folder, "clone", "--bare", shop, "remote.git")
        pilot.git(shop, "remote", "add", "origin", pilot.folder / "remote.git")
        pilot.git(shop, "fetch")
    pilot.cli("share", "on", "--project", shop)
    pilot.commit(shop)
    user = User(pilot, shop, random.Random(seed))
    user.save(None)
    for step in user.chance.choices(list(WEIGHTS), list(WEIGHTS.values()), k=STEPS):
        lesson = user.chance.choice(user.lessons)
        user.log.append(f"{step.__name__} {lesson.texts}")
        step(user, lesson)

    user.log.append("a last lesson, which must arrive")
    user.save(None)
    user.share(None)
    user.commit_all(None)
    assert user.new_text() in user.committed_texts()
