"""One language's training articles as sparse matrices, and nearest-neighbour scores for tags."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from ringkas.corpus import Article
from ringkas.extract.candidates import Spans, all_spans, group, ngrams
from ringkas.extract.document import Document, analyze
from ringkas.extract.fitted import Frequencies
from ringkas.extract.frequent import tags_of
from ringkas.extract.hashing import Floats, Ints, Keys, Mask, find_sorted, gather
from ringkas.extract.tagger.identity import IDENTITY, identity_of
from ringkas.extract.tagger.regression import Regression, fit_regression
from ringkas.extract.tagger.tag_index import TagIndex, index_tags

LONGEST_TAG = 6  # In words.
_TERMS_KEPT = 160  # In each article's vector.
_NEIGHBOURS = 100
_HALF_LIVES = (100, 500)  # In articles.
_RIDGE = 0.7  # The weight of the L2 penalty.
TAG_MATRICES = ("tagged", "mentioned", "titled")


@dataclass(frozen=True)
class Terms:
    """An article's phrases of up to three words, by stem."""

    keys: Keys
    weights: Floats  # 0 for three-word phrases, which count only in the document frequencies.


@dataclass(frozen=True)
class ArticleRecord:
    """What the index needs of one training article. The arrays hold the numbers of tags."""

    language: str
    identity: np.ndarray
    terms: Terms
    tagged: Ints
    mentioned: Ints
    titled: Ints


@dataclass(frozen=True)
class TrainingIndex:
    tags: TagIndex
    frequencies: Frequencies
    vectors: sparse.csr_array  # [articles, terms] TF-IDF, of unit length.
    postings: sparse.csr_array  # [terms, articles] The transpose, for search.
    tagged: sparse.csr_array  # [articles, tags] The editors' choice.
    mentioned: sparse.csr_array  # [articles, tags] The tag's stems are in the text.
    titled: sparse.csr_array  # [articles, tags] They are in the title.
    visible: Mask  # [articles] False for the fold that is held out while the ranker learns.
    identities: np.ndarray  # [articles] Of `IDENTITY`, so that an update adds none twice.
    in_training: bool = False  # The article being tagged is among the frequencies.
    regression: Regression | None = None  # Only if the rows are in order of time, oldest first.

    def __len__(self) -> int:
        return len(self.visible)

    @property
    def in_time_order(self) -> bool:
        return self.regression is not None

    def as_timeline(self) -> "TrainingIndex":
        """Returns the index for visible rows that are oldest first. The newer count for more."""
        regression = fit_regression(self.vectors, self.tagged, int(self.visible.sum()))
        return replace(self, regression=regression)

    def before(self, older: Mask, frequencies: Frequencies) -> "TrainingIndex":
        """Returns the index as it was when it had only the `older` articles."""
        keys = self.frequencies.keys
        past = Frequencies(frequencies.articles, keys, frequencies.of(keys).astype(np.int32))
        return replace(self, visible=older, frequencies=past).as_timeline()

    def holding_out(self, articles: Mask) -> "TrainingIndex":
        return replace(self, visible=~articles, in_training=True)

    def document_frequency(self, keys: Keys) -> Ints:
        """Returns in how many articles each phrase occurs, besides the one being tagged."""
        return np.maximum(self.frequencies.of(keys) - self.in_training, 0)

    @cached_property
    def uses(self) -> Floats:
        """For each tag, the number of articles that have it."""
        return self._count(self.tagged)

    @cached_property
    def mentions(self) -> tuple[Floats, Floats]:
        """For each tag, how many articles mention it, and how many of those have it (hits)."""
        return self._count(self.mentioned), self._count(self.mentioned * self.tagged)

    @cached_property
    def tag_statistics(self) -> dict[str, Floats]:
        """Features of each tag that do not depend on the article. Rates are smoothed. [tags]"""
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
            **(self._recent_statistics(hit_rate) if self.in_time_order else {}),
        }

    @cached_property
    def typical_hit_rate(self) -> float:
        """How often a tag is chosen where a text names it, not counting its first use."""
        mentions, hits = self.mentions
        rates = (hits[hits > 0] - 1 + 0.25) / mentions[hits > 0]
        return float(np.clip(rates.mean(), 0.2, 0.5)) if len(rates) else 0.25

    @cached_property
    def ages(self) -> Floats:
        """For each visible article, how many newer ones there are."""
        return np.maximum(self.visible.sum() - 1.0 - np.arange(len(self.visible)), 0)

    def _recent_statistics(self, hit_rate: Floats) -> dict[str, Floats]:
        found = {}
        for half_life in _HALF_LIVES:
            weights = self.visible * 0.5 ** (self.ages / half_life)
            mentions, hits = weights @ self.mentioned, weights @ (self.mentioned * self.tagged)
            uses, total = weights @ self.tagged, max(weights.sum(), 1)
            found[f"use_rate_{half_life}"] = uses / total
            found[f"hit_rate_{half_life}"] = (hits + hit_rate) / (mentions + 1)
            found[f"unstated_rate_{half_life}"] = (uses - hits) / (total - mentions + 1)
            expected = self.uses * total / max(self.visible.sum(), 1)
            found[f"trend_{half_life}"] = (uses + 0.1) / (expected + 0.1)
        return found

    def _count(self, matrix: sparse.csr_array) -> Floats:
        return self.visible.astype(np.float64) @ matrix


