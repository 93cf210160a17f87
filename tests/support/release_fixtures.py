"""Make a release's fixtures by using Pilot on a scratch machine: python -m tests.support.release_fixtures FOLDER

tests/end_to_end/test_releases.py opens them. When a release stores a new kind of data, add it here and there.
"""

import shutil
import sqlite3
import sys
import urllib.request
from contextlib import closing
from pathlib import Path
from urllib.parse import urlencode

from tests.support import opencode
from tests.support.machine import Machine, archive_line, claude_lines, codex_lines, eventually

PLACE = Path("/tmp/pilot-release")  # fixed, since the fixtures hold its paths
REMOTE = "https://github.com/team/shop"
NO_PYTHON = "sh: python: command not found"
LOCKED = "error: the database is locked by the development server"
SUMMARY = {"title": "Tax by line", "outcome": "Tax is worked out for each line.", "open_items": ["Round the total"]}
LIMIT = {"type": "assistant", "isApiErrorMessage": True, "message": {"content": "You've hit your limit"}}


class User(Machine):
    def __init__(self):
        super().__init__(PLACE)
        self.shop = self.repository()
        self.git(self.shop, "remote", "add", "origin", REMOTE)

    def do(self, *arguments):
        return self.run(*arguments, cwd=self.shop).stdout

    def ok(self, method, path, body=None, **query):
        status, answer = self.http(method, path, body, **{"cwd": self.shop} | query)
        assert status < 300, answer
        return answer

    def save(self, title, **fields):
        return self.ok("POST", "/memories", {"type": "decision", "title": title, "narrative": "Why."} | fields)["id"]

    def session(self, name, *steps):
        transcript = self.write(f"{name}.jsonl", claude_lines(*steps, session=name, cwd=self.shop))
        self.hook("SessionEnd", self.shop, session=name, transcript_path=transcript)
        self.run("flush")

    def press(self, page, path, **fields):
        """Send a form of the Console's."""
        cookies = urllib.request.HTTPCookieProcessor()
        browser = urllib.request.build_opener(cookies, urllib.request.ProxyHandler({}))
        url = self.address()["url"]
        browser.open(self.do("open", "--print").split()[-1])
        browser.open(url + page)
        [token] = [cookie.value for cookie in cookies.cookiejar if "csrf" in cookie.name]
        browser.open(url + path, urlencode(fields | {"csrfmiddlewaretoken": token}).encode())


def have_sessions(user):
    user.session("lesson", ("user", "LESSON cents"), ("agent", "Totals are whole cents now."))
    for name in ("trap-1", "trap-2"):
        failed = ("Bash", {"command": "python app.py"}, NO_PYTHON, True)
        cured = ("Bash", {"command": "python3 app.py"}, "Serving.")
        locked = ("Bash", {"command": "./migrate"}, LOCKED, True)
        user.session(name, ("user", "Run the app and migrate"), failed, cured, locked, ("agent", "It runs."))
    [(trap,)] = eventually(lambda: user.sql("SELECT id FROM capture_trap WHERE text LIKE '%locked%'"))
    user.press("/traps/", f"/traps/{trap}/dismiss/")

    user.session("erased", ("user", "The zebra must be forgotten"))
    user.do("forget", "s4")
    subagent = claude_lines(("agent", "Found the ledger."), cwd=user.shop, start=9, isSidechain=True)
    user.write("cut/subagents/agent-a.jsonl", subagent)
    user.session("cut", ("user", "Implement partial refunds"), ("Write", {"file_path": "refunds.py"}, "Done"), LIMIT)

    rewound = [("user", "Where is the data?"), ("agent", "In Postgres."), ("user", "Move it to Mongo")]
    rollout = codex_lines(*rewound, {"type": "thread_rolled_back", "num_turns": 1}, cwd=user.shop)
    user.do("import_transcripts", user.write("rollout-t1.jsonl", rollout), "--history-only")


def save_memories(user):
    user.save("Never use floats for money", rule=True, files=["cart.py"])
    user.save("I use uv, never pip", rule=True, everywhere=True)
    user.save("Start the cache before the tests", errors=["redis.ConnectionError: port 6379 refused"])
    user.save("The VPN must be off on this laptop", personal=True)
    user.save("Jobs stay on SQLite", supersedes=[user.save("Jobs run on Redis")])
    user.do("forget", user.save("A wrong guess"), "--reason", "It was wrong.")

    user.git(user.shop, "switch", "-c", "coupons")
    user.commit(user.shop, {"coupons.py": "LAST_DAY = None\n"})
    user.save("Coupons expire at midnight", files=["coupons.py"])
    user.git(user.shop, "switch", "main")
    user.ok("GET", "/search", query="money")


def import_from_other_tools(user):
    with closing(sqlite3.connect(user.home / "claude-mem.db")) as db:
        db.executescript("""
            CREATE TABLE observations (id INTEGER PRIMARY KEY, project, type, title, created_at_epoch);
            CREATE TABLE sdk_sessions (id, content_session_id, project, user_prompt, started_at_epoch);
            INSERT INTO observations VALUES (7, 'shop', 'bugfix', 'An imported observation', 1780308000000);
            INSERT INTO sdk_sessions VALUES (1, 'stored', 'shop', 'A prompt from another tool', 1780308000000);
        """)
    user.do("import_memories", user.home / "claude-mem.db", "--project", user.shop)
    slug = str(user.shop).replace("/", "-")
    note = user.write(f".claude/projects/{slug}/memory/testing.md", "---\nname: A note of Claude's\n---\nNo mocks.\n")
    user.do("import_memories", note)


