"""TF-IDF over phrases (Salton and Buckley, 1988)."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from ringkas.corpus import Article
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
from ringkas.extract.fitted import Fitted, Frequencies, FrequencyCounter, stray_languages
from ringkas.extract.hashing import Keys, find_sorted, gather
from ringkas.extract.parallel import map_articles

_MULTIWORD_BOOST = 1.5  # A lone word would otherwise outrank every phrase that holds it.


class TfIdf(Fitted[Frequencies]):
    def __call__(self, article: Article, top: int) -> list[str]:
        document = analyze(article)
        candidates, counted = (
            group(noun_phrases(document), document.stems),
            _nominal_ngrams(document),
        )
        counts = np.maximum(
            gather(counted.counts, find_sorted(counted.keys, candidates.keys)), candidates.counts
        )
        frequencies = self.for_language(article.language)
        scores = counts * frequencies.idf(frequencies.of(candidates.keys))
        scores *= number_discount(document, candidates)
        if document.classes is not None:  # Without them, a long run is seldom a noun phrase.
            scores[candidates.spans.sums(~document.attached) > 1] *= _MULTIWORD_BOOST
        return top_phrases(document, candidates, scores, top)


def fit_tfidf(articles: Iterable[Article]) -> TfIdf:
    counters: dict[str, FrequencyCounter] = defaultdict(FrequencyCounter)
    for language, keys in map_articles(_phrases, articles, "Counting phrases"):
        counters[language].add(keys)
    totals = {language: counter.total() for language, counter in counters.items()}
    sizes = {language: total.articles for language, total in totals.items()}
    largest_first = dict(sorted(totals.items(), key=lambda item: -item[1].articles))
    return TfIdf(largest_first, strays=stray_languages(sizes))


def _nominal_ngrams(document: Document) -> Candidates:
    """Returns all spans of nominal words, so that a phrase also counts inside a longer one."""
    spans = all_spans(document, LONGEST_RUN, ~document.attached)
    nominal = nominal_words(document, phrase_words(document) | document.generic)
    spans = spans[spans.sums(~nominal) == 0] | names(document) | numbered_names(document)
    return group(spans, document.stems)


def _phrases(article: Article) -> tuple[str, Keys]:
    return article.language, _nominal_ngrams(analyze(article)).keys
