"""A scratch machine for tests and benchmarks: its own home, PATH and data folder, and real processes."""

import http.client
import json
import os
import shutil
import sqlite3
import subprocess
import sys
import time
import zlib
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from urllib.parse import urlencode

import psutil

ROOT = Path(__file__).resolve().parents[2]
SAMPLES = ROOT / "tests/samples"
HF_HOME = os.environ.get("HF_HOME") or str(Path.home() / ".cache/huggingface")
TOOLS = {tool: shutil.which(tool) for tool in ("git", "sleep", "sh")}
GIT_SETTINGS = "[init]\ndefaultBranch = main\n[maintenance]\nauto = false\n"  # which saves a process at each commit


class Machine:
    def __init__(self, folder, model=False, email="dev@example.com", source=ROOT):
        self.source = source  # the tree of Pilot that it runs
        self.folder = Path(folder).resolve()
        self.home, self.data, self.bin = self.folder / "home", self.folder / "data", self.folder / "bin"
        for path in (self.home, self.bin, self.folder / "tmp"):
            path.mkdir(parents=True, exist_ok=True)
        for tool, path in TOOLS.items():
            (self.bin / tool).symlink_to(path)
        (self.home / ".gitconfig").write_text(f"[user]\nname = Dev\nemail = {email}\n{GIT_SETTINGS}")
        self.env = {
            "HOME": str(self.home),
            "PATH": str(self.bin),
            "TMPDIR": str(self.folder / "tmp"),
            "CLAUDE_CONFIG_DIR": str(self.home / ".claude"),
            "CODEX_HOME": str(self.home / ".codex"),
            "PILOT_MEMORY_DATA_DIR": str(self.data),
            "HF_HOME": HF_HOME if model else str(self.home / "huggingface"),
            "HF_HUB_OFFLINE": "1",
            "GIT_CONFIG_NOSYSTEM": "1",
            "LANG": "C.UTF-8",
            "TZ": "UTC",
        }

    def command(self, *arguments):
        return [sys.executable, str(self.source / "manage.py"), *map(str, arguments)]

    def run(self, *arguments, cwd=None, check=True, env=None):
        done = subprocess.run(
            self.command(*arguments),
            env=self.env | (env or {}),
            cwd=cwd or self.home,
            capture_output=True,
            text=True,
            stdin=subprocess.DEVNULL,
        )
        assert not check or done.returncode == 0, done.stderr
        return done

    def git(self, folder, *arguments, check=True):
        done = subprocess.run(["git", *map(str, arguments)], cwd=folder, env=self.env, capture_output=True, text=True)
        assert not check or done.returncode == 0, done.stdout + done.stderr
        return done.stdout.strip()

    def commit(self, folder, files=None):
        for name, text in (files or {}).items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text)
        self.git(folder, "add", "-A")
        self.git(folder, "commit", "--allow-empty", "-m", f"Work in {folder}")

    def repository(self, name="shop"):
        folder = self.folder / name
        folder.mkdir(parents=True)
        self.git(folder, "init")
        self.commit(folder, {"cart.py": "def apply_discount(cents):\n    return cents\n"})
        return folder

    def with_remote(self, folder):
        """Give a repository a remote, and push its branch there."""
        self.git(self.folder, "init", "--bare", f"{folder.name}.git")
        self.git(folder, "remote", "add", "origin", self.folder / f"{folder.name}.git")
        self.git(folder, "push", "-u", "origin", "HEAD")
        return folder

    @contextmanager
    def git_calls(self):
        """A list that has, after the block, each Git command that Pilot ran in it, in any process."""
        log = self.write("git-calls", "")
        script = self.write("logging-git", f'#!/bin/sh\n[ "$1" = -c ] && echo "$3" >> {log}\nexec {TOOLS["git"]} "$@"')
        script.chmod(0o755)
        usual = shutil.copy(self.bin / "git", self.home / "usual-git", follow_symlinks=False)
        script.replace(self.bin / "git")
        calls = []
        try:
            yield calls
        finally:
            usual.replace(self.bin / "git")
        calls += log.read_text().split()

    def provider(self, name, **script):
        """Install a fake CLI, or change what it does. See agents/fake_cli.py."""
        if not (self.bin / name).exists():
            (self.bin / name).write_text(
                f"#!{sys.executable} -IS\n" + (ROOT / "tests/support/agents/fake_cli.py").read_text()
            )
            (self.bin / name).chmod(0o755)
        if "replay" in script:
            script["replay"] = str(SAMPLES / name / "headless" / f"{script['replay']}.json")
        (self.home / "script.tmp").write_text(json.dumps(script))
        (self.home / "script.tmp").replace(self.home / f"{name}.json")

    def requests(self):
        log = self.home / "requests.jsonl"
        return [json.loads(line) for line in log.read_text().splitlines()] if log.exists() else []

    def hook_line(self, agent="claude", event="Stop", tool="Bash"):
        path = self.home / (".claude/settings.json" if agent == "claude" else ".codex/hooks.json")
        groups = [group for group in json.loads(path.read_text())["hooks"][event] if group.get("matcher", tool) == tool]
        return groups[-1]["hooks"][0]["command"]

    def hook_output(self, event, cwd, agent="claude", session="s1", **fields):
        payload = json.dumps({"hook_event_name": event, "cwd": str(cwd), "session_id": session, **fields}, default=str)
        line = self.hook_line(agent, event, fields.get("tool_name", "Bash"))
        done = subprocess.run(line, shell=True, input=payload.encode(), env=self.env, capture_output=True)
        assert (done.returncode, done.stderr) == (0, b"")
        return json.loads(done.stdout) if done.stdout else {}

    def hook(self, *arguments, **fields):
        """What the agent is told."""
        return self.hook_output(*arguments, **fields).get("hookSpecificOutput", {}).get("additionalContext", "")

    def write(self, name, text):
        """A file in the home folder."""
        (path := self.home / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def address(self):
        return json.loads((self.data / "server.json").read_text())

    def http(self, method, path, body=None, **query):
        """The status and the JSON of the running server's answer."""
        address = self.address()
        with closing(http.client.HTTPConnection(address["url"].removeprefix("http://"), timeout=120)) as connection:
            content = None if body is None else json.dumps(body, default=str)
            headers = {"Authorization": f"Bearer {address['token']}"}
            connection.request(method, f"/api/v1{path}?{urlencode(query)}", content, headers)
            response = connection.getresponse()
            return response.status, json.loads(response.read())

    def sql(self, query):
        with closing(sqlite3.connect(self.data / "history.sqlite3", timeout=30)) as db, db:
            return db.execute(query).fetchall()

    def compressed_texts(self):
        """What the index holds that a look at its bytes would miss."""
        path = self.data / "index.sqlite3"
        if not path.exists():
            return ""
        with closing(sqlite3.connect(path, timeout=30)) as db:
            has_texts = db.execute("SELECT 1 FROM sqlite_schema WHERE name = 'texts'").fetchall()
            rows = db.execute("SELECT packed FROM texts").fetchall() if has_texts else []
        return "\n".join(zlib.decompress(packed, -zlib.MAX_WBITS).decode() for (packed,) in rows)

    def processes(self):
        """Those that were started on this machine, known by its data folder in their environment."""
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error, OSError, SystemError):  # the last on macOS, for a protected process
                if process.pid != os.getpid() and process.environ().get("PILOT_MEMORY_DATA_DIR") == str(self.data):
                    found.append(process)
        return found

    def shut_down(self):
        while processes := self.processes():
            for process in processes:
                with suppress(psutil.Error):
                    process.kill()
            time.sleep(0.01)


