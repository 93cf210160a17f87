"""What redaction changes in real sessions, and what it costs: python -m benchmarks.redaction DATA/sessions"""

import argparse
import json
import random
import re
import time

from benchmarks import sessions
from memories.redaction.places import PLACES
from memories.redaction.redactor import redact
from memories.redaction.values import MARK

# The baseline: the one pattern that anyone would write first.
ONE_PATTERN = re.compile(r"((?:password|secret|token|key)\w*\s*[:=]\s*)\S+", re.IGNORECASE)
BATCH_TEXTS = 500
CONTEXT_CHARS = 50

# Each is repeated, so that a pattern starts again and again without finishing.
HOSTILE = [
    *(place.word for place in PLACES),
    *("a", "aB1", " ", "\n", "\\n", '"', "eyJ", " eyJ", "sk-", " sk-a", "SG.a", "-----BEGIN PRIVATE KEY-----"),
    *("key ", "token=", "token=$", "TOKEN=a.", 'password="', "password='", 'password=\\"', "password: a ", "pw:"),
    *("password: >\n", "password = f(", 'password" {', '"token",', "<token>", '<token a="b"', "| token ", "token is "),
    *('"value":"key', "token --", "secret for ", "://a:", "://a", ":a@", "?a&", "?code=", "&sig=", ":5432:a:"),
    *("bearer ", "authorization: basic ", "cookie: a=", "$2b$", "machine a login ", "create user ", "password '"),
    *("identified by '", "auth=(", 'login("', "connect(a,", "jwt.sign({", "echo a |", "htpasswd -b ", "net use "),
    *("secrets set a=", ":a1B2c3D4e5F6@"),
    *("mysql ", "mysql -p", " -p a", " -u a", "curl -u a:", "put-parameter --value a "),
    *("insert into a (", "insert into a (token) values ('", "a,token\n", ",token", "|token|\n|---|\n", "\n|---"),
]
SMALL_CHARS = 10_000
GROWTH = 10
TURNS = 3


def strings_in(value):
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict):
        yield from strings_in(list(value.values()))
    elif isinstance(value, list):
        for item in value:
            yield from strings_in(item)


def parsed(line):
    try:
        return json.loads(line)
    except ValueError:  # a few lines are blank or torn
        return None


def texts_in(data):
    """The transcripts' distinct strings, whole. Those of one word are left out: they are ids, paths and images."""
    texts = []
    for path in sorted(data.glob("*/transcripts/**/*.jsonl")):
        for line in path.read_bytes().splitlines():
            texts += [text for text in strings_in(parsed(line)) if " " in text or "\n" in text]
    return list(dict.fromkeys(texts))


def removals(text, redacted):
    """Each removed span in brackets, after what leads up to it."""
    first, *rest = redacted.split(MARK)
    start = len(first)
    for kept in rest:
        end = text.find(kept, start + 1) if kept else len(text)
        removed = text[start:end]
        if removed != MARK:
            context_start = max(start - CONTEXT_CHARS, 0)
            yield f"{text[context_start:start]}⟦{removed}⟧"
        start = end + len(kept)


def changes(texts, sample):
    changed = 0
    unstable = 0
    spans = []
    for text in texts:
        redacted = redact(text)
        if redacted == text:
            continue
        changed += 1
        spans += removals(text, redacted)
        if redact(redacted) != redacted:
            unstable += 1
    millions = sum(map(len, texts)) / 1e6
    share = changed / len(texts)
    print(f"{len(texts):,} texts, {millions:.0f} million characters")
    print(f"changed: {changed} texts ({share:.2%}), {len(spans)} spans")
    print(f"changed again by a second redaction: {unstable}")
    for span in random.Random(0).sample(spans, min(sample, len(spans))):
        print(f"  {span!r}")


def seconds(function, texts):
    start = time.process_time()
    for text in texts:
        function(text)
    return time.process_time() - start


def one_pattern(text):
    return ONE_PATTERN.sub(rf"\1{MARK}", text)


def speed(texts):
    ours = baseline = 0
    for start in range(0, len(texts), BATCH_TEXTS):  # in turns, so that both meet the same load
        batch = texts[start : start + BATCH_TEXTS]
        ours += seconds(redact, batch)
        baseline += seconds(one_pattern, batch)
    print(f"time: {ours:.1f} s, {ours / baseline:.1f} times one case-insensitive pattern")


def small_and_large_seconds(unit):
    """The best of a few turns. The small text is timed over as many characters as the large one."""
    small = unit * (SMALL_CHARS // len(unit))
    small_turns = []
    large_turns = []
    for _ in range(TURNS):
        small_turns.append(seconds(redact, [small] * GROWTH) / GROWTH)
        large_turns.append(seconds(redact, [small * GROWTH]))
    return min(small_turns), min(large_turns)


def scaling():
    units = list(dict.fromkeys(HOSTILE))
    large = {}
    growth = {}
    for unit in units:
        small_seconds, large_seconds = small_and_large_seconds(unit)
        large[unit] = large_seconds
        growth[unit] = large_seconds / small_seconds
    steepest = max(units, key=growth.get)
    slowest = max(units, key=large.get)
    worst = f"{growth[steepest]:.1f} times ({steepest!r})"
    print(f"{GROWTH} times the text, at worst of {len(units)} hostile ones: {worst}")
    print(f"the slowest: {large[slowest]:.2f} s for {SMALL_CHARS * GROWTH:,} characters ({slowest!r})")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("--sample", type=int, default=0, help="print this many of the removed spans")
    options = parser.parse_args()
    with sessions.unpacked(options.folder) as data:
        texts = texts_in(data)
    changes(texts, options.sample)
    speed(texts)
    scaling()
