"""A job's corpora by name, and the training articles that another corpus's dev or test holds."""

import collections
import difflib
import hashlib
import json
from collections.abc import Collection, Iterator, Mapping
from functools import cached_property

import filelock
from etils import epath

from ringkas.corpus import Article, Corpus
from ringkas.corpus.columns import quote_names
from ringkas.corpus.duplicates import DuplicateGroups
from ringkas.corpus.leaks import remove_leaks
from ringkas.errors import UserError
from ringkas.files import atomic_folder
from ringkas.progress import progress
from ringkas.tasks.cache_folder import cache_folder, cache_key, is_intact, write_checksums
from ringkas.tasks.catalogue import UNNAMED
from ringkas.tasks.structured import has_field

_FILE = "left_out.json"


def body_hash(body: bytes) -> int:
    """Returns the number by which a token cache knows an example's article."""
    return int.from_bytes(hashlib.blake2b(body, digest_size=8).digest(), signed=True)


class Corpora:
    def __init__(self, by_name: Mapping[str, Corpus]) -> None:
        self.by_name = dict(by_name)

    @cached_property
    def fingerprints(self) -> dict[str, str]:
        return {name: corpus.fingerprint() for name, corpus in self.by_name.items()}

    def fingerprint(self, names: Collection[str]) -> str:
        """Returns a hash of these corpora. The others count only by what they take out of them."""
        if UNNAMED in self.by_name:
            return self.fingerprints[UNNAMED]
        parts = {name: [self.fingerprints[name], list(self.left_out[name])] for name in names}
        return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()

    def training_articles(self, name: str) -> Iterator[Article]:
        """Streams a train split as its files have it, without the articles that are left out."""
        corpus = self.by_name[name]
        articles = corpus.read_verbatim("train") if "train" in corpus.splits else ()
        return (x for place, x in enumerate(articles) if place not in self.left_out[name])

    def check_fields(self, fields: Collection[str]) -> None:
        """Refuses a field that no training article has. It stops once it has seen them all."""
        unseen = set(fields)
        articles = (x for name in self.by_name for x in self.training_articles(name))
        while unseen and (article := next(articles, None)):
            unseen = {field for field in unseen if not has_field(article, field)}
        if not unseen:
            return
        field = min(unseen)
        columns = sorted({x for corpus in self.by_name.values() for x in corpus.unread_columns()})
        hint = f"Unread columns: {quote_names(columns)}."
        if nearest := difflib.get_close_matches(field, columns, n=1):
            hint = f"Did you mean {nearest[0]!r}?"
        raise UserError(
            f"No training article has the field {field!r} of FIELDS. {hint} COLUMNS names a "
            "field's column, if that has another name."
        )

    @cached_property
    def left_out(self) -> dict[str, dict[int, int]]:
        """By corpus, the place in the train split and the `body_hash` of each that is left out."""
        if len(self.by_name) < 2:
            return {name: {} for name in self.by_name}
        key = cache_key(self.fingerprints)
        folder = epath.Path(cache_folder("duplicates"), key)
        with filelock.FileLock(cache_folder("locks") / key):
            if not is_intact(folder):
                with atomic_folder(folder) as staged:
                    (staged / _FILE).write_text(json.dumps(self._find_duplicates()))
                    write_checksums(staged)
            stored = json.loads((folder / _FILE).read_bytes())
        return {name: dict(pairs) for name, pairs in stored.items()}

    def _find_duplicates(self) -> dict[str, list[tuple[int, int]]]:
        """Groups all the articles as `corpus split` would, and finds the groups that cross over."""
        groups = DuplicateGroups(near_duplicates=True)
        trained: list[tuple[bytes, str, int, int]] = []
        tested: list[tuple[bytes, str]] = []
        for name, corpus in self.by_name.items():
            for split in corpus.splits:
                articles = progress(_as_trained(corpus, split), "finding duplicates", delay=3)
                for place, article in enumerate(articles):
                    key = groups.add(article)
                    if split == "train":
                        trained.append((key, name, place, body_hash(article.article.encode())))
                    else:
                        tested.append((key, name))
        groups.join_similar()
        testers = collections.defaultdict(set)
        for key, name in tested:
            testers[groups.group_of(key)].add(name)
        found: dict[str, list[tuple[int, int]]] = {name: [] for name in self.by_name}
        for key, name, place, body in trained:
            if testers.get(groups.group_of(key), set()) - {name}:
                found[name].append((place, body))
        return found


def _as_trained(corpus: Corpus, split: str) -> Iterator[Article]:
    """Like `Corpus.read`, without the notices that preparing the corpus gives."""
    for article in corpus.read_verbatim(split):
        yield article if corpus.keep_leaks else remove_leaks(article, collections.Counter())
