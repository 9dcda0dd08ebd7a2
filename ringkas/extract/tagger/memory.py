"""What the tagger remembers of one language's training articles. Every matrix is sparse."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from ringkas.corpus import Article
from ringkas.extract.candidates import Spans, group, ngrams, stretches
from ringkas.extract.document import Document, read
from ringkas.extract.frequencies import Frequencies
from ringkas.extract.keys import Floats, Ints, Keys, Mask, locate, pick
from ringkas.extract.tagger.tag_index import TagIndex
from ringkas.extract.tags import tags_of

LONGEST_TAG = 6  # In words.
_TERMS_KEPT = 160


@dataclass(frozen=True)
class Terms:
    """An article's phrases of up to three words, by stem."""

    keys: Keys
    weights: Floats  # 0 for those that only count towards the frequencies.


@dataclass(frozen=True)
class Record:
    """All that is needed of a training article, in a fraction of its `Document`'s room."""

    language: str
    terms: Terms
    tagged: Ints
    mentioned: Ints
    titled: Ints


@dataclass(frozen=True)
class Memory:
    tags: TagIndex
    frequencies: Frequencies
    vectors: sparse.csr_array  # [articles, terms] TF-IDF, of unit length.
    postings: sparse.csr_array  # [terms, articles] The same.
    tagged: sparse.csr_array  # [articles, tags] The editors' choice.
    mentioned: sparse.csr_array  # [articles, tags] The tag's stems are in the text.
    titled: sparse.csr_array  # [articles, tags] They are in the title.
    visible: Mask  # [articles] The ranker learns from articles that are hidden here.
    in_training: bool = False  # The article being tagged is among the frequencies.

    def hiding(self, articles: Mask) -> "Memory":
        return replace(self, visible=~articles, in_training=True)

    def others_with(self, keys: Keys) -> Ints:
        """In how many articles each phrase occurs, besides the one being tagged."""
        return np.maximum(self.frequencies.of(keys) - self.in_training, 0)

    @cached_property
    def uses(self) -> Floats:
        return self._count(self.tagged)

    @cached_property
    def mentions(self) -> tuple[Floats, Floats]:
        """For each tag, the articles that mention it, and those of them that have it."""
        return self._count(self.mentioned), self._count(self.mentioned * self.tagged)

    @cached_property
    def habits(self) -> dict[str, Floats]:
        """How editors treat each tag, whatever the article. Rates are smoothed. [tags]"""
        mentions, hits = self.mentions
        hit_rate = (hits + 0.1) / (mentions + 1)
        title_hits = self._count(self.titled * self.tagged)
        return {
            "uses": self.uses,
            "mentions": mentions,
            "hit_rate": hit_rate,
            "title_hit_rate": (title_hits + hit_rate) / (self._count(self.titled) + 1),
            "stated_rate": (hits + 0.5) / (self.uses + 1),
            "unstated_rate": (self.uses - hits) / (self.visible.sum() - mentions + 1),
        }

    def _count(self, matrix: sparse.csr_array) -> Floats:
        return self.visible.astype(np.float64) @ matrix


def terms_of(document: Document) -> Terms:
    phrases = group(ngrams(document), document.stems)
    starts = phrases.occurrences.starts
    emphasis = 1 + 2 * (starts < document.title_length) + 2 / (1 + starts / 50)
    short = phrases.spans.sums(~document.glued) <= 2
    return Terms(phrases.keys, short * (1 + np.log(np.bincount(phrases.phrase, emphasis))))


def vector_of(terms: Terms, frequencies: Frequencies, counted: bool) -> tuple[Ints, Floats]:
    """An article's heaviest terms and their weights. `counted`: it is among the frequencies."""
    columns = locate(frequencies.keys, terms.keys)
    others = pick(frequencies.counts, columns) - counted
    weights = terms.weights * np.sqrt(frequencies.idf(np.maximum(others, 0))) * (others > 0)
    kept = np.sort(np.argsort(-weights, kind="stable")[:_TERMS_KEPT])
    kept = kept[weights[kept] > 0]
    return columns[kept], weights[kept] / np.linalg.norm(weights[kept])


def mentioned_tags(document: Document, spans: Spans, tags: TagIndex) -> Ints:
    by_form = tags.by_form.coverage(document.forms.spans(spans.starts, spans.ends))
    by_stem = tags.by_stem.coverage(document.stems.spans(spans.starts, spans.ends))
    return np.flatnonzero(by_form + by_stem)


def record_of(indexes: dict[str, TagIndex], article: Article) -> Record:
    document, tags = read(article), indexes[article.language]
    spans = stretches(document, LONGEST_TAG)
    return Record(
        language=article.language,
        terms=terms_of(document),
        tagged=np.sort([tags.numbers[form] for form in tags_of(article)]),
        mentioned=mentioned_tags(document, spans, tags),
        titled=mentioned_tags(document, spans[spans.starts < document.title_length], tags),
    )


def remember(records: Iterable[Record], tags: TagIndex, frequencies: Frequencies) -> Memory:
    columns, weights, tagged, mentioned, titled = [], [], [], [], []
    for record in records:
        terms, values = vector_of(record.terms, frequencies, counted=True)
        columns.append(terms.astype(np.int32))
        weights.append(values.astype(np.float32))
        tagged.append(record.tagged.astype(np.int32))
        mentioned.append(record.mentioned.astype(np.int32))
        titled.append(record.titled.astype(np.int32))
    vectors = _matrix(columns, len(frequencies.keys), weights)
    return Memory(
        tags=tags,
        frequencies=frequencies,
        vectors=vectors,
        postings=vectors.T.tocsr(),
        tagged=_matrix(tagged, len(tags)),
        mentioned=_matrix(mentioned, len(tags)),
        titled=_matrix(titled, len(tags)),
        visible=np.ones(len(columns), bool),
    )


def _matrix(
    rows: list[np.ndarray], width: int, values: list[np.ndarray] | None = None
) -> sparse.csr_array:
    columns = np.concatenate([np.zeros(0, np.int32), *rows])
    data = np.concatenate(values) if values else np.ones(len(columns), np.float32)
    bounds = np.cumsum([0, *map(len, rows)], dtype=np.int32)
    return sparse.csr_array((data, columns, bounds), shape=(len(rows), width))
