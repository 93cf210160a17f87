"""What a save costs the server, with one project and with many: python -m benchmarks.saves [PROJECTS]"""

import sys
import time

from benchmarks import common
from tests.support.machine import eventually

SAVES = 40
PAUSE_SECONDS = 1.2  # longer than a worker sleeps, so that each save's own work is done
SWEEP_SECONDS = 65  # the first sweep makes the daily backup


def cpu_ms_for_a_save(projects):
    with common.machine(model=True) as scratch:
        scratch.run("start")
        for number in range(projects):
            project = scratch.repository(f"project-{number}")
            common.save(scratch, project, "The first memory")
        eventually(lambda: common.vectors_done(scratch) == projects, 600)
        time.sleep(SWEEP_SECONDS)

        server = common.server_process(scratch)
        before = common.cpu_seconds_with_children(server)
        for number in range(SAVES):
            common.save(scratch, project, f"Memory {number}")
            time.sleep(PAUSE_SECONDS)
        spent = common.cpu_seconds_with_children(server) - before
        assert common.vectors_done(scratch) == projects + SAVES
        return spent / SAVES * 1000


def main(projects=300):
    one = cpu_ms_for_a_save(1)
    many = cpu_ms_for_a_save(int(projects))
    print(f"a save: {one:.0f} ms of CPU with one project, {many:.0f} ms with {projects}; ratio {many / one:.2f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
