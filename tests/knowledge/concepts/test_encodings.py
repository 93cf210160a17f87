"""A concept reads the same, and keeps its bytes, whatever encoding and line ends its editor gave it."""

import codecs
import json
from typing import NamedTuple

import pytest

from knowledge.okf import spec, validation
from memories.text import frontmatter
from tests.support.bundles import SECRET, form_of, get, revise, save, write_concept, write_file
from tests.support.machine import archive_line

MONEY = """---
type: Decision
title: Größe  # as agreed
tags:
  - a
---

Zebra, see [tax].

```
[code](code.md)
```

[tax]: tax.md

# Citations
- one
- two
"""


class Style(NamedTuple):
    newline: str
    encoding: str = "utf-8"
    mark: bytes = b""

    def encode(self, text):
        return self.mark + text.replace("\n", self.newline).encode(self.encoding)


CR = Style("\r")
UTF_16 = Style("\r\n", "utf-16-le", codecs.BOM_UTF16_LE)
MARKED = Style("\n", mark=codecs.BOM_UTF8)
in_each_style = pytest.mark.parametrize("style", [CR, UTF_16, MARKED], ids=["CR", "UTF-16", "UTF-8 with a mark"])


@in_each_style
def test_a_concept_reads_the_same(pilot, shop, style):
    write_file(shop, "money.md", style.encode(MONEY))
    concept = get(pilot, shop, "money")
    assert concept["frontmatter"] == {"type": "Decision", "title": "Größe", "tags": ["a"]}
    assert concept["links"] == ["tax"]
    assert concept["sources"] == [{"resource": "one"}, {"resource": "two"}]
    assert "\nZebra, see [tax].\n" in concept["body"].replace("\r\n", "\n")


@in_each_style
def test_changing_values_keeps_every_other_byte(pilot, shop, style):
    file = write_file(shop, "money.md", style.encode(MONEY))
    body = get(pilot, shop, "money")["body"]
    revise(pilot, shop, "money", title="Cash", tags=["a", "b"], status="draft", body=body)
    expected = MONEY.replace("Größe", "Cash").replace("  - a\n", "  - a\n  - b\nstatus: draft\n")
    assert file.read_bytes() == style.encode(expected)


@in_each_style
def test_a_line_typed_in_the_console_is_saved_like_the_others(pilot, shop, style):
    file = write_file(shop, "money.md", style.encode(MONEY))
    get(pilot, shop, "money")
    console = pilot.browser()
    form = form_of(console.get("/knowledge/edit/money"))
    console.post("/knowledge/edit/money", form | {"body": form["body"] + "- three"})
    stamp = get(pilot, shop, "money")["frontmatter"]["generated"]
    generated = f"generated: {{ by: {stamp['by']}, at: {stamp['at']} }}\n"
    expected = MONEY.replace("  - a\n", f"  - a\n{generated}") + "- three\n"
    assert file.read_bytes() == style.encode(expected)


@in_each_style
def test_the_log_keeps_its_style(pilot, shop, style):
    log = write_file(shop, "log.md", style.encode("# Log\n\n## 2020-01-01\n* By hand\n"))
    save(pilot, shop, "money", type="Note", scope="project")
    assert log.read_bytes().startswith(style.encode("# Log\n\n## 2"))
    tail = "* **Creation**: [money](/money.md)\n\n## 2020-01-01\n* By hand\n"
    assert log.read_bytes().endswith(style.encode(tail).removeprefix(style.mark))


@in_each_style
def test_the_index_keeps_its_style(pilot, shop, style):
    index = write_file(shop, "index.md", style.encode("# Mine\n"))
    save(pilot, shop, "money", type="Note", scope="project")
    assert index.read_bytes().startswith(style.encode("# Mine\n\n<!-- pilot:index begin"))


