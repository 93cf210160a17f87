"""Set-up that the search tests share."""

from tests.support.machine import archive_line


def import_titles(pilot, shop, titles):
    """Store memories that have only a title. One import is much quicker than a save for each."""
    lines = [archive_line(f"u{number}", title, narrative="") for number, title in enumerate(titles)]
    archive = pilot.write("titles.jsonl", "".join(lines))
    pilot.cli("import_memories", archive, "--project", shop)
