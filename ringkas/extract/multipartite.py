"""MultipartiteRank (Boudin, 2018)."""

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import squareform

from ringkas.corpus import Article
from ringkas.extract.candidates import Candidates, best, group, noun_phrases, ranking
from ringkas.extract.document import Document, read
from ringkas.extract.keys import Floats, Ints
from ringkas.extract.pagerank import pagerank

_TOPIC_DISTANCE = 0.74  # Phrases that share over a quarter of their stems are one topic.
_ALPHA = 1.1
# The paper's graph is quadratic in the text's length. These two bounds make it linear.
_MOST_PHRASES = 300
_REACH = 200  # In occurrences.


def multipartite(article: Article, top: int) -> list[str]:
    """Ranks phrases in a graph that links those of different topics by how close they occur."""
    document = read(article)
    candidates = group(noun_phrases(document), document.stems)
    commonest = np.zeros(len(candidates), bool)
    commonest[ranking(candidates, candidates.counts)[:_MOST_PHRASES]] = True
    scores = -1 / candidates.counts  # Phrases outside the graph follow it, commonest first.
    if len(candidates) > 1:
        nodes = group(candidates.occurrences[commonest[candidates.phrase]], document.stems)
        topic = _topics(document, nodes)
        edges = _closeness(nodes) * (topic[:, None] != topic)
        scores[commonest] = pagerank(_favour_first(edges, topic, nodes))
    return best(document, candidates, scores, top)


def _topics(document: Document, candidates: Candidates) -> Ints:
    """Average-linkage clusters under the Jaccard distance between sets of stems."""
    spans = candidates.spans
    lengths = spans.ends - spans.starts
    owner = np.repeat(np.arange(len(spans)), lengths)
    words = np.arange(len(owner)) + np.repeat(spans.ends - np.cumsum(lengths), lengths)
    stems, stem = np.unique(document.stems.words[words], return_inverse=True)
    holds = np.zeros((len(spans), len(stems)), np.float32)
    holds[owner, stem] = 1
    shared, sizes = holds @ holds.T, holds.sum(axis=1)
    distances = squareform(1 - shared / (sizes[:, None] + sizes - shared), checks=False)
    return fcluster(linkage(distances, "average"), _TOPIC_DISTANCE, "distance")


def _closeness(candidates: Candidates) -> Floats:
    """The sum of 1 / distance over each pair of occurrences. [phrases, phrases]"""
    size, phrase, starts = len(candidates), candidates.phrase, candidates.occurrences.starts
    totals = np.zeros(size * size)
    for step in range(1, min(_REACH + 1, len(phrase))):
        distance = np.maximum(starts[step:] - starts[:-step], 1)
        np.add.at(totals, phrase[:-step] * size + phrase[step:], 1 / distance)
    square = totals.reshape(size, size)
    return square + square.T


def _favour_first(edges: Floats, topic: Ints, candidates: Candidates) -> Floats:
    """Edges into each topic's first phrase gain the weight of those into its others."""
    adjusted, positions = edges.copy(), candidates.spans.starts + 1
    for shared in np.flatnonzero(np.bincount(topic) > 1):
        members = np.flatnonzero(topic == shared)
        first, *others = members[np.argsort(candidates.earliest[members])]
        adjusted[:, first] += _ALPHA * np.exp(1 / positions[first]) * edges[:, others].sum(axis=1)
    return adjusted
