"""Archives, concepts and backups at size: python -m benchmarks.scale"""

import os
import time

from benchmarks import archives, common
from tests.machine import eventually

writer = archives.MadeUpLines()
WORDS, prose = writer.words, writer.prose


def archives_and_backups(lines):
    with common.machine() as scratch, common.machine() as empty:
        written = archives.write(scratch, writer, lines)
        project = written.project
        reading, remark = archives.read_by_server(scratch, written)
        assert scratch.http("GET", "/status")[1]["memories"] == lines
        print(f"{lines:,} lines read in {reading:.1f} s ({remark})")

        # The same project from a worktree without the archives, which leaves only the check to differ.
        scratch.git(project, "worktree", "add", bare := scratch.folder / "bare", "HEAD~")
        time.sleep(3)
        costs = [
            common.median_ms(lambda at=at: common.search(scratch, at, WORDS[0], scope="memories"), 100)
            for at in (bare, project)
        ]
        print(f"  checking the unchanged tree adds {costs[1] - costs[0]:.1f} ms to a search of {costs[0]:.1f} ms")
        scratch.run("stop")
        backup = common.measured(scratch, "backup", path := scratch.home / "backup.zip")
        restore = common.measured(empty, "restore", path)
        print("  backup {:.1f} s in {:.0f} MB; restore {:.1f} s in {:.0f} MB".format(*backup, *restore), flush=True)
        return reading, backup[0], restore[0]


def concepts():
    with common.machine() as scratch:
        project = scratch.repository()
        root = project / ".pilot/knowledge"
        for number in range(5000):
            (root / str(number % 50)).mkdir(parents=True, exist_ok=True)
            (root / f"{number % 50}/{number}.md").write_text(f"---\ntype: Note\ntitle: {prose(4)}\n---\n{prose(80)}\n")
        scratch.run("knowledge", "sync", "--project", project)
        scratch.run("start")
        eventually(lambda: common.search(scratch, project, WORDS[0]))
        time.sleep(3)

        def edit_and_search():
            (root / "0/0.md").write_text(f"---\ntype: Note\n---\nmarker {prose(5)}")
            assert common.search(scratch, project, "marker")

        def latest_change():
            return scratch.sql("SELECT max(id) FROM memories_change")[0][0]

        before = latest_change()
        edited, reread = common.median_ms(edit_and_search, 30), (latest_change() - before) / 30
        stat = common.median_ms(
            lambda: [os.stat(f"{at}/{name}") for at, _, names in os.walk(root) for name in names], 30
        )
        alone = common.median_ms(lambda: common.search(scratch, project, "marker", scope="memories"), 30)
        print(f"5,000 concepts: a search after one edit re-reads {reread:g} file and takes {edited:.1f} ms")
        print(
            f"  a bare stat pass takes {stat:.1f} ms and a search {alone:.1f} ms: ratio {edited / (stat + alone):.2f}"
        )


if __name__ == "__main__":
    concepts()
    small, large = archives_and_backups(10_000), archives_and_backups(100_000)
    print(
        "ten times the size: read {:.1f}, backup {:.1f}, restore {:.1f} times as long".format(
            *(b / a for a, b in zip(small, large, strict=True))
        )
    )
