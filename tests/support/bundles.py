"""Helpers for the tests of concepts: a repository's bundle, and the API and the forms that lead to it."""

import html
import re

SECRET = "ghp_" + "a1B2c3D4e5" * 3 + "f6G7h8"
INPUT = re.compile(r'<input type="\w+" name="(\w+)"(?: value="([^"]*)")?')
SELECT = re.compile(r'<select name="(\w+)".*?value="([^"]*)" selected', re.DOTALL)
TEXTAREA = re.compile(r'<textarea name="(\w+)"[^>]*>\n(.*?)</textarea>', re.DOTALL)
# As a person on Windows might write one: with a byte order mark, CRLF, comments and loose YAML.
HANDMADE = (
    "\ufeff---\r\n# Why this exists\r\ntype: Metric\r\ntitle: no\r\ntags: a, b\r\nstatus: draft  # for now\r\n\r\n"
    "# Checked\r\nverified: {  by: 'human:a',  at: 2026-01-01 }\r\nstale_after: 2020-01-01\r\nodd: [1.10]\r\n---\r\n"
    "\r\nSee [one](/b/one.md), [two](../two.md), [out](../../x.md) and `[code](c.md)`.\r\n"
)


def write_file(repository, name, content):
    path = repository / ".pilot/knowledge" / name
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, str):
        content = content.encode()
    path.write_bytes(content)
    return path


def write_concept(repository, name, body="", front="", type="Note"):
    return write_file(repository, name, f"---\ntype: {type}\n{front}\n---\n{body}")


def change(file, old, new):
    file.write_text(file.read_text().replace(old, new))


def get(pilot, cwd, concept_id, **query):
    return pilot.ok("GET", f"/knowledge/{concept_id}", cwd=cwd, **query)


def put(pilot, cwd, concept_id, **fields):
    return pilot.api("PUT", f"/knowledge/{concept_id}", {"cwd": cwd} | fields)


def save(pilot, cwd, concept_id, **fields):
    return pilot.ok("PUT", f"/knowledge/{concept_id}", {"cwd": cwd} | fields)


def revise(pilot, cwd, concept_id, **fields):
    revision = get(pilot, cwd, concept_id)["revision"]
    return save(pilot, cwd, concept_id, expected_revision=revision, **fields)


def page_text(response):
    return html.unescape(response.text)


def form_of(response, **typed):
    """What a browser would send from this page, after these fields were typed into."""
    fields = {}
    for pattern in (INPUT, SELECT, TEXTAREA):
        for name, value in pattern.findall(response.text):
            fields[name] = html.unescape(value)
    return fields | typed
