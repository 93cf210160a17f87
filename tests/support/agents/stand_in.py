"""What the hook and the bridge see of a server, with a test in charge of the answers. It starts in a moment."""

import fcntl
import json
import sys
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

from tests.support.machine import ROOT

POLL_SECONDS = 0.01
PATIENCE_SECONDS = 60


def client_command(name, data, agent="claude", prelude=""):
    """What a launcher runs. `prelude` is code that makes this Python into another."""
    entry = str(ROOT / "pilot_site/__main__.py")
    arguments = [name, str(data), agent]
    if not prelude:
        return [sys.executable, "-I", "-S", entry, *arguments]
    code = f"import runpy, sys\n{prelude}\nrunpy.run_path({entry!r}, run_name='__main__')"
    return [sys.executable, "-I", "-S", "-c", code, *arguments]


class StandIn(ThreadingHTTPServer):
    def __init__(self, data):
        super().__init__(("127.0.0.1", 0), Handler)
        self.data = data
        self.answers = {
            "/context": {"text": "A hint, déjà vu"},
            "/search": {"results": []},
            "/memories": {"id": 1},
        }
        self.asked = []  # the routes, in the order of arrival
        self.held = set()  # routes that are not answered until `release`
        self.released = threading.Event()
        self.lock_file = (data / "server.lock").open("w")
        fcntl.flock(self.lock_file, fcntl.LOCK_EX)
        self.write_address()
        threading.Thread(target=self.serve_forever, args=(POLL_SECONDS,), daemon=True).start()

    def write_address(self):
        address = {"url": f"http://127.0.0.1:{self.server_port}", "token": "secret"}
        (self.data / "server.json").write_text(json.dumps(address))

    def release(self):
        self.released.set()

    def __exit__(self, *exception):
        self.release()
        self.shutdown()
        self.server_close()
        self.lock_file.close()


class Handler(BaseHTTPRequestHandler):
    def answer(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        route = urlsplit(self.path).path.removeprefix("/api/v1")
        self.server.asked.append(route)
        if route in self.server.held:
            self.server.released.wait(PATIENCE_SECONDS)
        status = 200
        if route == "/wake":
            status = 202
        body = json.dumps(self.server.answers.get(route, {}))
        with suppress(ConnectionError):
            self.send_response(status)
            self.end_headers()
            self.wfile.write(body.encode())

    def do_GET(self):
        self.answer()

    def do_POST(self):
        self.answer()

    def log_message(self, *arguments):
        pass
