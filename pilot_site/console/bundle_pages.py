"""What a bundle holds besides concepts: its folders, indexes, logs and other files."""

import posixpath
from contextlib import suppress
from pathlib import Path

from django.http import HttpRequest, HttpResponse
from django.utils.html import format_html
from django.utils.safestring import SafeString
from django.views.decorators.http import require_safe

from knowledge import bundles, frontmatter, links, okf
from knowledge.frontmatter import Unreadable
from knowledge.links import Place
from memories.decoding import to_text
from memories.errors import NotFound, Refused
from memories.text import printable
from pilot_site.console import concept_links, pages
from pilot_site.console.concept_links import Link
from pilot_site.console.concept_pages import _checkout, _scope

MAX_LISTED = 1000


@require_safe
@pages.explaining
def bundle(request: HttpRequest, path: str = okf.ROOT) -> HttpResponse:
    checkout = _checkout(request)
    here = links.follow(bundles.of(checkout, _scope(request))[0], [path.rstrip("/")])
    file = here.on_disk() if here else None
    if here is None or file is None:
        raise NotFound(f"There is no {'bundle' if path == okf.ROOT else path} in this project's knowledge.")
    names = []
    shown = here
    if file.is_dir():
        names = _names_in(file)
        shown = _below(here, "index.md")
    is_root = here.path == okf.ROOT
    return pages.page(
        request,
        "bundle.html",
        checkout.project,
        section="knowledge",
        name=f"{here.bundle.scope.capitalize()} bundle" if is_root else posixpath.basename(here.path),
        trail=[] if is_root else concept_links.trail(here),
        html=_content(shown),
        listed=[Link(name, concept_links.address(_below(here, name))) for name in names[:MAX_LISTED]],
        unlisted=len(names[MAX_LISTED:]),
    )


def _names_in(folder: Path) -> list[str]:
    """Without those that are hidden, or that no address could hold."""
    names = (f"{child.name}/" if child.is_dir() else child.name for child in folder.iterdir())
    return sorted(name for name in names if not name.startswith(".") and "\n" not in name and printable(name) == name)


def _below(folder: Place, name: str) -> Place:
    return Place(folder.bundle, posixpath.normpath(f"{folder.path}/{name}"))


def _content(place: Place) -> SafeString | None:
    content = place.bundle.read(place.path)
    if content is None:
        return None
    try:
        text = to_text(content)
    except UnicodeDecodeError as error:
        raise Refused(f"{place.path} is not UTF-8 text. The file is {place.on_disk()}.") from error
    if place.path.endswith(".md"):
        with suppress(Unreadable):
            return concept_links.html(place, frontmatter.parse(text).markdown)
    return format_html('<pre class="plain">{}</pre>', text)
