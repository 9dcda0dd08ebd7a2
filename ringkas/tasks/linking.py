"""Pairs a Japanese article with its English counterpart, for the cross-lingual tasks."""

import dataclasses
from collections.abc import Iterator

from ringkas.corpus import Article, Corpus, link_key


def with_counterpart_keyphrases(
    corpus: Corpus, split: str, source: str, target: str
) -> Iterator[Article]:
    """The split's linked articles in `source`, each with the keywords of its `target` version."""
    keywords = {
        key: article.keyphrases
        for article in corpus.read("all", only_language=target)
        if (key := _english_address(article))
    }
    for article in corpus.read(split, only_language=source):
        if (key := _english_address(article)) in keywords:
            yield dataclasses.replace(article, keyphrases=keywords[key])


def _english_address(article: Article) -> str:
    return link_key((article.url if article.language == "en" else article.english_url) or "")
