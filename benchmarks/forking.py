"""Pilot's commands as real processes that start at once, for drills that kill thousands of them.

A parent imports Pilot, and forks a child for each command. It holds no lock and opens no database itself.
"""

import gc
import json
import os
import signal
import subprocess
import sys
from contextlib import suppress
from importlib import import_module

from tests.support.machine import ROOT

PRELOADED = ("pilot_site.api", "pilot_site.server.main", "pilot_site.backups.restore")


class Launcher:
    """Runs one command at a time on a scratch machine."""

    def __init__(self, machine):
        self.parent = subprocess.Popen(
            [sys.executable, "-m", "benchmarks.forking"],
            cwd=ROOT,
            env=machine.env | {"DJANGO_SETTINGS_MODULE": "pilot_site.settings"},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            bufsize=1,
        )
        self.log = machine.home / "launched.log"

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.parent.kill()
        self.parent.communicate()

    def start(self, *arguments):
        job = {"arguments": list(map(str, arguments)), "log": str(self.log)}
        print(json.dumps(job), file=self.parent.stdin)
        self.pid = int(self.parent.stdout.readline())

    def wait(self):
        """The exit status, which is negative after a signal."""
        print("wait", file=self.parent.stdin)
        return int(self.parent.stdout.readline())

    def run(self, *arguments):
        self.start(*arguments)
        return self.wait()

    def kill(self):
        """The same. Until then the child is not collected, so its id cannot have gone to another process."""
        with suppress(ProcessLookupError):
            os.kill(self.pid, signal.SIGKILL)
        return self.wait()


def serve_launcher():
    import django

    django.setup()
    for name in PRELOADED:
        import_module(name)
    gc.freeze()  # or each child's first collection copies all of the parent's memory
    while line := sys.stdin.readline():
        pid = os.fork()
        if not pid:
            run_in_child(**json.loads(line))
        print(pid, flush=True)
        sys.stdin.readline()
        _, status = os.waitpid(pid, 0)
        print(os.waitstatus_to_exitcode(status), flush=True)


def run_in_child(arguments, log):
    from django.core.management import execute_from_command_line

    os.chdir(os.environ["HOME"])
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    output = os.open(log, os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
    os.dup2(output, 1)
    os.dup2(output, 2)
    status = 0
    try:
        execute_from_command_line(["pilot-memory", *arguments])
    except SystemExit as error:
        status = error.code
    sys.stdout.flush()
    os._exit(status)  # at once, so that no kill is wasted on Python's own shutdown


if __name__ == "__main__":
    serve_launcher()
