"""TF-IDF over phrases (Salton and Buckley, 1988)."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from ringkas.corpus import Article
from ringkas.extract.candidates import (
    LONGEST_RUN,
    Candidates,
    best,
    group,
    nominal_words,
    noun_phrases,
    stretches,
)
from ringkas.extract.document import Document, read
from ringkas.extract.fitted import Fitted
from ringkas.extract.frequencies import Frequencies, FrequencyCounter
from ringkas.extract.keys import Keys, locate, pick
from ringkas.extract.parallel import map_articles

_SEVERAL_WORDS = 1.5  # A lone word would otherwise outrank every phrase that holds it.


class TfIdf(Fitted[Frequencies]):
    def __call__(self, article: Article, top: int) -> list[str]:
        document = read(article)
        candidates, counted = group(noun_phrases(document), document.stems), _counted(document)
        counts = np.maximum(
            pick(counted.counts, locate(counted.keys, candidates.keys)), candidates.counts
        )
        frequencies = self.learnt(article.language)
        scores = counts * frequencies.idf(frequencies.of(candidates.keys))
        if document.classes is not None:  # Without them, a long run is seldom a noun phrase.
            scores[candidates.spans.sums(~document.glued) > 1] *= _SEVERAL_WORDS
        return best(document, candidates, scores, top)


def fit_tfidf(articles: Iterable[Article]) -> TfIdf:
    counters: dict[str, FrequencyCounter] = defaultdict(FrequencyCounter)
    for language, keys in map_articles(_phrases, articles, "Counting phrases"):
        counters[language].add(keys)
    totals = {language: counter.total() for language, counter in counters.items()}
    return TfIdf(dict(sorted(totals.items(), key=lambda item: -item[1].articles)))


def _counted(document: Document) -> Candidates:
    """A phrase also occurs where it is part of a longer one."""
    spans = stretches(document, LONGEST_RUN, ~document.glued)
    return group(spans[spans.sums(~nominal_words(document)) == 0], document.stems)


def _phrases(article: Article) -> tuple[str, Keys]:
    return article.language, _counted(read(article)).keys
