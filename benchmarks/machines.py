"""One person's three machines: python -m benchmarks.machines [--steps 300] [--seed 1]

Each has a clone, a real server and its own copy of the sync folder. The person saves, corrects, merges and erases on
any of them, servers and `sync` commands are killed, and files are carried late, twice, partly and out of order.
"""

import argparse
import http.cookiejar
import json
import random
import re
import subprocess
import sys
import tempfile
import time
import urllib.error
import urllib.request
from collections import Counter
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import urlencode

from benchmarks import common
from tests.support.bundles import form_of
from tests.support.machine import Machine

NAMES = ("desk", "laptop", "spare")
DISTILLED = re.compile(r"\[\d+\] \w+(?:, ASKED .*)?\n\| LESSON (\w+)")
PARTIAL_SHARE = 0.15
OLD_SHARE = 0.2
SKIPPED_SHARE = 0.2
LONGEST_KILL_SECONDS = 1.5
PAUSE_SECONDS = 0.3
SETTLING_ROUNDS = 3


@dataclass
class Report:
    actions: Counter = field(default_factory=Counter)
    current_memories: int = 0
    machines_that_disagree: int = 0
    lost: list = field(default_factory=list)
    erased_but_found: list = field(default_factory=list)
    distilled_twice: list = field(default_factory=list)
    shared_twice: list = field(default_factory=list)
    shared_lines: int = 0
    problems: list = field(default_factory=list)

    def faults(self):
        lists = (self.lost, self.erased_but_found, self.distilled_twice, self.shared_twice, self.problems)
        return self.machines_that_disagree + sum(map(len, lists))


class Computer:
    def __init__(self, folder, name, remote):
        self.name = name
        self.machine = Machine(folder / name)
        self.clone = self.machine.folder / f"{name}-shop"
        self.carried = self.machine.folder / "carried"
        self.machine.git(self.machine.folder, "clone", remote, self.clone)
        self.machine.provider("claude")

    def join(self):
        self.machine.run("start")
        self.subfolder = json.loads(self.machine.run("sync", self.carried, "--json").stdout)["machines"][0]["subfolder"]
        self.api("PUT", "/sharing", {"enabled": True})

    def api(self, method, path, body=None, **query):
        return common.call(self.machine, method, path, body, cwd=self.clone, **query)

    def memories(self):
        return sorted(self.machine.sql("SELECT id, narrative FROM memories_memory WHERE status = 'active'"))

    def sessions(self):
        return self.machine.sql("SELECT id, key FROM capture_session WHERE ended_at IS NOT NULL ORDER BY key")

    def state(self):
        """All that the machines must agree on."""
        queries = (
            "SELECT uid, title, personal FROM memories_memory WHERE status = 'active'",
            "SELECT key, digest, text FROM capture_evidence e JOIN capture_session s ON s.id = e.session_id",
        )
        return [sorted(self.machine.sql(query)) for query in queries]

    def merge_in_console(self, ids):
        browser = urllib.request.build_opener(
            urllib.request.ProxyHandler({}), urllib.request.HTTPCookieProcessor(http.cookiejar.CookieJar())
        )
        browser.open(self.machine.run("open", "--print").stdout.strip()).close()
        address = f"{self.machine.address()['url']}/bulk/?{urlencode({'action': 'merge', 'id': ids}, doseq=True)}"
        with browser.open(address) as page:
            form = form_of(SimpleNamespace(text=page.read().decode()))
            browser.open(page.url, urlencode(form).encode()).close()

    def files_holding(self, word):
        paths = [path for top in (self.machine.data, self.carried) for path in top.rglob("*") if path.is_file()]
        # A backup keeps what it had, as the manual says.
        holding = [path for path in paths if "backups" not in path.parts and word.encode() in path.read_bytes()]
        return holding + (["the index's texts"] if word in self.machine.compressed_texts() else [])


