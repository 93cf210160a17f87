"""What a save costs the server, with one project and with many: python -m benchmarks.saves [PROJECTS]"""

import sys
import time

import psutil

from benchmarks import common
from tests.machine import eventually

SAVES = 40
PAUSE_SECONDS = 1.2  # longer than a worker sleeps, so that each save's own work is done


def save(scratch, project, title):
    status, answer = scratch.http(
        "POST", "/memories", {"cwd": project, "type": "change", "title": title, "narrative": ""}
    )
    assert status == 201, answer


def cpu_ms_for_a_save(projects):
    with common.machine(model=True) as scratch:
        scratch.run("start")
        for number in range(projects):
            save(scratch, project := scratch.repository(f"project-{number}"), "The first memory")
        server = psutil.Process(scratch.address()["pid"])
        eventually(lambda: scratch.http("GET", "/status")[1]["vectors"]["done"] == projects, 600)
        time.sleep(65)  # a sweep, with the day's backup
        before = sum(server.cpu_times()[:4])
        for number in range(SAVES):
            save(scratch, project, f"Memory {number}")
            time.sleep(PAUSE_SECONDS)
        spent = sum(server.cpu_times()[:4]) - before
        assert scratch.http("GET", "/status")[1]["vectors"]["done"] == projects + SAVES
        return spent / SAVES * 1000


def main(projects=300):
    one, many = cpu_ms_for_a_save(1), cpu_ms_for_a_save(int(projects))
    print(f"a save: {one:.0f} ms of CPU with one project, {many:.0f} ms with {projects}; ratio {many / one:.2f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
