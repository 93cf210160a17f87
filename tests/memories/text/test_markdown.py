"""A concept reads as it does on GitHub, and a memory as it was written."""

import html
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from memories.text import markdown_html, markdown_plain

CODE_LIKE = [
    "pkg/__init__.py and __about__.py",
    "__init__ calls obj.__wrapped__",
    "a*b*c and x**2 + y**2",
    "src/**/*.py, **/*.js, *.c and *.h",
    r"C:\Users\_me\.config",
    "List<String> in ~/a and ~/b",
    "#12 is fixed",
]
ONLY_IN_MEMORIES = [
    r"\\server\share and \d+\.\*",
    "*test* and _private_ and __anything__",
    "handlers[name](event)",
    "[key]: value",
    ">= 3.11\n>>> f()",
    "Traceback ~~~~ here",
    "&amp; is not &lt; or <br> or <!-- this -->",
    "Ann <ann@example.com>",
    "f(**a) or g(**b)",
]


@pytest.fixture(autouse=True)
def pilot():
    """Only text goes in and out, so these tests are spared a scratch machine."""


def words(markup):
    return html.unescape(re.sub(r"<[^>]+>", "", markup)).strip()


def bare(text):
    """A concept's HTML without line ends, and without the attributes that every such tag has."""
    return re.sub(r'\n| (?:rel|tabindex|type|disabled|aria-label)="[^"]*"', "", markdown_html.render_concept(text))


@pytest.mark.parametrize(
    "text, expected",
    [
        ("Sizes:\n| a | b |\n|:-:|--:|\n| 1 | 2 |", '<th align="center">a</th><th align="right">b</th>'),
        ("- Sizes:\n  | a | b |\n  |---|---|\n  | 1 | 2 |", "<li>Sizes:<table>"),
        ("a | b\n-|-\n1<br>2 | `x\\|y`\n# Next", "<td>1<br>2</td><td><code>x|y</code></td></tr></tbody></table><h2"),
        ("Steps:\n1) a\n2) b", "<ol><li>a</li><li>b</li></ol>"),
        ("1. a\n\n   more\n2. b", "<p>more</p></li><li><p>b</p></li></ol>"),
        ("1. a\n   ```sh\n   ls\n   ```\n2. b", "<code>ls</code></pre></li><li><p>b</p></li></ol>"),
        ("1. ```\n   ls\n   ```\n2. b", "<code>ls</code></pre></li><li><p>b</p></li></ol>"),
        ("> Note:\n> - a\n>   - b", "<ul><li>a<ul><li>b</li></ul></li></ul></blockquote>"),
        ("- [x] done\n- [ ] open", '<input checked=""> done</li><li class="task-list-item"><input> open'),
        ("~~old~~ *new* __bold__", "<del>old</del> <em>new</em> <strong>bold</strong>"),
        ("See https://example.com/a_b_c.", '<a href="https://example.com/a_b_c">https://example.com/a_b_c</a>.'),
        ("![Chart](https://example.com/a.png)", '<p><a href="https://example.com/a.png">Image: Chart</a></p>'),
        ("a<!-- hidden --> \\<b\\>", "<p>a &lt;b&gt;</p>"),
    ],
)
def test_githubs_constructs_are_rendered(text, expected):
    assert expected in bare(text)


def test_headings_have_githubs_ids():
    ids = re.findall(r'id="md-(.*?)"', bare("# Größe\n# 概要\n# हिन्दी\n# Q & `a_b`\n# Same\n# Same\n# Same"))
    assert ids == ["größe", "概要", "हिन्दी", "q--a_b", "same", "same-1", "same-2"]


@pytest.mark.parametrize("text", CODE_LIKE)
def test_a_concept_keeps_what_looks_like_code(text):
    assert words(markdown_html.render_concept(text)) == text == markdown_plain.plain_concept(text)


@pytest.mark.parametrize("text", CODE_LIKE + ONLY_IN_MEMORIES)
def test_a_memory_loses_no_characters(text):
    assert words(markdown_html.render_memory(text)) == text == markdown_plain.plain_memory(text)


SLOW_TEXTS = {
    "open links": "[a](" * 4000,
    "backticks": "`" * 9000 + "a",
    "deep quotes": "> " * 2000 + "a",
    "sheer length": "x" * 300_000,
    "fences": "~~~a\n\n" * 8000,
    "paragraphs": "a\n\n" * 60_000,
    "table cells": "|a" * 700 + "\n|x|" * 700,
    "open strikes": "~~a " * 3000,
    "web addresses": "http://a " * 3000,
    "mail addresses": "a@b.cc " * 3000,
    "entities": "&a;" * 3000,
    "open comments": "<!--" * 3000,
    "deep lists": "1) " * 60_000,
    "fences in items": "- ```\n" * 3000,
}


@pytest.mark.parametrize("kind", SLOW_TEXTS)
def test_slow_markdown_falls_back_to_text(kind):
    assert markdown_html.render_concept(SLOW_TEXTS[kind]).startswith('<pre class="plain">')


def test_a_long_everyday_concept_is_rendered():
    steps = "Steps:\n- a\n  - b\n- c\n  ```sh\n  ls\n  ```\n"
    code = "x[i] = y * z  # `a`\n" * 300
    rows = "| `a` | **b** | [c](d.md) |\n" * 150
    markup = markdown_html.render_concept(f"{steps}\n```\n{code}```\n\n# T\n\n|a|b|c|\n|-|-|-|\n{rows}")
    assert markup.count("<ul>") == 2
    assert markup.count("<pre") == 2
    assert markup.count("<tr>") == 151


def test_a_long_numbered_list_of_links_is_rendered():
    item = "1. [The page about one thing](https://example.com/one/thing)\n"
    assert bare(item * 300).count("<li>") == 300


def test_slow_text_cannot_pass_for_code():
    assert markdown_html.render_concept("> " * 3 + "a\r```\r" + "[a](" * 4000).startswith('<pre class="plain">')


PIECES = [*"\n\n\n `*_~|[]()<>&\\#!a", "```", "- ", "1) ", "> ", "    ", "[x] ", "[^a]", "[^a]: ", "-|-", "<br>"]
PIECES += ["<script>", "](javascript:a)", "![a](https://a.b/c)", "<!--", "-->", "{style=a}", "www.a.b"]
ANY_MARKDOWN = st.lists(st.sampled_from(PIECES), max_size=30).map("".join)


def tags_in(markup):
    without_values = re.sub(r'="[^"]*"', "", markup)
    return set(re.findall(r"<(\w+)", without_values))


@settings(max_examples=150)
@given(ANY_MARKDOWN)
def test_any_text_becomes_inert_html(text):
    for markup in (markdown_html.render_concept(text), markdown_html.render_memory(text)):
        assert tags_in(markup) <= markdown_html.TAGS
        assert not re.search(r'href="javascript|style="|\x02|\x03', markup)


@settings(max_examples=50)
@given(ANY_MARKDOWN)
def test_a_snippet_loses_no_word(text):
    text = text.replace("```", "")  # a fence's language is dropped with it
    assert markdown_plain.plain_concept(text).count("script") == text.count("script")