def terms_of(document: Document) -> Terms:
    phrases = group(ngrams(document), document.stems)
    starts = phrases.occurrences.starts
    emphasis = 1 + 2 * (starts < document.title_length) + 2 / (1 + starts / 50)
    short = phrases.spans.sums(~document.attached) <= 2
    return Terms(phrases.keys, short * (1 + np.log(np.bincount(phrases.phrase, emphasis))))


def vector_of(terms: Terms, frequencies: Frequencies, counted: bool) -> tuple[Ints, Floats]:
    """Returns a TF-IDF vector's columns and values. `counted` is true for a training article."""
    columns = find_sorted(frequencies.keys, terms.keys)
    others = gather(frequencies.counts, columns) - counted
    weights = terms.weights * np.sqrt(frequencies.idf(np.maximum(others, 0))) * (others > 0)
    kept = np.sort(np.argsort(-weights, kind="stable")[:_TERMS_KEPT])
    kept = kept[weights[kept] > 0]
    return columns[kept], weights[kept] / np.linalg.norm(weights[kept])


def mentioned_tags(document: Document, spans: Spans, tags: TagIndex) -> Ints:
    by_form = tags.by_form.coverage(document.forms.spans(spans.starts, spans.ends))
    by_stem = tags.by_stem.coverage(document.stems.spans(spans.starts, spans.ends))
    return np.flatnonzero(by_form + by_stem)


def record_of(tag_indexes: dict[str, TagIndex], article: Article) -> ArticleRecord:
    tags = tag_indexes[article.language]
    document = analyze(article, tags.lemmas)
    spans = all_spans(document, LONGEST_TAG)
    return ArticleRecord(
        language=article.language,
        identity=identity_of(article),
        terms=terms_of(document),
        tagged=np.sort([tags.numbers[form] for form in tags_of(article)]),
        mentioned=mentioned_tags(document, spans, tags),
        titled=mentioned_tags(document, spans[spans.starts < document.title_length], tags),
    )


def build_index(
    records: Iterable[ArticleRecord],
    tags: TagIndex,
    frequencies: Frequencies,
    earlier: TrainingIndex | None = None,
) -> TrainingIndex:
    """Indexes the records, after any `earlier` articles. `tags` must start with theirs."""
    columns, weights, packed = [], [], bytearray()
    tag_rows: dict[str, list[Ints]] = {name: [] for name in TAG_MATRICES}
    for record in records:
        packed += record.identity.tobytes()
        terms, values = vector_of(record.terms, frequencies, counted=True)
        columns.append(terms.astype(np.int32))
        weights.append(values.astype(np.float32))
        for name, rows in tag_rows.items():
            rows.append(getattr(record, name).astype(np.int32))
    matrices = {name: _matrix(rows, len(tags)) for name, rows in tag_rows.items()}
    matrices["vectors"] = _matrix(columns, len(frequencies.keys), weights)
    identities = np.frombuffer(packed, IDENTITY)
    if earlier:
        identities = np.append(earlier.identities, identities)
        moved = find_sorted(frequencies.keys, earlier.frequencies.keys)
        for name, new in matrices.items():
            old = getattr(earlier, name)
            indices = moved[old.indices].astype(np.int32) if name == "vectors" else old.indices
            # A term that has grown too rare to count has no column.
            arrays = old.data * (indices >= 0), np.maximum(indices, 0), old.indptr
            widened = sparse.csr_array(arrays, (old.shape[0], new.shape[1]))
            matrices[name] = sparse.vstack([widened, new], "csr")
    return index_of(tags, frequencies, identities, **matrices)


def retagged(
    training: TrainingIndex, rows: Sequence[int], records: Iterable[ArticleRecord]
) -> TrainingIndex:
    """Gives each of `rows` its record's tags. The articles' vectors stay."""
    columns: dict[str, list[Ints]] = {name: [] for name in TAG_MATRICES}
    for record in records:
        for name, numbers in columns.items():
            numbers.append(getattr(record, name).astype(np.int32))
    sources = np.arange(len(training))
    sources[list(rows)] = len(training) + np.arange(len(rows))
    matrices = {}
    for name, numbers in columns.items():
        both = [getattr(training, name), _matrix(numbers, len(training.tags))]
        matrices[name] = sparse.vstack(both, "csr")[sources]
    return replace(training, **matrices)


