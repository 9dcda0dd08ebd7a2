"""A corpus folder: files for each split, or a MAKED tree that is split as it is read."""

import collections
import dataclasses
import hashlib
import itertools
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from etils import epath

from ringkas.corpus.article import Article, Fields
from ringkas.corpus.duplicates import link_key
from ringkas.corpus.formats import maked
from ringkas.corpus.leaks import without_leaks
from ringkas.corpus.options import Options, checked_options
from ringkas.corpus.reading import Reader
from ringkas.corpus.sources import (
    SPLIT_NAMES,
    SPLITS,
    Source,
    article_files,
    maked_sources,
    sources_in,
    split_sources,
)
from ringkas.errors import UserError, unknown_name
from ringkas.files import file_digest
from ringkas.text import language_code

# To match stored runs, fingerprints omit default options and the names of files like train.jsonl.
_PLAIN_SUFFIXES = (".jsonl", ".ndjson", ".json", ".txt", ".zip", "")
_MAKED_SPLITS = ("train",) * 8 + ("dev", "test")
_SAMPLED_RECORDS = 1000


@dataclass(frozen=True)
class Corpus:
    """A corpus folder's splits. Nothing is read before `read` or `fingerprint`."""

    folder: epath.Path
    _options: Options
    _parts: tuple[tuple[str, epath.Path], ...] = ()
    _maked: tuple[epath.Path, ...] = ()
    keep_leaks: bool = False

    @property
    def splits(self) -> tuple[str, ...]:
        """The splits that are present, of `train`, `dev` and `test`."""
        return SPLITS if self._maked else tuple(dict(self._parts))

    @property
    def extra(self) -> Fields:
        """The kind of each value that its articles' `extra` may hold."""
        return self._options.extra

    def read(self, split: str, *, only_language: str | None = None) -> Iterator[Article]:
        """Streams a split, or `all`, without the tag lists and headlines left in its bodies."""
        articles = self.read_verbatim(split, only_language=only_language)
        return articles if self.keep_leaks else without_leaks(articles, split)

    def read_verbatim(self, split: str, *, only_language: str | None = None) -> Iterator[Article]:
        """Streams a split as its files have it. `only_language` spares MAKED's other folders."""
        split = self._checked(split)
        code = language_code(only_language) if only_language else None
        articles = Reader(self._options).articles(self._sources(split, code))
        if self._maked and split != "all":
            articles = (article for article in articles if _maked_split(article) == split)
        return (article for article in articles if code in (None, article.language))

    def unread_columns(self) -> list[str]:
        """Returns the columns of the first records that fill no field."""
        reader = Reader(self._options)
        articles = reader.articles(self._sources("all"))
        collections.deque(itertools.islice(articles, _SAMPLED_RECORDS), maxlen=0)
        return list(reader.unused)

    def _sources(self, split: str, code: str | None = None) -> list[Source]:
        if not self._maked:
            return sources_in(path for name, path in self._parts if split in (name, "all"))
        return maked_sources(
            s for s in self._maked if not code or maked.source_language(s) in (code, None)
        )

    def fingerprint(self) -> str:
        """Returns a hash of the files and the reading options. The folder's path is not in it."""
        whole = hashlib.sha256(repr(self._options.language).encode())
        if self._options != checked_options(language=self._options.language):
            options = dataclasses.astuple(self._options)
            whole.update(ascii(options if self._options.fields else options[:-1]).encode())
        if self.keep_leaks:
            whole.update(b"keep_leaks")
        for split, part in self._parts:
            for path in article_files(part):
                name = os.fspath(path.relative_to(self.folder))
                stem, suffix = os.path.splitext(name.lower())
                if suffix not in _PLAIN_SUFFIXES or stem not in SPLIT_NAMES:
                    whole.update(ascii(name).encode())  # It can give the format, language or id.
                whole.update(split.encode() + file_digest(path))
        for source in self._maked:
            whole.update(repr(maked.source_language(source)).encode())
            for _, file_name, data in maked.files(source):
                whole.update(ascii(file_name).encode() + hashlib.sha256(data).digest())
        return whole.hexdigest()

    def _checked(self, name: str) -> str:
        split = (SPLIT_NAMES | {"all": "all"}).get(name.lower())
        if split is None:
            raise unknown_name("split", name, (*SPLITS, "all"))
        if split not in (*self.splits, "all"):
            raise UserError(
                f"{self.folder} has no {split} split. Add {split}.jsonl, or choose from: "
                f"{', '.join(self.splits)}, all."
            )
        return split


def open_corpus(
    data_dir: epath.PathLike,
    *,
    language: str | None = None,
    columns: Mapping[str, str] | None = None,
    encoding: str | None = None,
    keyphrase_separator: str | None = None,
    fields: Fields | None = None,
    keep_leaks: bool = False,
) -> Corpus:
    """Opens a corpus folder, or a JSON Lines file as a train split alone.

    With `keep_leaks`, `read` leaves the bodies as they are. The other options are those of
    `read_articles`.
    """
    folder = epath.Path(data_dir)
    is_for_training = SPLIT_NAMES.get(folder.stem.lower(), "train") == "train"
    is_lone_file = is_for_training and folder.suffix.lower() == ".jsonl" and folder.exists()
    if not folder.is_dir() and not is_lone_file:
        raise UserError(
            f"{folder} {'is not a folder' if folder.exists() else 'does not exist'}. "
            "Name a folder with train, dev and test files, as `ringkas corpus split` makes."
        )
    options = checked_options(language, columns, encoding, keyphrase_separator, fields)
    if not folder.is_dir():
        return Corpus(folder, options, _parts=(("train", folder),), keep_leaks=keep_leaks)
    if splits := split_sources(folder):
        parts = tuple((split, path) for split, paths in splits.items() for path in paths)
        return Corpus(folder, options, _parts=parts, keep_leaks=keep_leaks)
    if sources := maked.find_sources(folder):
        return Corpus(folder, options, _maked=tuple(sources), keep_leaks=keep_leaks)
    raise UserError(
        f"{folder} is no corpus. It needs files named train, dev or test, such as train.csv, or "
        "MAKED's <language>/articles folders. `ringkas corpus split` makes such files."
    )


def is_corpus(path: epath.PathLike) -> bool:
    folder = epath.Path(path)
    return folder.is_dir() and bool(split_sources(folder) or maked.find_sources(folder))


def _maked_split(article: Article) -> str:
    """Returns an article's split in MAKED's 80/10/10, from a hash of its or its original's URL."""
    key = link_key(article.english_url or article.url or "") or article.id
    number = int.from_bytes(hashlib.sha256(key.encode()).digest())
    return _MAKED_SPLITS[number % len(_MAKED_SPLITS)]