def eventually(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "It did not happen in time."
        time.sleep(0.05)
    return result


def claude_lines(*steps, session="s1", cwd="/work/shop", start=0, **fields):
    """A transcript: ("user", text), ("agent", text), (tool, input, output[, failed]) or a whole line for each step."""
    lines = []
    for number, step in enumerate(steps, start):
        common = {"sessionId": session, "cwd": str(cwd), "gitBranch": "main", "uuid": f"{session}-{number}"} | fields
        if isinstance(step, dict):
            lines.append(json.dumps(common | step))
            continue
        kind, *rest = step
        if kind == "user":
            messages = [("user", rest[0])]
        elif kind == "agent":
            messages = [("assistant", [{"type": "text", "text": rest[0]}])]
        else:
            call = f"{session}-call-{number}"
            result = {"type": "tool_result", "tool_use_id": call, "content": rest[1], "is_error": bool(rest[2:])}
            messages = [
                ("assistant", [{"type": "tool_use", "id": call, "name": kind, "input": rest[0]}]),
                ("user", [result]),
            ]
        lines += [json.dumps(common | {"type": role, "message": {"content": content}}) for role, content in messages]
    return "".join(line + "\n" for line in lines)


def codex_lines(*steps, thread="t1", cwd="/work/shop", start=0, **meta):
    """A rollout: ("user", text), ("agent", text) or a line's payload for each step."""
    payloads = [{"id": thread, "cwd": str(cwd), "source": "cli", "git": {"branch": "main"}} | meta]
    for number, step in enumerate(steps, start):
        if isinstance(step, tuple):
            item = {"type": f"{step[0].title()}Message", "id": f"{thread}-{number}", "content": [{"text": step[1]}]}
            step = {"type": "item_completed", "item": item}
        payloads.append(step)
    lines = [{"type": "event_msg", "ordinal": n, "payload": payload} for n, payload in enumerate(payloads, start)]
    lines[0]["type"] = "session_meta"
    return "".join(json.dumps(line) + "\n" for line in lines)


def archive_line(uid, title=None, **fields):
    title = f"Lesson {uid}" if title is None else title
    record = {"schemaVersion": 1, "uid": uid, "project": "shop", "type": "bugfix", "title": title}
    record |= {"subtitle": "", "facts": [], "narrative": f"The story of {uid}.", "concepts": [], "filesRead": []}
    record |= {"filesModified": [], "createdAt": "2026-08-10T10:49:28.035Z", "author": "other@example.com"}
    return json.dumps(record | fields, ensure_ascii=False) + "\n"
