"""The JSONL format: what is read from a file, however it was saved or damaged, and what is written."""

import json
from datetime import UTC, datetime
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from memories.archives import serializers
from memories.models import Memory, Retraction
from memories.text import jsonl
from tests.support.machine import archive_line

KEYS = "schemaVersion uid project type title subtitle facts narrative concepts filesRead filesModified createdAt author"


def read(content, name="2026-01-02.jsonl", private=False):
    if isinstance(content, str):
        content = content.encode()
    return list(serializers.parse_lines(jsonl.split_lines(content), name, private))


def outline(content):
    """The uid of each line that is read, and the number and message of each problem."""
    found = []
    for entry in read(content):
        if isinstance(entry, jsonl.Problem):
            found.append((entry.line, entry.message))
        else:
            found.append(entry.uid)
    return found


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    ("mark", "encoding"), [("", "utf-8"), ("\ufeff", "utf-8"), ("\ufeff", "utf-16-le"), ("\ufeff", "utf-16-be")]
)
def test_a_file_reads_the_same_however_it_was_saved(mark, encoding, line_end):
    content = mark + archive_line("a", "Größe") + archive_line("b", "大小")
    saved = content.replace("\n", line_end).encode(encoding)
    assert [memory.title for memory in read(saved)] == ["Größe", "大小"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le"])
def test_files_that_were_joined_may_each_have_a_byte_order_mark(encoding):
    joined = "\ufeff" + archive_line("a") + "\ufeff" + archive_line("b")
    assert outline(joined.encode(encoding)) == ["a", "b"]


def test_a_line_in_another_encoding_is_reported_and_costs_no_other():
    content = archive_line("a").encode() + archive_line("b", "Größe").encode("latin-1") + archive_line("c").encode()
    assert outline(content) == ["a", (2, "not UTF-8"), "c"]


def test_a_replacement_character_that_the_author_wrote_is_text():
    [memory] = read(archive_line("a", "The log shows \ufffd"))
    assert memory.title == "The log shows \ufffd"


def test_utf16_that_is_cut_inside_a_character_keeps_its_whole_lines():
    content = (archive_line("a") + '{"uid').encode("utf-16")
    assert outline(content[:-1]) == ["a", (2, "not valid JSON")]


def test_a_line_that_was_appended_to_a_cut_one_is_read():
    assert outline('{"uid": "cut", "ti' + archive_line("a")) == [(1, "not valid JSON"), "a"]


def test_a_line_that_was_appended_to_half_a_character_is_read():
    cut = '{"uid": "cut", "title": "ö'.encode()[:-1]
    assert outline(cut + archive_line("a").encode()) == [(1, "not UTF-8"), "a"]


def test_two_lines_with_no_line_end_between_them_are_both_read():
    assert outline(archive_line("a").strip() + archive_line("b")) == [(1, "not valid JSON"), "a", "b"]


def test_both_sides_of_a_merge_conflict_are_read():
    conflict = "\n<<<<<<< HEAD\n" + archive_line("a") + "=======\n" + archive_line("b") + ">>>>>>> theirs\n"
    assert outline(conflict) == ["a", "b"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        pytest.param(
            archive_line("a", narrative="x" * jsonl.MAX_LINE_BYTES),
            "longer than the limit of 1,048,576 bytes",
            id="long",
        ),
        pytest.param(archive_line("a", facts=["x"] * 1001), "has a list of more than 1000 items", id="many facts"),
        pytest.param(archive_line("u" * 201), "needs a uid of 1 to 200 characters", id="long uid"),
        ('{"title": "No uid"}\n', "needs a uid of 1 to 200 characters"),
        ('{"uid": "a"}\n', "has no title, narrative or facts"),
        ("[1]\n", "not a JSON object"),
    ],
)
def test_a_line_that_cannot_be_used_says_why(line, message):
    assert outline(line + archive_line("next")) == [(1, message), "next"]


def test_a_line_of_a_later_schema_is_read():
    assert outline(archive_line("a", schemaVersion=9, novel=1)) == ["a"]


@pytest.mark.parametrize("facts", ["one fact", '["one fact"]', ["one fact", None, ""]])
def test_a_list_may_be_written_loosely(facts):
    [memory] = read(archive_line("a", facts=facts))
    assert memory.facts == ["one fact"]