def without_unused_tags(training: TrainingIndex, language: str) -> TrainingIndex:
    """Forgets the tags that corrections have taken from their last article."""
    used = np.flatnonzero(training.uses)
    if len(used) == len(training.tags):
        return training
    spellings = [training.tags.spellings[number] for number in used.tolist()]
    matrices = {name: getattr(training, name)[:, used] for name in TAG_MATRICES}
    return replace(training, tags=index_tags(spellings, language, training.tags.lemmas), **matrices)


def index_of(
    tags: TagIndex, frequencies: Frequencies, identities: np.ndarray, **matrices: sparse.csr_array
) -> TrainingIndex:
    vectors = matrices["vectors"]
    visible, postings = np.ones(vectors.shape[0], bool), vectors.T.tocsr()
    return TrainingIndex(
        tags, frequencies, postings=postings, visible=visible, identities=identities, **matrices
    )


def _matrix(
    rows: list[np.ndarray], width: int, values: list[np.ndarray] | None = None
) -> sparse.csr_array:
    columns = np.concatenate([np.zeros(0, np.int32), *rows])
    data = np.concatenate(values) if values else np.ones(len(columns), np.float32)
    bounds = np.cumsum([0, *map(len, rows)], dtype=np.int32)
    return sparse.csr_array((data, columns, bounds), shape=(len(rows), width))


def neighbour_scores(
    training: TrainingIndex, terms: Ints, weights: Floats, mentioned: Mask
) -> dict[str, Floats]:
    """Returns features of each known tag, from the articles nearest to a TF-IDF vector."""
    similarity = (weights.astype(np.float32) @ training.postings[terms]) * training.visible
    nearest = top_indices(similarity, _NEIGHBOURS)
    close, tagged = similarity[nearest].astype(np.float64), training.tagged[nearest]
    mentions = training.mentioned[nearest]
    closest = np.zeros(len(training.tags))
    np.maximum.at(closest, tagged.indices, np.repeat(close, np.diff(tagged.indptr)))
    soft, sharp = _normalized(close**2), _normalized(close**5)
    near_mentions = soft @ mentions
    ridge, recent, regression = np.zeros(len(training.tags)), {}, training.regression
    if not regression or len(regression.tags) < np.count_nonzero(training.uses):
        coefficients = _local_ridge(training.vectors[nearest], close)
        prior = training.uses / max(training.visible.sum(), 1)
        ridge = coefficients @ tagged + (1 - coefficients.sum()) * prior
    if regression:
        ridge = regression.scores(similarity, ridge)
        fresh = close**2 * 0.5 ** (training.ages[nearest] / _HALF_LIVES[-1])
        recent["recent_vote"] = _normalized(fresh) @ tagged
    return {
        **recent,
        "ridge": ridge,
        "soft_vote": soft @ tagged,
        "sharp_vote": sharp @ tagged,
        "closest": closest,
        "centroid": (similarity @ training.tagged) / (training.uses + 1),
        "near_mentions": near_mentions,
        "near_hit_rate": (soft @ (mentions * tagged)) / (near_mentions + 0.02),
        "company": _co_occurrence(training, mentioned),
    }


def top_indices(scores: np.ndarray, count: int) -> Ints:
    """Returns the indices of the highest positive scores, highest first. Ties keep their order."""
    places = np.flatnonzero(scores > 0)  # First, since partitioning many equal zeros is slow.
    if len(places) > count:
        places = places[scores[places] >= np.partition(scores[places], -count)[-count]]
    return places[np.argsort(-scores[places], kind="stable")[:count]]


def _local_ridge(vectors: sparse.csr_array, similarity: Floats) -> Floats:
    """Returns each neighbour's weight in a ridge regression from the neighbours' terms to tags.

    Solved in the dual, so one small system serves every tag, and no weights are stored.
    """
    terms, columns = np.unique(vectors.indices, return_inverse=True)
    compact = sparse.csr_array(
        (vectors.data, columns, vectors.indptr), (len(similarity), len(terms))
    )
    gram = (compact @ compact.T).toarray()
    return np.linalg.solve(gram + _RIDGE * np.eye(len(similarity)), similarity)


def _co_occurrence(training: TrainingIndex, mentioned: Mask) -> Floats:
    """Returns how often each tag occurs together with the likely tags that the text mentions."""
    mentions, hits = training.mentions
    likely = mentioned * hits / (mentions + 1) / (training.uses + 1)
    shared = (training.tagged @ likely.astype(np.float32)) * training.visible
    # A tag does not count for itself. Rounded, or the subtraction would leave noise.
    return np.maximum(shared @ training.tagged - likely * training.uses, 0).round(4)


def _normalized(weights: Floats) -> Floats:
    return weights / max(weights.sum(), 1e-30)
