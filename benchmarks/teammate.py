"""The people and the host of `benchmarks.team`."""

import json
import os
import shutil
import subprocess
import sys
from collections import Counter

from tests.support.machine import Machine

# It asks the server to write while pre-commit has the unstaged changes put aside.
HOOK = """
import json, os, urllib.request
server = json.load(open(os.environ["PILOT_MEMORY_DATA_DIR"] + "/server.json"))
headers = {"Authorization": "Bearer " + server["token"]}
urllib.request.urlopen(urllib.request.Request(server["url"] + "/api/v1/sweep", b"", headers))
"""
PRE_COMMIT = f"""
repos:
- repo: local
  hooks:
  - {{id: sweep, name: sweep, language: system, entry: {sys.executable} -IS hook.py, always_run: true}}
"""
CARELESS_EVERY = 3
PAGE = 100
MODULES = 500  # each pull request has its own, so that any conflict is Pilot's doing


class Host:
    """A bare remote that merges as GitHub does."""

    def __init__(self, folder):
        self.machine = Machine(folder / "host", email="host@example.com")
        self.remote = folder / "remote.git"
        self.conflicts = 0
        self.clone = self.machine.repository()
        modules = {f"src/module_{number}.py": "STEP = None\n" for number in range(MODULES)}
        self.machine.commit(self.clone, modules | {"hook.py": HOOK, ".pre-commit-config.yaml": PRE_COMMIT})
        self.git("clone", "--bare", ".", self.remote)
        self.git("remote", "add", "origin", self.remote)
        (self.clone / ".git/info/attributes").write_text("* merge=text\n")

    def git(self, *arguments, check=True):
        return self.machine.git(self.clone, *arguments, check=check)

    def merge(self, branch, style):
        self.git("fetch", "origin")
        theirs = f"origin/{branch}"
        steps = {
            "merge": [("merge", "--no-ff", "-m", branch, theirs)],
            "squash": [("merge", "--squash", theirs), ("commit", "-m", branch)],
            "rebase": [("cherry-pick", f"main..{theirs}")],
        }
        try:
            for step in steps[style]:
                self.git(*step)
        except AssertionError:
            self.conflicts += 1
            self.git("cherry-pick", "--abort", check=False)
            self.git("reset", "--hard", "origin/main")
            return False
        self.git("push", "origin", "main")
        return True

    def delete(self, branch):
        self.git("push", "origin", "--delete", branch)

    def records(self):
        found = []
        for path in sorted(self.clone.glob(".pilot/memories/*/*.jsonl")):
            found += map(json.loads, path.read_text().splitlines())
        return found

    def titles(self):
        return [record["title"] for record in self.records() if "title" in record]

    def current_titles(self):
        titles = {}
        retired = set()
        for record in self.records():
            if "retracts" in record:
                retired.add(record["retracts"])
            else:
                titles[record["uid"]] = record["title"]
                retired.update(record["supersedes"])
        return {title for uid, title in titles.items() if uid not in retired}


def command_name(arguments):
    command = arguments[0]
    if command in ("worktree", "stash"):
        return f"git {command} {arguments[1]}"
    return f"git {command}"


class Teammate:
    def __init__(self, folder, name, host, is_careless):
        self.machine = Machine(folder / name, email=f"{name}@example.com")
        self.host = host
        self.is_careless = is_careless
        self.clone = self.machine.folder / "shop"
        self.here = self.clone
        self.commits = 0
        self.failed_commits = 0
        self.refusals = Counter()

    def join(self):
        for tool in ("bash", "dirname"):  # for pre-commit's hook script
            (self.machine.bin / tool).symlink_to(shutil.which(tool, path=os.defpath))
        self.machine.git(self.machine.folder, "clone", self.host.remote, self.clone)
        install = [sys.executable, "-m", "pre_commit", "install"]
        subprocess.run(install, cwd=self.clone, env=self.machine.env, check=True, capture_output=True)
        self.machine.run("start")
        self.api("PUT", "/sharing", {"enabled": True})
        if self.git("status", "--porcelain"):
            self.git("add", "-A")
            self.git("commit", "-m", "Share memories")
            self.git("push")
            self.host.git("pull", "origin", "main")

    def api(self, method, path, body=None, **query):
        status, answer = self.machine.http(method, path, body, cwd=self.here, **query)
        assert status < 300, answer
        return answer

    def git(self, *arguments):
        """A command that is refused is counted, and run again with Pilot's files put back."""
        try:
            return self.machine.git(self.here, *arguments)
        except AssertionError:
            self.refusals[command_name(arguments)] += 1
        blocked = self.here
        if arguments[0] == "worktree":
            blocked = arguments[-1]
        self.machine.git(blocked, "checkout", "--", ".pilot")
        self.machine.git(blocked, "clean", "-fdq", ".pilot")
        return self.machine.git(self.here, *arguments)

    def pause(self):
        """Long enough for the server's next look."""
        self.api("POST", "/sweep")

    def begin(self, branch, in_worktree):
        if in_worktree:
            self.git("fetch", "--prune")
            folder = self.machine.folder / branch
            self.git("worktree", "add", "--no-track", "-b", branch, folder, "origin/main")
            self.here = folder
        else:
            self.git("pull", "--rebase", "--prune")
            self.git("checkout", "-b", branch)

    def edit(self, number, step):
        self.file = self.here / f"src/module_{number}.py"
        self.file.write_text(f"STEP = {step}\n")

    def save(self, title, corrects):
        """A lesson that this checkout does not have yet cannot be corrected."""
        replaced = []
        if corrects:
            page = self.api("GET", "/search", query=f'"{corrects}"', scope="memories")
            replaced = [row["id"] for row in page["results"] if row["title"] == corrects]
        self.api("POST", "/memories", {"type": "decision", "title": title, "narrative": "", "supersedes": replaced})

    def stash_for_a_while(self, with_untracked):
        if with_untracked:
            self.git("stash", "push", "-u")
        else:
            self.git("stash", "push")
        self.pause()
        self.git("stash", "pop")

    def commit(self):
        self.commits += 1
        if self.is_careless and self.commits % CARELESS_EVERY == 0:
            self.git("add", self.file)
        else:
            self.git("add", "-A")
        try:
            self.machine.git(self.here, "commit", "-m", f"Change {self.file.name}")
        except AssertionError:
            self.failed_commits += 1
            self.git("commit", "--no-verify", "-m", f"Change {self.file.name}")

    def rebase(self):
        self.git("fetch", "--prune")
        self.git("rebase", "origin/main")

    def push(self, branch):
        self.git("push", "origin", branch)

    def leave(self, branch, deletes_branch):
        folder = self.here
        self.here = self.clone
        if folder == self.clone:
            self.git("checkout", "main")
        else:
            self.git("worktree", "remove", folder)
        if deletes_branch:
            self.git("branch", "-D", branch)

    def tidy(self, branch):
        self.machine.git(self.clone, "branch", "-D", branch, check=False)

    def current_titles(self):
        self.git("pull", "--rebase", "--prune")
        titles = set()
        offset = 0
        while True:
            page = self.api("GET", "/search", scope="memories", limit=PAGE, offset=offset)
            titles |= {row["title"] for row in page["results"] if not row["unmerged"]}
            if not page["has_more"]:
                return titles
            offset += PAGE
