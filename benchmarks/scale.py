"""Archives, concepts and backups at size: python -m benchmarks.scale"""

import os
import time
from typing import NamedTuple

from benchmarks import archives, common
from tests.support.machine import eventually

CONCEPTS = 5000
CONCEPT_FOLDERS = 50
RUNS = 30
SEARCHES = 100
SETTLING_SECONDS = 3

writer = archives.MadeUpLines()
ANY_WORD = writer.words[0]


class Seconds(NamedTuple):
    reading: float
    backup: float
    restore: float


def search_ms(scratch, project, query, times):
    return common.median_ms(lambda: common.search(scratch, project, query, scope="memories"), times)


def report_unchanged_tree(scratch, project):
    """A worktree from before the archives is the same project, so only the check for changed files differs."""
    bare = scratch.folder / "bare"
    scratch.git(project, "worktree", "add", bare, "HEAD~")
    time.sleep(SETTLING_SECONDS)
    without = search_ms(scratch, bare, ANY_WORD, SEARCHES)
    with_archives = search_ms(scratch, project, ANY_WORD, SEARCHES)
    print(f"  checking the unchanged tree adds {with_archives - without:.1f} ms to a search of {without:.1f} ms")


def archives_and_backups(lines):
    with common.machine() as scratch, common.machine() as empty:
        written = archives.write(scratch, writer, lines)
        reading, remark = archives.read_by_server(scratch, written)
        assert common.call(scratch, "GET", "/status")["memories"] == lines
        print(f"{lines:,} lines read in {reading:.1f} s ({remark})")
        report_unchanged_tree(scratch, written.project)
        scratch.run("stop")

        path = scratch.home / "backup.zip"
        backup = common.measured(scratch, "backup", path)
        restore = common.measured(empty, "restore", path)
        print(f"  backup {backup.seconds:.1f} s in {backup.peak_mb:.0f} MB")
        print(f"  restore {restore.seconds:.1f} s in {restore.peak_mb:.0f} MB", flush=True)
        return Seconds(reading, backup.seconds, restore.seconds)


def write_concepts(root):
    for number in range(CONCEPTS):
        folder = root / str(number % CONCEPT_FOLDERS)
        folder.mkdir(parents=True, exist_ok=True)
        text = f"---\ntype: Note\ntitle: {writer.prose(4)}\n---\n{writer.prose(80)}\n"
        (folder / f"{number}.md").write_text(text)


def stat_all(root):
    for folder, _, names in os.walk(root):
        for name in names:
            os.stat(f"{folder}/{name}")


def latest_change(scratch):
    return common.single_value(scratch, "SELECT max(id) FROM memories_change")


def concepts():
    with common.machine() as scratch:
        project = scratch.repository()
        root = project / ".pilot/knowledge"
        write_concepts(root)
        scratch.run("knowledge", "sync", "--project", project)
        scratch.run("start")
        eventually(lambda: common.search(scratch, project, ANY_WORD))
        time.sleep(SETTLING_SECONDS)

        def edit_and_search():
            (root / "0/0.md").write_text(f"---\ntype: Note\n---\nmarker {writer.prose(5)}")
            assert common.search(scratch, project, "marker")

        before = latest_change(scratch)
        edited = common.median_ms(edit_and_search, RUNS)
        reread = (latest_change(scratch) - before) / RUNS
        print(f"{CONCEPTS:,} concepts: a search after one edit re-reads {reread:g} file and takes {edited:.1f} ms")

        stat = common.median_ms(lambda: stat_all(root), RUNS)
        alone = search_ms(scratch, project, "marker", RUNS)
        ratio = edited / (stat + alone)
        print(f"  a bare stat pass takes {stat:.1f} ms and a search {alone:.1f} ms: ratio {ratio:.2f}")


def main():
    concepts()
    small = archives_and_backups(10_000)
    large = archives_and_backups(100_000)
    for step, before, after in zip(Seconds._fields, small, large, strict=True):
        print(f"ten times the size: {step} takes {after / before:.1f} times as long")


if __name__ == "__main__":
    main()
