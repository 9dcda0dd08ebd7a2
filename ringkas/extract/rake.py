"""RAKE (Rose, Engel, Cramer and Cowley, 2010)."""

import numpy as np

from ringkas.corpus import Article
from ringkas.extract.candidates import (
    Spans,
    chance_discount,
    group,
    names,
    numbered_names,
    phrase_runs,
    phrase_words,
    runs,
    top_phrases,
)
from ringkas.extract.document import Document, analyze


def rake(article: Article, top: int) -> list[str]:
    """Scores a run of content words by the sum of its words' degree over frequency."""
    document = analyze(article)
    content = document.content
    spans = runs(document, content)
    lengths = spans.ends - spans.starts
    _, term, frequency = np.unique(
        document.forms.words[content], return_inverse=True, return_counts=True
    )
    degree = np.bincount(term, np.repeat(lengths, lengths))
    weights = np.zeros(len(document))
    weights[content] = (degree / frequency)[term]
    phrases = phrase_runs(document, phrase_words(document) | document.generic) | names(document)
    phrases |= numbered_names(document)
    candidates = group(phrases | _adjoining(document, spans), document.forms)
    scores = candidates.spans.sums(weights) * chance_discount(document, candidates)
    return top_phrases(document, candidates, scores, top)


def _adjoining(document: Document, spans: Spans) -> Spans:
    """Returns the pairs of runs that the same stop words link twice or more: "axis of evil"."""
    pairs = Spans(spans.starts[:-1], spans.ends[1:])
    gap = spans.starts[1:] - spans.ends[:-1]
    unbroken = document.chunk[pairs.starts] == document.chunk[pairs.ends - 1]
    pairs = pairs[unbroken & (gap > 0) & (gap <= 2)]
    grouped = group(pairs, document.forms)
    return pairs[grouped.counts[grouped.phrase] > 1]
