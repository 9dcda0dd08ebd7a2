"""TextRank (Mihalcea and Tarau, 2004)."""

import numpy as np
from scipy import sparse

from ringkas.corpus import Article
from ringkas.extract.candidates import best, group, nominal_words, noun_phrases
from ringkas.extract.document import read
from ringkas.extract.pagerank import pagerank


def textrank(article: Article, top: int) -> list[str]:
    """Ranks words in the graph that links neighbours. A phrase scores the sum of its words."""
    document = read(article)
    words = np.flatnonzero(nominal_words(document))
    terms, term = np.unique(document.stems.words[words], return_inverse=True)
    linked = (np.diff(words) == 1) & (term[:-1] != term[1:])
    left, right = term[:-1][linked], term[1:][linked]
    ends = (np.append(left, right), np.append(right, left))
    edges = sparse.csr_array((np.ones(2 * len(left)), ends), shape=(len(terms), len(terms)))
    weights = np.zeros(len(document))
    weights[words] = pagerank(edges.sign())[term]
    candidates = group(noun_phrases(document), document.stems)
    return best(document, candidates, candidates.spans.sums(weights), top)
