"""The greedy oracle: the sentences that best match the reference summary."""

from collections import Counter
from itertools import pairwise
from typing import TypeVar

from ringkas.corpus import Article
from ringkas.extract.lead import join_sentences
from ringkas.metrics import rouge_tokens
from ringkas.text import sentence_spans

T = TypeVar("T")


def oracle(article: Article, top: int) -> str:
    """Adds the sentence that most raises ROUGE-1 + ROUGE-2, until none does or there are `top`."""
    text, language = article.article, article.language
    reference = rouge_tokens(article.summary or "", language)
    unigrams, bigrams = Counter(reference), Counter(pairwise(reference))
    spans = sentence_spans(text, language)
    tokens = [rouge_tokens(text[start:end], language) for start, end in spans]

    def score(sentences: list[int]) -> float:
        joined = [token for sentence in sentences for token in tokens[sentence]]
        return _f1(unigrams, Counter(joined)) + _f1(bigrams, Counter(pairwise(joined)))

    chosen: list[int] = []
    while len(chosen) < top:
        options = (sorted([*chosen, new]) for new in range(len(spans)) if new not in chosen)
        better = max(options, key=score, default=chosen)
        if score(better) <= score(chosen):
            break
        chosen = better
    return join_sentences(text, (spans[sentence] for sentence in chosen))


def _f1(reference: Counter[T], prediction: Counter[T]) -> float:
    return 2 * (reference & prediction).total() / max(reference.total() + prediction.total(), 1)