def join_a_clone(user):
    """Both projects hold one line, so the join leaves its memory with two ids."""
    twin = user.folder / "twin"
    user.git(user.folder, "clone", user.shop, twin)
    user.git(twin, "remote", "set-url", "origin", "git@work:team/shop.git")
    both = user.write("both.jsonl", archive_line("in-both-projects", "Known to both clones"))
    for folder in (user.shop, twin):
        user.do("import_memories", both, "--project", folder)
    user.git(twin, "remote", "set-url", "origin", REMOTE)
    user.ok("GET", "/search", cwd=twin)
    shutil.rmtree(twin)


def write_concepts(user):
    body = "Amounts are whole cents. See [refunds](../playbooks/refunds.md).\n"
    money = {"type": "Decision", "title": "Money", "body": body, "memories": [1000001], "scope": "project"}
    saved = user.ok("PUT", "/knowledge/decisions/money", money)
    page = "/knowledge/read/decisions/money"
    user.press(page, "/knowledge/mark/decisions/money?project=1", action="verify", revision=saved["revision"])
    refunds = {"type": "Playbook", "body": "Refund the later one.\n", "stale_after": "2026-01-31T09:00:00+01:00"}
    user.ok("PUT", "/knowledge/playbooks/refunds", refunds | {"scope": "project"})
    user.ok("PUT", "/knowledge/notes/laptop", {"type": "Note", "body": "Mine alone.\n", "scope": "personal"})


def share(user):
    leak = user.save("The giraffe was leaked")
    user.do("share", "on")
    coworker = archive_line("from-a-coworker", "Gift cards are a payment method")
    user.commit(user.shop, {".pilot/memories/other@example.com/2026-08-10.jsonl": coworker})
    user.do("forget", leak, "--purge")
    user.do("share", "now")
    user.commit(user.shop)
    user.ok("GET", "/search", query="gift cards")


def merge_in_the_console(user):
    ids = [user.save(title, personal=True) for title in ("Invoices go out on Mondays", "Invoices are sent weekly")]
    wording = {"type": "decision", "title": "Invoices go out each Monday", "narrative": "Why."}
    user.press("/memories/", "/bulk/?project=1&action=merge", ids=",".join(map(str, ids)), **wording)


def have_later_sessions(user):
    user.provider("claude", session=SUMMARY)
    user.session("summarised", ("user", "Work out the tax"), ("agent", "Done, but for rounding."))
    user.provider("claude")
    session = opencode.Database(user.home / "opencode.db").session(user.shop)
    session.prompt("Where are receipts printed?")
    session.answer(opencode.text("In receipts.py."))
    user.do("import_transcripts", user.home / "opencode.db", "--history-only")


def sync_with_a_laptop(user):
    laptop = Machine(PLACE / "laptop")
    clone = laptop.folder / "shop"
    laptop.git(laptop.folder, "clone", user.shop, clone)
    laptop.git(clone, "remote", "set-url", "origin", REMOTE)
    lines = claude_lines(("user", "Draw the kiosk"), session="on-the-laptop", cwd=clone, start=50)
    laptop.run("import_transcripts", laptop.write("kiosk.jsonl", lines), "--history-only", cwd=clone)
    (PLACE / "carried").mkdir()
    laptop.run("sync", PLACE / "carried")
    user.run("sync", PLACE / "carried")


def leave_work_waiting(user):
    user.do("disconnect", "--project", user.repository("secret"))
    user.provider("claude", replay="usage_limit")
    user.session("waiting", ("user", "LESSON waiting"))
    user.env["ANTHROPIC_BASE_URL"] = "https://gateway.example.com"  # only the fake CLI is told
    user.session("gateway", ("user", "LESSON gateway"))
    del user.env["ANTHROPIC_BASE_URL"]


def keep(user, target):
    user.do("export_memories", target / "export.jsonl")
    user.run("stop")
    user.run("backup", target / "backup.zip")
    with closing(sqlite3.connect(user.data / "history.sqlite3")) as db:
        db.execute("VACUUM INTO ?", [str(target / "history.sqlite3")])
    for name in ("erased.jsonl", "kept-out.json"):
        shutil.copy(user.data / name, target)
    shutil.copytree(user.data / "knowledge", target / "knowledge")
    shutil.copytree(PLACE / "carried", target / "sync-folder")
    shutil.copytree(user.shop / ".pilot", target / "dot-pilot")
    user.git(user.shop, "bundle", "create", target / "repository.bundle", "--all")


def main(target):
    target.mkdir(parents=True)
    PLACE.mkdir()
    user = User()
    try:
        user.provider("claude")
        user.run("connect")
        user.run("start")
        steps = [have_sessions, save_memories, import_from_other_tools, join_a_clone, write_concepts, share]
        steps += [merge_in_the_console, have_later_sessions, sync_with_a_laptop, leave_work_waiting]
        for step in steps:
            step(user)
        keep(user, target)
    finally:
        user.shut_down()
        shutil.rmtree(PLACE)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
