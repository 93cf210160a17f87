"""What a bundle holds besides concepts: its folders, indexes, logs and other files."""

import posixpath
from pathlib import Path

from django.http import HttpRequest, HttpResponse
from django.utils.safestring import SafeString
from django.views.decorators.http import require_safe

from knowledge.bundles import layout, links
from knowledge.bundles.links import BundlePath
from knowledge.okf import spec
from memories.lib.errors import NotFound, Refused
from memories.lib.files import decode_text
from memories.text import frontmatter, markdown_html
from memories.text.frontmatter import UnreadableDocument
from memories.text.strings import printable
from memories.views import pages
from pilot_site.console import concept_links
from pilot_site.console.concept_links import Link
from pilot_site.console.concept_requests import chosen_checkout, chosen_scope

MAX_LISTED = 1000


@require_safe
@pages.show_refusals
def browse_bundle(request: HttpRequest, path: str = spec.ROOT) -> HttpResponse:
    here, file = _find(request, path)
    if file.is_dir():
        names = _names_in(file)
        shown = _below(here, spec.INDEX)
    else:
        names = []
        shown = here
    if here.path == spec.ROOT:
        title = f"{here.bundle.scope.capitalize()} bundle"
        trail = []
    else:
        title = posixpath.basename(here.path)
        trail = concept_links.breadcrumbs(here)
    listed = []
    for name in names[:MAX_LISTED]:
        listed.append(Link(name, concept_links.page_url(_below(here, name))))
    return pages.render_page(
        request,
        "knowledge/bundle.html",
        here.bundle.checkout.project,
        section="knowledge",
        name=title,
        trail=trail,
        html=_html(shown),
        listed=listed,
        unlisted=len(names) - len(listed),
    )


def _find(request: HttpRequest, path: str) -> tuple[BundlePath, Path]:
    within_reach = layout.available_bundles(chosen_checkout(request), chosen_scope(request))
    if not within_reach:
        raise NotFound(layout.FOLDER_MISSING)
    here = links.follow_link(within_reach[0], [path.rstrip("/")])
    if here:
        file = here.on_disk()
        if file:
            return here, file
    missing = "bundle" if path == spec.ROOT else path
    raise NotFound(f"There is no {missing} in this project's knowledge.")


def _names_in(folder: Path) -> list[str]:
    """Without those that are hidden, or that no address could hold. A folder's name ends in a slash."""
    names = []
    for child in folder.iterdir():
        name = child.name
        if name.startswith(".") or "\n" in name or printable(name) != name:
            continue
        if child.is_dir():
            name += "/"
        names.append(name)
    return sorted(names)


def _below(folder: BundlePath, name: str) -> BundlePath:
    return BundlePath(folder.bundle, posixpath.normpath(f"{folder.path}/{name}"))


def _html(place: BundlePath) -> SafeString | None:
    content = place.bundle.read(place.path)
    if content is None:
        return None
    try:
        text = decode_text(content)
    except UnicodeDecodeError as error:
        raise Refused(f"{place.path} is not UTF-8 text. The file is {place.on_disk()}.") from error
    if not place.path.endswith(".md"):
        return markdown_html.as_plain_text(text)
    try:
        document = frontmatter.parse_document(text)
    except UnreadableDocument:
        return markdown_html.as_plain_text(text)
    return concept_links.render_body(place, document.markdown)
