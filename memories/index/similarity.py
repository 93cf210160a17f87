"""Finding the memories that say much the same as a stored one, from the vectors and words that the index has."""

import json

from memories.index import analyzer, bm25, embedding, indexer, vectors
from memories.index.index_file import IN_LIST
from memories.models import Memory, Project

MIN_COSINE = 0.65
MIN_WORD_SHARE = 0.5  # of a memory's words, with rare ones counting for more
SPARE = 3  # times as many documents are taken as are wanted, since replaced versions and concepts are among them


class SimilarMemories:
    """Compares a project's memories with each other: by meaning or, for one that has no vector, by words."""

    def __init__(self, project: Project) -> None:
        self._part = vectors.with_newest_embedded(indexer.updated_part(project))
        self.size = self._part.size

    def most_like(self, memory: Memory, count: int) -> list[int]:
        """Return the ids of the active memories that are close to one, the closest first. It is among them."""
        vector = vectors.stored_vector(self._part, self._document(memory.pk))
        if vector is None:
            words = analyzer.parse_query(f"{memory.title}\n{memory.body}").words
            [scores] = bm25.score_parts([self._part], words, first_document=0)
            documents = scores.best_documents(count * SPARE, None)
            scored = scores.scores_of(documents)
            close = [document for document in documents if scored[document][1] >= MIN_WORD_SHARE]
        else:
            close = vectors.load_matrix(self._part).documents_within(vector, MIN_COSINE, count * SPARE)
        query = f"SELECT id, ref FROM documents WHERE id {IN_LIST} AND +kind = 'memory' AND +active"
        refs = dict(self._part.db.execute(query, [json.dumps(close)]))
        return [refs[document] for document in close if document in refs][:count]

    def is_waiting_for_vector(self, memory_id: int) -> bool:
        if not self._part.has_unembedded or not embedding.load_model():
            return False
        query = "SELECT 1 FROM unembedded WHERE document = ?"
        return bool(self._part.db.execute(query, [self._document(memory_id)]).fetchall())

    def _document(self, memory_id: int) -> int:
        query = "SELECT coalesce(max(id), 0) FROM documents WHERE project = ? AND kind = 'memory' AND ref = ?"
        [document] = self._part.db.execute(query, [self._part.id, memory_id]).fetchone()
        return int(document)
