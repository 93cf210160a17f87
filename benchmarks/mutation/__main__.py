"""How many deliberate faults the quick tests notice: python -m benchmarks.mutation [AREA ...] [--sample N]

The faults are mutmut's. Its own runner would skip decorated functions, and cannot reach the hook or the server, which
run in other processes with a clean environment. So each fault is written into a copy of the tree (see `runner`).

Faulty code may delete or kill the wrong thing. The tests therefore run in their own namespaces, with no network and a
read-only root. That needs Linux, unshare and ip.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from dataclasses import asdict
from pathlib import Path

from benchmarks.mutation import mutants, probes
from benchmarks.mutation.mutants import Mutant, Outcome

ROOT = Path(__file__).resolve().parents[2]
AREAS = {
    "redaction": ["memories/redaction/*.py"],
    "findings": ["capture/findings.py", "capture/attribution.py"],
    "providers": ["capture/providers/*.py"],
    "sharing": ["memories/sharing/*.py", "memories/archives.py"],
    "erasing": ["pilot_site/erasing/*.py"],
    "hook": [
        "pilot_site/client/hook.py",
        "pilot_site/client/kept_out.py",
        "pilot_site/client/known_errors.py",
        "pilot_site/client/surroundings.py",
    ],
    "sweep": ["pilot_site/tasks.py", "pilot_site/retention.py", "pilot_site/installation.py", "pilot_site/storage.py"],
}
NOT_COPIED = shutil.ignore_patterns(".git", ".venv", ".*_cache", ".hypothesis", "__pycache__")
NAMESPACES = ["unshare", "--map-root-user", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]
# $0 is the scratch folder. The shell stays as process 1, to reap what the tests leave behind.
CONFINE = 'ip link set lo up && mount --bind "$0" "$0" && mount -o remount,bind,ro / && cd "$0/tree" && "$@"; exit $?'


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("areas", nargs="*", metavar="AREA", help=f"{', '.join(AREAS)}; by default, all")
    parser.add_argument("--sample", type=int, help="try only this many mutants of each area")
    parser.add_argument("--seed", type=int, default=0, help="which sample")
    parser.add_argument("--seconds", type=float, help="give up on a mutant after this much CPU time in its tests")
    parser.add_argument("--tests", nargs="+", default=[], metavar="FILE", help="by default, the whole quick suite")
    parser.add_argument("--save", type=Path, metavar="JSON", help="write each mutant's outcome here")
    parser.add_argument("--retry", type=Path, metavar="JSON", help="try only those that a saved run did not kill")
    options = parser.parse_args()
    for area in options.areas:
        if area not in AREAS:
            parser.error(f"there is no area called {area}")
    options.areas = options.areas or list(AREAS)
    return options


def files_of(area, tree):
    paths = []
    for pattern in AREAS[area]:
        matches = sorted(tree.glob(pattern))
        if not matches:
            sys.exit(f"Nothing matches {pattern}.")
        paths += [str(path.relative_to(tree)) for path in matches]
    return paths


def run_pytest(scratch, job, tests):
    """Run one of the runner's jobs, and return its result."""
    (scratch / "job.json").write_text(json.dumps(job))
    environment = {
        "HOME": str(scratch / "home"),
        "TMPDIR": str(scratch / "tmp"),
        "PATH": os.environ["PATH"],
        "LANG": "C.UTF-8",
    }
    pytest = [sys.executable, "-m", "pytest", "-qq", "-p", "no:cacheprovider", "-p", "benchmarks.mutation.runner"]
    arguments = ["tests/test_warm_up.py", *tests] if tests else []
    command = [*NAMESPACES, "sh", "-c", CONFINE, scratch, *pytest, *arguments]
    if subprocess.run(command, env=environment, stdin=subprocess.DEVNULL).returncode:
        sys.exit("The tests could not be run.")
    return json.loads((scratch / "result.json").read_text())


def trace(scratch, paths, tests):
    """Run the tests on unmutated code, to see that they pass and which statements each of them reaches."""
    tree = scratch / "tree"
    sources = {path: (tree / path).read_text() for path in paths}
    for path, source in sources.items():
        mutants.write(tree / path, probes.inserted(source, path, scratch / "reached.log"))
    traced = run_pytest(scratch, {"name": "trace"}, tests)
    for path, source in sources.items():
        mutants.write(tree / path, source)
    return traced


def choose(candidates, options):
    if options.retry:
        saved = json.loads(options.retry.read_text())
        left = {one["id"] for one in saved if one["outcome"] != Outcome.KILLED}
        return [mutant for mutant in candidates if mutant.id in left]
    return mutants.shuffled(candidates, options.seed)[: options.sample]


def measure(scratch, options):
    """The mutants that were tried, with their outcomes, and how many each area has in all."""
    tree = scratch / "tree"
    paths = []
    for area in options.areas:
        paths += files_of(area, tree)
    traced = trace(scratch, paths, options.tests)

    chosen = []
    totals = {}
    for area in options.areas:
        candidates = []
        for path in files_of(area, tree):
            candidates += mutants.of(tree, path, area)
        # What runs on import has run before a mutant is put in place.
        candidates = [mutant for mutant in candidates if mutant.statement not in traced["on_import"]]
        totals[area] = len(candidates)
        chosen += choose(candidates, options)

    job = {"name": "mutate", "mutants": list(map(asdict, chosen)), "tests": traced["tests"], "seconds": options.seconds}
    tried = run_pytest(scratch, job, options.tests)
    return [Mutant(**fields) for fields in tried], totals


def report(tried, totals):
    for mutant in sorted(tried, key=lambda mutant: (mutant.path, mutant.line)):
        if mutant.outcome != Outcome.KILLED:
            print(f"{mutant.outcome}: {mutant.path}:{mutant.line}: {mutant.change}")
    for area, total in totals.items():
        outcomes = Counter(mutant.outcome for mutant in tried if mutant.area == area)
        count = outcomes.total()
        score = outcomes[Outcome.KILLED] / max(count, 1)
        listed = ", ".join(f"{outcomes[outcome]} {outcome}" for outcome in Outcome)
        print(f"{area}: {score:.0%} killed, of {count} tried and {total} in all ({listed})")


def main():
    options = parse_arguments()
    with tempfile.TemporaryDirectory(prefix="pilot-mutation-") as folder:
        scratch = Path(folder).resolve()
        shutil.copytree(ROOT, scratch / "tree", ignore=NOT_COPIED)
        shutil.copy(Path(__file__).with_name("warm_up.py"), scratch / "tree/tests/test_warm_up.py")
        (scratch / "home").mkdir()
        (scratch / "tmp").mkdir()
        tried, totals = measure(scratch, options)
    if options.save:
        options.save.write_text(json.dumps(list(map(asdict, tried)), indent=1))
    report(tried, totals)


if __name__ == "__main__":
    main()
