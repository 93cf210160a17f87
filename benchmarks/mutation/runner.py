"""A pytest plugin that runs each test in a fork of one warm process, with or without a mutant.

A mutant is written to its file, for the processes that a test starts, and swapped into its function, for this one.
"""

import gc
import importlib
import json
import os
import signal
import sys
import time
from contextlib import contextmanager, suppress
from dataclasses import asdict
from enum import IntEnum
from pathlib import Path
from types import CodeType, FunctionType
from typing import NamedTuple

import psutil
from _pytest.runner import runtestprotocol

from benchmarks.mutation import mutants
from benchmarks.mutation.mutants import Mutant, Outcome

TREE = Path.cwd()
SCRATCH = TREE.parent
WALL_SECONDS = 120
CPU_SECONDS = 15  # of the test's own process, which ends a mutant that loops whatever the load
SLOW_FACTOR = 3  # a test that fails after this many times its usual time may have failed from load


class Exit(IntEnum):
    PASSED = 0
    FAILED = 1
    SKIPPED = 2


class Run(NamedTuple):
    status: int  # an `Exit`, or negative if a signal ended it
    seconds: float
    cpu_seconds: float


def pytest_runtestloop(session):
    if session.testsfailed:
        raise session.Failed("Some tests could not be collected.")
    job = json.loads((SCRATCH / "job.json").read_text())
    items = {item.nodeid: item for item in session.items}
    warm_up = items.pop("tests/test_warm_up.py::test_warm_up")
    if _run_here(warm_up) != Exit.PASSED:
        raise session.Failed("The warm-up test failed.")
    result = trace(items) if job["name"] == "trace" else mutate(items, job)
    (SCRATCH / "result.json").write_text(json.dumps(result))
    return True


def trace(items):
    on_import = _take_reached()
    tests = {}
    for name, item in items.items():
        done = run(item)
        reached = _take_reached()
        if done.status == Exit.PASSED:
            tests[name] = {"seconds": done.seconds, "cpu_seconds": done.cpu_seconds, "reached": reached}
        elif done.status != Exit.SKIPPED:
            print(f"Left out, since it fails with no mutant: {name}")
    print(f"{len(tests)} of {len(items)} tests pass with no mutant. Any others that are not named above were skipped.")
    return {"on_import": on_import, "tests": tests}


def _take_reached():
    log = SCRATCH / "reached.log"
    log.touch()
    reached = set(log.read_text().split())
    log.unlink()
    return sorted(reached)


def mutate(items, job):
    tests = job["tests"]
    functions = _all_functions()
    killers = {}  # for each function, the tests that have killed one of its mutants
    tried = []
    for fields in job["mutants"]:
        mutant = Mutant(**fields)
        known_killers = killers.setdefault((mutant.path, mutant.function), set())
        names = _tests_for(mutant, tests, known_killers)
        if job["seconds"]:
            names = _within(job["seconds"], names, tests)
        mutant.outcome, mutant.killed_by = _judge(mutant, [items[name] for name in names], tests, functions)
        known_killers.add(mutant.killed_by)
        tried.append(asdict(mutant))
        print(f"\r{len(tried)} of {len(job['mutants'])} mutants", end="", file=sys.stderr)
    print(file=sys.stderr)
    return tried


def _all_functions():
    gc.unfreeze()  # the collector does not list what conftest has frozen
    functions = [one for one in gc.get_objects() if type(one) is FunctionType]
    gc.freeze()
    return functions


def _tests_for(mutant, tests, killers):
    """Those that reach it, likeliest first: earlier killers, then the quickest for each path through its file."""
    reaching = [name for name in tests if mutant.statement in tests[name]["reached"]]
    reaching.sort(key=lambda name: tests[name]["cpu_seconds"])
    quickest = {}
    for name in reaching:
        path_taken = frozenset(one for one in tests[name]["reached"] if one.startswith(mutant.path))
        quickest.setdefault(path_taken, name)
    distinct = set(quickest.values())
    return sorted(reaching, key=lambda name: (name not in killers, name not in distinct))


def _within(seconds, names, tests):
    chosen = []
    for name in names:
        if seconds <= 0:
            break
        chosen.append(name)
        seconds -= tests[name]["cpu_seconds"]
    return chosen


def _judge(mutant, items, tests, functions):
    """The outcome, and the test that killed it."""
    if not items:
        return Outcome.UNREACHED, ""
    with _in_place(mutant, functions):
        for item in items:
            done = run(item)
            if done.status != Exit.PASSED:
                break
    if done.status == Exit.PASSED:
        return Outcome.SURVIVED, ""
    if done.status != Exit.FAILED:
        return Outcome.UNDECIDED, ""
    was_slow = done.seconds > SLOW_FACTOR * tests[item.nodeid]["seconds"] + 1
    if was_slow and run(item).status != Exit.PASSED:
        return Outcome.UNDECIDED, ""
    return Outcome.KILLED, item.nodeid


@contextmanager
def _in_place(mutant, functions):
    path = TREE / mutant.path
    source = path.read_text()
    mutated = mutant.applied_to(source)
    module = compile(mutated, str(path), "exec")
    originals = {}
    for function in functions:
        code = function.__code__
        if code.co_filename == str(path) and code.co_qualname == mutant.function:
            originals[function] = code
            function.__code__ = _counterpart(code, module) or code
    _install(path, mutated)
    try:
        yield
    finally:
        _install(path, source)
        for function, code in originals.items():
            function.__code__ = code


def _install(path, source):
    """As if this process had been started afterwards: the sweep stops a server whose files have changed."""
    mutants.write(path, source)
    installation = importlib.import_module("pilot_site.installation")  # not before conftest has set Django up
    installation.LOADED = installation.fingerprint()


def _counterpart(original, container):
    """The same function's code in another compilation of its module."""
    for code in container.co_consts:
        if not isinstance(code, CodeType):
            continue
        if code.co_qualname == original.co_qualname and code.co_firstlineno == original.co_firstlineno:
            return code
        nested = _counterpart(original, code)
        if nested:
            return nested
    return None


def run(item):
    start = time.monotonic()
    sys.stdout.flush()
    pid = os.fork()
    if not pid:
        status = Exit.FAILED
        try:
            os.setsid()
            gc.freeze()  # collecting would copy the parent's pages
            signal.alarm(WALL_SECONDS)
            signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS)
            status = _run_here(item)
        finally:
            os._exit(status)
    _, wait_status, usage = os.wait4(pid, 0)
    seconds = time.monotonic() - start
    status = os.waitstatus_to_exitcode(wait_status)
    if status < 0:
        _end_strays()
    return Run(status, seconds, usage.ru_utime + usage.ru_stime)


def _run_here(item):
    item.config.option.tbstyle = "no"
    reports = runtestprotocol(item, log=False, nextitem=item.session)  # which keeps the session's fixtures
    if any(report.failed for report in reports):
        return Exit.FAILED
    if any(report.skipped for report in reports):
        return Exit.SKIPPED
    return Exit.PASSED


def _end_strays():
    """A test that timed out did not end its processes. Their home folder is one of its scratch machines'."""
    machines = str(SCRATCH / "tmp")
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.environ().get("HOME", "").startswith(machines):
                process.kill()
