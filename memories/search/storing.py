"""Writing documents into a part of the index."""

import hashlib
import json
import sqlite3
from collections.abc import Mapping
from dataclasses import dataclass

from memories import bulk, letters
from memories.kinds import Document
from memories.search import words

MAX_FOREIGN_SHARE_FOR_MEANING = 0.3  # the model can still follow an English text that quotes this much
DIGEST_BYTES = 8
COLUMNS = (
    *("id", "project", "kind", "ref", "digest", "length", "is_foreign"),
    *("active", "checkout", "type", "author", "agent", "created", "files", "branch", "clone", "session", "weight"),
)
INSERT = f"INSERT OR REPLACE INTO documents ({', '.join(COLUMNS)})"


@dataclass(frozen=True, slots=True)
class Text:
    """What is noted of a document's text, which never changes."""

    document: int
    length: int  # in terms
    is_foreign: bool


@dataclass
class Growth:
    documents: int = 0
    length: int = 0


class Writer:
    """For one transaction."""

    def __init__(self, db: sqlite3.Connection, part_id: int) -> None:
        self.db = db
        self.part_id = part_id
        self.table = f"words_{part_id}"
        self.growth = Growth()
        # An id is never given twice, since other processes keep what they know of it.
        last = db.execute("SELECT seq FROM sqlite_sequence WHERE name = 'documents'").fetchone()
        self.last_id: int = last[0] if last else 0

    def put(self, kind: str, wanted: Mapping[int, list[Document]]) -> None:
        """Make the part hold exactly these documents for these rows. Text that has not changed keeps its vector."""
        documents = {(one.ref, _digest(one)): one for some in wanted.values() for one in some}
        old = self._stored(kind, list(wanted))
        self._remove([text for key, text in old.items() if key not in documents])
        new = {key: document for key, document in documents.items() if key not in old}
        texts = old | dict(zip(new, self._add(list(new.values())), strict=True))
        rows = []
        for (ref, digest), document in documents.items():
            text = texts[ref, digest]
            identity = (text.document, self.part_id, kind, ref, digest, text.length, text.is_foreign)
            rows.append(identity + _facets(document))
        bulk.insert(self.db, INSERT, rows)

    def _stored(self, kind: str, refs: list[int]) -> dict[tuple[int, bytes], Text]:
        rows = self.db.execute(
            "SELECT ref, digest, id, length, is_foreign FROM documents "
            "WHERE project = ? AND kind = ? AND ref IN (SELECT value FROM json_each(?))",
            [self.part_id, kind, json.dumps(refs)],
        )
        return {(ref, digest): Text(*noted) for ref, digest, *noted in rows}

    def _add(self, documents: list[Document]) -> list[Text]:
        texts, terms, raws, unembedded = [], [], [], []
        for document in documents:
            self.last_id += 1
            raw = _raw(document)
            title, body = words.for_index(document.title), words.for_index(document.text)
            foreign_share = letters.foreign_share(raw)
            length = len(title.split()) + len(body.split())
            texts.append(Text(self.last_id, length, foreign_share > words.MAX_FOREIGN_SHARE))
            terms.append((self.last_id, title, body))
            raws.append((self.last_id, raw))
            if document.by_meaning and foreign_share <= MAX_FOREIGN_SHARE_FOR_MEANING:
                unembedded.append((self.last_id, self.part_id))
        bulk.insert(self.db, f"INSERT INTO {self.table} (rowid, title, text)", terms)
        bulk.insert(self.db, "INSERT INTO texts", raws)
        bulk.insert(self.db, "INSERT INTO unembedded", unembedded)
        self.growth.documents += len(texts)
        self.growth.length += sum(text.length for text in texts)
        return texts

    def _remove(self, texts: list[Text]) -> None:
        ids = [(text.document,) for text in texts]
        self.db.executemany(f"DELETE FROM {self.table} WHERE rowid = ?", ids)
        self.db.executemany("DELETE FROM documents WHERE id = ?", ids)
        for table in ("texts", "vectors", "unembedded"):
            self.db.executemany(f"DELETE FROM {table} WHERE document = ?", ids)
        self.growth.documents -= len(texts)
        self.growth.length -= sum(text.length for text in texts)


def _raw(document: Document) -> str:
    return f"{document.title}\n{document.text}"


def _digest(document: Document) -> bytes:
    return hashlib.sha256(_raw(document).encode()).digest()[:DIGEST_BYTES]


def _facets(document: Document) -> tuple[object, ...]:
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
