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
class Note:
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
    notes: list[Note] = field(default_factory=list)
    log: list[str] = field(default_factory=list)
    said_staged: set[str] = field(default_factory=set)
    said_committed: set[str] = field(default_factory=set)
    ever_committed: set[str] = field(default_factory=set)
    commits: int = 0

    def git(self, *arguments):
        return self.pilot.git(self.folder, *arguments, check=False)

    def new_text(self):
        return f"Lesson {len(self.log)}x"

    def hear(self, note, words):
        for id, text in note.texts.items():
            if f"#{id} is still staged" in words:
                self.said_staged.add(text)
            if "Git keeps" in words and text in self.ever_committed:
                self.said_committed.add(text)

    def take_version(self, note, memory):
        note.texts[memory["id"]] = memory["title"]
        note.newest = memory["id"]
        note.is_forgotten = False
        self.hear(note, " ".join(memory.get("notices", [])))

    # What the user does with memories.

    def save(self, note):
        memory = self.pilot.save(self.folder, self.new_text())
        self.notes.append(Note({memory["id"]: memory["title"]}, memory["id"]))

    def correct(self, note):
        self.take_version(note, self.pilot.save(self.folder, self.new_text(), supersedes=[note.newest]))

    def make_personal(self, note):
        note.is_personal = True
        self.hear(note, self.pilot.cli("share", "personal", self.chance.choice(list(note.texts))))

    def forget(self, note):
        note.is_forgotten = True
        self.hear(note, self.pilot.cli("forget", note.newest, "--project", self.folder))

    def undo(self, note):
        self.take_version(note, self.pilot.ok("POST", f"/memories/{note.newest}/restore"))

    def restore(self, note):
        version = self.chance.choice(list(note.texts))
        self.take_version(note, self.pilot.ok("POST", f"/memories/{version}/restore"))

    def share_one(self, note):
        response = self.pilot.api("PUT", f"/memories/{note.newest}/sharing", {"shared": True})
        if response.status_code == 200:
            note.is_personal = False
            self.take_version(note, response.json())

    def share(self, note):
        self.pilot.cli("share", "now", "--project", self.folder)

    # What they do in Git.

    def stage(self, note):
        edit(self.folder)
        self.git("add", "-A")
        self.said_staged.clear()  # this is the remedy that Pilot names

    def commit(self, note):
        before = self.committed_texts()
        self.git("commit", "--allow-empty", "-m", "Work")
        self.commits += 1
        new = self.committed_texts() - before
        allowed = {one.shareable_text() for one in self.notes} | self.said_staged | self.said_committed
        assert new <= allowed, "\n".join(self.log)
        self.ever_committed |= new
        self.said_committed |= new & self.said_staged

    def commit_all(self, note):
        self.stage(note)
        self.commit(note)

    def reset(self, note):
        steps = self.chance.randint(0, min(self.commits, 2))
        mode = self.chance.choice(["--soft", "--mixed", "--hard"])
        self.log[-1] += f" {mode} HEAD~{steps}"
        self.git("reset", mode, f"HEAD~{steps}")
        self.commits -= steps

    def branch(self, note):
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
        note = user.chance.choice(user.notes)
        user.log.append(f"{step.__name__} {note.texts}")
        step(user, note)

    user.log.append("a last note, which must arrive")
    user.save(None)
    user.share(None)
    user.commit_all(None)
    assert user.new_text() in user.committed_texts()
