"""TF-IDF over phrases (Salton and Buckley, 1988)."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from ringkas.corpus import Article
from ringkas.corpus.spool import spooled
from ringkas.extract.candidates import (
    LONGEST_RUN,
    Candidates,
    all_spans,
    group,
    names,
    nominal_words,
    noun_phrases,
    number_discount,
    numbered_names,
    phrase_words,
    top_phrases,
)
from ringkas.extract.document import Document, analyze
from ringkas.extract.fitted import Fitted, Frequencies, FrequencyCounter
from ringkas.extract.hashing import Keys, find_sorted, gather
from ringkas.extract.parallel import map_articles
from ringkas.extract.pipeline import Extractor, Method

_MULTIWORD_BOOST = 1.5  # A lone word would otherwise outrank every phrase that holds it.


@dataclass(frozen=True, kw_only=True)
class TfIdf(Method):
    fit: Iterable[Article] | None = None  # Where phrases are counted. By default, in the input.

    def extractor(self) -> Extractor:
        return _count_phrases(self.without_leaks(self.training_articles(self.fit, "--fit")))

    def predictions(self, articles: Iterator[Article]) -> Iterator[Article]:
        return self._fit_on_input(articles) if self.fit is None else super().predictions(articles)

    def _fit_on_input(self, articles: Iterator[Article]) -> Iterator[Article]:
        with spooled(articles) as spool:
            yield from self.run(_count_phrases(spool), spool)


class _ByFrequencies(Fitted[Frequencies]):
    def __call__(self, article: Article, top: int) -> list[str]:
        document = analyze(article)
        candidates = group(noun_phrases(document), document.stems)
        counted = _nominal_ngrams(document)
        with_nested = gather(counted.counts, find_sorted(counted.keys, candidates.keys))
        counts = np.maximum(with_nested, candidates.counts)
        frequencies = self.for_language(article.language)
        scores = counts * frequencies.idf(frequencies.of(candidates.keys))
        scores *= number_discount(document, candidates)
        if document.classes is not None:  # Without them, a long run is seldom a noun phrase.
            scores[candidates.spans.sums(~document.attached) > 1] *= _MULTIWORD_BOOST
        return top_phrases(document, candidates, scores, top)


def _count_phrases(articles: Iterable[Article]) -> Extractor:
    counters: dict[str, FrequencyCounter] = defaultdict(FrequencyCounter)
    for language, keys in map_articles(_phrases, articles, "Counting phrases"):
        counters[language].add(keys)
    totals = {language: counter.total() for language, counter in counters.items()}
    sizes = Counter({language: total.articles for language, total in totals.items()})
    return _ByFrequencies.of(totals, sizes)


def _nominal_ngrams(document: Document) -> Candidates:
    """Returns all spans of nominal words, so that a phrase also counts inside a longer one."""
    spans = all_spans(document, LONGEST_RUN, ~document.attached)
    nominal = nominal_words(document, phrase_words(document) | document.generic)
    spans = spans[spans.sums(~nominal) == 0] | names(document) | numbered_names(document)
    return group(spans, document.stems)


def _phrases(article: Article) -> tuple[str, Keys]:
    return article.language, _nominal_ngrams(analyze(article)).keys
