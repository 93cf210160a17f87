"""The drills that SIGKILL Pilot: a server at work, a command that erases, and a restore."""

import http.client
import itertools
import random
import shutil
import signal
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from benchmarks import common
from benchmarks.forking import Launcher
from benchmarks.ledger import ERRORS, Ledger, word
from tests.support.machine import eventually

KILLED = -signal.SIGKILL
SHORTEST_LIFE = 0.003  # seconds
LONGEST_LIFE = 3
SOONER = 0.9  # after a command has ended before its kill, as it does when the machine gets quieter
KILLS_A_RESTORE = 5
FILLERS = 600  # memories, so that a restore takes several transactions
RESTORED = (
    "SELECT id, uid, title, purged FROM memories_memory ORDER BY id",
    "SELECT id, text, state FROM capture_evidence ORDER BY id",
    "SELECT memory_id, excerpt FROM memories_source ORDER BY 1, 2",
)


def drill(count, seed):
    """Six in ten hit the server, two `forget` and two `restore`. Returns the faults, and counts of what was done."""
    with common.machine() as machine:
        project = machine.repository()
        machine.provider("claude", sleep=0.05, children=True)
        machine.run("connect", "claude")
        machine.run("share", "on", cwd=project)
        kills = Kills(Ledger(machine, project), random.Random(seed))
        for_each_command = count // 5
        with Launcher(machine) as launcher:
            for turn in range(count - 2 * for_each_command):
                kills.kill_server(launcher, turn)
            kills.counts["memories made between kills"] = len(machine.sql("SELECT 1 FROM memories_memory"))
            kills.kill_forget(launcher, for_each_command)
        faults = kills.faults + kills.ledger.audit() + kills.ledger.audit_archive()
        faults += kills.kill_restore(for_each_command)
    kills.counts.update(lessons=len(kills.ledger.lessons), erasures=len(kills.ledger.erased))
    return faults, kills.counts


class Kills:
    def __init__(self, ledger, generator):
        self.ledger = ledger
        self.machine = ledger.machine
        self.generator = generator
        self.words = map(word, itertools.count())
        self.secrets = []  # each is the key of a session and its one lesson, and is to be erased
        self.counts = Counter()
        self.faults = []

    def new_words(self, count):
        return list(itertools.islice(self.words, count))

    def start_server(self, launcher):
        launcher.start("serve", "--port", "0")
        eventually(lambda: self.published_pid() == launcher.pid, 120)

    def published_pid(self):
        try:
            return self.machine.address()["pid"]
        except FileNotFoundError:
            return None

    def add_secret(self):
        [secret] = self.new_words(1)
        session = f"to-erase-{len(self.ledger.lessons) + len(self.ledger.erased)}"
        assert self.ledger.post(session, [secret]) == 202
        self.secrets.append((session, secret))

    def kill_server(self, launcher, turn):
        """It is reading, indexing, learning traps, distilling and exporting, and in every third turn erasing."""
        self.start_server(launcher)
        self.add_secret()
        self.ledger.work(f"session-{turn}", self.new_words(3), ERRORS[turn % len(ERRORS)], "SessionEnd")
        assert self.ledger.post("posted", self.new_words(2)) == 202
        # Uniform over the logarithm, since reading takes milliseconds and a call takes a second.
        life = SHORTEST_LIFE * (LONGEST_LIFE / SHORTEST_LIFE) ** self.generator.random()
        with ThreadPoolExecutor() as client:
            erasing = client.submit(self.erase_through_api) if turn % 3 == 2 else None
            time.sleep(life)
            assert launcher.kill() == KILLED, launcher.log.read_text()
        if erasing:
            erasing.result()
        self.counts["kills of the server"] += 1

    def next_to_erase(self):
        """The same until its erasure is acknowledged, as a user would try again."""
        session, _ = self.secrets[0]
        [(pk,)] = self.machine.sql(f"SELECT id FROM capture_session WHERE key = '{session}'")
        return f"s{pk}"

    def acknowledge(self):
        _, secret = self.secrets.pop(0)
        self.ledger.enter_erasure([secret])

    def erase_through_api(self):
        try:
            status, answer = self.machine.http("DELETE", f"/sessions/{self.next_to_erase()}", cwd=self.ledger.project)
        except (OSError, http.client.HTTPException):
            self.counts["erasures cut short"] += 1
            return
        assert status in (200, 404), answer  # it is gone if an earlier try got far enough
        self.acknowledge()

    def forget(self, launcher):
        self.enter_forgotten(launcher, launcher.run("forget", self.next_to_erase()))

    def enter_forgotten(self, launcher, status):
        said = launcher.log.read_text()
        assert status == 0 or "There is no session" in said, said
        self.acknowledge()
        self.faults += self.ledger.unerased()  # now, since the next erasure would scrub up after this one

    def kill_forget(self, launcher, count):
        self.forget(launcher)  # which may have been cut short in the server
        whole = common.timed(self.forget, launcher)
        while self.counts["kills of forget"] < count:
            if len(self.secrets) < 2:
                self.start_server(launcher)
                self.add_secret()
                launcher.kill()
            launcher.start("forget", self.next_to_erase())
            time.sleep(self.generator.uniform(0, whole))
            status = launcher.kill()
            if status != KILLED:
                whole *= SOONER
                self.enter_forgotten(launcher, status)
                continue
            self.counts["kills of forget"] += 1
            if self.generator.random() < 0.5:
                self.forget(launcher)
        self.forget(launcher)

    def kill_restore(self, count):
        fillers = [common.Record(f"u{number}", f"Filler {number}", "Words.") for number in range(FILLERS)]
        common.load(self.machine, self.ledger.project, fillers)
        backup = self.machine.home / "backup.zip"
        self.machine.run("backup", backup)
        faults = []
        with common.machine() as second, Launcher(second) as launcher:
            launcher.run("status")
            empty = shutil.copytree(second.data, second.folder / "empty")
            whole = common.timed(launcher.run, "restore", backup)
            while self.counts["kills of restore"] < count:
                shutil.rmtree(second.data)
                if self.generator.random() < 0.9:  # the others are killed in the first migrations too
                    shutil.copytree(empty, second.data)
                for _ in range(min(KILLS_A_RESTORE, count - self.counts["kills of restore"])):
                    launcher.start("restore", backup)
                    time.sleep(self.generator.uniform(0, whole))
                    if launcher.kill() != KILLED:
                        whole *= SOONER
                        break
                    self.counts["kills of restore"] += 1
                assert launcher.run("restore", backup) == 0, launcher.log.read_text()
                for query in RESTORED:
                    if second.sql(query) != self.machine.sql(query):
                        faults.append(f"a restore that was killed and repeated differs in: {query}")
        return faults
