from hypothesis import given
from hypothesis import strategies as st

from memories.text.snippets import cut_snippet

FILLER = st.lists(st.sampled_from(["word ", "A sentence. ", "\n", "  ", "x" * 70, "語。", "ß", "é"]), max_size=80).map(
    "".join
)
LENGTHS = st.integers(100, 900)


@given(st.text(), st.lists(st.text(min_size=1), max_size=3), st.integers(1, 300))
def test_a_snippet_is_one_line_within_its_length(text, terms, length):
    snippet = cut_snippet(text, terms, length)
    assert len(snippet) <= length
    assert len(snippet.splitlines()) <= 1


@given(FILLER, FILLER, LENGTHS)
def test_a_snippet_has_the_term_wherever_it_is(before, after, length):
    assert "vault" in cut_snippet(f"{before}vault{after}", ["vault"], length)


def test_a_snippet_goes_where_most_terms_are_and_starts_with_their_sentence():
    filler = "The pipeline ran as it usually does. " * 20
    text = f"The vault is old. {filler}On the first Tuesday of every month, at noon, the vault rotates. {filler}"
    assert cut_snippet(text, ["vault", "rotate"]).startswith("…On the first Tuesday")
