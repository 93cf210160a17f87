"""Every test gets an empty scratch machine. The API and commands run in this process, or in real ones."""

import gc
import io
import json
import os
import shutil
import subprocess
import sys
import tempfile
import uuid
from pathlib import Path
from unittest.mock import Mock, patch
from urllib.parse import parse_qsl, urlencode

import django
import hypothesis
import pytest

from tests.support.machine import HF_HOME, ROOT, Machine

OUTSIDE = dict(os.environ)
GREP = shutil.which("grep")
NPM_PREFIX = Path(OUTSIDE.get("AGENT_CLIS") or Path.home() / ".cache/pilot-agents")
# Settings name the data folder once, so each test's machine is made at the same path.
BASE = Path(tempfile.mkdtemp(prefix="pilot-tests-")).resolve()
os.environ.update(PILOT_MEMORY_DATA_DIR=str(BASE / "machine/data"), DJANGO_SETTINGS_MODULE="pilot_site.settings")
os.environ.update(TZ="UTC", HF_HUB_OFFLINE="1")
django.setup()

hypothesis.settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(hypothesis.HealthCheck)
)
hypothesis.settings.load_profile("seeded")

from django.core.management import call_command
from django.db import connection
from django.test import Client
from huey.contrib.djhuey import HUEY
from huggingface_hub import constants

from capture.agents.claude import integration
from capture.agents.codex import integration as codex_integration
from capture.client import hook, server
from capture.management.commands import import_transcripts
from memories.index import embedding, index_file
from memories.lib import caches, jobs
from pilot_site import cli, middleware
from pilot_site.mcp import api_client, tools
from pilot_site.storage import data_folder, task_queue
from tests.support.sessions import Project

# One for all tests, since a new client sets up the middleware, which takes longer than most requests.
API_CLIENT = Client(headers={"Host": "127.0.0.1", "Authorization": f"Bearer {middleware.TOKEN}"})


def pytest_collection_finish():
    """As the server does, or each full collection would walk all of Django and every test."""
    gc.freeze()
    gc.set_threshold(cli.GC_THRESHOLD)


def pytest_unconfigure():
    shutil.rmtree(BASE, ignore_errors=True)


def need(available, what):
    """Skip on a user's machine, and fail in CI."""
    if not available:
        (pytest.fail if OUTSIDE.get("CI") else pytest.skip)(f"Needs {what}.")


class Browser(Client):
    def get(self, *arguments, follow=True, **options):
        """An address that names no project is redirected to one that does."""
        return super().get(*arguments, follow=follow, **options)


class Pilot(Machine):
    """A machine whose API and commands also run in this process."""

    def cli(self, *arguments):
        output = io.StringIO()
        call_command(*map(str, arguments), stdout=output, stderr=io.StringIO())
        return output.getvalue()

    def json(self, *arguments):
        return json.loads(self.cli(*arguments, "--json"))

    def api(self, method, path, body=None, **query):
        content = body or b""
        if body is not None and not isinstance(body, bytes):
            content = json.dumps(body, default=str)
        return API_CLIENT.generic(method, f"/api/v1{path}?{urlencode(query)}", content, "application/json")

    def ok(self, method, path, body=None, **query):
        response = self.api(method, path, body, **query)
        assert response.status_code < 300, response.content
        return response.json()

    def save(self, cwd, title, narrative="", **fields):
        return self.ok(
            "POST", "/memories", {"cwd": cwd, "type": "bugfix", "title": title, "narrative": narrative} | fields
        )

    def search(self, cwd, query, **options):
        return self.ok("GET", "/search", cwd=cwd, query=query, **options)["results"]

    def titles(self, cwd, query="", **options):
        return [row["title"] for row in self.search(cwd, query, **options)]

    def tell(self, cwd, *texts, kind="prompt", session="s1", agent="other"):
        events = [{"id": text[:80], "kind": kind, "text": text} for text in texts]
        return self.ok("POST", "/evidence", {"cwd": cwd, "agent": agent, "session": session, "events": events})

    def post(self, cwd, *events, session="s1", agent="other", **fields):
        """Each event is its kind, its text and, if it failed, True."""
        listed = [
            {"id": uuid.uuid4().hex, "kind": kind, "text": text, "failed": bool(failed)} | fields
            for kind, text, *failed in events
        ]
        return self.ok("POST", "/evidence", {"cwd": cwd, "agent": agent, "session": session, "events": listed})

    def sessions(self, cwd, **options):
        return self.ok("GET", "/sessions", cwd=cwd, **options)["results"]

    def context(self, cwd, session="new", **fields):
        return self.ok("POST", "/context", {"cwd": cwd, "agent": "other", "session": session} | fields)["text"]

    def tool(self, cwd, name, *, agent="other", session="", **arguments):
        """An MCP tool's reply, with the API called in this process."""

        def call(data, method, path, body):
            route, _, query = path.partition("?")
            response = self.api(method, route, body, **dict(parse_qsl(query)))
            return response.status_code, response.content

        with patch.object(server, "call_api", call):
            return tools.TOOLS[name].call(api_client.ApiClient(str(self.data), agent, str(cwd), session), arguments)

    def status(self):
        return self.ok("GET", "/status")

    def browser(self):
        client = Browser(headers={"Host": "127.0.0.1"})
        client.get(middleware.sign_in_link("", middleware.TOKEN), follow=False)
        return client

    def files_holding(self, text):
        """Read by another process: closing a database file in this one would drop SQLite's locks on it."""
        found = subprocess.run([GREP, "-rlaF", "--", text, self.data], capture_output=True, text=True)
        in_index = ["the index's texts"] if text in self.compressed_texts() else []
        return found.stdout.split() + in_index


