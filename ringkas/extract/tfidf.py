"""TF-IDF over phrases (Salton and Buckley, 1988)."""

from collections import defaultdict
from collections.abc import Iterable

from ringkas.corpus import Article
from ringkas.extract.candidates import Candidates, best, group, noun_phrases
from ringkas.extract.document import Document, read
from ringkas.extract.fitted import Fitted
from ringkas.extract.frequencies import Frequencies, FrequencyCounter
from ringkas.extract.keys import Keys
from ringkas.extract.parallel import map_articles


class TfIdf(Fitted[Frequencies]):
    def __call__(self, article: Article, top: int) -> list[str]:
        document = read(article)
        candidates = _candidates(document)
        frequencies = self.learnt(article.language)
        scores = candidates.counts * frequencies.idf(frequencies.of(candidates.keys))
        return best(document, candidates, scores, top)


def fit_tfidf(articles: Iterable[Article]) -> TfIdf:
    counters: dict[str, FrequencyCounter] = defaultdict(FrequencyCounter)
    for language, keys in map_articles(_phrases, articles, "Counting phrases"):
        counters[language].add(keys)
    totals = {language: counter.total() for language, counter in counters.items()}
    return TfIdf(dict(sorted(totals.items(), key=lambda item: -item[1].articles)))


def _candidates(document: Document) -> Candidates:
    return group(noun_phrases(document), document.stems)


def _phrases(article: Article) -> tuple[str, Keys]:
    return article.language, _candidates(read(article)).keys
