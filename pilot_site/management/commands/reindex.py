from typing import Any

from memories.models import Project
from memories.search import embedding, index, index_file, vectors
from pilot_site.management.base import PilotCommand


class Command(PilotCommand):
    help = "Rebuild the search index, vectors included"

    def handle(self, *args: Any, **options: Any) -> None:
        index_file.clear()
        for project in Project.objects.all():
            with self.progress("Words") as progress:
                index.update(project, progress)
            with self.progress("History") as progress:
                index.update_history(project, progress)
        if not embedding.model():
            embedding.download()
        with self.progress("Vectors") as progress:
            vectors.build_all(progress)
        if embedding.model():
            self.say(f"The index is complete, with {vectors.counts()[0]:,} vectors.")
        else:
            self.say(f"The words are indexed, and search uses words alone for now. {embedding.obstacle()}")
