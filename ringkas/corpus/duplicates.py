"""Groups duplicate articles, which must all go into the same split."""

import hashlib
import re
from collections.abc import Sequence

import regex

from ringkas.corpus.article import Article
from ringkas.corpus.cleaning import without_baca_juga, without_dateline
from ringkas.text import normal_form, words

_ADDRESS = re.compile(r"(?:(?:https?:)?//)?(?:www\.|m\.)?(?P<host>[^/?#]*)(?P<path>[^?#]*)", re.I)
_LETTERS = regex.compile(r"[\p{L}\p{M}\p{N}]+")
_UNSPACED = regex.compile(r"[\p{Ideographic}\p{Line_Break=Complex_Context}]")  # Such as Thai.
# Three standard errors under the audit's 0.8, so that chance parts no pair that it would count.
_SIMILAR_ENOUGH = 0.7


def link_key(url: str) -> str:
    """Normalises a URL so that a page's addresses are equal, also on bbc.com and bbc.co.uk."""
    address = _ADDRESS.match(url.strip())
    assert address  # The pattern matches the empty string.
    host, path = address["host"].lower(), address["path"].rstrip("/")
    if host in ("bbc.com", "bbc.co.uk"):
        return "bbc.com" + path.removesuffix(".amp")
    # Elsewhere the query may be what names the page.
    return host + path + url.strip()[address.end() :].partition("#")[0]


def duplicate_keys(article: Article) -> list[bytes]:
    """Returns hashes of the body's letters and digits, and of its URLs. There is at least one."""
    return _keys(article, _letter_runs(article))


def _keys(article: Article, runs: Sequence[str]) -> list[bytes]:
    texts = [f"body {''.join(runs)}"] if runs else []
    addresses = (link_key(url or "") for url in (article.url, article.english_url))
    # A site's bare name, or a dash for a missing address, is no page.
    texts += [f"page {address}" for address in addresses if "/" in address or "?" in address]
    texts = texts or [ascii((article.title, article.summary, article.id))]
    return [hashlib.blake2b(text.encode(), digest_size=12).digest() for text in texts]


def _letter_runs(article: Article) -> list[str]:
    """Returns the body's runs of letters and digits. With spaces between words, those are words."""
    return _LETTERS.findall(normal_form(without_baca_juga(without_dateline(article.article))))


class DuplicateGroups:
    """A union-find over `duplicate_keys`. A group's id is its smallest key."""

    def __init__(self, near_duplicates: bool) -> None:
        self._parents: dict[bytes, bytes] = {}
        self._near_duplicates = near_duplicates
        self._sketches = bytearray()
        self._sketched: list[bytes] = []

    def add(self, article: Article) -> bytes:
        """Merges the groups of the article's keys, and returns its first key."""
        runs = _letter_runs(article)
        keys = _keys(article, runs)
        if runs and self._near_duplicates and keys[0] not in self._parents:
            self._sketch(runs, article.language, keys[0])
        self._join(keys)
        return keys[0]

    def join_similar(self) -> None:
        """Merges the groups of near-duplicates, once all the articles are added."""
        if not self._sketched:
            return
        import numpy as np

        from ringkas.corpus.minhash import MIN_HASHES, first_similar

        table = np.frombuffer(self._sketches, np.uint16).reshape(-1, MIN_HASHES)
        firsts = first_similar(table, np.arange(len(table)), _SIMILAR_ENOUGH)
        for key, first in zip(self._sketched, firsts, strict=True):
            self._join([key, self._sketched[first]])

    def _sketch(self, runs: Sequence[str], language: str, key: bytes) -> None:
        from ringkas.corpus.minhash import min_hashes

        text = " ".join(runs)
        needs_icu = not text.isascii() and _UNSPACED.search(text)  # It is several times slower.
        self._sketches += min_hashes(words(text, language) if needs_icu else runs)
        self._sketched.append(key)

    def _join(self, keys: Sequence[bytes]) -> None:
        roots = [self.group_of(key) for key in keys]
        for root in roots:  # The smallest key does not depend on the articles' order.
            self._parents[root] = min(roots)

    def group_of(self, key: bytes) -> bytes:
        parents = self._parents
        while (parent := parents.get(key, key)) != key:
            parents[key], key = parents[parent], parent
        return key
