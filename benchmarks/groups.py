"""What finding duplicates adds to a request's preparation: python -m benchmarks.groups DATA [SIZE]"""

import random
import sys
from pathlib import Path
from unittest.mock import patch

from benchmarks import common, search_speed, sessions

SIZE = 100_000
PROJECT = "context-evaluator"


def build_project(scratch, data, size):
    """As in `search_speed`, with a public project's history. The memories are this person's, so they may be merged."""
    from memories.index import indexer, vectors
    from memories.projects import resolver

    project = scratch.repository()
    memories = list(search_speed.records(common.rows_of(data / "retrieval", "*/corpus.jsonl"), size, random.Random(1)))
    for memory in memories:
        memory.fields["author"] = "dev@example.com"
    common.load(scratch, project, memories)
    checkout = resolver.checkout_for(str(project))
    for _ in range(search_speed.REAL_VECTORS // vectors.DOCUMENTS_PER_BATCH):
        vectors.with_newest_embedded(indexer.updated_part(checkout.project))
    with sessions.unpacked(data / "sessions") as unpacked:
        common.import_history(scratch, project, unpacked / PROJECT / "transcripts")
    scratch.run("stop")
    search_speed.blend_missing_vectors(scratch)


def prepare_requests(label):
    """Build a request for each session, and time the search for a group within it."""
    from capture.models import Session
    from capture.synthesis import batches, groups, requests

    next_group = groups.next_group
    finding = []
    found = []

    def timed_next_group(checkout):
        finding.append(common.timed(lambda: found.append(next_group(checkout))))
        return found[-1]

    whole = []
    with patch.object(groups, "next_group", timed_next_group):
        for session in Session.objects.order_by("pk"):
            batch = next(batches.cut_into_batches(session.evidence.order_by("pk")))
            whole.append(common.timed(requests.build_request, session, batch))
            groups.record_judgement(session.project, found[-1])
    # The first request loads the vectors, which its searches would otherwise do.
    seconds = sum(finding[1:])
    rest = sum(whole[1:]) - seconds
    count = len(whole) - 1
    with_group = sum(bool(group.members) for group in found[1:])
    print(
        f"{label}: {seconds / count * 1000:.1f} ms on {rest / count * 1000:.0f} ms, which adds {seconds / rest:.3f};",
        end="",
    )
    print(f" {with_group} of {count} requests had a group")


def main(data, size=SIZE):
    with common.in_this_process(model=True) as scratch:
        from memories.index import similarity

        build_project(scratch, Path(data), int(size))
        prepare_requests("as it is")
        with patch.object(similarity, "MIN_COSINE", 2):
            prepare_requests("when nothing is alike, so that the search never ends early")


if __name__ == "__main__":
    main(*sys.argv[1:])
