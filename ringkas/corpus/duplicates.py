"""Articles that have to stay on one side of a split."""

import hashlib
from collections.abc import Iterable, Sequence

import regex

from ringkas.corpus.article import Article
from ringkas.corpus.cleaning import without_baca_juga, without_dateline
from ringkas.corpus.splitting import link_key
from ringkas.text import normal_form, words

_NOT_IN_WORDS = regex.compile(r"[^\p{L}\p{M}\p{N}]+")


def marks(article: Article) -> list[bytes]:
    """Hashes of the body's letters and digits, and of the addresses. Never none."""
    body = normal_form(without_baca_juga(without_dateline(article.article)))
    texts = [f"body {letters}"] if (letters := _NOT_IN_WORDS.sub("", body)) else []
    addresses = (link_key(url or "") for url in (article.url, article.english_url))
    # A site's bare name, or a dash for a missing address, is no page.
    texts += [f"page {address}" for address in addresses if "/" in address or "?" in address]
    texts = texts or [ascii((article.title, article.summary, article.id))]
    return [hashlib.blake2b(text.encode(), digest_size=12).digest() for text in texts]


class Groups:
    """Joins articles that share a mark, also by way of a third. A group is named by a mark."""

    def __init__(self) -> None:
        self._parents: dict[bytes, bytes] = {}

    def join(self, own: Sequence[bytes]) -> bytes:
        """Returns one of the marks."""
        roots = [self.group_of(mark) for mark in own]
        for root in roots:  # The least mark is the name, whatever the articles' order.
            self._parents[root] = min(roots)
        return own[0]

    def join_similar(self, articles: Iterable[Article], own_marks: Sequence[bytes]) -> None:
        """Joins those that the audit calls near-duplicates. Each article comes with a mark."""
        import numpy as np

        from ringkas.corpus.stats.copies import first_similar
        from ringkas.corpus.stats.fingerprints import MIN_HASHES, min_hashes

        sketches, sketched = bytearray(), []
        for article, mark in zip(articles, own_marks, strict=True):
            if body := words(normal_form(article.article), article.language):
                sketches += min_hashes(body)
                sketched.append(mark)
        table = np.frombuffer(sketches, np.uint16).reshape(-1, MIN_HASHES)
        for mark, first in zip(sketched, first_similar(table, np.arange(len(table))), strict=True):
            self.join([mark, sketched[first]])

    def group_of(self, mark: bytes) -> bytes:
        parents = self._parents
        while (parent := parents.get(mark, mark)) != mark:
            parents[mark], mark = parents[parent], parent
        return mark
