"""Reading the Console's pages."""

import html
import re


def page_words(response):
    """The page's text, without its tags, on one line."""
    text = re.sub(r"<[^>]+>", "", response.content.decode())
    return " ".join(html.unescape(text).split())
