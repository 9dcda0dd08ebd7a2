"""A corpus folder: a file for each split, or a MAKED tree that is split as it is read."""

import hashlib
import itertools
from collections.abc import Iterator
from dataclasses import dataclass

from etils import epath

from ringkas.corpus.article import Article
from ringkas.corpus.formats import FORMATS, maked
from ringkas.corpus.reading import read_records, to_articles
from ringkas.corpus.splitting import split_of
from ringkas.errors import UserError, unknown_name
from ringkas.text import language_code

_SPLITS = ("train", "dev", "test")
_SPELLINGS = {split: split for split in _SPLITS} | dict.fromkeys(
    ("val", "valid", "validation"), "dev"
)


@dataclass(frozen=True)
class Corpus:
    """What `open_corpus` found in a folder. Nothing is read before `read` or `fingerprint`."""

    folder: epath.Path
    _files: tuple[tuple[str, epath.Path], ...] = ()
    _maked: tuple[epath.Path, ...] = ()
    _language: str | None = None

    @property
    def splits(self) -> tuple[str, ...]:
        """Those of `train`, `dev` and `test` that are present."""
        return _SPLITS if self._maked else tuple(split for split, _ in self._files)

    def read(self, split: str, *, only_language: str | None = None) -> Iterator[Article]:
        """Streams a split, or `all`. With `only_language`, MAKED's other folders stay unread."""
        split = self._checked(split)
        code = language_code(only_language) if only_language else None
        if self._maked:
            sources = [
                s for s in self._maked if not code or maked.source_language(s) in (code, None)
            ]
            records = [maked.read(source) for source in sources]
        else:
            records = [read_records(path) for name, path in self._files if split in (name, "all")]
        articles = to_articles(
            itertools.chain.from_iterable(records), language=self._language, require_body=True
        )
        if self._maked and split != "all":
            articles = (article for article in articles if split_of(article) == split)
        return (article for article in articles if code in (None, article.language))

    def fingerprint(self) -> str:
        """A hash of the files' content, which is the same wherever the folder lies."""
        whole = hashlib.sha256(repr(self._language).encode())
        for split, path in self._files:
            part = hashlib.sha256()
            with path.open("rb") as stream:
                while block := stream.read(2**20):
                    assert isinstance(block, bytes)
                    part.update(block)
            whole.update(split.encode() + part.digest())
        for source in self._maked:
            whole.update(repr(maked.source_language(source)).encode())
            for _, name, data in maked.files(source):
                whole.update(ascii(name).encode() + hashlib.sha256(data).digest())
        return whole.hexdigest()

    def _checked(self, name: str) -> str:
        split = (_SPELLINGS | {"all": "all"}).get(name.lower())
        if split is None:
            raise unknown_name("split", name, (*_SPLITS, "all"))
        if split not in (*self.splits, "all"):
            raise UserError(
                f"{self.folder} has no {split} split. Add {split}.jsonl, or choose from: "
                f"{', '.join(self.splits)}, all."
            )
        return split


def open_corpus(data_dir: epath.PathLike, *, language: str | None = None) -> Corpus:
    """The corpus in a folder. A record that names no language gets `language`, if given."""
    folder = epath.Path(data_dir)
    if not folder.is_dir():
        raise UserError(
            f"{folder} {'is not a folder' if folder.exists() else 'does not exist'}. "
            "Name a corpus folder, with train.jsonl, dev.jsonl and test.jsonl."
        )
    code = language_code(language) if language else None
    named = split_files(folder)
    if files := tuple((split, _choose(named[split])) for split in _SPLITS if named[split]):
        return Corpus(folder, _files=files, _language=code)
    if sources := maked.find_sources(folder):
        return Corpus(folder, _maked=tuple(sources), _language=code)
    raise UserError(
        f"{folder} is no corpus. It needs train.jsonl, dev.jsonl or test.jsonl, or MAKED's "
        "<language>/articles folders."
    )


def split_files(folder: epath.Path) -> dict[str, list[epath.Path]]:
    """For each split, the files that bear its name, whatever their format."""
    files = sorted(path for path in folder.iterdir() if not path.is_dir())
    return {
        split: [path for path in files if _SPELLINGS.get(path.stem.lower()) == split]
        for split in _SPLITS
    }


def _choose(files: list[epath.Path]) -> epath.Path:
    readable = [path for path in files if path.suffix.lower() in FORMATS]
    if len(readable) > 1:
        raise UserError(f"{readable[0]} and {readable[1]} are the same split. Keep only one there.")
    return (readable or files)[0]  # Reading an unknown format says what is wrong with it.
