"""Extractive summaries: Lead-N, and the greedy oracle that reads the reference summary."""

import logging
import sys
from bisect import bisect, insort
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, pairwise
from typing import Generic, TypeVar

import numpy as np

from ringkas.corpus import Article
from ringkas.errors import UserError
from ringkas.extract.hashing import Floats, Ints
from ringkas.extract.pipeline import Extractor, Method
from ringkas.metrics import rouge_tokens
from ringkas.text import sentence_spans

T = TypeVar("T")
_logger = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Oracle(Method):
    top: int = sys.maxsize

    def extractor(self) -> Extractor:
        return oracle

    def predictions(self, articles: Iterator[Article]) -> Iterator[Article]:
        return super().predictions(_with_summaries(articles))


def _with_summaries(articles: Iterator[Article]) -> Iterator[Article]:
    """Yields the articles once one has a summary, so that a wrong file prints no predictions."""
    held, missing = [], 0
    for article in articles:
        held.append(article)
        if article.summary:
            break
    if held and not held[-1].summary:
        raise UserError(
            "oracle needs reference summaries, and no article has one. Give articles with a "
            "`summary` field, or use --method lead."
        )
    for article in chain(held, articles):
        missing += not article.summary
        yield article
    if missing:
        _logger.warning("Articles given an empty summary, as they have no reference: %d.", missing)


def lead(article: Article, top: int) -> str:
    return _join_sentences(article.article, sentence_spans(article.article, article.language)[:top])


def _join_sentences(text: str, spans: Iterable[tuple[int, int]]) -> str:
    """Joins sentences into one line, with spaces unless the text has none, as in Chinese."""
    pieces, last_end = [], None
    for start, end in spans:
        pieces.append(text[start:end] if last_end in (None, start) else f" {text[start:end]}")
        last_end = end
    return "".join(pieces)


def oracle(article: Article, top: int) -> str:
    """Adds the sentence that most raises ROUGE-1 + ROUGE-2, until none does or there are `top`."""
    text, language = article.article, article.language
    reference = rouge_tokens(article.summary or "", language)
    unigrams, bigrams = Overlap(Counter(reference)), Overlap(Counter(pairwise(reference)))
    spans = sentence_spans(text, language)
    tokens = [rouge_tokens(text[start:end], language) for start, end in spans]
    lengths = np.array([len(some) for some in tokens])
    shared_words = np.array([unigrams.count_wanted(some) for some in tokens])
    shared_pairs = np.array([bigrams.count_wanted(pairwise(some)) for some in tokens])
    left = shared_words > 0
    chosen: list[int] = []

    def new_bigrams(sentence: int) -> Counter[tuple[str, str]]:
        """Returns the change in bigrams. They cross sentences, so an insertion also removes one."""
        place = bisect(chosen, sentence)
        before = tokens[chosen[place - 1]][-1:] if place else []
        after = tokens[chosen[place]][:1] if place < len(chosen) else []
        change = Counter(pairwise(before + tokens[sentence] + after))
        change.subtract(pairwise(before + after))
        return change

    def score_with(sentence: int) -> float:
        return unigrams.f1_with(Counter(tokens[sentence])) + bigrams.f1_with(new_bigrams(sentence))

    score = 0.0
    while len(chosen) < top:
        # An upper bound on each sentence's score, so that few need to be scored exactly.
        bounds = unigrams.f1(shared_words, lengths) + bigrams.f1(shared_pairs + 2, lengths - 1)
        better, sentence = score, -1
        for contender in np.argsort(-bounds * left)[: left.sum()].tolist():
            if bounds[contender] < better:
                break
            tried = score_with(contender)
            if tried > better or (tried == better and contender < sentence):
                better, sentence = tried, contender
        if better == score:
            break
        unigrams.add(Counter(tokens[sentence]))
        bigrams.add(new_bigrams(sentence))
        insort(chosen, sentence)
        left[sentence] = False
        score = better
    return _join_sentences(text, (spans[sentence] for sentence in chosen))


class Overlap(Generic[T]):
    """ROUGE's running counts of n-grams, so that trying a sentence costs only its length."""

    def __init__(self, reference: Counter[T]) -> None:
        self._unmatched = reference  # Negative for what the summary holds too often.
        self._hits, self._total = 0, reference.total()

    def count_wanted(self, grams: Iterable[T]) -> int:
        return sum(map(self._unmatched.__contains__, grams))

    def f1(self, more_hits: Ints | int, more_grams: Ints | int) -> Floats:
        return 2 * (self._hits + more_hits) / np.maximum(self._total + more_grams, 1)

    def f1_with(self, change: Counter[T]) -> float:
        return float(self.f1(self._gain(change), change.total()))

    def add(self, change: Counter[T]) -> None:
        self._hits += self._gain(change)
        self._total += change.total()
        self._unmatched.subtract(change)

    def _gain(self, change: Counter[T]) -> int:
        wanted = self._unmatched
        return sum(max(wanted[gram], 0) - max(wanted[gram] - n, 0) for gram, n in change.items())
