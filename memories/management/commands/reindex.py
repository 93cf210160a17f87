from typing import Any

from memories.index import embedding, index_file, indexer, vectors
from memories.management.base import PilotCommand
from memories.models import Project


class Command(PilotCommand):
    help = "Rebuild the search index, vectors included"

    def handle(self, *args: Any, **options: Any) -> None:
        index_file.delete_index()
        for project in Project.objects.all():
            with self.progress("Words") as progress:
                indexer.index_project(project, progress)
            with self.progress("History") as progress:
                indexer.index_history(project, progress)
        if not embedding.load_model():
            embedding.download_model()
        with self.progress("Vectors") as progress:
            vectors.embed_all(progress)
        if embedding.load_model():
            vector_count, _ = vectors.vector_counts()
            self.say(f"The index is complete, with {vector_count:,} vectors.")
        else:
            self.say(f"The words are indexed, and search uses words alone for now. {embedding.why_model_unavailable()}")