@in_each_style
def test_faults_are_reported_at_their_lines(style):
    content = style.encode("---\ntype: Note\nstatus: odd\n---\n\n[x](gone.md)\n")
    faults = validation.validate_bundle({"a.md": content}, {})
    assert [fault.line for fault in faults] == [3, 6]


@in_each_style
def test_an_import_redacts_and_keeps_the_style(pilot, shop, style):
    source = pilot.home / "money.md"
    source.write_bytes(style.encode(f"{MONEY}{SECRET}\n"))
    pilot.cli("knowledge", "import", source, "--project", shop, "--scope", "project")
    assert (shop / ".pilot/knowledge/money.md").read_bytes() == style.encode(f"{MONEY}[REDACTED]\n")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("money.md", f"{MONEY}{SECRET}\n".encode("latin-1")),
        ("notes.txt", f"{MONEY}{SECRET}\n".encode("utf-16") + b"\n"),
        ("deploy", f"{MONEY}{SECRET}\n".encode("utf-16-le")),
        ("money.md", f"{MONEY}{SECRET}\n\0".encode()),
    ],
    ids=["latin-1", "a byte too many", "no mark", "a stray zero"],
)
def test_an_import_leaves_out_and_names_a_file_that_is_not_text(pilot, shop, name, content):
    folder = pilot.write("bundle/tax.md", "---\ntype: Decision\n---\nTax\n").parent
    (folder / name).write_bytes(content)
    told = pilot.cli("knowledge", "import", folder, "--project", shop, "--scope", "project")
    assert f"{name} was left out: it is not UTF-8" in told
    assert not (shop / ".pilot/knowledge" / name).exists()


def test_an_import_leaves_an_index_that_is_not_utf_8(pilot, shop):
    index = write_file(shop, "index.md", b"# Gr\xf6\xdfe\n")
    source = write_concept(pilot.home, "money.md")
    assert "Imported 1 file" in pilot.cli("knowledge", "import", source, "--project", shop, "--scope", "project")
    assert index.read_bytes() == b"# Gr\xf6\xdfe\n"


@pytest.mark.parametrize("newline", [b"\n", b"\r\n", b"\r"])
def test_a_byte_that_is_not_utf_8_is_refused_at_its_line(newline):
    content = codecs.BOM_UTF8 + b"---\ntype: Note\n\xf6\n---\n".replace(b"\n", newline)
    with pytest.raises(frontmatter.UnreadableDocument, match="line 3: The file is not UTF-8"):
        spec.parse_file(content)


def test_search_reads_a_concept_with_cr_line_ends(pilot, shop):
    write_file(shop, "money.md", CR.encode("---\ntype: Decision\n---\n# Zebra\n- One\n- Two\n"))
    [row] = pilot.search(shop, "zebra")
    assert row["type"] == "Decision"
    assert row["snippet"] == "money Zebra One Two"


def test_a_bundles_page_reads_an_index_with_cr_line_ends(pilot, shop):
    write_file(shop, "index.md", CR.encode("---\nokf_version: '0.2'\n---\nAll:\n- One\n"))
    pilot.search(shop, "")
    page = pilot.browser().get("/knowledge/bundle/").text
    assert "<li>One</li>" in page
    assert "okf_version" not in page


def test_frontmatter_may_be_empty_with_cr_line_ends():
    assert spec.parse_file(b"---\r---\rBody").body == "Body"


@pytest.mark.parametrize(("comment", "removed"), [("", ["a.md"]), ("  # Mine\n", [])])
def test_recovery_sees_a_comment_between_cr_line_ends(pilot, shop, comment, removed):
    entries = [f"  {key}: {json.dumps(value)}\n" for key, value in json.loads(archive_line("a")).items()]
    entries.insert(1, comment)
    write_file(shop, "a.md", CR.encode(f"---\ntype: Memory\nrecord:\n{''.join(entries)}---\n"))
    assert pilot.json("knowledge", "recover", "--project", shop)["removed"] == removed
