"""Telling Markdown's marks from the same characters in code, paths and patterns."""

import re

WEB_ADDRESS = re.compile(r"https?://|mailto:", re.IGNORECASE)
BREAK = r"<[bB][rR] ?/?>"
COMMENT = r"<!--(?:(?!<!--|-->)[\s\S])*+-->"
WINDOWS_PATH = r"\b[A-Za-z]:(?:\\[\w.$-]++)++"

# Any other word between double underscores, standing alone, is more likely meant to be bold.
_DUNDERS = (
    "all|call|class|del|dict|doc|enter|eq|exit|file|future|getattr|getitem|hash|init|init_subclass|iter|len|main|mocks"
    "|name|new|next|post_init|proto|pycache|repr|setattr|setitem|slots|str|tests|version"
)
CODE_LIKE = "|".join(
    [
        rf"(?<!\w)__(?:{_DUNDERS})__",
        r"(?<=[/.\\])__\w{1,60}?__",  # obj.__wrapped__
        r"(?<!\w)__\w{1,60}?__(?=[/(]|\.\w)",  # __about__.py
        r"(?<!\w)(?<!(?<!\*)\*)[A-Za-z0-9]\w*+(?:\*[A-Za-z0-9]\w*+|\*\*\d++)++",  # a*b*c, x**2
        r"(?<=/)\*\*?(?=/|\.\w)",  # src/**/*.py
        r"(?<![^\s(])(?:\*\*(?=/\*)|\*(?=\.\w))",  # **/*.py, *.py
    ]
)


def emphasis_pattern(mark: str) -> str:
    """A pattern for text between two such marks, neither inside a word or a path. The text is its second group."""
    sign = re.escape(mark[0])
    words = rf"(?![\s/.,)])[^{sign}\n]{{1,500}}+(?<![\s/(])"
    before = r"""(?<![^\s(\["'“])"""
    after = rf"(?![\w/{sign}]|\.\w)"
    return rf"{before}({re.escape(mark)})({words})\1{after}"