@pytest.fixture(scope="session")
def empty_history():
    data_folder.prepare_data_folder()
    connection.close()
    return Path(shutil.move(BASE / "machine/data", BASE / "empty"))


@pytest.fixture(autouse=True)
def pilot(empty_history, monkeypatch):
    shutil.rmtree(BASE / "machine", ignore_errors=True)
    machine = Pilot(BASE / "machine")
    shutil.copytree(empty_history, machine.data)
    for name in list(os.environ):
        if not name.startswith(("PYTEST", "ORT_", "DJANGO")):
            monkeypatch.delenv(name)
    for name, value in machine.env.items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(machine.home)
    monkeypatch.setattr(os, "getppid", os.getpid)  # a hook in this process must not look at whatever ran the tests
    monkeypatch.setattr(constants, "HF_HUB_CACHE", machine.env["HF_HOME"])
    caches.clear_all()  # each machine has the same paths and ids
    monkeypatch.setattr(integration, "MANAGED_FOLDERS", [machine.folder / "etc"])
    monkeypatch.setattr(codex_integration, "MANAGED_FOLDER", machine.folder / "etc")
    monkeypatch.setattr(import_transcripts, "server", Mock())  # a test that wants it started runs a real process
    yield machine
    machine.shut_down()
    connection.close()
    index_file.close_index()


class Queue:
    """The server's queue, with the test in place of its workers."""

    def waiting(self):
        return [task.name for task in HUEY.pending()]

    def drain(self):
        """Delayed tasks run at once. One that comes back for as long as a turn runs is left for the next time."""
        has_watched = False
        while task := HUEY.dequeue():
            is_watch = task.name == "watch_running_turns"
            if is_watch and has_watched and not HUEY.pending():
                HUEY.enqueue(task)
                return
            has_watched |= is_watch
            jobs.before_task(task)
            task.execute()


@pytest.fixture
def queue(pilot):
    """This process behaves as the server does: long work is queued, and done when the test says."""
    task_queue.recreate_queue()
    jobs.serving.set()
    yield Queue()
    jobs.serving.clear()
    HUEY.storage.close()


@pytest.fixture
def shop(pilot):
    return pilot.repository()


@pytest.fixture
def folder(pilot):
    """A project with no repository, which is quicker."""
    path = pilot.folder / "notes"
    path.mkdir()
    return path


@pytest.fixture
def project(pilot):
    return Project(pilot)


@pytest.fixture
def capture(pilot, shop):
    """Does what a hook and the server would, in this process."""

    def run(path, agent="claude", session="s1", event="Stop", cwd=shop, **fields):
        note = {"agent": agent, "session": session, "event": event, "cwd": str(cwd), "transcript": str(path)}
        hook.leave_note(str(pilot.data), note | {"subagent": ""} | fields)
        pilot.cli("flush")

    return run


@pytest.fixture
def newcomer(tmp_path):
    """A second person's machine, with no data folder yet."""
    machine = Machine(tmp_path / "other", email="other@example.com")
    yield machine
    machine.shut_down()


@pytest.fixture
def other(newcomer, empty_history):
    """The same with an empty history, which spares it the migrations."""
    shutil.copytree(empty_history, newcomer.data)
    return newcomer


@pytest.fixture(scope="session")
def downloaded_model():
    need(not embedding.missing_libraries(), "onnxruntime")
    code = "from memories.index import model_files; model_files.fetch_files()"
    for offline in ("1", "0"):
        environment = OUTSIDE | {"HF_HOME": HF_HOME, "HF_HUB_OFFLINE": offline}
        if subprocess.run([sys.executable, "-c", code], cwd=ROOT, env=environment, capture_output=True).returncode == 0:
            return
    need(False, "the search model from huggingface.co")


@pytest.fixture
def model(downloaded_model, pilot, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_CACHE", f"{HF_HOME}/hub")
    pilot.env["HF_HOME"] = HF_HOME


@pytest.fixture
def public():
    if not OUTSIDE.get("PILOT_PUBLIC_DATA"):
        pytest.skip("Set PILOT_PUBLIC_DATA to a folder with transcripts/ and okf/.")
    return Path(ROOT, OUTSIDE["PILOT_PUBLIC_DATA"])
