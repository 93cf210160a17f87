"""What a drill has had acknowledged, and an audit of what Pilot holds against that."""

import json
import shutil
import subprocess
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field

from tests.support.machine import claude_lines, eventually

GREP = shutil.which("grep")
ERRORS = [f"ModuleNotFoundError: No module named '{name}'" for name in ("yaml", "redis", "stripe", "celery")]


def word(number):
    """No word begins another, and none has digits, since findings that differ by little are taken for repeats."""
    letters = str(number).translate(str.maketrans("0123456789", "abcdefghij"))
    return f"zq{letters}z"


@dataclass
class Ledger:
    machine: object
    project: object
    lessons: list = field(default_factory=list)  # each is one prompt in the history, and becomes one memory
    saved: list = field(default_factory=list)  # the titles of memories that an agent saved
    sightings: set = field(default_factory=set)  # an error, and a session that met it
    erased: list = field(default_factory=list)  # lessons whose erasure was acknowledged

    def post(self, session, words):
        """Returns the status. Only what is acknowledged is entered."""
        events = [{"id": one, "kind": "prompt", "text": f"LESSON {one}"} for one in words]
        body = {"cwd": self.project, "agent": "drill", "session": session, "events": events}
        status, _ = self.machine.http("POST", "/evidence", body)
        if status == 202:
            self.lessons += words
        return status

    def save(self, title):
        body = {"cwd": self.project, "type": "change", "title": title, "narrative": ""}
        status, _ = self.machine.http("POST", "/memories", body)
        if status == 201:
            self.saved.append(title)
        return status

    def work(self, session, words, error, event):
        """An agent's turn: it learns the lessons, meets the error and gets past it. Then its hook runs."""
        path = self.machine.home / f"{session}.jsonl"
        steps = [("user", f"LESSON {one}") for one in words]
        steps.append(("Bash", {"command": "python app.py"}, f"Exit code 1\n{error}", True))
        steps.append(("Bash", {"command": "uv run python app.py"}, "Listening"))
        with open(path, "a") as transcript:
            transcript.write(claude_lines(*steps, session=session, cwd=self.project, start=transcript.tell()))
        self.machine.hook(event, self.project, session=session, transcript_path=path)
        self.lessons += words
        self.sightings.add((error, session))

    def enter_erasure(self, words):
        for one in words:
            self.lessons.remove(one)
        self.erased += words

    def audit(self):
        """Every fault, in words. Before any repair by hand: `flush` only does what a server would in time."""
        self.machine.run("flush")
        self.machine.run("start")
        faults = self._unsearchable()
        self.machine.run("stop")
        faults += self._left_running()
        prompts = self._column("SELECT substr(text, 8) FROM capture_evidence WHERE kind = 'prompt'")
        titles = self._column("SELECT title FROM memories_memory WHERE NOT purged")
        faults += differences("prompt", self.lessons, prompts)
        faults += differences("memory", self.lessons + self.saved, titles)
        faults += self._wrong_traps()
        faults += self.unerased()
        if self._column("PRAGMA integrity_check") != ["ok"]:
            faults.append("the history is damaged")
        return faults

    def audit_archive(self):
        """Git keeps a line that was written before its memory was erased, so those are not counted."""
        self.machine.run("share", "now", cwd=self.project)
        titles = []
        for path in self.project.glob(".pilot/memories/*/*"):
            for line in path.read_text().splitlines():
                title = json.loads(line).get("title")
                if title and title not in self.erased:
                    titles.append(title)
        return differences("archive line", self.lessons + self.saved, titles)

    def _column(self, query):
        return [value for (value,) in self.machine.sql(query)]

    def _left_running(self):
        with suppress(AssertionError):
            eventually(lambda: not self.machine.processes(), 20)
        return [f"{process.name()} is still running" for process in self.machine.processes()]

    def _unsearchable(self):
        faults = []
        for one in self.lessons:
            for scope in ("history", "memories"):
                count = self._count_found(one, scope)
                if count != 1:
                    faults.append(f"a search of {scope} finds {one} {count} times")
        for one in self.erased:
            if self._count_found(one, "all"):
                faults.append(f"a search finds {one}, which was erased")
        return faults

    def _count_found(self, query, scope):
        _, answer = self.machine.http("GET", "/search", cwd=self.project, query=query, scope=scope)
        return len(answer["results"])

    def _wrong_traps(self):
        expected = Counter(error for error, _ in self.sightings)
        found = self.machine.sql("SELECT text, sessions FROM capture_trap WHERE sessions > 0")
        if sorted(found) != sorted(expected.items()):
            return [f"the traps are {found}, not {expected}"]
        return []

    def unerased(self):
        """By another process, since closing a database in this one would drop SQLite's locks."""
        if not self.erased:
            return []
        command = [GREP, "-raoF", "--exclude-dir=backups", "-f", "-", self.machine.data]
        found = subprocess.run(command, input="\n".join(self.erased), capture_output=True, text=True)
        compressed = self.machine.compressed_texts()
        places = found.stdout.splitlines() + [f"the index's texts:{one}" for one in self.erased if one in compressed]
        return [f"erased text is in {place}" for place in sorted(set(places))]


def differences(what, expected, found):
    lost = Counter(expected) - Counter(found)
    surplus = Counter(found) - Counter(expected)
    faults = [f"{what} {one} was lost" for one in lost]
    faults += [f"{what} {one} is doubled or was not erased" for one in surplus]
    return faults
