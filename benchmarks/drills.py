"""Fault drills with real processes and a fake provider: python -m benchmarks.drills [KILLS]

Each drill fails on the first broken promise, and otherwise returns its counts.
"""

import json
import random
import shlex
import shutil
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import psutil

from benchmarks import common
from tests.machine import ROOT, claude_lines, eventually


def titles(scratch):
    return Counter(title for (title,) in scratch.sql("SELECT title FROM memories_memory"))


def tell(scratch, project, session, words):
    events = [{"id": word, "kind": "prompt", "text": f"LESSON {word}"} for word in words]
    return scratch.http("POST", "/evidence", {"cwd": project, "agent": "drill", "session": session, "events": events})[
        0
    ]


def name(number):
    """Distinct letters, since findings that differ by little are taken for repeats."""
    return "w" + "".join("abcdefghij"[int(digit)] for digit in str(number))


def check_whole(scratch, expected):
    scratch.run("flush")
    found = titles(scratch)
    assert not set(expected) - found.keys(), "acknowledged evidence was lost"
    assert max(found.values()) == 1, "a memory was stored twice"
    assert scratch.sql("PRAGMA integrity_check") == [("ok",)]
    scratch.run("stop")
    eventually(lambda: not scratch.processes(), 10)


def kills(count, seed=1):
    """Three in four hit a server that is capturing, distilling and exporting. The rest hit a restore."""
    generator, said = random.Random(seed), []
    with common.machine() as scratch, common.machine() as second:
        project = scratch.repository()
        scratch.provider("claude", sleep=0.05, children=True)
        scratch.run("connect", "claude")
        scratch.run("share", "on", cwd=project)
        for turn in range(count - count // 4):
            server = subprocess.Popen(scratch.command("serve", "--port", "0"), env=scratch.env, stdout=subprocess.PIPE)
            assert b"Console" in server.stdout.readline()
            words = [name(turn * 10 + place) for place in range(8)]
            (path := scratch.home / f"{turn}.jsonl").write_text(
                claude_lines(*(("user", f"LESSON {w}") for w in words[:5]), session=str(turn))
            )
            scratch.hook("SessionEnd", project, session=str(turn), transcript_path=path)
            assert tell(scratch, project, "posted", words[5:]) == 202
            said += words
            # Uniform over the logarithm, since reading takes milliseconds and a call takes a second.
            time.sleep(0.003 * 1000 ** generator.random())
            server.kill()
            server.communicate()
        under_fire = len(titles(scratch))
        check_whole(scratch, said)
        scratch.run("share", "now", cwd=project)
        lines = [
            json.loads(line) for path in project.glob(".pilot/memories/*/*") for line in path.read_text().splitlines()
        ]
        assert Counter(line["title"] for line in lines) == Counter(said), "an archive line is missing or repeated"

        common.load(scratch, project, [(f"u{n}", f"Filler {n}", "Words.", {}) for n in range(3000)])
        scratch.run("backup", backup := scratch.home / "backup.zip")
        rows, landed = "SELECT id, uid, title FROM memories_memory ORDER BY id", 0
        second.run("status")
        idle, whole = common.timed(second.run, "stop"), common.timed(second.run, "restore", backup)
        while landed < count // 4:
            shutil.rmtree(second.data)
            for _ in range(min(5, count // 4 - landed)):
                restore = subprocess.Popen(
                    second.command("restore", backup),
                    env=second.env,
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                )
                time.sleep(generator.uniform(idle, whole))
                restore.kill()
                landed += restore.wait() < 0
            second.run("restore", backup)
            assert second.sql(rows) == scratch.sql(rows), "a restore that was killed and repeated differs"
    return {"kills": count, "events": len(said), "distilled between kills": under_fire, "archive lines": len(lines)}


def crowd(rounds, agents=16):
    """Twenty hooks race to start the server. Then many agents write and search at once."""
    with common.machine() as scratch:
        project = scratch.repository()
        scratch.provider("claude")
        scratch.run("connect", "claude")
        with ThreadPoolExecutor(20) as pool:
            list(pool.map(lambda number: scratch.hook("SessionStart", project, session=str(number)), range(20)))
        eventually(lambda: (scratch.data / "server.json").exists() and len(scratch.processes()) == 1)

        def work(agent):
            statuses, session = [], f"agent-{agent}"
            for turn in range(rounds):
                first = (agent * rounds + turn) * 3
                with open(path := scratch.home / f"{session}.jsonl", "a") as file:
                    file.write(claude_lines(("user", f"LESSON {name(first)}"), session=session, start=turn))
                scratch.hook("PreCompact", project, session=session, transcript_path=path)
                memory = {"cwd": project, "type": "change", "title": name(first + 1), "narrative": ""}
                statuses += [
                    scratch.http("POST", "/memories", memory)[0],
                    tell(scratch, project, session, [name(first + 2)]),
                ]
                statuses.append(scratch.http("GET", "/search", cwd=project, query=f"lesson {name(first)}")[0])
            return statuses

        with ThreadPoolExecutor(agents) as pool:
            statuses = Counter(status for some in pool.map(work, range(agents)) for status in some)
        assert statuses.keys() == {200, 201, 202}, statuses
        check_whole(scratch, map(name, range(agents * rounds * 3)))
    return {"requests": statuses.total(), "hooks": 20 + agents * rounds}


def bad_disk():
    """Mounts a small file system as the data folder, so it runs in a mount namespace of its own."""
    inner = "from benchmarks.drills import on_a_small_disk as drill; import json; print(json.dumps(drill()))"
    command = ["unshare", "--map-root-user", "--mount", sys.executable, "-c", inner]
    return json.loads(subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.PIPE).stdout)


def on_a_small_disk():
    with common.machine() as scratch:
        project, said, refused = scratch.repository(), [name(0)], 0
        scratch.data.mkdir()

        def mount(options):
            subprocess.run(["mount", *shlex.split(options), scratch.data], check=True)

        mount("-t tmpfs -o size=8m tmpfs")
        try:
            scratch.run("connect", "claude")
            scratch.run("start")
            assert tell(scratch, project, "s", said) == 202
            with suppress(OSError):
                (scratch.data / "filler").write_bytes(bytes(9 << 20))
            for number in range(1, 30):
                status = tell(scratch, project, "s", [name(number)])
                assert status in (202, 503)
                said += [name(number)] * (status == 202)
                refused += status == 503
                scratch.hook("Stop", project)
            assert refused and "Disk" in scratch.run("doctor", check=False).stdout
            (scratch.data / "filler").unlink()
            assert tell(scratch, project, "s", [name(99)]) == 202, "the server did not recover"
            scratch.shut_down()

            eventually(
                lambda: (
                    subprocess.run(["mount", "-o", "remount,ro", scratch.data], stderr=subprocess.DEVNULL).returncode
                    == 0
                )
            )
            scratch.hook("UserPromptSubmit", project, prompt="anything at all here")
            for command in ("status", "doctor"):
                done = scratch.run(command, check=False)
                assert (
                    done.returncode == 1 and "Traceback" not in done.stderr and "Read-only" in done.stdout + done.stderr
                )
            mount("-o remount,rw")
            scratch.provider("claude")
            check_whole(scratch, [*said, name(99)])
        finally:
            scratch.shut_down()
            subprocess.run(["umount", "--lazy", scratch.data], check=True)
    return {"acknowledged": len(said) + 1, "refused while full": refused}


def bad_providers():
    """One floods, and one hangs with children until the server is killed. Then a week passes with none."""
    with common.machine() as scratch:
        project = scratch.repository()
        scratch.provider("claude", flood=True, children=True)
        scratch.run("start")
        tell(scratch, project, "s", said := [name(number) for number in range(20)])
        scratch.run("stop")
        assert "pending" in scratch.run("flush").stdout
        eventually(lambda: not scratch.processes(), 10)

        scratch.provider("claude", sleep=600, children=True)
        flush = psutil.Popen(scratch.command("flush"), env=scratch.env)
        eventually(lambda: len(flush.children(recursive=True)) >= 4)
        flush.kill()
        flush.wait()
        eventually(lambda: not scratch.processes(), 10)

        scratch.provider("claude", signed_out=True)
        week = "from capture import bounds\nfor _ in range(7 * 24 * 60): bounds.pass_a_minute()"
        scratch.run("shell", "-c", f"from django.db import transaction\nwith transaction.atomic(): exec({week!r})")
        assert "pending" in scratch.run("flush").stdout
        # What the rows would say after the clock had been a year ahead, and was put right.
        for column in ("failed_at", "retry_at"):
            scratch.sql(f"UPDATE capture_provider SET {column} = datetime({column}, '+1 year')")
        scratch.sql("UPDATE capture_session SET closed = 0, heard_at = datetime(heard_at, '+1 year')")
        scratch.provider("claude")
        scratch.run("start")
        eventually(lambda: len(titles(scratch)) == len(said))
        check_whole(scratch, said)
    return {"events": len(said)}


if __name__ == "__main__":
    print("crowd", crowd(25), flush=True)
    print("disk", bad_disk(), flush=True)
    print("providers", bad_providers(), flush=True)
    print("kills", kills(int(sys.argv[1]) if sys.argv[1:] else 200))
