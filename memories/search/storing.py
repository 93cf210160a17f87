"""Writing documents into a part of the index."""

import hashlib
import json
import sqlite3
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import chain

from memories.kinds import Document
from memories.lib import bulk
from memories.search import index_file, words
from memories.text import letters

MAX_FOREIGN_SHARE_FOR_MEANING = 0.3  # the model can still follow an English text that quotes this much
DIGEST_BYTES = 8
INSERT = """INSERT OR REPLACE INTO documents (
    id, project, kind, ref, digest, length, is_foreign,
    active, checkout, type, author, agent, created, files, branch, clone, session, weight
)"""

Key = tuple[int, bytes]  # a document's ref, and the digest of its text


@dataclass(frozen=True, slots=True)
class StoredText:
    """What is noted of a document's text, which never changes."""

    document: int
    length: int  # in terms
    is_foreign: bool


@dataclass
class Growth:
    """How much a part has grown. It is negative if more was removed."""

    documents: int = 0
    length: int = 0


class PartWriter:
    """For one transaction."""

    def __init__(self, db: sqlite3.Connection, part_id: int) -> None:
        self.db = db
        self.part_id = part_id
        self.table = index_file.words_table(part_id)
        self.growth = Growth()
        self.last_id = _last_document_id(db)

    def put(self, kind: str, wanted: Mapping[int, list[Document]]) -> None:
        """Make the part hold exactly these documents for these rows. Text that has not changed keeps its vector."""
        documents: dict[Key, Document] = {}
        for document in chain.from_iterable(wanted.values()):
            documents[document.ref, _digest(document)] = document

        texts = self._stored(kind, list(wanted))
        outdated = [text for key, text in texts.items() if key not in documents]
        self._remove(outdated)
        new = {key: document for key, document in documents.items() if key not in texts}
        texts |= self._add(new)

        rows = []
        for key, document in documents.items():
            ref, digest = key
            text = texts[key]
            identity = (text.document, self.part_id, kind, ref, digest, text.length, text.is_foreign)
            rows.append(identity + _facets(document))
        bulk.insert_tuples(self.db, INSERT, rows)

    def _stored(self, kind: str, refs: list[int]) -> dict[Key, StoredText]:
        rows = self.db.execute(
            "SELECT ref, digest, id, length, is_foreign FROM documents "
            "WHERE project = ? AND kind = ? AND ref IN (SELECT value FROM json_each(?))",
            [self.part_id, kind, json.dumps(refs)],
        )
        texts = {}
        for ref, digest, document, length, is_foreign in rows:
            texts[ref, digest] = StoredText(document, length, is_foreign)
        return texts

    def _add(self, documents: dict[Key, Document]) -> dict[Key, StoredText]:
        texts = {}
        word_rows = []
        raw_rows = []
        unembedded_rows = []
        for key, document in documents.items():
            self.last_id += 1
            raw = _raw(document)
            title = words.index_terms(document.title)
            body = words.index_terms(document.text)
            length = len(title.split()) + len(body.split())
            foreign_share = letters.non_latin_share(raw)
            is_foreign = foreign_share > words.MAX_FOREIGN_SHARE

            texts[key] = StoredText(self.last_id, length, is_foreign)
            word_rows.append((self.last_id, title, body))
            raw_rows.append((self.last_id, raw))
            if document.by_meaning and foreign_share <= MAX_FOREIGN_SHARE_FOR_MEANING:
                unembedded_rows.append((self.last_id, self.part_id))
        bulk.insert_tuples(self.db, f"INSERT INTO {self.table} (rowid, title, text)", word_rows)
        bulk.insert_tuples(self.db, "INSERT INTO texts", raw_rows)
        bulk.insert_tuples(self.db, "INSERT INTO unembedded", unembedded_rows)
        self.growth.documents += len(texts)
        self.growth.length += sum(text.length for text in texts.values())
        return texts

    def _remove(self, texts: list[StoredText]) -> None:
        ids = [(text.document,) for text in texts]
        self.db.executemany(f"DELETE FROM {self.table} WHERE rowid = ?", ids)
        self.db.executemany("DELETE FROM documents WHERE id = ?", ids)
        for table in ("texts", "vectors", "unembedded"):
            self.db.executemany(f"DELETE FROM {table} WHERE document = ?", ids)
        self.growth.documents -= len(texts)
        self.growth.length -= sum(text.length for text in texts)


def _last_document_id(db: sqlite3.Connection) -> int:
    """The highest ever given. An id is never given twice, since other processes cache what they know of it."""
    row = db.execute("SELECT seq FROM sqlite_sequence WHERE name = 'documents'").fetchone()
    if not row:
        return 0
    return int(row[0])


def _raw(document: Document) -> str:
    return f"{document.title}\n{document.text}"


def _digest(document: Document) -> bytes:
    content = _raw(document).encode()
    return hashlib.sha256(content).digest()[:DIGEST_BYTES]


def _facets(document: Document) -> tuple[object, ...]:
    """The columns that can change while the text stays, in the order of `INSERT`."""
    return (
        document.active,
        document.checkout,
        document.type.lower(),
        document.author.lower(),
        document.agent,
        document.created_at.timestamp(),
        "".join(f"/{path}/\n" for path in document.files),
        document.branch,
        document.clone,
        document.session,
        document.weight,
    )
