"""The provider of `benchmarks.synthesis`, which follows fixed rules: scripted_provider.py COMMANDS STATE < REQUEST

It makes one finding of each labelled error, the first time that it is sent, and one of each request's longest reply.
It merges nothing. The file STATE has the errors so far, each with the title of its finding.
"""

import json
import re
import sys
from pathlib import Path

ITEM = re.compile(r"^\[(\d+)\] (\w+).*\n((?:\| .*\n)+)", re.MULTILINE)


def items_of(request, kind):
    """The number and the lines of each item of one kind."""
    for number, label, text in ITEM.findall(request):
        if label == kind:
            yield int(number), [line[2:] for line in text.splitlines()]


def finding(number, title, narrative, errors=()):
    return {"type": "discovery", "title": title, "narrative": narrative, "evidence": [number], "errors": list(errors)}


def answer(request, markers, known):
    findings = []
    for number, lines in items_of(request, "command"):
        for marker in markers:
            line = next((line for line in lines if marker in line), None)
            if line and marker not in known:
                # The title gives a search no help. Only the error that it lists says what it is about.
                known[marker] = f"Obstacle {len(known) + 1} has a known way out"
                findings.append(finding(number, known[marker], lines[0][:200], [line.strip()]))
    replies = [(number, " ".join(lines)) for number, lines in items_of(request, "agent")]
    if replies:
        number, text = max(replies, key=lambda reply: len(reply[1]))
        findings.append(finding(number, text[:80], text[80:500]))
    session = {"title": request[-200:-130], "outcome": request[-400:-240], "open_items": [request[-500:-420]]}
    return {"findings": findings, "session": session}


if __name__ == "__main__":
    labels, state = map(Path, sys.argv[1:])
    rows = map(json.loads, labels.read_text().splitlines())
    all_markers = sorted({row["marker"] for row in rows if row["expect"] != "quiet"})
    titles = json.loads(state.read_text()) if state.exists() else {}
    print(json.dumps(answer(sys.stdin.read(), all_markers, titles)))
    state.write_text(json.dumps(titles))
