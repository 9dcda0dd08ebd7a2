"""YAKE! (Campos, Mangaravite, Pasquali, Jorge, Nunes and Jatowt, 2020). Low scores are good."""

import numpy as np

from ringkas.corpus import Article
from ringkas.extract.candidates import (
    chance_discount,
    group,
    ngrams,
    numbered_names,
    ranking,
    surface_form,
)
from ringkas.extract.document import Document, analyze
from ringkas.extract.hashing import Floats, Ints, Mask
from ringkas.text import normal_form

_TOO_SIMILAR = 0.9


def yake(article: Article, top: int) -> list[str]:
    document = analyze(article)
    candidates = group(ngrams(document) | numbered_names(document), document.forms)
    if not len(candidates):
        return []
    content = document.content
    _, term, frequency = np.unique(document.forms.words, return_inverse=True, return_counts=True)
    weights = _term_weights(document, term, frequency, content)[term]
    # A stop word inside a phrase costs less the more surely it links its two neighbours.
    looseness = 1 - _link_probability(term, frequency)
    spans = candidates.spans
    product = np.exp(spans.sums(np.log(np.where(content, weights, 1 + looseness))))
    total = spans.sums(np.where(content, weights, -looseness))
    scores = product / (candidates.counts * np.maximum(1 + total, 1e-9))

    from rapidfuzz import distance, process  # The small install lacks it.

    similarity = distance.Levenshtein.normalized_similarity
    chosen: dict[str, str] = {}
    for phrase in ranking(candidates, np.log(chance_discount(document, candidates) / scores)):
        spelling = surface_form(document, candidates, phrase)
        form = normal_form(spelling)
        if not process.extractOne(
            form, chosen.keys(), scorer=similarity, score_cutoff=_TOO_SIMILAR
        ):
            chosen[form] = spelling
            if len(chosen) == top:
                break
    return list(chosen.values())


def _term_weights(document: Document, term: Ints, frequency: Ints, content: Mask) -> Floats:
    """Returns the paper's S(t), from casing, position, frequency, relatedness and spread."""
    opens_sentence = np.diff(document.sentence, prepend=-1) > 0
    capitals = np.bincount(term, document.capital & ~document.acronym & ~opens_sentence)
    casing = np.maximum(capitals, np.bincount(term, document.acronym)) / (1 + np.log(frequency))

    sentences = document.sentence[-1] + 1
    owner, sentence = np.divmod(np.unique(term * sentences + document.sentence), sentences)
    spread = np.bincount(owner)
    first = np.cumsum(spread) - spread
    median = (sentence[first + (spread - 1) // 2] + sentence[first + spread // 2]) / 2
    position = np.log(np.log(3 + median))

    usual = frequency[np.bincount(term, content) > 0]
    normalised = frequency / (usual.mean() + usual.std())

    adjacent = (np.diff(document.chunk) == 0) & ~document.number[1:] & ~document.number[:-1]
    left, right = term[:-1][adjacent], term[1:][adjacent]
    terms = len(frequency)
    distinct = np.divmod(np.unique(left * terms + right), terms)
    variety = sum(
        np.bincount(once, minlength=terms) / np.maximum(np.bincount(every, minlength=terms), 1)
        for once, every in zip(distinct, (left, right), strict=True)
    )
    relatedness = 1 + variety * frequency / frequency.max()
    return relatedness * position / (casing + (normalised + spread / sentences) / relatedness)


def _link_probability(term: Ints, frequency: Ints) -> Floats:
    """Returns P(word | the one before) × P(word | the one after). [words]"""
    _, pair, counts = np.unique(
        term[:-1] * len(frequency) + term[1:], return_inverse=True, return_counts=True
    )
    probability = np.zeros(len(term))
    probability[1:-1] = (
        counts[pair[:-1]] / frequency[term[:-2]] * counts[pair[1:]] / frequency[term[2:]]
    )
    return probability