def test_a_line_with_no_title_takes_one_from_its_text():
    [memory] = read('{"uid": "a", "narrative": "Cents only\\nAnd why"}')
    assert memory.title == "Cents only"


def test_an_overlong_title_moves_into_the_narrative():
    title = "x" * (serializers.MAX_TITLE_CHARS + 1)
    [memory] = read(archive_line("a", title, narrative="The rest"))
    assert memory.narrative == f"{title}\nThe rest"
    assert memory.title == "x" * 99 + "…"


def test_a_time_may_be_spelled_out():
    [memory] = read(archive_line("a", createdAt="10 Aug 2026 10:49"))
    assert memory.created_at == datetime(2026, 8, 10, 10, 49, tzinfo=UTC)


def test_an_ambiguous_time_gives_way_to_the_files_day_with_a_warning():
    problem, memory = read(archive_line("a", createdAt="03/04/2026"))
    assert problem.message == "createdAt '03/04/2026' is unclear; took 2026-01-02"
    assert memory.created_at == datetime(2026, 1, 2, tzinfo=UTC)


@pytest.mark.parametrize(("private", "expected"), [(True, (7, True, True)), (False, (None, False, False))])
def test_only_a_private_file_sets_the_private_fields(private, expected):
    [memory] = read(archive_line("a", id=7, personal=True, everywhere=True), private=private)
    assert (memory.pk, memory.personal, memory.everywhere) == expected


def test_a_record_begins_with_the_keys_of_the_format_in_order():
    record = serializers.line_to_record(Memory(title="Cents"), "shop")
    assert " ".join(record).startswith(KEYS)


def test_a_published_record_names_no_folder_of_this_machine(pilot):
    memory = Memory(narrative=f"See /srv/shop/cart.py and {pilot.home}/x", files_modified=["cart.py", "/etc/hosts"])
    record = serializers.line_to_record(memory, "shop", Path("/srv/shop"))
    assert record["narrative"] == "See cart.py and ~/x"
    assert record["filesModified"] == ["cart.py"]


def test_every_text_of_a_published_record_is_redacted_and_made_relative():
    text = "/srv/shop/cart.py has password=hunter2hunter2"
    texts = dict.fromkeys(("title", "subtitle", "narrative"), text)
    lists = {name: [text] for name in ("facts", "tags", "errors", "files_read", "files_modified")}
    for line in (Memory(**texts, **lists), Retraction(reason=text)):
        published = str(serializers.line_to_record(line, "shop", Path("/srv/shop")))
        assert "cart.py" in published
        assert "/srv" not in published
        assert "hunter2" not in published


@pytest.mark.parametrize(
    ("text", "published"),
    [("/home/ann/x", "~/x"), ("in /Users/ann.lee", "in ~"), ("example.com/home/page", "example.com/home/page")],
)
def test_a_published_record_names_nobodys_home_folder(text, published):
    assert serializers.line_to_record(Memory(title=text), "shop", Path("/srv/shop"))["title"] == published


def test_a_private_record_keeps_its_paths():
    memory = Memory(title="See /home/ann/x", files_read=["/etc/hosts"])
    record = serializers.line_to_record(memory, "shop")
    assert (record["title"], record["filesRead"]) == ("See /home/ann/x", ["/etc/hosts"])


@pytest.mark.parametrize("extra", [{}, {"erase": True}])
def test_every_field_of_a_retraction_is_read_and_written_back(extra):
    record = {
        "schemaVersion": 1,
        "uid": "r",
        "project": "shop",
        "retracts": "a",
        "reason": "It was wrong",
        "createdAt": "2026-08-10T10:49:28.035Z",
        "author": "other@example.com",
        **extra,
    }
    [retraction] = read(jsonl.encode_record(record))
    assert serializers.line_to_record(retraction, "shop") == record


def test_a_secret_in_a_line_is_redacted_as_it_is_read():
    text = "password=hunter2hunter2"
    [memory] = read(archive_line("a", text, narrative=text, facts=[text], concepts=[text], errors=[text]))
    assert "hunter2" not in str(serializers.line_to_record(memory, "shop"))


def test_a_line_needs_only_a_uid_and_some_text():
    [memory] = read('{"uid": "a", "text": "Cents only"}')
    assert (memory.type, memory.narrative, memory.subtitle, memory.author) == ("discovery", "Cents only", "", "")
    assert memory.created_at == datetime(2026, 1, 2, tzinfo=UTC)


