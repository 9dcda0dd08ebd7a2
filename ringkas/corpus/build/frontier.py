"""A crawl's state: the addresses met, and the articles found, in one SQLite file.

Scrapy's own job folder survives only a clean stop. Here a page's article, its links and the mark
that it is done are one transaction, so a kill at any moment neither loses nor doubles anything.
"""

import contextlib
import json
import sqlite3
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from ringkas.corpus.article import Article
from ringkas.corpus.build.page import body_digest
from ringkas.corpus.records import from_record, to_record
from ringkas.errors import UserError

FORMAT_VERSION = 1
_APPLICATION_ID = int.from_bytes(b"rngk")
_ATTEMPTS = 3
_SCHEMA = f"""
    BEGIN;
    PRAGMA application_id = {_APPLICATION_ID};
    PRAGMA user_version = {FORMAT_VERSION};
    CREATE TABLE sites (name TEXT PRIMARY KEY);
    CREATE TABLE pages (
        url TEXT UNIQUE, depth INTEGER, redirects INTEGER, failures INTEGER DEFAULT 0, outcome TEXT
    );
    CREATE INDEX waiting ON pages (failures, depth) WHERE outcome IS NULL;
    CREATE TABLE articles (id TEXT UNIQUE, body BLOB UNIQUE, record TEXT);
    COMMIT;
"""
_WAITING = "FROM pages WHERE outcome IS NULL AND depth <= ?"


class Link(NamedTuple):
    url: str
    depth: int = 0  # Links followed from a starting address.
    redirects: int = 0


class Frontier:
    def __init__(self, database: sqlite3.Connection, depth: float) -> None:
        self._database, self._depth = database, depth

    def begin(self, sites: Iterable[str], starts: Iterable[str]) -> None:
        """Pages that failed in an earlier run are tried again, after the others."""
        with self._database as database:
            database.executemany("INSERT OR IGNORE INTO sites VALUES (?)", [(s,) for s in sites])
            database.execute("UPDATE pages SET failures = 1 WHERE outcome IS NULL AND failures > 1")
            self._add(map(Link, starts))

    def sites(self) -> set[str]:
        return {name for (name,) in self._database.execute("SELECT name FROM sites")}

    def next(self) -> Link | None:
        """Breadth first."""
        query = f"SELECT url, depth, redirects {_WAITING} AND failures < ? ORDER BY failures, depth"
        row = self._database.execute(f"{query}, rowid LIMIT 1", (self._depth, _ATTEMPTS)).fetchone()
        return Link(*row) if row else None

    def waiting(self) -> int:
        return self._database.execute(f"SELECT count(*) {_WAITING}", (self._depth,)).fetchone()[0]

    def fail(self, link: Link) -> None:
        with self._database as database:
            database.execute("UPDATE pages SET failures = failures + 1 WHERE url = ?", (link.url,))

    def finish(self, link: Link, result: Article | str, found: Iterable[Link] = ()) -> None:
        """`result` is the page's article, or the reason why it has none."""
        with self._database as database:
            if isinstance(result, Article):
                row = (result.id, body_digest(result), json.dumps(to_record(result)))
                added = database.execute("INSERT OR IGNORE INTO articles VALUES (?, ?, ?)", row)
                result = "" if added.rowcount else "a duplicate"
            database.execute("UPDATE pages SET outcome = ? WHERE url = ?", (result, link.url))
            self._add(found)

    def skipped(self) -> dict[str, int]:
        query = "SELECT outcome, count(*) FROM pages WHERE outcome != '' GROUP BY outcome"
        return dict(self._database.execute(query))

    def articles(self) -> Iterator[Article]:
        for (record,) in self._database.execute("SELECT record FROM articles ORDER BY rowid"):
            yield from_record(json.loads(record))

    def _add(self, links: Iterable[Link]) -> None:
        self._database.executemany(
            "INSERT INTO pages (url, depth, redirects) VALUES (?, ?, ?) "
            "ON CONFLICT (url) DO UPDATE SET depth = excluded.depth WHERE excluded.depth < depth",
            links,
        )


@contextlib.contextmanager
def open_frontier(path: Path, depth: float) -> Iterator[Frontier]:
    """Makes the file if need be, and keeps other processes out of it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with contextlib.closing(sqlite3.connect(path, timeout=0)) as database:
            database.executescript("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE; COMMIT;")
            if not database.execute("SELECT 1 FROM sqlite_master").fetchone():
                database.executescript(_SCHEMA)
            _check_format(database, path)
            yield Frontier(database, depth)
    except sqlite3.DatabaseError as error:
        if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
            raise UserError(f"Another crawl is using {path}. Let it end first.") from None
        raise UserError(
            f"Cannot use the crawl's state {path} ({error}). If it is damaged, move it away to "
            "start again."
        ) from None


def _check_format(database: sqlite3.Connection, path: Path) -> None:
    if database.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION_ID:
        raise UserError(f"{path} is not a crawl's state. Move it away, or name another output.")
    if (version := database.execute("PRAGMA user_version").fetchone()[0]) > FORMAT_VERSION:
        raise UserError(
            f"{path} has format version {version}, and this release reads up to "
            f"{FORMAT_VERSION}. Upgrade ringkas."
        )