class Drill:
    def __init__(self, computers, seed):
        self.computers = computers
        self.dice = random.Random(seed)
        self.report = Report()
        self.versions = {}  # every content that each file has had, by its path in the folder
        self.words = set()  # each memory and session has a word of its own
        self.gone = set()  # the words that were corrected or forgotten
        self.erased = set()
        self.shared = Counter()
        self.weights = {
            self.save: 5,
            self.talk: 4,
            self.distil: 2,
            self.correct: 2,
            self.merge: 2,
            self.forget: 1,
            self.make_personal: 1,
            self.purge: 1,
            self.erase_session: 1,
            self.share: 1,
            self.kill: 2,
            self.exchange: 12,
        }

    def run(self, steps):
        actions = [action for action, weight in self.weights.items() for _ in range(weight)]
        due = []
        while self.report.actions.total() < steps:
            due += self.dice.sample(actions, len(actions)) if len(due) < len(self.weights) else []
            action = due.pop(0)
            if action(self.dice.choice(self.computers)) is False:  # it has nothing to act on yet
                due.append(action)
            else:
                self.report.actions[action.__name__] += 1
        for computer in self.computers:
            computer.machine.run("flush")
        for _ in range(SETTLING_ROUNDS):
            for computer in self.computers:
                self.carry(computer, is_careless=False)
                computer.machine.run("sync")
        for computer in self.computers:
            self.share(computer)
            self.carry(computer, is_careless=False)
        return self.judge()

    def new_word(self):
        word = f"zq{len(self.words):04}x"
        self.words.add(word)
        return word

    def pick(self, computer):
        """One memory, if there is any, that is no merge, so that it is clear what must go with it."""
        plain = [row for row in computer.memories() if row[1] in self.words - self.gone - self.erased]
        return [self.dice.choice(plain)] if plain else []

    def save(self, computer, supersedes=()):
        word = self.new_word()
        fields = {"type": "decision", "title": word, "narrative": word, "supersedes": list(supersedes)}
        computer.api("POST", "/memories", fields | {"personal": not supersedes and self.dice.random() < 0.2})

    def talk(self, computer):
        word = self.new_word()
        events = [{"id": word, "kind": "prompt", "text": f"LESSON {word}"}]
        computer.api("POST", "/evidence", {"agent": "other", "session": word[2:-1], "events": events})

    def distil(self, computer):
        computer.machine.run("flush")

    def correct(self, computer):
        for memory_id, word in self.pick(computer):
            self.gone.add(word)
            return self.save(computer, supersedes=[memory_id])
        return False

    def merge(self, computer):
        current = computer.memories()
        members = self.dice.sample(current, 2) if len(current) >= 2 else []
        try:
            return computer.merge_in_console([memory_id for memory_id, _ in members]) if members else False
        except urllib.error.HTTPError as error:
            assert error.code == 422, error  # only one of them is personal
            return False

    def forget(self, computer):
        for memory_id, word in self.pick(computer):
            self.gone.add(word)
            return computer.api("DELETE", f"/memories/{memory_id}")
        return False

    def make_personal(self, computer):
        for memory_id, _ in self.pick(computer):
            return computer.api("PUT", f"/memories/{memory_id}/sharing", {"shared": False})
        return False

    def purge(self, computer):
        for memory_id, word in self.pick(computer):
            self.erased.add(word)
            return computer.machine.run("forget", memory_id, "--purge")
        return False

    def erase_session(self, computer):
        if not computer.sessions():
            return False
        session_id, key = self.dice.choice(computer.sessions())
        self.erased.add(f"zq{key}x")
        return computer.api("DELETE", f"/sessions/s{session_id}")

    def share(self, computer):
        """Write the due lines, commit them, and push. The lines that each commit adds are counted."""
        git = computer.machine.git
        computer.machine.run("share", "now", "--project", computer.clone)
        computer.machine.run("stop")  # or it could write between these commands
        computer.machine.commit(computer.clone)
        added = git(computer.clone, "show", "--format=", "--", ".pilot/memories").splitlines()
        self.shared.update(json.loads(line[1:])["uid"] for line in added if line.startswith("+{"))
        git(computer.clone, "pull", "--no-rebase", "--no-edit")
        git(computer.clone, "push")
        computer.machine.run("start")
        computer.api("GET", "/search")

    def kill(self, computer):
        """Kill the server and a `sync` command, either of which may be in the middle of an exchange."""
        self.carry(computer)
        machine = computer.machine
        quiet = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.DEVNULL)
        with subprocess.Popen(machine.command("sync"), env=machine.env, cwd=machine.home, **quiet):
            time.sleep(self.dice.random() * LONGEST_KILL_SECONDS)
            machine.shut_down()
        machine.run("start")

    def exchange(self, computer):
        """The server's own exchange, which may still be under way during the next steps."""
        self.carry(computer)
        computer.api("POST", "/sweep")
        time.sleep(PAUSE_SECONDS)

    def carry(self, receiver, is_careless=True):
        """Do what a sync tool does, badly: skip files, bring old versions, and leave some cut short."""
        for sender in self.computers:
            if sender is receiver:
                continue
            present = {}
            for path in (sender.carried / sender.subfolder).glob("*.jsonl"):
                with suppress(FileNotFoundError):
                    present[path.relative_to(sender.carried)] = path.read_bytes()
            for name, content in present.items():
                self.versions.setdefault(name, {})[content] = None
            for name in sorted(name for name in self.versions if name.parts[0] == sender.subfolder):
                content = present.get(name)
                if is_careless and self.dice.random() < SKIPPED_SHARE:
                    continue
                if is_careless and self.dice.random() < OLD_SHARE:
                    content = self.dice.choice(list(self.versions[name]))
                if is_careless and content and self.dice.random() < PARTIAL_SHARE:
                    content = content[: self.dice.randrange(len(content))]
                target = receiver.carried / name
                target.parent.mkdir(exist_ok=True)
                if content is None:
                    target.unlink(missing_ok=True)
                else:
                    target.write_bytes(content)

    def judge(self):
        report = self.report
        for computer in self.computers:
            for machine in computer.api("GET", "/status")["sync"]["machines"]:
                report.problems += machine["problems"]
            computer.machine.run("stop")
        first = self.computers[0]
        report.machines_that_disagree = sum(computer.state() != first.state() for computer in self.computers)
        report.current_memories = len(first.memories())
        current = str(first.machine.sql("SELECT title, narrative, facts FROM memories_memory WHERE status = 'active'"))
        report.lost = sorted(word for word in self.words - self.gone - self.erased if word not in current)
        for computer in self.computers:
            for word in sorted(self.erased):
                report.erased_but_found += [f"{word} in {path}" for path in computer.files_holding(word)]

        distilled = Counter()
        for computer in self.computers:  # a call that a kill cuts short is repeated, but only on that machine
            requests = computer.machine.requests()
            distilled.update({word for request in requests for word in DISTILLED.findall(request["text"])})
        report.distilled_twice = sorted(word for word, count in distilled.items() if count > 1)
        report.shared_twice = sorted(uid for uid, count in self.shared.items() if count > 1)
        report.shared_lines = len(self.shared)
        return report


def simulate(steps, seed):
    with tempfile.TemporaryDirectory(prefix="pilot-machines-") as name, ExitStack() as stack:
        folder = Path(name)
        host = Machine(folder / "host")
        origin = host.repository()
        host.commit(origin, {".gitattributes": ".pilot/memories/**/*.jsonl merge=union\n"})
        host.git(folder, "clone", "--bare", origin, "remote.git")
        computers = [Computer(folder, name, folder / "remote.git") for name in NAMES]
        for computer in computers:
            stack.callback(computer.machine.shut_down)
            computer.join()
        return Drill(computers, seed).run(steps)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=300)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    result = simulate(options.steps, options.seed)
    print(json.dumps(vars(result), indent=1))
    sys.exit(bool(result.faults()))
