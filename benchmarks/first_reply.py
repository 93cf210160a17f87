"""Whether the search tool's first reply holds the answer. `benchmarks.history` runs this."""

import itertools
import json
import os
import statistics
import subprocess
from unittest.mock import patch

import django

from benchmarks import common, sessions

BUDGET = 4000
# What the rotation chooses from. The first of equals wins.
CONSTANTS = {
    "RANK_FACTOR": (0.6, 0.7, 0.8),
    "MIN_CHARS": (140, 100, 60),
    "BEST_HITS": (5, 8),
    "PAIRED_HITS": (0, 3, 5, 8),
}


def questions_of(data, name):
    return common.jsonl(data / name / "questions.jsonl")


def holds_quote(reply, question):
    """A row is on one line, so spacing does not count."""
    quote = " ".join(question["quote"].split())
    return quote in reply[:BUDGET]


def tool_replies(scratch, project, questions):
    """Ask the installed bridge, as an agent does, with nothing but the query."""
    replies = []
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([scratch.data / "bin/pilot-mcp"], env=scratch.env, cwd=project, text=True, **pipes) as bridge:
        for question in questions:
            params = {"name": "search", "arguments": {"query": question["question"]}}
            message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
            print(json.dumps(message), file=bridge.stdin, flush=True)
            [content] = json.loads(bridge.stdout.readline())["result"]["content"]
            replies.append(content["text"])
    return replies


def report(scratch, data, projects):
    scratch.run("connect", "claude")
    for name in sessions.ALL_PROJECTS:
        questions = questions_of(data, name)
        replies = tool_replies(scratch, projects[name], questions)
        held = sum(map(holds_quote, replies, questions))
        sizes = f"median {statistics.median(map(len, replies)):,.0f} characters, most {max(map(len, replies)):,}"
        print(f"{name}: the first reply holds the quote for {held} of {len(questions)}; {sizes}", flush=True)


def count_held(data, name, project, setting):
    from memories import render
    from memories.search import engine, parameters, passages

    held = 0
    with patch.multiple(passages, **setting):
        for question in questions_of(data, name):
            page = engine.search_project(parameters.SearchIn(cwd=str(project), query=question["question"]))
            held += holds_quote(render.format_search(page, parameters.DEFAULT_LIMIT), question)
    return held


def rotate(scratch, data, projects):
    """Choose the reply's constants on two projects and measure on the third, in turn, in this process."""
    os.environ.update(scratch.env, DJANGO_SETTINGS_MODULE="pilot_site.settings")
    django.setup()
    names = sessions.ALL_PROJECTS
    settings = [dict(zip(CONSTANTS, values, strict=True)) for values in itertools.product(*CONSTANTS.values())]
    counts = [{name: count_held(data, name, projects[name], setting) for name in names} for setting in settings]
    for left_out in names:
        on_the_others = [sum(held.values()) - held[left_out] for held in counts]
        best = on_the_others.index(max(on_the_others))
        total = len(questions_of(data, left_out))
        print(f"{left_out}: {counts[best][left_out]} of {total}, with {settings[best]} chosen on the others")