@pytest.mark.parametrize(
    ("value", "text"), [(["One", "Two"], "One\nTwo"), ({"größe": 1}, '{"größe": 1}'), ([{"a": 1}], '{"a": 1}')]
)
def test_a_narrative_that_is_no_string_is_kept_as_text(value, text):
    [memory] = read(archive_line("a", narrative=value))
    assert memory.narrative == text


@pytest.mark.parametrize(("tags", "expected"), [("money", ["money"]), (["money", 7], ["money", "7"])])
def test_tags_may_be_written_loosely(tags, expected):
    [memory] = read(archive_line("a", concepts=tags))
    assert memory.tags == expected


def test_a_title_and_an_author_are_read_as_one_line_each():
    [memory] = read(archive_line("a", "Cents\nonly", author="Ann\nLee"))
    assert (memory.title, memory.author) == ("Cents only", "Ann Lee")


@pytest.mark.parametrize(
    ("key", "limit"),
    [
        ("author", serializers.MAX_AUTHOR_CHARS),
        ("type", serializers.MAX_NAME_CHARS),
        ("agent", serializers.MAX_NAME_CHARS),
        ("branch", serializers.MAX_BRANCH_CHARS),
        ("commit", serializers.MAX_HASH_CHARS),
    ],
)
def test_a_short_field_is_cut_at_its_limit(key, limit):
    [memory] = read(archive_line("a", **{key: "x" * (limit + 1)}))
    assert getattr(memory, key) == "x" * limit


def test_a_line_that_is_just_within_the_limits_is_read_whole():
    uid = "u" * jsonl.MAX_UID_CHARS
    title = "t" * serializers.MAX_TITLE_CHARS
    facts = ["x"] * serializers.MAX_ITEMS
    [memory] = read(archive_line(uid, title, facts=facts))
    assert (memory.uid, memory.title, memory.facts) == (uid, title, facts)


def test_a_damaged_anchor_costs_no_other():
    anchor = {"hash": "f00", "names": ["total"]}
    [memory] = read(archive_line("a", anchors={"tax.py": "f00", "cart.py": anchor}))
    assert memory.anchors == {"cart.py": anchor}


@pytest.mark.parametrize(("value", "expected"), [("True", True), (1, True), ("yes", True), ("no", False)])
def test_a_private_file_may_spell_personal_loosely(value, expected):
    [memory] = read(archive_line("a", personal=value), private=True)
    assert memory.personal is expected


def test_a_memory_that_is_not_personal_is_never_valid_everywhere():
    [memory] = read(archive_line("a", everywhere=True), private=True)
    assert not memory.everywhere


def test_unicode_line_ends_are_written_escaped():
    assert jsonl.encode_record({"title": "a\u2028ö"}) == '{"title":"a\\u2028ö"}\n'.encode()


junk = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=4,
)


fields = st.sampled_from([*KEYS.replace(" uid", "").split(), "anchors", "supersedes", "retracts", "id"])


@given(st.dictionaries(fields, junk), st.binary())
def test_no_line_breaks_the_reader_or_its_neighbour(values, noise):
    content = [archive_line("a", **values).encode(), noise, archive_line("last").encode()]
    *before, last = serializers.parse_lines(content, "x.jsonl", private=True)
    assert before
    assert last.uid == "last"


@pytest.mark.parametrize(("given_id", "expected"), [(5.0, 5), ("5", 5), (5.5, None), (0, None), (True, None)])
def test_an_id_is_any_spelling_of_a_whole_number(given_id, expected):
    [memory] = read(archive_line("a", id=given_id), private=True)
    assert memory.pk == expected


def test_every_field_of_a_line_is_read_and_written_back():
    fields = {
        "subtitle": "Sub",
        "facts": ["Fact"],
        "concepts": ["tag"],
        "filesRead": ["read.py"],
        "filesModified": ["changed.py"],
        "agent": "codex",
        "branch": "cents",
        "commit": "abc123",
        "supersedes": ["older"],
        "anchors": {"changed.py": {"hash": "f00", "names": ["total"]}},
        "rule": True,
        "errors": ["KeyError"],
    }
    [memory] = read(archive_line("a", **fields))
    assert serializers.line_to_record(memory, "shop") == json.loads(archive_line("a", **fields))
